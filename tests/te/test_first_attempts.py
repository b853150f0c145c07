"""What a NumPy or TVM user writes first either works, or says what to do."""

import copy
import pickle

import numpy as np
import pytest

import tensorc
from tensorc import ops, te

X = np.array([1, 2, 1, -np.inf], np.float32)


def run(declare, *arrays):
    inputs = [te.placeholder(array.shape, array.dtype) for array in arrays]
    return tensorc.build(inputs, declare(*inputs))(*arrays)


def test_equality_of_tensors_is_elementwise():
    results = run(lambda a, b: [ops.where(a == 1, 5, a), a != b, (a == b) & (a > 0)], X, X[::-1])
    expected = [np.where(X == 1, 5, X), X[::-1] != X, (X[::-1] == X) & (X > 0)]
    for result, value in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, value)


def test_tensors_can_still_be_found_in_lists_and_dictionaries():
    a, b = te.placeholder(4), te.placeholder(5)
    assert [a, b].index(b) == 1 and a not in [b, None] and {a: 1, b: 2}[b] == 2
    with pytest.raises(tensorc.DTypeError, match="no value until"):
        bool(a == 1)


@pytest.mark.parametrize("exponent", [-1, 0.5, 1, 2, 3, 4])
def test_common_powers_are_numpys_and_need_no_library_call(exponent):
    x = np.array([-np.inf, -2.5, -0.0, 0.0, 1.7, np.inf, np.nan], np.float32)
    a = te.placeholder(x.shape)
    kernel = tensorc.build([a], a**exponent)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(kernel(x), x**exponent, rtol=3e-7)
    assert "powf" not in kernel.source


def test_a_float16_mean_over_more_elements_than_float16_can_count():
    n = te.var("n")
    a, k = te.placeholder((n,), "float16"), te.reduce_axis(n)
    mean = te.compute((), lambda: te.sum(a[k], axis=k) / n)
    result = te.evaluate([a], mean, np.full(70_000, 0.5, np.float16))
    assert result.dtype == np.float16 and result == pytest.approx(0.5, abs=1e-3)


def test_scalar_tensors_and_operators_work_inside_a_compute():
    x = np.array([1, -2, 5], np.float32)
    result = run(lambda a: te.compute(3, lambda i: ops.relu(a[i]) / ops.sum(a)), x)
    np.testing.assert_array_equal(result, [0.25, 0, 1.25])
    a = te.placeholder(3)
    with pytest.raises(tensorc.DTypeError, match="index it"):
        te.compute(3, lambda i: a[i] + a)


def test_the_left_of_an_or_guards_its_right():
    result = run(lambda a: te.compute(4, lambda i: (i == 0) | (a[i - 1] > 1)), X)
    assert result.tolist() == [True, False, True, False]


def test_a_reshape_of_a_run_time_size_is_checked_at_the_call():
    a = te.placeholder((te.var("n"),))
    kernel = tensorc.build([a], ops.reshape(a, (-1, 2)))
    np.testing.assert_array_equal(kernel(X), X.reshape(2, 2))
    with pytest.raises(tensorc.ShapeError, match="do not fill"):
        kernel(X[:3])


def test_copies_and_pickles():
    a = te.placeholder(4)
    kernel = tensorc.build([a], copy.deepcopy(a) + a)
    np.testing.assert_array_equal(kernel(X), 2 * X)
    for thing in (a, kernel):
        with pytest.raises(tensorc.ArgumentError, match="other process"):
            pickle.dumps(thing)


def test_one_output_may_be_passed_in_a_tuple_as_in_numpy():
    a, out = te.placeholder(4), np.empty(4, np.float32)
    kernel = tensorc.build([a], -a)
    assert kernel(X, out=(out,)) is out and out[1] == -2
    with pytest.raises(tensorc.ArgumentError, match="out="):
        kernel(X, out)


def test_an_array_on_the_left_of_a_product_says_what_to_do():
    with pytest.raises(tensorc.DTypeError, match=r"te\.constant"):
        np.ones((2, 4)) @ te.placeholder(4)
