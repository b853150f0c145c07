"""Every form of a sliding window gives the same result, and the rule picks the right one."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tensorc
from schedules.knobs import Knobs
from schedules.machine import INSTRUCTION_SETS
from schedules.rules import apply_defaults
from tensorc import ops, te
from tests.schedules.support import assert_keeps_meaning, run

RANDOM = np.random.default_rng(0)


def scheduled(output, machine=None, **chosen):
    knobs = Knobs(chosen)
    machine = machine or tensorc.machine()
    schedule = apply_defaults(tensorc.Schedule(output), machine, knobs_for=lambda _: knobs)
    assert chosen.keys() <= knobs.asked.keys()
    return schedule, {name: knob.value for name, knob in knobs.asked.items()}


def windows(x, taps, stride, fill):
    padded = np.pad(x, [(0, 0), (0, 0), *[(taps // 2,) * 2] * 2], constant_values=fill)
    return sliding_window_view(padded, (taps, taps), axis=(2, 3))[:, :, ::stride, ::stride]


@pytest.mark.parametrize("pads", [False, True])
@pytest.mark.parametrize("channels_last", [False, True])
def test_depthwise_convolution_in_every_form(channels_last, pads):
    data, weight = RANDOM.integers(-9, 9, (2, 11, 21, 19)), RANDOM.integers(-9, 9, (11, 1, 3, 3))
    x = te.placeholder(data.shape, "float32")
    y = ops.conv(x, te.constant(weight.astype("float32")), stride=2, padding=1, groups=11)
    schedule, _ = scheduled(y, channels_last=channels_last, pads=pads)
    expected = np.einsum("ncyxij,cij->ncyx", windows(data, 3, 2, 0), weight[:, 0])
    np.testing.assert_array_equal(run([x], schedule, data.astype("float32")), expected)


@pytest.mark.parametrize("separates", [False, True])
@pytest.mark.parametrize("channels_last", [False, True])
def test_pooling_in_every_form(channels_last, separates):
    data = -RANDOM.random((1, 9, 13, 23), "float32")
    data[0, 3, 0, 22] = data[0, 8, 7, 7] = np.nan
    x = te.placeholder(data.shape)
    y = ops.max_pool(x, 3, stride=2, padding=1)
    schedule, _ = scheduled(y, channels_last=channels_last, separates=separates)
    expected = windows(data, 3, 2, -np.inf).max((4, 5))
    np.testing.assert_array_equal(run([x], schedule, data), expected)


def test_the_form_follows_the_shape():
    x, avx2 = te.placeholder((1, 32, 56, 56)), INSTRUCTION_SETS["avx2"]
    weight = te.constant(np.ones((32, 1, 5, 5), "float32"))
    for stride in (1, 2):
        _, knobs = scheduled(ops.conv(x, weight, stride=stride, groups=32), avx2)
        assert knobs["channels_last"] == (stride == 2)
    assert scheduled(ops.max_pool(x, 5), avx2)[1]["separates"]
    assert not scheduled(ops.max_pool(x, 2, stride=2), avx2)[1]["separates"]


def test_an_input_that_lies_across_the_lanes_is_turned_once():
    """Gathering it at every tap is slow, and took GCC over 40 s with run-time sizes."""
    data, weight = RANDOM.integers(-9, 9, (1, 11, 37, 5)), RANDOM.integers(-9, 9, (1, 5, 3, 3))
    x = te.placeholder((1, te.var("h"), 37, 5), name="x")
    y = ops.conv(ops.transpose(x, (0, 3, 1, 2)), te.constant(weight.astype("float32")), padding=1)
    schedule, _ = scheduled(y)
    (copy,) = (stage for stage in schedule.stages if x in stage.inputs)
    assert schedule.storage_order(copy.tensor)[-1] == 2
    expected = np.einsum("ncyxij,ocij->noyx", windows(data.transpose(0, 3, 1, 2), 3, 1, 0), weight)
    np.testing.assert_array_equal(run([x], schedule, data.astype("float32")), expected)


def test_a_very_wide_window_builds():
    x = te.placeholder((1, 1, 1, 40), "int32")
    y = ops.conv(x, te.constant(np.arange(61, dtype="int32").reshape(1, 1, 1, 61)), padding="same")
    assert_keeps_meaning([x], tensorc.default_schedule(y))


def pooled(weigh):
    a = te.placeholder((9, 20), "int32", name="a")
    r, k = te.reduce_axis(3, name="r"), te.reduce_axis(4, name="k")
    return a, te.compute((7, 9), lambda y, x: te.sum(weigh(a[y + r, 2 * x + k], r, k), [r, k]))


def test_separate_shares_partial_results_between_windows():
    a, c = pooled(lambda value, r, k: value * r.astype("int32"))
    s = tensorc.Schedule(c)
    assert s.separate(c, 2 * s[c].axes[1] + s[c].reduce_axes[1]).shape == (7, 20)
    assert_keeps_meaning([a], tensorc.Schedule.from_json(s.to_json(), c))


def test_separate_refuses_a_formula_that_tells_the_taps_apart():
    _, c = pooled(lambda value, r, k: value * k.astype("int32"))
    s = tensorc.Schedule(c)
    with pytest.raises(tensorc.ScheduleError, match="other than in"):
        s.separate(c, 2 * s[c].axes[1] + s[c].reduce_axes[1])
    with pytest.raises(tensorc.ScheduleError, match="one axis plus one reduce axis"):
        s.separate(c, s[c].axes[0])


def test_a_transposed_window_may_be_smaller_than_its_weights():
    x, w = te.placeholder((17, 9), "int32"), te.placeholder((40, 33, 3), "int32")
    k = te.reduce_axis(3)

    def formula(i, j):
        inside = (j + k < 17) & (i < 9)
        return te.sum(te.if_then_else(inside, x[j + k, i], 0) * w[i, j, k], k)

    y = te.compute((40, 33), formula)
    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 9, tensor.shape, "int32") for tensor in (x, w))
    padded = np.pad(a.T, ((0, 31), (0, 18)))
    expected = sum(padded[:, tap : tap + 33] * b[:, :, tap] for tap in range(3))
    np.testing.assert_array_equal(tensorc.build([x, w], y)(a, b), expected)


def test_a_window_over_no_channels_gives_zeros_whatever_the_knobs():
    x, w = te.placeholder((1, 1, 3, 0)), te.placeholder((1, 0, 2, 2))
    y = ops.conv(x, w, padding=1, layout="NHWC")
    knobs = tensorc.Knobs({"pads": True})
    schedule = apply_defaults(tensorc.Schedule(y), tensorc.machine(), knobs_for=lambda _: knobs)
    kernel = tensorc.build([x, w], y, schedule=schedule)
    result = kernel(np.zeros(x.shape, "float32"), np.zeros(w.shape, "float32"))
    np.testing.assert_array_equal(result, np.zeros((1, 2, 4, 1)))
