"""Determinants."""

from typing import Any

import te
from te import dtypes
from te.errors import DeclarationError
from te.ops.common import check_float, clamp, widened
from te.tensor import Tensor

__all__ = ["det"]

_BLOCK = 16  # columns


def det(x: Tensor) -> Tensor:
    """The determinant of each square matrix in the last two axes, by elimination with pivoting."""
    check_float("det", x)
    if x.ndim < 2 or x.dims[-1] is not x.dims[-2]:
        raise DeclarationError(f"det needs square matrices, but got {x!r}")
    n, wide = x.shape[-1], dtypes.accumulator(x.dtype)

    def eliminate(p: Any, *batch: Any) -> Any:
        rows, top = p.array((n, n), wide, name="rows"), p.array((n,), wide, name="top")
        product, best = p.variable(1, wide, name="product"), p.variable(0, "int64", name="best")
        largest = p.variable(0, wide, name="largest")
        with p.range(n, name="i") as i, p.range(n, name="j") as j:
            rows[i, j] = widened(x[*batch, i, j])
        with p.range(n, name="k") as k:
            best.value, largest.value = k, abs(rows[k, k])
            with p.range(k + 1, n, name="i") as i:
                size = abs(rows[i, k])
                wins = (size > largest.value) | te.isnan(size)
                best.value = te.if_then_else(wins, i, best.value)
                largest.value = te.maximum(size, largest.value)
            chosen = clamp(best.value, 0, n - 1)
            # Columns before k are dead, but storing part of a vector would stall its next load.
            first = k // _BLOCK * _BLOCK
            # Row k is never read again, so the pivot's row goes aside and row k takes its place.
            with p.range(first, n, name="j") as j:
                top[j] = rows[chosen, j]
            with p.range(first, n, name="j") as j:
                rows[chosen, j] = rows[k, j]
            pivot = top[k]
            product.value *= te.if_then_else(chosen == k, pivot, -pivot)
            with p.range(k + 1, n, name="i") as i:
                factor = te.if_then_else(pivot == 0, 0, rows[i, k] / pivot)
                with p.range(first, n, name="j") as j:
                    rows[i, j] -= factor * top[j]
        return product.value.astype(x.dtype)

    y: Tensor = te.program(x.shape[:-2], eliminate, name="det")
    return y
