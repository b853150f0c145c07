"""Scans, sorts and generators at lengths that are too much for the evaluator."""

import numpy as np
import pytest

import tensorc
from te.ops.bitonic import passes_for
from te.ops.threefry import threefry
from tensorc import ops, te
from tests.extent import long
from tests.operators.cases.sorting import order, top

random = np.random.default_rng(0)


def test_the_passes_sort_every_length():
    for length in (*range(2, 70), 127, 129, 300, 513, 1100, 2049):
        # A network that sorts all rows of zeros and ones sorts everything.
        keys = np.ones((16 * length, 50), bool)
        keys[:length] = random.random((length, 50)) < np.linspace(0, 1, 50)
        expected = np.sort(keys, 0)
        keys.reshape(-1, 8, 50).sort(1)
        for first, stop, stride, mirror, _ in passes_for(length):
            block, within = np.divmod(np.arange(first, stop)[:, None], stride)
            groups = (block * 8 + np.arange(8)) * stride + within
            groups[:, 4:] ^= mirror % stride
            keys[groups] = np.sort(keys[groups], 1)
        np.testing.assert_array_equal(keys, expected)


@pytest.mark.parametrize(("length", "dtype"), [(33, "uint32"), (1025, "int16"), (2048, "float64")])
def test_a_few_rows_are_each_sorted_in_all_lanes(length, dtype):
    values = random.integers(0, 30_000, (3, length)).astype(dtype)
    values[1], values[2] = np.sort(values[1])[::-1], values[2] % 2
    x = te.placeholder(values.shape, dtype)
    np.testing.assert_array_equal(tensorc.build([x], ops.sort(x))(values), np.sort(values))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((40_001,), "float32"),
        pytest.param((33_000,), "int64", marks=long),
        pytest.param((2, 70_001), "int16", marks=long),
        ((19, 500), "float32"),
    ],
)
def test_long_sorts(shape, dtype, target):
    values = (random.standard_normal(shape) * 3000).round().astype(dtype)
    x = te.placeholder(shape, dtype)
    kernel = tensorc.build([x], [ops.sort(x), ops.argsort(x), *ops.top_k(x, 30)], target)
    expected = np.sort(values), order(values), *top(values, 30)
    for actual, wanted in zip(kernel(values), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize(
    ("length", "k", "dtype"), [(1003, 3, "float32"), (515, 40, "int8"), (128, 2, "float16")]
)
def test_top_k_of_many_rows_gives_ties_to_the_first(length, k, dtype, target):
    values = (random.standard_normal((17, length)) * 20).round().astype(dtype)
    values[0], values[1], values[2] = -128, np.sort(values[1]), np.sort(values[2])[::-1]
    if dtype != "int8":
        values[3], values[4, [7, -1]], values[5] = np.nan, np.nan, values[5] * 0
    x, largest = te.placeholder(values.shape, dtype), dtype != "float16"
    outputs = [*ops.top_k(x, k, largest=largest), *ops.top_k(x, 1, largest=largest)]
    expected = *top(values, k, largest=largest), *top(values, 1, largest=largest)
    for actual, wanted in zip(tensorc.build([x], outputs, target)(values), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


def test_top_k_of_values_that_differ_only_in_their_last_bits():
    values = random.integers(-2, 2, (17, 150)) + random.integers(0, 60, (17, 150)) * 2.0**-45
    values[0], values[1], values[2, ::50] = np.sort(values[0]), 1, np.nan
    x = te.placeholder(values.shape, "float64")
    results = tensorc.build([x], ops.top_k(x, 50))(values)
    for actual, wanted in zip(results, top(values, 50), strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


def test_long_sums_keep_their_bound(target):
    n = te.var("n")
    x, ids = te.placeholder((n,)), te.placeholder((n,), "uint8")
    columns = ops.reshape(x, (n // 8, 8))
    outputs = [ops.cumsum(x), ops.cumsum(columns, 0), ops.segment_sum(x, ids, 1)]
    values = np.full(2**22, 0.1, "float32")
    results = tensorc.build([x, ids], outputs, target)(values, np.zeros(len(values), "uint8"))
    exact = values.astype("float64")
    expected = exact.cumsum(), exact.reshape(-1, 8).cumsum(0), exact.sum()
    for actual, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-5)


def test_threefry_gives_the_known_answers_of_random123(target):
    table = np.array(
        [  # a counter, a key and the answer
            [0, 0, 0, 0, 0x6B200159, 0x99BA4EFE],
            [*[0xFFFFFFFF] * 4, 0x1CB996FC, 0xBB002BE7],
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344, 0xC4923A9C, 0x483DF7A0],
        ],
        "uint32",
    )
    x = te.placeholder((3, 4), "uint32")
    words = te.compute(3, lambda i: threefry((x[i, 2], x[i, 3]), (x[i, 0], x[i, 1])))
    np.testing.assert_array_equal(tensorc.build([x], words, target)(table[:, :4]), table[:, 4:].T)
