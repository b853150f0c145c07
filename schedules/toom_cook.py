"""Correlation along one axis with few products: `outputs + taps - 1`, and not `outputs * taps`."""

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from te import node
from te.dtypes import FLOAT32
from te.index import Var
from te.node import Node, Op

# For each number of products, the interpolation points that a search found to round least. All
# but 0 stand for a pair ±p, whose rows of a transform share their work. The last point is infinity.
_POINTS = {
    1: "",
    3: "1",
    4: "0 1",
    5: "2/5 5/4",
    6: "0 2/3 3/2",
    7: "1/3 7/8 8/5",
    8: "0 1/2 1 2",
    9: "1/4 5/7 8/7 9/4",
}
MOST_PRODUCTS = max(_POINTS)
Matrix = list[list[Fraction]]
_Term = tuple[Fraction, Node]


class Matrices(NamedTuple):
    """With these, `outputs @ (weights @ g * data @ d)` is the correlation of d with g."""

    outputs: Matrix
    weights: Matrix
    data: Matrix


@functools.cache
def matrices(outputs: int, taps: int) -> Matrices:
    sizes = map(Fraction, _POINTS[outputs + taps - 1].split())
    points = list(dict.fromkeys(point for size in sizes for point in (size, -size)))

    def powers(count: int) -> Matrix:
        finite = [[point**power for power in range(count)] for point in points]
        return [*finite, [Fraction(power == count - 1) for power in range(count)]]

    def polynomial(roots: Sequence[Fraction]) -> list[Fraction]:
        coefficients = [Fraction(1)] + [Fraction(0)] * len(points)
        for root in roots:
            coefficients = [
                a - root * b
                for a, b in zip([Fraction(0), *coefficients], coefficients, strict=False)
            ]
        return coefficients

    others = [[q for q in points if q != p] for p in points]
    scales = [math.prod(p - q for q in rest) for p, rest in zip(points, others, strict=True)]
    return Matrices(
        [list(column) for column in zip(*powers(outputs), strict=True)],
        [[x / scale for x in row] for row, scale in zip(powers(taps), [*scales, 1], strict=True)],
        [polynomial(roots) for roots in (*others, points)],
    )


@functools.cache
def error_growth(outputs: int, taps: int) -> float:
    """How many times the direct form's rounding error the worst output has, on random data."""
    to_outputs, to_weights, to_data = matrices(outputs, taps)
    sizes = [math.hypot(*g) * math.hypot(*d) for g, d in zip(to_weights, to_data, strict=True)]
    errors = ([a * size for a, size in zip(row, sizes, strict=True)] for row in to_outputs)
    return max(math.hypot(*row) for row in errors) / math.sqrt(taps)


def unrolled_row(matrix: Matrix, row: Var, element: Callable[[int], Node]) -> Node:
    """One row of `matrix @ elements`, written so that unrolled rows share their subexpressions."""
    values = [element(column) for column in range(len(matrix[0]))]
    results = []
    for coefficients in matrix:
        terms = list(zip(coefficients, values, strict=True))
        # The rows for the points ±p differ only in the sign of their odd or their even part...
        is_mixed = any(coefficients[::2]) and any(coefficients[1::2])
        if is_mixed and sum(_sizes(other) == _sizes(coefficients) for other in matrix) > 1:
            terms = [_factored(terms[parity::2]) for parity in (0, 1)]
        else:  # ...and so do the columns for them, which come in pairs before the last.
            for first in range(len(terms) - 3, -1, -2):
                if abs(terms[first][0]) == abs(terms[first + 1][0]) != 0:
                    terms[first : first + 2] = [_factored(terms[first : first + 2])]
        results.append(_combine(terms))
    return _choose(row, results)


def rolled_row(matrix: Matrix, row: Var, element: Callable[[int], Node]) -> Node:
    """One row of `matrix @ elements` for a loop that stays rolled: only the numbers are chosen."""
    result = node.const(0, FLOAT32)
    for column in range(len(matrix[0])):
        scale = _choose(row, [node.const(float(line[column]), FLOAT32) for line in matrix])
        result = node.make(Op.FMA, FLOAT32, (scale, element(column), result))
    return result


def _sizes(row: Sequence[Fraction]) -> list[Fraction]:
    return [abs(coefficient) for coefficient in row]


def _choose(var: Var, options: Sequence[Node]) -> Node:
    chosen = options[-1]
    for position in reversed(range(len(options) - 1)):
        chosen = node.select(node.nonneg(position - var.index), options[position], chosen)
    return chosen


def _factored(terms: Sequence[_Term]) -> _Term:
    """The sum of `terms` as a multiple of a sum whose last coefficient is 1."""
    scale = [coefficient for coefficient, _ in terms if coefficient][-1]
    return scale, _combine([(coefficient / scale, value) for coefficient, value in terms])


def _combine(terms: Sequence[_Term]) -> Node:
    (scale, result), *rest = sorted((term for term in terms if term[0]), key=lambda t: t[0] != 1)
    if scale != 1:
        result = node.apply(Op.MUL, node.const(float(scale), FLOAT32), result)
    for scale, value in rest:
        if abs(scale) == 1:
            result = node.apply(Op.ADD if scale > 0 else Op.SUB, result, value)
        else:
            result = node.make(Op.FMA, FLOAT32, (node.const(float(scale), FLOAT32), value, result))
    return result
