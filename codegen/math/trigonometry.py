"""The circular functions, which write x as n·π/2 + r with r small, and their inverses."""

import math
from fractions import Fraction

from codegen.math import coefficients
from codegen.math.exact import exact_fma
from codegen.math.floats import (
    bits_of,
    mantissa_bits,
    negated_by,
    odd_polynomial,
    polynomial,
    split_constant,
    with_sign_of,
)
from te.expr import Expr
from te.functions import const, fma, if_then_else, sqrt

_HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472296")


def is_huge_angle(x: Expr) -> Expr:
    """Whether three floats hold too little of π to reduce it."""
    is_huge: Expr = abs(x) > 2.0 ** (18 if x.dtype.itemsize == 4 else 40)
    return is_huge


def sin(x: Expr) -> Expr:
    return negated_by(bits_of(x), _sine(*_reduce(abs(x))))


def cos(x: Expr) -> Expr:
    return _sine(*_reduce(abs(x), quarter_turns=1))


def tan(x: Expr) -> Expr:
    r, quadrant = _reduce(abs(x))
    c = polynomial(r * r, (1, *coefficients.COT[x.dtype.name]))  # r·cot r
    is_even = (quadrant & 1) == 0
    return negated_by(bits_of(x), if_then_else(is_even, r, -c) / if_then_else(is_even, c, r))


def arcsin(x: Expr) -> Expr:
    is_small, angle = _small_arcsin(x)
    return with_sign_of(x, if_then_else(is_small, angle, fma(angle, -2, math.pi / 2)))


def arccos(x: Expr) -> Expr:
    is_small, angle = _small_arcsin(x)
    signed = with_sign_of(x, angle)
    end = if_then_else(x < 0, const(math.pi, x.dtype), 0)
    return if_then_else(is_small, math.pi / 2 - signed, fma(signed, 2, end))


def arctan(x: Expr) -> Expr:
    is_steep = abs(x) > 1
    return with_sign_of(x, _first_quadrant(if_then_else(is_steep, 1 / abs(x), abs(x)), is_steep))


def arctan2(y: Expr, x: Expr) -> Expr:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    ratio = if_then_else(is_steep, run, rise) / if_then_else(is_steep, rise, run)
    # Two zeros, or two infinities, would give NaN.
    ratio = if_then_else(rise == run, if_then_else(run == 0, run, 1), ratio)
    angle = _first_quadrant(ratio, is_steep)
    points_left = with_sign_of(x, const(1, x.dtype)) < 0
    return with_sign_of(y, if_then_else(points_left, math.pi - angle, angle))


def _reduce(x: Expr, quarter_turns: int = 0) -> tuple[Expr, Expr]:
    """r, and an integer whose low bits are those of n + quarter_turns."""
    magic = 1.5 * 2.0 ** mantissa_bits(x) + quarter_turns
    rounded = fma(x, 2 / math.pi, magic)
    n = rounded - magic
    high, middle, low = (const(part, x.dtype) for part in split_constant(-_HALF_PI, x, 3))
    return fma(n, low, exact_fma(n, middle, exact_fma(n, high, x))), bits_of(rounded)


def _sine(r: Expr, quadrant: Expr) -> Expr:
    square = r * r
    sine = odd_polynomial(r, square, coefficients.SIN[r.dtype.name])
    cosine = polynomial(square, (1, *coefficients.COS[r.dtype.name]))
    half_turns = quadrant << (8 * r.dtype.itemsize - 2)
    return negated_by(half_turns, if_then_else((quadrant & 1) == 0, sine, cosine))


def _small_arcsin(x: Expr) -> tuple[Expr, Expr]:
    """Whether |x| < 1/2; and then asin |x|, or else acos |x| / 2, which is an arcsine as small."""
    is_small = abs(x) < 0.5
    square = if_then_else(is_small, x * x, fma(abs(x), -0.5, 0.5))
    sine = if_then_else(is_small, abs(x), sqrt(square))
    return is_small, odd_polynomial(sine, square, coefficients.ASIN[x.dtype.name])


def _first_quadrant(ratio: Expr, is_steep: Expr) -> Expr:
    """The angle whose tangent, or cotangent if it is steep, is `ratio`, which is at most 1."""
    angle = odd_polynomial(ratio, ratio * ratio, coefficients.ATAN[ratio.dtype.name])
    return if_then_else(is_steep, math.pi / 2 - angle, angle)
