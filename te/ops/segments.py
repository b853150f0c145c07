"""Reductions of the rows that share an id."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import te
from te import dtypes
from te.dtypes import FLOAT32, FLOAT64, INT64, DType
from te.errors import DeclarationError
from te.expr import Expr, Size
from te.index import product
from te.ops.common import check_integers, check_tensors, position_type, widened
from te.ops.options import check_count
from te.ops.scans import CHAIN, compensated_add
from te.tensor import Tensor

__all__ = ["segment_max", "segment_mean", "segment_min", "segment_prod", "segment_sum"]


def segment_sum(x: Tensor, ids: Tensor, num_segments: Size) -> Tensor:
    """`y[s]` is the sum of the rows `x[i]` with `ids[i] == s`, or 0 if there are none.

    The shape of `ids` is the start of that of `x`, and the result is (num_segments, the rest).
    The ids need not be sorted, and those outside `range(num_segments)` are ignored.
    """
    _check("segment_sum", x, ids, num_segments)
    total: Tensor = _sums("segment_sum", x, ids, num_segments).astype(x.dtype)
    return total


def segment_mean(x: Tensor, ids: Tensor, num_segments: Size) -> Tensor:
    """The average of each segment of `segment_sum`, or 0. That of integers is a float64."""
    name = "segment_mean"
    _check(name, x, ids, num_segments)
    x = x if dtypes.is_float(x.dtype) else x.astype(FLOAT64)
    sums, counts = _sums(name, x, ids, num_segments), _counts(ids, num_segments)

    def mean(segment: Expr, *rest: Expr) -> Any:
        divisor = te.maximum(counts[segment], 1).astype(sums.dtype)
        return (sums[segment, *rest] / divisor).astype(x.dtype)

    means: Tensor = te.compute(sums.shape, mean, name)
    return means


def segment_prod(x: Tensor, ids: Tensor, num_segments: Size) -> Tensor:
    """The product of each segment of `segment_sum`, or 1."""
    _check("segment_prod", x, ids, num_segments)
    total: Tensor = _fold("segment_prod", operator.mul, 1, x, ids, num_segments).astype(x.dtype)
    return total


def segment_max(x: Tensor, ids: Tensor, num_segments: Size) -> Tensor:
    """The maximum of each segment of `segment_sum`. An empty one gives the lowest finite value."""
    return _extreme("segment_max", te.maximum, 0, x, ids, num_segments)


def segment_min(x: Tensor, ids: Tensor, num_segments: Size) -> Tensor:
    """The minimum of each segment of `segment_sum`. An empty one gives the highest finite value."""
    return _extreme("segment_min", te.minimum, 1, x, ids, num_segments)


def _check(name: str, x: Tensor, ids: Tensor, num_segments: Size) -> None:
    check_tensors(name, x, ids)
    check_count(name, "num_segments", num_segments)
    check_integers(name, "the ids", ids)
    if x.dims[: ids.ndim] != ids.dims:
        raise DeclarationError(f"{name}: the shape of {x!r} must start with that of {ids!r}")


def _extreme(
    name: str, pick: Callable[[Expr, Expr], Expr], end: int, x: Tensor, ids: Tensor, count: Size
) -> Tensor:
    """`end` says which of the type's limits is the identity of `pick`."""
    _check(name, x, ids, count)
    best = _fold(name, pick, dtypes.limits(x.dtype)[end], x, ids, count)
    if not dtypes.is_float(x.dtype):
        return best
    counts, empty = _counts(ids, count), _finite_limits(x.dtype)[end]
    filled: Tensor = te.compute(
        best.shape,
        lambda s, *rest: te.if_then_else(counts[s] > 0, best[s, *rest], empty).astype(x.dtype),
        name,
    )
    return filled


def _finite_limits(dtype: DType) -> tuple[float, float]:
    most = float(np.nextafter(*np.array([np.inf, 0], dtype)))
    return -most, most


def _counts(ids: Tensor, count: Size) -> Tensor:
    dtype = position_type(product(ids.dims))
    ones = te.compute(ids.shape, lambda *at: te.const(1, dtype), "ones")
    return _fold("counts", operator.add, 0, ones, ids, count)


def _sums(name: str, x: Tensor, ids: Tensor, count: Size) -> Tensor:
    if dtypes.accumulator(x.dtype) != FLOAT32 or product(ids.dims).hi <= CHAIN:
        return _fold(name, operator.add, 0, x, ids, count)
    zeros = _start(0, x, ids, count)
    totals: tuple[Tensor, Tensor] = te.scatter(
        (zeros, zeros),
        x.shape,
        _update(x, ids, count),
        combine=compensated_add,
        name=name,
    )
    return totals[0]


def _fold(
    name: str,
    combine: Callable[[Expr, Expr], Expr],
    start: float,
    x: Tensor,
    ids: Tensor,
    count: Size,
) -> Tensor:
    """Each segment combined in order, in the type that `x` is accumulated in."""
    update = _update(x, ids, count)
    base = _start(start, x, ids, count)
    folded: Tensor = te.scatter(base, x.shape, update, combine=combine, name=name)
    return folded


def _start(value: float, x: Tensor, ids: Tensor, count: Size) -> Tensor:
    start = te.const(value, dtypes.accumulator(x.dtype))
    filled: Tensor = te.compute((count, *x.shape[ids.ndim :]), lambda *at: start, "start")
    return filled


def _update(x: Tensor, ids: Tensor, count: Size) -> Callable[..., Any]:
    def update(*at: Expr) -> Any:
        segment = ids[at[: ids.ndim]].astype(INT64)
        return (segment, *at[ids.ndim :]), widened(x[at]), (segment >= 0) & (segment < count)

    return update
