"""Anchors, and the boxes that detectors predict from them."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import te
from te import dtypes
from te.body import Body
from te.dtypes import FLOAT32, INT32, INT64
from te.errors import DeclarationError
from te.expr import Expr
from te.functions import if_then_else
from te.ops import normalization
from te.ops.activations import sigmoid
from te.ops.common import check_float, check_shape, clamp, widened
from te.ops.coordinates import extent
from te.ops.interpolation import working_type
from te.ops.layouts import in_layout, planar
from te.ops.options import at_least, check_positive
from te.ops.shapes import reshape
from te.ops.sorting import top_k
from te.ops.suppression import Survivors, overlap_threshold
from te.tensor import Tensor

__all__ = ["multibox_prior", "multibox_transform_loc", "proposal", "yolo_region"]


def multibox_prior(
    x: Tensor,
    *,
    sizes: Sequence[float] = (1,),
    ratios: Sequence[float] = (1,),
    steps: Sequence[float] = (-1, -1),
    offsets: Sequence[float] = (0.5, 0.5),
    clip: bool = False,
    layout: str = "NCHW",
) -> Tensor:
    """SSD's anchors for an H × W feature map, as (1, H·W·K, 4) rows of (x1, y1, x2, y2).

    Each cell has K anchors: every size at the ratio 1, and then the first size at every ratio after
    the first. One of size z and ratio ρ is z·√ρ·H / W wide and z / √ρ high. Cell (i, j) has its
    centre at (i + offset) · step along y, and likewise along x. `steps` and `offsets` are (y, x),
    and a step that is not positive means 1 / H or 1 / W. `clip` keeps corners within 0 to 1.

    Only the shape of `x` is read. The result is float32, or float64 if `x` is.
    """
    name = "multibox_prior"
    x = planar(name, x, layout)
    check_positive(name, sizes=sizes, ratios=ratios)
    if len(steps) != 2 or len(offsets) != 2:
        raise DeclarationError(f"{name}: steps {steps} and offsets {offsets} must each be (y, x)")
    dtype = x.dtype if x.dtype == dtypes.FLOAT64 else FLOAT32
    shapes = [(z, 1.0) for z in sizes] + [(sizes[0], math.sqrt(ratio)) for ratio in ratios[1:]]
    halves = [(-z * root, -z / root, z * root, z / root) for z, root in shapes]
    reaches = te.constant(np.ravel(halves) / 2, dtype, "reaches")
    height, width = x.shape[2:]

    def centre(axis: int, place: Expr) -> Expr:
        shifted = place.astype(dtype) + offsets[axis]
        centre: Expr = shifted * steps[axis] if steps[axis] > 0 else shifted / x.shape[2 + axis]
        return centre

    def corner(i: Expr, j: Expr, k: Expr) -> Expr:
        across, down = centre(1, j) + reaches[k] * height / width, centre(0, i) + reaches[k]
        value = if_then_else(k % 2 < 1, across, down)
        return clamp(value, 0, 1) if clip else value

    anchors = te.compute((height, width, 4 * len(shapes)), corner, name)
    return reshape(anchors, (1, height * width * len(shapes), 4))


def multibox_transform_loc(
    probabilities: Tensor,
    offsets: Tensor,
    anchors: Tensor,
    *,
    clip: bool = True,
    threshold: float = 0.01,
    variances: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
) -> tuple[Tensor, Tensor]:
    """SSD's detections (batch, n, 6) and their int32 counts (batch,), as `box_nms` takes them.

    `probabilities` is (batch, classes, n), `offsets` is (batch, 4·n) and `anchors` is (1, n, 4).
    An anchor is dropped if its best class, the background 0 aside, is below `threshold`. The others
    give rows of (class - 1, probability, x1, y1, x2, y2) in order, and the remaining rows are -1.

    With t = offsets · variances, a box's centre moves by t₀ widths and t₁ heights, and these grow
    by exp(t₂) and exp(t₃). `clip` keeps corners within 0 to 1.
    """
    name = "multibox_transform_loc"
    check_float(name, probabilities, offsets, anchors)
    if probabilities.ndim != 3 or probabilities.dims[1].hi < 2 or len(variances) != 4:
        raise DeclarationError(
            f"{name} needs (batch, classes, n) with two classes or more, and four variances, but "
            f"got {probabilities!r} and {variances}"
        )
    batch, classes, n = probabilities.shape
    check_shape(name, offsets, batch, 4 * n)
    check_shape(name, anchors, 1, n, 4)
    dtype = working_type(probabilities.dtype, offsets.dtype, anchors.dtype)
    k = te.reduce_axis(classes - 1, "k")
    labels = te.compute((batch, n), lambda b, i: te.argmax(probabilities[b, k + 1, i], k), "labels")

    def body(p: Body, b: Expr) -> Any:
        rows = p.array((n, 6), probabilities.dtype, fill=-1, name="rows")
        count = p.variable(0, INT32, name="count")
        with p.range(n, name="i") as i:
            score = widened(probabilities[b, labels[b, i] + 1, i])
            with p.when(~(score < threshold)):
                t = [offsets[b, 4 * i + side].astype(dtype) * variances[side] for side in range(4)]
                box = _decode([anchors[0, i, side].astype(dtype) for side in range(4)], t, 0)
                corners = (clamp(corner, 0, 1) if clip else corner for corner in box)
                for column, value in enumerate((labels[b, i], score, *corners)):
                    rows[count.value, column] = value.astype(probabilities.dtype)
                count.value += 1
        return rows, count

    rows, count = te.program((batch,), body, name=name)
    return rows, count


def proposal(
    scores: Tensor,
    deltas: Tensor,
    info: Tensor,
    *,
    scales: Sequence[float] = (4, 8, 16, 32),
    ratios: Sequence[float] = (0.5, 1, 2),
    stride: int = 16,
    threshold: float = 0.7,
    pre_nms: int = 6000,
    post_nms: int = 300,
    min_size: float = 16,
    iou_loss: bool = False,
    layout: str = "NCHW",
) -> Tensor:
    """Faster R-CNN's regions, as (batch · post_nms, 5) rows of (image, x1, y1, x2, y2).

    Each cell of `stride` pixels has A anchors, one for each ratio and then each scale. `scores` is
    (batch, 2·A, H, W), of which the last A count; `deltas` is (batch, 4·A, H, W); and `info` is
    (batch, 3), each image's (height, width, zoom). Both corners belong to a box.

    Deltas (dx, dy, dw, dh) move an anchor by dx widths and dy heights, and scale it by exp(dw) and
    exp(dh); with `iou_loss` they are added to its corners. Boxes are clipped to the image. One with
    a side under `min_size` · zoom grows by half that all round and scores -1, as does any in a cell
    past the image. The best `pre_nms` (all, if that is not positive) are suppressed at an
    intersection over union above `threshold`, and the survivors repeat to fill `post_nms` rows.
    """
    name = "proposal"
    scores, deltas = (planar(name, each, layout) for each in (scores, deltas))
    check_float(name, scores, deltas, info)
    check_positive(name, scales=scales, ratios=ratios)
    stride, post_nms = at_least(1, name, "stride", stride), at_least(1, name, "post_nms", post_nms)
    batch, _, height, width = scores.shape
    kinds, dtype = len(scales) * len(ratios), working_type(deltas.dtype, info.dtype)
    check_shape(name, scores, batch, 2 * kinds, height, width)
    check_shape(name, deltas, batch, 4 * kinds, height, width)
    check_shape(name, info, batch, 3)
    anchors = te.constant(_base_anchors(scales, ratios, stride), dtype, "anchors")
    overlap = overlap_threshold(name, threshold, dtype)

    def candidate(b: Expr, a: Expr, i: Expr, j: Expr) -> tuple[list[Expr], Expr]:
        """Its box, and whether it keeps its score."""
        rows, columns, zoom = (info[b, k].astype(dtype) for k in range(3))
        anchor = [anchors[a, k] + (j, i)[k % 2].astype(dtype) * stride for k in range(4)]
        t = [deltas[b, 4 * a + k, i, j].astype(dtype) for k in range(4)]
        moved = (
            list(map(operator.add, anchor, t, strict=True)) if iou_loss else _decode(anchor, t, 1)
        )
        box = [clamp(moved[k], 0, (columns, rows)[k % 2] - 1) for k in range(4)]
        least = min_size * zoom
        is_small = (box[2] - box[0] + 1 < least) | (box[3] - box[1] + 1 < least)
        margin = if_then_else(is_small, least / 2, 0)
        is_inside = (i + 1 <= rows / stride) & (j + 1 <= columns / stride)
        return [v + margin * (1 if k > 1 else -1) for k, v in enumerate(box)], is_inside & ~is_small

    ranked = te.compute(
        (batch, kinds, height, width),
        lambda b, a, i, j: if_then_else(candidate(b, a, i, j)[1], scores[b, kinds + a, i, j], -1),
        "ranked",
    )
    total = height * width * kinds
    tried = extent(name, te.minimum(total, pre_nms)) if pre_nms > 0 else total
    order = top_k(reshape(in_layout(ranked, "NHWC"), (batch, total)), tried)[1]

    def body(p: Body, b: Expr) -> Any:
        rows = p.array((post_nms, 5), deltas.dtype, fill=-1, name="rows")
        kept, rank = Survivors(p, post_nms, dtype, border=1), p.variable(0, INT64, name="rank")
        with p.loop_while(lambda: (rank.value < tried) & (kept.count.value < post_nms)):
            cell, a = order[b, rank.value] // kinds, order[b, rank.value] % kinds
            box = candidate(b, a, cell // width, cell % width)[0]
            with p.when(~kept.overlap(box, lambda iou: iou > overlap)):
                for column, value in enumerate((b, *box)):
                    rows[kept.count.value, column] = value.astype(deltas.dtype)
                kept.add(box)
            rank.value += 1
        with p.range(kept.count.value, post_nms, name="row") as row:
            for column in range(5):
                rows[row, column] = rows[row - kept.count.value, column]
        return rows

    return reshape(te.program((batch,), body, name=name), (batch * post_nms, 5))


def yolo_region(
    x: Tensor,
    anchors: int,
    classes: int,
    *,
    coords: int = 4,
    background: bool = False,
    softmax: bool = False,
    layout: str = "NCHW",
) -> Tensor:
    """The activations of YOLO's region layer, in the shape of `x`. No boxes are decoded.

    Each anchor has `coords + 1 + classes` channels in a row. The first two take a sigmoid, and so
    does the one after the coordinates, unless it is a `background` class. With `softmax` the
    classes, any background included, take a joint softmax. The other channels are unchanged.
    """
    name = "yolo_region"
    x = planar(name, x, layout)
    check_float(name, x)
    anchors, classes = at_least(0, name, "anchors", anchors), at_least(0, name, "classes", classes)
    coords = at_least(2, name, "coords", coords)
    batch, _, height, width = x.shape
    fields, first = coords + 1 + classes, coords if background else coords + 1
    check_shape(name, x, batch, anchors * fields, height, width)
    raw = reshape(x, (batch, anchors, fields, height * width))

    def part(start: int, stop: int, function: Callable[[Tensor], Tensor]) -> Tensor:
        shape = (batch, anchors, stop - start, height * width)
        return function(te.compute(shape, lambda b, a, e, i: raw[b, a, start + e, i], "fields"))

    centres, objectness = part(0, 2, sigmoid), part(coords, first, sigmoid)
    chances = part(
        first, fields, lambda logits: normalization.softmax(logits, 2) if softmax else logits
    )

    def field(b: Expr, a: Expr, e: Expr, i: Expr) -> Expr:
        rest = if_then_else(e < first, objectness[b, a, e - coords, i], chances[b, a, e - first, i])
        rest = if_then_else(e < coords, raw[b, a, e, i], rest)
        return if_then_else(e < 2, centres[b, a, e, i], rest)

    return in_layout(reshape(te.compute(raw.shape, field, name), x.shape), layout)


def _decode(anchor: Sequence[Expr], t: Sequence[Expr], border: int) -> list[Expr]:
    """The corners of a box that is moved and scaled. `border` is added to a width and a height."""
    lows, highs = [], []
    for low, high, shift, growth in zip(anchor[:2], anchor[2:], t[:2], t[2:], strict=True):
        size = high - low + border
        centre, half = (low + high) / 2 + shift * size, (size * te.exp(growth) - border) / 2
        lows.append(centre - half)
        highs.append(centre + half)
    return lows + highs


def _base_anchors(scales: Sequence[float], ratios: Sequence[float], stride: int) -> list[Any]:
    """The corners of the first cell's anchors. Before scaling, their sides are whole pixels."""
    anchors = []
    for ratio in ratios:
        width = math.floor(math.sqrt(math.floor(stride**2 / ratio)) + 0.5)
        sides = np.array([width, math.floor(width * ratio + 0.5)])
        anchors += [(stride - 1 + np.r_[1 - sides * z, sides * z - 1]) / 2 for z in scales]
    return anchors
