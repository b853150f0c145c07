"""The orders in which an image's axes may be stored. Operators work channels first.

Each change of order is a plain read of its operand, so it is inlined and costs no copy.
"""

from collections.abc import Sequence

from te.declare import axes_for
from te.errors import DeclarationError
from te.expr import Axis, Expr, from_index
from te.index import Index, Var
from te.ops.common import check_tensors, result
from te.ops.options import check_choice
from te.ops.shapes import transpose
from te.tensor import Tensor

CHANNELS_FIRST = ("NCHW", "NCW", "NCDHW")
CHANNELS_LAST = ("NHWC", "NWC", "NDHWC")
# (batch, channels / 4, ..., 4): channel `c` is at `[:, c // 4, ..., c % 4]`.
PACKED = "NCHW_VECT_C"
PACK = 4
LAYOUTS = (*CHANNELS_FIRST, *CHANNELS_LAST, PACKED)


def channels_first(name: str, x: Tensor, layout: str) -> Tensor:
    """`x`, which is stored in `layout`, as (batch, channels, ...).

    "NCHW" and "NHWC" stand for any number of spatial axes.
    """
    check_tensors(name, x)
    check_choice(name, "layout", layout, LAYOUTS)
    if x.ndim < 2:
        raise DeclarationError(f"{name}: {x!r} needs a batch axis and a channel axis")
    if layout in CHANNELS_FIRST:
        return x
    if layout in CHANNELS_LAST:
        return transpose(x, [0, x.ndim - 1, *range(1, x.ndim - 1)])
    if x.ndim < 3 or x.dims[-1].value != PACK:
        raise DeclarationError(f"{name}: {PACKED} needs a last axis of {PACK}, but got {x!r}")
    n, c, *places = axes = axes_for([x.dims[0], x.dims[1] * PACK, *x.dims[2:-1]])
    pack, lane = from_index(c.index // PACK), from_index(c.index % PACK)
    return result("unpacked", axes, x[Axis(n), pack, *map(Axis, places), lane])


def planar(name: str, x: Tensor, layout: str) -> Tensor:
    """`channels_first`, for an image that must have a height and a width alone."""
    first = channels_first(name, x, layout)
    if first.ndim != 4:
        raise DeclarationError(f"{name}: {x!r} must have 2 spatial axes")
    return first


def spatial_axes(name: str, x: Tensor, layout: str) -> range:
    """Where they lie in `x`, which is stored in `layout`."""
    count, first = channels_first(name, x, layout).ndim - 2, 1 if layout in CHANNELS_LAST else 2
    return range(first, first + count)


def in_layout(y: Tensor, layout: str) -> Tensor:
    """`y`, which is (batch, channels, ...), stored in a layout that `channels_first` took."""
    if layout in CHANNELS_FIRST:
        return y
    if layout in CHANNELS_LAST:
        return transpose(y, [0, *range(2, y.ndim), 1])
    if (y.dims[1] % PACK).value != 0:
        raise DeclarationError(f"{PACKED} needs channels in multiples of {PACK}, but got {y!r}")
    dims = [y.dims[0], y.dims[1] // PACK, *y.dims[2:], Index.of(PACK)]
    n, pack, *places, lane = axes = axes_for(dims)
    channel = from_index(pack.index * PACK + lane.index)
    return result("packed", axes, y[Axis(n), channel, *map(Axis, places)])


def image(name: str, axes: Sequence[Var], value: Expr, layout: str) -> Tensor:
    """The tensor of `value` over `axes`, which are (batch, channels, ...), stored in `layout`.

    Unlike `in_layout`, this leaves no transposition between a reduction and its epilogue.
    """
    if layout in CHANNELS_LAST:
        return result(name, [axes[0], *axes[2:], axes[1]], value)
    return in_layout(result(name, axes, value), layout)
