"""Declaring tensors: likely mistakes, and very large expressions."""

import math

import numpy as np
import pytest

import te
from te.digest import digest
from te.errors import BoundsError, DeclarationError, DTypeError
from te.signature import Signature

x = te.placeholder(4, "int64", "x")
X = np.arange(4)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda i: x[i] if x[i] > 0 else 0, DTypeError, "te.if_then_else"),
        (lambda i: max(x[i], 0), DTypeError, "te.maximum"),
        (lambda i: math.exp(x[i]), DTypeError, "te.exp"),
        (lambda i: [1, 2, 3, 4][i], DTypeError, "te.constant"),
        (lambda i: x[i / 2], DTypeError, "use //"),
        (lambda i: x[1:], DTypeError, "no slices"),
        (lambda i: x[i, 0], BoundsError, "takes 1 indices"),
        (lambda i: x, DTypeError, "index it"),
        (lambda i: None, DTypeError, "returns None"),
        (lambda i: x[i] * 0.5 & 1, DTypeError, "not defined on float64"),
        (lambda i, j: 0, DeclarationError, "has 1 axes"),
    ],
)
def test_mistakes_are_explained(function, error, message):
    with pytest.raises(error, match=message):
        te.compute(4, function)


@pytest.mark.parametrize("shape", [(-1,), (2.0,), (None, 3), (2**30, 2**30), (1,) * 33])
def test_bad_shapes(shape):
    with pytest.raises(DeclarationError, match="shape"):
        te.placeholder(shape)


def test_a_constant_is_a_copy():
    array = np.arange(4)
    tensor = te.constant(array)
    array[:] = 0
    assert te.evaluate([], tensor).tolist() == [0, 1, 2, 3]


def repeat(step, value, times):
    for _ in range(times):
        value = step(value)
    return value


@pytest.mark.parametrize(
    ("step", "times"),
    [(lambda v: v + 3, 10_000), (lambda v: v * v + v + 1, 200)],
    ids=["deep", "shared"],
)
def test_large_expressions(step, times):
    y = te.compute(4, lambda i: repeat(step, x[i], times))
    np.testing.assert_array_equal(te.evaluate(x, y, X), repeat(step, X, times))
    assert repr(te.Expr(y.op.body))
    assert digest(Signature(x, y))


@pytest.mark.parametrize(
    ("step", "times"),
    [(lambda v: (v * 5 + 1) % 997, 1000), (lambda v: (v // 3 + v % 7 * 11 + 5) % 101, 100)],
    ids=["deep", "shared"],
)
def test_large_index_expressions(step, times):
    y = te.compute(1000, lambda i: x[repeat(step, i, times) % 4])
    np.testing.assert_array_equal(te.evaluate(x, y, X), repeat(step, np.arange(1000), times) % 4)


def test_a_long_chain_of_tensors():
    y = repeat(lambda tensor: tensor + 1, x, 2000)
    np.testing.assert_array_equal(te.evaluate(x, y, X), X + 2000)


def test_a_guarded_read_under_many_conditions():
    def element(i):
        value = te.if_then_else(i > 0, x[i - 1], -1)
        for step in range(2000):
            value = te.if_then_else(x[i] != step + 3, value, step)
        return value

    assert te.evaluate(x, te.compute(4, element), X).tolist() == [-1, 0, 1, 0]


def test_negating_a_long_disjunction():
    y = te.compute(4, lambda i: ~te.any(*(x[i] == 2 * step for step in range(2000))))
    assert te.evaluate(x, y, X).tolist() == [False, True, False, True]


def test_a_formula_may_be_annotated_with_names_that_only_a_type_checker_has():
    def formula(row: Unknown) -> Unknown:  # noqa: F821
        return row * 2

    assert te.evaluate([], te.compute(3, formula)).tolist() == [0, 2, 4]
