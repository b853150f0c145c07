"""Packs blocks of memory into one arena, where those whose lifetimes do not meet share space.

A layout is an order: each block lies just above the highest earlier one that is alive with it. So
an order that is chosen for sample sizes is valid for all run-time sizes, and tight for most.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate

from te.index import ZERO, Index, Kind, extreme

_SAMPLES = (128, 16, 1024, 2)  # values for the run-time sizes
_ATTEMPTS = 8  # for each sample
_TIGHT = 1.02  # of the most that is alive at once; nothing better is looked for
_MAX_RIVALS = 8  # formulas of which any may be the highest


def pack(sizes: Sequence[Index], lifetimes: Sequence[range]) -> tuple[list[Index], Index]:
    """The offset of each block, and the size of the arena."""
    blocks = _Blocks(lifetimes)
    unknown = {var for size in sizes for var in size.vars}
    points = [dict.fromkeys(unknown, value) for value in _SAMPLES[: None if unknown else 1]]
    samples = [tuple(max(size.evaluate(point), 1) for size in sizes) for point in points]
    best, least = [], float("inf")
    for order in (order for sample in samples for order in blocks.orders(sample)):
        waste = max(blocks.height(order, sample) / blocks.peak(sample) for sample in samples)
        if waste < least:
            best, least = order, waste
        if least <= _TIGHT:
            break
    return blocks.offsets(best, sizes)


class _Blocks:
    def __init__(self, lifetimes: Sequence[range]):
        self.lifetimes = lifetimes
        self.neighbours: list[set[int]] = [set() for _ in lifetimes]  # alive at the same time
        alive: list[int] = []
        for block in sorted(range(len(lifetimes)), key=lambda block: lifetimes[block].start):
            alive = [other for other in alive if lifetimes[other].stop > lifetimes[block].start]
            for other in alive:
                self.neighbours[other].add(block)
            self.neighbours[block].update(alive)
            alive.append(block)

    def peak(self, sizes: Sequence[int]) -> int:
        """The most that is alive at once, which no layout can go below."""
        changes = [0] * (max((life.stop for life in self.lifetimes), default=0) + 1)
        for life, size in zip(self.lifetimes, sizes, strict=True):
            changes[life.start] += size
            changes[life.stop] -= size
        return max(1, *accumulate(changes))

    def orders(self, sizes: Sequence[int]) -> Iterator[list[int]]:
        """Largest first, each into the lowest gap. Those that stick out go first the next time."""
        peak = self.peak(sizes)
        turns = sorted(range(len(sizes)), key=lambda block: -sizes[block])
        for _ in range(_ATTEMPTS):
            starts: dict[int, int] = {}
            for block in turns:
                start = 0
                for other in sorted(starts.keys() & self.neighbours[block], key=starts.__getitem__):
                    if start + sizes[block] > starts[other]:
                        start = max(start, starts[other] + sizes[other])
                starts[block] = start
            yield sorted(starts, key=starts.__getitem__)
            fits = {block: starts[block] + sizes[block] <= peak for block in turns}
            if all(fits.values()):
                return
            turns.sort(key=fits.__getitem__)

    def height(self, order: Sequence[int], sizes: Sequence[int]) -> int:
        ends = [0] * len(sizes)
        for block in order:
            below = max((ends[other] for other in self.neighbours[block]), default=0)
            ends[block] = below + sizes[block]
        return max(ends, default=0)

    def offsets(self, order: Sequence[int], sizes: Sequence[Index]) -> tuple[list[Index], Index]:
        highest = cache(_highest)  # equal layers ask the same again
        ranks = {block: rank for rank, block in enumerate(order)}
        starts = [ZERO] * len(sizes)
        ends: dict[int, list[Index]] = {}  # a block ends at the largest of these
        for block in order:
            supports: list[int] = []  # the other blocks below this one are below these too
            for other in sorted(ends.keys() & self.neighbours[block], key=lambda x: -ranks[x]):
                if self.neighbours[other].isdisjoint(supports):
                    supports.append(other)
            rivals = highest(_distinct(end for other in supports for end in ends[other]))
            starts[block] = extreme(Kind.MAX, rivals)
            ends[block] = [start + sizes[block] for start in rivals]
        tops = _distinct(end for own in ends.values() for end in own)
        return starts, extreme(Kind.MAX, highest(tops))


def _distinct(indices: Iterable[Index]) -> tuple[Index, ...]:
    return tuple(dict.fromkeys(indices))


def _highest(indices: Sequence[Index]) -> list[Index]:
    """A few formulas with the same maximum. Kept apart, they can be compared with later ones."""
    rivals, merged = [ZERO], list[Index]()
    for index in indices:
        if not any((rival - index).lo >= 0 for rival in rivals):
            rivals = [*(rival for rival in rivals if (index - rival).lo < 0), index]
        if len(rivals) > _MAX_RIVALS:
            merged, rivals = merged + rivals, []
    return [extreme(Kind.MAX, merged), *rivals] if merged else rivals
