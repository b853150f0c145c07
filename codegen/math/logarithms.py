"""Logarithms and inverse hyperbolic functions. They write x as 2^n · m, with √½ <= m < √2."""

import math
from fractions import Fraction

from codegen.math import coefficients
from codegen.math.exact import exact_fma, exact_product, exact_sum
from codegen.math.floats import (
    bits_of,
    constant_bits,
    exponent_bias,
    mantissa_bits,
    polynomial,
    split_constant,
    split_log_of_two,
    with_sign_of,
)
from te.expr import Expr
from te.functions import const, fma, if_then_else, reinterpret, sqrt


def log(x: Expr) -> Expr:
    n, m = _reduce(x)
    return _with_special_values(x, fma(n, math.log(2), _log_near_one(m)))


def log2(x: Expr) -> Expr:
    n, m = _reduce(x)
    return _with_special_values(x, fma(_log_near_one(m), math.log2(math.e), n))


def log10(x: Expr) -> Expr:
    n, m = _reduce(x)
    high, low = split_log_of_two(x, base=10)
    small = fma(_log_near_one(m), math.log10(math.e), n * low)
    return _with_special_values(x, fma(n, high, small))


def log1p(x: Expr) -> Expr:
    return if_then_else(x == 0, x, _log1p(x))


def arcsinh(x: Expr) -> Expr:
    magnitude, square = abs(x), x * x
    return with_sign_of(x, _area(magnitude, magnitude + square / (1 + sqrt(1 + square))))


def arccosh(x: Expr) -> Expr:
    excess = x - 1
    return if_then_else(x < 1, math.nan, _area(x, excess + sqrt(excess * (x + 1))))


def arctanh(x: Expr) -> Expr:
    magnitude = abs(x)
    return with_sign_of(x, 0.5 * _log1p((magnitude + magnitude) / (1 - magnitude)))


def long_log(x: Expr) -> tuple[Expr, Expr]:
    """ln x as the sum of two floats, which has about 11 more bits than one."""
    n, m = _reduce(x)
    f, reciprocal = m - 1, 1 / (m + 1)
    s = f * reciprocal
    s_lost = exact_fma(-s, f, fma(s, -2, f)) * reciprocal
    # ln m = s·(2 + 2s²/3 + s⁴·P(s²)), where only the last term is small enough to be rounded.
    two_thirds, remainder = split_constant(Fraction(2, 3), x, 2)
    square, square_lost = exact_product(s, s)
    second, second_lost = exact_product(square, const(two_thirds, x.dtype))
    series, series_lost = exact_sum(const(2, x.dtype), second)
    tail = polynomial(square, (remainder, *coefficients.ATANH_TAIL[x.dtype.name]))
    series_rest = fma(square, tail, fma(square_lost, two_thirds, second_lost) + series_lost)
    log_m, log_m_lost = exact_product(s, series)
    slope = polynomial(square, (2, 2, 2))
    high, low = split_log_of_two(x)
    total, total_lost = exact_sum(n * high, log_m)
    lost = fma(s_lost, slope, log_m_lost) + fma(n, low, total_lost)
    return _with_special_values(x, total), fma(s, series_rest, lost)


def _area(x: Expr, excess: Expr) -> Expr:
    """ln(1 + excess), for an excess that tends to 2x and may have overflowed on the way."""
    is_large = x > 2.0 ** (mantissa_bits(x) + 2)
    doublings = if_then_else(is_large, const(1, x.dtype), 0)
    return _log1p(if_then_else(is_large, x, excess), doublings)


def _log1p(x: Expr, doublings: Expr | None = None) -> Expr:
    rounded = 1 + x
    lost = x - (rounded - 1)
    n, m = _reduce_normal(rounded)  # the sum is never subnormal
    n = n if doublings is None else n + doublings
    return _with_special_values(rounded, fma(n, math.log(2), _log_near_one(m) + lost / rounded))


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """n and m, for any positive and finite x."""
    width = mantissa_bits(x)
    is_subnormal = x < 2.0 ** (1 - exponent_bias(x))
    n, m = _reduce_normal(if_then_else(is_subnormal, x * 2.0**width, x))
    return if_then_else(is_subnormal, n - width, n), m


def _reduce_normal(x: Expr) -> tuple[Expr, Expr]:
    width, lowest = mantissa_bits(x), constant_bits(math.sqrt(0.5), x)
    shifted = bits_of(x) + (constant_bits(1, x) - lowest)  # carries into the exponent from √2 on
    m = reinterpret((shifted & (2**width - 1)) + lowest, x.dtype)
    # The exponent becomes a float as the low bits of 2^width: AVX2 cannot convert 64-bit integers.
    biased = reinterpret((shifted >> width) | constant_bits(2.0**width, x), x.dtype)
    return biased - (2.0**width + exponent_bias(x)), m


def _log_near_one(m: Expr) -> Expr:
    # ln m = 2·atanh s. Its first term, 2s, equals f - s·f, which starts from the exact f.
    f = m - 1
    s = f / (m + 1)
    square = s * s
    return fma(s, fma(square, polynomial(square, coefficients.ATANH[m.dtype.name]), -f), f)


def _with_special_values(x: Expr, logarithm: Expr) -> Expr:
    outside = if_then_else(x == 0, const(-math.inf, x.dtype), math.nan)
    return if_then_else(x > 0, if_then_else(x < math.inf, logarithm, x), outside)
