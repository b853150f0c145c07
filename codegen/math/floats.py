"""What the formulas share: the layout of a float's bits, and the tricks that rest on it."""

from collections.abc import Sequence
from decimal import Context, Decimal
from fractions import Fraction

import numpy as np

from te import dtypes
from te.expr import Expr
from te.functions import const, fma, maximum, minimum, reinterpret


def mantissa_bits(x: Expr) -> int:
    return int(np.finfo(x.dtype).nmant)


def exponent_bias(x: Expr) -> int:
    return int(np.finfo(x.dtype).maxexp) - 1


def bits_of(x: Expr) -> Expr:
    return reinterpret(x, dtypes.integer(x.dtype.itemsize, signed=False))


def constant_bits(value: float, like: Expr) -> int:
    """The bits that `value` has in the type of `like`."""
    return int(np.array(value, like.dtype).view(bits_of(like).dtype))


def with_sign_of(x: Expr, magnitude: Expr) -> Expr:
    """`magnitude`, whose sign bit must be clear, with the sign of `x`."""
    return reinterpret(bits_of(magnitude) | (bits_of(x) & constant_bits(-0.0, x)), x.dtype)


def negated_by(sign_bits: Expr, x: Expr) -> Expr:
    """`x`, negated where the highest of `sign_bits` is set."""
    return reinterpret(bits_of(x) ^ (sign_bits & constant_bits(-0.0, x)), x.dtype)


def clamp(x: Expr, low: float, high: float) -> Expr:
    return minimum(maximum(x, low), high)


def polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Horner's rule. The constant term comes first."""
    total = const(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def odd_polynomial(x: Expr, square: Expr, coefficients: Sequence[float]) -> Expr:
    """x + x³·P(x²), whose first term is exact."""
    return fma(x * square, polynomial(square, coefficients), x)


def nearest_power_of_two(x: Expr, scale: float = 1, shift: int = 0) -> tuple[Expr, Expr]:
    """The integer n nearest to `x * scale`, as a float, and 2^(n + shift).

    Adding a number whose last place is 1 rounds, and leaves the biased exponent in the low bits.
    One step below the normal range the power is 0, and one step above it is infinity.
    """
    magic = 1.5 * 2.0 ** mantissa_bits(x) + exponent_bias(x) + shift
    rounded = x + magic if scale == 1 else fma(x, scale, magic)
    return rounded - magic, reinterpret(bits_of(rounded) << mantissa_bits(x), x.dtype)


def split_constant(value: Fraction, like: Expr, count: int) -> list[float]:
    """`count` floats of the type of `like`, each of them what the ones before leave of `value`."""
    parts: list[float] = []
    for _ in range(count):
        parts.append(float(like.dtype.type(float(value - sum(map(Fraction, parts))))))
    return parts


def split_log_of_two(like: Expr, base: int | None = None) -> tuple[float, float]:
    """log(2) as the sum of two floats, the first so short that any exponent times it is exact."""
    natural = Context(prec=40).ln
    exact = Fraction(natural(Decimal(2))) / (Fraction(natural(Decimal(base))) if base else 1)
    steps = 2 ** (mantissa_bits(like) - int(np.finfo(like.dtype).nexp))
    high = Fraction(round(exact * steps), steps)
    return float(high), float(exact - high)
