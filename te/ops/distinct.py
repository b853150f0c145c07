"""The distinct elements of a tensor, or its distinct slices."""

from typing import Any

import te
from te.dtypes import INT64
from te.expr import Expr, Size
from te.ops.lines import Lines, flat_unless
from te.ops.options import check_count
from te.ops.orders import order_in_rows, order_of_rows, ranks_of
from te.ops.scans import cumsum
from te.ops.selection import positions, slices_at
from te.ops.shapes import reshape
from te.tensor import Tensor


def unique(
    x: Tensor, axis: int | None = None, *, sorted: bool = True, capacity: Size | None = None
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """The distinct elements, or slices along `axis`: `(values, first, inverse, counts, count)`.

    The values ascend, or come in the order of their first appearance unless `sorted`. All NaNs are
    one value, and so are both zeros. `first` is where each first appears, `counts` how often, and
    the vector `inverse` says which of them each element or slice of `x` is. `capacity` and `count`
    are as in `compress`. All but the values are int64.
    """
    x, along = flat_unless("unique", x, axis)
    length = x.shape[along]
    capacity = length if capacity is None else capacity
    check_count("unique", "capacity", capacity)
    slices = ranks_of(Lines.of("unique", x, along).matrix.T)
    order = _order(reshape(slices, length)) if slices.shape[1] == 1 else order_of_rows(slices)
    k = te.reduce_axis(slices.shape[1], "k")

    def is_new(i: Expr) -> Any:
        before = order[te.maximum(i - 1, 0)]
        return (i == 0) | te.max(slices[order[i], k] != slices[before, k], k)

    news = te.compute(length, is_new, "is_new")
    starts, count = positions(news, length)

    def padded(size: Size, function: Any, name: str, padding: Size = 0) -> Any:
        def element(g: Expr) -> Expr:
            return te.if_then_else((g < length) & (g < count[()]), function(g), padding)

        return te.compute(size, element, name)

    groups = _placed(cumsum(news) - 1, order)
    chosen = te.compute(length, lambda g: g, "group")
    if not sorted:
        chosen = _order(ranks_of(padded(length, lambda g: order[starts[g]], "first", length)))
        renamed = _placed(te.compute(length, lambda g: g, "group"), chosen)
        groups = te.compute(length, lambda i, old=groups: renamed[old[i]], "inverse")

    def run_length(g: Expr) -> Any:
        stop = te.if_then_else(chosen[g] + 1 < count[()], starts[chosen[g] + 1], length)
        return stop.astype(INT64) - starts[chosen[g]]

    first = padded(capacity, lambda g: order[starts[chosen[g]]], "first")
    values = slices_at(x, along, first, count)
    return values, first, groups, padded(capacity, run_length, "counts"), count


def _order(ranks: Tensor) -> Tensor:
    return reshape(order_in_rows("unique", reshape(ranks, (1, *ranks.shape))), ranks.shape)


def _placed(values: Tensor, places: Tensor) -> Tensor:
    """The vector with `values[i]` at `places[i]`, for a permutation `places`."""
    zeros = te.compute(values.shape, lambda i: te.const(0, values.dtype), "zeros")
    placed: Tensor = te.scatter(
        zeros, values.shape, lambda i: ((places[i],), values[i]), name="placed"
    )
    return placed
