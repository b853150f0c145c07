"""The geometry of resizing an axis: its new extent, and where each new pixel lies among the old.

A scale is a ratio of integers, so positions are exact and a tie is rounded as a tie.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, cast

import numpy as np

import te
from te import dtypes
from te.dtypes import FLOAT32, INT64, DType
from te.errors import DeclarationError
from te.expr import Expr, Size, as_expr, as_index, as_size
from te.functions import if_then_else, maximum
from te.tensor import Constant, Tensor

_SIMPLE = 1024  # a scale stands for the simplest ratio that rounds to it, up to this denominator
_FINE = 2**30  # the denominator of any other scale


class Stretch(NamedTuple):
    """`n` pixels become `m`, at a scale of `p / q`."""

    n: Size
    m: Size
    p: Size
    q: Size
    reach: Callable[[int], Size]  # no less than this many new pixels, measured in old ones

    @property
    def is_identity(self) -> bool:
        return as_index(self.n) is as_index(self.m) and as_expr(self.p).node is as_expr(self.q).node


class Position(NamedTuple):
    """The coordinate `numerator / denominator`. Only in a crop is the numerator a float."""

    numerator: Expr
    denominator: Size
    inside: Expr | bool = True

    def floor(self) -> Expr:
        if dtypes.is_float(self.numerator.dtype):
            whole: Expr = te.floor(self.numerator / self.denominator).astype(INT64)
        else:
            whole = self.numerator // self.denominator
        return whole

    def fraction(self, dtype: DType) -> Expr:
        """How far it lies past `floor()`."""
        if dtypes.is_float(self.numerator.dtype):
            value = self.numerator / self.denominator
            past: Expr = (value - te.floor(value)).astype(dtype)
        else:
            remainder = self.numerator % self.denominator
            past = remainder.astype(dtype) / as_expr(self.denominator).astype(dtype)
        return past

    def nearest(self, rounding: str) -> Expr:
        sign = 1 if rounding in ("floor", "half_up") else -1
        half = self.denominator if rounding.startswith("half") else 0
        pixel: Expr = (
            sign * Position(2 * sign * self.numerator + half, 2 * self.denominator).floor()
        )
        return pixel


# The numerator and the denominator of the position of new pixel `o`.
COORDINATES: dict[str, Callable[[Expr, Stretch], tuple[Any, Any]]] = {
    "half_pixel": lambda o, s: ((2 * o + 1) * s.q - s.p, 2 * s.p),
    "half_pixel_symmetric": lambda o, s: ((2 * o + 1 - s.m) * s.q + (s.n - 1) * s.p, 2 * s.p),
    "pytorch_half_pixel": lambda o, s: (if_then_else(s.m > 1, (2 * o + 1) * s.q - s.p, 0), 2 * s.p),
    "tf_half_pixel": lambda o, s: ((2 * o + 1) * s.q, 2 * s.p),
    "asymmetric": lambda o, s: (o * s.q, s.p),
    "align_corners": lambda o, s: (o * (s.n - 1), maximum(s.m - 1, 1)),
}


def in_crop(o: Expr, n: Size, m: Size, start: Expr, stop: Expr) -> Position:
    """Point `o` of `m` that run evenly from `start` to `stop`, with 0 and 1 on the end pixels."""
    steps = if_then_else(m > 1, m - 1, 2).astype(start.dtype)  # a lone point is the middle one
    taken = if_then_else(m > 1, o, 1).astype(start.dtype)
    # In this form no rounding pushes a point outside, if both ends are inside.
    mix = start * (steps - taken) + stop * taken
    return Position(mix * (n - 1), steps, ((mix >= 0) & (mix <= steps)) | (mix * (n - 1) == 0))


def to_sizes(name: str, old: Sequence[Size], new: Sequence[Any], aspect: str) -> list[Stretch]:
    sizes = [extent(name, m) for m in new]
    if aspect == "stretch":
        return [_by_ratio(n, m, m, n) for n, m in zip(old, sizes, strict=True)]
    p, q = sizes[0], old[0]
    for m, n in zip(sizes[1:], old[1:], strict=True):
        wins = m * q < p * n if aspect == "not_larger" else m * q > p * n
        p, q = extent(name, if_then_else(wins, m, p)), extent(name, if_then_else(wins, n, q))
    return [_by_ratio(n, extent(name, (2 * p * n + q) // maximum(2 * q, 1)), p, q) for n in old]


def by_scale(name: str, n: Size, scale: Any) -> Stretch:
    if isinstance(scale, Expr):
        return _by_run_time_scale(name, n, scale.astype(FLOAT32))
    if not (isinstance(scale, int | float | np.number) and 1 / _FINE <= scale < math.inf):
        raise DeclarationError(f"{name}: a scale must be a positive number, but is {scale!r}")
    ratio = Fraction(float(scale)).limit_denominator(_SIMPLE)
    if float(ratio) != scale:  # NumPy compares a float32 in float32
        ratio = Fraction(float(scale)).limit_denominator(_FINE)
    p, q = ratio.as_integer_ratio()
    is_rounded = isinstance(scale, np.float32) and q.bit_count() > 1
    m = _scaled(name, n, as_expr(scale)) if is_rounded else n * p // q
    return _by_ratio(n, m, p, q)


def entries(name: str, option: str, value: Any, count: int) -> list[Any]:
    """`count` numbers or elements of a tensor, from that many or from one."""
    if isinstance(value, Tensor) and isinstance(value.op, Constant):
        value = value.op.array
    if not isinstance(value, Tensor | np.ndarray | Sequence):
        return [value] * count
    shape = (len(value),) if isinstance(value, Sequence) else value.shape
    if shape not in ((), (count,)):
        raise DeclarationError(f"{name}: {option} must hold {count} values, but is {value!r}")
    return [value[k] if shape else cast(Tensor, value)[()] for k in range(count)]


def extent(name: str, value: Any) -> Size:
    """An integer, a size, or an integer element of a tensor, as the extent of an axis."""
    if isinstance(value, Expr) and value.node.value is not None:
        value = value.node.value
    index = as_index(value)
    if index is not None and index.is_size and index.hi >= 0:
        return as_size(index)
    if index is not None or not (isinstance(value, Expr) and dtypes.is_integer(value.dtype)):
        raise DeclarationError(f"{name}: a size must be a non-negative integer, but is {value!r}")
    return te.size(value, name="extent", message=f"{name}: a size is negative")


def _by_ratio(n: Size, m: Size, p: Size, q: Size) -> Stretch:
    if as_index(p) is as_index(q):
        p = q = 1
    p = extent("scale", maximum(p, 1))  # it is 0 only if there is nothing to compute
    return Stretch(n, m, p, q, lambda pixels: extent("reach", (pixels * q + p - 1) // p))


def _by_run_time_scale(name: str, n: Size, scale: Expr) -> Stretch:
    def numerator(denominator: Size) -> Expr:
        return te.round(scale * denominator)

    def reach(pixels: int) -> Size:
        return extent(name, (pixels / scale).astype(INT64) + 1)

    k = te.reduce_axis((1, _SIMPLE + 1), "denominator")
    simple = if_then_else(numerator(k) / k == scale, k.astype(FLOAT32), _FINE)
    q = te.compute((), lambda: te.min(simple, k), "denominator")[()]
    p = te.compute((), lambda: numerator(q), "numerator")[()]
    return Stretch(n, _scaled(name, n, scale), p.astype(INT64), q.astype(INT64), reach)


def _scaled(name: str, n: Size, scale: Expr) -> Size:
    """The product is a float32, so that 10 pixels at the float32 below 0.7 become 7."""
    m = (n * scale).astype(INT64)
    if m.node.value is not None:
        return extent(name, m)
    valid = (scale >= 1 / _FINE) & te.isfinite(scale)
    return te.size(m, name="extent", valid=valid, message=f"{name}: a scale must be positive")
