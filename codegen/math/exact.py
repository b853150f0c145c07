"""Arithmetic that keeps what its rounding loses."""

from codegen.math.floats import bits_of, mantissa_bits
from te import node
from te.expr import Expr
from te.functions import reinterpret
from te.node import Op


def exact_fma(a: Expr, b: Expr, c: Expr) -> Expr:
    """`a * b + c` with an unrounded product on every machine, which `fma` does not promise."""
    return Expr(node.make(Op.CALL, a.dtype, (a.node, b.node, c.node), "exact_fma"))


def exact_product(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The rounded product, and what it lacks."""
    product = a * b
    return product, exact_fma(a, b, -product)


def exact_sum(large: Expr, small: Expr) -> tuple[Expr, Expr]:
    """The rounded sum, and what it lacks. `large` is 0, or has the larger exponent."""
    total = large + small
    return total, small - (total - large)


def emulated_fma(a: Expr, b: Expr, c: Expr) -> Expr:
    """`exact_fma` by Dekker's product. It rounds once where the terms cancel, and else twice."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total: Expr = (product + c) + lost
    return total


def _halves(x: Expr) -> tuple[Expr, Expr]:
    """Two floats that add up to `x`, so short that their products are exact."""
    dropped = mantissa_bits(x) // 2 + 1
    high = reinterpret((bits_of(x) + 2 ** (dropped - 1)) >> dropped << dropped, x.dtype)
    return high, x - high
