"""Indices and schedules at the edges where compilers are known to go wrong."""

import numpy as np
import pytest

import tensorc
from codegen import ir
from te.node import Op
from tensorc import Schedule, te
from tests.schedules.devices import lowered
from tests.schedules.support import assert_keeps_meaning, fenced, matmul, run


def total(size, reducer=te.sum):
    a, k = te.placeholder((size,), "float32", name="a"), te.reduce_axis(size)
    c = te.compute((), lambda: reducer(a[k], k), name="c")
    return a, k, c, Schedule(c)


@pytest.mark.parametrize("vectorized", [False, True])
def test_index_arithmetic_is_pythons(vectorized, target):
    formulas = [
        lambda i: (i - 1) % 4,
        lambda i: (2 * (i % 3)) % 3,
        lambda i: -2 * (i % 3),
        lambda i: (18 + i) % 20,
        lambda i: (i - 7) // 3,
    ]
    table = te.placeholder((40,), "int64")
    values = [te.compute((20,), f) for f in formulas]
    reads = [te.compute((20,), lambda i, f=f: table[f(i) + 10]) for f in formulas]
    s = Schedule(values + reads)
    for stage in s.stages if vectorized else ():
        stage.vectorize(stage.split(stage.axes[0], 4)[1])
    results = tensorc.build([table], s.outputs, target, schedule=s)(np.arange(-10, 30))
    assert [x.tolist() for x in results] == [list(map(f, range(20))) for f in formulas] * 2
    evaluated = te.evaluate([table], s.outputs, np.arange(-10, 30))
    np.testing.assert_array_equal(evaluated, results)


def test_the_last_of_more_than_two_billion_elements_is_written():
    rows, columns = 2**15 + 1, 2**16
    a = te.placeholder((rows,), "uint8")
    c = te.compute((rows, columns), lambda i, j: a[i])
    s = Schedule(c)
    s[c].vectorize(s[c].axes[1])
    s[c].parallel(s[c].axes[0])
    x = (np.arange(rows) % 251 + 1).astype("uint8")
    np.testing.assert_array_equal(run([a], s, x)[:, -1], x)


def test_a_fused_loop_may_be_longer_than_two_billion():
    size = 2**16
    a, k, r = te.placeholder((size,), "int64"), te.reduce_axis(size), te.reduce_axis(size)
    c = te.compute((), lambda: te.sum(a[k] + a[r], [k, r], where=k * size + r >= size**2 - 3))
    s = Schedule(c)
    s[c].fuse(k, r)
    assert run([a], s, np.arange(size)) == 6 * (size - 1) - 3


def test_row_sums_at_a_consumer_that_is_split_unevenly(target):
    a, k = te.placeholder((101, 101)), te.reduce_axis(101)
    sums = te.compute((101,), lambda i: te.sum(a[i, k], k))
    c = te.compute((101,), lambda i: sums[i])
    s = Schedule(c)
    s[sums].compute_at(s[c], s[c].split(s[c].axes[0], 100)[0])
    assert run([a], s, np.ones((101, 101), "float32"), target=target).tolist() == [101] * 101


def test_an_inner_split_larger_than_its_parent_overwrites_nothing(target):
    a = te.placeholder((16,), "int32")
    c = te.compute((16,), lambda i: a[i] + 1)
    s = Schedule(c)
    outer, inner = s[c].split(s[c].axes[0], 2)
    s[c].reorder(*reversed(s[c].split(inner, 4)), outer)
    out = fenced(np.zeros(16, "int32"))
    tensorc.build([a], c, target, schedule=s)(fenced(np.arange(16, dtype="int32")), out=out)
    assert out.tolist() == list(range(1, 17))


@pytest.mark.parametrize("part", [0, 1])
def test_an_uneven_split_is_factored(part, target):
    a, k, c, s = total(15)
    s.rfactor(c, s[c].split(k, 8)[part])
    assert run([a], s, np.arange(15, dtype="float32"), target=target) == 105


def test_packing_the_operand_of_an_uneven_factoring_reads_nothing_outside():
    a, k, c, s = total(8)
    partial = s.rfactor(c, s[c].split(k, 5)[1])
    s.cache_read(a, layout=s[partial].loops)
    assert run([a], s, np.arange(8, dtype="float32")) == 28


def test_a_sum_is_factored_twice(target):
    a, k, c, s = total(129)
    partial = s.rfactor(c, s[c].split(k, 8)[1])
    s.rfactor(partial, s[partial].split(s[partial].reduce_axes[0], 4)[1])
    assert run([a], s, np.ones(129, "float32"), target=target) == 129


@pytest.mark.parametrize("size", [5, 1001])
def test_a_reduce_loop_is_vectorized(size, target):
    a, k, c, s = total(size)
    s[c].vectorize(k)
    assert run([a], s, np.arange(size, dtype="float32"), target=target) == size * (size - 1) // 2


def test_a_tile_whose_bound_has_no_known_limit_is_still_one_tile():
    n = te.var("n")
    a = te.placeholder((7, n), "int32")

    def running_sum(i, j):
        k = te.reduce_axis(i + 1)
        return te.sum(a[k, j], k)

    c = te.compute((7, n), running_sum)
    s = Schedule(c)
    (k,) = s[c].reduce_axes
    outer, inner = s[c].split(s[c].fuse(*s[c].axes), 2)
    s[c].reorder(outer, k, inner)
    s[c].unroll(inner)
    s[c].vectorize(k)
    x = np.arange(21, dtype="int32").reshape(7, 3)
    np.testing.assert_array_equal(run([a], s, x), x.cumsum(axis=0))


def test_padded_lanes_hold_the_identity(target):
    a, k, c, s = total(3, te.max)
    s[c].vectorize(k)
    assert run([a], s, np.array([-3, -2, -1], "float32"), target=target) == -1


@pytest.mark.parametrize("at_end", [False, True])
def test_padding_reads_nothing_outside(at_end, target):
    a = te.placeholder((13,), "int32")
    c = te.compute((15,), lambda i: te.if_then_else((i >= 1) & (i < 14), a[i - 1], -1))
    s = Schedule(c)
    s[c].vectorize(s[c].axes[0])
    x = fenced(np.arange(13, dtype="int32"), at_end)
    assert tensorc.build([a], c, target, schedule=s)(x).tolist() == [-1, *range(13), -1]


@pytest.mark.parametrize("rows", [1, 6])
def test_a_tile_that_holds_another_stage_does_not_overhang(rows):
    a, b, c = matmul(rows=te.var("n"))
    schedule = tensorc.Schedule(c)
    stage, copy = schedule[c], schedule[schedule.cache_read(a)]
    (i, j), (k,) = stage.axes, stage.reduce_axes
    outer, inner = stage.split(i, 4)
    stage.reorder(outer, j, k, inner)
    stage.unroll(inner)
    copy.compute_at(stage, inner)
    program = lowered([a, b], schedule, tensorc.machine())
    accesses = [ir.Access.of(x) for x in ir.nodes(program.kernels[0].body) if x.op is Op.LOAD]
    assert all(x.offset.lo >= 0 for x in accesses if x.buffer.name == copy.name)
    assert_keeps_meaning([a, b], schedule, n=rows)


def test_a_choice_between_reads_of_an_empty_tensor_lowers(target):
    x = te.placeholder((5, 8, 0), "int64")
    pair = tensorc.ops.stack([x, x], 1)
    y = tensorc.ops.concat([pair, pair], 0) % 5
    for schedule in (None, Schedule(y)):
        kernel = tensorc.build([x], y, target, schedule=schedule)
        assert kernel(np.zeros(x.shape, "int64")).shape == (10, 2, 8, 0)


def test_a_copy_through_a_window_with_no_places_and_no_taps_is_empty():
    places, taps = te.var("places"), te.var("taps")
    x, weights, ruler = (te.placeholder(size) for size in (te.var("n"), taps, places))
    k = te.reduce_axis(taps)
    y = te.compute(places, lambda i: te.sum(x[i + k] * weights[k], k))
    s = tensorc.Schedule(y)
    copy = s.cache_read(x, layout=[s[y].axes[0] + k])
    assert copy.dims[0].evaluate(dict.fromkeys(copy.dims[0].vars, 0)) == 0
    kernel = tensorc.build([x, weights, ruler], y, schedule=s)
    assert kernel(*[np.ones(0, "float32")] * 3).shape == (0,)
    assert kernel(*(np.ones(size, "float32") for size in (4, 2, 3))).tolist() == [2, 2, 2]


@pytest.mark.parametrize("step", ["copy", "separate", "winograd"])
def test_a_new_stage_makes_no_read_that_only_an_empty_loop_kept_safe(step):
    n = te.var("n")
    x, w = te.placeholder((n, 6)), te.placeholder((2, 3, 3))
    ky, kx = te.reduce_axis(3), te.reduce_axis(3)

    def formula(o, i, j):
        factor = 1 if step == "separate" else w[o, ky, kx]
        return te.sum(x[i + ky, j + kx] * factor, [ky, kx])

    y = te.compute((2, te.maximum(n - 2, 0), 4), formula)
    s = Schedule(y)
    _, i, j = s[y].axes
    if step == "copy":
        s.cache_read(x, layout=[i + ky, j + kx])
    elif step == "separate":
        s.separate(y, i + ky)
    else:
        s.winograd(y, 2)
    kernel = tensorc.build([x, w], y, schedule=s)
    for rows in (0, 1, 3):
        result = kernel(fenced(np.ones((rows, 6), "float32")), np.ones((2, 3, 3), "float32"))
        np.testing.assert_allclose(result, np.full((2, max(rows - 2, 0), 4), 9), 1e-5)


def test_fusing_away_the_place_of_a_reader_is_refused():
    x = te.placeholder((4, 4, 4))
    first = te.compute(x.shape, lambda *at: x[at] + 1)
    second = te.compute(x.shape, lambda *at: first[at] * 2)
    y = te.compute(x.shape, lambda *at: second[at] + first[at])
    s = Schedule(y)
    i, j, k = s[y].axes
    s[second].compute_at(s[y], j)
    s[first].compute_at(s[y], i)
    s[second].compute_at(s[y], j)  # so that `first` is the first guest to be checked
    with pytest.raises(tensorc.ScheduleError, match="which this step removes"):
        s[y].fuse(j, k)
