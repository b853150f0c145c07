"""Formulas of indices and Python floats avoid float64 where they can, and keep their bits."""

import operator
import random

import numpy as np
import pytest

from te import node
from te.dtypes import FLOAT64
from tensorc import te

NUMBERS = [0.5, 0.25, -3.0, 1.5, 0.1, 0.0, 1e-30, 2.0**-70, 2.0**20, 2.0**24 + 1, 1e300, np.inf]


def uses_float64(tensor):
    return any(part.dtype == FLOAT64 for part in node.walk(tensor.op.body))


@pytest.mark.parametrize(
    "formula",
    [
        lambda i: i * 0.5,
        lambda i: i / 3,
        lambda i: (i + 0.5) / 4 - 0.5,
        lambda i: te.floor((i + 0.5) * 0.75).astype("int32"),
        lambda i: te.maximum(i * 0.25 - 1, 0.0),
        lambda i: te.if_then_else(i * 0.5 < 7.25, 0.1, -np.inf),
    ],
)
def test_these_need_no_float64(formula):
    assert not uses_float64(te.compute(1000, lambda i: formula(i).astype("float32")))


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16"])
def test_small_integers_are_scaled_in_float32(dtype):
    a = np.arange(-(2**15), 2**15).astype(dtype)
    x = te.placeholder(a.shape, dtype)
    y = te.compute(a.shape, lambda i: (x[i] / 255.0).astype("float32"))
    assert not uses_float64(y)
    np.testing.assert_array_equal(te.evaluate([x], y, a), (a / 255.0).astype("float32"))


def random_formula(seed, i, module, where, depth=3):
    draw = random.Random(seed)

    def part(depth):
        if not depth:
            return (i + draw.choice([0, -500, 2**24 - 999, 2**30])) * draw.choice([1.0, 0.5])
        a, b = part(depth - 1), draw.choice(NUMBERS) if draw.random() < 0.7 else part(depth - 1)
        functions = [operator.add, operator.sub, operator.mul, operator.truediv, module.minimum]
        functions += [lambda a, _: module.floor(a), lambda a, b: where(a < b, -a, b)]
        return draw.choice(functions)(a, b)

    return part(draw.randint(1, depth)).astype("float32")


def test_the_values_are_those_of_float64():
    seeds = range(500)
    outputs = [
        te.compute(1000, lambda i, s=s: random_formula(s, i, te, te.if_then_else)) for s in seeds
    ]
    assert 50 < sum(map(uses_float64, outputs)) < 450
    with np.errstate(all="ignore"):
        for seed, result in zip(seeds, te.evaluate([], outputs), strict=True):
            expected = random_formula(seed, np.arange(1000), np, np.where)
            np.testing.assert_array_equal(result, expected, err_msg=f"seed {seed}")
