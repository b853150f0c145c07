"""Images as patches."""

from collections.abc import Sequence

from te import functions
from te.declare import as_dims
from te.errors import DeclarationError
from te.expr import Axis, Expr, Size, from_index
from te.index import Index, Var, product, row_major, unravel
from te.ops.common import add_up, result, widened
from te.ops.layouts import CHANNELS_LAST, channels_first, image
from te.ops.options import check_choice, per_axis
from te.ops.phases import Landing, Phases, interleave
from te.ops.windows import Padding, PerAxis, inside, kernel_dims, read, slide
from te.tensor import Tensor
from te.text import show_shape

__all__ = ["col2im", "im2col"]


def im2col(
    x: Tensor,
    kernel: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    layout: str = "NCHW",
    order: str | None = None,
) -> Tensor:
    """The image whose channels, at each place, are the patch that a `conv` would read there.

    It has `channels * prod(kernel)` channels, and zeros for the padding. A patch runs in the
    `order` `"CHW"` (channel, row, column) or `"HWC"`, by default that of `layout`. The other
    options are as in `conv`.
    """
    x = channels_first("im2col", x, layout)
    taps = kernel_dims("im2col", x, kernel)
    windows = slide("im2col", x.dims[2:], taps, stride, padding, dilation)
    n, k = Var("n", x.dims[0]), Var("k", x.dims[1] * product(taps))
    if _is_channel_major("im2col", order, layout):
        channel, *tap = unravel(k.index, [x.dims[1], *taps])
    else:
        *tap, channel = unravel(k.index, [*taps, x.dims[1]])
    positions = [window.at(t) for window, t in zip(windows, tap, strict=True)]
    value = read(x, n, from_index(channel), positions, 0)
    return image("im2col", [n, k, *(window.place for window in windows)], value, layout)


def col2im(
    columns: Tensor,
    size: Sequence[Size],
    kernel: PerAxis,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    layout: str = "NCHW",
    order: str | None = None,
) -> Tensor:
    """The adjoint of `im2col`: each element is added to the pixel that it would be read from.

    `size` is the spatial extents of the result. `columns` has the shape that `im2col` gives for
    such an image with the same options, or that shape with its spatial axes joined into one.
    """
    columns, sizes = channels_first("col2im", columns, layout), as_dims(size, "col2im")
    if not sizes:
        raise DeclarationError(f"col2im: size needs at least one extent, but is {size!r}")
    taps = [Index.of(t) for t in per_axis("col2im", "kernel", kernel, len(sizes))]
    windows = slide("col2im", sizes, taps, stride, padding, dilation)
    counts = tuple(window.place.extent for window in windows)
    channels = columns.dims[1] // product(taps)
    is_joined = columns.dims[2:] == (product(counts),)
    if channels * product(taps) is not columns.dims[1] or not (
        is_joined or columns.dims[2:] == counts
    ):
        raise DeclarationError(
            f"col2im: an image of {show_shape(sizes)} has {show_shape(counts)} patches of "
            f"{product(taps)} cells a channel, but got {columns!r} (as NCHW)"
        )
    n, c = Var("n", columns.dims[0]), Var("c", channels)
    tap, place = [Var(w.tap.name, w.taps) for w in windows], [w.place for w in windows]
    k = _joined([c, *tap] if _is_channel_major("col2im", order, layout) else [*tap, c])
    element = columns[Axis(n), k, *([_joined(place)] if is_joined else map(Axis, place))]
    patches = result("col2im_patches", [n, c, *tap, *place], element)
    axes = [
        Phases(Landing(w.letter, w.size, w.taps, w.stride, w.dilation, w.before)) for w in windows
    ]
    value = overlap_add("col2im", patches, n, c, axes, layout).astype(columns.dtype)
    return image("col2im", [n, c, *(axis.output for axis in axes)], value, layout)


def overlap_add(
    name: str, patches: Tensor, batch: Var, channel: Var, axes: Sequence[Phases], layout: str
) -> Expr:
    """The sum of all that `patches` (batch, channels, *taps, *places) lands on each output."""
    at = [*(axis.tap for axis in axes), *(axis.source for axis in axes)]
    element = widened(patches[Axis(batch), Axis(channel), *map(from_index, at)])
    zero = functions.const(0, element.dtype)
    term = functions.if_then_else(inside(at, patches.dims[2:]), element, zero)
    return interleave(name, batch, channel, axes, add_up(term, [a.step for a in axes]), layout)


def _joined(axes: Sequence[Var]) -> Expr:
    return from_index(row_major((axis.index for axis in axes), (axis.extent for axis in axes)))


def _is_channel_major(name: str, order: str | None, layout: str) -> bool:
    check_choice(name, "order", order, (None, "CHW", "HWC"))
    return order == "CHW" if order else layout not in CHANNELS_LAST
