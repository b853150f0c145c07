"""Functions of integers."""

from __future__ import annotations

from te.expr import Expr
from te.functions import const, if_then_else


def power(base: Expr, exponent: Expr) -> Expr:
    """Square and multiply, wrapping. A constant exponent folds away the steps it does not need."""
    is_signed = base.dtype.kind == "i"
    result, square = const(1, base.dtype), base
    for bit in range(8 * base.dtype.itemsize - is_signed):
        result = if_then_else((exponent & (1 << bit)) != 0, result * square, result)
        square = square * square
    if not is_signed:
        return result
    # A negative power truncates to 0, except of ±1, where only the exponent's lowest bit counts.
    return if_then_else((exponent < 0) & (abs(base) != 1), 0, result)


def dot_pairs(a: Expr, b: Expr) -> Expr:
    total: Expr = (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16)
    return total
