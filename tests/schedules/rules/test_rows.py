"""Reductions along rows: where their totals are kept, and which position wins a tie."""

import numpy as np
import pytest
import scipy.special

import tensorc
from codegen import ir
from codegen.ir import Access
from schedules.loops import LoopKind
from te.node import Op
from tensorc import ops, te
from tests.codegen.loops import program

TIES = np.random.default_rng(0).choice(np.array([-1, -0.0, 0, 1], "float32"), (12, 203))
TIES[0], TIES[1], TIES[2, [77, 150]], TIES[3, -1] = -np.inf, np.inf, np.nan, np.nan
TIES[4, :] = np.where(TIES[4] > 0, 0, TIES[4])


def test_a_sum_along_rows_keeps_its_totals_in_registers():
    x = te.placeholder((41, 387), "float32")
    (kernel,) = program([x], tensorc.default_schedule(ops.sum(x, 1))).kernels
    assert not any(isinstance(statement, ir.Allocate) for statement in ir.statements(kernel.body))


def test_the_first_of_equal_values_wins(target):
    lowest = np.full((3, 70), -(2**31), "int32")
    x, ints = te.placeholder(TIES.shape, "float32"), te.placeholder(lowest.shape, "int32")
    k = te.reduce_axis((5, 203))
    outputs = [ops.argmax(x, 1), ops.argmin(x, 1), ops.argmin(x, 0), ops.argmax(ints, 1)]
    outputs += [ops.argmax(x, 1, ties="last"), te.compute(12, lambda i: te.argmax(x[i, k], k))]
    expected = [TIES.argmax(1), TIES.argmin(1), TIES.argmin(0), lowest.argmax(1)]
    expected += [202 - TIES[:, ::-1].argmax(1), 5 + TIES[:, 5:].argmax(1)]
    results = tensorc.build([x, ints], outputs, target)(TIES, lowest)
    assert [result.tolist() for result in results] == [wanted.tolist() for wanted in expected]


@pytest.mark.parametrize("step", ["reorder", "rfactor"])
def test_it_wins_when_a_schedule_visits_the_terms_out_of_order(step):
    x, k = te.placeholder(TIES.shape, "float32"), te.reduce_axis(203)
    best = te.compute(12, lambda i: te.argmax(x[i, k], k))
    s = tensorc.Schedule(best)
    outer, inner = s[best].split(k, 7)
    s[best].reorder(inner, outer) if step == "reorder" else s.rfactor(best, inner)
    assert tensorc.build([x], best, schedule=s)(TIES).tolist() == TIES.argmax(1).tolist()


def parallel_kernels(x, y):
    kernels = program([x], tensorc.default_schedule(y)).kernels
    loops = ([s for s in ir.statements(k.body) if isinstance(s, ir.For)] for k in kernels)
    return sum(any(loop.kind is LoopKind.PARALLEL for loop in own) for own in loops)


@pytest.mark.parametrize(("shape", "axis"), [((3, 200_001), 1), ((100_001, 3), 0)])
def test_a_few_long_lines_are_shared_among_threads_in_every_pass(shape, axis):
    x, values = te.placeholder(shape, "float32"), np.random.default_rng(0).random(shape, "float32")
    y = ops.log_softmax(x, axis)
    assert parallel_kernels(x, y) == 4
    expected = scipy.special.log_softmax(values.astype("float64"), axis)
    np.testing.assert_allclose(tensorc.build([x], y)(values), expected, rtol=1e-6)


def test_columns_that_lie_side_by_side_fill_vectors_together():
    x = te.placeholder((50, 16, 3), "float32")
    (kernel,) = program([x], tensorc.default_schedule(ops.min(x, 0))).kernels
    loads = [Access.of(load) for load in ir.nodes(kernel.body) if load.op is Op.LOAD]
    assert loads and all(load.lanes >= 4 and load.is_whole for load in loads)


@pytest.mark.parametrize("size", [4, 16, 24, 64])
def test_blocks_of_a_row_are_reduced_as_rows_are(size):
    values = np.random.default_rng(0).integers(-99, 100, (9, 37 * size + 3), "int8")
    x, j = te.placeholder(values.shape, "int8"), te.reduce_axis(size)
    kernel = tensorc.build([x], te.compute((9, 37), lambda i, b: te.max(x[i, b * size + j], j)))
    assert len(kernel.source.splitlines()) < 1000
    np.testing.assert_array_equal(kernel(values), values[:, :-3].reshape(9, 37, size).max(2))


@pytest.mark.parametrize("dtype", ["int8", "float16"])
def test_rows_of_run_time_length_are_right_on_either_side_of_each_form(dtype):
    x = te.placeholder((te.var("rows"), te.var("columns")), dtype)
    kernel = tensorc.build([x], [ops.max(x, 1), ops.sum(x, 1, dtype="float32")])
    for columns in (*range(1, 68), 4096, 4097):
        data = np.random.default_rng(columns).integers(-128, 128, (11, columns)).astype(dtype)
        peaks, sums = kernel(data)
        np.testing.assert_array_equal(peaks, data.max(1))
        np.testing.assert_array_equal(sums, data.astype("int64").sum(1))
