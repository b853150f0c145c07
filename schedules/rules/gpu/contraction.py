"""Matrix products and convolutions on a GPU.

A work-group computes a block of results. For each slice of the terms it loads both operands into
local memory, and each work-item then adds to a small tile in its registers. The results of a tile
are a group's width apart, so that neighbouring work-items touch neighbouring addresses. Their
operands lie side by side in local memory, so that one load fetches several.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from schedules import forms
from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import ceil_div, is_fixed, length, without_units
from schedules.rules.fusion import Group
from schedules.rules.gpu.blocks import Block, choose_block
from schedules.rules.gpu.maps import schedule_map
from schedules.rules.gpu.reductions import schedule_reductions
from schedules.rules.gpu.steps import (
    fused,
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
from te import dtypes
from te.expr import Axis
from te.node import Node

_SKINNY = 4  # with so few rows or columns, the large operand is better read once, in place
_DEPTH = 16  # terms in local memory at a time
_CHAIN = 32  # long, since each level of subtotals takes a tile of registers
_RUN = 4  # elements that one load from local memory fetches
_ENOUGH_RESULTS = 2**21  # whatever the number of cores, which must not change the order of a sum
_LEAST_SHARE = 128  # terms of a partial result
_MOST_SHARES = 32


class _Sides(NamedTuple):
    """The spatial loops, each named by its position among them."""

    rows: list[int]
    columns: list[int]


def try_schedule(group: Group, machine: Machine, knobs: Knobs) -> bool:
    anchor = group.anchor
    if anchor is None or not forms.factors(anchor.body) or not without_units(anchor.reduce_axes):
        return False
    if min(length(*axes) for axes in own_axes(anchor)) <= _SKINNY:
        return False
    if not _can_fuse(_terms(anchor)):
        return False
    if partials := _try_sharing_terms(anchor, knobs):
        additions = MOST_ADDITIONS - length(*anchor.reduce_axes)
        _schedule(partials, partials, additions, machine, knobs)
        schedule_reductions(group, machine, knobs)
    else:
        _schedule(anchor, group.result, MOST_ADDITIONS, machine, knobs)
    return True


def _try_sharing_terms(anchor: Stage, knobs: Knobs) -> Stage | None:
    """A stage of partial results, if the results alone would leave much of the device idle."""
    if anchor.is_constant or not is_fixed(*anchor.loops):
        return None
    terms = _terms(anchor)
    longest = max(terms, key=length)
    most = min(length(*terms) // _LEAST_SHARE, _MOST_SHARES)
    counts = [count for count in range(1, max(most, 1) + 1) if length(longest) % count == 0]
    wanted = max(_ENOUGH_RESULTS // length(*anchor.axes), 1)
    count = knobs.choose("term_shares", counts, max(n for n in counts if n <= wanted))
    if count == 1:
        return None
    return anchor.schedule[
        anchor.schedule.rfactor(anchor.tensor, anchor.split(longest, nparts=count)[0])
    ]


def _schedule(anchor: Stage, result: Stage, additions: int, machine: Machine, knobs: Knobs) -> None:
    is_along = [_lies_along_terms(anchor, operand) for operand in factors(anchor)]
    stages = list(dict.fromkeys((anchor, result)))
    split_groups(anchor, stages)
    sides = _find_sides(anchor, result)
    loops = {stage: _as_matrices(stage, sides) for stage in stages}
    *batch, height, width = map(length, loops[anchor])
    block = choose_block(
        math.prod(batch), height, width, _bytes_per_result(anchor, additions), machine, knobs
    )

    # Through a copy with the fused axes, a tile is seen to be small even where it crosses images.
    schedule = anchor.schedule
    flat = schedule[schedule.cache_write(anchor.tensor, "private", layout=loops[anchor])]
    *blocks, y, x, tile_y, tile_x = _tile(flat, flat.axes, block)
    runs = [flat.split(tile, math.gcd(length(tile), _RUN)) for tile in (tile_y, tile_x)]
    layout = [*blocks, y, x, *runs[0], *runs[1]]
    worker = schedule[schedule.cache_write(flat.tensor, "private", layout=layout)]
    if anchor is not result:
        anchor.compute_inline()

    *blocks, y, x, tile_y, tile_x = _tile(result, loops[result], block)
    groups = result.fuse(*blocks)
    for loop, binding in ((groups, "group.x"), (y, "item.y"), (x, "item.x")):
        result.bind(loop, binding)
    result.unroll(tile_y)
    result.unroll(tile_x)
    flat.compute_at(result, tile_x)
    worker.compute_at(result, x)
    _sum_slices(worker, is_along, length(y, x), additions, machine, knobs)


def _find_sides(anchor: Stage, result: Stage) -> _Sides:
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
    return _Sides(*sides)


def _as_matrices(stage: Stage, sides: _Sides) -> list[Axis]:
    """The spatial loops as (*batch, rows, columns)."""
    loops = analysis.spatial_loops(stage)
    batch = [loop for p, loop in enumerate(loops) if p not in sides.rows + sides.columns]
    return [*batch, *(fused(stage, [loops[place] for place in side]) for side in sides)]


def _bytes_per_result(stage: Stage, additions: int) -> int:
    """In registers, where each level of a long sum has a tile of its own."""
    count, size = _most_terms(stage), dtypes.accumulator(stage.tensor.dtype).itemsize
    if not stage.body.attr.reducer.is_float_sum or count <= additions:
        return max(size, 4)
    return size * (2 if _chain(count, _DEPTH, additions) else additions // _CHAIN)


def _most_terms(stage: Stage) -> int:
    return math.prod(loop.var.extent.hi for loop in analysis.reduce_loops(stage))


def _chain(count: int, depth: int, additions: int) -> int | None:
    """The most slices to a subtotal with which two levels keep a sum accurate, if any do."""
    slices = ceil_div(count, depth)
    chains = range(additions // depth, 0, -1)
    fitting = [n for n in chains if n * depth + ceil_div(slices, n) <= additions]
    return min(fitting, key=lambda n: (ceil_div(slices, n), n), default=None)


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


def _tile(stage: Stage, loops: Sequence[Axis], block: Block) -> list[Axis]:
    """(*batch, rows, columns) as (*blocks, item y, item x, tile y, tile x)."""
    *batch, rows, columns = loops
    parts = []
    for loop, side in ((rows, block.rows), (columns, block.columns)):
        rest, items = stage.split(loop, side.items)
        parts.append((*stage.split(rest, side.tile), items))
    blocks, tiles, items_yx = zip(*parts, strict=True)
    order = [*batch, *blocks, *items_yx, *tiles]
    outermost(stage, order)
    return order


def _sum_slices(
    stage: Stage,
    is_along: Sequence[bool],
    items: int,
    additions: int,
    machine: Machine,
    knobs: Knobs,
) -> None:
    blocks, (y, x), tile = stage.axes[:-6], stage.axes[-6:-4], stage.axes[-4:]
    walks = [analysis.reads(stage, operand)[0] for operand in factors(stage)]
    terms = _terms(stage)
    if terms[1:] and knobs.flag("longest_last", _is_free_to_order(stage, terms)):
        terms.sort(key=length)
    term = fused(stage, terms)
    copies, term_bytes = [], 0
    for operand, walk, along_terms in zip(factors(stage), walks, is_along, strict=True):
        is_column = any(loop.var in operand.vars for loop in (x, *tile[2:]))
        item, runs, run = (x, *tile[2:]) if is_column else (y, *tile[:2])
        layout = [*(loop for loop in blocks if loop.var in operand.vars), runs, term, item, run]
        if copy := try_repack(stage, walk.tensor, layout, "shared"):
            copies.append((copy, along_terms))
            size = length(runs, run) * (length(item) + along_terms)
            term_bytes += size * copy.tensor.dtype.itemsize

    room = power_of_two_within(limits(machine).local_bytes // max(term_bytes, 1))
    depth = knobs.size("slice_terms", min(_DEPTH, room), most=room)
    slices, term = _in_slices(stage, term, depth, additions)
    arrange(stage, [term, *tile])
    for loop in tile:
        stage.unroll(loop)
    for copy, along_terms in copies:
        _load_together(copy, stage, slices, along_terms, items, machine, knobs)


def _is_free_to_order(stage: Stage, terms: Sequence[Axis]) -> bool:
    """Whether a slice may run along channels: it then has one tap, and one test for padding."""
    has_weights = any(analysis.is_constant(stage, [operand]) for operand in factors(stage))
    return has_weights and is_fixed(*terms) and max(map(length, terms)) % _DEPTH == 0


def _in_slices(stage: Stage, term: Axis, depth: int, additions: int) -> tuple[Axis, Axis]:
    """The innermost loop over slices, and the loop within one."""
    count = term.var.extent.hi
    slices, term = stage.split(term, depth)
    if not stage.body.attr.reducer.is_float_sum or count <= additions:
        return slices, term
    if chain := _chain(count, depth, additions):
        subtotals, slices = stage.split(slices, chain)
    else:
        subtotals = slices = in_levels(stage, slices, _CHAIN, additions - depth)[-1]
    stage.subtotal(subtotals)
    return slices, term


def _load_together(
    copy: Stage,
    reader: Stage,
    at: Axis,
    along_terms: bool,
    items: int,
    machine: Machine,
    knobs: Knobs,
) -> None:
    if copy.is_constant:  # packed at build time, so each slice is read from one place
        schedule_map(copy, machine, Knobs())
        copy = copy.schedule[copy.schedule.cache_read(copy.tensor, "shared")]
        copy.compute_at(reader, at)
        over_group(copy, copy.axes[-4:], items)
        return
    copy.compute_at(reader, at)
    runs, term, item, run = copy.axes[-4:]
    if not along_terms and knobs.flag("own_columns", False):
        # One address and one test for padding then serve all of a work-item's loads.
        over_group(copy, [term, runs, run, item], items)
        return
    if along_terms:  # neighbours then write down a column
        copy.pad_rows(axis=item)
    over_group(copy, [runs, item, term] if along_terms else [runs, term, item], items)
    arrange(copy, [run])
    copy.unroll(run)
