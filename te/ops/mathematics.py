"""Exponentials, trigonometry and rounding.

The rounding functions keep the type. The others turn an integer into a float, as NumPy does.
"""

from te import dtypes, functions
from te.declare import elementwise
from te.expr import Expr, Value, as_expr
from te.ops.options import check_choice
from te.ops.pointwise import Operand, binary, in_floats, unary
from te.tensor import Tensor

__all__ = [
    "acos", "acosh", "asin", "asinh", "atan", "atan2", "atanh", "ceil", "cos", "cosh", "erf",
    "erfc", "exp", "exp2", "expm1", "floor", "log", "log1p", "log2", "log10", "round", "rsqrt",
    "sin", "sinh", "sqrt", "tan", "tanh", "trunc",
]  # fmt: skip

sqrt = unary("sqrt", functions.sqrt, "The square root.")
rsqrt = unary("rsqrt", in_floats(functions.rsqrt), "`1 / sqrt(x)`.")
exp = unary("exp", functions.exp, "e to the power `x`.")
exp2 = unary("exp2", functions.exp2, "2 to the power `x`.")
expm1 = unary("expm1", functions.expm1, "`exp(x) - 1`, accurate near 0 too.")
log = unary("log", functions.log, "The natural logarithm.")
log2 = unary("log2", functions.log2, "The logarithm to base 2.")
log10 = unary("log10", functions.log10, "The logarithm to base 10.")
log1p = unary("log1p", functions.log1p, "`log(1 + x)`, accurate near 0 too.")
erf = unary("erf", functions.erf, "The error function.")
erfc = unary("erfc", functions.erfc, "`1 - erf(x)`, accurate for large `x` too.")

sin = unary("sin", functions.sin, "The sine of `x` radians.")
cos = unary("cos", functions.cos, "The cosine of `x` radians.")
tan = unary("tan", functions.tan, "The tangent of `x` radians.")
asin = unary("asin", functions.asin, "The inverse sine, from -π/2 to π/2.")
acos = unary("acos", functions.acos, "The inverse cosine, from 0 to π.")
atan = unary("atan", functions.atan, "The inverse tangent, from -π/2 to π/2.")
atan2 = binary("atan2", functions.atan2, "The angle of the point (x=`b`, y=`a`), from -π to π.")

sinh = unary("sinh", functions.sinh, "The hyperbolic sine.")
cosh = unary("cosh", functions.cosh, "The hyperbolic cosine.")
tanh = unary("tanh", functions.tanh, "The hyperbolic tangent.")
asinh = unary("asinh", functions.asinh, "The inverse hyperbolic sine.")
acosh = unary("acosh", functions.acosh, "The inverse hyperbolic cosine, which is NaN below 1.")
atanh = unary("atanh", functions.atanh, "The inverse hyperbolic tangent, which is NaN beyond ±1.")

floor = unary("floor", functions.floor, "`x` rounded down to a whole number.")
ceil = unary("ceil", functions.ceil, "`x` rounded up to a whole number.")
trunc = unary("trunc", functions.trunc, "`x` rounded toward zero to a whole number.")


def round(x: Operand, /, *, ties: str = "even") -> Tensor:
    """The nearest whole number. `ties` is `"even"` (2.5 gives 2) or `"away"` from zero (3)."""
    check_choice("round", "ties", ties, ("even", "away"))
    return elementwise(functions.round if ties == "even" else round_away, x, name="round")


def round_away(value: Value) -> Expr:
    """The nearest whole number, with ties away from zero."""
    x = as_expr(value)
    if not dtypes.is_float(x.dtype):
        return x
    fraction = x - functions.trunc(x)  # exact, whereas adding 0.5 may round up to a whole number
    return functions.if_then_else(abs(fraction) == 0.5, x + fraction, functions.round(x))
