"""Logarithms. Each writes x as 2^n · m with m between √½ and √2."""

from __future__ import annotations

import math

from codegen.math import coefficients
from codegen.math.floats import (
    bits_of,
    constant_bits,
    exponent_bias,
    mantissa_bits,
    polynomial,
    split_log_of_two,
)
from te.expr import Expr
from te.functions import const, fma, if_then_else, reinterpret


def log(x: Expr) -> Expr:
    n, log_m = _reduce(x)
    return _with_special_values(x, fma(n, math.log(2), log_m))


def log2(x: Expr) -> Expr:
    n, log_m = _reduce(x)
    return _with_special_values(x, fma(log_m, math.log2(math.e), n))


def log10(x: Expr) -> Expr:
    n, log_m = _reduce(x)
    high, low = split_log_of_two(x, base=10)
    return _with_special_values(x, fma(n, high, fma(log_m, math.log10(math.e), n * low)))


def log1p(x: Expr) -> Expr:
    rounded = 1 + x
    lost = x - (rounded - 1)
    n, log_m = _reduce_normal(rounded)  # the sum is never subnormal
    result = fma(n, math.log(2), log_m + lost / rounded)
    return if_then_else(x == 0, x, _with_special_values(rounded, result))


def _reduce(x: Expr) -> tuple[Expr, Expr]:
    """n and ln m, for any positive and finite x."""
    width = mantissa_bits(x)
    is_subnormal = x < 2.0 ** (1 - exponent_bias(x))
    n, log_m = _reduce_normal(if_then_else(is_subnormal, x * 2.0**width, x))
    return if_then_else(is_subnormal, n - width, n), log_m


def _reduce_normal(x: Expr) -> tuple[Expr, Expr]:
    width, lowest = mantissa_bits(x), constant_bits(math.sqrt(0.5), x)
    shifted = bits_of(x) + (constant_bits(1, x) - lowest)  # carries into the exponent from √2 on
    m = reinterpret((shifted & (2**width - 1)) + lowest, x.dtype)
    # The exponent becomes a float as the low bits of 2^width: AVX2 cannot convert 64-bit integers.
    biased = reinterpret((shifted >> width) | constant_bits(2.0**width, x), x.dtype)
    return biased - (2.0**width + exponent_bias(x)), _log_near_one(m)


def _log_near_one(m: Expr) -> Expr:
    # ln m = 2·atanh s. Its first term, 2s, equals f - s·f, which starts from the exact f.
    f = m - 1
    s = f / (m + 1)
    square = s * s
    return fma(s, fma(square, polynomial(square, coefficients.ATANH[m.dtype.name]), -f), f)


def _with_special_values(x: Expr, logarithm: Expr) -> Expr:
    outside = if_then_else(x == 0, const(-math.inf, x.dtype), math.nan)
    return if_then_else(x > 0, if_then_else(x < math.inf, logarithm, x), outside)
