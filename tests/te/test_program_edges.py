"""The corners of programs' branches, bounds and placement."""

import numpy as np
import pytest

import tensorc
from tensorc import te
from tests.schedules.support import fenced


def test_a_store_that_never_runs_may_be_out_of_range():
    def body(p):
        a = p.array((3,), "int32", fill=2)
        with p.range(3) as i, p.when(i > 5):
            a[7] = 1
        return a

    assert tensorc.build([], te.program((), body))().tolist() == [2, 2, 2]


def test_the_address_of_a_store_is_not_read_where_no_lane_runs(target):
    ids, x = te.placeholder((te.var("n"),), "int32"), te.placeholder((16,), "int32")

    def body(p):
        rows, columns = p.array((4, 16), "int32"), p.array((4, 32), "int32")
        with p.range(16) as i:
            with p.range(16) as j, p.when((i < ids.shape[0]) & (x[j] > 0)):
                rows[ids[i] & 3, j] = i + 1
            with p.range(16) as j, p.when((j < ids.shape[0]) & (x[j] > 0)):
                columns[ids[j] & 3, 2 * j] = 1
        return rows, columns

    kernel = tensorc.build([ids, x], te.program((), body), target)
    rows, columns = kernel(fenced(np.int32([1, 2])), np.ones(16, "int32"))
    assert rows.tolist() == [[0] * 16, [1] * 16, [2] * 16, [0] * 16]
    assert np.argwhere(columns).tolist() == [[1, 0], [2, 2]]


def test_a_reduction_reports_no_index_that_its_condition_excludes():
    ids, w = te.placeholder((3,), "int32"), te.placeholder((4, 2), "int32")
    base, k = te.constant(np.zeros(4, "int32")), te.reduce_axis(2)
    y = te.scatter(base, (3,), lambda i: (ids[i], te.sum(w[ids[i], k], k), ids[i] >= 0))
    result = tensorc.build([ids, w], y)(np.int32([1, -1, 2]), np.ones((4, 2), "int32"))
    assert result.tolist() == [0, 2, 2, 0]


@pytest.mark.parametrize("block", ["when", "range", "select"])
def test_a_reduction_reports_a_bad_index_only_where_a_variable_lets_it_run(block, target):
    ids, uses = te.placeholder(3, "int32"), te.placeholder(3, "int32")
    rows, w = te.placeholder(4, "int32", "rows"), te.placeholder((4, 2), "int32", "w")
    k = te.reduce_axis(2)

    def body(p, i):
        count, total = p.variable(uses[i]), p.variable(0, "int32")
        row_sum = te.sum(w[rows[ids[i]], k], k)
        if block == "select":
            total.value = te.if_then_else(count.value > 0, row_sum, 0)
        else:
            with p.when(count.value > 0) if block == "when" else p.range(count.value):
                total.value = row_sum
        return total

    inputs, y = [ids, uses, rows, w], te.program(3, body)
    tables = np.int32([0, 1, 2, 99]), np.arange(8, dtype="int32").reshape(4, 2)
    for call in (tensorc.build(inputs, y, target), lambda *x: te.evaluate(inputs, y, *x)):
        assert call(np.int32([1, -5, 3]), np.int32([1, 0, 0]), *tables).tolist() == [5, 0, 0]
        for used, name in (([1, 1, 0], "'rows'"), ([1, 0, 1], "'w'")):
            with pytest.raises(tensorc.BoundsError, match=name):
                call(np.int32([1, -5, 3]), np.int32(used), *tables)


def loop_of(count):
    def body(p):
        turns = p.variable(0)
        with p.range(count):
            turns.value += 1
        return turns

    return te.program((), body)


@pytest.mark.parametrize(
    "declared",
    [
        loop_of,
        lambda count: te.program((), lambda p: p.array(count, "int32")),
        lambda count: te.compute((), lambda: te.sum(1, te.reduce_axis(count))),
    ],
)
def test_the_divisor_of_an_extent_must_be_positive(declared):
    x = te.placeholder((te.var("n"), te.var("m")))
    with pytest.raises(tensorc.ShapeError, match="must be positive"):
        te.evaluate([x], declared(x.shape[0] // x.shape[1]), np.ones((5, 0), "float32"))


def test_what_the_first_state_reads_is_not_computed_among_the_steps():
    x = te.placeholder((3, 5), "int32")
    twice = x * 2
    y = te.scan(x.shape, lambda total, i, t: total + twice[i, t], lambda i: twice[i, 0], axis=1)
    s = tensorc.Schedule(y)
    (rows,), (steps,) = s[y].axes, s[y].ordered_axes
    with pytest.raises(tensorc.ScheduleError, match="first state"):
        s[twice].compute_at(s[y], steps)
    s[twice].compute_at(s[y], rows)
    with pytest.raises(tensorc.ScheduleError, match="first state"):
        s[y].reorder(steps, rows)
    assert tensorc.build([x], y, schedule=s)(np.ones((3, 5), "int32"))[2, 4] == 12


def test_a_constant_stage_cannot_reuse_one_that_runs_at_each_call():
    x, c = te.placeholder((3,), "int32"), te.constant(np.int32([1, 2, 3]))
    inner, output = c * 2, c * 2
    s = tensorc.Schedule([x + (inner + 1), output])
    with pytest.raises(tensorc.ScheduleError, match="build time"):
        s[inner].reuse(s[output])
