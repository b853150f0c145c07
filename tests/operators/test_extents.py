"""What the table cannot show of the shape operators: their extents, and sweeps of their bounds."""

import itertools

import numpy as np
import pytest

import tensorc
from te.bounds import prove
from te.node import Op, walk
from te.tensor import Compute, operations
from tensorc import ops, te

BOUNDS = (None, -(2**63), -(2**31), -9, -4, -1, 0, 1, 3, 4, 9, 2**31 - 1, 2**63 - 1)


@pytest.mark.parametrize("step", [1, 3, -1, -2, 2**63 - 1])
@pytest.mark.parametrize(("length", "is_fixed"), [(0, True), (4, True), (0, False), (4, False)])
def test_slices_are_pythons(step, length, is_fixed):
    x, values = te.placeholder(length if is_fixed else te.var(), "int64"), np.arange(length)
    bounds = list(itertools.product(BOUNDS, repeat=2))
    slices = [ops.strided_slice(x, [begin], [end], [step]) for begin, end in bounds]
    results = [y.tolist() for y in te.evaluate([x], slices, values)]
    assert results == [values.tolist()[begin:end:step] for begin, end in bounds]


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("length", [1, 2, 4])
def test_pads_of_any_width_are_numpys(mode, length):
    x, values = te.placeholder(length, "int64"), np.arange(length)
    widths = list(itertools.product((0, 1, 3, 4, 5, 9), repeat=2))
    results = te.evaluate([x], [ops.pad(x, width, mode) for width in widths], values)
    assert [y.tolist() for y in results] == [np.pad(values, w, mode).tolist() for w in widths]


def test_run_time_extents_stay_simple():
    batch, length = te.var("batch"), te.var("length")
    x, table = te.placeholder((batch, length, 384)), te.placeholder((1, 512))
    heads = ops.reshape(x, (batch, length, -1, 32))
    assert heads.shape == (batch, length, 12, 32)
    assert ops.reshape(heads, (-1, length, 384)).shape == x.shape
    assert ops.reshape(x, (-1, 384)).shape == (batch * length, 384)
    assert ops.strided_slice(table, [0], [length], axes=[1]).shape == (1, length)
    assert ops.strided_slice(table, [-length], [2**63 - 1], axes=[1]).shape == (1, length)
    assert ops.strided_slice(x, [0, 0], [2**31 - 1, length]).shape == x.shape
    assert ops.concat([x, ops.pad(x, [(0, 0), (1, 2), (0, 0)])], 1).shape[1] == 2 * length + 3
    assert ops.arange(length).shape == (length,)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, v: ops.reshape(x, (2, -1)),
        lambda x, v: ops.reshape(x, (-1, x.shape[1], 2, 3)),
        lambda x, v: ops.tile(x, v),
        lambda x, v: ops.dynamic_slice(x, v, v),
        lambda x, v: ops.strided_slice(x, [-3, 1], [None, -1], [-2, 3]),
        lambda x, v: ops.concat([x, x, x], 1),
        lambda x, v: ops.space_to_depth(x, 2),
        lambda x, v: ops.depth_to_space(ops.transpose(x, (0, 2, 1)), 2),
        lambda x, v: ops.space_to_batch(x, 2, 1, layout="NHWC"),
        lambda x, v: ops.batch_to_space(x, 2, 1, layout="NHWC"),
        lambda x, v: ops.channel_shuffle(x, 3),
        lambda x, v: ops.take(x, v, 2, mode="clip"),
        *(lambda x, v, m=mode: ops.pad(x, 2, m) for mode in ("constant", "wrap")),
    ],
)
def test_reads_need_no_check_as_the_kernel_runs(call):
    y = call(te.placeholder((te.var("n"), te.var("m"), 6)), te.placeholder(3, "int64"))
    bodies = [prove(op).body for op in operations([y]) if isinstance(op, Compute)]
    assert Op.CHECK not in {part.op for part in walk(*bodies)}


def test_one_kernel_serves_every_shape_and_offset(target):
    x, values = te.placeholder((6, 20), "int64"), np.arange(120).reshape(6, 20)
    start, size = (te.placeholder(2, "int32") for _ in range(2))
    y = ops.dynamic_slice(x, start, size)
    kernel = tensorc.build(
        [x, start, size], [ops.reshape(y, ops.flip(size)), ops.tile(y, start)], target
    )
    for (top, left), (rows, columns) in (((1, 2), (3, 17)), ((4, 0), (2, 5)), ((2, 3), (0, 1))):
        turned, tiled = kernel(values, np.int32([top, left]), np.int32([rows, columns]))
        block = values[top : top + rows, left : left + columns]
        np.testing.assert_array_equal(turned, block.reshape(columns, rows), strict=True)
        np.testing.assert_array_equal(tiled, np.tile(block, (top, left)), strict=True)


def test_concat_of_sixty_run_time_sizes():
    inputs = [te.placeholder((3, te.var(f"n{k}")), "int32") for k in range(60)]
    arrays = [
        np.arange(3 * (k % 23), dtype="int32").reshape(3, -1 if k % 23 else 0) + k
        for k in range(60)
    ]
    kernel = tensorc.build(inputs, ops.concat(inputs, 1))
    np.testing.assert_array_equal(kernel(*arrays), np.concatenate(arrays, 1))
