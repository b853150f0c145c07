"""When a convolution is worth Winograd's form, and how its stages are nested."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from schedules import convolutions
from schedules.convolutions import Convolution
from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import even_factor, is_fixed, length, stored_axes, without_units
from schedules.rules.fusion import Group
from schedules.rules.maps import schedule_inner_map, schedule_map, vectorize_inner
from schedules.rules.rounding import with_nominal_cores
from schedules.rules.steps import arrange, in_parallel
from schedules.rules.tiles import Reuse, choose_tile, prefetch_panels, sum_in_registers
from schedules.rules.winograd_costs import Costs, Plan
from schedules.stage import Stage
from schedules.winograd import Transformed
from te.dtypes import FLOAT32
from te.expr import Axis
from te.index import Var
from te.tensor import Tensor

_CHANNEL_BLOCK = 64  # of a transform, so that its middle step stays in the first cache
_WORTHWHILE = 0.92  # of the direct form's cycles


def try_schedule(group: Group, machine: Machine, knobs: Knobs) -> bool:
    anchor, result = group.anchor, group.result
    if anchor is None or (conv := convolutions.match(anchor)) is None:
        return False
    if (plan := _choose(anchor, conv, machine, knobs)) is None:
        return False
    source = analysis.reads(anchor, conv.data)[0]
    is_channels_last = source.stride(Axis(conv.channels[-1])) == 1
    own = dict(zip(anchor.axis_vars, result.axes, strict=True))
    tensors = anchor.schedule.winograd(anchor.tensor, plan.tile)
    if anchor is not result:
        anchor.compute_inline()
    tasks = _cut_into_tasks(result, own, conv, plan, machine)
    nest = _Nest(result, tasks, tensors, conv, plan, machine, knobs.within("winograd"))
    nest.place_stages(is_channels_last)
    nest.transform_data()
    nest.multiply()
    nest.transform_result()
    return True


def _choose(anchor: Stage, conv: Convolution, machine: Machine, knobs: Knobs) -> Plan | None:
    """The quickest plan, or None if the direct form is about as quick."""
    is_constant = analysis.is_constant(anchor, [conv.weight])
    # The form and the size of its tile decide the rounding.
    nominal = Costs(conv, is_constant, with_nominal_cores(machine))
    best = {tile: _quickest(nominal.plans(tile)) for tile in conv.tiles}
    usual = _quickest(best.values())
    form = "winograd" if usual.cycles <= _WORTHWHILE * nominal.direct() else "direct"
    if knobs.choose("algorithm", ("direct", "winograd"), form) == "direct":
        return None
    knobs = knobs.within("winograd")
    height = knobs.choose("outputs_down", (tile[0] for tile in best), usual.tile[0])
    widths = {tile[1]: plan for tile, plan in best.items() if tile[0] == height}
    width = knobs.choose("outputs_across", widths, _quickest(widths.values()).tile[1])
    plans = Costs(conv, is_constant, machine).plans((height, width))
    # The knob counts a band's tiles, and is 0 where the stages run in turn.
    bands = {math.prod(plan.task) * plan.is_banded: plan for plan in plans}
    return bands[knobs.choose("band", bands, min(bands, key=lambda band: bands[band].cycles))]


def _quickest(plans: Iterable[Plan]) -> Plan:
    return min(plans, key=lambda plan: plan.cycles)


def _cut_into_tasks(
    result: Stage, own: dict[Var, Axis], conv: Convolution, plan: Plan, machine: Machine
) -> Axis:
    """Each task finishes a band of the result, whose `own` axes stand for the convolution's."""
    if not result.is_pinned:
        places = (axis for var, axis in own.items() if var not in conv.features)
        result.reorder_storage(*places, *(own[var] for var in conv.features))
    outer = [own[var] for var in conv.batch]
    inner = [axis for axis in stored_axes(result) if axis not in outer]
    for slide, outputs, tiles in zip(conv.slides, plan.tile, plan.task, strict=True):
        axis, size = own.get(slide.place), tiles * outputs * slide.dilation
        if axis is not None and (slide is conv.rows or size < length(axis) or not outer):
            bands, inner[inner.index(axis)] = result.split(axis, size)
            outer.append(bands)
    tasks = in_parallel(result, outer, plan.cycles, machine)
    vectorize_inner(result, without_units(inner), machine)
    return tasks


@dataclass
class _Nest:
    """The stages of Winograd's form, around or inside the `tasks` that finish the `result`."""

    result: Stage
    tasks: Axis
    tensors: Transformed
    conv: Convolution
    plan: Plan
    machine: Machine
    knobs: Knobs

    def __post_init__(self) -> None:
        self.lanes = self.machine.lanes(FLOAT32)
        # The leading axes of the data and the products, which tell one tile from another.
        self.tile_rank = self.tensors.product.ndim - 2 - len(self.conv.features)

    def stages(self, *tensors: Tensor) -> list[Stage]:
        return [self.result.schedule[tensor] for tensor in tensors]

    def place_stages(self, is_channels_last: bool) -> None:
        padded, data_rows, data, _, _, product, result_rows, tiles = self.stages(*self.tensors)
        is_banded, is_narrow = self.plan.is_banded, length(padded.axes[-1]) < self.lanes
        for stage in (tiles, result_rows, *([product, data, data_rows] if is_banded else [])):
            stage.compute_at(self.result, self.tasks)
        for stage in (data, product):  # each matrix lies in one piece
            places, rest = stage.axes[: self.tile_rank], stage.axes[self.tile_rank :]
            stage.reorder_storage(*rest[:2], *places, *rest[2:])

        if not self.knobs.flag("copies_data", is_narrow or not is_channels_last):
            padded.compute_inline()
        elif not is_banded:
            schedule_map(padded, self.machine)
        else:
            padded.compute_at(self.result, self.tasks)
            if is_narrow and is_fixed(padded.axes[-1]):  # a transposition would be mostly edges
                padded.unroll(padded.axes[-1])
            else:
                schedule_inner_map(padded, padded.axes, self.machine)

    def transform_data(self) -> None:
        data, first = self.stages(self.tensors.data, self.tensors.data_rows)
        places, rest = data.axes[: self.tile_rank], data.axes[self.tile_rank :]
        # The phases of the rows are the only channels that lie apart.
        in_line = len(rest) - 2 - (self.conv.rows.stride > 1)
        self._transform(data, first, places, rest[:2], in_line, self.knobs.within("data"))
        if not self.plan.is_banded:
            in_parallel(data, places, self.plan.cycles, self.machine)

    def transform_result(self) -> None:
        tiles, first = self.stages(self.tensors.result, self.tensors.result_rows)
        *batch, tile_y, y, tile_x, x = tiles.axes[: self.tile_rank + 2]
        features, count = tiles.axes[self.tile_rank + 2 :], len(self.conv.batch)
        # With the images of a dilation interleaved again, the result reads its rows in a line.
        images = iter(batch[count:])
        down, across = ([next(images)] if s.dilation > 1 else [] for s in self.conv.slides)
        tiles.reorder_storage(*batch[:count], tile_y, y, *down, tile_x, x, *across, *features)
        places, knobs = [*batch, tile_y, tile_x], self.knobs.within("result")
        self._transform(tiles, first, places, [y, x], len(features), knobs)

    def multiply(self) -> None:
        """One matrix product for each point of the tile, and each group."""
        conv, machine, knobs = self.conv, self.machine, self.knobs
        taps, weight, product = self.stages(*self.tensors[3:6])
        *places, u, v, feature = _with_last_fused(product, len(conv.features))
        outer = [u, v]
        if conv.group_size:
            group, feature = product.split(feature, conv.group_size)
            outer.append(group)
        apart = sum(slide.stride > 1 for slide in conv.slides) if conv.skips_zeros else 0
        terms = [*product.reduce_axes[:apart], _fused(product, product.reduce_axes[apart:])]
        tile = choose_tile(self.plan.rows, self.plan.columns, self.lanes, machine, knobs)
        tiles, rows = product.split(product.fuse(*places), tile.rows)
        panels, columns = product.split(feature, tile.columns)
        layout = [*outer, panels, *terms, columns]
        packed = product.schedule.cache_read(weight.tensor, readers=product, layout=layout)
        weight.compute_inline()
        schedule_map(taps, machine)
        schedule_map(product.schedule[packed], machine)
        innermost = sum_in_registers(
            product, [*outer, panels, tiles], terms, rows, columns, machine, knobs
        )
        prefetch_panels(product, packed, innermost, machine, knobs, Reuse(panels, tiles))
        if not self.plan.is_banded:
            in_parallel(product, [u, v], self.plan.cycles, machine)

    def _transform(
        self,
        stage: Stage,
        first: Stage,
        places: Sequence[Axis],
        sides: Sequence[Axis],
        in_line: int,
        knobs: Knobs,
    ) -> None:
        """Two passes over each tile, down its columns in `first` and then along its rows.

        The last `in_line` axes of both stages may share a vector.
        """
        lanes, (row, column) = self.lanes, sides
        # Blocks of fused axes would each need all of `first`, so only one block is made of them.
        while in_line > 1 and length(*stage.axes[-in_line:]) > _CHANNEL_BLOCK:
            in_line -= 1
        loops = _with_last_fused(stage, in_line)
        *others, channel = (axis for axis in loops if axis not in (*places, *sides))
        limit = _CHANNEL_BLOCK if in_line > 1 else knobs.size("channels", _CHANNEL_BLOCK, lanes)
        blocks, block = stage.split(channel, even_factor(length(channel), limit, lanes))
        _pass(stage, [*places, *others, blocks, row], column, block, lanes)
        first.compute_at(stage, blocks)
        *loops, channel = _with_last_fused(first, in_line)
        *_, row, column = loops[: len(loops) - len(others)]
        _pass(first, [column], row, channel, lanes)


def _pass(stage: Stage, outer: Sequence[Axis], line: Axis, channel: Axis, lanes: int) -> None:
    """Unroll a line of the tile, whose outputs share their terms, for each vector of channels."""
    steps, vector = stage.split(channel, lanes)
    arrange(stage, [*outer, steps, line, vector])
    stage.unroll(line)
    stage.vectorize(vector)


def _with_last_fused(stage: Stage, count: int) -> list[Axis]:
    return [*stage.axes[:-count], _fused(stage, stage.axes[-count:])]


def _fused(stage: Stage, loops: Sequence[Axis]) -> Axis:
    return stage.fuse(*loops) if loops[1:] else loops[0]
