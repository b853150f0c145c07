"""Choosing what to measure next."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from random import Random
from typing import NamedTuple

import numpy as np

from schedules.knobs import Knob, Value
from tensorc.tuning import model
from tensorc.tuning.model import Sample, Values
from tensorc.tuning.spaces import Point, RandomKnobs, Space, is_number

_PARENTS = 4
_MUTANTS = 200  # that the model ranks for each batch
_FEWEST_SAMPLES = 6  # to learn from
_OPTIMISM = 1.0  # standard deviations
_RISK = 0.02  # of each change, since most defaults are right
_CURIOSITY = 0.15  # the gain that is hoped for from an untried choice, and half that from a size
_STRAYS = 0.1
_BORROWED = 3  # best points of other workloads
_ATTEMPTS = 12  # for each point that is wanted, before the space counts as used up


Move = tuple[str, Value, bool]  # a knob, a value that is not its default, and if that is a number


class _Mutant(NamedTuple):
    wishes: Values
    values: Values  # that those are likely to lead to
    moves: list[Move]  # from its parent


class RandomSearch:
    """Points drawn evenly from the whole space."""

    def __init__(self, space: Space, random: Random):
        self.space, self.random = space, random
        self.samples: list[Sample] = []
        self._steps = {space.default.steps}
        self._tried = {_frozen(space.default.values)}

    def tell(self, values: Values, ratio: float) -> None:
        self.samples.append(Sample(values, self.space.default.values, ratio))
        self._tried.add(_frozen(values))

    def propose(self, count: int, others: Sequence[Sample] = ()) -> list[Point]:
        """New points, or none once they have become too hard to find."""
        points = islice(self._candidates(count, others), count * _ATTEMPTS)
        return list(islice(filter(self._take, filter(None, points)), count))

    def _candidates(self, count: int, others: Sequence[Sample]) -> Iterator[Point | None]:
        while True:
            yield self.space.point(RandomKnobs(self.random))

    def _take(self, point: Point) -> bool:
        is_new = point.steps not in self._steps and _frozen(point.values) not in self._tried
        self._steps.add(point.steps)
        return is_new


class GuidedSearch(RandomSearch):
    """Mutants of the best points so far, ranked by the cost model. It starts from the default."""

    def __init__(self, space: Space, random: Random):
        super().__init__(space, random)
        self._points: dict[object, Point | None] = {}  # what each wish has led to

    def _candidates(self, count: int, others: Sequence[Sample]) -> Iterator[Point | None]:
        default = self.space.default
        others = [x for x in others if x.defaults.keys() & default.knobs.keys()]
        for sample in sorted((x for x in others if x.ratio < 1), key=lambda x: x.ratio)[:_BORROWED]:
            if len(self.samples) < _FEWEST_SAMPLES:
                changes = {k: x for k, x in sample.values.items() if x != sample.defaults.get(k)}
                yield self._near(changes)

        mutants = self._mutants()
        costs = np.array([_RISK * len(mutant.moves) for mutant in mutants])
        samples = [Sample(default.values, default.values, 1.0), *self.samples, *others]
        if mutants and len(samples) > _FEWEST_SAMPLES:
            asked, seed = [mutant.values for mutant in mutants], self.random.getrandbits(31)
            expected, doubts = model.predict(samples, asked, default.values, seed)
            costs += expected - _OPTIMISM * doubts
        # The model cannot know what has never been tried. This also keeps a batch varied.
        seen = Counter(move for sample in self.samples for move in _moves(sample.values, default))
        for _ in range(min(len(mutants), count * _ATTEMPTS // 2)):
            place = np.argmin(costs - [_novelty(mutant.moves, seen) for mutant in mutants])
            costs[place] = math.inf
            seen.update(mutants[place].moves)
            yield self._near(mutants[place].wishes)
        yield from super()._candidates(count, others)

    def _mutants(self) -> list[_Mutant]:
        ranked = sorted((x for x in self.samples if x.ratio < math.inf), key=lambda x: x.ratio)
        best = [x for x in ranked[:_PARENTS] if x.ratio < 1]
        parents = [*filter(None, (self._near(x.values) for x in best)), self.space.default]
        mutants: dict[object, _Mutant] = {}
        for _ in range(_MUTANTS):
            parent = parents[min(int(self.random.expovariate(0.7)), len(parents) - 1)]
            if self.random.random() < _STRAYS and ranked:
                # A first try of another algorithm may lose only by the knobs that come with it.
                parent = self._near(self.random.choice(ranked[: 4 * _PARENTS]).values) or parent
            changes = self._mutation(parent, parents)
            wishes, values = parent.changes | changes, parent.values | changes
            if _frozen(wishes) not in self._points and _frozen(values) not in self._tried:
                mutants[_frozen(values)] = _Mutant(
                    wishes, values, _moves(changes, self.space.default)
                )
        return list(mutants.values())

    def _mutation(self, parent: Point, parents: Sequence[Point]) -> dict[str, Value]:
        random = self.random
        knobs = [knob for knob in parent.knobs.values() if knob.options[1:]]
        changes: dict[str, Value] = {}
        if random.random() < 0.25:  # what has helped apart may help together
            donor = random.choice(parents).changes
            changes = {name: value for name, value in donor.items() if random.random() < 0.7}
        for knob in random.sample(knobs, min(len(knobs), random.choice((1, 1, 2, 2, 3)))):
            changes[knob.name] = self._other_value(knob)
        return changes

    def _other_value(self, knob: Knob) -> Value:
        place = knob.options.index(knob.value)
        others = [n for n in range(len(knob.options)) if n != place]
        weights = [1 / abs(n - place) if is_number(knob.value) else 1 for n in others]
        return knob.options[self.random.choices(others, weights)[0]]

    def _near(self, wishes: Values) -> Point | None:
        if (key := _frozen(wishes)) not in self._points:
            self._points[key] = self.space.near(wishes)
        return self._points[key]


SEARCHES = {"guided": GuidedSearch, "random": RandomSearch}


def _frozen(values: Values) -> object:
    return frozenset(values.items())


def _moves(values: Values, default: Point) -> list[Move]:
    usual = default.values
    return [(name, x, is_number(x)) for name, x in values.items() if x != usual.get(name)]


def _novelty(moves: Sequence[Move], seen: Counter[Move]) -> float:
    hopes = (_CURIOSITY / (1 + move[2]) / (1 + seen[move]) ** 2 for move in moves)
    return max(hopes, default=0)
