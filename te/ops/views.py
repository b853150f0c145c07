"""Tensors that read another at computed places, and the sizes that describe them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from te import node
from te.declare import as_dims, axes_for
from te.dtypes import DType
from te.errors import DeclarationError, DTypeError
from te.expr import Expr, as_expr, as_index, as_size, from_index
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
    return view(name, x, dims, list, [require(message, *map(equal, x.dims, dims))])


def integer(name: str, what: str, value: Any) -> Index:
    """An integer or a run-time size."""
    index = as_index(value)
    if index is None or not index.is_size:
        raise DeclarationError(f"{name}: {what} takes integers and sizes, but got {value!r}")
    return index


def integers(name: str, what: str, values: Any) -> list[Index]:
    """One integer or run-time size, or a sequence of them."""
    return [integer(name, what, value) for value in listed(values)]


def positive(name: str, what: str, value: Any) -> int:
    if not (count := integer(name, what, value).value) or count < 1:
        raise DeclarationError(f"{name}: {what} must be a positive integer, but is {value!r}")
    return count


def listed(values: Any) -> list[Any]:
    if isinstance(values, np.ndarray):
        values = values.tolist()
    return list(values) if isinstance(values, list | tuple | range) else [values]


def pairs(name: str, what: str, values: Any, count: int) -> list[tuple[Index, Index]]:
    """(before, after) for `count` axes, from one number, one pair, or a pair for each axis."""
    given = listed(values)
    is_nested = any(isinstance(item, list | tuple | np.ndarray) for item in given)
    rows = [integers(name, what, row) for row in (given if is_nested or not given else [given])]
    if len(rows) not in (1, count) or any(len(row) not in (1, 2) for row in rows):
        raise DeclarationError(
            f"{name}: {what} must be a number, a pair, or {count} pairs, but is {values!r}"
        )
    return [(row[0], row[-1]) for row in (rows if len(rows) == count else rows * count)]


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


def check_choice(name: str, what: str, value: Any, choices: Iterable[Any]) -> None:
    if value not in (known := tuple(choices)):
        raise DeclarationError(f"{name}: {what} must be one of {known}, but is {value!r}")
