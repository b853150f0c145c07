"""Results whose length depends on the data. They come padded to a capacity, with a count."""

from collections.abc import Callable
from typing import Any

import te
from te.body import Body
from te.dtypes import BOOL, INT64, DType
from te.errors import DeclarationError
from te.expr import Expr, Size, Value, as_size
from te.index import minimum, product
from te.ops.common import check_tensors, position_type
from te.ops.lines import flat_unless
from te.ops.options import check_count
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
    mask = te.compute(length, lambda i: condition[i], "condition")
    if x.ndim == 1:
        return _packed(mask, lambda i: x[i], x.dtype, capacity)
    places, count = positions(mask, capacity)
    return slices_at(x, along, places, count), count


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
    return _packed(mask, lambda i: i, position_type(mask.dims[0]), capacity)


def slices_at(x: Tensor, axis: int, places: Tensor, count: Tensor) -> Tensor:
    """The slices of `x` at the first `count` of `places`, and zeros for the others."""

    def element(*at: Expr) -> Expr:
        source = x[*at[:axis], places[at[axis]], *at[axis + 1 :]]
        return te.if_then_else(at[axis] < count[()], source, te.const(0, x.dtype))

    kept: Tensor = te.compute(
        (*x.shape[:axis], *places.shape, *x.shape[axis + 1 :]), element, "kept"
    )
    return kept


def _packed(
    mask: Tensor, value_at: Callable[[Expr], Expr], dtype: DType, capacity: Size
) -> tuple[Tensor, Tensor]:
    def body(p: Body) -> Any:
        kept, count = p.array((capacity,), dtype, name="kept"), p.variable(0, INT64, name="count")

        def write(value: Value) -> None:
            with p.when((count.value >= 0) & (count.value < capacity)):
                kept[count.value] = value

        # Every value is written, and an unwanted one overwritten, so no branch is mispredicted.
        with p.range(mask.shape[0], name="i") as i:
            write(value_at(i))
            count.value += mask[i].astype(BOOL).astype(INT64)
        write(0)
        return kept, count

    packed: tuple[Tensor, Tensor] = te.program((), body, name="packed")
    return packed
