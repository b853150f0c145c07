"""Conversions of float16 and bfloat16, which are held as uint16 bits and computed as float32."""

from te.dtypes import FLOAT32, FLOAT64, INT32, UINT16, DType, is_bfloat16, is_integer
from te.expr import Expr
from te.functions import const, if_then_else, isnan, minimum, reinterpret

# The lanes are signed because x86 compares only those in one instruction.
_EXTRA_BITS = 13  # float32 has this many more mantissa bits than float16
_EXTRA_BIAS = (127 - 15) << 23
_SIGN, _INFINITY, _QUIET_NAN, _SMALLEST_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x0400
_BFLOAT16_NAN = 0x7FC0
# The last place of 0.5 is the spacing of float16's subnormals, so its low bits count them.
_HALF_BITS = 126 << 23


def widen_half(bits: Expr, dtype: DType) -> Expr:
    """The float32 equal to the float16 or bfloat16 with these bits."""
    wide = bits.astype(INT32)
    if is_bfloat16(dtype):
        return reinterpret(wide << 16, FLOAT32)
    magnitude = wide & (_SIGN - 1)
    bias = if_then_else(magnitude < _INFINITY, const(_EXTRA_BIAS, INT32), 2 * _EXTRA_BIAS)
    normal = (magnitude << _EXTRA_BITS) + bias
    subnormal = reinterpret(reinterpret(magnitude | _HALF_BITS, FLOAT32) - 0.5, INT32)
    unsigned = if_then_else(magnitude < _SMALLEST_NORMAL, subnormal, normal)
    return reinterpret(unsigned | ((wide & _SIGN) << 16), FLOAT32)


def narrow_half(x: Expr, dtype: DType) -> Expr:
    """The bits of the float16 or bfloat16 nearest to a float32, with ties to even."""
    magnitude = reinterpret(abs(x), INT32)
    if is_bfloat16(dtype):
        unsigned = if_then_else(isnan(x), _BFLOAT16_NAN, _round_off(magnitude, 16))
    else:
        normal = minimum(_round_off(magnitude - _EXTRA_BIAS, _EXTRA_BITS), _INFINITY)
        subnormal = reinterpret(abs(x) + 0.5, INT32) - _HALF_BITS
        nan = (magnitude >> _EXTRA_BITS) & (_SIGN - 1) | _QUIET_NAN
        unsigned = if_then_else(isnan(x), nan, if_then_else(abs(x) < 2.0**-14, subnormal, normal))
    bits: Expr = (unsigned | ((reinterpret(x, INT32) >> 16) & _SIGN)).astype(UINT16)
    return bits


def round_to_odd(x: Expr) -> Expr:
    """A float64 or an integer as a float32: truncated, with a low bit set if that lost anything.

    Rounding the result to 16 bits gives the same as rounding `x` directly.
    """
    if is_integer(x.dtype):
        return _shorten(x)
    nearest = x.astype(FLOAT32)
    bits, widened = reinterpret(nearest, INT32), nearest.astype(FLOAT64)
    truncated = if_then_else(abs(widened) > abs(x), bits - 1, bits)
    return reinterpret(if_then_else(widened == x, bits, truncated | 1), FLOAT32)


def _shorten(x: Expr) -> Expr:
    """An integer, rounded to odd at between 11 and 24 bits, which a float32 holds exactly."""
    short = x
    for dropped in range(14, x.dtype.itemsize * 8 - 10, 14):
        low, limit = 2**dropped - 1, 2 ** (dropped + 10)
        odd = ((x | ((x & low) + low)) >> dropped) << dropped
        short = if_then_else((x >= limit) | (x <= -limit), odd, short)
    result: Expr = short.astype(FLOAT32)
    return result


def _round_off(bits: Expr, count: int) -> Expr:
    """`bits >> count`, rounded to nearest with ties to even."""
    rounded: Expr = (bits + (2 ** (count - 1) - 1) + ((bits >> count) & 1)) >> count
    return rounded
