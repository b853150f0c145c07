"""The exact remainder of a division of floats."""

from codegen.math.exact import exact_fma
from codegen.math.floats import exponent_bias, mantissa_bits, with_sign_of
from te.expr import Expr
from te.functions import floor, if_then_else


def is_long_division(x: Expr, y: Expr) -> Expr:
    """Whether the quotient is too long to be found in one step, or a product could overflow."""
    top = 2.0 ** (exponent_bias(x) - 1)
    is_long: Expr = (abs(x) > abs(y) * 2.0 ** (mantissa_bits(x) - 3)) | (abs(x) + abs(y) > top)
    return is_long


def fmod(x: Expr, y: Expr) -> Expr:
    quotient = floor(abs(x) / abs(y) + 0.375)  # right or one too large, however it was rounded
    rest = exact_fma(-quotient, abs(y), abs(x))
    return with_sign_of(x, if_then_else(rest < 0, rest + abs(y), rest))
