"""Writing at indices that come from data."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from te import dtypes, node
from te.declare import checked, elementwise
from te.dtypes import BOOL, FLOAT32, INT64, DType
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, as_size, from_index
from te.functions import if_then_else, maximum, minimum
from te.index import Index, product
from te.ops.call_time import entries
from te.ops.common import check_axis, check_tensors, total_type, widened
from te.ops.creation import full, ones, zeros
from te.ops.data_indices import along, as_indices, coordinates, position, signed, stretched, within
from te.ops.options import check_choice
from te.ops.scans import CHAIN, compensated_add
from te.ops.views import conformed, declare, read, replaced, require
from te.programs import scatter
from te.tensor import Tensor

_COMBINERS = {
    None: None,
    "add": operator.add,
    "multiply": operator.mul,
    "max": maximum,
    "min": minimum,
}


def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str | None = None
) -> Tensor:
    """A copy of `x` with `updates` at the coordinates along the last axis of `indices`.

    `updates` has the shape that `gather_nd(x, indices)` has. A negative coordinate counts from the
    end, and one outside `x` raises `BoundsError`. Of several updates to one place the last wins,
    unless `reduction` merges them with the old value: `"add"`, `"multiply"`, `"max"`, `"min"` or
    `"mean"`. A mean of integers is summed in 64 bits and rounded down.
    """
    name = "scatter_nd"
    ids, count = coordinates(name, x, indices)
    dims = ids.dims[:-1] + x.dims[count:]
    _check_updates(name, x, updates)
    message = f"{name}: {updates!r} must have the shape {tuple(dims)}, for {ids!r} into {x!r}"

    def target(place: list[Index]) -> list[Index | Expr]:
        lead, rest = place[: ids.ndim - 1], place[ids.ndim - 1 :]
        found = (position(read(ids, [*lead, Index.of(k)]), x.dims[k]) for k in range(count))
        return [*found, *rest]

    updates = conformed(name, updates, dims, message)
    return _scattered(name, x, updates, target, reduction, product(ids.dims[:-1]))


def put_along_axis(
    x: Tensor,
    indices: Tensor,
    values: Tensor,
    axis: int = -1,
    *,
    reduction: str | None = None,
    broadcast: bool = True,
) -> Tensor:
    """A copy of `x` with `y[..., indices[..., j, ...], ...] = values[..., j, ...]`.

    `indices` broadcasts to `x` on the other axes, and `values` to that. Without `broadcast` the two
    have one shape, which may be shorter than `x`. Indices and `reduction` are as in `scatter_nd`.
    """
    name = "put_along_axis"
    ids, axis = along(name, x, indices, axis)
    _check_updates(name, x, values)
    if broadcast:
        ids = stretched(ids, replaced(x.dims, axis, ids.dims[axis]))
        values = stretched(values, ids.dims)
    ids = within(name, ids, x, axis)
    values = conformed(name, values, ids.dims, f"{name}: {values!r} and {ids!r} differ in shape")

    def target(place: list[Index]) -> list[Index | Expr]:
        return replaced(place, axis, position(read(ids, place), x.dims[axis]))

    return _scattered(name, x, values, target, reduction, ids.dims[axis])


def _check_updates(name: str, x: Tensor, updates: Tensor) -> None:
    check_tensors(name, x, updates)
    if updates.dtype != x.dtype:
        raise DTypeError(f"{name}: {updates!r} must have the dtype of {x!r}")


def _scattered(
    name: str,
    x: Tensor,
    updates: Tensor,
    target: Callable[[list[Index]], Sequence[Index | Expr]],
    reduction: str | None,
    most: Index,
) -> Tensor:
    """`most` is how many updates may meet in one place."""
    check_choice(name, "reduction", reduction, (*_COMBINERS, "mean"))

    def into(base: Any, combine: Any, value: Callable[[Expr], Any]) -> Any:
        def update(*axes: Axis) -> tuple[Any, Any]:
            place = target([axis.var.index for axis in axes])
            index = tuple(from_index(i) if isinstance(i, Index) else i for i in place)
            return index, value(updates[axes])

        return scatter(base, updates.shape, update, combine, name)

    def merged(how: str | None, dtype: DType) -> Tensor:
        base = x if dtype == x.dtype else x.astype(dtype)
        if how == "add" and dtype == FLOAT32 and most.hi > CHAIN:
            total: Tensor = into((base, zeros(x.shape)), compensated_add, widened)[0]
        else:
            total = into(base, _COMBINERS[how], lambda value: value.astype(dtype))
        return total

    wide = dtypes.accumulator(x.dtype) if reduction else x.dtype
    if reduction != "mean":
        y = merged(reduction, wide)
    elif x.dtype == BOOL:
        raise DTypeError(f"{name}: a mean needs numbers, but got {x!r}")
    else:
        wide = total_type(wide)
        count = into(ones(x.shape, INT64), operator.add, lambda _: 1).astype(wide)
        y = merged("add", wide) / count if dtypes.is_float(wide) else merged("add", wide) // count
    return y if y.dtype == x.dtype else y.astype(x.dtype)


def invert_permutation(x: Tensor) -> Tensor:
    """`y[x[i]] = i`. The call raises `BoundsError` unless `x` holds each of 0 to `n - 1` once."""
    name = "invert_permutation"
    x = as_indices(name, x)
    if x.ndim != 1:
        raise DeclarationError(f"{name} needs a vector, but got {x!r}")
    message = f"{name}: {x!r} is not a permutation"
    narrow = dtypes.INT32 if x.dims[0].hi < 2**31 or x.dtype.itemsize < 4 else INT64
    places = scatter(
        full(x.shape, -1, narrow), x.shape, lambda i: (x[i], i.astype(narrow)), name=name
    )
    return elementwise(lambda i: checked(i, i >= 0, message).astype(x.dtype), places, name=name)


def update_slice(
    x: Tensor,
    updates: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int = -2,
    circular: bool = False,
) -> Tensor:
    """A copy of the cache `x` in which batch entry `b` holds `updates[b]` from `starts[b]` on.

    The two differ only on `axis`, which is not the first. `starts` is zeros by default. A run that
    leaves `x` raises `BoundsError`, or with `circular` goes on from the beginning.
    """
    name = "update_slice"
    _check_updates(name, x, updates)
    axis = check_axis(name, axis, x.ndim)
    message = (
        f"{name}: {updates!r} must be like {x!r}, but no longer on axis {axis}, which is not 0"
    )
    if axis == 0 or updates.ndim != x.ndim:
        raise DeclarationError(message)
    room, length = x.dims[axis], updates.dims[axis]
    new = conformed(name, updates, replaced(x.dims, axis, length), message)
    given = zeros(x.shape[:1], INT64) if starts is None else as_indices(name, starts)
    first = conformed(
        name,
        given,
        x.dims[:1],
        f"{name}: {given!r} must have an entry for each batch entry of {x!r}",
    )

    def element(place: list[Index]) -> Expr:
        start = read(first, place[:1])
        if circular:
            offset = (from_index(place[axis]) - position(start, room, "wrap")) % as_size(room)
        else:
            fits = (start >= 0) & (signed(start) <= as_size(room - length))
            start = checked(signed(start), fits, f"{name}: a run leaves {x!r}")
            offset = from_index(place[axis]) - start
        is_new = (offset >= 0) & (offset < as_size(length))
        return if_then_else(is_new, read(new, replaced(place, axis, offset)), read(x, place))

    return declare(name, x.dims, element, [require(message, node.nonneg(room - length))])


def dims_expand(base: Tensor, values: Tensor, axes: Tensor) -> Tensor:
    """The integer vector `base` with `values[i]` at `axes[i]`, or added there if it is negative.

    It widens the operands of `dynamic_slice` from some axes to all. An axis may count from the end.
    """
    name = "dims_expand"
    check_tensors(name, base, values, axes)
    rank = len(entries(name, "base", base))
    numbers, places = entries(name, "values", values), entries(name, "axes", axes)
    if len(numbers) != len(places):
        raise DeclarationError(f"{name}: {values!r} and {axes!r} differ in length")

    def element(place: list[Index]) -> Expr:
        value: Expr = read(base, place).astype(INT64)
        for number, given in zip(numbers, places, strict=True):
            axis = position(given, base.dims[0])
            axis = checked(
                axis, (axis >= 0) & (axis < rank), f"{name}: an axis is outside {base!r}"
            )
            changed = if_then_else(number < 0, value + number, number)
            value = if_then_else(axis == from_index(place[0]), changed, value)
        return Expr(node.cast(value.node, base.dtype))

    return declare(name, base.dims, element)
