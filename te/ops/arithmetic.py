"""Arithmetic and conversions, with NumPy's broadcasting and promotion."""

import functools
import operator
from collections.abc import Sequence
from typing import Any

from te import dtypes, functions
from te.declare import elementwise
from te.dtypes import BOOL, UINT8
from te.errors import DTypeError
from te.expr import Expr, Value, as_expr, power, promote
from te.functions import if_then_else
from te.ops.common import check_list, check_tensors
from te.ops.layouts import channels_first, in_layout
from te.ops.pointwise import Operand, applied, binary, per_channel, rounded_once, unary
from te.tensor import Tensor

__all__ = [
    "abs", "add", "add_n", "astype", "bias_add", "bitcast", "clip", "copy", "divide",
    "floor_divide", "fma", "fmod", "maximum", "minimum", "multiply", "negative", "pow",
    "reciprocal", "remainder", "sign", "square", "squared_difference", "stop_gradient", "subtract",
]  # fmt: skip


def _sign(value: Value) -> Expr:
    x = Expr(promote("sign", [value])[0])
    positive = if_then_else(x > 0, 1, x)
    return positive if x.dtype.kind == "u" else if_then_else(x < 0, -1, positive)


def _truncated_quotient(a: Value, b: Value) -> Any:
    x, y = map(Expr, promote("floor_divide", (a, b)))
    if dtypes.is_float(x.dtype):
        return rounded_once(lambda p, q: functions.trunc(p / q))(x, y)
    unsigned = dtypes.integer(x.dtype.itemsize, signed=False)
    top, bottom = (functions.abs(value).astype(unsigned) for value in (x, y))
    magnitude = (top // bottom).astype(x.dtype)
    return if_then_else((x ^ y) < 0, -magnitude, magnitude)


add = binary("add", operator.add, "`a + b`.")
subtract = binary("subtract", operator.sub, "`a - b`.")
multiply = binary("multiply", operator.mul, "`a * b`.")
floor_divide = binary(
    "floor_divide", operator.floordiv, "`a // b`, rounded down. An integer divided by 0 gives 0."
)
remainder = binary("remainder", operator.mod, "`a % b`, with the sign of `b`: 2 for -7 and 3.")
fmod = binary("fmod", functions.fmod, "The remainder with the sign of `a`: -1 for -7 and 3.")
pow = binary("pow", power, "`a ** b`. A negative power of an integer is truncated.")
maximum = binary("maximum", functions.maximum, "The larger operand, or NaN if either is.")
minimum = binary("minimum", functions.minimum, "The smaller operand, or NaN if either is.")
squared_difference = binary(
    "squared_difference", rounded_once(lambda a, b: (a - b) ** 2), "`(a - b) ** 2`."
)

negative = unary("negative", operator.neg, "`-x`.")
abs = unary("abs", functions.abs, "The magnitude.")
sign = unary("sign", _sign, "-1, 0 or 1 in the type of `x`, or NaN for NaN.")
square = unary("square", lambda x: x * x, "`x * x`.")
reciprocal = unary("reciprocal", lambda x: 1 / x, "`1 / x`. That of an integer is a float64.")
copy = unary("copy", as_expr, "The same values. It costs nothing unless it is an output.")
stop_gradient = unary(
    "stop_gradient", as_expr, "The same values. Nothing here takes gradients, so it is `copy`."
)


def divide(a: Operand, b: Operand, /, *, truncate: bool = False) -> Tensor:
    """`a / b`, which is a float64 for integers.

    With `truncate` the quotient is rounded toward zero and integers keep their type, as in C:
    -7 and 2 give -3. An integer divided by 0 then gives 0.
    """
    return applied("divide", _truncated_quotient if truncate else operator.truediv, a, b)


def fma(a: Operand, b: Operand, c: Operand, /) -> Tensor:
    """`a * b + c`, with one rounding on machines that have the instruction."""
    return elementwise(rounded_once(functions.fma), a, b, c, name="fma")


def clip(x: Operand, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """`minimum(maximum(x, min), max)`. A bound is a number, a tensor that broadcasts, or None."""
    raised = x if min is None else elementwise(functions.maximum, x, min, name="clip")
    if max is None:
        return elementwise(as_expr, raised, name="clip")
    return elementwise(functions.minimum, raised, max, name="clip")


def add_n(tensors: Sequence[Tensor]) -> Tensor:
    """The sum of a list of one or more tensors, which broadcast."""
    check_list("add_n", tensors)
    return elementwise(rounded_once(pairwise_sum), *tensors, name="add_n")


def pairwise_sum(*terms: Expr) -> Any:
    """The sum. Halving a long list keeps its rounding error small."""
    if len(terms) <= 8:
        return functools.reduce(operator.add, terms)
    half = len(terms) // 2
    return pairwise_sum(*terms[:half]) + pairwise_sum(*terms[half:])


def bias_add(x: Tensor, bias: Tensor, *, layout: str = "NCHW") -> Tensor:
    """`x` plus the vector `bias` along its channels: axis 1, or the last axis in `"NHWC"`."""
    image = channels_first("bias_add", x, layout)
    offset = per_channel("bias_add", bias, image, 1)
    return in_layout(elementwise(operator.add, image, offset, name="bias_add"), layout)


def astype(x: Tensor, dtype: Any) -> Tensor:
    """Convert. A float becomes an integer by truncating and saturating, and NaN becomes 0."""
    return elementwise(lambda value: as_expr(value).astype(dtype), x, name="astype")


def bitcast(x: Tensor, dtype: Any) -> Tensor:
    """The same bits, read as another type of the same size. Any byte but 0 is a true bool."""
    check_tensors("bitcast", x)
    target = dtypes.as_dtype(dtype)
    if target.itemsize != x.dtype.itemsize:
        raise DTypeError(f"bitcast: {x!r} and {target} differ in size")
    if BOOL in (x.dtype, target):
        return astype(astype(x, UINT8), target)
    return elementwise(lambda value: functions.reinterpret(value, target), x, name="bitcast")
