"""Reductions over any set of axes, as in NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from te import dtypes, functions, node, reduction
from te.dtypes import BOOL, FLOAT64, INT64, UINT64, DType
from te.errors import DeclarationError
from te.expr import Axis, Expr, as_size
from te.index import ONE, Var, product
from te.ops.common import check_axes, check_float, check_tensors, result, widened
from te.tensor import Requirement, Tensor

__all__ = ["argmax", "argmin", "logsumexp", "max", "mean", "min", "sum"]

Axes: TypeAlias = "int | Sequence[int] | None"


def sum(x: Tensor, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The sum. Integers and booleans are added in 64 bits unless `dtype` is given."""
    check_tensors("sum", x)
    wide = _sum_type(x.dtype) if dtype is None else dtypes.as_dtype(dtype)
    add = reduction.max if wide == BOOL else reduction.sum
    return reduce("sum", lambda v, k: add(v.astype(wide), k), x, axis, keepdims)


def mean(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The average. That of integers is a float64."""
    check_tensors("mean", x)
    dtype = x.dtype if dtypes.is_float(x.dtype) else FLOAT64
    return reduce("mean", lambda v, k: average(v.astype(dtype), k).astype(dtype), x, axis, keepdims)


def max(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element, or NaN if any is."""
    return reduce("max", reduction.max, x, axis, keepdims, needs_elements=True)


def min(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element, or NaN if any is."""
    return reduce("min", reduction.min, x, axis, keepdims, needs_elements=True)


def argmax(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The first position of the largest element or of a NaN, row-major over several axes."""
    return reduce("argmax", reduction.argmax, x, axis, keepdims, needs_elements=True)


def argmin(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The first position of the smallest element or of a NaN, row-major over several axes."""
    return reduce("argmin", reduction.argmin, x, axis, keepdims, needs_elements=True)


def logsumexp(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))`, without overflow."""
    check_float("logsumexp", x)

    def formula(value: Expr, axes: list[Axis]) -> Expr:
        peak = reduction.max(widened(value), axes)
        shift = functions.if_then_else(functions.isfinite(peak), peak, 0)
        total = reduction.sum(functions.exp(value - shift), axes)
        narrow: Expr = (functions.log(total) + shift).astype(x.dtype)
        return narrow

    return reduce("logsumexp", formula, x, axis, keepdims)


def reduce(
    name: str,
    reducer: Callable[[Expr, list[Axis]], Expr],
    x: Tensor,
    axis: Axes,
    keepdims: bool,
    *,
    needs_elements: bool = False,
) -> Tensor:
    """The tensor of `reducer(element, reduce axes)` over the axes `axis` of `x`."""
    check_tensors(name, x)
    reduced = {
        a: reduction.reduce_axis(x.shape[a], f"k{a}")
        for a in sorted(check_axes(name, axis, x.ndim))
    }
    kept = {a: Var(f"i{a}", ONE if a in reduced else x.dims[a]) for a in range(x.ndim)}
    axes = [var for a, var in kept.items() if keepdims or a not in reduced]
    element = x[*(reduced[a] if a in reduced else Axis(kept[a]) for a in range(x.ndim))]
    filled = node.all_of(node.nonneg(x.dims[a] - 1) for a in reduced if needs_elements)
    requirement = Requirement(filled, f"{name} needs at least one element, but got {x!r}")
    if filled is node.FALSE:
        raise DeclarationError(requirement.message)
    return result(name, axes, reducer(element, list(reduced.values())), [requirement])


def average(value: Expr, axes: list[Axis]) -> Expr:
    """The mean of a float over `axes`, in the type that it is accumulated in."""
    count = as_size(product(axis.var.extent for axis in axes))
    quotient: Expr = reduction.sum(widened(value), axes) / count
    return quotient


def _sum_type(dtype: DType) -> DType:
    return {"b": INT64, "i": INT64, "u": UINT64}.get(dtype.kind, dtype)
