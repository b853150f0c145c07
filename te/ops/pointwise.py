"""Turning formulas of elements into operators on tensors."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from te import dtypes, functions
from te.declare import axes_for, elementwise
from te.expr import Axis, Expr, Value, all_weak, as_expr, promote
from te.index import ONE
from te.ops.common import check_axis, check_shape, check_tensors, result, widened
from te.tensor import Tensor

type Operand = Tensor | Value
type Formula = Callable[..., Any]


def applied(name: str, formula: Formula, *operands: Operand) -> Tensor:
    """`formula` of each element."""
    for x in operands:
        if not isinstance(x, Expr | int | float | np.generic) and getattr(x, "ndim", None) != 0:
            check_tensors(name, x)
    return elementwise(formula, *operands, name=name)


def unary(name: str, formula: Formula, doc: str) -> Callable[[Operand], Tensor]:
    def apply(x: Operand, /) -> Tensor:
        return applied(name, formula, x)

    apply.__name__, apply.__qualname__, apply.__doc__ = name, name, doc
    return apply


def binary(name: str, formula: Formula, doc: str) -> Callable[[Operand, Operand], Tensor]:
    def apply(a: Operand, b: Operand, /) -> Tensor:
        return applied(name, formula, a, b)

    apply.__name__, apply.__qualname__, apply.__doc__ = name, name, doc
    return apply


def rounded_once(formula: Formula) -> Formula:
    """`formula`, with all its steps in float32 where its operands meet in a 16-bit float."""

    def apply(*values: Value) -> Any:
        dtype = as_expr(functools.reduce(functions.maximum, values)).dtype
        if not dtypes.is_half(dtype):
            return formula(*values)
        wide = (x if all_weak([x]) else widened(as_expr(x).astype(dtype)) for x in values)
        return formula(*wide).astype(dtype)

    return apply


def in_floats(formula: Formula) -> Formula:
    """`formula` of one value, rounded once. An integer first becomes a float, as for `exp`."""
    return lambda value: rounded_once(formula)(Expr(promote("exp", [value])[0]))


def per_channel(name: str, vector: Tensor, x: Tensor, axis: int) -> Tensor:
    """`vector`, which has a value for each index of `axis`, shaped to broadcast against `x`."""
    check_tensors(name, x)
    extent, *later = x.dims[check_axis(name, axis, x.ndim) :]
    check_shape(name, vector, extent)
    if not later:
        return vector
    axes = axes_for([extent, *(ONE for _ in later)])
    return result(vector.name, axes, vector[Axis(axes[0])])
