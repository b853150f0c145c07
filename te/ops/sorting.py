"""Sorting, and the first few elements of a sort. NaN is larger than any number."""

from typing import Any

import te
from te.expr import Expr, Size
from te.ops import bitonic, keys
from te.ops.distinct import unique
from te.ops.heaps import lowest_places
from te.ops.key_sorts import sort_rows
from te.ops.lines import Lines, index_type
from te.ops.options import check_count
from te.ops.orders import first_in_rows, first_of_long_keys, order_in_rows, ranks_of
from te.ops.views import required
from te.tensor import Tensor

__all__ = ["argsort", "sort", "top_k", "unique"]

_FEW = 16  # a heap beats a whole sort up to one element in this many
_MOST_PRUNED = 112  # wanted elements, whose blocks are few enough for a network


def sort(x: Tensor, axis: int | None = -1, *, descending: bool = False) -> Tensor:
    """The elements in order along `axis`, or all of them for `axis=None`.

    NaN counts as the largest value. -0.0 comes before 0.0, or after it if `descending`.
    """
    lines = Lines.of("sort", x, axis)
    done = sort_rows(
        te.elementwise(lambda v: keys.encode(v, descending), lines.matrix, name="keys")
    )
    values = te.elementwise(lambda key: keys.decode(key, x.dtype, descending), done, name="sort")
    return lines.restore(values)


def argsort(
    x: Tensor, axis: int | None = -1, *, descending: bool = False, dtype: Any = "int64"
) -> Tensor:
    """The positions that would sort `x` along `axis`, which has fewer than 2³² elements.

    It is stable in both directions: equal values keep their order, and -0.0 equals 0.0. NaN counts
    as the largest value. `axis=None` flattens `x`, and `dtype` is int32 or int64.
    """
    lines = Lines.of("argsort", x, axis)
    target = index_type("argsort", dtype, lines.matrix.shape[1])
    return lines.restore(
        order_in_rows("argsort", ranks_of(lines.matrix, descending)).astype(target)
    )


def top_k(
    x: Tensor, k: Size, axis: int = -1, *, largest: bool = True, dtype: Any = "int64"
) -> tuple[Tensor, Tensor]:
    """The `k` largest elements along `axis`, or the smallest: `(values, positions)`, best first.

    They are the first `k` of `argsort`, so a tie goes to the lower position and NaN is the largest.
    `k` may be a run-time size. `dtype` is that of the positions.
    """
    lines = Lines.of("top_k", x, axis)
    rows, length = lines.matrix.shape
    check_count("top_k", "k", k)
    target = index_type("top_k", dtype, length)
    fits = required(k <= length, f"top_k: k is {k}, which is more than axis {axis} of {x!r} has")
    best = _first(lines.matrix, k, largest)
    places = fits((rows, k), lambda row, i: best[row, i].astype(target), "top_k_positions")
    values = te.compute((rows, k), lambda row, i: lines.matrix[row, places[row, i]], "top_k")
    return lines.restore(values), lines.restore(places)


def _first(x: Tensor, k: Size, descending: bool) -> Tensor:
    """At least the first `k` positions of the order of each row."""
    rows, length = x.shape

    # Each use has a formula of its own, so that the keys are never stored.
    def key_at(row: Expr, i: Expr) -> Expr:
        return keys.rank(x[row, i], descending)

    if isinstance(k, int) and k == 1:
        i = te.reduce_axis(length, "i")
        best: Tensor = te.compute(
            (rows, 1),
            lambda row, _: te.argmax(x[row, i], i) if descending else te.argmin(key_at(row, i), i),
            "best",
        )
        return best
    if isinstance(k, int) and isinstance(length, int) and k > 0:
        is_wide = x.dims[0].hi >= bitonic.LANES
        if is_wide and k <= min(_MOST_PRUNED, length) and length < 2**30:
            first = first_in_rows if x.dtype.itemsize <= 4 else first_of_long_keys
            return first("top_k", key_at, (rows, length), k)
        if k * _FEW > length:
            return order_in_rows("top_k", ranks_of(x, descending))
    return lowest_places(key_at, x.shape, k, x.dtype)
