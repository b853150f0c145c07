"""Long, deep and huge declarations work, and those past a stated limit are refused."""

from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import te.tensor as tensors
import tensorc
from codegen.arena import pack
from te import staging
from te.index import Var
from te.limits import MAX_RANK, MAX_SIZE_DEPTH
from tensorc import Schedule, ops, te
from tests.extent import IS_WHOLE, long

ROWS = np.arange(64, dtype="int32").reshape(4, 16)


def repeated(step, first, count):
    return reduce(step, range(count), first)


# Each is written for both NumPy and ops, and takes about `steps` operations.
def elementwise(library, x, steps):
    return repeated(lambda y, n: y * 3 if n % 2 else y + n % 13, x, steps)


def with_reductions(library, x, steps):
    def step(y, n):
        return y * 3 + x if n % 5 else y - library.max(y, axis=1, keepdims=True)

    return repeated(step, x, steps // 2)


def shared(library, x, steps):
    return repeated(lambda y, n: y * y + y + 1 if n % 2 else y + y + x, x, steps // 3)


def check_every_way(x, y, expected, folder):
    assert_array_equal(te.evaluate([x], y, ROWS), expected)
    schedule = tensorc.default_schedule(y)
    replayed = Schedule.from_json(schedule.to_json(), y)
    assert str(replayed) == str(schedule)
    assert_array_equal(tensorc.build([x], y, schedule=replayed)(ROWS), expected)
    assert_array_equal(tensorc.build([x], y, "opencl")(ROWS), expected)
    tensorc.export([x], y, folder, schedule=replayed)
    assert (folder / "net.h").exists()


@pytest.mark.parametrize(
    ("chain", "rows"),
    [
        pytest.param(elementwise, 4, marks=long),
        pytest.param(with_reductions, 4, marks=long),
        pytest.param(with_reductions, te.var("n"), marks=long),
        (shared, te.var("n")),
    ],
)
def test_a_long_chain_of_operators(chain, rows, tmp_path):
    x, steps = te.placeholder((rows, 16), "int32"), 10_000 if IS_WHOLE else 240
    check_every_way(x, chain(ops, x, steps), chain(np, ROWS, steps), tmp_path / "net")


def test_a_deep_and_shared_formula(tmp_path):
    x, steps = te.placeholder((4, 16), "int32"), 10_000 if IS_WHOLE else 1200
    y = te.compute(x.shape, lambda i, j: shared(te, x[i, j], steps))
    check_every_way(x, y, shared(np, ROWS, steps), tmp_path / "net")


@pytest.mark.parametrize("start", ["axis", "size"])
def test_a_deep_and_shared_index(start, tmp_path):
    def place(first):
        return repeated(lambda v, n: (v // 3 + v % 7 * 11 + n) % 16, first, 300 if IS_WHOLE else 40)

    x = te.placeholder((te.var("n"), 16), "int32")
    y = te.compute(4, lambda i: x[i, place(i if start == "axis" else x.shape[0])])
    expected = [ROWS[i, place(i if start == "axis" else 4)] for i in range(4)]
    check_every_way(x, y, expected, tmp_path / "net")


def test_a_chain_of_views_does_not_double_its_index():
    i, j = np.indices(ROWS.shape)

    def mixed(y, i, j):
        return y[(i + j // 3) % 4, (j * 5 + i // 2 + j // 7) % 16]

    x = te.placeholder(ROWS.shape, "int32")
    y = repeated(lambda y, _: te.compute(x.shape, lambda i, j: mixed(y, i, j)), x, 50)
    assert_array_equal(tensorc.build([x], y)(ROWS), repeated(lambda y, _: mixed(y, i, j), ROWS, 50))


def test_the_workspace_of_many_unlike_sizes_has_a_shallow_formula():
    sizes = [Var(f"n{n}") for n in range(2000)]
    _, total = pack([size.index for size in sizes], [range(n, n + 1) for n in range(2000)])
    assert total.depth < 20
    assert total.evaluate({size: n * 7 % 2000 for n, size in enumerate(sizes)}) == 1999


def test_the_highest_rank_works(target):
    shape = (2, *[1] * (MAX_RANK - 3), 3, 2)
    x, array = te.placeholder(shape, "int32"), np.arange(12, dtype="int32").reshape(shape)
    assert_array_equal(tensorc.build([x], ops.transpose(x) + 1, target)(array), array.T + 1)
    with pytest.raises(tensorc.DeclarationError, match="32 axes"):
        te.placeholder((*shape, 1))


@pytest.mark.parametrize("step", [lambda n, _: n * 3 // 2, lambda n, _: n // 2 + n % 3])
def test_a_size_that_is_too_intricate_is_refused(step):
    x = te.placeholder(te.var("n"))
    size = repeated(step, x.shape[0], MAX_SIZE_DEPTH + 1)
    with pytest.raises(tensorc.DeclarationError, match=r"'y' is too intricate.*te\.size"):
        te.compute(size, lambda i: i, "y")
    y = te.compute(te.size(size), lambda i: i)
    assert te.evaluate([x], y, np.ones(1, "float32")).shape == (1,)


def test_a_formula_or_a_graph_past_its_limit_is_refused(monkeypatch):
    monkeypatch.setattr(staging, "MAX_FORMULA", 100)
    monkeypatch.setattr(tensors, "MAX_OPERATIONS", 100)
    x = te.placeholder(3)
    with pytest.raises(tensorc.DeclarationError, match="'y' is past the limit of 100 operations"):
        te.compute(3, lambda i: elementwise(te, x[i], 100), "y")
    with pytest.raises(tensorc.DeclarationError, match="the limit of 100 operations"):
        tensorc.build([x], elementwise(ops, x, 100))


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        ("shape", tensorc.AllocationError, "too large"),
        ("loop", tensorc.AllocationError, "too large"),
        ("requirement", tensorc.ShapeError, "reads"),
    ],
)
def test_sizes_that_overflow_64_bits_are_refused(use, error, message, target):
    x = te.placeholder((te.var("n"), 0))
    n, table = x.shape[0], te.constant(np.ones(2, "float32"))
    k = te.reduce_axis(n * n)
    y = {
        "shape": te.compute((n, n), lambda i, j: table[0]),
        "loop": te.compute(1, lambda i: te.sum(table[k % 2], k)),
        "requirement": te.compute(1, lambda i: table[n * n]),
    }[use]
    kernel = tensorc.build([x], y, target, schedule=Schedule(y))
    for call in (kernel, lambda array: te.evaluate([x], y, array)):
        with pytest.raises(error, match=message):
            call(np.empty((2**40, 0), "float32"))
        assert call(np.empty((1, 0), "float32")).item() == 1


def test_a_fused_offset_may_overflow_where_no_buffer_does(target):
    side, picks = 2**17, 37
    x, w = te.placeholder(side, "int32"), te.placeholder(picks, "int32")
    flat = ops.reshape(te.compute((side, side), lambda i, j: x[i] * 3 + x[j]), (-1,))
    stride = side**2 // picks
    y = te.compute(picks, lambda i: flat[i * stride + 5] + w[i])
    values, places = np.arange(side, dtype="int32"), np.arange(picks) * stride + 5
    result = tensorc.build([x, w], y, target)(values, np.zeros(picks, "int32"))
    assert_array_equal(result, places // side * 3 + places % side)


@long
@pytest.mark.parametrize("is_fixed", [True, False])
def test_more_than_two_billion_elements(is_fixed, target):
    shape = rows, columns = 2**15 + 3, 2**16
    data = np.zeros(shape, "uint8")  # which takes memory only where it is written
    data[0, 1], data[-2, 7], data[-1, -1] = 1, 2, 5
    places = np.int64([1, data.size - 1, (rows - 2) * columns + 7])
    x = te.placeholder(shape if is_fixed else (te.var("m"), te.var("n")), "uint8")
    at = te.placeholder(3, "int64")

    def run(y):
        try:
            return tensorc.build([x, at], y, target)(data, places)
        except tensorc.AllocationError as error:
            pytest.skip(str(error))

    flat = ops.reshape(x, (-1,))
    small = [ops.sum(x), ops.argmax(x), ops.take(flat, at), ops.max(x, axis=0), ops.max(x, axis=1)]
    total, best, taken, of_columns, of_rows = run(small)
    assert (total, best, taken.tolist()) == (8, data.size - 1, [1, 5, 2])
    assert (of_columns[[1, 7, -1]].tolist(), of_rows[[0, -2, -1]].tolist()) == ([1, 2, 5],) * 2
    for y, undo in ((x + 1, np.asarray), (ops.transpose(x + 1), np.transpose)):
        result = run(y)
        assert undo(result)[[0, -2, -1], [1, 7, -1]].tolist() == [2, 3, 6]
        result -= 1
        assert np.count_nonzero(result) == 3
        del result
