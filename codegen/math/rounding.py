"""Rounding to an integer, for machines that have no instruction for it."""

from codegen.math.floats import mantissa_bits, with_sign_of
from te.expr import Expr
from te.functions import if_then_else


def rint(x: Expr) -> Expr:
    whole = 2.0 ** mantissa_bits(x)  # from here on every float is an integer, so adding it rounds
    return if_then_else(abs(x) < whole, with_sign_of(x, (abs(x) + whole) - whole), x)


def floor(x: Expr) -> Expr:
    nearest = rint(x)
    return if_then_else(nearest > x, nearest - 1, nearest)


def ceil(x: Expr) -> Expr:
    result: Expr = -floor(-x)
    return result


def trunc(x: Expr) -> Expr:
    return with_sign_of(x, floor(abs(x)))
