"""Winograd's convolution: for 3×3 taps, `(m + 2)²` products give `m²` outputs, and not `9 m²`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from schedules.caching import by_window, check_divisible, hand_over, renamed, safe_outside
from schedules.convolutions import Convolution, Slide, match
from schedules.toom_cook import matrices, rolled_row, unrolled_row
from schedules.trace import is_integer
from te import functions, node
from te.dtypes import FLOAT32
from te.expr import Expr
from te.index import Index, Var
from te.node import Node, Op
from te.reduction import Reduction
from te.tensor import Tensor

if TYPE_CHECKING:
    from schedules.stage import Stage

_STEP = "use Winograd's form"


class Transformed(NamedTuple):
    """The stages that replace a convolution. Every one of them is channels last.

    After `padded`, a dilation adds an axis to the batch, and a stride adds one to the channels.
    Groups are the first axis of the channels of `padded`, and follow the phases in the data.
    """

    padded: Tensor  # (*batch, y, x, *channels)
    data_rows: Tensor  # (*batch, tile_y, u, x, *channels)
    data: Tensor  # (*batch, tile_y, tile_x, u, v, *channels)
    taps: Tensor  # (ky, kx, *channels, *features)
    weight: Tensor  # (u, v, *channels, *features)
    product: Tensor  # (*batch, tile_y, tile_x, u, v, *features)
    result_rows: Tensor  # (*batch, tile_y, tile_x, y, v, *features)
    result: Tensor  # (*batch, tile_y, y, tile_x, x, *features)


class _Tiling:
    """One axis in tiles: its matrices, and the variables of the stages along it."""

    def __init__(self, slide: Slide, outputs: int, letter: str, point: str):
        self.slide, self.outputs = slide, outputs
        self.matrices = matrices(outputs, slide.taps)
        self.tile = Var(f"tile_{letter}", slide.place.extent.ceildiv(outputs * slide.dilation))
        self.output, self.point = Var(letter, outputs), Var(point, slide.points(outputs))
        self.phase = Var(f"phase_{letter}", slide.stride)
        self.image = Var(f"image_{letter}", slide.dilation)
        self.first = self.tile.index * outputs
        self.cell = Var(letter, self.tile.extent * outputs + slide.taps - 1)  # of one phase
        self.padded = Var(letter, self.cell.extent * slide.stride * slide.dilation)
        self.tap = Var(slide.tap.name, slide.taps * slide.stride)

    def source(self, cell: Index) -> Index:
        """Where in the padded data a cell of this phase and image is."""
        return cell * self.slide.stride * self.slide.dilation + self.phase.index + self.image.index

    @property
    def under_tap(self) -> Index:
        """Where in the padded data the direct form reads."""
        place = (self.first + self.output.index) * self.slide.dilation + self.image.index
        return self.slide.position.substitute({self.slide.place: place})

    @property
    def has_product(self) -> Node:
        to_last = self.point.extent - 1 - self.point.index
        spare = self.slide.long_phases - 1 - self.phase.index
        return node.nonneg(spare + to_last * self.slide.stride)


def transform(stage: Stage, tile: int | Sequence[int]) -> Transformed:
    check_divisible(stage, _STEP)
    conv = match(stage)
    if conv is None:
        stage.refuse(
            _STEP,
            "that needs a float32 sum of products of weights and windows, which have 2 to 8 taps "
            "for each step of their stride along some axis, and are shared by several outputs",
        )
    height, width = _sides(stage, conv, tile)
    y, x = _Tiling(conv.rows, height, "y", "u"), _Tiling(conv.columns, width, "x", "v")
    u, v, channels, features = y.point, x.point, conv.channels, conv.features
    batch = [*conv.batch, *(axis.image for axis in (y, x) if axis.slide.dilation > 1)]
    phases = [axis.phase for axis in (y, x) if axis.slide.stride > 1]
    tiles = [*batch, y.tile, x.tile]

    def add(name: str, axes: Sequence[Var], body: Node) -> Tensor:
        return stage.schedule.add(f"{stage.name}_{name}", *renamed(axes, body)).tensor

    def total(axes: Sequence[Var], value: Node, where: Node = node.TRUE) -> Node:
        return Reduction(stage.body.attr.reducer, tuple(axes), (FLOAT32,)).of(where, value)

    operand, weights = (safe_outside(stage, part) for part in (conv.data, conv.weight))
    inputs, own_inputs = channels, list[Var | Index](channels)
    if conv.group_size:
        group = Var("group", features[0].extent // conv.group_size)
        operand = node.substitute(operand, {features[0]: group.index * conv.group_size})
        inputs, own_inputs = [group, *channels], [features[0].index // conv.group_size, *channels]

    padded = add("padded", [*conv.batch, y.padded, x.padded, *inputs], _padded(operand, y, x))

    def cell(row: Index, column: Index) -> Node:
        return _read(padded, *conv.batch, y.source(row), x.source(column), *inputs)

    data_rows = add(
        "data_rows",
        [*batch, y.tile, u, x.cell, *phases, *inputs],
        unrolled_row(y.matrices.data, u, lambda i: cell(y.first + i, x.cell.index)),
    )
    data = add(
        "data",
        [*tiles, u, v, *phases, *inputs],
        unrolled_row(
            x.matrices.data,
            v,
            lambda j: _read(data_rows, *batch, y.tile, u, x.first + j, *phases, *inputs),
        ),
    )
    taps = add("taps", [y.tap, x.tap, *channels, *features], _taps(weights, y, x))

    def tap(i: int, j: int) -> Node:
        row, column = i * y.slide.stride + y.phase.index, j * x.slide.stride + x.phase.index
        return _read(taps, row, column, *channels, *features)

    weight = add(
        "weight",
        [u, v, *phases, *channels, *features],
        rolled_row(
            y.matrices.weights, u, lambda i: rolled_row(x.matrices.weights, v, lambda j: tap(i, j))
        ),
    )
    term = node.apply(
        Op.MUL,
        _read(data, *tiles, u, v, *phases, *own_inputs),
        _read(weight, u, v, *phases, *channels, *features),
    )
    needed = node.all_of((y.has_product, x.has_product)) if conv.skips_zeros else node.TRUE
    product = add("product", [*tiles, u, v, *features], total([*phases, *channels], term, needed))
    result_rows = add(
        "result_rows",
        [*tiles, y.output, v, *features],
        unrolled_row(
            y.matrices.outputs, y.output, lambda i: _read(product, *tiles, i, v, *features)
        ),
    )
    fast = unrolled_row(
        x.matrices.outputs, x.output, lambda j: _read(result_rows, *tiles, y.output, j, *features)
    )

    # The transforms smear a NaN or an infinity over a whole tile. No such value turns finite
    # again, so an output that is finite is right, and any other is redone in the direct form.
    window = (y.slide.tap, x.slide.tap)
    term = node.apply(
        Op.MUL,
        _read(padded, *conv.batch, y.under_tap, x.under_tap, *own_inputs),
        _read(taps, *window, *channels, *features),
    )
    is_spoilt = node.negate(functions.isfinite(Expr(fast)).node)
    exact = node.select(is_spoilt, total(channels, total(window, term), is_spoilt), fast)
    result = add("result", [*batch, y.tile, y.output, x.tile, x.output, *features], exact)

    images = [s.place.index % s.dilation for s in conv.slides if s.dilation > 1]
    steps = [(axis.slide.place.index // axis.slide.dilation, axis.outputs) for axis in (y, x)]
    place = [part for step, outputs in steps for part in (step // outputs, step % outputs)]
    output = node.cast(_read(result, *conv.batch, *images, *place, *features), stage.tensor.dtype)
    stages = Transformed(padded, data_rows, data, taps, weight, product, result_rows, result)
    hand_over(stage, stage.schedule[result], output)
    for tensor in stages:
        stage.schedule[tensor].move(stage.place)
    return stages


def _sides(stage: Stage, conv: Convolution, tile: int | Sequence[int]) -> tuple[int, int]:
    """The height and width of a tile. One number stands for every axis that has a window."""
    sides = tile if isinstance(tile, Sequence) else [tile if s.taps > 1 else 1 for s in conv.slides]
    if not all(map(is_integer, sides)) or tuple(sides) not in conv.tiles:
        stage.refuse(_STEP, f"the tiles that are accurate enough are {conv.tiles}, not {tile!r}")
    return int(sides[0]), int(sides[1])


def _read(tensor: Tensor, *position: Var | Index | int) -> Node:
    indices = (p.index - p.start if isinstance(p, Var) else Index.of(p) for p in position)
    return node.load(tensor, indices)


def _padded(data: Node, *axes: _Tiling) -> Node:
    """The data operand, and zero where the last tiles overhang it."""
    positions = {}
    for axis in axes:
        slide = axis.slide
        merged = by_window(data, slide.position) if slide.taps > 1 else (slide.place, data)
        assert merged is not None
        positions[merged[0]], data = axis.padded, merged[1]
    return _extended(data, positions)


def _taps(weight: Node, *axes: _Tiling) -> Node:
    """The weight operand, and zero where a phase is short of a tap."""
    return _extended(weight, {axis.slide.tap: axis.tap for axis in axes})


def _extended(value: Node, longer: dict[Var, Var]) -> Node:
    value = node.substitute(value, {old: new.index for old, new in longer.items()})
    inside = node.all_of(node.nonneg(old.extent - 1 - new.index) for old, new in longer.items())
    return node.select(inside, node.guarded(value, inside), node.const(0, FLOAT32))
