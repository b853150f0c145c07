"""What a convolution costs in Winograd's form, for each size of tile and of task."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from schedules.convolutions import Convolution
from schedules.machine import Machine
from schedules.rules.analysis import ceil_div, estimate, even_factor, least_length, round_up
from schedules.rules.tiles import choose_tile
from te.dtypes import FLOAT32
from te.expr import Axis
from te.index import Var

# Bytes that a core gets in a cycle. A network's weights seldom stay in cache between calls.
_FROM_MEMORY, _FROM_LAST_CACHE = 5, 12
# Cycles, fitted to timings of convolutions of many kinds.
_TRANSFORM = 3.5  # for each vector of channels or features at each point of a tile
_COPY, _DIRECT_COPY = 9, 4  # and at each place of the image
_SPILL = 0.25  # for each byte that leaves the second cache between two stages
_STAGE_BY_STAGE = 35_000
_STORE = 2  # of a register tile, in terms of its sum

_PARTS_OF_ROWS = (12, 24, 48, 96)  # tiles
_SHORTEST_PART = 40  # outputs
_FEW_ROWS = 12


class Plan(NamedTuple):
    tile: tuple[int, int]  # outputs down and across
    task: tuple[int, int]  # tiles whose results are finished together
    is_banded: bool  # a task goes through all the stages; otherwise they run in turn
    rows: int  # of each matrix product
    columns: int  # that its register tile is chosen for
    cycles: float


class Costs:
    """Cycles, summed over the cores."""

    def __init__(self, conv: Convolution, has_constant_weights: bool, machine: Machine):
        self.conv, self.has_constant_weights, self.machine = conv, has_constant_weights, machine
        self.lanes = lanes = machine.lanes(FLOAT32)
        self.batch = least_length(*map(Axis, conv.batch))
        self.height, self.width = (estimate(slide.place.extent) for slide in conv.slides)
        if conv.rows.taps == 1:  # as often as not, a batch
            self.height = least_length(Axis(conv.rows.place))
        self.channels, self.features = _count(conv.channels), _count(conv.features)
        self.columns = conv.group_size or self.features  # of each matrix product
        self.phases = conv.rows.stride * conv.columns.stride
        self.images = conv.rows.dilation * conv.columns.dilation
        self.inputs = self.phases * self.features // self.columns * self.channels
        self.vectors = ceil_div(self.inputs, lanes) + ceil_div(self.features, lanes)
        self.places = self.batch * self.height * self.width
        self._tile = functools.cache(
            lambda rows, columns: choose_tile(rows, columns, lanes, machine)
        )

    def direct(self) -> float:
        weights = _count(slide.tap for slide in self.conv.slides) * self.channels * self.features
        multiplying = self.places * weights / self.lanes / 2
        copying = self.places * self.vectors * _DIRECT_COPY
        # Each of its register tiles reads the weights again, so they overlap less well.
        return multiplying + copying + weights * FLOAT32.itemsize / _FROM_MEMORY / 2

    def plans(self, tile: tuple[int, int]) -> Iterator[Plan]:
        conv, machine = self.conv, self.machine
        sides = list(zip(conv.slides, tile, strict=True))
        tall, wide = (outputs * slide.dilation for slide, outputs in sides)
        down, across = ceil_div(self.height, tall), ceil_div(self.width, wide)
        tiles = self.batch * self.images * down * across
        points = math.prod(slide.points(outputs) for slide, outputs in sides)
        products = points * self.phases
        if conv.skips_zeros:
            products = math.prod((s.points(n) - 1) * s.stride + s.long_phases for s, n in sides)
        weight_bytes = products * self.channels * self.features * FLOAT32.itemsize
        tile_bytes = points * (self.inputs + self.features) * FLOAT32.itemsize
        transforms = self.vectors * (tiles * points * _TRANSFORM + self.places * _COPY)
        weighing = 0 if self.has_constant_weights else weight_bytes / 2

        def plan(task: tuple[int, int], *, is_banded: bool) -> Plan:
            tasks = self.batch * ceil_div(down, task[0]) * ceil_div(across, task[1])
            rows = self.images * task[0] * task[1] if is_banded else tiles
            passes = round_up(tasks, machine.cores) if is_banded else 1
            # Narrow panels make few, tall register tiles, which fetch the next at an even pace.
            is_hungry = weight_bytes > machine.l2_bytes and rows <= _FEW_ROWS
            columns = min(self.columns, 2 * self.lanes) if is_hungry else self.columns
            term = self._tile(rows, columns).cycles * self.features / columns
            multiplying = term * (products * self.channels + points * _STORE)
            cycles = weighing + self._passes(passes, multiplying, weight_bytes)
            cycles += transforms * passes / tasks if is_banded else transforms + _STAGE_BY_STAGE
            if not is_banded or rows * tile_bytes > machine.l2_bytes:
                cycles += tiles * tile_bytes * _SPILL
            return Plan(tile, task, is_banded, rows, columns, cycles)

        yield plan((1, even_factor(across, _PARTS_OF_ROWS[-1])), is_banded=False)
        for most in _PARTS_OF_ROWS:
            if most < across and (part := even_factor(across, most)) * wide >= _SHORTEST_PART:
                yield plan((1, part), is_banded=True)
        room = machine.l2_bytes * 3 // 4 // (tile_bytes * self.images * across)
        for height in range(1, min(down, max(room, 1)) + 1):
            # A shorter last band would leave the register tiles more than one kind of edge.
            if down % height == 0:
                yield plan((height, across), is_banded=True)

    def _passes(self, count: int, multiplying: float, weight_bytes: int) -> float:
        """Weights that do not stay in the second cache arrive mostly while others multiply."""
        if weight_bytes <= self.machine.l2_bytes // 2:
            return count * multiplying

        def one(rate: int) -> float:
            shorter, longer = sorted((multiplying, weight_bytes / rate))
            return longer + shorter / 8

        first = min(count, self.machine.cores)
        return first * one(_FROM_MEMORY) + (count - first) * one(_FROM_LAST_CACHE)


def _count(axes: Iterable[Var]) -> int:
    return math.prod(estimate(axis.extent) for axis in axes)
