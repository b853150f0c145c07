"""Random index expressions, each with its values in Python's integers at every point."""

import itertools
import operator
from random import Random
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from te.expr import as_index, from_index
from te.index import Index, Var, maximum, minimum
from tensorc import te
from tests.fuzz.subjects import Subject


class Sample(NamedTuple):
    index: Index
    values: list[int]  # one for each point of the nest


class Nest:
    """Two run-time sizes and three loops, with every point that they reach."""

    def __init__(self, random: Random):
        self.random = random
        self.sizes, self.loops = [Var("n"), Var("m")], []
        n, m = self.sizes
        pairs = random.sample(list(itertools.product((1, 2, 3, 5), repeat=2)), 3)
        self.pairs, self.points = pairs, [{n: a, m: b} for a, b in pairs]
        for name in "ijk":
            self._add_loop(name)

    def _add_loop(self, name):
        random = self.random
        outer = random.choice(self.sizes + self.loops).index
        start = Index.of(random.choice([0, 0, 0, -3, -1, 2, outer, -outer]))
        stop = start + random.choice([1, 2, 3, 4, 4, outer, outer + 1])
        loop = Var(name, stop, start)
        self.loops.append(loop)
        self.points = [
            {**point, loop: value}
            for point in self.points
            for value in range(start.evaluate(point), stop.evaluate(point))
        ]

    def constant(self, value):
        return Sample(Index.of(value), [value] * len(self.points))

    def variable(self, choices):
        var = self.random.choice(choices)
        return Sample(var.index, [point[var] for point in self.points])

    def divisor(self):
        if self.random.random() < 0.7:
            return self.constant(self.random.choice([1, 2, 2, 3, 4, 4, 6, 8, 12]))
        size = self.variable(self.sizes)
        other = self.random.choice([self.constant(1), self.constant(2), self.variable(self.sizes)])
        return combine(self.random.choice("+**"), size, other)

    def sample(self, depth=3):
        random = self.random
        if depth == 0 or random.random() < 0.1:
            if random.random() < 0.2:
                return self.constant(random.randint(-9, 9))
            return self.variable(self.loops * 2 + self.sizes)
        left = self.sample(depth - 1)
        symbol = random.choice(["+", "+", "-", "*", "//", "%", "min", "max", "scale", "parts"])
        if symbol == "scale":
            scale = random.choice([self.divisor(), self.constant(random.randint(-4, 4))])
            return combine("+", combine("*", left, scale), self.sample(depth - 1))
        if symbol == "parts":  # near misses of `x // d * d + x % d`
            d = self.divisor()
            rounded = combine("*", combine("//", left, d), random.choice([d, d, self.divisor()]))
            return combine(random.choice("++-"), rounded, combine("%", left, d))
        right = self.divisor() if symbol in ("//", "%") else self.sample(depth - 1)
        return combine(symbol, left, right)

    def values(self, index):
        return [index.evaluate(point) for point in self.points]


_OPERATORS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "//": (operator.floordiv, operator.floordiv),
    "%": (operator.mod, operator.mod),
    "min": (minimum, min),
    "max": (maximum, max),
}


def combine(symbol, a, b):
    on_indices, on_integers = _OPERATORS[symbol]
    return Sample(
        on_indices(a.index, b.index), list(map(on_integers, a.values, b.values, strict=True))
    )


nests = st.integers(0, 2**32).map(lambda seed: Nest(Random(seed))).filter(lambda x: x.points)


def random_indices(random):
    """Tables of indices over a nest's loops, against Python's integers.

    The evaluator shares the index algebra with the compiler, so it cannot judge that alone.
    """
    nest = Nest(random)
    samples = [nest.sample() for _ in random.parts(1, 3)]
    offsets = [
        tuple(point[loop] - loop.start.evaluate(point) for loop in nest.loops)
        for point in nest.points
    ]
    shape = np.max([(0, 0, 0), *offsets], axis=0) + 1

    def table(sample):
        def element(*axes):
            values, inside = {}, True
            for loop, axis in zip(nest.loops, axes, strict=True):
                inside = (axis < from_index(loop.extent.substitute(values))) & inside
                values[loop] = loop.start.substitute(values) + as_index(axis)
            return te.if_then_else(inside, from_index(sample.index.substitute(values)), 0)

        return te.compute(shape.tolist(), element)

    def oracle(*arrays):
        tables = np.zeros((len(samples), *shape), "int64")
        for place, (point, offset) in enumerate(zip(nest.points, offsets, strict=True)):
            if [point[size] for size in nest.sizes] == list(map(len, arrays)):
                tables[:, *offset] = [sample.values[place] for sample in samples]
        return tables

    inputs = [te.placeholder([from_index(size.index)], name=f"of_{size}") for size in nest.sizes]
    calls = [[np.zeros(size, "float32") for size in pair] for pair in nest.pairs]
    return Subject(inputs, list(map(table, samples)), calls, oracle)
