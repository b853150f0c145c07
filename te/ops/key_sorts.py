"""Sorts the rows of a matrix of unsigned keys: by a bitonic network, or by radix."""

from typing import Any

import te
from te.body import Array, Body
from te.dtypes import INT32, INT64, UINT32
from te.expr import Expr, Size
from te.ops import bitonic
from te.tensor import Tensor

_SHORT = 32  # up to this length, comparing is quicker than counting digits even in a lone row
# The longest rows that each network suits, by the bytes of a key.
_ACROSS = {1: 256, 2: 2048, 4: 4096, 8: 1024}
_ALONG = {1: 0, 2: 2**16, 4: 2**20, 8: 2**16}
_LONG = 2**14  # from this length on, fewer passes are worth larger tables


def sort_rows(keys: Tensor, sorted_bits: int = 0) -> Tensor:
    """Each row in ascending order. It is already in the order of its lowest `sorted_bits` bits."""
    (rows, length), size = keys.dims, keys.dtype.itemsize
    if length.hi <= 1:
        return keys
    is_wide = rows.hi >= bitonic.LANES and length.hi <= _ACROSS[size]
    if length.value is not None and (length.value <= _SHORT or is_wide):
        return bitonic.across_rows(keys, length.value)
    if rows.value == 1 and length.lo >= 2 * _LONG and size >= 4:
        return _by_halves(keys, sorted_bits)
    # Counting skips the bits that are in order already, which a network cannot.
    if length.value is not None and length.value <= _ALONG[size] >> sorted_bits // 8:
        return bitonic.along_rows(keys, length.value)
    return _by_radix(keys, sorted_bits)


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
    parts = te.compute(
        (2, half), lambda part, i: bitonic.padded(keys, 0, part * half + i), "halves"
    )
    runs = sort_rows(parts, sorted_bits)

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
