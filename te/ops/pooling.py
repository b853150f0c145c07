"""Pooling over the spatial axes of a (batch, channels, ...) tensor."""

from __future__ import annotations

from te import dtypes, node, reduction
from te.dtypes import DType
from te.expr import Axis, Expr
from te.index import Index, Var
from te.ops import reductions
from te.ops.common import check_float, check_tensors, result, widened
from te.ops.windows import Padding, PerAxis, Window, per_axis, read, slide, spatial_rank
from te.tensor import Tensor

__all__ = ["avg_pool", "global_avg_pool", "global_max_pool", "max_pool"]


def max_pool(
    x: Tensor,
    kernel: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """The largest element of each window. Padding never wins."""
    check_tensors("max_pool", x)
    windows = slide(
        "max_pool", x, _taps("max_pool", x, kernel), stride, padding, dilation, ceil_mode
    )
    n, c = Var("n", x.dims[0]), Var("c", x.dims[1])
    element = read(x, n, Axis(c), windows, dtypes.limits(x.dtype)[0])
    value = reduction.max(element, [window.tap for window in windows])
    return result("max_pool", [n, c, *(window.place for window in windows)], value)


def avg_pool(
    x: Tensor,
    kernel: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    count_include_pad: bool = False,
) -> Tensor:
    """The mean of each window. Cells past the padding, in ceil mode, are never counted."""
    check_float("avg_pool", x)
    windows = slide(
        "avg_pool", x, _taps("avg_pool", x, kernel), stride, padding, dilation, ceil_mode
    )
    n, c = Var("n", x.dims[0]), Var("c", x.dims[1])
    total = reduction.sum(widened(read(x, n, Axis(c), windows, 0)), [w.tap for w in windows])
    first, *others = (_count(window, count_include_pad, total.dtype) for window in windows)
    for count in others:
        first = first * count
    places = [window.place for window in windows]
    return result("avg_pool", [n, c, *places], (total / first).astype(x.dtype))


def global_avg_pool(x: Tensor) -> Tensor:
    """The mean over all spatial axes, which stay with extent 1."""
    check_tensors("global_avg_pool", x)
    return reductions.mean(x, range(2, 2 + spatial_rank("global_avg_pool", x)), keepdims=True)


def global_max_pool(x: Tensor) -> Tensor:
    """The maximum over all spatial axes, which stay with extent 1."""
    check_tensors("global_max_pool", x)
    return reductions.max(x, range(2, 2 + spatial_rank("global_max_pool", x)), keepdims=True)


def _taps(name: str, x: Tensor, kernel: PerAxis) -> list[Index]:
    return [Index.of(taps) for taps in per_axis(name, "kernel", kernel, spatial_rank(name, x))]


def _count(window: Window, padding: bool, dtype: DType) -> Expr | int:
    """How many of a window's taps count along one axis."""
    counts = window.holds(padding=padding)
    if counts.node is node.TRUE:
        return window.tap.extent
    return reduction.sum(counts.astype(dtype), window.tap)
