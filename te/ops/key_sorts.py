"""Sorts the rows of a matrix of unsigned keys: by a network across rows, or by radix along each."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import te
from te import dtypes
from te.body import Array, Body
from te.dtypes import INT32, INT64, UINT32
from te.expr import Expr, Size
from te.tensor import Tensor

_GROUP = 8  # keys that one step of the network sorts in registers
_SORT_OF_GROUP = (
    *((0, 1), (2, 3), (4, 5), (6, 7), (0, 2), (1, 3), (4, 6), (5, 7), (1, 2), (5, 6)),
    *((0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6)),
)  # Batcher's
SIDE_BY_SIDE = 16  # rows that share a step
_SHORT = 32  # up to this length, comparing is quicker than counting digits even in a lone row
_NETWORK = {1: 256, 2: 2048, 4: 4096, 8: 1024}  # the longest rows that it suits, by bytes of a key
_LONG = 2**14  # from this length on, fewer passes are worth larger tables


def sort_rows(keys: Tensor, sorted_bits: int = 0) -> Tensor:
    """Each row in ascending order. It is already in the order of its lowest `sorted_bits` bits."""
    rows, length = keys.dims
    if length.hi <= 1:
        return keys
    is_wide = rows.hi >= SIDE_BY_SIDE and length.hi <= _NETWORK[keys.dtype.itemsize]
    if length.value is not None and (length.value <= _SHORT or is_wide):
        return _by_network(keys, length.value, int(min(max(rows.hi, 1), SIDE_BY_SIDE)))
    if rows.value == 1 and length.lo >= 2 * _LONG and keys.dtype.itemsize >= 4:
        return _by_halves(keys, sorted_bits)
    return _by_radix(keys, sorted_bits)


def _padded(keys: Tensor, row: Any, i: Any) -> Expr:
    """An element of `keys`, which is padded with the highest key."""
    return te.if_then_else(
        (row < keys.shape[0]) & (i < keys.shape[1]), keys[row, i], _highest(keys)
    )


def _highest(keys: Tensor) -> Expr:
    return te.const(dtypes.limits(keys.dtype)[1], keys.dtype)


def _by_network(keys: Tensor, length: int, lanes: int) -> Tensor:
    """Each lane of a vector is another row, so there are no shuffles and no branches."""
    rows = keys.shape[0]
    bundles = (rows + lanes - 1) // lanes
    steps = te.constant(network(length), name="network")

    def body(p: Body, bundle: Expr) -> Any:
        work = p.array((length + 1, lanes), keys.dtype, fill=_highest(keys), name="work")
        # Neighbouring columns are read together, which lets shuffles transpose them.
        columns = min(length, _GROUP)
        with p.range(-(-length // columns), name="i") as i, p.range(lanes, name="lane") as lane:
            row, first = te.minimum(bundle * lanes + lane, rows - 1), i * columns
            taken = [te.minimum(first, length - columns) + k for k in range(columns)]
            p.assign([work[k, lane] for k in taken], [keys[row, k] for k in taken])
        with p.range(steps.shape[0], name="step") as step:
            places = [te.minimum(steps[step, k], length) for k in range(_GROUP)]
            with p.range(lanes, name="lane") as lane:
                group = [work[place, lane] for place in places]
                for a, b in _SORT_OF_GROUP:
                    group[a], group[b] = (
                        te.minimum(group[a], group[b]),
                        te.maximum(group[a], group[b]),
                    )
                p.assign([work[place, lane] for place in places], group)
        return work

    done = te.program((bundles,), body, name="sort")
    rejoined: Tensor = te.compute(keys.shape, lambda r, i: done[r // lanes, i, r % lanes], "sorted")
    return rejoined


def network(length: int) -> dtypes.Array:
    """Groups of positions. Sorting each group in turn sorts `length` keys.

    It is a bitonic sort, with three levels to a step and in an order that stays in the cache.
    The position `length` stands for padding, which is higher than any key.
    """

    def sort(start: int, size: int) -> Iterator[list[int]]:
        if size > _GROUP:
            yield from sort(start, size // 2)
            yield from sort(start + size // 2, size // 2)
        if size == _GROUP or start + size // 2 < length:
            yield from merge(start, size, mirrored=True)

    def merge(start: int, size: int, mirrored: bool) -> Iterator[list[int]]:
        stride, end = size // _GROUP, start + size
        for first in range(stride):
            group = list(range(start + first, end, stride))
            lower = group[: _GROUP // 2]
            yield lower + [start + end - 1 - i for i in lower[::-1]] if mirrored else group
        piece = max(stride, _GROUP)  # a level that is run again changes nothing
        for part in range(start, end, piece) if stride > 1 else ():
            yield from merge(part, piece, mirrored=False)

    groups = sort(0, max(1 << (length - 1).bit_length(), _GROUP))
    return np.minimum([group for group in groups if group[1] < length], length).astype(UINT32)


def _by_radix(keys: Tensor, sorted_bits: int) -> Tensor:
    """A stable counting sort for each digit, from the lowest. It takes linear time on any data."""
    rows, length = keys.shape
    bits = 8 * keys.dtype.itemsize
    width = 11 if keys.dims[1].lo >= _LONG and bits - sorted_bits >= 32 else 8
    shifts = range(sorted_bits, bits, width)
    counter = UINT32 if keys.dims[1].hi < 2**32 else INT64

    def digit(key: Expr, shift: int) -> Any:
        return (key >> shift).astype(INT32) & (2**width - 1)

    def count_digits(p: Body, source: Array, target: Array) -> None:
        starts = p.array((len(shifts), 2**width), counter, name="starts")
        with p.range(length, name="i") as i:
            key = source[i]
            for place, shift in enumerate(shifts):
                starts[place, digit(key, shift)] += 1
        totals = [p.variable(0, counter, name="total") for _ in shifts]
        with p.range(2**width, name="digit") as d:
            for place, total in enumerate(totals):
                starts[place, d], total.value = total.value, total.value + starts[place, d]
        for place, shift in enumerate(shifts):
            with p.range(length, name="i") as i:
                key = source[i]
                position = starts[place, digit(key, shift)]
                starts[place, digit(key, shift)] = position + 1
                target[position] = key
            source, target = target, source

    def body(p: Body, row: Expr) -> Any:
        buffers = [p.array((length,), keys.dtype, name=name) for name in ("even", "odd")]
        result = buffers[len(shifts) % 2]
        with p.range(length, name="i") as i:
            buffers[0][i] = keys[row, i]
        with p.when(length > _SHORT):
            count_digits(p, *buffers)
        with p.otherwise():
            _insert_each(p, buffers[0], result, length)
        return result

    done: Tensor = te.program((rows,), body, name="sort")
    return done


def _by_halves(keys: Tensor, sorted_bits: int) -> Tensor:
    """One long row on two cores: each sorts a half, and then merges from one end to the middle."""
    half = (keys.shape[1] + 1) // 2
    parts = te.compute((2, half), lambda part, i: _padded(keys, 0, part * half + i), "halves")
    runs = _by_radix(parts, sorted_bits)

    def merge(p: Body, end: Expr) -> Any:
        merged = p.array((half,), keys.dtype, name="merged")
        for side, step in enumerate((1, -1)):
            with p.when(end == side):
                left, right = (
                    p.variable(side * (half - 1), INT64, name=n) for n in ("left", "right")
                )
                with p.range(half, name="i") as i:
                    a, b = runs[0, left.value], runs[1, right.value]
                    merged[half - 1 - i if side else i] = (te.maximum if side else te.minimum)(a, b)
                    move = (a > b if side else a <= b).astype(INT64) * step
                    left.value, right.value = left.value + move, right.value + step - move
        return merged

    done = te.program((2,), merge, name="merge")
    joined: Tensor = te.compute(
        keys.shape, lambda _, i: te.if_then_else(i < half, done[0, i], done[1, i - half]), "sorted"
    )
    return joined


def _insert_each(p: Body, source: Array, target: Array, length: Size) -> None:
    hole = p.variable(0, INT64, name="hole")
    with p.range(length, name="i") as i:
        key, hole.value = source[i], i
        with p.loop_while(lambda: (hole.value > 0) & (target[hole.value - 1] > key)):
            target[hole.value] = target[hole.value - 1]
            hole.value -= 1
        target[hole.value] = key
