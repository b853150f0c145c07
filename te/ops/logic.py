"""Comparisons, logic and bits."""

import operator
from collections.abc import Callable
from functools import partial

from te import functions
from te.declare import elementwise
from te.dtypes import BOOL
from te.expr import as_expr, operate
from te.node import Op
from te.ops.pointwise import Formula, Operand, binary, unary
from te.tensor import Tensor

__all__ = [
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift",
    "bitwise_xor", "equal", "greater", "greater_equal", "isfinite", "isinf", "isnan", "less",
    "less_equal", "logical_and", "logical_not", "logical_or", "logical_xor", "not_equal", "where",
]  # fmt: skip


def _comparison(
    name: str, formula: Formula, symbol: str, on_nan: str = "false"
) -> Callable[[Operand, Operand], Tensor]:
    return binary(name, formula, f"`a {symbol} b` as a bool, which is {on_nan} if either is NaN.")


def _of_truths(formula: Formula) -> Formula:
    return lambda *values: formula(*(as_expr(value).astype(BOOL) for value in values))


equal = _comparison("equal", partial(operate, Op.EQ), "==")
not_equal = _comparison("not_equal", partial(operate, Op.NE), "!=", on_nan="true")
less = _comparison("less", operator.lt, "<")
less_equal = _comparison("less_equal", operator.le, "<=")
greater = _comparison("greater", operator.gt, ">")
greater_equal = _comparison("greater_equal", operator.ge, ">=")

isnan = unary("isnan", functions.isnan, "Whether `x` is NaN.")
isinf = unary("isinf", functions.isinf, "Whether `x` is an infinity of either sign.")
isfinite = unary("isfinite", functions.isfinite, "Whether `x` is neither NaN nor infinite.")

logical_and = binary("logical_and", _of_truths(operator.and_), "Whether both are nonzero.")
logical_or = binary("logical_or", _of_truths(operator.or_), "Whether either is nonzero.")
logical_xor = binary("logical_xor", _of_truths(operator.xor), "Whether exactly one is nonzero.")
logical_not = unary("logical_not", _of_truths(operator.invert), "Whether `x` is zero.")

bitwise_and = binary("bitwise_and", operator.and_, "`a & b`, of integers or bools.")
bitwise_or = binary("bitwise_or", operator.or_, "`a | b`, of integers or bools.")
bitwise_xor = binary("bitwise_xor", operator.xor, "`a ^ b`, of integers or bools.")
bitwise_invert = unary("bitwise_invert", partial(operate, Op.NOT), "`~x`, of integers or bools.")
bitwise_left_shift = binary(
    "bitwise_left_shift",
    operator.lshift,
    "`a << b`. A count that is negative, or at least the type's width, gives 0.",
)
bitwise_right_shift = binary(
    "bitwise_right_shift",
    operator.rshift,
    "`a >> b`, keeping the sign. A count that is negative, or at least the type's width, gives 0, "
    "or -1 for a negative `a`.",
)


def where(condition: Operand, a: Operand, b: Operand) -> Tensor:
    """`a` where `condition` is nonzero, else `b`. All three broadcast."""
    return elementwise(functions.if_then_else, condition, a, b, name="where")
