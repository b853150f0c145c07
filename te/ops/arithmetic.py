"""Elementwise operators, with NumPy's broadcasting and promotion."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from te import functions
from te.declare import elementwise
from te.expr import Expr, Value, power, promote
from te.tensor import Tensor

__all__ = [
    "abs",
    "add",
    "astype",
    "divide",
    "erf",
    "exp",
    "log",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "pow",
    "relu",
    "sigmoid",
    "softplus",
    "sqrt",
    "subtract",
    "tanh",
    "where",
]

Operand: TypeAlias = "Tensor | Value"


def _unary(name: str, function: Callable[..., Any], doc: str) -> Callable[[Operand], Tensor]:
    def apply(x: Operand, /) -> Tensor:
        return elementwise(function, x, name=name)

    apply.__name__, apply.__doc__ = name, doc
    return apply


def _binary(
    name: str, function: Callable[..., Any], doc: str
) -> Callable[[Operand, Operand], Tensor]:
    def apply(a: Operand, b: Operand, /) -> Tensor:
        return elementwise(function, a, b, name=name)

    apply.__name__, apply.__doc__ = name, doc
    return apply


def _softplus(value: Value) -> Any:
    x = Expr(promote("exp", [value])[0])  # negating an integer could wrap
    return functions.maximum(x, 0) + functions.log1p(functions.exp(-functions.abs(x)))


add = _binary("add", operator.add, "`a + b`.")
subtract = _binary("subtract", operator.sub, "`a - b`.")
multiply = _binary("multiply", operator.mul, "`a * b`.")
divide = _binary("divide", operator.truediv, "`a / b`.")
pow = _binary("pow", power, "`a ** b`.")
maximum = _binary("maximum", functions.maximum, "The larger operand, or NaN if either is.")
minimum = _binary("minimum", functions.minimum, "The smaller operand, or NaN if either is.")

negative = _unary("negative", operator.neg, "`-x`.")
abs = _unary("abs", functions.abs, "The magnitude.")
sqrt = _unary("sqrt", functions.sqrt, "The square root.")
exp = _unary("exp", functions.exp, "e to the power `x`.")
log = _unary("log", functions.log, "The natural logarithm.")
tanh = _unary("tanh", functions.tanh, "The hyperbolic tangent.")
erf = _unary("erf", functions.erf, "The error function.")
sigmoid = _unary("sigmoid", functions.sigmoid, "`1 / (1 + exp(-x))`.")
relu = _unary("relu", lambda x: functions.maximum(x, 0), "`maximum(x, 0)`.")
softplus = _unary("softplus", _softplus, "`log(1 + exp(x))`, without overflow.")


def astype(x: Tensor, dtype: Any) -> Tensor:
    """Convert. A float becomes an integer by truncating and saturating, and NaN becomes 0."""
    return elementwise(lambda value: value.astype(dtype), x, name="astype")


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    """`a` where `condition` is nonzero, else `b`."""
    return elementwise(functions.if_then_else, condition, a, b, name="where")
