"""Softmax and its kin, which the family of normalisation exports."""

import math

from te import functions, reduction
from te.declare import axes_for, broadcast_read, elementwise
from te.expr import from_index
from te.index import product, row_major
from te.ops.common import (
    check_axes,
    check_float,
    check_tensors,
    larger,
    position_type,
    result,
    widened,
)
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
    peak = _checked_powers("log_softmax", x, axis)[0]
    # The peak's own 1 is kept out of the sum, where it would round away a nearly certain loss.
    ones = elementwise(lambda v, m: (v - m == 0).astype(m.dtype), x, peak, name="log_softmax_ones")
    others = elementwise(
        lambda v, m: functions.if_then_else(v - m == 0, 0, exp_below(v, m)),
        x,
        peak,
        name="log_softmax_exp",
    )
    count, rest = (reduce(f"{t.name}_sum", reduction.sum, t, axis, True) for t in (ones, others))
    log_sum = elementwise(
        lambda n, s: functions.log1p(n - 1 + s), count, rest, name="log_softmax_log"
    )
    return elementwise(
        lambda v, m, s: (v - m - s).astype(x.dtype), x, peak, log_sum, name="log_softmax"
    )


def hardmax(x: Tensor, axis: Axes = -1) -> Tensor:
    """1 at the `argmax` over one axis or several and 0 elsewhere, in the shape and type of `x`."""
    check_tensors("hardmax", x)
    axes = axes_for(x.dims)
    along = [axes[a] for a in sorted(check_axes("hardmax", axis, x.ndim))]
    extents = [var.extent for var in along]
    offset = row_major((var.index for var in along), extents)
    place = from_index(offset).astype(position_type(product(extents)))
    best = broadcast_read(
        reduce("hardmax_position", reduction.argmax, x, axis, keepdims=True), axes
    )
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
