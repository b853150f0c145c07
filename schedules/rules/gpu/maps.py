"""Stages with no reduction, on a GPU: neighbouring work-items take neighbouring elements."""

from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import length, stored_axes, without_units
from schedules.rules.gpu.steps import (
    group_size,
    limits,
    outermost,
    over_grid,
    over_group,
    points_per_item,
    unroll_if_short,
)
from schedules.rules.steps import try_repack
from schedules.stage import Stage

_TILE = 32  # elements a side of a transposed tile: one wave reads or writes one row of it
_SHORT = 8


def schedule_map(stage: Stage, machine: Machine, knobs: Knobs) -> None:
    loops = without_units(stored_axes(stage))
    if loops and stage.is_constant:
        over_grid(stage, loops, machine)
    elif loops and not _try_transposing(stage, machine):
        over_grid(stage, loops, machine, points_per_item(loops, machine, knobs))


def _try_transposing(stage: Stage, machine: Machine) -> bool:
    """Turn tiles in local memory, so that both the reads and the writes are contiguous."""
    *others, along = without_units(stored_axes(stage))
    walks = [walk for walk in analysis.reads(stage) if walk.stride(along) > _SHORT]
    pairs = [(walk, loop) for walk in walks for loop in others if walk.stride(loop) == 1]
    size = group_size(machine)
    if not pairs or min(length(along), length(pairs[0][1])) < _SHORT or size < _TILE:
        return False
    source, across = pairs[0]
    others.remove(across)
    tile_y, tile_x, y, x = stage.tile(across, along, _TILE, _TILE)
    layout = [*filter(source.uses, others), tile_y, tile_x, x, y]
    tile = try_repack(stage, source.tensor, layout, "shared")
    turns, y = stage.split(y, min(size // _TILE, limits(machine).extents[1]))
    outermost(stage, [*others, tile_y, tile_x, turns, y, x])
    groups = stage.fuse(*others, tile_y, tile_x)
    for loop, binding in ((groups, "group.x"), (y, "item.y"), (x, "item.x")):
        stage.bind(loop, binding)
    unroll_if_short(stage, [turns])
    if tile and tile.is_constant:
        schedule_map(tile, machine, Knobs())
    elif tile:
        tile.compute_at(stage, groups)
        tile.pad_rows()
        over_group(tile, tile.axes[-2:], length(y, x))
    return True
