"""Reading and writing at indices that come from data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from te import dtypes, functions, node
from te.declare import as_dims, broadcast_dims, constant
from te.dtypes import INT64, UINT64
from te.errors import DeclarationError, DTypeError
from te.expr import Expr, Size, as_index, as_size, from_index
from te.functions import if_then_else, maximum, minimum
from te.index import ONE, Index
from te.ops.common import check_axis, check_tensors
from te.ops.creation import full
from te.ops.shapes import broadcast_to, reshape
from te.ops.slicing import strided_slice
from te.ops.views import check_choice, conformed, declare, read, replaced, require, scalar
from te.tensor import Tensor

__all__ = ["gather_nd", "one_hot", "take", "take_along_axis"]

_MODES = ("raise", "wrap", "clip", "fill")


def take(
    x: Tensor, indices: Any, axis: int | None = None, *, mode: str = "raise", fill_value: Any = 0
) -> Tensor:
    """The slices of `x` at `indices`, whose axes replace `axis`. By default `x` is flattened.

    `indices` is a tensor of integers, a list, or one integer or size. On an axis of extent `n`:

    | `mode` | An index from `-n` to -1 | Any other outside the axis |
    |---|---|---|
    | `"raise"` | counts from the end | makes the call raise `BoundsError` |
    | `"fill"` | counts from the end | gives `fill_value` |
    | `"wrap"` | counts from the end | is taken modulo `n` |
    | `"clip"` | is 0 | is 0 or `n - 1` |
    """
    check_tensors("take", x)
    x, axis = (reshape(x, -1), 0) if axis is None else (x, check_axis("take", axis, x.ndim))
    if as_index(indices) is not None and mode == "raise":
        return strided_slice(x, [indices], [None], axes=[axis], shrink_axis_mask=1)
    ids = _as_indices("take", indices)

    def element(place: list[Index]) -> Expr:
        after = axis + ids.ndim
        source = replaced([*place[:axis], None, *place[after:]], axis, read(ids, place[axis:after]))
        return _gathered("take", x, source, mode, fill_value)

    return declare("take", replaced(x.dims, axis, *ids.dims), element)


def take_along_axis(
    x: Tensor,
    indices: Tensor,
    axis: int = -1,
    *,
    mode: str = "raise",
    fill_value: Any = 0,
    broadcast: bool = True,
) -> Tensor:
    """`y[..., j, ...] = x[..., indices[..., j, ...], ...]`, with the modes of `take`.

    The other axes of the two broadcast. Without `broadcast` the result has the shape of `indices`,
    which may be shorter than `x` on those axes.
    """
    name = "take_along_axis"
    ids, axis = _along(name, x, indices, axis)
    if broadcast:
        others = broadcast_dims(name, [tuple(replaced(t.dims, axis, ONE)) for t in (x, ids)])
        x, ids = (_stretched(t, replaced(others, axis, t.dims[axis])) for t in (x, ids))
    needs = require(
        f"{name}: {ids!r} is larger than {x!r}",
        *(node.nonneg(x.dims[a] - ids.dims[a]) for a in range(x.ndim) if a != axis),
    )

    def element(place: list[Index]) -> Expr:
        return _gathered(name, x, replaced(place, axis, read(ids, place)), mode, fill_value)

    return declare(name, ids.dims, element, [needs])


def gather_nd(
    x: Tensor, indices: Tensor, *, batch_dims: int = 0, mode: str = "raise", fill_value: Any = 0
) -> Tensor:
    """The slices of `x` at the coordinates along the last axis of `indices`.

    The two share their first `batch_dims` axes, and `m` coordinates index the next `m` of `x`. The
    result's shape is `indices.shape[:-1] + x.shape[batch_dims + m:]`. The modes are as in `take`.
    """
    ids, count = _coordinates("gather_nd", x, indices, batch_dims)
    message = f"gather_nd: {x!r} and {ids!r} must agree on their first {batch_dims} axes"
    x = conformed("gather_nd", x, ids.dims[:batch_dims] + x.dims[batch_dims:], message)

    def element(place: list[Index]) -> Expr:
        lead, rest = place[: ids.ndim - 1], place[ids.ndim - 1 :]
        found = [read(ids, [*lead, Index.of(k)]) for k in range(count)]
        return _gathered("gather_nd", x, [*place[:batch_dims], *found, *rest], mode, fill_value)

    return declare("gather_nd", ids.dims[:-1] + x.dims[batch_dims + count :], element)


def one_hot(
    indices: Tensor,
    depth: Size,
    *,
    on_value: Any = 1,
    off_value: Any = 0,
    axis: int = -1,
    dtype: Any = "float32",
) -> Tensor:
    """A new axis of extent `depth`, with `on_value` at each index and `off_value` elsewhere.

    An index that is negative or too large leaves every cell off. The values may be 0-d tensors.
    """
    ids, target = _as_indices("one_hot", indices), dtypes.as_dtype(dtype)
    axis = check_axis("one_hot", axis, ids.ndim + 1)
    on = scalar("one_hot", "on_value", on_value, target)
    off = scalar("one_hot", "off_value", off_value, target)
    (extent,) = as_dims([depth], "one_hot")
    narrow = dtypes.INT32 if extent.hi < 2**31 else INT64

    def element(place: list[Index]) -> Expr:
        hot = minimum(maximum(_signed(read(ids, replaced(place, axis))), -1), depth)
        return if_then_else(hot.astype(narrow) == from_index(place[axis]).astype(narrow), on, off)

    return declare("one_hot", [*ids.dims[:axis], extent, *ids.dims[axis:]], element)


def _as_indices(name: str, indices: Any) -> Tensor:
    if isinstance(indices, Expr):
        indices = full((), indices)
    elif isinstance(indices, list | tuple | int | np.integer):
        indices = constant(indices, None if np.size(indices) else INT64, "indices")
    check_tensors(name, indices)
    ids: Tensor = indices
    if not dtypes.is_integer(ids.dtype):
        raise DTypeError(f"{name}: the indices must be integers, but are {ids!r}")
    return ids


def _along(name: str, x: Tensor, indices: Tensor, axis: int) -> tuple[Tensor, int]:
    check_tensors(name, x)
    ids = _as_indices(name, indices)
    if ids.ndim != x.ndim:
        raise DeclarationError(f"{name}: {ids!r} must have as many axes as {x!r}")
    return ids, check_axis(name, axis, x.ndim)


def _coordinates(name: str, x: Tensor, indices: Tensor, batch_dims: int = 0) -> tuple[Tensor, int]:
    """The indices, and how many coordinates each has."""
    check_tensors(name, x)
    ids = _as_indices(name, indices)
    if not (isinstance(batch_dims, int) and 0 <= batch_dims < ids.ndim):
        raise DeclarationError(f"{name}: {ids!r} needs an axis after {batch_dims!r} batch axes")
    count = ids.dims[-1].value
    if count is None or count > x.ndim - batch_dims:
        raise DeclarationError(
            f"{name}: the last axis of {ids!r} must have a fixed extent of at most "
            f"{x.ndim - batch_dims}, to index {x!r}"
        )
    return ids, count


def _stretched(x: Tensor, dims: Sequence[Index]) -> Tensor:
    return x if x.dims == tuple(dims) else broadcast_to(x, [as_size(extent) for extent in dims])


def _gathered(
    name: str, x: Tensor, place: Sequence[Index | Expr], mode: str, fill_value: Any
) -> Expr:
    """`x[place]`, where `mode` applies to the indices that are data."""
    check_choice(name, "mode", mode, _MODES)
    axes = zip(place, x.dims, strict=True)
    source = [i if isinstance(i, Index) else _position(i, n, mode) for i, n in axes]
    if mode != "fill":
        return read(x, source)
    inside = [
        (i >= 0) & (i < n) for i, n in zip(source, x.shape, strict=True) if isinstance(i, Expr)
    ]
    fill = scalar(name, "fill_value", fill_value, x.dtype)
    return if_then_else(functions.all(*inside), read(x, source), fill)


def _position(index: Expr, extent: Index, mode: str = "raise") -> Expr:
    n = from_index(extent)
    if mode == "wrap":
        wrapped: Expr = index % n.astype(UINT64) if index.dtype == UINT64 else _signed(index) % n
        return _signed(wrapped)
    i = _signed(index)
    if mode == "clip":
        return minimum(maximum(i, 0), n - 1)
    return i if index.dtype.kind == "u" else if_then_else(i < 0, i + n, i)


def _signed(index: Expr) -> Expr:
    """An index as int64. One that is too large for that stays too large."""
    signed: Expr = (minimum(index, 2**63 - 1) if index.dtype == UINT64 else index).astype(INT64)
    return signed
