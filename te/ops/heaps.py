"""Finding the lowest few keys of each row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import te
from te import dtypes
from te.body import Body
from te.dtypes import INT64
from te.expr import Expr, Size
from te.ops import keys
from te.tensor import Tensor

_BLOCK = 32  # elements that are skipped at once


def lowest_places(
    key_at: Callable[[Any, Any], Expr], shape: tuple[Size, ...], k: Size, dtype: dtypes.DType
) -> Tensor:
    """The positions of the `k` lowest keys of each row. Blocks that hold none are not looked at."""
    rows, length = shape
    blocks, key_type = (length + _BLOCK - 1) // _BLOCK, keys.key_type(dtype)
    j = te.reduce_axis(_BLOCK, "j")
    lowest = te.compute(
        (rows, blocks),
        lambda row, b: te.min(key_at(row, b * _BLOCK + j), j, b * _BLOCK + j < length),
        name="lowest",
    )

    def body(p: Body, row: Expr) -> Any:
        # A block's lowest key is a key too, so the k-th lowest of those bounds the answer.
        heap = _Heap(p, k, te.const(dtypes.limits(key_type)[1], key_type), length)
        with p.when(k > 0):
            with p.range(blocks, name="block") as b:
                heap.offer(lowest[row, b], b)
            heap.reset()
            with (
                p.range(blocks, name="block") as b,
                p.when(heap.takes(lowest[row, b], b * _BLOCK)),
                p.range(b * _BLOCK, te.minimum(b * _BLOCK + _BLOCK, length), name="i") as i,
            ):
                heap.offer(key_at(row, i), i)
            heap.sort()
        return heap.places

    best: Tensor = te.program((rows,), body, name="top_k")
    return best


class _Heap:
    """The `size` lowest pairs of a key and a place that were offered. The root is the highest."""

    def __init__(self, p: Body, size: Size, bound: Expr, nowhere: Size):
        self.p, self.size, self.nowhere = p, size, nowhere
        self.keys = p.array((size,), bound.dtype, fill=bound, name="keys")
        self.places = p.array((size,), INT64, fill=nowhere, name="places")

    def takes(self, key: Expr, place: Expr) -> Any:
        return _precedes((key, place), self._at(0))

    def offer(self, key: Expr, place: Expr) -> None:
        with self.p.when(self.takes(key, place)):
            self._sink(key, place, self.size)

    def reset(self) -> None:
        """Forget the pairs, and take no key above the highest of them from now on."""
        bound = self.keys[0]
        with self.p.range(self.size, name="i") as i:
            self.keys[i], self.places[i] = bound, self.nowhere

    def sort(self) -> None:
        with self.p.range(1, self.size, name="done") as done:
            last = self.size - done
            key, place = self._at(last)
            self.keys[last], self.places[last] = self._at(0)
            self._sink(key, place, last)

    def _at(self, slot: Any) -> tuple[Expr, Expr]:
        return self.keys[slot], self.places[slot]

    def _sink(self, key: Expr, place: Expr, size: Size) -> None:
        """Put a pair in the place of the root, among the first `size` slots."""
        p = self.p
        hole, child = p.variable(0, INT64, name="hole"), p.variable(1, INT64, name="child")
        with p.loop_while(lambda: child.value < size):
            right = te.minimum(child.value + 1, size - 1)
            child.value += _precedes(self._at(child.value), self._at(right)).astype(INT64)
            with p.when(_precedes((key, place), self._at(child.value))):
                self.keys[hole.value], self.places[hole.value] = self._at(child.value)
                hole.value, child.value = child.value, 2 * child.value + 1
            with p.otherwise():
                child.value = size
        self.keys[hole.value], self.places[hole.value] = key, place


def _precedes(a: tuple[Expr, Expr], b: tuple[Expr, Expr]) -> Any:
    return (a[0] < b[0]) | ((a[0] == b[0]) & (a[1] < b[1]))
