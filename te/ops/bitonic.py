"""Bitonic sorts of unsigned keys. Each step works on whole vectors, and none branches on a key."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import te
from te import dtypes
from te.body import Array, Body
from te.dtypes import UINT64
from te.expr import Expr
from te.tensor import Tensor

LANES = 16
_GROUP = 8  # keys of a lane that one step orders in registers
_SORT_OF_GROUP = (
    *((0, 1), (2, 3), (4, 5), (6, 7), (0, 2), (1, 3), (4, 6), (5, 7), (1, 2), (5, 6)),
    *((0, 4), (1, 5), (2, 6), (3, 7), (2, 4), (3, 5), (1, 2), (3, 4), (5, 6)),
)  # Batcher's
_MERGE_OF_GROUP = tuple((i, i + gap) for gap in (4, 2, 1) for i in range(_GROUP) if not i & gap)
_STRIDES = (1, 8, 64, 512)
_CACHED = 512  # vectors that go through all their passes while they are in the first cache


class _Pass(NamedTuple):
    """Three levels of a merge, over a run of groups."""

    first: int
    stop: int
    stride: int  # between the keys of a group
    mirror: int  # the bits that turn a place in the upper half of a block into its mirror image
    joined_lanes: int = 0  # how many neighbouring lanes exchange their keys before it


def across_rows(keys: Tensor, length: int) -> Tensor:
    """Each lane sorts another row."""
    rows, lanes = keys.shape[0], int(min(max(keys.dims[0].hi, 1), LANES))

    def body(p: Body, bundle: Expr) -> Any:
        work = p.array((length + 1, lanes), keys.dtype, fill=_highest(keys), name="work")
        # Neighbouring columns are read together, which lets shuffles transpose them.
        columns = min(length, _GROUP)
        with p.range(-(-length // columns), name="i") as i, p.range(lanes, name="lane") as lane:
            row, first = te.minimum(bundle * lanes + lane, rows - 1), i * columns
            taken = [te.minimum(first, length - columns) + k for k in range(columns)]
            p.assign([work[k, lane] for k in taken], [keys[row, k] for k in taken])
        _run(p, work, length, length, passes_for(length))
        return work

    done = te.program(((rows + lanes - 1) // lanes,), body, name="sort")
    rejoined: Tensor = te.compute(keys.shape, lambda r, i: done[r // lanes, i, r % lanes], "sorted")
    return rejoined


def along_rows(keys: Tensor, length: int) -> Tensor:
    """Each lane sorts a share of one row, and then the lanes are merged."""
    share = -(-length // LANES)
    size = _padded_size(share)
    passes = passes_for(share)
    for level in range(1, LANES.bit_length()):
        first, *others = _merge(0, size, size, size)
        passes += [first._replace(joined_lanes=1 << level), *others]

    def body(p: Body, row: Expr) -> Any:
        work = p.array((size, LANES), keys.dtype, fill=_highest(keys), name="work")
        with p.range(share, name="i") as i, p.range(LANES, name="lane") as lane:
            work[i, lane] = padded(keys, row, i * LANES + lane)
        _run(p, work, share, size - 1, passes)
        runs = p.array((LANES, size), keys.dtype, name="runs")
        used = range(-(-length // size))
        with p.range(size, name="i") as i:
            p.assign([runs[lane, i] for lane in used], [work[i, lane] for lane in used])
        return runs

    done = te.program(keys.shape[:1], body, name="sort")
    joined: Tensor = te.compute(keys.shape, lambda r, i: done[r, i // size, i % size], "sorted")
    return joined


def padded(keys: Tensor, row: Any, i: Any) -> Expr:
    """An element of a row that goes on with the highest key."""
    return te.if_then_else(i < keys.shape[1], keys[row, i], _highest(keys))


def passes_for(length: int) -> list[_Pass]:
    """Those that finish sorting `length` keys, once each group of them is sorted."""
    return list(_sort(0, _padded_size(length), length))


def _highest(keys: Tensor) -> Expr:
    return te.const(dtypes.limits(keys.dtype)[1], keys.dtype)


def _padded_size(length: int) -> int:
    return max(1 << (length - 1).bit_length(), _GROUP)


def _sort(start: int, size: int, length: int) -> Iterator[_Pass]:
    """Merges the sorted groups of a block. From `length` on there is only padding."""
    if size > _CACHED:
        yield from _sort(start, size // 2, length)
        yield from _sort(start + size // 2, size // 2, length)
    for level in range(_GROUP.bit_length(), size.bit_length()):
        if size <= _CACHED or 1 << level == size:
            yield from _merge(start, size, 1 << level, length, of_halves=True)


def _merge(
    start: int, extent: int, size: int, length: int, of_halves: bool = False
) -> Iterator[_Pass]:
    """Sorts each block of `size` within `extent`. It is bitonic, or else has two sorted halves."""
    stride, end = size // _GROUP, min(start + extent, length - of_halves * size // 2)
    if end <= start:
        return
    yield _Pass(start // _GROUP, -(-end // size) * stride, stride, of_halves * (size // 2 - 1))
    # A level that is run again changes nothing, so the rest needs only a few strides.
    piece = _GROUP ** -(-(stride.bit_length() - 1) // 3)
    part = min(extent, max(piece, _CACHED))
    for first in range(start, start + extent, part) if stride > 1 else ():
        yield from _merge(first, part, piece, length)


def _run(p: Body, work: Array, length: int, last: int, passes: Sequence[_Pass]) -> None:
    """Sort each group of the first `length` places, and make the passes. None goes past `last`."""

    def order(read: list[Any], written: list[Any], network: Sequence[tuple[int, int]]) -> None:
        with p.range(work.shape[1], name="lane") as lane:
            keys = [work[te.minimum(place, last), lane] for place in read]
            for a, b in network:
                keys[a], keys[b] = te.minimum(keys[a], keys[b]), te.maximum(keys[a], keys[b])
            p.assign([work[te.minimum(place, last), lane] for place in written], keys)

    def merge(first: Expr, stop: Expr, stride: Any, mirror: Any) -> None:
        with p.range(first, stop, name="group") as counter:
            group = counter.astype(UINT64) & _padded_size(last) // _GROUP - 1
            within = group & stride - 1
            base = (group ^ within) * _GROUP + within
            places = [base + k * stride for k in range(_GROUP)]
            lower, upper = places[: _GROUP // 2], places[_GROUP // 2 :]
            flips = (mirror, mirror & stride - 1)
            read, written = ([x ^ bits for x in upper] for bits in flips)
            order(lower + read, lower + written, _MERGE_OF_GROUP)

    with p.range(-(-length // _GROUP), name="group") as group:
        places = [group * _GROUP + k for k in range(_GROUP)]
        order(places, places, _SORT_OF_GROUP)
    if not passes:
        return
    table = te.constant(np.array(passes, UINT64), name="passes")
    with p.range(len(passes), name="pass") as number:
        first, stop, stride, mirror, joined = (table[number, k] for k in range(table.shape[1]))
        for lanes in sorted({each.joined_lanes for each in passes} - {0}):
            with p.when(joined == lanes):
                _exchange(p, work, last, lanes)
        # Addresses take longer than comparisons, unless the stride is a constant.
        is_other: Any = True
        for usual in sorted({x.stride for x in passes if x.stride in _STRIDES and not x.mirror}):
            is_usual = (stride == usual) & (mirror == 0)
            with p.when(is_usual):
                merge(first, stop, usual, 0)
            is_other &= ~is_usual
        with p.when(is_other):
            merge(first, stop, stride, mirror)


def _exchange(p: Body, work: Array, last: int, lanes: int) -> None:
    """The first levels of a merge of `lanes` neighbours, which leave a bitonic run in each."""

    def level(own: Array, other: Array, gap: int, mirrored: bool = False) -> Array:
        result = p.array((LANES,), work.dtype, name="keys")
        with p.range(LANES, name="lane") as lane:
            side = lane // gap % 2
            away = 2 * gap - 1 - lane % (2 * gap) * 2 if mirrored else gap - side * 2 * gap
            pair = own[lane], other[lane + away]
            result[lane] = te.if_then_else(side < 1, te.minimum(*pair), te.maximum(*pair))
        return result

    with p.range((last + 1) // 2, name="i") as i:
        places = i, last - i
        a, b = (p.array((LANES,), work.dtype, name="keys") for _ in places)
        with p.range(LANES, name="lane") as lane:
            a[lane], b[lane] = (work[place, lane] for place in places)
        gap = lanes // 2
        a, b = level(a, b, gap, mirrored=True), level(b, a, gap, mirrored=True)
        while gap := gap // 2:
            a, b = level(a, a, gap), level(b, b, gap)
        with p.range(LANES, name="lane") as lane:
            p.assign([work[place, lane] for place in places], [a[lane], b[lane]])
