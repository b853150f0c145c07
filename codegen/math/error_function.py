"""The error function and its complement."""

from codegen.math import coefficients
from codegen.math.coefficients import ERF_LIMIT, ERF_P, ERF_Q, ERFC_CENTRE, ERFC_LIMIT
from codegen.math.exact import exact_product
from codegen.math.exponentials import exp_of_sum
from codegen.math.floats import polynomial, with_sign_of
from te.dtypes import FLOAT32
from te.expr import Expr
from te.functions import fma, if_then_else, minimum

_FLOAT64_ERF_LIMIT = 6


def erf(x: Expr) -> Expr:
    return with_sign_of(x, (_short_erf if x.dtype == FLOAT32 else _long_erf)(abs(x)))


def erfc(x: Expr) -> Expr:
    tail = _tail(minimum(abs(x), ERFC_LIMIT[x.dtype.name]))
    return if_then_else(x < 0, 2 - tail, tail)


def _short_erf(x: Expr) -> Expr:
    # The fit is of the odds erf / erfc. In a plain ratio, the rounding errors of two long
    # polynomials would add up near 1; here they fade with erfc.
    x = minimum(x, ERF_LIMIT)
    inside = fma(x * x, polynomial(x, ERF_P), x)
    outside = polynomial(x, ERF_Q)  # never so far below 0 as to lower the sum
    ratio: Expr = inside / (inside + outside)
    return ratio


def _long_erf(x: Expr) -> Expr:
    x = minimum(x, _FLOAT64_ERF_LIMIT)
    near_zero = fma(x, polynomial(x * x, coefficients.SMALL_ERF[x.dtype.name]), x)
    return if_then_else(x < 1, near_zero, 1 - _tail(x))


def _tail(x: Expr) -> Expr:
    """erfc x for x >= 0, as e^-x² over a function that is nearly a straight line."""
    bend = polynomial(x / (x + ERFC_CENTRE) - 0.5, coefficients.ERFC[x.dtype.name])
    fraction, scale = exp_of_sum(*exact_product(x, -x))
    tail: Expr = fraction / (fma(x, bend + 0.5, 1) + x) * scale
    return tail
