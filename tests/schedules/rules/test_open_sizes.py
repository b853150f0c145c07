"""Run-time sizes still give threads enough tasks, and odd shapes still give whole vectors."""

import re

import numpy as np
import pytest

import tensorc
from schedules.loops import LoopKind
from tensorc import ops, te
from tensorc.tuning.spaces import random_schedule
from tests.fuzz.draws import Draws

N = te.var("n")
random = np.random.default_rng(0)


def weights(*shape):
    return te.constant(random.standard_normal(shape, np.float32))


def tasks(output, size):
    """The most iterations of any parallel loop that runs at this size."""
    sizes = dict.fromkeys(N.node.vars, size)
    loops = [
        loop
        for stage in tensorc.default_schedule(output).stages
        for loop, kind in stage.kinds.items()
        if kind is LoopKind.PARALLEL and not stage.is_constant
    ]
    return max((loop.extent.evaluate(sizes) for loop in loops), default=1)


@pytest.mark.parametrize(
    ("declare", "shape", "size"),
    [
        (ops.exp, (N,), 10**6),
        (ops.softmax, (N, 10), 10**5),
        (lambda x: ops.sum(x, 1), (N, 64), 10**4),
        (lambda x: ops.sum(x, 1), (N, 2 * 10**6), 1),
        (lambda x: x + weights(3), (N, 3), 10**5),
        (lambda x: ops.conv(x, weights(64, 3, 7, 7), stride=2, padding=3), (N, 3, 224, 224), 1),
        (lambda x: ops.max_pool(x, 2, stride=2), (N, 1, 512, 512), 1),
    ],
)
def test_large_work_has_several_tasks(declare, shape, size, monkeypatch):
    monkeypatch.setattr("targets.c.host.usable_cores", lambda: 4)
    assert tasks(declare(te.placeholder(shape)), size) >= 4


@pytest.mark.parametrize("rows", [1, 4, 5, 64, 700])
def test_a_run_time_batch_times_constant_weights(rows):
    w, x = (
        random.standard_normal((256, 40), np.float32),
        random.standard_normal((rows, 256), np.float32),
    )
    a = te.placeholder((N, 256))
    result = tensorc.build([a], ops.relu(a @ te.constant(w)))(x)
    np.testing.assert_allclose(result, np.maximum(x.astype(float) @ w, 0), atol=1e-4)


@pytest.mark.parametrize("other", [(3,), (1001, 1)])
def test_short_rows_fill_whole_vectors(other):
    x, y = random.standard_normal((1001, 3), np.float32), random.standard_normal(other, np.float32)
    a, b = te.placeholder(x.shape, name="a"), te.placeholder(other)
    kernel = tensorc.build([a, b], a * b)
    np.testing.assert_array_equal(kernel(x, y), x * y)
    assert f"load_f32x{tensorc.machine().lanes(a.dtype)}(&a[" in kernel.source


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (lambda j: te.maximum(j - 1, 0), lambda x: np.pad(x, [(0, 0), (1, 0)], "edge")[:, :-1]),
        (lambda j: te.minimum(j + 2, 499), lambda x: np.pad(x, [(0, 0), (0, 2)], "edge")[:, 2:]),
        (lambda j: (j - 1) % 500, lambda x: np.roll(x, 1, 1)),
    ],
)
def test_clamped_and_wrapped_reads_are_whole_vectors_away_from_the_edge(index, expected):
    x = random.standard_normal((3, 500), np.float32)
    a = te.placeholder(x.shape, name="a")
    kernel = tensorc.build([a], te.compute(x.shape, lambda i, j: a[i, index(j)]))
    np.testing.assert_array_equal(kernel(x), expected(x))
    assert re.search(r"for \(int64_t j.*\n.*load_f32x\d+\(&a\[", kernel.source)


@pytest.mark.parametrize("left", [(0, 67, N), (9, 67, 0)], ids=["no rows", "no terms"])
def test_an_empty_product_takes_any_knobs(left, target):
    a, b = te.placeholder(left), te.placeholder((left[-1], 8))
    y = ops.tanh(a @ b)
    for seed in range(20):
        schedule = random_schedule([y], tensorc.machine(target), Draws(seed))
    arrays = [np.ones([5 if n is N else n for n in x], "float32") for x in (left, (left[-1], 8))]
    result = tensorc.build([a, b], y, target, schedule=schedule)(*arrays)
    np.testing.assert_array_equal(result, np.zeros((left[0], 67, 8), "float32"), strict=True)


def test_a_product_of_run_time_size_may_start_a_scatter():
    x, w = te.placeholder((te.var("n"), 4), "int32"), te.placeholder((4, 5), "int32")
    rows, places = te.placeholder((1, 5), "int32"), te.placeholder((1, 1), "int64")
    kernel = tensorc.build([x, w, places, rows], ops.scatter_nd(x @ w, places, rows))
    a, b = np.arange(12, dtype="int32").reshape(3, 4), np.arange(20, dtype="int32").reshape(4, 5)
    expected = a @ b
    expected[1] = 7
    np.testing.assert_array_equal(kernel(a, b, np.array([[1]]), expected[1:2].copy()), expected)


def test_a_short_row_may_leave_a_piece_of_a_concat_unread():
    n, m = te.var("n"), te.var("m")
    first, second = te.placeholder((m, n + 16)), te.placeholder((n, m))
    ruler = te.placeholder(n)
    joined = ops.concat([first, ops.exp(ops.concat([second.T, second.T], 1))], 1)
    kernel = tensorc.build([ruler, first, second], ops.sum(joined, 1))
    arrays = (np.zeros(shape, "float32") for shape in (2, (3, 18), (2, 3)))
    assert kernel(*arrays).tolist() == [4, 4, 4]
