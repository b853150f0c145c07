"""Reductions, as in NumPy. `axis` is one axis, several, or None for all of them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from te import dtypes, functions, node, reduction
from te.declare import Shape, as_dims, axes_for, elementwise
from te.dtypes import BOOL, FLOAT64
from te.errors import DeclarationError
from te.expr import Axis, Expr, Size, as_size, call
from te.index import ONE, Var, product
from te.ops.common import (
    add_up,
    check_axes,
    check_float,
    check_tensors,
    result,
    total_type,
    widened,
)
from te.ops.options import at_least, check_choice, check_positive
from te.ops.views import require
from te.tensor import Tensor
from te.text import show_shape

__all__ = [
    "all", "any", "argmax", "argmin", "logsumexp", "max", "mean", "min", "prod", "std", "sum",
    "sum_to_shape", "var", "vector_norm",
]  # fmt: skip

type Axes = int | Sequence[int] | None
type Reducer = Callable[[Expr, list[Axis]], Expr]


def sum(x: Tensor, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The sum. Integers and booleans are added in 64 bits unless `dtype` is given."""
    check_tensors("sum", x)
    wide = total_type(x.dtype, dtype)
    return reduce("sum", lambda v, k: add_up(v.astype(wide), k), x, axis, keepdims)


def prod(x: Tensor, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Tensor:
    """The product. Integers and booleans are multiplied in 64 bits unless `dtype` is given."""
    check_tensors("prod", x)
    wide = total_type(x.dtype, dtype)
    multiply = reduction.min if wide == BOOL else reduction.prod
    return reduce("prod", lambda v, k: multiply(v.astype(wide), k), x, axis, keepdims)


def mean(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The average. That of integers is a float64, and that of nothing is NaN."""
    x = _as_floats("mean", x)
    return reduce("mean", lambda v, k: average(v, k).astype(x.dtype), x, axis, keepdims)


def var(x: Tensor, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """The squared distances from the mean, summed and divided by their count less `ddof`.

    It stays accurate where the mean is large. That of integers is a float64.
    """
    return _spread("var", lambda variance: variance, x, axis, ddof, keepdims)


def std(x: Tensor, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Tensor:
    """The standard deviation: the square root of `var`."""
    return _spread("std", functions.sqrt, x, axis, ddof, keepdims)


def max(
    x: Tensor, axis: Axes = None, *, keepdims: bool = False, initial: float | None = None
) -> Tensor:
    """The largest element, or NaN if any is.

    `initial` counts as one more element. Without it, an empty axis is an error.
    """
    return _extreme("max", reduction.max, functions.maximum, x, axis, keepdims, initial)


def min(
    x: Tensor, axis: Axes = None, *, keepdims: bool = False, initial: float | None = None
) -> Tensor:
    """The smallest element, or NaN if any is.

    `initial` counts as one more element. Without it, an empty axis is an error.
    """
    return _extreme("min", reduction.min, functions.minimum, x, axis, keepdims, initial)


def argmax(x: Tensor, axis: Axes = None, *, keepdims: bool = False, ties: str = "first") -> Tensor:
    """The int64 position of the largest element or of a NaN, row-major over several axes.

    `ties` says which of equal elements wins: the `"first"` or the `"last"`.
    """
    return _position("argmax", x, axis, keepdims, ties, largest=True)


def argmin(x: Tensor, axis: Axes = None, *, keepdims: bool = False, ties: str = "first") -> Tensor:
    """The int64 position of the smallest element or of a NaN, row-major over several axes.

    `ties` says which of equal elements wins: the `"first"` or the `"last"`.
    """
    return _position("argmin", x, axis, keepdims, ties, largest=False)


def all(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element is nonzero. It is true of no elements."""
    return reduce("all", lambda v, k: reduction.min(v.astype(BOOL), k), x, axis, keepdims)


def any(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element is nonzero. It is false of no elements."""
    return reduce("any", lambda v, k: reduction.max(v.astype(BOOL), k), x, axis, keepdims)


def logsumexp(x: Tensor, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))`, without overflow."""
    check_float("logsumexp", x)

    def formula(value: Expr, axes: list[Axis]) -> Any:
        peak = reduction.max(widened(value), axes)
        total = functions.log(reduction.sum(exp_below(value, peak), axes)) + peak
        return functions.if_then_else(functions.isfinite(peak), total, peak).astype(x.dtype)

    return reduce("logsumexp", formula, x, axis, keepdims)


def vector_norm(x: Tensor, axis: Axes = None, *, keepdims: bool = False, ord: float = 2) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` for a positive `ord`, or `max(abs(x))` for infinity.

    That of integers is a float64.
    """
    x, length = _as_floats("vector_norm", x), norm_of_order("vector_norm", ord)
    return reduce("vector_norm", lambda v, k: length(v, k).astype(x.dtype), x, axis, keepdims)


def sum_to_shape(x: Tensor, shape: Shape) -> Tensor:
    """Undo a broadcast: sum over each axis along which `shape` would be repeated to fill `x`.

    The result has that shape and the type of `x`, except that booleans are counted in int64.
    """
    check_tensors("sum_to_shape", x)
    axes = axes_for(as_dims(shape, "sum_to_shape"))
    own = dict(zip(reversed(range(x.ndim)), reversed(axes), strict=False))
    kept = {a: Axis(axis) for a, axis in own.items() if axis.extent is x.dims[a]}
    if len(axes) > x.ndim or {axis.extent for a, axis in own.items() if a not in kept} - {ONE}:
        shown = show_shape(tuple(axis.extent for axis in axes))
        raise DeclarationError(f"sum_to_shape: {shown} does not broadcast to {x!r}")
    summed = {a: reduction.reduce_axis(x.shape[a], f"k{a}") for a in range(x.ndim) if a not in kept}
    element = x[*((kept | summed)[a] for a in range(x.ndim))]
    return result("sum_to_shape", axes, reduction.sum(element, list(summed.values())))


def reduce(
    name: str,
    reducer: Reducer,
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
    axes = [axis for a, axis in kept.items() if keepdims or a not in reduced]
    element = x[*(reduced[a] if a in reduced else Axis(kept[a]) for a in range(x.ndim))]
    filled = node.all_of(node.nonneg(x.dims[a] - 1) for a in reduced if needs_elements)
    requirement = require(f"{name} needs at least one element, but got {x!r}", filled)
    return result(name, axes, reducer(element, list(reduced.values())), [requirement])


def count(axes: Sequence[Axis]) -> Size:
    return as_size(product(axis.var.extent for axis in axes))


def average(value: Expr, axes: list[Axis]) -> Expr:
    """The mean of a float over `axes`, in the type that it is accumulated in."""
    quotient: Expr = reduction.sum(widened(value), axes) / count(axes)
    return quotient


def centred_squares(name: str, x: Tensor, axis: Axes) -> tuple[Tensor, Tensor]:
    """The mean, with its axes kept, and each element's squared distance from it. Both are wide.

    Squaring after centring keeps a variance exact where the mean is large.
    """
    check_axes(name, axis, x.ndim)
    centre = reduce(f"{name}_mean", average, x, axis, keepdims=True)
    return centre, elementwise(lambda v, m: (v - m) ** 2, x, centre, name=f"{name}_square")


def exp_below(value: Expr, peak: Expr) -> Expr:
    """`exp(value - peak)` for a value that is at most `peak`, in the type of a sum of them."""
    return call("exp_nonpositive", widened(value) - peak, like="exp")


def norm_of_order(name: str, order: float) -> Reducer:
    """The reducer of a vector norm, in the type that it is accumulated in."""
    check_positive(name, ord=order)
    power = float(order)

    def length(value: Expr, axes: list[Axis]) -> Any:
        magnitude = widened(value) if power == 2 else abs(widened(value))
        if power == math.inf:
            return functions.maximum(reduction.max(magnitude, axes), 0)
        return reduction.sum(magnitude**power, axes) ** (1 / power)

    return length


def _spread(
    name: str, finish: Callable[[Expr], Expr], x: Tensor, axis: Axes, ddof: int, keepdims: bool
) -> Tensor:
    x = _as_floats(name, x)
    ddof = at_least(0, name, "ddof", ddof)

    def formula(square: Expr, axes: list[Axis]) -> Any:
        freedom = functions.maximum(count(axes) - ddof, 0)
        return finish(reduction.sum(square, axes) / freedom).astype(x.dtype)

    return reduce(name, formula, centred_squares(name, x, axis)[1], axis, keepdims)


def _extreme(
    name: str,
    reducer: Reducer,
    better: Callable[[Expr, Expr], Expr],
    x: Tensor,
    axis: Axes,
    keepdims: bool,
    initial: float | None,
) -> Tensor:
    if initial is None:
        return reduce(name, reducer, x, axis, keepdims, needs_elements=True)

    def formula(value: Expr, axes: list[Axis]) -> Expr:
        return better(reducer(value, axes), functions.const(initial, value.dtype))

    return reduce(name, formula, x, axis, keepdims)


def _position(
    name: str, x: Tensor, axis: Axes, keepdims: bool, ties: str, *, largest: bool
) -> Tensor:
    check_choice(name, "ties", ties, ("first", "last"))
    find = partial(reduction.position, largest=largest, last=ties == "last")
    return reduce(name, find, x, axis, keepdims, needs_elements=True)


def _as_floats(name: str, x: Tensor) -> Tensor:
    check_tensors(name, x)
    floats: Tensor = x if dtypes.is_float(x.dtype) else x.astype(FLOAT64)
    return floats
