"""What the tests export, each with its arrays and a check of its results."""

import itertools
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorc import ops, te
from tests.aot.support import run_example
from tests.extent import IS_WHOLE
from tests.operators.table import all_cases
from tests.tensorc.networks import weights

CASES_PER_FAMILY = 8 if IS_WHOLE else 1


class Sample(NamedTuple):
    inputs: list
    outputs: list
    arrays: list
    check: Callable  # takes the list of results

    def check_example(self, command, scratch):
        self.check(run_example(command, self.inputs, self.outputs, self.arrays, scratch))


def evaluated(inputs, outputs, arrays):
    def check(results):
        for actual, expected in zip(results, te.evaluate(inputs, outputs, *arrays), strict=True):
            np.testing.assert_allclose(actual, expected, atol=2e-5 * np.abs(expected).max())

    return Sample(inputs, outputs, arrays, check)


def network():
    """Its weights are packed, and are large enough to be linked in as binary."""
    make = weights()
    image = te.placeholder((2, 3, 20, 20), name="image")
    x = ops.relu(ops.conv(image, make(32, 3, 3, 3, name="first"), padding=1))
    x = ops.relu(x + ops.conv(x, make(32, 32, 3, 3, name="second"), padding=1))
    features = ops.flatten(ops.global_avg_pool(ops.max_pool(x, 2, stride=2)))
    scores = ops.softmax(ops.dense(features, make(10, 32, name="last")))
    return evaluated([image], [scores], [np.random.default_rng(1).random(image.shape, "float32")])


def of_cases(cases):
    """One function that computes all of these cases of the operator table."""
    inputs, outputs = zip(*(case.declare() for case in cases), strict=True)

    def check(results):
        results = iter(results)
        for case, own in zip(cases, outputs, strict=True):
            try:
                case.check(list(itertools.islice(results, len(own))))
            except AssertionError as error:
                raise AssertionError(f"{case}: {error}") from None

    arrays = [x for case in cases for x in case.arrays]
    return Sample([x for own in inputs for x in own], list(sum(outputs, ())), arrays, check)


def families():
    """A seeded choice from every family of operators."""
    working = (case for case in all_cases() if not case.fails)
    groups = (list(group) for _, group in itertools.groupby(working, lambda case: case.family))
    chosen = (random.Random(1).sample(x, min(len(x), CASES_PER_FAMILY)) for x in groups)
    return of_cases([case for cases in chosen for case in cases])


def declarations(samples):
    return {name: (sample.inputs, sample.outputs) for name, sample in samples.items()}


def checked_functions():
    """The library that caller.c tests."""
    n, m, k = te.var("n"), te.var("m"), te.var("k")
    x, ids = te.placeholder((n, 64), name="x"), te.placeholder((m,), "int32", name="ids")
    weight = te.constant(np.arange(64 * 160, dtype="float32").reshape(64, 160) % 5, name="w")
    grid, shape = te.placeholder((m, k), "int8", "grid"), te.placeholder((2,), "int64", "shape")
    line = te.placeholder((n,), name="line")
    return {
        "rows": ([x, ids], ops.take(ops.relu(x @ weight), ids, axis=0)),
        "reshape": ([grid, shape], ops.reshape(grid, shape)),
        "third": ([line], te.compute((), lambda: line[2], name="element")),
        "cube": ([line], te.compute((n, n, n), lambda i, j, k: line[i] + line[j] * line[k])),
    }
