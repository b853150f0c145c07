"""Softmax and its kin, which the family of normalisation exports."""

from __future__ import annotations

import math

from te import functions, reduction
from te.declare import axes_for, broadcast_read, elementwise
from te.expr import Axis, Expr
from te.ops.common import check_axes, check_float, check_tensors, larger, result, widened
from te.ops.positions import place_in, position
from te.ops.reductions import Axes, exp_below, reduce
from te.tensor import Tensor


def softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    """`exp(x) / sum(exp(x))` over one axis or several together, without overflow.

    An element of -inf gives exactly 0, and a row of nothing else gives NaN.
    """
    powers = _checked_powers("softmax", x, axis)[1]
    scale = reduce("softmax_scale", lambda v, k: 1 / reduction.sum(v, k), powers, axis, True)
    return elementwise(lambda p, s: (p * s).astype(x.dtype), powers, scale, name="softmax")


def log_softmax(x: Tensor, axis: Axes = -1) -> Tensor:
    """`x - logsumexp(x)` over one axis or several together: `log(softmax(x))` without underflow."""
    peak, powers = _checked_powers("log_softmax", x, axis)
    log_sum = reduce("log_softmax_log", _log_of_sum, powers, axis, keepdims=True)
    return elementwise(
        lambda v, m, s: (v - m - s).astype(x.dtype), x, peak, log_sum, name="log_softmax"
    )


def hardmax(x: Tensor, axis: Axes = -1) -> Tensor:
    """1 at the `argmax` over one axis or several and 0 elsewhere, in the shape and type of `x`."""
    check_tensors("hardmax", x)
    axes = axes_for(x.dims)
    place = place_in([axes[a] for a in sorted(check_axes("hardmax", axis, x.ndim))])
    best = broadcast_read(reduce("hardmax_position", position, x, axis, keepdims=True), axes)
    return result("hardmax", axes, (best.astype(place.dtype) == place).astype(x.dtype))


def _checked_powers(name: str, x: Tensor, axis: Axes) -> tuple[Tensor, Tensor]:
    check_float(name, x)
    check_axes(name, axis, x.ndim)
    return peak_and_powers(name, x, axis, -math.inf)


def peak_and_powers(name: str, x: Tensor, axis: Axes, lowest: float) -> tuple[Tensor, Tensor]:
    """The maximum over `axis`, which is at least `lowest`, and `exp(x - maximum)`."""
    # A NaN spoils its row through exp anyway, so the quicker maximum that may miss one will do.
    highest = reduction.comm_reducer(larger, lowest, "max")
    peak = reduce(f"{name}_max", lambda v, k: highest(widened(v), k), x, axis, keepdims=True)
    return peak, elementwise(exp_below, x, peak, name=f"{name}_exp")


def _log_of_sum(power: Expr, axes: list[Axis]) -> Expr:
    """The peak's own 1 is kept out of the sum, where it would round away a nearly certain loss."""
    one = functions.if_then_else(power == 1, power, 0)
    return functions.log1p(reduction.sum(one, axes) - 1 + reduction.sum(power - one, axes))
