"""Matrix products and convolutions on a GPU.

A work-group computes a block of results. For each slice of the terms it loads both operands into
local memory, and each work-item then adds to a small tile in its registers. The results of a tile
are a group's width apart, so that neighbouring work-items touch neighbouring addresses.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from schedules import forms
from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import ceil_div, length, without_units
from schedules.rules.fusion import Group
from schedules.rules.gpu.maps import schedule_map
from schedules.rules.gpu.steps import (
    fused,
    group_size,
    in_levels,
    limits,
    outermost,
    over_group,
    power_of_two_within,
)
from schedules.rules.operands import factors, own_axes, split_groups
from schedules.rules.rounding import MOST_ADDITIONS
from schedules.rules.steps import arrange, try_repack
from schedules.stage import Stage
from te.expr import Axis
from te.node import Node

_SKINNY = 4  # with so few rows or columns, the large operand is better read once, in place
_DEPTH = 16  # terms in local memory at a time
_CHAIN = 32  # long, since each level of subtotals takes a tile of registers
_TILE = 4  # results a side for each work-item


class _Side(NamedTuple):
    """The rows or the columns. Loops are named by their position among the spatial loops."""

    places: list[int]
    items: int
    tile: int


def try_schedule(group: Group, machine: Machine, knobs: Knobs) -> bool:
    anchor, result = group.anchor, group.result
    if anchor is None or not forms.factors(anchor.body) or not without_units(anchor.reduce_axes):
        return False
    if min(length(*axes) for axes in own_axes(anchor)) <= _SKINNY:
        return False
    if not _can_fuse(_terms(anchor)):
        return False
    is_along = [_lies_along_terms(anchor, operand) for operand in factors(anchor)]
    stages = list(dict.fromkeys((anchor, result)))
    split_groups(anchor, stages)
    rows, columns = _plan(anchor, result, machine, knobs)
    loops = {stage: _tile(stage, rows, columns) for stage in stages}
    schedule = anchor.schedule
    worker = schedule[schedule.cache_write(anchor.tensor, "private", layout=loops[anchor])]
    if anchor is not result:
        anchor.compute_inline()

    *blocks, y, x, tile_y, tile_x = loops[result]
    groups = result.fuse(*blocks)
    for loop, binding in ((groups, "group.x"), (y, "item.y"), (x, "item.x")):
        result.bind(loop, binding)
    result.unroll(tile_y)
    result.unroll(tile_x)
    worker.compute_at(result, x)
    _sum_slices(worker, is_along, length(y, x), machine, knobs)
    return True


def _plan(anchor: Stage, result: Stage, machine: Machine, knobs: Knobs) -> tuple[_Side, _Side]:
    loops, stored = analysis.spatial_loops(anchor), analysis.write(result)
    strides = [stored.stride(loop) for loop in analysis.spatial_loops(result)]
    a, b = factors(anchor)
    sides = [
        sorted(
            (p for p, loop in enumerate(loops) if loop.var in mine.vars - theirs.vars),
            key=lambda place: -strides[place],
        )
        for mine, theirs in ((a, b), (b, a))
    ]
    sides.sort(key=lambda places: -strides[places[-1]])  # the columns are stored side by side
    for side in sides:  # the loops that are left out pick a block, as a batch does
        while not _can_fuse([loops[place] for place in side]):
            del side[0]
    height, width = (length(*(loops[place] for place in side)) for side in sides)
    size = group_size(machine)
    tallest = power_of_two_within(min(math.isqrt(size), limits(machine).extents[1]))
    most = min(size, power_of_two_within(limits(machine).extents[1]), group_size(machine, height))
    down = knobs.size("group_rows", min(tallest, most), most=most)
    across = min(size // down, group_size(machine, width))
    tiles = [min(ceil_div(height, down), _TILE), min(ceil_div(width, across), _TILE)]
    # Smaller tiles make more groups, when there would be too few to fill the device.
    if length(*loops) < machine.cores * down * across * math.prod(tiles):
        tiles = [min(tile, _TILE // 2) for tile in tiles]
    rows, columns = (
        knobs.choose(name, (1, 2, _TILE, 6, 2 * _TILE), usual)
        for name, usual in zip(("tile_rows", "tile_columns"), tiles, strict=True)
    )
    return _Side(sides[0], down, rows), _Side(sides[1], across, columns)


def _can_fuse(loops: Sequence[Axis]) -> bool:
    """Whether a tile of the fused loop is seen to have a fixed size.

    That takes indices to add up to the fused loop again. Those of `n - 2` steps do not, and nor do
    those that are divided twice by run-time sizes.
    """
    is_simple = (len(x.var.extent.terms) + bool(x.var.extent.const) <= 1 for x in loops[1:2])
    return all(is_simple) and analysis.is_fixed(*loops[2:])


def _terms(stage: Stage) -> list[Axis]:
    """The reduce loops, ending with one along which an operand is contiguous."""
    walks = [analysis.reads(stage, operand)[0] for operand in factors(stage)]
    return sorted(without_units(stage.reduce_axes), key=lambda k: -min(w.stride(k) for w in walks))


def _lies_along_terms(stage: Stage, operand: Node) -> bool:
    """Whether its terms are contiguous. Windows that overlap make longer runs across results."""
    walk, last = analysis.reads(stage, operand)[0], _terms(stage)[-1]
    across = (walk.stride(axis) for axis in stage.axes if walk.uses(axis))
    return walk.stride(last) == 1 and all(stride >= length(last) for stride in across)


def _tile(stage: Stage, rows: _Side, columns: _Side) -> list[Axis]:
    """The spatial loops as (*blocks, item y, item x, tile y, tile x)."""
    loops = analysis.spatial_loops(stage)
    batch = [loop for p, loop in enumerate(loops) if p not in rows.places + columns.places]
    parts = []
    for side in (rows, columns):
        rest, items = stage.split(fused(stage, [loops[place] for place in side.places]), side.items)
        parts.append((*stage.split(rest, side.tile), items))
    blocks, tiles, items_yx = zip(*parts, strict=True)
    order = [*batch, *blocks, *items_yx, *tiles]
    outermost(stage, order)
    return order


def _sum_slices(
    stage: Stage, is_along: Sequence[bool], items: int, machine: Machine, knobs: Knobs
) -> None:
    *blocks, y, x, tile_y, tile_x = stage.axes
    walks = [analysis.reads(stage, operand)[0] for operand in factors(stage)]
    term = fused(stage, _terms(stage))
    copies, term_bytes = [], 0
    for operand, walk, along_terms in zip(factors(stage), walks, is_along, strict=True):
        own = [tile_x, x] if operand.vars & {x.var, tile_x.var} else [tile_y, y]
        layout = [*(loop for loop in blocks if loop.var in operand.vars), term, *own]
        if copy := try_repack(stage, walk.tensor, layout, "shared"):
            copies.append((copy, along_terms))
            term_bytes += (
                length(own[0]) * (length(own[1]) + along_terms) * copy.tensor.dtype.itemsize
            )

    room = power_of_two_within(limits(machine).local_bytes // max(term_bytes, 1))
    depth = knobs.size("slice_terms", min(_DEPTH, room), most=room)
    is_long = term.var.extent.hi > MOST_ADDITIONS
    slices, term = stage.split(term, depth)
    levels = in_levels(stage, slices, _CHAIN, MOST_ADDITIONS - depth)
    if stage.body.attr.reducer.is_float_sum and is_long:
        stage.subtotal(levels[-1])
    arrange(stage, [*levels, term, tile_y, tile_x])
    stage.unroll(tile_y)
    stage.unroll(tile_x)
    for copy, along_terms in copies:
        _load_together(copy, stage, levels[-1], along_terms, items, machine)


def _load_together(
    copy: Stage, reader: Stage, at: Axis, along_terms: bool, items: int, machine: Machine
) -> None:
    if copy.is_constant:  # packed at build time, so each slice is read from one place
        schedule_map(copy, machine)
        copy, along_terms = copy.schedule[copy.schedule.cache_read(copy.tensor, "shared")], False
    copy.compute_at(reader, at)
    if along_terms:  # neighbours then write down a column
        copy.pad_rows()
    term, *own = copy.axes[-3:]
    over_group(copy, [*own, term] if along_terms else [term, *own], items)
