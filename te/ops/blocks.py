"""Moving blocks between space, channels and the batch."""

from collections.abc import Sequence
from typing import Any

from te.errors import DeclarationError
from te.expr import as_size
from te.index import ZERO, Index, product, row_major, unravel
from te.ops.joining import pad
from te.ops.layouts import PACKED, channels_first, in_layout, planar, spatial_axes
from te.ops.options import at_least, check_choice, is_listed, listed, pairs
from te.ops.shapes import reshape, transpose
from te.ops.views import equal, require, view
from te.tensor import Requirement, Tensor

__all__ = [
    "batch_to_space", "channel_shuffle", "depth_to_space", "reorg", "space_to_batch",
    "space_to_depth",
]  # fmt: skip

_ORDERS = ("DCR", "CRD")


def space_to_depth(
    x: Tensor, block_size: int, *, mode: str = "DCR", layout: str = "NCHW"
) -> Tensor:
    """Moves each block of `block_size` cells along every spatial axis into the channels.

    Cell `b` of a block of `B` cells, from channel `c` of `C`, goes to channel `b * C + c` in mode
    `"DCR"`, and to `c * B + b` in mode `"CRD"`.
    """
    x, block = _image_and_block("space_to_depth", x, block_size, mode, layout)
    batch, channels, *space = x.dims
    cells = product(block)

    def source(place: list[Index]) -> list[Index]:
        if mode == "DCR":
            cell, channel = unravel(place[1], (cells, channels))
        else:
            channel, cell = unravel(place[1], (channels, cells))
        return [place[0], channel, *_fine(place[2:], cell, block)]

    dims = [batch, channels * cells, *_coarse(space, block)[0]]
    divides = _dividing("space_to_depth", x, space, block)
    return in_layout(view("space_to_depth", x, dims, source, [divides]), layout)


def depth_to_space(
    x: Tensor, block_size: int, *, mode: str = "DCR", layout: str = "NCHW"
) -> Tensor:
    """The inverse of `space_to_depth`. Mode `"CRD"` is also known as pixel shuffle."""
    x, block = _image_and_block("depth_to_space", x, block_size, mode, layout)
    batch, depth, *space = x.dims
    cells = product(block)
    channels = depth // cells

    def source(place: list[Index]) -> list[Index]:
        coarse, cell = _coarse(place[2:], block)
        channel = cell * channels + place[1] if mode == "DCR" else place[1] * cells + cell
        return [place[0], channel, *coarse]

    dims = [batch, channels, *_fine(space, ZERO, block)]
    divides = _dividing("depth_to_space", x, [depth], [cells])
    return in_layout(view("depth_to_space", x, dims, source, [divides]), layout)


def _image_and_block(
    name: str, x: Tensor, block_size: int, mode: str, layout: str
) -> tuple[Tensor, list[Index]]:
    image = channels_first(name, x, layout)
    check_choice(name, "mode", mode, _ORDERS)
    if image.ndim < 3:
        raise DeclarationError(f"{name}: {x!r} has no spatial axis")
    return image, [Index.of(at_least(1, name, "block_size", block_size))] * (image.ndim - 2)


def space_to_batch(
    x: Tensor, block_shape: int | Sequence[int], paddings: Any = 0, *, layout: str = "NCHW"
) -> Tensor:
    """Pads with zeros, then moves cell `b` of each block of image `n` to image `b * batch + n`.

    `block_shape` is one extent for every spatial axis, or a list for the first of them.
    `paddings` is a number, one `(before, after)`, or a pair for each of those axes.
    """
    part, block = _blocked_axes("space_to_batch", x, block_shape, layout)
    widths = [(0, 0)] * x.ndim
    given = pairs("space_to_batch", "paddings", paddings, len(block))
    padded = pad(x, _with(widths, part, [tuple(map(as_size, pair)) for pair in given]))
    batch, space = x.dims[0], padded.dims[part]

    def source(place: list[Index]) -> list[Index]:
        cell, image = unravel(place[0], (product(block), batch))
        return _with([image, *place[1:]], part, _fine(place[part], cell, block))

    dims = _with([batch * product(block), *x.dims[1:]], part, _coarse(space, block)[0])
    divides = _dividing("space_to_batch", padded, space, block)
    return view("space_to_batch", padded, dims, source, [divides])


def batch_to_space(
    x: Tensor, block_shape: int | Sequence[int], crops: Any = 0, *, layout: str = "NCHW"
) -> Tensor:
    """The inverse of `space_to_batch`. `crops` removes what its `paddings` add."""
    name = "batch_to_space"
    part, block = _blocked_axes(name, x, block_shape, layout)
    cuts = pairs(name, "crops", crops, len(block))
    batch = x.dims[0] // product(block)
    whole = _fine(x.dims[part], ZERO, block)
    space = [n - front - back for n, (front, back) in zip(whole, cuts, strict=True)]
    if any(extent.hi < 0 for extent in (*space, *(cut for pair in cuts for cut in pair))):
        raise DeclarationError(f"{name}: the crops {crops} do not fit the extents {whole}")

    def source(place: list[Index]) -> list[Index]:
        shifted = [i + front for i, (front, _) in zip(place[part], cuts, strict=True)]
        coarse, cell = _coarse(shifted, block)
        return _with([cell * batch + place[0], *place[1:]], part, coarse)

    divides = _dividing(name, x, x.dims[:1], [product(block)])
    return view(name, x, _with([batch, *x.dims[1:]], part, space), source, [divides])


def _blocked_axes(
    name: str, x: Tensor, block_shape: int | Sequence[int], layout: str
) -> tuple[slice, list[Index]]:
    """The axes that the blocks span, and the extents of a block."""
    spatial = spatial_axes(name, x, layout)
    first = spatial.start
    given = listed(block_shape) * (1 if is_listed(block_shape) else len(spatial))
    if not 0 < len(given) <= x.ndim - first - (layout == PACKED):
        raise DeclarationError(f"{name}: the block {block_shape} does not fit {x!r} in {layout}")
    block = [Index.of(at_least(1, name, "block_shape", extent)) for extent in given]
    return slice(first, first + len(block)), block


def channel_shuffle(x: Tensor, groups: int, *, layout: str = "NCHW") -> Tensor:
    """Interleaves equal runs of channels: channel `j` of run `k` goes to `j * groups + k`."""
    x = channels_first("channel_shuffle", x, layout)
    count = Index.of(at_least(1, "channel_shuffle", "groups", groups))

    def source(place: list[Index]) -> list[Index]:
        return [place[0], place[1] % count * (x.dims[1] // count) + place[1] // count, *place[2:]]

    divides = _dividing("channel_shuffle", x, x.dims[1:2], [count])
    return in_layout(view("channel_shuffle", x, x.dims, source, [divides]), layout)


def reorg(x: Tensor, stride: int, *, layout: str = "NCHW") -> Tensor:
    """Darknet's reorganisation of (N, C, H, W) into (N, C * s², H / s, W / s), for the stride `s`.

    It views `x` as (N, C / s², H, s, W, s) and takes those axes in the order (0, 3, 5, 1, 2, 4),
    which differs from `space_to_depth`.
    """
    image = planar("reorg", x, layout)
    s = at_least(1, "reorg", "stride", stride)
    divides = _dividing("reorg", image, image.dims[1:], list(map(Index.of, (s * s, s, s))))
    n, c, h, w = image.shape
    cells = reshape(view("reorg", image, image.dims, list, [divides]), (n, c // s**2, h, s, w, s))
    moved = transpose(cells, (0, 3, 5, 1, 2, 4))
    return in_layout(reshape(moved, (n, c * s**2, h // s, w // s)), layout)


def _fine(coarse: Sequence[Index], cell: Index, block: Sequence[Index]) -> list[Index]:
    """The place of a block's cell, which is counted in row-major order."""
    return [i * n + j for i, n, j in zip(coarse, block, unravel(cell, block), strict=True)]


def _coarse(fine: Sequence[Index], block: Sequence[Index]) -> tuple[list[Index], Index]:
    """The inverse of `_fine`."""
    both = list(zip(fine, block, strict=True))
    return [i // n for i, n in both], row_major((i % n for i, n in both), block)


def _dividing(
    name: str, x: Tensor, extents: Sequence[Index], divisors: Sequence[Index]
) -> Requirement:
    message = f"{name}: the extents {list(extents)} of {x!r} must be multiples of {list(divisors)}"
    return require(message, *(equal(n % d, 0) for n, d in zip(extents, divisors, strict=True)))


def _with(items: Sequence[Any], part: slice, new: Sequence[Any]) -> list[Any]:
    return [*items[: part.start], *new, *items[part.stop :]]
