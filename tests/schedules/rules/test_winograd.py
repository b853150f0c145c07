"""Winograd's form is accurate, spreads no NaN or infinity, and can be turned off."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tensorc
from schedules.winograd import POINTS
from tensorc import ops, te

IMAGE, WEIGHTS = (1, 48, 26, 23), (40, 48, 3, 3)


def direct(x, w):
    padded = np.pad(x.astype("float64"), [(0, 0), (0, 0), (1, 1), (1, 1)])
    with np.errstate(invalid="ignore"):
        return np.einsum("ncyxij,ocij->noyx", sliding_window_view(padded, (3, 3), (2, 3)), w)


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, "float32") for shape in shapes]


def uses_winograd(schedule):
    return '"winograd"' in schedule.to_json()


def assert_close(actual, expected):
    """Also checks that NaNs and infinities of each sign are at the same places."""
    np.testing.assert_allclose(
        actual, expected, 0, 2e-5 * np.abs(expected[np.isfinite(expected)]).max()
    )


@pytest.fixture(scope="module", params=[*POINTS, "default"])
def kernel(request):
    x, w = te.placeholder(IMAGE), te.placeholder(WEIGHTS)
    y = ops.conv(x, w, padding=1)
    if request.param == "default":
        schedule = tensorc.default_schedule(y)
    else:
        schedule = tensorc.Schedule(y)
        schedule.winograd(y, request.param)
    assert uses_winograd(schedule)
    return tensorc.build([x, w], y, schedule=schedule)


def test_the_error_is_small(kernel):
    x, w = normal(IMAGE, WEIGHTS)
    assert_close(kernel(x, w), direct(x, w))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [(0, 0, 0, 0), (0, 47, 25, 22), (0, 5, 12, 7)])
def test_bad_data_reaches_only_its_own_windows(kernel, place, value):
    x, w = normal(IMAGE, WEIGHTS)
    x[place] = value
    assert_close(kernel(x, w), direct(x, w))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("place", [(0, 0, 0, 0), (39, 47, 1, 1)])
def test_a_bad_weight_reaches_only_its_own_filter(kernel, place, value):
    x, w = normal(IMAGE, WEIGHTS)
    w[place] = value
    assert_close(kernel(x, w), direct(x, w))


def test_data_that_overflows_only_in_the_transform(kernel):
    x, w = np.full(IMAGE, 3e38, "float32"), normal(WEIGHTS)[0] * np.float32(1e-4)
    assert_close(kernel(x, w), direct(x, w))


def test_many_channels_with_constant_weights_and_a_fused_epilogue():
    image, weights = normal((1, 512, 16, 16), (16, 512, 3, 3))
    weights[3, 100, 2, 0] = np.inf
    x = te.placeholder(image.shape)
    y = ops.relu(ops.conv(x, te.constant(weights), padding=1))
    assert uses_winograd(tensorc.default_schedule(y))
    assert_close(tensorc.build([x], y)(image), np.maximum(direct(image, weights), 0))


def test_without_winograd_small_integers_are_exact():
    x, w = te.placeholder(IMAGE), te.placeholder(WEIGHTS)
    y = ops.conv(x, w, padding=1)
    assert not uses_winograd(tensorc.default_schedule(y, winograd=False))
    arrays = [np.round(array * 9) for array in normal(IMAGE, WEIGHTS)]
    np.testing.assert_array_equal(
        tensorc.build([x, w], y, winograd=False)(*arrays), direct(*arrays)
    )
