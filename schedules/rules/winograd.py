"""When a 3×3 convolution is worth Winograd's form, and how its stages are nested."""

from __future__ import annotations

from typing import NamedTuple

from schedules import winograd
from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import estimate, even_factor, length, stored_axes
from schedules.rules.fusion import Group
from schedules.rules.maps import schedule_inner_map, schedule_map
from schedules.rules.rounding import with_nominal_cores
from schedules.rules.steps import arrange, in_parallel
from schedules.rules.tiles import Tile, choose_tile, prefetch_panels, sum_in_registers
from schedules.stage import Stage
from te.dtypes import FLOAT32
from te.expr import Axis

_CHANNEL_BLOCK = 64  # of a transform, so that its middle step stays in the first cache
_FEWEST_CHANNELS = 8
_BYTES_PER_CYCLE = 8  # that a core gets from the last cache


class _Plan(NamedTuple):
    size: int  # outputs a side of each tile
    band: int | None  # rows of tiles that go through all stages together; None runs them in turn
    tile: Tile
    cycles: float


def try_schedule(group: Group, machine: Machine) -> bool:
    anchor, result = group.anchor, group.result
    if anchor is None or (conv := winograd.match(anchor)) is None:
        return False
    if (plan := _choose(anchor, conv, machine)) is None:
        return False
    schedule = anchor.schedule
    dims = [
        anchor.axis_vars.index(var)
        for var in (*conv.batch, conv.rows.place, conv.columns.place, conv.feature)
    ]
    stages = winograd.Transformed(*schedule.winograd(anchor.tensor, plan.size))
    if anchor is not result:
        anchor.compute_inline()
    if not result.is_output:
        result.reorder_storage(*(result.axes[dim] for dim in dims))
    padded, data_rows, data, taps, weight, product, result_rows, tiles = (
        schedule[x] for x in stages
    )

    *batch, y, _, _ = (result.axes[dim] for dim in dims)
    if plan.band is None:
        schedule_map(padded, machine)
        bands, band = result.split(y, plan.size)
    else:
        bands, band = result.split(y, plan.size * plan.band)
    inner = [band if axis == y else axis for axis in stored_axes(result) if axis not in batch]
    tasks = in_parallel(result, [*batch, bands], plan.cycles)
    tiles.compute_at(result, tasks)
    result_rows.compute_at(result, tasks)
    if plan.band is not None:
        for stage in (product, data, data_rows, padded):
            stage.compute_at(result, tasks)
        schedule_inner_map(padded, stored_axes(padded), machine)
    schedule_inner_map(result, inner, machine)

    *own_batch, tile_y, dy, tile_x, dx, feature = tiles.axes
    _transform(tiles, [*own_batch, tile_y, tile_x], dy, dx, feature, result_rows, (-3, -2), machine)
    *places, u, v, channel = data.axes
    _transform(
        data, places, u, v, channel, data_rows, (-3, -2), machine, plan.cycles * (plan.band is None)
    )
    _multiply(product, weight, taps, plan, machine)
    return True


def _choose(anchor: Stage, conv: winograd.Convolution, machine: Machine) -> _Plan | None:
    """The quickest plan, or None if the direct form is about as quick."""
    if min(estimate(conv.channel.extent), estimate(conv.feature.extent)) < _FEWEST_CHANNELS:
        return None
    # The form and the size of its tile decide the rounding.
    nominal = min(_plans(anchor, conv, with_nominal_cores(machine)), key=lambda plan: plan.cycles)
    direct = length(*anchor.loops) / machine.lanes(FLOAT32) / 2
    if nominal.cycles > 0.85 * direct:
        return None
    plans = (plan for plan in _plans(anchor, conv, machine) if plan.size == nominal.size)
    return min(plans, key=lambda plan: plan.cycles)


def _plans(anchor: Stage, conv: winograd.Convolution, machine: Machine) -> list[_Plan]:
    lanes = machine.lanes(FLOAT32)
    batch = length(*map(Axis, conv.batch))
    height, width, channels, features = (
        estimate(var.extent)
        for var in (conv.rows.place, conv.columns.place, conv.channel, conv.feature)
    )
    plans = []
    for size in winograd.POINTS:
        points, down, across = (size + 2) ** 2, -(-height // size), -(-width // size)
        weight_bytes = points * channels * features * FLOAT32.itemsize
        row_bytes = points * across * (channels + features) * FLOAT32.itemsize
        fixed = batch * down * across * points * (channels + features) * 4 / lanes
        if not analysis.is_constant(anchor, [conv.weight]):
            fixed += weight_bytes / 2
        for band in (None, *range(1, down + 1)):
            if band and band > 1 and band * row_bytes > machine.l2_bytes * 3 // 4:
                break
            rows = batch * down * across if band is None else band * across
            passes = (
                1 if band is None else -(-batch * -(-down // band) // machine.cores) * machine.cores
            )
            tile = choose_tile(rows, features, lanes, machine)
            multiply = tile.cycles * points * channels
            # What does not stay in the second cache comes from the last, partly while multiplying.
            streamed = weight_bytes * (weight_bytes > machine.l2_bytes // 2) / _BYTES_PER_CYCLE
            spilled = batch * down * row_bytes * 2 / _BYTES_PER_CYCLE
            stays = band is not None and band * row_bytes <= machine.l2_bytes
            cycles = passes * (max(multiply, streamed) + min(multiply, streamed) / 3)
            plans.append(_Plan(size, band, tile, cycles + fixed + spilled * (not stays)))
    return plans


def _transform(
    stage: Stage,
    places: list[Axis],
    rolled: Axis,
    unrolled: Axis,
    channel: Axis,
    first: Stage,
    first_dims: tuple[int, int],
    machine: Machine,
    cycles: float = 0,
) -> None:
    """Two passes over each tile, down its columns in `first` and then along its rows."""
    lanes = machine.lanes(FLOAT32)
    blocks, block = stage.split(channel, even_factor(length(channel), _CHANNEL_BLOCK, lanes))
    steps, vector = stage.split(block, lanes)
    arrange(stage, [*places, blocks, rolled, steps, unrolled, vector])
    stage.unroll(unrolled)
    stage.vectorize(vector)
    first.compute_at(stage, blocks)
    if cycles:
        in_parallel(stage, places, cycles)

    own_unrolled, own_rolled = (first.axes[dim] for dim in first_dims)
    steps, vector = first.split(first.axes[-1], lanes)
    arrange(first, [own_rolled, steps, own_unrolled, vector])
    first.unroll(own_unrolled)
    first.vectorize(vector)


def _multiply(product: Stage, weight: Stage, taps: Stage, plan: _Plan, machine: Machine) -> None:
    """One matrix product for each point of the tile."""
    *places, u, v, feature = product.axes
    (channel,) = product.reduce_axes
    tiles, rows = product.split(product.fuse(*places), plan.tile.rows)
    panels, columns = product.split(feature, plan.tile.columns)
    schedule = product.schedule
    packed = schedule[
        schedule.cache_read(weight.tensor, readers=product, layout=[u, v, panels, channel, columns])
    ]
    weight.compute_inline()
    schedule_map(taps, machine)
    schedule_map(packed, machine)
    innermost = sum_in_registers(product, [u, v, panels, tiles], [channel], rows, columns)
    prefetch_panels(product, packed.tensor, innermost, machine)
    if plan.band is None:
        in_parallel(product, [u, v], plan.cycles)
