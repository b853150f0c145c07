"""Functions of integers."""

from te import functions
from te.dtypes import INT32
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


def dot_mixed_bytes(a: Expr, b: Expr, total: Expr) -> Expr:
    """`total` plus the products of the four unsigned bytes of `a` and the signed ones of `b`."""
    return _add_products(_unsigned_pairs(a), _signed_pairs(b), total)


def dot_signed_bytes(a: Expr, b: Expr, total: Expr) -> Expr:
    return _add_products(_signed_pairs(a), _signed_pairs(b), total)


def _add_products(a: list[Expr], b: list[Expr], total: Expr) -> Expr:
    for pairs in zip(a, b, strict=True):
        total += functions.dot_pairs(*pairs)
    return total


def _unsigned_pairs(word: Expr) -> list[Expr]:
    """The even bytes and the odd ones, as pairs of int16."""
    return [word & 0x00FF00FF, (word >> 8) & 0x00FF00FF]


def _signed_pairs(word: Expr) -> list[Expr]:
    """Each is raised by 128 and then lowered, in a way that carries nothing into the other half."""
    top_bits = const(0x80808080 - 2**32, INT32)
    signs = const(0x80008000 - 2**32, INT32)
    return [(pair + 0x7F807F80) ^ signs for pair in _unsigned_pairs(word ^ top_bits)]
