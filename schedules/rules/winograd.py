"""When a 3×3 convolution is worth Winograd's form, and how its stages are nested."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from schedules import winograd
from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import ceil_div, estimate, even_factor, length, round_up, stored_axes
from schedules.rules.fusion import Group
from schedules.rules.maps import schedule_inner_map, schedule_map
from schedules.rules.rounding import with_nominal_cores
from schedules.rules.steps import arrange, in_parallel
from schedules.rules.tiles import Reuse, Tile, choose_tile, prefetch_panels, sum_in_registers
from schedules.stage import Stage
from te.dtypes import FLOAT32
from te.expr import Axis

_CHANNEL_BLOCK = 64  # of a transform, so that its middle step stays in the first cache
_FEWEST_CHANNELS = 8
_BYTES_PER_CYCLE = 8  # that a core gets from the last cache
_LAST_CACHE = 32 * 2**20  # bytes; nearing this, more and more comes from main memory


class _Plan(NamedTuple):
    size: int  # outputs a side of each tile
    band: int | None  # rows of tiles that go through all stages together; None runs them in turn
    rows: int  # of each matrix product
    tile: Tile
    cycles: float


def try_schedule(group: Group, machine: Machine, knobs: Knobs) -> bool:
    anchor, result = group.anchor, group.result
    if anchor is None or (conv := winograd.match(anchor)) is None:
        return False
    if (plan := _choose(anchor, conv, machine, knobs)) is None:
        return False
    places = (*conv.batch, conv.rows.place, conv.columns.place, conv.feature)
    channels_last = [result.axes[anchor.axis_vars.index(var)] for var in places]
    tensors = anchor.schedule.winograd(anchor.tensor, plan.size)
    if anchor is not result:
        anchor.compute_inline()
    if not result.is_pinned:
        result.reorder_storage(*channels_last)
    _nest(result, channels_last, tensors, plan, machine, knobs.within("winograd"))
    return True


def _choose(
    anchor: Stage, conv: winograd.Convolution, machine: Machine, knobs: Knobs
) -> _Plan | None:
    """The quickest plan, or None if the direct form is about as quick."""
    channels = min(estimate(conv.channel.extent), estimate(conv.feature.extent))
    # The form and the size of its tile decide the rounding.
    nominal = min(_plans(anchor, conv, with_nominal_cores(machine)), key=lambda plan: plan.cycles)
    batch = [Axis(var) for var in conv.batch]
    terms = length(*anchor.loops) // length(*batch) * analysis.least_length(*batch)
    direct = terms / machine.lanes(FLOAT32) / 2
    is_quicker = channels >= _FEWEST_CHANNELS and nominal.cycles <= 0.85 * direct
    usual = "winograd" if is_quicker else "direct"
    if knobs.choose("algorithm", ("direct", "winograd"), usual) == "direct":
        return None
    knobs = knobs.within("winograd")
    size = knobs.choose("outputs", winograd.POINTS, nominal.size)
    plans = {plan.band or 0: plan for plan in _plans(anchor, conv, machine) if plan.size == size}
    plan = plans[knobs.choose("band", plans, min(plans, key=lambda band: plans[band].cycles))]
    features = estimate(conv.feature.extent)
    return plan._replace(
        tile=choose_tile(plan.rows, features, machine.lanes(FLOAT32), machine, knobs)
    )


def _plans(anchor: Stage, conv: winograd.Convolution, machine: Machine) -> Iterator[_Plan]:
    lanes = machine.lanes(FLOAT32)
    batch = analysis.least_length(*map(Axis, conv.batch))
    height, width, channels, features = (
        estimate(var.extent)
        for var in (conv.rows.place, conv.columns.place, conv.channel, conv.feature)
    )
    for size in winograd.POINTS:
        points, down, across = (size + 2) ** 2, ceil_div(height, size), ceil_div(width, size)
        weight_bytes = points * channels * features * FLOAT32.itemsize
        row_bytes = points * across * (channels + features) * FLOAT32.itemsize
        transforms = batch * down * across * points * (channels + features) * 4 / lanes
        if not analysis.is_constant(anchor, [conv.weight]):
            transforms += weight_bytes / 2
        # What does not stay in the second cache comes from the last, partly while multiplying.
        streamed = 0.0
        if weight_bytes > machine.l2_bytes // 2:
            streamed = weight_bytes / _BYTES_PER_CYCLE * (1 + weight_bytes / _LAST_CACHE)
        spilled = batch * down * row_bytes * 2 / _BYTES_PER_CYCLE

        tallest = min(down, max(machine.l2_bytes * 3 // 4 // row_bytes, 1))
        # A shorter last band would leave the register tiles more than one kind of edge.
        for band in (None, *(band for band in range(1, tallest + 1) if down % band == 0)):
            if band is None:
                rows, passes, stays = batch * down * across, 1, False
            else:
                rows, stays = band * across, band * row_bytes <= machine.l2_bytes
                passes = round_up(batch * ceil_div(down, band), machine.cores)
            tile = choose_tile(rows, features, lanes, machine)
            shorter, longer = sorted((tile.cycles * points * channels, streamed))
            cycles = passes * (longer + shorter / 3) + transforms + (0 if stays else spilled)
            yield _Plan(size, band, rows, tile, cycles)


def _nest(
    result: Stage,
    axes: list[Axis],
    tensors: winograd.Transformed,
    plan: _Plan,
    machine: Machine,
    knobs: Knobs,
) -> None:
    """Each task finishes a band of the result, whose `axes` are given channels last."""
    padded, data_rows, data, taps, weight, product, result_rows, tiles = (
        result.schedule[tensor] for tensor in tensors
    )
    *batch, y, _, _ = axes
    bands, band = result.split(y, plan.size * (plan.band or 1))
    inner = [band if axis == y else axis for axis in stored_axes(result) if axis not in batch]
    tasks = in_parallel(result, [*batch, bands], plan.cycles, machine)
    tiles.compute_at(result, tasks)
    result_rows.compute_at(result, tasks)
    if plan.band is None:
        schedule_map(padded, machine)
    else:
        for stage in (product, data, data_rows, padded):
            stage.compute_at(result, tasks)
        schedule_inner_map(padded, stored_axes(padded), machine)
    schedule_inner_map(result, inner, machine)

    *own_batch, tile_y, dy, tile_x, dx, feature = tiles.axes
    _transform(
        tiles,
        result_rows,
        [*own_batch, tile_y, tile_x, dy, dx, feature],
        machine,
        knobs.within("result"),
    )
    _transform(data, data_rows, data.axes, machine, knobs.within("data"))
    if plan.band is None:
        in_parallel(data, data.axes[:-3], plan.cycles, machine)
    _multiply(product, weight, taps, plan, machine, knobs)


def _transform(
    stage: Stage, first: Stage, axes: Sequence[Axis], machine: Machine, knobs: Knobs
) -> None:
    """Two passes over each tile, down its columns in `first` and then along its rows."""
    lanes = machine.lanes(FLOAT32)
    *places, row, column, channel = axes
    limit = knobs.size("channels", _CHANNEL_BLOCK, lanes)
    blocks, block = stage.split(channel, even_factor(length(channel), limit, lanes))
    _pass(stage, [*places, blocks, row], column, block, lanes)
    first.compute_at(stage, blocks)
    *_, row, column, channel = first.axes
    _pass(first, [column], row, channel, lanes)


def _pass(stage: Stage, outer: Sequence[Axis], line: Axis, channel: Axis, lanes: int) -> None:
    """Unroll a line of the tile, whose outputs share their terms, for each vector of channels."""
    steps, vector = stage.split(channel, lanes)
    arrange(stage, [*outer, steps, line, vector])
    stage.unroll(line)
    stage.vectorize(vector)


def _multiply(
    product: Stage, weight: Stage, taps: Stage, plan: _Plan, machine: Machine, knobs: Knobs
) -> None:
    """One matrix product for each point of the tile."""
    *places, u, v, feature = product.axes
    (channel,) = product.reduce_axes
    tiles, rows = product.split(product.fuse(*places), plan.tile.rows)
    panels, columns = product.split(feature, plan.tile.columns)
    schedule = product.schedule
    layout = [u, v, panels, channel, columns]
    packed = schedule[schedule.cache_read(weight.tensor, readers=product, layout=layout)]
    weight.compute_inline()
    schedule_map(taps, machine)
    schedule_map(packed, machine)
    innermost = sum_in_registers(product, [u, v, panels, tiles], [channel], rows, columns, knobs)
    prefetch_panels(product, packed.tensor, innermost, machine, knobs, Reuse(panels, tiles))
    if plan.band is None:
        in_parallel(product, [u, v], plan.cycles, machine)
