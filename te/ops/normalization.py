"""Normalisation. Statistics of 16-bit floats are taken in float32."""

from collections.abc import Sequence
from typing import Any

from te import functions, node, reduction
from te.declare import axes_for, broadcast_read, elementwise
from te.expr import Axis, Expr, as_size
from te.index import Index, Var, product
from te.ops.arithmetic import pairwise_sum
from te.ops.common import check_axes, check_axis, check_broadcasts, check_float, result, widened
from te.ops.layouts import channels_first, in_layout
from te.ops.options import at_least, check_choice, check_non_negative
from te.ops.pointwise import per_channel
from te.ops.reductions import Axes, Reducer, average, centred_squares, norm_of_order, reduce
from te.ops.shapes import reshape
from te.ops.softmaxes import hardmax, log_softmax, softmax
from te.ops.views import require
from te.tensor import Tensor

__all__ = [
    "batch_norm", "batch_norm_training", "group_norm", "hardmax", "instance_norm", "l2_normalize",
    "layer_norm", "log_softmax", "lp_normalize", "lrn", "rms_norm", "softmax",
]  # fmt: skip


def layer_norm(
    x: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta`, over `axis` and the axes after it.

    `gamma` and `beta` broadcast to the shape of `x`.
    """
    trailing = _trailing_axes("layer_norm", x, axis, gamma, beta)
    mean, scale = _mean_and_scale("layer_norm", x, trailing, epsilon)
    return _affine("layer_norm", x, mean, [scale, gamma], beta)


def rms_norm(
    x: Tensor, gamma: Tensor | None = None, *, axis: int = -1, epsilon: float = 1e-5
) -> Tensor:
    """`x / sqrt(mean(x ** 2) + epsilon) * gamma`, over `axis` and the axes after it.

    `gamma` broadcasts to the shape of `x`.
    """
    trailing = _trailing_axes("rms_norm", x, axis, gamma)
    inverse = _inverse_root_mean("rms_norm", epsilon)
    scale = reduce("rms_norm_scale", lambda v, k: inverse(widened(v) ** 2, k), x, trailing, True)
    return _affine("rms_norm", x, None, [scale, gamma], None)


def batch_norm(
    x: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float = 1e-5,
    axis: int = 1,
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta`.

    Each of the four is a vector with a value for each index of `axis`, the channels.
    """
    check_float("batch_norm", x)
    check_non_negative("batch_norm", epsilon=epsilon)
    centre, spread = (per_channel("batch_norm", t, x, axis) for t in (mean, variance))
    inverse = elementwise(
        lambda v: functions.rsqrt(widened(v) + epsilon), spread, name="batch_norm_inverse"
    )
    return _scale_channels("batch_norm", x, centre, inverse, gamma, beta, axis)


def batch_norm_training(
    x: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    axis: int = 1,
    unbiased: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """`batch_norm` by each channel's own statistics. Gives the result, the mean and the variance.

    The statistics are vectors, in float32 for 16-bit floats. With `unbiased`, the variance that is
    returned, but not the one that is used, is scaled by `m / max(m - 1, 1)` for `m` values.
    """
    name = "batch_norm_training"
    check_float(name, x)
    axis = check_axis(name, axis, x.ndim)
    others = [a for a in range(x.ndim) if a != axis]
    centre, squares = centred_squares(name, x, others)
    mean = reshape(centre, [x.shape[axis]])
    variance = reduce(f"{name}_variance", average, squares, others, keepdims=False)
    y = batch_norm(x, gamma, beta, mean, variance, epsilon=epsilon, axis=axis)
    if unbiased:
        count = as_size(product(x.dims[a] for a in others))
        variance = variance * count / functions.maximum(count - 1, 1)
    return y, mean, variance


def instance_norm(
    x: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    epsilon: float = 1e-5,
    layout: str = "NCHW",
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta`, over each channel of each image.

    `gamma` and `beta` are vectors with a value for each channel.
    """
    check_float("instance_norm", x)
    image = channels_first("instance_norm", x, layout)
    mean, scale = _mean_and_scale("instance_norm", image, range(2, image.ndim), epsilon)
    return in_layout(_scale_channels("instance_norm", image, mean, scale, gamma, beta, 1), layout)


def group_norm(
    x: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    groups: int,
    epsilon: float = 1e-5,
    layout: str = "NCHW",
) -> Tensor:
    """`instance_norm`, with the statistics of each of `groups` equal runs of channels shared.

    `gamma` and `beta` still have a value for each channel.
    """
    check_float("group_norm", x)
    image = channels_first("group_norm", x, layout)
    groups = at_least(1, "group_norm", "groups", groups)
    size = image.dims[1] // groups
    message = f"group_norm: {groups} groups do not divide the channels of {x!r}"
    divides = require(message, node.nonneg(size * groups - image.dims[1]))

    def of_group(name: str, reducer: Reducer, of_channels: Tensor) -> Tensor:
        """A statistic of each channel, reduced over its group and given back to each member."""
        n, c, *units = axes = axes_for(of_channels.dims)
        g, k = Var("group", Index.of(groups)), reduction.reduce_axis(as_size(size), "k")
        member = of_channels[Axis(n), Axis(g) * as_size(size) + k, *(0 for _ in units)]
        shared = result(f"{name}_shared", [n, g], reducer(member, [k]), [divides])
        group = functions.minimum(Axis(c) // functions.maximum(as_size(size), 1), groups - 1)
        return result(name, axes, shared[Axis(n), group])

    # A group's variance is the mean of its channels' variances plus the variance of their means.
    space = range(2, image.ndim)
    means, squares = centred_squares("group_norm_channel", image, space)
    variances = reduce("group_norm_channel_variance", average, squares, space, keepdims=True)
    mean = of_group("group_norm_mean", average, means)
    inverse = _inverse_root_mean("group_norm", epsilon)
    scale = of_group("group_norm_inverse", inverse, variances + (means - mean) ** 2)
    return in_layout(_scale_channels("group_norm", image, mean, scale, gamma, beta, 1), layout)


def l2_normalize(
    x: Tensor, axis: Axes = -1, *, epsilon: float = 1e-12, epsilon_mode: str = "max"
) -> Tensor:
    """`x / sqrt(max(s, epsilon))`, where `s` is the sum of squares over one axis or several.

    With `epsilon_mode="add"` it is `x / sqrt(s + epsilon)`.
    """
    check_float("l2_normalize", x)
    check_non_negative("l2_normalize", epsilon=epsilon)
    check_axes("l2_normalize", axis, x.ndim)
    check_choice("l2_normalize", "epsilon_mode", epsilon_mode, ("max", "add"))

    def inverse(value: Expr, axes: list[Axis]) -> Expr:
        total = reduction.sum(widened(value) ** 2, axes)
        is_floor = epsilon_mode == "max"
        return functions.rsqrt(functions.maximum(total, epsilon) if is_floor else total + epsilon)

    scale = reduce("l2_normalize_scale", inverse, x, axis, keepdims=True)
    return _affine("l2_normalize", x, None, [scale], None)


def lp_normalize(x: Tensor, axis: Axes = -1, *, ord: float = 2) -> Tensor:
    """`x / vector_norm(x, axis, ord=ord)`, or 0 where that norm is 0."""
    check_float("lp_normalize", x)
    check_axes("lp_normalize", axis, x.ndim)
    norm = reduce("lp_normalize_norm", norm_of_order("lp_normalize", ord), x, axis, keepdims=True)

    def formula(value: Expr, length: Expr) -> Any:
        return (value / functions.if_then_else(length == 0, float("inf"), length)).astype(x.dtype)

    return elementwise(formula, x, norm, name="lp_normalize")


def lrn(
    x: Tensor,
    size: int,
    *,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1.0,
    layout: str = "NCHW",
) -> Tensor:
    """Local response normalisation: `x / (bias + alpha * s / size) ** beta`.

    For channel `c`, `s` is the sum of squares over those of the channels from
    `c - (size - 1) // 2` to `c + size // 2` that exist.
    """
    check_float("lrn", x)
    size = at_least(1, "lrn", "size", size)
    image = channels_first("lrn", x, layout)
    axes = axes_for(image.dims)
    n, c, *places = map(Axis, axes)

    def square(near: Expr) -> Any:
        exists = (near >= 0) & (near < image.shape[1])
        return widened(functions.if_then_else(exists, image[n, near, *places], 0)) ** 2

    total = pairwise_sum(*(square(c + k - (size - 1) // 2) for k in range(size)))
    base = total * (alpha / size) + bias
    # Two square roots are much cheaper than a power, and this exponent is the usual one.
    root = functions.sqrt(base)
    divisor = root * functions.sqrt(root) if beta == 0.75 else base**beta
    return in_layout(result("lrn", axes, (image[n, c, *places] / divisor).astype(x.dtype)), layout)


def _trailing_axes(name: str, x: Tensor, axis: int, *parameters: Tensor | None) -> range:
    """`axis` and the axes after it. Each of the `parameters` must broadcast to `x`."""
    check_float(name, x)
    for parameter in (t for t in parameters if t is not None):
        check_broadcasts(name, parameter, x.dims)
    return range(check_axis(name, axis, x.ndim), x.ndim)


def _inverse_root_mean(name: str, epsilon: float) -> Reducer:
    check_non_negative(name, epsilon=epsilon)
    return lambda square, axes: functions.rsqrt(average(square, axes) + epsilon)


def _mean_and_scale(name: str, x: Tensor, axes: Axes, epsilon: float) -> tuple[Tensor, Tensor]:
    """The mean and `1 / sqrt(variance + epsilon)`, which broadcast against `x`."""
    mean, squares = centred_squares(name, x, axes)
    return mean, reduce(f"{name}_scale", _inverse_root_mean(name, epsilon), squares, axes, True)


def _scale_channels(
    name: str,
    x: Tensor,
    mean: Tensor,
    scale: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    axis: int,
) -> Tensor:
    """`(x - mean) * scale * gamma + beta`, where the last two are vectors along `axis`."""
    if gamma is not None:
        weight = per_channel(name, gamma, x, axis)
        scale = elementwise(lambda s, w: s * w, scale, weight, name=f"{name}_scale")
    offset = None if beta is None else per_channel(name, beta, x, axis)
    return _affine(name, x, mean, [scale], offset)


def _affine(
    name: str,
    x: Tensor,
    centre: Tensor | None,
    factors: Sequence[Tensor | None],
    offset: Tensor | None,
) -> Tensor:
    """`(x - centre) * factors + offset` in the type of `x`, without the parts that are None."""
    axes = axes_for(x.dims)
    value = widened(x[*map(Axis, axes)])
    if centre is not None:
        value -= broadcast_read(centre, axes)
    *others, last = (broadcast_read(factor, axes) for factor in factors if factor is not None)
    for factor in others:
        value *= factor
    if offset is None:
        return result(name, axes, (value * last).astype(x.dtype))
    total = functions.fma(value, last, broadcast_read(offset, axes))
    return result(name, axes, total.astype(x.dtype))
