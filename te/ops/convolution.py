"""Convolution."""

from __future__ import annotations

from te import reduction
from te.errors import DeclarationError
from te.expr import Axis, from_index
from te.index import Var
from te.ops.common import check_tensors, result
from te.ops.linalg import bias_at, dot
from te.ops.windows import Padding, PerAxis, per_axis, read, slide, spatial_rank
from te.tensor import Tensor

__all__ = ["conv"]


def conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Tensor:
    """Cross-correlate `x` (batch, channels, ...) and `weight` (outputs, channels / groups, ...)."""
    check_tensors("conv", x, weight)
    spatial_rank("conv", x)
    (groups,) = per_axis("conv", "groups", groups, 1)
    fits = weight.ndim == x.ndim and weight.dims[1] * groups is x.dims[1]
    if not fits or (weight.dims[0] % groups).value != 0:
        raise DeclarationError(
            f"conv: in {groups} group(s), {x!r} needs a weight of {x.ndim} axes whose first is a "
            f"multiple of {groups} and whose second is {x.dims[1]} / {groups}, but got {weight!r}"
        )
    windows = slide("conv", x, weight.dims[2:], stride, padding, dilation)
    n, o = Var("n", x.dims[0]), Var("o", weight.dims[0])
    c = reduction.reduce_axis(weight.shape[1], "c")
    group = o.index // (o.extent // groups) if groups > 1 else o.index * 0
    taps = [window.tap for window in windows]
    element = read(x, n, from_index(group * weight.dims[1] + c.var.index), windows, 0)
    value = dot(element, weight[Axis(o), c, *taps], [c, *taps], bias_at("conv", bias, o))
    return result("conv", [n, o, *(window.place for window in windows)], value)
