"""Results whose length depends on the data. They come padded to a capacity, with a count."""

from __future__ import annotations

from typing import Any

import te
from te.dtypes import BOOL, INT32, INT64
from te.errors import DeclarationError
from te.expr import Expr, Size, as_size
from te.index import minimum, product
from te.ops.common import check_tensors
from te.ops.lines import check_count, flat_unless
from te.tensor import Tensor


def compress(
    condition: Tensor, x: Tensor, axis: int | None = None, *, capacity: Size | None = None
) -> tuple[Tensor, Tensor]:
    """The slices along `axis` where the vector `condition` is nonzero, in order: `(kept, count)`.

    Without an axis, `x` is flattened. Missing conditions are false, and surplus ones are ignored.
    `kept` has `capacity` slices, by default as many as `x`, and those after the first `count` are
    zeros. `count` is a 0-d int64; if it exceeds `capacity`, the later slices were left out.
    """
    check_tensors("compress", condition)
    x, along = flat_unless("compress", x, axis)
    if condition.ndim != 1:
        raise DeclarationError(f"compress: the condition must be a vector, but is {condition!r}")
    capacity = x.shape[along] if capacity is None else capacity
    check_count("compress", "capacity", capacity)
    length = as_size(minimum(x.dims[along], condition.dims[0]))
    places, count = positions(te.compute(length, lambda i: condition[i], "condition"), capacity)

    def element(*at: Expr) -> Expr:
        source = x[*at[:along], places[at[along]], *at[along + 1 :]]
        return te.if_then_else(at[along] < count[()], source, te.const(0, x.dtype))

    return te.compute(
        (*x.shape[:along], capacity, *x.shape[along + 1 :]), element, "compress"
    ), count


def nonzero(x: Tensor, *, capacity: Size | None = None) -> tuple[Tensor, Tensor]:
    """Where `x` is nonzero, in row-major order: `(indices, count)`, both int64.

    `indices` is (axes of x, capacity), with a column for each such element and zeros after them.
    `capacity` is the size of `x` by default, and `count` is as in `compress`.
    """
    flat, _ = flat_unless("nonzero", x, None)
    capacity = flat.shape[0] if capacity is None else capacity
    check_count("nonzero", "capacity", capacity)
    places, count = positions(flat, capacity)

    def coordinate(axis: Expr, i: Expr) -> Expr:
        value = te.const(0, places.dtype)
        for a, extent in enumerate(x.shape):
            stride = as_size(product(x.dims[a + 1 :]))
            value = te.if_then_else(axis == a, places[i] // stride % extent, value)
        wide: Expr = value.astype(INT64)
        return wide

    return te.compute((x.ndim, capacity), coordinate, "nonzero"), count


def positions(mask: Tensor, capacity: Size) -> tuple[Tensor, Tensor]:
    """The first `capacity` positions where a vector is nonzero, then zeros; and their count."""
    dtype = INT32 if mask.dims[0].hi < 2**31 else INT64

    def body(p: Any) -> Any:
        places = p.array((capacity + 1,), dtype, name="places")
        count = p.variable(0, INT64, name="count")
        # Every position is written, and one that is not wanted is overwritten: there is no branch.
        with p.range(mask.shape[0], name="i") as i:
            places[te.minimum(count.value, capacity)] = i.astype(dtype)
            count.value += mask[i].astype(BOOL).astype(INT64)
        places[te.minimum(count.value, capacity)] = 0
        return places, count

    places, count = te.program((), body, name="positions")
    return te.compute(capacity, lambda i: places[i], "positions"), count
