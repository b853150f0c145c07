"""Each primitive gives the loops that it promises, and the same values."""

import re
import textwrap

import numpy as np
import pytest

import tensorc
from tensorc import Schedule, ops, te
from tests.schedules.support import assert_keeps_meaning, blur, matmul


def assert_prints(schedule, loops):
    assert str(schedule) == textwrap.dedent(loops).strip()


def extents(stage):
    return [loop.var.extent.value for loop in stage.loops]


def test_a_schedule_starts_as_plain_loops():
    assert_prints(
        Schedule(matmul()[2]),
        """
        for i in range(10):
            for j in range(20):
                for k in range(6):
                    c[i, j] += a[i, k] * b[k, j]
        """,
    )


def test_the_check_of_an_index_from_data_is_not_printed_as_a_condition():
    a, k = te.placeholder((4,), "int64", name="a"), te.reduce_axis(4)
    assert "True" not in str(Schedule(te.compute((), lambda: te.sum(a[a[k]], k))))


def test_the_introductory_example():
    weights = np.random.default_rng(0).integers(-4, 4, (256, 128)).astype("float32")
    n = te.var("n")
    a = te.placeholder((n, 256), "float32", name="a")
    b = te.constant(weights)
    k = te.reduce_axis(256, name="k")
    c = te.compute((n, 128), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")
    x = weights.T[:7].copy()
    np.testing.assert_array_equal(
        tensorc.build([a], ops.relu(c), target="c")(x), np.maximum(x @ weights, 0)
    )

    s = tensorc.Schedule(c)
    i, j = s[c].axes
    j_outer, j_inner = s[c].split(j, 16)
    s[c].reorder(i, j_outer, k, j_inner)
    s[c].vectorize(j_inner)
    s[c].parallel(i)
    np.testing.assert_array_equal(tensorc.build([a], c, schedule=s)(x), x @ weights)


def test_split_reorder_and_marks():
    a, b, c = matmul()
    s = Schedule(c)
    i, j, k = s[c].loops
    i_outer, i_inner = s[c].split(i, nparts=5)
    j_outer, j_inner = s[c].split(j, 8)
    s[c].reorder(j_outer, k, i_inner, j_inner)
    s[c].parallel(i_outer)
    s[c].unroll(i_inner)
    s[c].vectorize(j_inner)
    s[c].subtotal(k)
    s[c].prefetch(b, k, 2)
    row, column = "i_outer * 2 + i_inner", "j_outer * 8 + j_inner"
    assert_prints(
        s,
        f"""
        for i_outer in range(5):  # parallel
            for j_outer in range(3):
                for k in range(6):  # subtotal
                    prefetch b, 2 ahead along k
                    for i_inner in range(2):  # unrolled
                        for j_inner in range(8):  # vectorized
                            if {column} < 20:
                                c[{row}, {column}] += a[{row}, k] * b[k, {column}]
        """,
    )
    assert_keeps_meaning([a, b], s)


def test_tile_and_fuse():
    a, b, c = matmul()
    s = Schedule(c)
    i_outer, j_outer, _, _ = s[c].tile(*s[c].axes, 4, np.int64(8))
    assert extents(s[c]) == [3, 3, 4, 8, 6]
    assert s[c].fuse(i_outer, j_outer) == s[c].loops[0]
    assert extents(s[c]) == [9, 4, 8, 6]
    assert_keeps_meaning([a, b], s)


@pytest.mark.parametrize("size", [0, 1, 3, 14])
def test_split_by_a_run_time_factor(size):
    n = te.var("n")
    a, b, c = matmul(rows=n)
    s = Schedule(c)
    s[c].parallel(s[c].split(s[c].axes[0], te.maximum(n // 4, 1))[0])
    assert_keeps_meaning([a, b], s, n=size)


def test_compute_at_computes_only_what_is_read():
    a, p, c = blur()
    s = Schedule(c)
    s[p].compute_at(s[c], s[c].split(s[c].axes[0], 4)[0])
    assert "    allocate p(6,)\n    for x in range(6):\n" in str(s)
    assert_keeps_meaning([a], s)


def test_compute_at_works_before_and_after_the_producers_splits():
    a, p, c = blur()
    early, late = Schedule(c), Schedule(c)
    early[p].compute_at(early[c], early[c].split(c.op.axis[0], 5)[0])
    for s in (early, late):
        s[p].vectorize(s[p].split(p.op.axis[0], factor=4)[1])
    late[p].compute_at(late[c], late[c].split(c.op.axis[0], 5)[0])
    assert str(early) == str(late)
    assert_keeps_meaning([a], late)


def test_compute_root_undoes_compute_at():
    _, p, c = blur()
    s = Schedule(c)
    s[p].compute_at(s[c], s[c].axes[0])
    s[p].compute_root()
    assert str(s) == str(Schedule(c))


def test_compute_inline():
    a, p, c = blur()
    s = Schedule(c)
    s[p].compute_inline()
    assert_prints(s, "for i in range(12):\n    c[i] = (a[i] * 2) + (a[i + 2] * 2)")
    assert_keeps_meaning([a], s)


def test_reorder_storage():
    a, b, c = matmul()
    s = Schedule(c)
    copy = s.cache_read(b)
    s[copy].reorder_storage(*reversed(s[copy].axes))
    assert list(s.storage_order(copy)) == [1, 0]
    assert_keeps_meaning([a, b], s)


def test_caches_with_tvms_calls():
    a, b, c = matmul()
    s = Schedule([c])
    a_local = s.cache_read(a, "local", [c])
    c_local = s.cache_write(c, "local")
    _, j_outer, _, _ = s[c].tile(*s[c].op.axis, 4, 8)
    s[c_local].compute_at(s[c], j_outer)
    k_outer, _ = s[c_local.op].split(s[c_local].op.reduce_axis[0], factor=4)
    s[a_local].compute_at(s[c_local], k_outer)
    b_local = s.cache_read(b, "local", [c_local.op])
    s[b_local].compute_at(s[c], j_outer)
    assert s[c].op.reduce_axis == []
    for buffer in ("c_local(4, 8)", "a_copy(1, 4)", "b_copy(6, 8)"):
        assert f"allocate {buffer}" in str(s)
    assert_keeps_meaning([a, b], s)


def test_caches_with_layouts():
    a, b, c = matmul()
    s = Schedule(c)
    i, j, k = s[c].loops
    j_outer, j_inner = s[c].split(j, 8)
    assert s.cache_read(b, layout=[j_outer, k, j_inner]).shape == (3, 6, 8)
    assert s.cache_write(c, layout=[j_outer, i, j_inner]).shape == (3, 10, 8)
    assert_keeps_meaning([a, b], s)


def test_a_window_is_packed_with_its_padding():
    a, k = te.placeholder((9,), "int32", name="a"), te.reduce_axis(3)

    def padded(x):
        return te.if_then_else((x >= 0) & (x < 9), a[x], 0)

    c = te.compute((9,), lambda i: te.sum(padded(i + k - 1), k))
    s = Schedule(c)
    assert s.cache_read(a, layout=[s[c].axes[0] + k]).shape == (11,)
    assert_keeps_meaning([a], s)


def test_rfactor_with_tvms_calls():
    a, b, c = matmul(depth=19)
    s = Schedule(c)
    _, k_inner = s[c].split(c.op.reduce_axis[0], factor=4)
    partial = s.rfactor(c, k_inner)
    assert partial.shape == (4, 10, 20)
    s[partial].compute_at(s[c], s[c].op.reduce_axis[0])
    assert_keeps_meaning([a, b], s)


def test_a_reduction_that_rfactor_left_no_loops_can_be_vectorized():
    a, b, c = matmul()
    s = Schedule(c)
    partial = s.rfactor(c, s[c].reduce_axes[0], factor_axis=1)
    assert partial.shape == (10, 6, 20)
    s[partial].vectorize(s[partial].axes[-1])
    assert_keeps_meaning([a, b], s)


def test_a_subtotal_of_the_last_reduce_loop_can_be_vectorized():
    a, b, c = matmul(dtype="float32")
    s = Schedule(c)
    s[c].subtotal(s[c].reduce_axes[0], wide=True)
    s[c].vectorize(s[c].axes[1])
    assert_keeps_meaning([a, b], s)


def test_prefetch_at_a_vector_loop_and_of_a_buffer_that_comes_later():
    a, p, c = blur()
    s = Schedule(c)
    outer, _ = s[c].split(s[c].axes[0], 4)
    s[p].compute_at(s[c], outer)
    s[c].prefetch(p, outer)
    s[p].vectorize(s[p].axes[0])
    s[p].prefetch(a, s[p].axes[0])
    assert_keeps_meaning([a], s)


@pytest.mark.parametrize("size", [0, 2, 3, 9])
def test_specialize(size):
    a, b, c = matmul(rows=te.var("n"))
    s = Schedule(c)
    (short,) = s.specialize([c], s[c].axes[0], 2)
    s[short].vectorize(s[short].axes[1])
    assert [line for line in str(s).splitlines() if line[0] != " "] == ["if n < 3:", "if n >= 3:"]
    assert_keeps_meaning([a, b], s, n=size)


@pytest.mark.parametrize("rows", [2, 3, 4])
def test_steps_that_repeat_a_read_share_its_prefetch(rows):
    a, b = te.placeholder((rows, 8), name="a"), te.placeholder((5, 8, 16), name="b")
    k = te.reduce_axis(8, name="k")
    c = te.compute((5, rows, 16), lambda j, i, x: te.sum(a[i, k] * b[j, k, x], k))
    s = Schedule(c)
    j, _, x = s[c].axes
    s[c].reorder(k, x)
    s[c].prefetch(b, k, along=j)
    assert_keeps_meaning([a, b], s)

    source = tensorc.build([a, b], c, schedule=s, target="c").source
    (address,) = re.findall(r"__builtin_prefetch\(&b\[(.*)\]\)", source)
    fetched = [eval(address, {"j": 0, "i": i, "k": k}) for i in range(rows) for k in range(8)]
    assert fetched == sorted(set(fetched))
    assert set(range(8, 16)) <= {element // 16 for element in fetched} <= set(range(8, 24))

    s[c].vectorize(j)  # which runs innermost, so it is not open where the prefetch is
    assert_keeps_meaning([a, b], s)


def test_a_prefetch_may_run_ahead_along_a_loop_of_the_host():
    a, k = te.placeholder((12, 32), name="a"), te.reduce_axis(32, name="k")
    sums = te.compute(12, lambda i: te.sum(a[i, k], k), name="sums")
    c = te.compute(12, lambda i: sums[i] + 1)
    s = Schedule(c)
    strips, _ = s[c].split(s[c].axes[0], 4)
    s[sums].compute_at(s[c], strips)
    s[sums].reorder(k, *s[sums].axes)
    s[sums].prefetch(a, k, along=strips)
    assert_keeps_meaning([a], Schedule.from_json(s.to_json(), c))

    source = tensorc.build([a], c, schedule=s, target="c").source
    (address,) = re.findall(r"__builtin_prefetch\(&a\[(.*)\]\)", source)
    assert [eval(address, {"i_outer": 1, "k": k}) for k in range(32)] == [*range(256, 384, 4)]
