"""Finding where an extreme is, by comparing integers that are no wider than they need be."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from te import dtypes, reduction
from te.dtypes import INT32, INT64
from te.expr import Axis, Expr, from_index
from te.functions import if_then_else, maximum, minimum, reinterpret
from te.index import Var, product, row_major
from te.ops.common import position_type, widened


def _merge(a: tuple[Expr, Expr], b: tuple[Expr, Expr]) -> tuple[Expr, Expr]:
    keep = (a[0] > b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
    return maximum(a[0], b[0]), if_then_else(keep, a[1], b[1])


def _identity(key: Any, place: Any) -> tuple[Any, Any]:
    return key.type(dtypes.limits(key)[0]), place.type(dtypes.limits(place)[1])


_lowest_place_of_best = reduction.comm_reducer(_merge, _identity, "best")


def position(value: Expr, axes: list[Axis], *, largest: bool = True, last: bool = False) -> Expr:
    """The first or `last` row-major position of the `largest` or smallest value, or of a NaN."""
    place = place_in([axis.var for axis in axes])
    best = _lowest_place_of_best((_key(value, largest), -place if last else place), axes)[1]
    found: Expr = (-best if last else best).astype(INT64)
    return found


def place_in(axes: Sequence[Var]) -> Expr:
    """The row-major position along `axes`."""
    extents = [axis.extent for axis in axes]
    offset = from_index(row_major((axis.index for axis in axes), extents))
    place: Expr = offset.astype(position_type(product(extents)))
    return place


def _key(value: Expr, largest: bool) -> Any:
    """An integer that is higher for a better value. Every NaN has the same key, the highest."""
    if not dtypes.is_float(value.dtype):
        wide = value.astype(INT32) if value.dtype.itemsize < 4 else value
        return wide if largest else ~wide
    x = widened(value)
    bits = dtypes.integer(x.dtype.itemsize, signed=True)
    infinity = int(np.array(np.inf, x.dtype).view(bits))
    magnitude = minimum(reinterpret(abs(x), bits), infinity + 1)
    return if_then_else(x < 0 if largest else x > 0, -magnitude, magnitude)
