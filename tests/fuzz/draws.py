"""Random numbers that are recorded, so that a case can be replayed with fewer or smaller ones."""

import bisect
import itertools
import random
from contextlib import contextmanager

RESOLUTION = 1000  # of `random()`
MOST_DRAWS = 200_000


class ExhaustedError(Exception):
    """A generator keeps drawing, since a shortened tape never gives it what it waits for."""


class Draws(random.Random):
    """Draws from `seed`, or replays a `tape`. Either way its own `tape` records what it gave.

    A tape is a list of numbers and tapes. What it lacks is 0, which is the first of any choice
    and fails any chance, so generators list their simplest option first.
    """

    def __init__(self, seed=0, tape=None):
        super().__init__(seed)
        self.tape, self._count = [], 0
        self._written, self._replayed = self.tape, None if tape is None else list(tape)

    def _randbelow(self, stop):  # behind `choice`, `randint`, `sample` and `shuffle`
        self._count += 1
        if self._count > MOST_DRAWS:
            raise ExhaustedError
        number = int(super().random() * stop) if self._replayed is None else self._next(int) % stop
        self._written.append(number)
        return number

    def random(self):
        return 1 - (self._randbelow(RESOLUTION) + 0.5) / RESOLUTION

    def choices(self, population, weights=None, *, k=1):
        if weights is None:
            return [self.choice(population) for _ in range(k)]
        totals = list(itertools.accumulate(weights))
        places = (bisect.bisect(totals, (1 - self.random()) * totals[-1]) for _ in range(k))
        return [population[place] for place in places]

    def chance(self, probability=0.5):
        return self.random() < probability

    @contextmanager
    def part(self):
        """Draws on a tape of their own, so that changing their count does not shift later ones."""
        outer = self._written, self._replayed
        self._written.append([])
        self._written = self._written[-1]
        self._replayed = None if self._replayed is None else list(self._next(list))
        try:
            yield
        finally:
            self._written, self._replayed = outer

    def parts(self, least, most):
        """A loop of `least..most` turns, of which shrinking can drop any."""
        with self.part():
            fresh = least + int(super().random() * (most - least + 1))
            for number in range(fresh if self._replayed is None else len(self._replayed) or 1):
                with self.part():
                    yield number

    def _next(self, kind):
        """The next entry if it is of this kind. A part skips the numbers left over before it."""
        while kind is list and self._replayed and isinstance(self._replayed[0], int):
            del self._replayed[0]
        is_there = self._replayed and isinstance(self._replayed[0], kind)
        return self._replayed.pop(0) if is_there else kind()


def shrink(tape, still_fails, tries):
    """A simpler tape that `still_fails`, found by asking it at most `tries` times."""
    seen, is_shrinking = {repr(tape)}, True
    while is_shrinking:
        is_shrinking = False
        for edit in (_drop_part, _drop_numbers, _zero, _halve):
            place = 0
            while place < len(paths := list(_paths(tape))):
                simpler = _edited(tape, paths[-1 - place], edit)
                if repr(simpler) not in seen:
                    if len(seen) > tries:
                        return tape
                    seen.add(repr(simpler))
                    if still_fails(simpler):
                        tape, is_shrinking = simpler, True
                        continue
                place += 1
    return tape


def _paths(tape):
    """Where each entry is. Read from the end, a part comes before what it holds."""
    for place, entry in enumerate(tape):
        if isinstance(entry, list):
            yield from ((place, *path) for path in _paths(entry))
        yield (place,)


def _edited(tape, path, edit):
    place, *rest = path
    if rest:
        return [*tape[:place], _edited(tape[place], rest, edit), *tape[place + 1 :]]
    return [*tape[:place], *edit(tape[place]), *tape[place + 1 :]]


def _drop_part(entry):
    return [] if isinstance(entry, list) else [entry]


def _drop_numbers(entry):
    return [[x for x in entry if isinstance(x, list)] if isinstance(entry, list) else entry]


def _zero(entry):
    return [entry if isinstance(entry, list) else 0]


def _halve(entry):
    return [entry if isinstance(entry, list) else entry // 2]
