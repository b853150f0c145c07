"""Winograd's convolution F(m×m, 3×3): `(m + 2)²` products for `m²` outputs, instead of `9 m²`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from schedules import forms
from schedules.caching import by_window, check_divisible, hand_over, renamed
from te import functions, node
from te.dtypes import FLOAT32
from te.expr import Expr
from te.index import Index, Var
from te.node import Node, Op
from te.reduction import Reduction
from te.tensor import Tensor

if TYPE_CHECKING:
    from schedules.stage import Stage

TAPS = 3
# The finite interpolation points for each tile. Points near 1 in size keep the rounding error
# small, and pairs ±p let two rows of a transform share their work.
POINTS = {
    2: (0, 1, -1),
    3: (0, 1, -1, Fraction(1, 2)),
    4: (0, Fraction(3, 4), Fraction(-3, 4), Fraction(3, 2), Fraction(-3, 2)),
}
Matrix = list[list[Fraction]]


class Convolution(NamedTuple):
    data: Node
    weight: Node
    rows: forms.Window
    columns: forms.Window
    batch: list[Var]
    channel: Var
    feature: Var


class Transformed(NamedTuple):
    """The stages that replace a convolution. Every one of them is channels last."""

    padded: Tensor  # (*batch, y, x, channel)
    data_rows: Tensor  # (*batch, tile_y, u, x, channel)
    data: Tensor  # (*batch, tile_y, tile_x, u, v, channel)
    taps: Tensor  # (ky, kx, channel, feature)
    weight: Tensor  # (u, v, channel, feature)
    product: Tensor  # (*batch, tile_y, tile_x, u, v, feature)
    result_rows: Tensor  # (*batch, tile_y, tile_x, y, v, feature)
    result: Tensor  # (*batch, tile_y, y, tile_x, x, feature)


def match(stage: Stage) -> Convolution | None:
    """The parts of a float32 convolution with 3×3 taps and no stride, dilation or groups."""
    body = stage.body
    if not (stage.is_reduction and forms.factors(body) and body.attr.reducer.is_float_sum):
        return None
    if body.args[1].op is not Op.MUL or body.args[1].dtype != FLOAT32:
        return None
    taps = body.attr.axes
    for data, weight in (body.args[1].args, body.args[1].args[::-1]):
        slides = [
            w
            for w in forms.windows(data, taps)
            if w.position is w.place.index + w.tap.index and w.tap.extent.value == TAPS
        ]
        if len(slides) != 2 or len({v for w in slides for v in w[:2]}) != 4:
            continue
        others = [a for a in stage.axis_vars if a not in (slides[0].place, slides[1].place)]
        channels = [a for a in taps if a not in (slides[0].tap, slides[1].tap)]
        features = [axis for axis in stage.axis_vars if axis in weight.vars]
        if len(channels) == len(features) == 1 and features[0] not in data.vars:
            batch = [axis for axis in others if axis is not features[0]]
            return Convolution(data, weight, slides[0], slides[1], batch, channels[0], features[0])
    return None


def matrices(tile: int) -> tuple[Matrix, Matrix, Matrix]:
    """Toom-Cook's (Aᵀ, G, Bᵀ), with which `Aᵀ (G g ⊙ Bᵀ d)` is the correlation of d with g."""
    points = [Fraction(point) for point in POINTS[tile]]

    def powers(count: int) -> Matrix:  # the last point is infinity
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
    weights = [
        [x / scale for x in row] for row, scale in zip(powers(TAPS), [*scales, 1], strict=True)
    ]
    outputs = [list(column) for column in zip(*powers(tile), strict=True)]
    return outputs, weights, [polynomial(roots) for roots in (*others, points)]


def transform(stage: Stage, tile: int) -> Transformed:
    check_divisible(stage, "use Winograd's form")
    conv = match(stage)
    if conv is None or not isinstance(tile, int) or tile not in POINTS:
        stage.refuse(
            "use Winograd's form",
            "that needs a float32 sum of products over 3×3 windows and one channel axis, with no "
            f"stride, dilation or groups, and a tile in {list(POINTS)}",
        )
    to_outputs, to_weights, to_data = matrices(tile)
    size = tile + TAPS - 1
    batch, c, o = conv.batch, conv.channel, conv.feature
    y, x, ky, kx = conv.rows.place, conv.columns.place, conv.rows.tap, conv.columns.tap
    tile_y, tile_x = Var("tile_y", y.extent.ceildiv(tile)), Var("tile_x", x.extent.ceildiv(tile))
    row, column = Var("y", tile_y.extent * tile + 2), Var("x", tile_x.extent * tile + 2)
    u, v, dy, dx = Var("u", size), Var("v", size), Var("y", tile), Var("x", tile)
    top, left = tile_y.index * tile, tile_x.index * tile

    def add(name: str, axes: Sequence[Var], body: Node) -> Tensor:
        return stage.schedule.add(f"{stage.name}_{name}", *renamed(axes, body)).tensor

    def read(tensor: Tensor, *position: Var | Index | int) -> Node:
        indices = (p.index - p.start if isinstance(p, Var) else Index.of(p) for p in position)
        return node.load(tensor, indices)

    def total(axes: tuple[Var, ...], value: Node, where: Node = node.TRUE) -> Node:
        return Reduction(stage.body.attr.reducer, axes, (FLOAT32,)).of(where, value)

    padded = add("padded", [*batch, row, column, c], _padded(conv, row, column))
    data_rows = add(
        "data_rows",
        [*batch, tile_y, u, column, c],
        _multiply(to_data, u, lambda i: read(padded, *batch, top + i, column, c)),
    )
    data = add(
        "data",
        [*batch, tile_y, tile_x, u, v, c],
        _multiply(to_data, v, lambda j: read(data_rows, *batch, tile_y, u, left + j, c)),
    )
    taps = add("taps", [ky, kx, c, o], conv.weight)
    weight = add(
        "weight",
        [u, v, c, o],
        _weigh(to_weights, u, lambda i: _weigh(to_weights, v, lambda j: read(taps, i, j, c, o))),
    )
    terms = read(data, *batch, tile_y, tile_x, u, v, c), read(weight, u, v, c, o)
    product = add(
        "product", [*batch, tile_y, tile_x, u, v, o], total((c,), node.apply(Op.MUL, *terms))
    )
    result_rows = add(
        "result_rows",
        [*batch, tile_y, tile_x, dy, v, o],
        _multiply(to_outputs, dy, lambda i: read(product, *batch, tile_y, tile_x, i, v, o)),
    )
    fast = _multiply(to_outputs, dx, lambda j: read(result_rows, *batch, tile_y, tile_x, dy, j, o))

    # The transforms smear a NaN or an infinity over a whole tile. No such value turns finite
    # again, so an output that is finite is right, and any other is redone in the direct form.
    cell = read(padded, *batch, top + dy.index + ky.index, left + dx.index + kx.index, c)
    is_spoilt = node.negate(functions.isfinite(Expr(fast)).node)
    window = total((ky, kx), node.apply(Op.MUL, cell, read(taps, ky, kx, c, o)))
    exact = node.select(is_spoilt, total((c,), window, is_spoilt), fast)
    result = add("result", [*batch, tile_y, dy, tile_x, dx, o], exact)

    place = (y.index // tile, y.index % tile, x.index // tile, x.index % tile)
    output = node.cast(read(result, *batch, *place, o), stage.tensor.dtype)
    stages = Transformed(padded, data_rows, data, taps, weight, product, result_rows, result)
    hand_over(stage, stage.schedule[result], output)
    for tensor in stages:
        stage.schedule[tensor].move(stage.place)
    return stages


def _padded(conv: Convolution, row: Var, column: Var) -> Node:
    """The data operand at a row and a column, and zero where the last tiles overhang it."""
    value, limits = conv.data, []
    for window, var in ((conv.rows, row), (conv.columns, column)):
        merged = by_window(value, window.position)
        assert merged is not None
        value = node.substitute(merged[1], {merged[0]: var.index})
        limits.append(node.nonneg(merged[0].extent - 1 - var.index))
    inside = node.all_of(limits)
    return node.select(inside, node.guarded(value, inside), node.const(0, FLOAT32))


def _choose(var: Var, options: Sequence[Node]) -> Node:
    chosen = options[-1]
    for position in reversed(range(len(options) - 1)):
        chosen = node.select(node.nonneg(position - var.index), options[position], chosen)
    return chosen


def _multiply(matrix: Matrix, row: Var, element: Callable[[int], Node]) -> Node:
    """One row of `matrix @ elements`, written so that unrolled rows share their subexpressions."""
    values = [element(column) for column in range(len(matrix[0]))]
    results = []
    for coefficients in matrix:
        # The rows for the points ±p differ only in the sign of their odd part...
        mirror = [-x if column % 2 else x for column, x in enumerate(coefficients)]
        pairs = list(zip(coefficients, values, strict=True))
        is_mixed = any(coefficients[::2]) and any(coefficients[1::2])
        if is_mixed and mirror in matrix:
            pairs = [_factored(pairs[parity::2]) for parity in (0, 1)]
        else:  # ...and so do the columns for them, which are the second and third, and so on.
            for first in range(1, len(pairs) - 1, 2):
                if abs(pairs[first][0]) == abs(pairs[first + 1][0]) != 0:
                    pairs[first : first + 2] = [
                        _factored(pairs[first : first + 2]),
                        (Fraction(0), values[0]),
                    ]
        results.append(_combine(pairs))
    return _choose(row, results)


def _factored(terms: Sequence[tuple[Fraction, Node]]) -> tuple[Fraction, Node]:
    """The sum of `terms` as a multiple of a sum whose last coefficient is 1."""
    scale = [coefficient for coefficient, _ in terms if coefficient][-1]
    return scale, _combine([(coefficient / scale, value) for coefficient, value in terms])


def _combine(terms: Sequence[tuple[Fraction, Node]]) -> Node:
    (scale, result), *rest = sorted((term for term in terms if term[0]), key=lambda t: t[0] != 1)
    if scale != 1:
        result = node.apply(Op.MUL, node.const(float(scale), FLOAT32), result)
    for scale, value in rest:
        if abs(scale) == 1:
            result = node.apply(Op.ADD if scale > 0 else Op.SUB, result, value)
        else:
            result = node.make(Op.FMA, FLOAT32, (node.const(float(scale), FLOAT32), value, result))
    return result


def _weigh(matrix: Matrix, row: Var, element: Callable[[int], Node]) -> Node:
    """One row of `matrix @ elements` for a loop that stays rolled: only the numbers are chosen."""
    result = node.const(0, FLOAT32)
    for column in range(len(matrix[0])):
        scale = _choose(row, [node.const(float(line[column]), FLOAT32) for line in matrix])
        result = node.make(Op.FMA, FLOAT32, (scale, element(column), result))
    return result
