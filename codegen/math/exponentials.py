"""The functions made of e^x. Each writes x as n·ln 2 + r, so that e^x = 2^n · e^r with r small."""

import math

from codegen.math import coefficients
from codegen.math.exact import exact_sum
from codegen.math.floats import (
    clamp,
    exponent_bias,
    mantissa_bits,
    nearest_power_of_two,
    polynomial,
    split_log_of_two,
    with_sign_of,
)
from te.expr import Expr
from te.functions import const, fma, if_then_else, maximum, minimum

_LN2 = math.log(2)


def exp(x: Expr) -> Expr:
    # One power of two cannot span the results from subnormal to infinite, and squaring e^(x/2) is
    # cheaper than making two. At the lower limit the power is 0, so masked inputs never underflow.
    limit = 2 * exponent_bias(x) * _LN2
    r, power = _reduce(clamp(x, -limit, limit), step=2)
    series = (1, 1, *coefficients.EXPM1[x.dtype.name])
    root = polynomial(r, [c / 2**i for i, c in enumerate(series)]) * power
    result: Expr = root * root
    return result


def exp_nonpositive(x: Expr) -> Expr:
    """For softmax, where x is a difference whose own rounding outweighs one step of reduction.

    Results below the normal range are 0.
    """
    x = maximum(x, -exponent_bias(x) * _LN2)
    n, power = nearest_power_of_two(x, 1 / _LN2)
    result: Expr = polynomial(fma(n, -_LN2, x), (1, *coefficients.EXP[x.dtype.name])) * power
    return result


def exp2(x: Expr) -> Expr:
    # Two powers rather than a square, which would be inexact at the odd integers.
    limit = 2 * exponent_bias(x)
    x = clamp(x, -limit, limit)
    half, first_power = nearest_power_of_two(x, 0.5)
    rest, second_power = nearest_power_of_two(x - half)
    r = (x - (half + rest)) * _LN2
    result: Expr = fma(_expm1_near_zero(r), first_power, first_power) * second_power
    return result


def exp_of_sum(x: Expr, correction: Expr) -> tuple[Expr, Expr]:
    """Two factors of e^(x + correction), of which the second is a power of two.

    The error is less than 1 ULP, so a result that a float can hold is exact.
    """
    limit = 2 * exponent_bias(x) * _LN2
    correction = if_then_else(abs(x) < limit - 1, correction, 0)
    x = clamp(x, -limit, limit)
    total = x + correction
    half, first_power = nearest_power_of_two(total, 0.5 / _LN2)
    rest, second_power = nearest_power_of_two(fma(total, 1 / _LN2, -half))
    n, (high, low) = half + rest, split_log_of_two(x)
    r, r_lost = exact_sum(fma(n, -high, x), fma(n, -low, correction))
    linear, lost = exact_sum(const(1, x.dtype), r)
    series = polynomial(r, coefficients.EXPM1[x.dtype.name])
    return (linear + fma(r * r, series, fma(r_lost, linear, lost))) * first_power, second_power


def sigmoid(x: Expr) -> Expr:
    # 1 / (1 + e^-x), scaled down above and below so that e^-x stays finite for as long as the
    # result is nonzero. At the lower limit the power is infinite, which gives 0 with no underflow.
    shift = mantissa_bits(x) + 3
    x = clamp(x, -(exponent_bias(x) + 1 + shift) * _LN2, shift * _LN2)
    r, power = _reduce(x, step=-1, shift=-shift)
    series = (1, *coefficients.EXP[x.dtype.name])
    one = 2.0**-shift
    decay = polynomial(r, [c * (-1) ** i for i, c in enumerate(series)])
    result: Expr = one / fma(decay, power, one)
    return result


def tanh(x: Expr) -> Expr:
    # With c = r·coth r, e^2r is (c + r) / (c - r). A short polynomial gives c, and that division
    # merges with the one in (e^2x - 1) / (e^2x + 1). Since r < c, the result never exceeds 1.
    magnitude = minimum(abs(x), 20)
    n, power = nearest_power_of_two(magnitude, 2 / _LN2, shift=-1)
    r = fma(n, -_LN2 / 2, magnitude)  # one step will do: tanh flattens faster than the error grows
    c = polynomial(r * r, (1, *coefficients.COTH[x.dtype.name]))
    growth, total = power - 0.5, c + r
    return with_sign_of(x, fma(growth, total, r) / fma(growth, total, c))


def expm1(x: Expr) -> Expr:
    return _identity_near_zero(x, 4 * _quarter_expm1(x))


def sinh(x: Expr) -> Expr:
    quarter = _quarter_expm1(abs(x))
    magnitude = fma(quarter / (quarter + 0.25), 0.5, quarter + quarter)
    return _identity_near_zero(x, with_sign_of(x, magnitude))


def cosh(x: Expr) -> Expr:
    fraction, power = _quarter_exp(abs(x))
    quarter = fma(fraction, power, power)
    return fma(quarter, 2, 0.125 / quarter)


def _reduce(x: Expr, step: int = 1, shift: int = 0) -> tuple[Expr, Expr]:
    """r and 2^(n + shift), where x = n·step·ln 2 + r and r is as small as can be."""
    n, power = nearest_power_of_two(x, 1 / (step * _LN2), shift)
    high, low = split_log_of_two(x)
    return fma(n, -step * low, fma(n, -step * high, x)), power


def _expm1_near_zero(r: Expr) -> Expr:
    return fma(r * r, polynomial(r, coefficients.EXPM1[r.dtype.name]), r)


def _quarter_exp(x: Expr) -> tuple[Expr, Expr]:
    """f and p with e^x / 4 = (1 + f)·p, which is finite even where sinh and cosh overflow.

    x is cut off below where e^x vanishes beside 1.
    """
    x = clamp(x, -(mantissa_bits(x) + 3) * _LN2, (exponent_bias(x) + 2.25) * _LN2)
    r, power = _reduce(x, shift=-2)
    return _expm1_near_zero(r), power


def _quarter_expm1(x: Expr) -> Expr:
    fraction, power = _quarter_exp(x)
    return fma(fraction, power, power - 0.25)


def _identity_near_zero(x: Expr, elsewhere: Expr) -> Expr:
    """Keeps the sign of zero, and the bits that a quarter of a subnormal would lose."""
    return if_then_else(abs(x) < 2.0 ** -(mantissa_bits(x) + 2), x, elsewhere)
