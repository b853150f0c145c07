"""Cropping and pooling over regions of interest."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import te
from te import dtypes
from te.body import Array, Body
from te.errors import DeclarationError
from te.expr import Expr, Size, as_size
from te.functions import if_then_else
from te.ops.bins import Regions, Samples, arranged, pixel_range, pool_bin
from te.ops.common import check_float, widened
from te.ops.coordinates import entries, extent, in_crop
from te.ops.interpolation import (
    Tap,
    as_pixel,
    blend,
    nearest_inside,
    shares,
    taps_around,
    working_type,
)
from te.ops.layouts import in_layout
from te.ops.mathematics import round_away
from te.ops.options import at_least, check_choice, check_positive, per_axis
from te.ops.shapes import reshape, transpose
from te.ops.windows import PerAxis
from te.tensor import Tensor

__all__ = ["crop_and_resize", "ps_roi_pool", "roi_align", "roi_pool"]


def crop_and_resize(
    x: Tensor,
    boxes: Tensor,
    image_index: Tensor,
    size: Size | Sequence[Size] | Tensor,
    *,
    method: str = "linear",
    fill_value: float = 0,
    layout: str = "NCHW",
) -> Tensor:
    """Box r of image `image_index[r]`, resampled to `size`, as (boxes, channels, *size).

    `boxes` holds rows of (y1, x1, y2, x2), with 0 and 1 on the first and the last pixel. The
    samples run evenly from corner to corner, backwards if y1 > y2, and those outside the image are
    `fill_value`. `method` is `"linear"` or `"nearest"` (ties up). An image of integers gives
    float32.
    """
    name = "crop_and_resize"
    regions = Regions.of(name, x, boxes, image_index, layout)
    check_choice(name, "method", method, ("linear", "nearest"))
    x = regions.x
    dtype = x.dtype if dtypes.is_float(x.dtype) else dtypes.FLOAT32
    wide = working_type(dtype, boxes.dtype)
    sizes = [extent(name, m) for m in entries(name, "size", size, 2)]

    def tables(axis: int) -> Any:
        def sample(r: Expr, o: Expr) -> tuple[Any, ...]:
            start, stop = (boxes[r, axis + end].astype(wide) for end in (0, 2))
            at = in_crop(o, x.shape[2 + axis], sizes[axis], start, stop)
            pixel = at.nearest("half_up") if method == "nearest" else at.floor()
            return as_pixel(pixel.astype(wide)), at.fraction(wide), at.inside

        return te.compute((boxes.shape[0], sizes[axis]), sample, "samples")

    images, lines = regions.images(), [tables(0), tables(1)]

    def value(r: Expr, c: Expr, *at: Expr) -> Expr:
        def read(*pixels: Expr) -> Expr:
            image = nearest_inside(images[r], x.shape[0])
            return x[image, c, *map(nearest_inside, pixels, x.shape[2:], strict=True)]

        along = [[table[r, o] for table in line] for line, o in zip(lines, at, strict=True)]
        if method == "nearest":
            sample = read(*(pixel for pixel, _, _ in along))
        else:
            sample = blend([taps_around(pixel, past, method) for pixel, past, _ in along], read)
        inside = te.all(*(is_inside for _, _, is_inside in along))
        return if_then_else(inside, sample.astype(dtype), fill_value)

    return in_layout(te.compute((boxes.shape[0], x.shape[1], *sizes), value, name), layout)


def roi_align(
    x: Tensor,
    rois: Tensor,
    size: PerAxis,
    *,
    spatial_scale: float = 1,
    sampling_ratio: int = 0,
    aligned: bool = False,
    mode: str = "avg",
    image_index: Tensor | None = None,
    layout: str = "NCHW",
) -> Tensor:
    """Bilinear samples pooled in `size` bins of each region, as (regions, channels, *size).

    `rois` holds rows of (image, x1, y1, x2, y2), or of the four corners if `image_index` is given.
    Corners are multiplied by `spatial_scale`. With `aligned` they then move by -½; without it, a
    region is at least one pixel wide and high. A bin has `sampling_ratio` samples along each axis,
    or if that is not positive, as many as its size rounded up. A sample more than a pixel outside
    the image is 0, and any other is moved into it.

    `mode` is `"avg"`, `"max"`, or `"max_term"`, which is ONNX's maximum over the four weighted
    pixels of every sample. A bin with no samples gives 0.
    """
    name = "roi_align"
    regions = Regions.of(name, x, rois, image_index, layout)
    check_positive(name, spatial_scale=spatial_scale)
    check_float(name, x)
    check_choice(name, "mode", mode, ("avg", "max", "max_term"))
    ratio = max(sampling_ratio, 0)
    bins, dtype = per_axis(name, "size", size, 2), working_type(x.dtype, rois.dtype)
    last, images = in_layout(regions.x, "NHWC"), regions.images()
    channels, combine = last.shape[-1], _largest_share if mode == "max_term" else blend

    def samples(r: Expr, axis: int, place: Expr) -> Samples:
        start, stop = (end.astype(dtype) * spatial_scale for end in regions.ends(r, axis))
        if aligned:
            start, stop = start - 0.5, stop - 0.5
        width = (stop - start if aligned else te.maximum(stop - start, 1)) / bins[axis]
        count = te.const(ratio, dtype) if ratio else te.maximum(te.ceil(width), 0)
        return Samples(start + place * width, width, count, last.shape[1 + axis])

    def body(p: Body, r: Expr, i: Expr, j: Expr) -> Array:
        rows, columns = samples(r, 0, i), samples(r, 1, j)

        def sample(row: Expr, column: Expr) -> Callable[[Expr], Expr]:
            taps = [  # worked out once for all channels
                [Tap(*(p.variable(part, name="tap").value for part in tap)) for tap in line]
                for line in (rows.taps(row), columns.taps(column))
            ]
            return lambda c: combine(
                taps,
                lambda *at: last[
                    *map(nearest_inside, (images[r], *at), last.shape[:3], strict=True), c
                ],
            )

        spans = [line.span(is_adaptive=not ratio) for line in (rows, columns)]
        count = rows.count * columns.count if mode == "avg" else None
        return pool_bin(p, spans, channels, dtype, sample, count)

    return arranged(te.program((rois.shape[0], *bins), body, name=name), x.dtype, layout)


def roi_pool(
    x: Tensor,
    rois: Tensor,
    size: PerAxis,
    *,
    spatial_scale: float = 1,
    exact_bins: bool = True,
    layout: str = "NCHW",
) -> Tensor:
    """The maximum in `size` bins of each region, as (regions, channels, *size).

    `rois` holds rows of (image, x1, y1, x2, y2). Corners are multiplied by `spatial_scale` and
    rounded, ties away from zero, and both belong to the region. A bin holds every pixel that it
    touches, and an empty one gives 0. Without `exact_bins` a bin's size is first rounded to a
    float, as in ONNX Runtime, which now and then adds a row or a column.
    """
    name = "roi_pool"
    regions = Regions.of(name, x, rois, None, layout)
    check_positive(name, spatial_scale=spatial_scale)
    bins = per_axis(name, "size", size, 2)
    last, images = in_layout(regions.x, "NHWC"), regions.images()

    def span(r: Expr, axis: int, place: Expr) -> tuple[Expr, Expr]:
        start, stop = (round_away(end * spatial_scale) for end in regions.ends(r, axis))
        length, count = te.maximum(stop - start + 1, 1), bins[axis]
        low, high = (
            k * length / count if exact_bins else k * (length / count) for k in (place, place + 1)
        )
        return pixel_range(start + te.floor(low), start + te.ceil(high), last.shape[1 + axis])

    def body(p: Body, r: Expr, i: Expr, j: Expr) -> Array:
        def pixel(v: Expr, u: Expr) -> Callable[[Expr], Expr]:
            return lambda c: widened(
                last[*map(nearest_inside, (images[r], v, u), last.shape[:3], strict=True), c]
            )

        spans = [span(r, 0, i), span(r, 1, j)]
        return pool_bin(p, spans, last.shape[-1], dtypes.accumulator(x.dtype), pixel, None)

    return arranged(te.program((rois.shape[0], *bins), body, name=name), x.dtype, layout)


def ps_roi_pool(
    x: Tensor, rois: Tensor, group_size: int, *, spatial_scale: float = 1, layout: str = "NCHW"
) -> Tensor:
    """R-FCN's position-sensitive average, as (regions, channels / G², G, G) for G = `group_size`.

    Output (d, i, j) is the mean of channel (d·G + i)·G + j over bin (i, j), or 0 if that is empty.
    `rois` holds rows of (image, x1, y1, x2, y2). A region runs from y1 to y2 + 1, each rounded and
    then multiplied by `spatial_scale`, and is at least 0.1 high; the same goes for x. A bin holds
    every pixel of the image that it touches.
    """
    name = "ps_roi_pool"
    regions = Regions.of(name, x, rois, None, layout)
    check_positive(name, spatial_scale=spatial_scale)
    check_float(name, x)
    side = at_least(1, name, "group_size", group_size)
    batch, _, *sizes = regions.x.shape
    if (regions.x.dims[1] % side**2).value != 0:
        raise DeclarationError(f"{name}: the channels of {x!r} must be a multiple of {side}²")
    depth, images = as_size(regions.x.dims[1] // side**2), regions.images()
    maps = transpose(reshape(regions.x, (batch, depth, side, side, *sizes)), (2, 3, 0, 4, 5, 1))
    dtype = dtypes.accumulator(x.dtype)

    def span(r: Expr, axis: int, place: Expr) -> tuple[Expr, Expr]:
        first, final = regions.ends(r, axis)
        start, stop = round_away(first) * spatial_scale, round_away(final + 1) * spatial_scale
        low, high = (start + k * te.maximum(stop - start, 0.1) / side for k in (place, place + 1))
        return pixel_range(te.floor(low), te.ceil(high), sizes[axis])

    def body(p: Body, r: Expr, i: Expr, j: Expr) -> Array:
        def pixel(v: Expr, u: Expr) -> Callable[[Expr], Expr]:
            return lambda d: widened(
                maps[i, j, *map(nearest_inside, (images[r], v, u), maps.shape[2:5], strict=True), d]
            )

        (top, bottom), (left, right) = spans = [span(r, 0, i), span(r, 1, j)]
        count = ((bottom - top) * (right - left)).astype(dtype)
        return pool_bin(p, spans, depth, dtype, pixel, count)

    return arranged(te.program((rois.shape[0], side, side), body, name=name), x.dtype, layout)


def _largest_share(taps: Sequence[Sequence[Tap]], read: Callable[..., Expr]) -> Expr:
    terms: list[Expr] = [weight * value for weight, value in shares(taps, read)]
    return reduce(te.maximum, terms)
