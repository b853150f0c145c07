"""Scans along rows run a row to each lane, and give what a plain loop gives."""

import numpy as np

import tensorc
from codegen import ir
from tensorc import ops, te
from tests.codegen.loops import program


def integers(*shape, dtype="float32"):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


def test_a_scan_along_rows_stores_whole_vectors():
    x = te.placeholder((16, 64), "float32")
    y = ops.cumprod(x, 1)
    (kernel,) = program([x], tensorc.default_schedule(y)).kernels
    stores = [target for target in ir.targets(kernel.body) if target.attr.name == y.name]
    assert stores and all(target.lanes >= 4 for target in stores)


def test_running_sums_in_partial_squares_strips_and_blocks():
    m, n = te.var("m"), te.var("n")
    arrays = [integers(3, 7, 261), integers(11, 13, dtype="float16"), integers(2, 1301)]
    arrays += [integers(131, 19), integers(9, 150, dtype="int32")]
    x, half, few, tall = (te.placeholder(a.shape, a.dtype) for a in arrays[:4])
    free = te.placeholder((m, n), "int32")
    outputs = [
        ops.cumsum(x, 2, reverse=True, exclusive=True),
        ops.cumsum(half, 1),
        ops.cumsum(few, 1, reverse=True),
        ops.cumsum(tall, 0),
        ops.cumsum(free, 1, "int32"),
    ]
    results = tensorc.build([x, half, few, tall, free], outputs)(*arrays)
    x, half, few, tall, free = arrays
    expected = [
        x[..., ::-1].cumsum(2)[..., ::-1] - x,
        half.cumsum(1),
        few[:, ::-1].cumsum(1)[:, ::-1],
        tall.cumsum(0),
        free.cumsum(1),
    ]
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted)


def test_many_long_rows_keep_the_bound_on_sums_and_their_infinities():
    values = np.full((8, 2**18), 0.1, "float32")
    values[1, 1000], values[2, [5, 700]] = np.inf, (np.inf, -np.inf)
    x = te.placeholder(values.shape, "float32")
    with np.errstate(invalid="ignore"):
        expected = values.cumsum(1, dtype="float64")
    np.testing.assert_allclose(tensorc.build([x], ops.cumsum(x, 1))(values), expected, rtol=1e-5)


def test_a_program_reads_its_weights_from_a_packed_copy():
    # The copy is padded, so it is larger than the weights, which once had it inlined.
    x, w = te.placeholder((9, 1, 40)), te.constant(np.ones((1, 40, 40), "float32"))
    schedule = tensorc.default_schedule(list(ops.rnn(x, w, w)))
    (program,) = (stage for stage in schedule.stages if stage.is_program)
    assert "weights" in [tensor.name for tensor in program.inputs]


def test_axes_of_one_element_may_stand_between_those_that_are_fused():
    columns, rows = integers(5, 1, 1, 1, 13), integers(3, 1, 7, 40)
    x, y = te.placeholder((5, 1, 1, 1, 13)), te.placeholder(rows.shape)
    results = tensorc.build([x, y], [ops.cumsum(x, 3), ops.cumsum(y, 3)])(columns, rows)
    np.testing.assert_array_equal(results[0], columns)
    np.testing.assert_array_equal(results[1], rows.cumsum(3))
