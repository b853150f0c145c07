"""Functions of scalar expressions."""

from collections.abc import Callable
from typing import Any

from te import dtypes, narrowing, node
from te.dtypes import INT32
from te.errors import DeclarationError, DTypeError
from te.expr import Expr, Value, all_weak, as_condition, as_expr, call, operate, promote
from te.node import Op

SMALL_BYTE = 64  # two products of a uint8 and an int8 up to this size add up within int16


def const(value: float, dtype: Any) -> Expr:
    """A number of exactly this type."""
    target = dtypes.as_dtype(dtype)
    try:
        return Expr(node.const(value, target))
    except OverflowError, ValueError:
        raise DeclarationError(f"{value!r} does not fit {target}") from None


def if_then_else(condition: Value, then: Value, otherwise: Value) -> Expr:
    """`then` where `condition` is nonzero, else `otherwise`. Only the chosen side's reads count."""
    a, b = promote("maximum", (then, otherwise))
    return Expr(node.select(as_condition(condition), a, b), weak=all_weak((then, otherwise)))


def all(*conditions: Value) -> Expr:
    """Whether every condition holds."""
    return Expr(node.all_of(map(as_condition, conditions)))


def any(*conditions: Value) -> Expr:
    """Whether some condition holds."""
    return Expr(node.any_of(map(as_condition, conditions)))


def maximum(a: Value, b: Value) -> Expr:
    """The larger value, or NaN if either is."""
    return operate(Op.MAX, a, b)


def minimum(a: Value, b: Value) -> Expr:
    """The smaller value, or NaN if either is."""
    return operate(Op.MIN, a, b)


def abs(x: Value) -> Expr:
    return operate(Op.ABS, x)


def isnan(x: Value) -> Expr:
    return operate(Op.NE, x, x)


def isinf(x: Value) -> Expr:
    return operate(Op.EQ, abs(x), float("inf")) if _is_float(x) else isnan(x)


def isfinite(x: Value) -> Expr:
    return operate(Op.LT, abs(x), float("inf")) if _is_float(x) else operate(Op.EQ, x, x)


def _is_float(x: Value) -> bool:
    return dtypes.is_float(as_expr(x).dtype)


def fma(a: Value, b: Value, c: Value) -> Expr:
    """`a * b + c`, with one rounding on machines that have the instruction."""
    product = operate(Op.MUL, a, b)
    unfused: Expr = product + c
    if not dtypes.is_float(product.dtype) or dtypes.is_half(unfused.dtype):
        return unfused
    args = [narrowing.cast(as_expr(x).node, unfused.dtype) for x in (a, b, c)]
    return Expr(node.make(Op.FMA, unfused.dtype, args), weak=unfused.weak)


def reinterpret(x: Expr, dtype: Any) -> Expr:
    """The same bits, read as another type of the same size."""
    return Expr(node.make(Op.BITCAST, dtypes.as_dtype(dtype), (x.node,)))


def sigmoid(x: Value) -> Expr:
    return call("sigmoid", x, like="exp")


def rsqrt(x: Value) -> Expr:
    return operate(Op.DIV, 1, sqrt(x))


def erf(x: Value) -> Expr:
    return call("erf", x, like="exp")


def erfc(x: Value) -> Expr:
    """`1 - erf(x)`, which stays accurate where it is tiny."""
    return call("erfc", x, like="exp")


def dot_pairs(a: Expr, b: Expr) -> Expr:
    """The dot product of two pairs of int16, each pair held in the halves of an int32."""
    if not a.dtype == b.dtype == INT32:
        raise DTypeError(f"dot_pairs takes two int32 values, but got {a.dtype} and {b.dtype}")
    return call("dot_pairs", a, b, like="multiply")


def atan2(y: Value, x: Value) -> Expr:
    return call("arctan2", y, x)


def fmod(a: Value, b: Value) -> Expr:
    """The remainder with the sign of `a`, as in C."""
    x, y = (Expr(arg) for arg in promote("fmod", (a, b)))
    if dtypes.is_float(x.dtype):
        return call("fmod", a, b)
    floored = x % y
    return if_then_else((floored != 0) & ((x < 0) != (y < 0)), floored - y, floored)


def _math(name: str) -> Callable[[Value], Expr]:
    return lambda x: call(name, x)


def _rounding(name: str) -> Callable[[Value], Expr]:
    return lambda x: call(name, x) if dtypes.is_float(as_expr(x).dtype) else as_expr(x)


exp, expm1, exp2 = _math("exp"), _math("expm1"), _math("exp2")
log, log1p, log2, log10 = _math("log"), _math("log1p"), _math("log2"), _math("log10")
sqrt = _math("sqrt")
sin, cos, tan = _math("sin"), _math("cos"), _math("tan")
asin, acos, atan = _math("arcsin"), _math("arccos"), _math("arctan")
sinh, cosh, tanh = _math("sinh"), _math("cosh"), _math("tanh")
asinh, acosh, atanh = _math("arcsinh"), _math("arccosh"), _math("arctanh")
floor, ceil, trunc, round = map(_rounding, ("floor", "ceil", "trunc", "rint"))
