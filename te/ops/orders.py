"""The stable order of keys, as the int64 positions that would sort them."""

import math
from collections.abc import Callable
from typing import Any

import te
from te import dtypes
from te.body import Array, Body
from te.dtypes import INT32, INT64, UINT32, UINT64
from te.expr import Expr, Size
from te.ops import keys
from te.ops.common import clamp
from te.ops.key_sorts import sort_rows
from te.ops.views import required
from te.tensor import Tensor

_WORD = 32  # bits of a key, and of a position, that are sorted together
_PRUNED = 8  # keys for each that is wanted, from which two short sorts beat a long one
_SHORT = 96  # and the fewest keys for that
_MOST_CANDIDATES = 512  # that a network sorts

KeyAt = Callable[[Expr, Expr], Expr]


def ranks_of(x: Tensor, descending: bool = False) -> Tensor:
    return te.elementwise(lambda value: keys.rank(value, descending), x, name="keys")


def order_in_rows(name: str, ranks: Tensor) -> Tensor:
    """The order of each row of a matrix. A position rides in the low bits of its key."""
    shape, bits = ranks.shape, 8 * ranks.dtype.itemsize
    if bits > _WORD:
        by_low = order_in_rows(name, ranks.astype(UINT32))
        high = te.compute(shape, lambda r, i: (ranks[r, by_low[r, i]] >> _WORD).astype(UINT32))
        moves = order_in_rows(name, high)
        order: Tensor = te.compute(shape, lambda r, i: by_low[r, moves[r, i]], "order")
        return order
    fits = required(shape[1] < 2**_WORD, f"{name}: an axis of {shape[1]} elements is too long")
    tagged = fits(shape, lambda r, i: _tagged(ranks[r, i], i, ranks.dims[1].hi), "keys")
    return _sorted_places(tagged, bits)


def first_in_rows(name: str, key_at: KeyAt, shape: tuple[Size, int], k: int) -> Tensor:
    """At least the first `k` of each row's order, for keys of up to 32 bits, with no branches.

    They lie in the `k` blocks whose lowest keys come first, or after the last whole block.
    """
    rows, length = shape
    if length < max(_PRUNED * k, _SHORT):
        return order_in_rows(name, te.compute(shape, key_at, "keys"))
    size = 1 << int(math.log2(min(math.sqrt(length / k), _MOST_CANDIDATES / (k + 1))))
    whole, j = length // size, te.reduce_axis(size, "j")
    lowest = te.compute((rows, whole), lambda r, b: te.min(key_at(r, b * size + j), j), "lowest")
    blocks = first_in_rows(name, lambda r, b: lowest[r, b], (rows, whole), k)
    end = -(-length // size) * size

    def candidate(row: Expr, i: Expr) -> Expr:
        block = te.if_then_else(i // size < k, blocks[row, i // size].astype(INT32), whole)
        place = block * size + (i % size).astype(INT32)
        key = key_at(row, clamp(place, 0, length - 1))
        return _tagged(
            te.if_then_else(place < length, key, dtypes.limits(key.dtype)[1]), place, end
        )

    tagged = te.compute((rows, k * size + end - whole * size), candidate, "candidates")
    return _sorted_places(tagged, 8 * lowest.dtype.itemsize, is_in_place_order=False)


def first_of_long_keys(name: str, key_at: KeyAt, shape: tuple[Size, int], k: int) -> Tensor:
    """The same for keys of 64 bits: their upper halves give an order, which insertion mends."""
    rows, length = shape

    def upper_at(row: Expr, i: Expr) -> Any:
        return (key_at(row, i) >> _WORD).astype(UINT32)

    rough = first_in_rows(name, upper_at, shape, k)

    def body(p: Body, row: Expr) -> Any:
        held, places = p.array((k,), UINT64, name="keys"), p.array((k,), INT64, name="places")
        hole = p.variable(0, INT64, name="hole")

        def insert(place: Expr, start: Size) -> None:
            key, hole.value = p.variable(key_at(row, place), name="key").value, start
            with p.loop_while(lambda: (hole.value > 0) & (held[hole.value - 1] > key)):
                held[hole.value], places[hole.value] = held[hole.value - 1], places[hole.value - 1]
                hole.value -= 1
            held[hole.value], places[hole.value] = key, place

        with p.range(k, name="i") as i:
            insert(rough[row, i], i)
        # Only the later keys that tie with the last one in their upper half have been passed over.
        last = rough[row, k - 1]
        tie = p.variable(upper_at(row, last), name="tie").value
        with (
            p.range(last + 1, length, name="i") as i,
            p.when(upper_at(row, i) == tie),
            p.when(key_at(row, i) < held[k - 1]),
        ):
            insert(i, k - 1)
        return places

    first: Tensor = te.program((rows,), body, name=name)
    return first


def _tagged(key: Expr, place: Expr, places: int) -> Expr:
    bits = 8 * key.dtype.itemsize
    packed = UINT32 if bits < _WORD and places <= 2 ** (_WORD - bits) else UINT64
    tagged: Expr = (key.astype(packed) << 8 * packed.itemsize - bits) | place.astype(packed)
    return tagged


def _sorted_places(tagged: Tensor, key_bits: int, is_in_place_order: bool = True) -> Tensor:
    low = 8 * tagged.dtype.itemsize - key_bits
    places: Tensor = (sort_rows(tagged, low * is_in_place_order) & (2**low - 1)).astype(INT64)
    return places


def order_of_rows(ranks: Tensor) -> Tensor:
    """The lexicographic order of the rows of a matrix, by merging ever longer runs."""
    count, width = ranks.shape

    def body(p: Body) -> Any:
        order, merged = (p.array((count,), INT64, name=name) for name in ("order", "merged"))
        run = p.variable(1, INT64, name="run")
        start, left, right, column = (
            p.variable(0, INT64, name=name) for name in ("start", "left", "right", "column")
        )

        def is_lower(a: Expr, b: Expr) -> Any:
            column.value = 0
            with p.loop_while(
                lambda: (column.value < width) & (ranks[a, column.value] == ranks[b, column.value])
            ):
                column.value += 1
            return (column.value < width) & (ranks[a, column.value] < ranks[b, column.value])

        def take(side: Array, i: Expr) -> None:
            merged[i] = order[side.value]
            side.value += 1

        with p.range(count, name="i") as i:
            order[i] = i
        with p.loop_while(lambda: run.value < count):
            start.value = 0
            with p.loop_while(lambda: start.value < count):
                middle, stop = (te.minimum(start.value + n * run.value, count) for n in (1, 2))
                left.value, right.value = start.value, middle
                with p.range(start.value, stop, name="i") as i:
                    a, b = (order[te.minimum(side.value, stop - 1)] for side in (left, right))
                    with p.when((left.value == middle) | ((right.value < stop) & is_lower(b, a))):
                        take(right, i)
                    with p.otherwise():
                        take(left, i)
                start.value = stop
            with p.range(count, name="i") as i:
                order[i] = merged[i]
            run.value *= 2
        return order

    done: Tensor = te.program((), body, name="order")
    return done
