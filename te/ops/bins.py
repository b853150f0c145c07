"""What the operators on regions share: their boxes, and the loops over one bin.

A bin's size comes from data, so each bin is a serial program. It reads a channels-last copy of the
image, so that its innermost loop runs along the channels in vectors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import te
from te import dtypes
from te.body import Array, Body
from te.dtypes import INT64, DType
from te.errors import DeclarationError
from te.expr import Expr, Size, as_expr
from te.functions import if_then_else
from te.ops.common import check_float, check_tensors, clamp, widened
from te.ops.interpolation import Tap, linear_taps
from te.ops.layouts import channels_first, in_layout
from te.tensor import Tensor


@dataclass(frozen=True)
class Regions:
    """Images that are channels first, and boxes in them."""

    name: str
    x: Tensor
    rois: Tensor
    image_index: Tensor | None  # else it is the first column of `rois`

    @classmethod
    def of(cls, name: str, x: Tensor, rois: Tensor, index: Tensor | None, layout: str) -> Regions:
        x = channels_first(name, x, layout)
        check_float(name, rois)
        columns = 5 if index is None else 4
        if x.ndim != 4 or rois.ndim != 2 or rois.dims[1].value != columns:
            raise DeclarationError(
                f"{name} needs images of 2 spatial axes and boxes of shape (n, {columns}), but got "
                f"{x!r} and {rois!r}"
            )
        if index is not None:
            check_tensors(name, index)
            if index.dims != rois.dims[:1] or not dtypes.is_integer(index.dtype):
                raise DeclarationError(f"{name}: {index!r} must hold an integer for each box")
        return cls(name, x, rois, index)

    def images(self) -> Tensor:
        """The image of each box, which must exist."""

        def image(r: Expr) -> Expr:
            given = self.rois[r, 0] if self.image_index is None else self.image_index[r]
            exists = (given >= 0) & (given.astype(INT64) < self.x.shape[0])
            message = f"{self.name}: a box names an image outside {self.x!r}"
            return te.checked(given.astype(INT64), exists, message)

        images: Tensor = te.compute(self.rois.shape[:1], image, "images")
        return images

    def ends(self, r: Expr, axis: int) -> tuple[Expr, Expr]:
        """(y1, y2) for axis 0 and (x1, x2) for axis 1, from rows that end in (x1, y1, x2, y2)."""
        first = self.rois.shape[1] - 3 - axis
        return widened(self.rois[r, first]), widened(self.rois[r, first + 2])


@dataclass(frozen=True)
class Samples:
    """`count` evenly spread points of a bin, along an axis of `n` pixels."""

    start: Expr
    width: Expr
    count: Expr
    n: Size

    def taps(self, sample: Expr) -> list[Tap]:
        point = self.start + (sample.astype(self.width.dtype) + 0.5) * self.width / self.count
        is_far = (point < -1) | (point > self.n)
        return [Tap(at, if_then_else(is_far, 0, w)) for at, w in linear_taps(point, self.n)]

    def span(self, *, is_adaptive: bool) -> tuple[Expr, Expr]:
        """The points to visit. Those far outside are all 0, so a huge box takes no longer."""
        count = self.count.astype(INT64)
        if not is_adaptive:
            return as_expr(0), count
        before = ((-1 - self.start) * self.count / self.width - 2).astype(INT64)
        first = te.maximum(te.minimum(before, count - 1), 0)
        return first, first + te.minimum(count - first, 2 * self.n + 8)  # over ½ a pixel apart


def pool_bin(
    p: Body, spans: Sequence[tuple[Expr, Expr]], channels: Size, dtype: DType,
    values_at: Callable[[Expr, Expr], Callable[[Expr], Expr]], count: Expr | None,
) -> Array:  # fmt: skip
    """For each channel, the sum of `values_at(row, column)` over `count`, or their maximum."""
    start = dtypes.limits(dtype)[0] if count is None else 0
    total = p.array((channels,), dtype, fill=start, name="total")
    # A sum goes row by row, which keeps its rounding error small.
    line = total if count is None else p.array((channels,), dtype, name="line")
    with p.range(*spans[0], name="row") as row:
        with p.range(*spans[1], name="column") as column:
            value = values_at(row, column)
            with p.range(channels, name="c") as c:
                line[c] = te.maximum(line[c], value(c)) if count is None else line[c] + value(c)
        if count is not None:
            with p.range(channels, name="c") as c:
                total[c] += line[c]
                line[c] = 0
    is_empty = te.any(*(stop <= first for first, stop in spans))
    with p.range(channels, name="c") as c:
        pooled = total[c] if count is None else total[c] / count
        total[c] = if_then_else(is_empty, te.const(0, dtype), pooled)
    return total


def pixel_range(low: Expr, high: Expr, n: Size) -> tuple[Expr, Expr]:
    return clamp(low.astype(INT64), 0, n), clamp(high.astype(INT64), 0, n)


def arranged(pooled: Tensor, dtype: DType, layout: str) -> Tensor:
    return in_layout(channels_first("regions", pooled.astype(dtype), "NHWC"), layout)
