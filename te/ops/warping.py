"""Sampling an image at points that are given as data."""

import itertools
from collections.abc import Callable, Sequence

import te
from te import dtypes
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, Size, as_expr, as_size, from_index
from te.functions import if_then_else
from te.index import Var, product, unravel
from te.ops.common import check_float, result, widened
from te.ops.contractions import bias_at, dot
from te.ops.coordinates import entries, extent
from te.ops.interpolation import (
    RADII,
    Tap,
    as_pixel,
    blend,
    nearest_inside,
    rounded_to,
    taps_around,
    working_type,
)
from te.ops.layouts import channels_first, in_layout
from te.ops.options import at_least, check_choice
from te.ops.shapes import reshape
from te.ops.windows import Padding, PerAxis, slide, spatial_rank
from te.tensor import Tensor

_MANY_CHANNELS = 8  # enough to fill a vector, which repays a channels-last copy of the image


def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    method: str = "linear",
    padding: str = "zeros",
    align_corners: bool = False,
    layout: str = "NCHW",
) -> Tensor:
    """`x` (batch, channels, ...) at the points of `grid`, as (batch, channels, *points).

    `grid` is (batch, *points, axes), and lists a point's coordinates from the last axis to the
    first: (x, y) for an image. -1 and 1 are the outer edges of the image, or with `align_corners`
    the centres of its end pixels. `method` is `"linear"`, `"cubic"` or `"nearest"` (ties to even).
    Outside the image are `padding="zeros"`, its `"border"` pixels, or its `"reflection"` at ±1.

    The result has the type of `x`; integers are rounded to nearest, and saturate.
    """
    name = "grid_sample"
    x = channels_first(name, x, layout)
    check_float(name, grid)
    check_choice(name, "method", method, RADII)
    check_choice(name, "padding", padding, ("zeros", "border", "reflection"))
    sizes = x.shape[2:]
    if grid.ndim < 2 or grid.dims[0] is not x.dims[0] or (grid.dims[-1].value or -1) != len(sizes):
        raise DeclarationError(
            f"{name}: {x!r} needs a grid of ({x.shape[0]}, ..., {len(sizes)}), but got {grid!r}"
        )
    if x.dtype == dtypes.BOOL and method != "nearest":
        raise DTypeError(f'{name}: {x!r} can be sampled only with method="nearest"')
    dtype = working_type(grid.dtype, grid.dtype if method == "nearest" else x.dtype)

    def taps(axis: int, at: Sequence[Expr]) -> list[Tap]:
        n, place = sizes[axis], grid[*at, len(sizes) - 1 - axis].astype(dtype) + 1
        point = place / 2 * (n - 1) if align_corners else (place * n - 1) / 2
        return [_padded(tap, n, padding, align_corners) for tap in _taps_at(point, method)]

    tables = _TapTables(grid.shape[:-1], len(sizes), taps)
    read = _reader(x)

    def sample(n: Expr, c: Expr, *at: Expr) -> Expr:
        near = tables.at(n, *at)
        if method == "nearest":
            counts = te.all(*(tap.weight > 0 for (tap,) in near))
            pixel = read(n, c, *(tap.pixel for (tap,) in near))
            return if_then_else(counts, pixel, te.const(0, x.dtype))
        return rounded_to(blend(near, lambda *pixels: read(n, c, *pixels)), x.dtype)

    return in_layout(te.compute((*x.shape[:2], *grid.shape[1:-1]), sample, name), layout)


def affine_grid(
    theta: Tensor, size: Size | Sequence[Size] | Tensor, *, align_corners: bool = False
) -> Tensor:
    """The grid with which `grid_sample` applies affine maps, as (batch, *size, axes).

    `theta` is (batch, axes, axes + 1), and multiplies (x, y, 1) or (x, y, z, 1), where x runs along
    the last axis. `size` holds the spatial extents of the new image, and may be a tensor.
    -1 and 1 are its outer edges, or with `align_corners` the centres of its end pixels.
    """
    name = "affine_grid"
    check_float(name, theta)
    rank = theta.dims[1].value if theta.ndim == 3 else None
    if not rank or theta.dims[2].value != rank + 1:
        raise DeclarationError(f"{name}: {theta!r} must be (batch, axes, axes + 1)")
    sizes = [extent(name, m) for m in entries(name, "size", size, rank)]
    dtype = working_type(theta.dtype)

    def centres(m: Size) -> Tensor:
        span = as_expr(te.maximum(m - 1, 1) if align_corners else m).astype(dtype)
        places: Tensor = te.compute(
            (m,), lambda o: (2 * o + (0 if align_corners else 1) - span) / span, "centres"
        )
        return places

    lines = [centres(m) for m in sizes]

    def coordinate(n: Expr, *at: Expr) -> Expr:
        *places, row = at
        total = widened(theta[n, row, rank])
        for axis, (line, o) in enumerate(zip(lines, places, strict=True)):
            total += widened(theta[n, row, rank - 1 - axis]) * line[o]
        return rounded_to(total, theta.dtype)

    grid: Tensor = te.compute((theta.shape[0], *sizes, rank), coordinate, name)
    return grid


def deform_conv(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    offset_groups: int = 1,
    layout: str = "NCHW",
) -> Tensor:
    """`conv`, with each tap moved by an `offset` in pixels and scaled by a `mask`.

    The image is interpolated linearly, and is 0 outside. Its channels form `offset_groups` equal
    groups that move apart. For K taps in row-major order and A spatial axes, `offset` is
    (batch, offset_groups·K·A, *output), with (y, x) for each tap, and `mask` is
    (batch, offset_groups·K, *output). Both are in `layout` too.
    """
    name = "deform_conv"
    x, offset = (channels_first(name, each, layout) for each in (x, offset))
    mask = None if mask is None else channels_first(name, mask, layout)
    check_float(name, x, weight, offset)
    rank = spatial_rank(name, x)
    groups = at_least(1, name, "groups", groups)
    offset_groups = at_least(1, name, "offset_groups", offset_groups)
    fits = weight.ndim == x.ndim and weight.dims[1] * groups is x.dims[1]
    if not fits or (weight.dims[0] % groups).value != 0 or (x.dims[1] % offset_groups).value != 0:
        raise DeclarationError(
            f"{name}: {weight!r} does not fit {x!r} in {groups} group(s) and {offset_groups} "
            "offset group(s)"
        )
    kernel = weight.dims[2:]
    windows = slide(name, x.dims[2:], kernel, stride, padding, dilation)
    places, count = [window.place for window in windows], product(kernel)
    for given, channels in ((offset, count * rank), (mask, count)):
        dims = (x.dims[0], channels * offset_groups, *(place.extent for place in places))
        if given is not None and given.dims != dims:
            raise DeclarationError(f"{name}: {given!r} must be {dims}, if channels first")
    dtype = working_type(x.dtype, offset.dtype)

    def taps(axis: int, at: Sequence[Expr]) -> list[Tap]:
        n, group, k, *out = at
        window, channel = windows[axis], group * as_size(count) + k
        step = from_index(unravel(k.node.attr, kernel)[axis])
        start = out[axis] * window.stride + step * window.dilation - as_size(window.before)
        shift = offset[n, channel * rank + axis, *out].astype(dtype)
        gain = mask[n, channel, *out].astype(dtype) if mask is not None and axis == 0 else 1
        moved = (
            Tap(tap.pixel + start.astype(tap.pixel.dtype), tap.weight * gain)
            for tap in _taps_at(shift, "linear")
        )
        return [_padded(tap, x.shape[2 + axis], "zeros") for tap in moved]

    out = [as_size(place.extent) for place in places]
    tables = _TapTables((x.shape[0], offset_groups, as_size(count), *out), rank, taps)
    read, width = _reader(x), as_size(x.dims[1] // offset_groups)

    def sample(n: Expr, *at: Expr) -> Expr:
        *out, k, group, c = at
        return blend(tables.at(n, group, k, *out), lambda *to: read(n, group * width + c, *to))

    shape = (x.shape[0], *out, as_size(count), offset_groups, width)
    columns = reshape(te.compute(shape, sample, "columns"), (*shape[:-2], x.shape[1]))
    n, o = Var("n", x.dims[0]), Var("o", weight.dims[0])
    k, c = te.reduce_axis(as_size(count), "k"), te.reduce_axis(weight.shape[1], "c")
    first = from_index(o.index // (o.extent // groups) * weight.dims[1]) if groups > 1 else 0
    sampled = columns[Axis(n), *map(Axis, places), k, first + c]
    factor = weight[Axis(o), c, *map(from_index, unravel(k.var.index, kernel))]
    value = dot(sampled, factor, [k, c], bias_at(name, bias, o)).astype(x.dtype)
    return in_layout(result(name, [n, o, *places], value), layout)


class _TapTables:
    """The taps of each point along each axis, worked out once for all channels."""

    def __init__(
        self, shape: Sequence[Size], rank: int, taps: Callable[[int, Sequence[Expr]], list[Tap]]
    ):
        def along(axis: int) -> list[tuple[Tensor, Tensor]]:
            parts = te.compute(shape, lambda *at: [*itertools.chain(*taps(axis, at))], "taps")
            return list(zip(parts[::2], parts[1::2], strict=True))

        self.tables = [along(axis) for axis in range(rank)]

    def at(self, *point: Expr) -> list[list[Tap]]:
        return [[Tap(to[point], weight[point]) for to, weight in axis] for axis in self.tables]


def _taps_at(point: Expr, method: str) -> list[Tap]:
    if method == "nearest":
        return [Tap(as_pixel(te.round(point)), (~te.isnan(point)).astype(point.dtype))]
    whole = te.floor(point)
    return taps_around(as_pixel(whole), if_then_else(te.isinf(point), 0, point - whole), method)


def _padded(tap: Tap, n: Size, padding: str, align_corners: bool = False) -> Tap:
    """A tap that `nearest_inside` makes read what `padding` puts at its place."""
    pixel, weight = tap
    if padding == "zeros":
        return Tap(pixel, if_then_else((pixel >= 0) & (pixel < n) | te.isnan(weight), weight, 0))
    if padding == "reflection":
        turn = 2 * n - (2 if align_corners else 1)  # a pixel and its mirror image add up to this
        pixel %= extent("period", te.maximum(turn if align_corners else turn + 1, 1))
        return Tap(te.minimum(pixel, turn - pixel).astype(tap.pixel.dtype), weight)
    return tap


def _reader(x: Tensor) -> Callable[..., Expr]:
    """Reads `x` at (image, channel, *pixels), or as near to those as it has."""
    if x.dims[1].hi >= _MANY_CHANNELS:
        last = in_layout(x, "NHWC")
        return lambda n, c, *to: last[n, *map(nearest_inside, to, x.shape[2:], strict=True), c]
    return lambda n, c, *to: x[n, c, *map(nearest_inside, to, x.shape[2:], strict=True)]
