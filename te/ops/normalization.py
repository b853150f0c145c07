"""Normalisation."""

from __future__ import annotations

from collections.abc import Sequence

from te import functions, reduction
from te.declare import axes_for, broadcast_dims, broadcast_read, elementwise
from te.errors import DeclarationError
from te.expr import Axis, Expr, call
from te.ops.common import check_axis, check_float, check_tensors, result, widened
from te.ops.linalg import bias_at
from te.ops.reductions import average, reduce
from te.tensor import Tensor
from te.text import show_shape

__all__ = ["batch_norm", "layer_norm", "softmax"]

# A NaN spoils its row through exp anyway, so the quicker maximum that may miss one will do.
_plain_max = reduction.comm_reducer(
    lambda a, b: functions.if_then_else(a > b, a, b), -float("inf"), "max"
)


def softmax(x: Tensor, axis: int = -1) -> Tensor:
    """`exp(x) / sum(exp(x))` along `axis`, without overflow."""
    check_float("softmax", x)
    axis = check_axis("softmax", axis, x.ndim)
    peak = reduce("softmax_max", _plain_max, x, axis, keepdims=True)
    powers = elementwise(
        lambda v, m: call("exp_nonpositive", widened(v) - m, like="exp"),
        x,
        peak,
        name="softmax_exp",
    )
    scale = reduce("softmax_scale", lambda v, k: 1 / reduction.sum(v, k), powers, axis, True)
    return elementwise(lambda p, s: (p * s).astype(x.dtype), powers, scale, name="softmax")


def layer_norm(
    x: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Tensor:
    """Zero mean and unit variance over `axis` and the axes after it, then `* gamma + beta`."""
    check_float("layer_norm", x)
    trailing = range(check_axis("layer_norm", axis, x.ndim), x.ndim)
    _check_broadcasts("layer_norm", [t for t in (gamma, beta) if t is not None], x)
    mean = reduce("layer_norm_mean", average, x, trailing, keepdims=True)
    # Squaring after centring keeps the variance exact where the mean is large.
    squares = elementwise(lambda v, m: (v - m) ** 2, x, mean, name="layer_norm_square")
    scale = reduce(
        "layer_norm_scale",
        lambda v, k: functions.rsqrt(average(v, k) + epsilon),
        squares,
        trailing,
        True,
    )
    axes = axes_for(x.dims)
    value = (x[*map(Axis, axes)] - broadcast_read(mean, axes)) * broadcast_read(scale, axes)
    weight, offset = (None if t is None else broadcast_read(t, axes) for t in (gamma, beta))
    return result("layer_norm", axes, _affine(value, weight, offset).astype(x.dtype))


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
    """`(x - mean) / sqrt(variance + epsilon) * gamma + beta`, with one value for each channel."""
    check_float("batch_norm", x)
    check_tensors("batch_norm", mean, variance)
    axes = axes_for(x.dims)
    channel = axes[check_axis("batch_norm", axis, x.ndim)]
    weight, offset, centre, spread = (
        bias_at("batch_norm", t, channel) for t in (gamma, beta, mean, variance)
    )
    assert spread is not None
    inverse = functions.rsqrt(widened(spread) + epsilon)
    scale = result("batch_norm_scale", [channel], _affine(inverse, weight, None))
    value = _affine(widened(x[*map(Axis, axes)]) - centre, scale[Axis(channel)], offset)
    return result("batch_norm", axes, value.astype(x.dtype))


def _affine(value: Expr, weight: Expr | None, offset: Expr | None) -> Expr:
    if weight is not None and offset is not None:
        return functions.fma(value, weight, offset)
    scaled: Expr = value if weight is None else value * weight
    return scaled if offset is None else scaled + offset


def _check_broadcasts(name: str, operands: Sequence[Tensor], x: Tensor) -> None:
    check_tensors(name, *operands)
    for operand in operands:
        if broadcast_dims(name, [x.dims, operand.dims]) != x.dims:
            raise DeclarationError(f"{name}: {operand!r} must broadcast to {show_shape(x.dims)}")
