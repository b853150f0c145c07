"""Indices that come from data: checking their tensors, and finding where they point."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from te import node
from te.declare import constant
from te.dtypes import INT64, UINT64
from te.errors import DeclarationError
from te.expr import Expr, as_size, from_index
from te.functions import if_then_else, minimum
from te.index import Index
from te.ops.common import check_axis, check_integers, check_tensors, clamp
from te.ops.creation import full
from te.ops.shapes import broadcast_to
from te.ops.views import require, view
from te.tensor import Tensor


def as_indices(name: str, indices: Any) -> Tensor:
    if isinstance(indices, Expr):
        indices = full((), indices)
    elif isinstance(indices, list | tuple | int | np.integer):
        indices = constant(indices, None if np.size(indices) else INT64, "indices")
    check_integers(name, "the indices", indices)
    ids: Tensor = indices
    return ids


def along(name: str, x: Tensor, indices: Tensor, axis: int) -> tuple[Tensor, int]:
    check_tensors(name, x)
    ids = as_indices(name, indices)
    if ids.ndim != x.ndim:
        raise DeclarationError(f"{name}: {ids!r} must have as many axes as {x!r}")
    return ids, check_axis(name, axis, x.ndim)


def coordinates(name: str, x: Tensor, indices: Tensor, batch_dims: int = 0) -> tuple[Tensor, int]:
    """The indices, and how many coordinates each has."""
    check_tensors(name, x)
    ids = as_indices(name, indices)
    if not 0 <= batch_dims < ids.ndim:
        raise DeclarationError(f"{name}: {ids!r} needs an axis after {batch_dims!r} batch axes")
    count = ids.dims[-1].value
    if count is None or count > x.ndim - batch_dims:
        raise DeclarationError(
            f"{name}: the last axis of {ids!r} must have a fixed extent of at most "
            f"{x.ndim - batch_dims}, to index {x!r}"
        )
    return ids, count


def within(name: str, ids: Tensor, x: Tensor, axis: int) -> Tensor:
    """`ids`, which may be no longer than `x` on the axes other than `axis`."""
    gaps = (x.dims[a] - ids.dims[a] for a in range(x.ndim) if a != axis)
    fits = require(f"{name}: {ids!r} is larger than {x!r}", *map(node.nonneg, gaps))
    return ids if fits.holds is node.TRUE else view(name, ids, ids.dims, list, [fits])


def stretched(x: Tensor, dims: Sequence[Index]) -> Tensor:
    return x if x.dims == tuple(dims) else broadcast_to(x, [as_size(extent) for extent in dims])


def position(index: Expr, extent: Index, mode: str = "raise") -> Expr:
    """Where `index` points on an axis, in one of the modes of `take`."""
    n = from_index(extent)
    if mode == "wrap":
        wrapped: Expr = index % n.astype(UINT64) if index.dtype == UINT64 else signed(index) % n
        return signed(wrapped)
    i = signed(index)
    if mode == "clip":
        return clamp(i, 0, n - 1)
    return i if index.dtype.kind == "u" else if_then_else(i < 0, i + n, i)


def signed(index: Expr) -> Expr:
    """An index as int64. One that is too large for that stays too large."""
    signed: Expr = (minimum(index, 2**63 - 1) if index.dtype == UINT64 else index).astype(INT64)
    return signed
