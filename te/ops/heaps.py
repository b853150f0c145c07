"""Binary heaps in a program's memory, for selections that need less than a sort."""

from collections.abc import Callable
from typing import Any

import te
from te import dtypes
from te.body import Array, Body
from te.dtypes import INT32, INT64
from te.expr import Expr, Size, Value
from te.ops import keys
from te.tensor import Tensor

_BLOCK = 32  # elements that are skipped at once

Pair = tuple[Expr, Expr]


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
        heap = _Lowest(p, k, te.const(dtypes.limits(key_type)[1], key_type), length)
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
    """Pairs of a key and a place. The root is the one that `is_above` all others."""

    def __init__(self, p: Body, keys: Array, places: Array):
        self.p, self.keys, self.places = p, keys, places

    def is_above(self, a: Pair, b: Pair) -> Any:
        raise NotImplementedError

    def _at(self, slot: Value) -> Pair:
        return self.keys[slot], self.places[slot]

    def _put(self, slot: Value, pair: Pair) -> None:
        self.keys[slot], self.places[slot] = pair

    def _sink(self, pair: Pair, start: Size, size: Size) -> None:
        """Put a pair in the place of the one at `start`, among the first `size` slots."""
        p = self.p
        hole = p.variable(start, INT64, name="hole")
        child = p.variable(2 * start + 1, INT64, name="child")
        with p.loop_while(lambda: child.value < size):
            right = te.minimum(child.value + 1, size - 1)
            child.value += self.is_above(self._at(right), self._at(child.value)).astype(INT64)
            with p.when(self.is_above(self._at(child.value), pair)):
                self._put(hole.value, self._at(child.value))
                hole.value, child.value = child.value, 2 * child.value + 1
            with p.otherwise():
                child.value = size
        self._put(hole.value, pair)


class _Lowest(_Heap):
    """The `size` lowest pairs that were offered. The root is the highest of them."""

    def __init__(self, p: Body, size: Size, bound: Expr, nowhere: Size):
        keys = p.array((size,), bound.dtype, fill=bound, name="keys")
        super().__init__(p, keys, p.array((size,), INT64, fill=nowhere, name="places"))
        self.size, self.nowhere = size, nowhere

    def is_above(self, a: Pair, b: Pair) -> Any:
        return (b[0] < a[0]) | ((b[0] == a[0]) & (b[1] < a[1]))

    def takes(self, key: Expr, place: Expr) -> Any:
        return self.is_above(self._at(0), (key, place))

    def offer(self, key: Expr, place: Expr) -> None:
        with self.p.when(self.takes(key, place)):
            self._sink((key, place), 0, self.size)

    def reset(self) -> None:
        """Forget the pairs, and take no key above the highest of them from now on."""
        bound = self.keys[0]
        with self.p.range(self.size, name="i") as i:
            self.keys[i], self.places[i] = bound, self.nowhere

    def sort(self) -> None:
        with self.p.range(1, self.size, name="done") as done:
            last = self.size - done
            pair = self._at(last)
            self._put(last, self._at(0))
            self._sink(pair, 0, last)


class BestFirst(_Heap):
    """Gives up the indices of scores, best first. Most are never asked for, so it beats a sort."""

    def __init__(self, p: Body, capacity: Size, dtype: dtypes.DType):
        scores = p.array((capacity,), dtype, name="heap_scores")
        super().__init__(p, scores, p.array((capacity,), INT32, name="heap_indices"))
        self.size = p.variable(0, INT64, name="heap_size")

    def is_above(self, a: Pair, b: Pair) -> Any:
        return te.any(a[0] > b[0], (a[0] == b[0]) & (a[1] < b[1]))

    def append(self, score: Expr, index: Expr) -> None:
        self._put(self.size.value, (score, index.astype(INT32)))
        self.size.value += 1

    def arrange(self) -> None:
        parents = self.size.value // 2
        with self.p.range(parents, name="step") as step:
            self._sink(self._at(parents - 1 - step), parents - 1 - step, self.size.value)

    def pop(self) -> Expr:
        best: Expr = self.places[0]
        self.size.value -= 1
        self._sink(self._at(self.size.value), 0, self.size.value)
        return best
