"""Tensors that read another at computed places, and the sizes that describe them."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from te import node
from te.declare import Shape, as_dims, axes_for
from te.dtypes import DType
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, as_expr, as_size, from_index
from te.functions import const
from te.index import Index
from te.node import Node
from te.ops.common import result
from te.tensor import Requirement, Tensor


def declare(
    name: str,
    dims: Sequence[Index],
    element: Callable[[list[Index]], Expr],
    requirements: Iterable[Requirement] = (),
) -> Tensor:
    """The tensor of `element(place)`."""
    axes = axes_for(as_dims([as_size(extent) for extent in dims], name))
    open_ones = [needed for needed in requirements if needed.holds is not node.TRUE]
    return result(name, axes, element([axis.index for axis in axes]), open_ones)


def view(
    name: str,
    x: Tensor,
    dims: Sequence[Index],
    source: Callable[[list[Index]], Iterable[Index]],
    requirements: Iterable[Requirement] = (),
) -> Tensor:
    """The tensor of `x[source(place)]`."""
    return declare(name, dims, lambda place: read(x, source(place)), requirements)


def read(x: Tensor, place: Iterable[Index | Expr]) -> Expr:
    return x[*(from_index(i) if isinstance(i, Index) else i for i in place)]


def replaced(items: Sequence[Any], axis: int, *new: Any) -> list[Any]:
    """`items` with any number of new ones in place of that at `axis`."""
    return [*items[:axis], *new, *items[axis + 1 :]]


def require(message: str, *conditions: Node) -> Requirement:
    """Refuse now if the conditions can never hold. Otherwise each call checks them."""
    holds = node.all_of(conditions)
    if holds is node.FALSE:
        raise DeclarationError(message)
    return Requirement(holds, message)


def equal(a: Index, b: Index | int) -> Node:
    return node.all_of((node.nonneg(a - b), node.nonneg(b - a)))


def conformed(name: str, x: Tensor, dims: Sequence[Index], message: str) -> Tensor:
    """`x` with its extents written as `dims`, which they must equal."""
    if x.dims == tuple(dims):
        return x
    if x.ndim != len(dims):
        raise DeclarationError(message)
    return view(name, x, dims, list, [require(message, *map(equal, x.dims, dims, strict=False))])


def scalar(name: str, what: str, value: Any, dtype: DType) -> Expr:
    """A number, a size or a tensor of one element, as a value of `dtype`."""
    if isinstance(value, Tensor) and all(extent.value == 1 for extent in value.dims):
        value = value[(0,) * value.ndim]
    if isinstance(value, int | float):
        try:
            return const(value, dtype)
        except DeclarationError as error:
            raise DeclarationError(f"{name}: {what} {error}") from None
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.flat[0]
    if not isinstance(value, Expr | np.generic):
        raise DTypeError(f"{name}: {what} must be one number, but is {value!r}")
    converted: Expr = as_expr(value).astype(dtype)
    return converted


def required(condition: Any, message: str) -> Callable[..., Tensor]:
    """A `te.compute` that needs `condition` of the sizes: now if they are fixed, or at a call."""
    needed = require(message, as_expr(condition).node)

    def compute(shape: Shape, function: Callable[..., Expr], name: str) -> Tensor:
        axes = axes_for(as_dims(shape, name))
        return result(name, axes, function(*map(Axis, axes)), [needed])

    return compute
