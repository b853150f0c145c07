"""Non-maximum suppression."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import te
from te import dtypes, node
from te.body import Body
from te.declare import broadcast_dims, broadcast_read
from te.dtypes import INT32, INT64, DType
from te.errors import DeclarationError
from te.expr import Axis, Expr, Size, Value, as_expr, as_size
from te.functions import if_then_else
from te.index import Index
from te.ops.common import check_float, check_tensors, clamp, larger, widened
from te.ops.coordinates import entries, extent
from te.ops.heaps import BestFirst
from te.ops.options import check_choice
from te.ops.sorting import argsort
from te.tensor import Tensor

__all__ = ["box_nms", "non_max_suppression"]

_BLOCK = 16  # survivors that a box is compared with at once


def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    max_output_size: Size | Tensor | None = None,
    *,
    iou_threshold: float | Tensor = 0.5,
    score_threshold: float | Tensor | None = None,
    box_format: str = "corners",
) -> tuple[Tensor, Tensor]:
    """The best boxes that do not overlap better ones, as int32 `(indices, count)`.

    `boxes` is (..., n, 4) and `scores` is (..., n); their leading axes broadcast, and each row of
    scores is treated alone. Boxes are taken by falling score, the first on a tie, unless their
    intersection over union with one already taken is above `iou_threshold`. A score counts only if
    it is above `score_threshold`, and NaN never does.

    `indices` is (..., max_output_size), by default n, and is -1 after the first `count`.
    `box_format` is `"corners"` for (x1, y1, x2, y2), `"diagonal"` for any two opposite corners, or
    `"center"` for (x, y, width, height). The limit and the thresholds may be 0-d tensors.
    """
    name = "non_max_suppression"
    check_float(name, boxes, scores)
    check_choice(name, "box_format", box_format, ("corners", "diagonal", "center"))
    if not scores.ndim or boxes.dims[-2:] != (scores.dims[-1], Index.of(4)):
        raise DeclarationError(f"{name}: {scores!r} needs boxes of (..., n, 4), but got {boxes!r}")
    grid = [as_size(d) for d in broadcast_dims(name, [boxes.dims[:-2], scores.dims[:-1]])]
    n, dtype = scores.shape[-1], dtypes.accumulator(boxes.dtype)
    (limit,) = entries(name, "max_output_size", max_output_size, 1)
    limit = n if limit is None else extent(name, limit)
    (floor,) = entries(name, "score_threshold", score_threshold, 1)
    threshold = overlap_threshold(name, iou_threshold, dtype)

    def body(p: Body, *at: Axis) -> Any:
        def read(x: Tensor, *rest: Value) -> Expr:
            return widened(broadcast_read(x, [axis.var for axis in at], *rest))

        heap = BestFirst(p, extent(name, te.maximum(n, 1)), dtypes.accumulator(scores.dtype))
        with p.range(n, name="i") as i:
            score = read(scores, i)
            with p.when(
                ~te.isnan(score) if floor is None else score > as_expr(floor).astype(score.dtype)
            ):
                heap.append(score, i)
        heap.arrange()
        indices = p.array((limit,), INT32, fill=-1, name="indices")
        kept = Survivors(p, extent(name, te.minimum(n, limit)), dtype)
        with p.loop_while(lambda: (heap.size.value > 0) & (kept.count.value < limit)):
            best = heap.pop()
            box = _corners([read(boxes, best, side) for side in range(4)], box_format)
            with p.when(~kept.overlap(box, lambda iou: iou > threshold)):
                indices[kept.count.value] = best
                kept.add(box)
        return indices, kept.count.value.astype(INT32)

    indices, count = te.program(grid, body, name=name)
    return indices, count


def box_nms(
    data: Tensor,
    valid_count: Tensor,
    *,
    threshold: float = 0.5,
    force_suppress: bool = False,
    top_k: int = -1,
) -> Tensor:
    """Detections (batch, n, 6) sorted by falling score, with the class -1 for those suppressed.

    A row is (class, score, x1, y1, x2, y2), and the first `valid_count[image]` rows count. Of those
    the best `top_k` stay, or all if it is not positive; the other rows become -1. In order, a row
    of class 0 or more suppresses the later rows of its class (of any, with `force_suppress`) whose
    intersection over union with it is at least `threshold`.
    With a threshold outside (0, 1), nothing is sorted, cut or suppressed.
    """
    name = "box_nms"
    check_float(name, data)
    check_tensors(name, valid_count)
    fits = data.ndim == 3 and data.dims[2].value == 6 and valid_count.dims == data.dims[:1]
    if not fits or not dtypes.is_integer(valid_count.dtype):
        raise DeclarationError(
            f"{name} needs (batch, n, 6) and (batch,) integers, but got {data!r} and "
            f"{valid_count!r}"
        )
    batch, n, _ = data.shape
    if not 0 < threshold < 1:
        valid: Tensor = te.compute(
            data.shape, lambda b, i, k: if_then_else(i < valid_count[b], data[b, i, k], -1), name
        )
        return valid
    scores = te.compute(
        (batch, n),
        lambda b, i: if_then_else(i < valid_count[b], data[b, i, 1], -math.inf),
        "scores",
    )
    order = argsort(scores, descending=True)
    limit = extent(name, te.minimum(n, top_k)) if top_k > 0 else n

    def body(p: Body, b: Expr) -> Any:
        rows = p.array((n, 6), data.dtype, fill=-1, name="rows")
        kept = Survivors(p, limit, dtypes.accumulator(data.dtype), labelled=not force_suppress)
        with p.range(te.minimum(valid_count[b].astype(INT64), limit), name="i") as i:
            row = [data[b, order[b, i], k] for k in range(6)]
            label, _, *box = map(widened, row)
            for k, value in enumerate(row):
                rows[i, k] = value
            with p.when(kept.overlap(box, lambda iou: iou >= threshold, label)):
                rows[i, 0] = -1
            with p.otherwise(), p.when(label >= 0):
                kept.add(box, label)
        return rows

    suppressed: Tensor = te.program((batch,), body, name=name)
    return suppressed


def overlap_threshold(name: str, threshold: float | Tensor, dtype: DType) -> Expr:
    (given,) = entries(name, "a threshold", threshold, 1)
    value: Expr = as_expr(given).astype(dtype)
    is_valid, message = (value >= 0) & (value <= 1), f"{name}: an overlap must be from 0 to 1"
    if is_valid.node is node.FALSE:
        raise DeclarationError(f"{message}, but is {threshold!r}")
    checked: Tensor = te.compute((), lambda: te.checked(value, is_valid, message), "threshold")
    return value if is_valid.node is node.TRUE else checked[()]


class Survivors:
    """The boxes that a program has kept so far. `border` is added to each width and height."""

    def __init__(
        self, p: Body, capacity: Size, dtype: DType, *, border: int = 0, labelled: bool = False
    ):
        self.p, self.border, self.labelled = p, border, labelled
        self.blocks = (capacity + _BLOCK - 1) // _BLOCK
        # An unused place has the area NaN, so it overlaps nothing.
        shape = (self.blocks, 5 + labelled, _BLOCK)
        self.fields = p.array(shape, dtype, fill=math.nan, name="survivors")
        self.count = p.variable(0, INT64, name="count")
        self.hits = p.array((_BLOCK,), dtype, name="hits")

    def add(self, box: Sequence[Expr], label: Value = 0) -> None:
        place = self.count.value
        for field, value in enumerate([*box, self._area(*box), label][: 5 + self.labelled]):
            self.fields[place // _BLOCK, field, place % _BLOCK] = value
        self.count.value = place + 1

    def overlap(
        self, box: Sequence[Expr], is_much: Callable[[Expr], Expr], label: Value = 0
    ) -> Expr:
        """Whether the intersection over union of `box` with a survivor of its label `is_much`."""
        p, hits = self.p, self.hits
        box = [p.variable(side, side.dtype, name="side").value for side in box]  # read just once
        with p.range(_BLOCK, name="lane") as lane:
            hits[lane] = 0
        used = te.minimum((self.count.value + _BLOCK - 1) // _BLOCK, self.blocks)
        with p.range(used, name="block") as step, p.range(_BLOCK, name="lane") as lane:
            block = clamp(step, 0, self.blocks - 1)  # which spares the reads their checks
            *other, area = (self.fields[block, field, lane] for field in range(5))
            # The area of a box with a NaN is NaN already, so its corners need not pass that on.
            low = [larger(a, b) for a, b in zip(box[:2], other[:2], strict=True)]
            high = [if_then_else(a < b, a, b) for a, b in zip(box[2:], other[2:], strict=True)]
            width, height = (larger(b - a + self.border, 0) for a, b in zip(low, high, strict=True))
            common = width * height
            is_hit = is_much(common / (area + self._area(*box) - common))
            if self.labelled:
                is_hit &= self.fields[block, 5, lane] == label
            hits[lane] = if_then_else(is_hit, 1, hits[lane])
        return te.any(*(hits[lane] > 0 for lane in range(_BLOCK)))

    def _area(self, x1: Expr, y1: Expr, x2: Expr, y2: Expr) -> Expr:
        area: Expr = (x2 - x1 + self.border) * (y2 - y1 + self.border)
        return area


def _corners(box: Sequence[Expr], box_format: str) -> Sequence[Expr]:
    a, b, c, d = box
    if box_format == "center":
        return a - c / 2, b - d / 2, a + c / 2, b + d / 2
    if box_format == "diagonal":
        return te.minimum(a, c), te.minimum(b, d), te.maximum(a, c), te.maximum(b, d)
    return box
