"""Resizing, one axis at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import te
from te.declare import as_dims, axes_for
from te.dtypes import BOOL, FLOAT32, FLOAT64, INT32, DType
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, Size, as_expr
from te.functions import if_then_else
from te.limits import MAX_RANK
from te.ops.common import check_axes, check_tensors, result
from te.ops.coordinates import (
    COORDINATES,
    Position,
    Stretch,
    by_scale,
    entries,
    extent,
    in_crop,
    to_sizes,
)
from te.ops.interpolation import (
    RADII,
    Tap,
    blend,
    nearest_inside,
    rounded_to,
    weighed,
    weight_at,
    working_type,
)
from te.ops.layouts import LAYOUTS, spatial_axes
from te.ops.options import check_choice
from te.ops.views import require
from te.tensor import Tensor

_ROUNDINGS = ("floor", "ceil", "half_up", "half_down", "ceil_if_shrinking")
_UNROLLED_TAPS = 8
_MAX_PIXELS = 2**30  # along an axis, so that indices fit 32 bits


def resize(
    x: Tensor,
    size: Size | Sequence[Size] | Tensor | None = None,
    *,
    scale: float | Sequence[float | Expr] | Tensor | None = None,
    axes: int | Sequence[int] | None = None,
    method: str = "linear",
    coordinates: str = "half_pixel",
    rounding: str | None = None,
    cubic_coefficient: float = -0.75,
    antialias: bool = False,
    exclude_outside: bool = False,
    aspect: str = "stretch",
    crop: Sequence[float | Expr] | Tensor | None = None,
    fill_value: float = 0,
    layout: str = "NCHW",
) -> Tensor:
    """`x` resized along `axes`, which are the spatial axes of `layout` unless given.

    Give `size` or `scale`: one number, one for each axis, or a tensor of them that is read at each
    call. An axis of n pixels gets m = `size` of them, at the scale s = m / n, or else
    m = ⌊n·s⌋ at s = `scale`. With `aspect="not_larger"` or `"not_smaller"`, every axis takes the
    least or the greatest of the scales that `size` gives, and m is n·s rounded.

    | `coordinates` | New pixel o lies at |
    |---|---|
    | `"half_pixel"` | (o + ½) / s − ½ |
    | `"half_pixel_symmetric"` | the same, shifted so that the two centres meet |
    | `"pytorch_half_pixel"` | the same, but 0 if m = 1 |
    | `"tf_half_pixel"` | (o + ½) / s, or o if s = 1 |
    | `"asymmetric"` | o / s |
    | `"align_corners"` | o·(n − 1) / (m − 1), or 0 if m = 1 |

    `crop` replaces `coordinates`. It holds a start for each axis and then a stop for each, with 0
    and 1 on the first and the last pixel. The new pixels run evenly from start to stop, and those
    outside the image are `fill_value`.

    `method` is `"nearest"`, `"linear"`, or `"cubic"` with Keys's `cubic_coefficient`. For the
    first, `rounding` is `"floor"` (the default in `"asymmetric"` and `"tf_half_pixel"`),
    `"half_up"` (the default otherwise), `"half_down"`, `"ceil"`, or `"ceil_if_shrinking"` and else
    floor. Ties are exact. For the others, `antialias` widens the filter by 1 / s where s < 1. The
    edge pixels repeat outwards, unless `exclude_outside` shares that weight among the rest.

    The result has the type of `x`; integers are rounded to nearest, and saturate. An axis may
    have up to 2³⁰ pixels.
    """
    check_tensors("resize", x)
    check_choice("resize", "method", method, RADII)
    check_choice("resize", "coordinates", coordinates, COORDINATES)
    check_choice("resize", "aspect", aspect, ("stretch", "not_larger", "not_smaller"))
    check_choice("resize", "layout", layout, LAYOUTS)
    if rounding is None:
        floors = crop is None and coordinates in ("asymmetric", "tf_half_pixel")
        rounding = "floor" if floors else "half_up"
    check_choice("resize", "rounding", rounding, _ROUNDINGS)
    if x.dtype == BOOL and method != "nearest":
        raise DTypeError(f'resize: {x!r} can be resized only with method="nearest"')
    along = check_axes(
        "resize", spatial_axes("resize", x, layout) if axes is None else axes, x.ndim
    )
    stretches = _stretches([x.shape[axis] for axis in along], size, scale, aspect)
    precise = FLOAT64 if x.dtype == FLOAT64 else FLOAT32
    given = [] if crop is None else entries("resize", "crop", crop, 2 * len(along))
    ends = [as_expr(end).astype(precise) for end in given]
    passes = [
        _Pass(axis, stretch, coordinates, ends[place :: len(along)])
        for place, (axis, stretch) in enumerate(zip(along, stretches, strict=True))
    ]
    passes = sorted((p for p in passes if not p.is_identity), key=lambda p: p.turn)
    kernel = _Filter(method, cubic_coefficient, antialias, exclude_outside, working_type(x.dtype))
    y = x
    for each in passes:
        y = each.pick(y, rounding) if method == "nearest" else each.interpolate(y, kernel)

    def finish(*at: Expr) -> Expr:
        value = y[at] if y.dtype == x.dtype else rounded_to(y[at], x.dtype)
        inside = te.all(*(each.position(at[each.axis]).inside for each in passes))
        return if_then_else(inside, value, as_expr(fill_value).astype(x.dtype))

    resized: Tensor = te.compute(y.shape, finish, "resize")
    return resized


@dataclass(frozen=True)
class _Filter:
    method: str
    coefficient: float
    antialias: bool
    exclude_outside: bool
    dtype: DType

    def reach(self, s: Stretch) -> Size:
        """How many pixels it reads on each side of a point."""
        radius = RADII[self.method]
        return extent("resize", te.maximum(s.reach(radius), radius)) if self.antialias else radius

    def weights(self, s: Stretch, reach: Size, position: Callable[[Expr], Position]) -> Tensor:
        """The weight of each tap in each new pixel, as (2 * reach, m)."""
        scale = as_expr(s.p).astype(self.dtype) / s.q

        def weight(k: Expr, o: Expr) -> Expr:
            step = k + 1 - reach
            distance = step - position(o).fraction(self.dtype)
            if self.antialias:
                distance *= te.minimum(scale, 1)
            pixel = position(o).floor() + step
            counts = (pixel >= 0) & (pixel < s.n) if self.exclude_outside else True
            return if_then_else(counts, weight_at(distance, self.method, self.coefficient), 0)

        weights: Tensor = te.compute((2 * reach, s.m), weight, "weights")
        if self.antialias or self.exclude_outside:
            k = te.reduce_axis(2 * reach, "tap")
            weights /= te.compute((s.m,), lambda o: te.sum(weights[k, o], k), "total")
        return weights


@dataclass(frozen=True)
class _Pass:
    """The resizing of one axis."""

    axis: int
    stretch: Stretch
    coordinates: str
    crop: Sequence[Expr]  # the start and the stop, if any

    @property
    def is_identity(self) -> bool:
        return self.stretch.is_identity and [end.node.value for end in self.crop] in ([], [0, 1])

    @property
    def turn(self) -> float:
        """Inner axes are read pixel by pixel, so their turn comes when the image is smallest."""
        n, m = self.stretch.n, self.stretch.m
        shrinks = isinstance(n, int) and isinstance(m, int) and m < n
        return self.axis if shrinks else 2 * MAX_RANK - self.axis

    def position(self, o: Expr) -> Position:
        s = self.stretch
        if self.crop:
            return in_crop(o, s.n, s.m, *self.crop)
        numerator, denominator = COORDINATES[self.coordinates](o, s)
        if self.coordinates == "tf_half_pixel":  # no other mode moves pixels at a scale of 1
            numerator = if_then_else(te.any(s.p < s.q, s.p > s.q), numerator, o * denominator)
        return Position(numerator, denominator)

    def pick(self, x: Tensor, rounding: str) -> Tensor:
        s = self.stretch

        def pixel(o: Expr) -> Expr:
            nearest = self.position(o).nearest
            if rounding == "ceil_if_shrinking":
                return if_then_else(s.p < s.q, nearest("ceil"), nearest("floor"))
            return nearest(rounding)

        chosen = self._prepared(pixel)
        return self._stage(x, lambda o, read: read(chosen(o)))

    def interpolate(self, x: Tensor, kernel: _Filter) -> Tensor:
        reach = kernel.reach(self.stretch)
        weights = kernel.weights(self.stretch, reach, self.position)
        first = self._prepared(lambda o: self.position(o).floor() + 1 - reach)

        def value(o: Expr, read: Callable[[Expr], Expr]) -> Expr:
            if isinstance(reach, int) and 2 * reach <= _UNROLLED_TAPS:
                return blend([[Tap(first(o) + k, weights[k, o]) for k in range(2 * reach)]], read)
            k = te.reduce_axis(2 * reach, "tap")
            weight, pixel = weighed(weights[k, o], read(first(o) + k.astype(first(o).dtype)))
            return te.sum(weight * pixel, k)

        return self._stage(x, value)

    def _prepared(self, pixel: Callable[[Expr], Expr]) -> Callable[[Expr], Expr]:
        """`pixel` from a table, unless it is plain enough for reads at it to become shuffles."""
        s = self.stretch
        if not self.crop and all(isinstance(value, int) for value in (s.n, s.m, s.p, s.q)):
            return pixel
        table: Tensor = te.compute((s.m,), lambda o: pixel(o).astype(INT32), "pixels")
        return table

    def _stage(self, x: Tensor, value: Callable[[Expr, Callable[[Expr], Expr]], Expr]) -> Tensor:
        axis, n, m = self.axis, self.stretch.n, self.stretch.m
        axes = axes_for(as_dims((*x.shape[:axis], m, *x.shape[axis + 1 :]), "resize"))
        at = [Axis(own) for own in axes]
        limits = [
            require(f"resize: axis {axis} of {x!r} has {problem}", te.any(holds, m < 1).node)
            for holds, problem in ((n > 0, "no pixels"), (n <= _MAX_PIXELS, "over 2³⁰ pixels"))
        ]
        element = value(at[axis], lambda i: x[*at[:axis], nearest_inside(i, n), *at[axis + 1 :]])
        return result(f"resize_axis{axis}", axes, element, limits)


def _stretches(old: Sequence[Size], size: Any, scale: Any, aspect: str) -> list[Stretch]:
    if (size is None) == (scale is None):
        raise DeclarationError("resize: give either size or scale")
    if size is not None:
        return (
            to_sizes("resize", old, entries("resize", "size", size, len(old)), aspect)
            if old
            else []
        )
    if aspect != "stretch":
        raise DeclarationError(f"resize: aspect={aspect!r} needs a size, and not a scale")
    scales = entries("resize", "scale", scale, len(old))
    return [by_scale("resize", n, each) for n, each in zip(old, scales, strict=True)]
