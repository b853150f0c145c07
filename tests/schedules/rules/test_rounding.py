"""A float32 sum of any length is within 1e-5 of its summed magnitudes."""

import ml_dtypes
import numpy as np
import pytest

import tensorc
from schedules.rules import apply_defaults
from tensorc import ops, te
from tests.extent import IS_WHOLE
from tests.schedules.devices import gpu

ALMOST_HALF_ULP = np.float32(2.0**-24 * 0.999)  # of 1, so that adding it to 1 changes nothing


# OpenCL's CPU family has the rules of C.
TARGETS = ["c", "gpu", *["cpu"] * IS_WHOLE]


@pytest.fixture(params=TARGETS)
def target(request):
    return "c" if request.param == "c" else tensorc.OpenCL(family=request.param)


def hard_terms(count):
    """Terms whose rounding errors all go the same way."""
    yield np.full(count, 0.1, "float32")
    yield np.r_[1, np.full(count - 1, ALMOST_HALF_ULP)].astype("float32")
    # Each subtotal of a later run of terms is lost too, for any length that a run may have.
    for first_run, run in ((128, 128), (4096, 128), (4096, 4096), (2**15, 2**15)):
        terms = np.full(count, ALMOST_HALF_ULP / run)
        terms[:first_run], terms[0] = ALMOST_HALF_ULP, 1
        yield terms


def hard_rows(rows, count):
    """As few matrices as it takes to hold all of those terms, a kind to a row."""
    kinds = np.array([*hard_terms(count)], "float32")
    return [np.resize(kinds[first:], (rows, count)) for first in range(0, len(kinds), rows)]


def declare(shape, run_time):
    return [te.var(f"n{dim}") if run_time else extent for dim, extent in enumerate(shape)]


def assert_accurate(actual, terms):
    np.testing.assert_allclose(actual, terms.sum(dtype="float64"), rtol=1e-5, atol=0)


def assert_rows_are_accurate(product, rows):
    for actual, terms in zip(product, rows, strict=True):
        assert_accurate(actual, terms)


@pytest.mark.parametrize("run_time", [False, True])
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((5_000_000,), 0),
        ((3, 1_000_003), 1),
        ((40, 131_072), 1),
        ((1_000_003, 3), 0),
        ((16_384, 256), 0),
        ((300, 9000), 0),
    ],
)
def test_sums(shape, axis, run_time, target):
    x = te.placeholder(declare(shape, run_time))
    kernel = tensorc.build([x], ops.sum(x, axis), target)
    for terms in hard_terms(shape[axis]):
        column = terms.reshape([-1 if dim == axis else 1 for dim in range(len(shape))])
        assert_accurate(kernel(np.broadcast_to(column, shape)), terms)


@pytest.mark.parametrize("run_time", [False, True])
@pytest.mark.parametrize("target", ["c", "cpu", "gpu"], indirect=True)
def test_a_sum_over_several_axes(run_time, target):
    shape = (70, 300, 90)
    x = te.placeholder(declare(shape, run_time))
    kernel = tensorc.build([x], ops.sum(ops.transpose(x, (1, 0, 2))), target)
    for terms in hard_terms(70 * 300 * 90):
        assert_accurate(kernel(terms.reshape(shape)), terms)


@pytest.mark.parametrize("sizes", ["fixed", "run-time", "constant"])
def test_products_with_many_terms(sizes, target):
    any_size = None
    for m, k, n in (7, 100_000, 20), (64, 4096, 24), (1, 16_384, 256), (9, 300_000, 1):
        ones = np.ones((k, n), "float32")
        rows, terms, columns = declare((m, k, n), sizes == "run-time")
        a = te.placeholder((rows, terms))
        b = te.constant(ones) if sizes == "constant" else te.placeholder((terms, columns))
        inputs, rest = ([a], []) if sizes == "constant" else ([a, b], [ones])
        kernel = any_size or tensorc.build(inputs, ops.matmul(a, b), target)
        any_size = kernel if sizes == "run-time" else None
        for hard in hard_rows(m, k):
            assert_rows_are_accurate(kernel(hard, *rest), hard)


def test_a_product_whose_inner_reduce_axis_is_the_long_one(target):
    count = 1_000_000
    a, b = te.placeholder((6, 2, count)), te.placeholder((2, count, 6))
    p, q = te.reduce_axis(2), te.reduce_axis(count)
    c = te.compute((6, 6), lambda i, j: te.sum(a[i, p, q] * b[p, q, j], [p, q]))
    kernel, ones = tensorc.build([a, b], c, target), np.ones(b.shape, "float32")
    for hard in hard_rows(6, 2 * count):
        assert_rows_are_accurate(kernel(hard.reshape(a.shape), ones), hard)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_16_bit_floats_accumulate_in_float32(dtype, target):
    count = 2**15  # in either type, adding 1 stops having an effect long before
    a, b = te.placeholder((8, count), dtype), te.placeholder((count, 8), dtype)
    sums = [ops.sum(a, 1), ops.sum(b, 0), ops.matmul(a, b), ops.multiply(ops.mean(a), count)]
    for result in tensorc.build([a, b], sums, target)(
        np.ones(a.shape, dtype), np.ones(b.shape, dtype)
    ):
        assert result.dtype == dtype
        np.testing.assert_array_equal(result.astype("float64"), count)


def test_sums_of_one_term_are_exact(target):
    n = te.var("n")
    a, b = te.placeholder((1, 1)), te.placeholder((1, n))
    sums = [ops.matmul(a, b), ops.sum(b, 0)]
    row = np.arange(100, dtype="float32")
    product, total = tensorc.build([a, b], sums, target)(np.full((1, 1), 2, "float32"), row[None])
    np.testing.assert_array_equal(product[0], 2 * row)
    np.testing.assert_array_equal(total, row)


def additions(stage):
    """The most that a term goes through on a GPU: each level's chain, and the tree of a group."""
    chains, tree = [1], 0
    for loop in (loop for loop in stage.loop_vars if loop in stage.reducing):
        if loop in stage.bindings:
            tree = (loop.extent.const - 1).bit_length()
        else:
            chains[-1] *= loop.extent.const
        if loop in stage.subtotals:
            chains.append(1)
    return sum(chains) + tree


@pytest.mark.parametrize("items", [1, 64, 256])
@pytest.mark.parametrize(
    "operator",
    [
        lambda count: ops.sum(te.placeholder((count,))),
        lambda count: ops.sum(te.placeholder((count, 3)), 0),
        lambda count: ops.sum(te.placeholder((4096, count)), 1),
        lambda count: te.placeholder((64, count)) @ te.placeholder((count, 64)),
    ],
    ids=["all", "columns", "rows", "product"],
)
def test_no_chain_of_additions_on_a_gpu_is_too_long(operator, items):
    for count in (factor * 2**power for factor in (128, 159) for power in range(21)):
        stages = apply_defaults(tensorc.Schedule(operator(count)), gpu(items)).stages
        assert sum(additions(x) for x in stages if x.is_reduction) * 2**-24 <= 1e-5, count
