"""Turning formulas of elements into operators on tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias

from te import dtypes, functions
from te.declare import axes_for, elementwise
from te.errors import DeclarationError
from te.expr import Axis, Expr, Value, all_weak, as_expr, promote
from te.index import ONE
from te.ops.common import check_axis, check_tensors, result, widened
from te.tensor import Tensor

Operand: TypeAlias = "Tensor | Value"
Formula: TypeAlias = Callable[..., Any]


def unary(name: str, formula: Formula, doc: str) -> Callable[[Operand], Tensor]:
    def apply(x: Operand, /) -> Tensor:
        return elementwise(formula, x, name=name)

    apply.__name__, apply.__qualname__, apply.__doc__ = name, name, doc
    return apply


def binary(name: str, formula: Formula, doc: str) -> Callable[[Operand, Operand], Tensor]:
    def apply(a: Operand, b: Operand, /) -> Tensor:
        return elementwise(formula, a, b, name=name)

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
    check_tensors(name, x, vector)
    extent, *later = x.dims[check_axis(name, axis, x.ndim) :]
    if vector.dims != (extent,):
        raise DeclarationError(f"{name}: {vector!r} must have shape ({extent},)")
    if not later:
        return vector
    axes = axes_for([extent, *(ONE for _ in later)])
    return result(vector.name, axes, vector[Axis(axes[0])])


def check_number(name: str, option: str, value: Any) -> float:
    """`value` as a Python float, which takes the type of the tensor that it meets."""
    if not isinstance(value, Real):
        raise DeclarationError(f"{name}: {option} must be a number, but is {value!r}")
    return float(value)


def check_integer(name: str, option: str, value: Any, *, least: int) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise DeclarationError(f"{name}: {option} must be an integer >= {least}, but is {value!r}")
    return int(value)


def check_option(name: str, option: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise DeclarationError(f"{name}: {option} must be one of {choices}, but is {value!r}")
