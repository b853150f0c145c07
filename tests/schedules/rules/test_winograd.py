"""Winograd's form is accurate, spreads no NaN or infinity, and can be turned off."""

import random
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import tensorc
from schedules import convolutions, toom_cook
from schedules.knobs import Knobs
from schedules.machine import INSTRUCTION_SETS
from schedules.rules import apply_defaults
from tensorc import ops, te
from tests.extent import IS_WHOLE
from tests.schedules.support import fenced

IMAGE, WEIGHTS = (1, 48, 26, 23), (40, 48, 3, 3)
FORMS = {
    "3x3": (IMAGE, WEIGHTS, {}),
    "stride": ((2, 16, 21, 18), (24, 16, 3, 3), {"stride": 2}),
    "few channels": ((1, 3, 30, 41), (16, 3, 7, 7), {"stride": 2}),
    "dilation": ((1, 8, 19, 22), (8, 8, 3, 2), {"dilation": (2, 3)}),
    "groups": ((1, 24, 12, 11), (24, 8, 5, 5), {"groups": 3}),
    "3-D": ((1, 8, 4, 9, 10), (16, 8, 3, 3, 3), {}),
    "1-D": ((3, 16, 170), (16, 16, 5), {"stride": 3}),
}


def direct(x, w, stride=1, dilation=1, groups=1, padding=1):
    rank = x.ndim - 2
    stride, dilation = (np.broadcast_to(option, rank) for option in (stride, dilation))
    x = np.pad(x.astype("float64"), [(0, 0), (0, 0), *[(padding, padding)] * rank])
    spare = x.shape[2:] - (np.array(w.shape[2:]) - 1) * dilation
    total = 0
    for tap in np.ndindex(w.shape[2:]):
        cells = x[:, :, *map(slice, tap * dilation, tap * dilation + spare, stride, strict=True)]
        grouped = cells.reshape(len(x), groups, w.shape[1], *cells.shape[2:])
        factors = w[:, :, *tap].reshape(groups, -1, w.shape[1])
        with np.errstate(invalid="ignore"):
            total = total + np.einsum("ngc...,goc->ngo...", grouped, factors)
    return total.reshape(len(x), len(w), *total.shape[3:])


def normal(*shapes):
    generator = np.random.default_rng(0)
    return [generator.standard_normal(shape, "float32") for shape in shapes]


def uses_winograd(schedule):
    return '"winograd"' in schedule.to_json()


def assert_close(actual, expected):
    """Also checks that NaNs and infinities of each sign are at the same places."""
    np.testing.assert_allclose(
        actual, expected, 0, 2e-5 * np.abs(expected[np.isfinite(expected)]).max()
    )


def forced(y, knobs=None, machine=None):
    """The rule's schedule in Winograd's form, whether or not that is the quickest."""
    knobs = knobs or Knobs()
    knobs.chosen["algorithm"] = "winograd"
    machine = machine or tensorc.machine()
    schedule = apply_defaults(tensorc.Schedule(y), machine, knobs_for=lambda _: knobs)
    assert uses_winograd(schedule)
    return schedule


@pytest.mark.parametrize("taps", range(2, 9))
def test_the_matrices_correlate_exactly(taps):
    for outputs in range(2, toom_cook.MOST_PRODUCTS - taps + 2):
        to_outputs, to_weights, to_data = map(np.array, toom_cook.matrices(outputs, taps))
        g, d = (np.array([Fraction(3**k % 17) for k in range(n)]) for n in (taps, len(to_data)))
        expected = [g @ d[place : place + taps] for place in range(outputs)]
        assert list(to_outputs @ ((to_weights @ g) * (to_data @ d))) == expected


@pytest.fixture(scope="module", params=[*FORMS, "by hand"])
def form(request):
    """The shapes of the image and the weights, a kernel, and its reference."""
    *shapes, options = FORMS.get(request.param, FORMS["3x3"])
    inputs = [te.placeholder(shape) for shape in shapes]
    y = ops.conv(*inputs, padding=1, **options)
    if request.param in FORMS:
        schedule = forced(y)
    else:
        schedule = tensorc.Schedule(y)
        assert schedule.winograd(y, 3).product.shape == (1, 9, 8, 5, 5, 40)
    kernel = tensorc.build(inputs, y, schedule=schedule)
    return shapes, lambda *x: kernel(*map(fenced, x)), lambda *x: direct(*x, **options)


def test_the_error_is_small(form):
    shapes, kernel, reference = form
    assert_close(kernel(*normal(*shapes)), reference(*normal(*shapes)))


@pytest.mark.parametrize("operand", [0, 1])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_bad_value_reaches_only_its_own_windows(form, operand, value):
    shapes, kernel, reference = form
    for place in (0, -1, 707):
        arrays = normal(*shapes)
        arrays[operand].flat[place % arrays[operand].size] = value
        assert_close(kernel(*arrays), reference(*arrays))


def test_data_that_overflows_only_in_the_transform(form):
    (image, weights), kernel, reference = form
    x, w = np.full(image, 3e38, "float32"), normal(weights)[0] * np.float32(1e-4)
    assert_close(kernel(x, w), reference(x, w))


@pytest.mark.parametrize("channels", [160, 2048] if IS_WHOLE else [160])
@pytest.mark.parametrize("taps", range(2, 9) if IS_WHOLE else [3])
def test_the_tiles_that_round_most_keep_the_bound(taps, channels):
    """A sum of 160 terms is the longest that has one level."""
    image, weights = normal((1, channels, 28, 28), (16, channels, taps, taps))
    x = te.placeholder(image.shape)
    y = ops.conv(x, te.constant(weights), padding=1)
    tiles = convolutions.match(tensorc.Schedule(y)[y]).tiles
    tiles.sort(key=lambda tile: np.prod([toom_cook.error_growth(side, taps) for side in tile]))
    for height, width in tiles[-3 if IS_WHOLE else -1 :]:
        knobs = Knobs({"winograd.outputs_down": height, "winograd.outputs_across": width})
        kernel = tensorc.build([x], y, schedule=forced(y, knobs))
        assert_close(kernel(image), direct(image, weights))


@pytest.mark.parametrize("tile", [1, 7, (7, 7), (4,), 2.0, "44", None])
def test_a_tile_that_is_not_accurate_is_refused(tile):
    y = ops.conv(te.placeholder(IMAGE), te.placeholder(WEIGHTS))
    with pytest.raises(tensorc.ScheduleError, match=r"accurate enough are \[\(2, 2\), \(2, 3\)"):
        tensorc.Schedule(y).winograd(y, tile)


@pytest.mark.parametrize(("weights", "groups"), [((8, 48, 1, 1), 1), ((48, 1, 3, 3), 48)])
def test_what_has_no_shared_windows_is_refused(weights, groups):
    y = ops.conv(te.placeholder(IMAGE), te.placeholder(weights), groups=groups)
    with pytest.raises(tensorc.ScheduleError, match="weights and windows"):
        tensorc.Schedule(y).winograd(y)


def test_many_channels_with_constant_weights_and_a_fused_epilogue():
    image, weights = normal((1, 512, 16, 16), (16, 512, 3, 3))
    weights[3, 100, 2, 0] = np.inf
    x = te.placeholder(image.shape)
    y = ops.relu(ops.conv(x, te.constant(weights), padding=1))
    assert uses_winograd(tensorc.default_schedule(y))
    assert_close(tensorc.build([x], y)(image), np.maximum(direct(image, weights), 0))


def test_a_transposed_convolution():
    image, weights = normal((1, 32, 13, 14), (32, 16, 4, 4))
    image[0, 5, 6, 7] = np.inf
    x = te.placeholder(image.shape)
    y = ops.conv_transpose(x, te.constant(weights), stride=2)
    assert uses_winograd(tensorc.default_schedule(y))
    expected = np.zeros((1, 16, 28, 30))
    for i, j in np.ndindex(4, 4):
        part = np.einsum("ncyx,co->noyx", image.astype("float64"), weights[:, :, i, j])
        expected[:, :, i : i + 26 : 2, j : j + 28 : 2] += part
    assert_close(tensorc.build([x], y)(image), expected)


class RandomKnobs(Knobs):
    def __init__(self, generator):
        super().__init__()
        self.generator = generator

    def pick(self, knob):
        return self.chosen.get(knob.name) or self.generator.choice(knob.options)


@pytest.mark.parametrize("seed", range(200 if IS_WHOLE else 4))
def test_any_knobs_on_any_convolution(seed):
    generator = random.Random(seed)
    pick = generator.choice
    groups, layout = pick([1, 1, 2, 3]), pick(["NCHW", "NHWC"])
    axes = [
        pick([(1, 1), (1, 1), (2, 1), (3, 1), (1, 2), (1, 3)]) for _ in range(pick([1, 2, 2, 3]))
    ]
    taps = [pick([1, 2, 3, 3, 4, 5]) for _ in axes]
    slid = generator.randrange(len(axes))
    taps[slid] = axes[slid][0] + pick([1, 2, 4])
    sizes = [
        (k - 1) * d + 3 * s + pick([1, 4, 11, 150 // len(axes) ** 3])
        for k, (s, d) in zip(taps, axes, strict=True)
    ]
    channels, features = pick([1, 3, 8, 20, 72]), pick([2, 8, 19, 32])
    shapes = (pick([1, 2]), groups * channels, *sizes), (groups * features, channels, *taps)
    image, weights = normal(*shapes)
    image.flat[generator.randrange(image.size)] = pick([0, 0, np.inf])
    stride, dilation = zip(*axes, strict=True)
    options = {"stride": stride, "dilation": dilation, "groups": groups, "padding": pick([0, 1, 2])}
    expected = direct(image, weights, **options)

    open_axis = pick([None, None, None, 0, 2, image.ndim - 1])
    shape = [te.var("n") if axis == open_axis else size for axis, size in enumerate(image.shape)]
    if layout == "NHWC":
        shape.append(shape.pop(1))
        image, expected = (np.moveaxis(array, 1, -1) for array in (image, expected))
    x = te.placeholder(shape)
    y = ops.conv(x, te.constant(weights), layout=layout, **options)
    kernel = tensorc.build([x], y, schedule=forced(y, RandomKnobs(generator)))
    assert_close(kernel(fenced(image)), expected)


@pytest.mark.parametrize("size", [14, 28, 56])
@pytest.mark.parametrize("stride", [1, 2])
def test_the_tile_is_the_same_on_any_number_of_cores(size, stride):
    weights = te.constant(np.zeros((64, 64, 3, 3), "float32"))
    y = ops.conv(te.placeholder((1, 64, size, size)), weights, stride=stride, padding=1)
    choices = set()
    for cores in (1, 3, 64):
        knobs, machine = Knobs(), replace(INSTRUCTION_SETS["avx2"], cores=cores)
        forced(y, knobs, machine)
        names = ("algorithm", "winograd.outputs_down", "winograd.outputs_across")
        choices.add(tuple(knobs.asked[name].default for name in names))
    assert len(choices) == 1


@pytest.mark.parametrize(
    ("image", "weights", "options"),
    [
        ((1, 512, 3, 3), (512, 512, 3, 3), {}),  # the larger weights take longer to fetch
        ((1, 1, 28, 28), (32, 1, 3, 3), {}),  # the transforms take longer than the products
        ((1, 128, 28, 28), (128, 2, 3, 3), {"groups": 64}),
    ],
)
def test_the_direct_form_is_kept_where_it_is_quicker(image, weights, options):
    w = te.constant(np.zeros(weights, "float32"))
    y = ops.conv(te.placeholder(image), w, padding=1, **options)
    machine = INSTRUCTION_SETS["avx2"]
    assert not uses_winograd(apply_defaults(tensorc.Schedule(y), machine))


def test_without_winograd_small_integers_are_exact():
    image, weights = (np.round(array * 9) for array in normal((1, 64, 28, 28), (64, 64, 3, 3)))
    x = te.placeholder(image.shape)
    y = ops.conv(x, te.constant(weights), padding=1)
    assert uses_winograd(tensorc.default_schedule(y))
    assert not uses_winograd(tensorc.default_schedule(y, winograd=False))
    result = tensorc.build([x], y, winograd=False)(image)
    np.testing.assert_array_equal(result, direct(image, weights))
