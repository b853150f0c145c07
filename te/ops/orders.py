"""The stable order of keys, as the int64 positions that would sort them."""

from __future__ import annotations

from typing import Any

import te
from te.body import Array, Body
from te.dtypes import INT64, UINT32, UINT64
from te.expr import Expr
from te.ops import keys
from te.ops.key_sorts import sort_rows
from te.ops.views import required
from te.tensor import Tensor

_WORD = 32  # bits of a key, and of a position, that are sorted together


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
    packed = UINT32 if bits < _WORD and ranks.dims[1].hi <= 2 ** (_WORD - bits) else UINT64
    low = 8 * packed.itemsize - bits
    fits = required(shape[1] < 2**_WORD, f"{name}: an axis of {shape[1]} elements is too long")
    tagged = fits(
        shape, lambda r, i: (ranks[r, i].astype(packed) << low) | i.astype(packed), "keys"
    )
    places: Tensor = (sort_rows(tagged, low) & (2**low - 1)).astype(INT64)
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
