"""Reductions, and the stages around them, computed a block of rows at a time while it is in cache.

Softmax and layer norm are such groups. A reduction on its own is a group of one.
"""

import math

from schedules.knobs import Knobs
from schedules.machine import CACHE_LINE, Machine
from schedules.rules import analysis
from schedules.rules.analysis import (
    ceil_div,
    even_factor,
    is_fixed,
    length,
    stored_axes,
    without_units,
)
from schedules.rules.fusion import Group
from schedules.rules.maps import schedule_inner_map, schedule_map
from schedules.rules.reductions import ROWS, row_loop, schedule_inner_reduction
from schedules.rules.rounding import LONGEST_PLAIN_SUM, limit_merged_rounding, with_nominal_cores
from schedules.rules.steps import arrange, in_parallel, merge_contiguous, pieces_of_each
from schedules.stage import Stage
from te import node
from te.expr import Axis, Size, as_size
from te.index import maximum, minimum
from te.node import Op

# These do not depend on the number of cores, so neither does the order of a sum.
_ENOUGH_TASKS = 16
_ENOUGH_BLOCKS = 8
_LARGEST_BLOCK = 2**18  # bytes
_CHUNK = 2**15  # terms of a long reduction in each task
_CHUNK_ROWS = 128  # or at least this many rows, where it runs down the columns
_SHORT_ROW, _MANY_ROWS = 16, 256
_MIN_STRIP = 2048  # bytes of each row that a task should read in one go


def schedule_rows(group: Group, machine: Machine, knobs: Knobs) -> None:
    anchor = group.anchor
    if (terms := _open_row(group, machine)) is not None:
        # The levels of a float sum that may be of any length cost more than a short row does.
        sums = any(x.is_reduction and x.body.attr.reducer.is_float_sum for x in group.stages)
        copies = [group.specialized(terms, x) for x in (_SHORT_ROW, LONGEST_PLAIN_SUM)[: 1 + sums]]
        for place, copy in enumerate(copies):
            schedule_blocks(copy, machine, knobs.within(f"short{place}"))
    if not anchor and _is_better_apart(group):
        for place, stage in enumerate(reversed(group.stages)):
            own = knobs.within(f"kernel{place}")
            if stage.is_reduction:
                schedule_rows(Group.of(stage), machine, own)
            else:
                schedule_map(stage, machine, own)
    elif anchor and (partials := _split_long(anchor, machine, knobs)):
        schedule_blocks(Group.of(partials), machine, knobs.within("partials"))
        schedule_blocks(group, machine, knobs)
        limit_merged_rounding(partials, anchor)
    else:
        schedule_blocks(group, machine, knobs)


def _open_row(group: Group, machine: Machine) -> Axis | None:
    """The terms of many rows of run-time length, which may be too few to fill a vector."""
    stage = _main_stage(group)
    terms, walks = without_units(stage.reduce_axes), analysis.reads(stage)
    may_vary = group.can_specialize and not group.result.variants
    if len(terms) != 1 or is_fixed(*terms) or not (walks and may_vary):
        return None
    is_many = length(*filter(walks[0].uses, stage.axes)) >= _MANY_ROWS
    return terms[0] if is_many and row_loop(stage, machine) is not None else None


def _is_better_apart(group: Group) -> bool:
    """Whether its blocks would be too few for the threads, and too large to stay in cache."""
    main = _main_stage(group)
    if not main.is_reduction or not is_fixed(*main.loops):
        return False
    blocks = math.prod(analysis.estimate(axis.extent) for axis in group.shared)
    walks, terms = analysis.reads(main), without_units(analysis.reduce_loops(main))
    if walks and terms:  # a block holds whole cache lines
        columns = min(map(walks[0].stride, terms))
        blocks //= max(min(columns, CACHE_LINE // main.tensor.dtype.itemsize, blocks), 1)
    size = length(*main.loops) * main.tensor.dtype.itemsize
    return blocks < _ENOUGH_BLOCKS and size > blocks * _LARGEST_BLOCK


def _main_stage(group: Group) -> Stage:
    reductions = [stage for stage in group.stages if stage.is_reduction]
    return max(reductions or group.stages, key=lambda stage: length(*stage.loops))


def schedule_blocks(group: Group, machine: Machine, knobs: Knobs) -> None:
    inner = _cut_into_tasks(group, machine, knobs) if group.shared else stored_axes(group.result)
    for place, stage in enumerate(group.stages):
        own = knobs.within(f"stage{place}") if group.members[1:] or not group.anchor else knobs
        loops = inner if stage is group.result else stored_axes(stage)
        if stage.is_reduction:
            schedule_inner_reduction(stage, loops, machine, own)
        elif not _overlap_memory(stage, loops, machine, own):
            schedule_inner_map(stage, loops, machine)


def _cut_into_tasks(group: Group, machine: Machine, knobs: Knobs) -> list[Axis]:
    """Make a task of each block. Returns the result's spatial loops inside a task."""
    result = group.result
    cycles = sum(analysis.cycles(stage, machine) for stage in group.stages)
    main = _main_stage(group)
    shared = [axis for axis in stored_axes(result) if axis.var in group.shared]
    if group.anchor and (walks := analysis.reads(main)):
        # An axis along which the main operand is used again stays inside the block.
        own = dict(zip(result.axes, main.axes, strict=True))
        if moving := [axis for axis in shared if walks[0].uses(own[axis])]:
            shared = moving
        else:  # the block becomes the register tile, which decides the order of the terms
            machine = with_nominal_cores(machine)

    axes = stored_axes(result)
    if main is result and not group.members and row_loop(main, machine) is None:
        walks = [*analysis.reads(main), *analysis.counters(main), analysis.write(main)]
        others = [axis for axis in axes if axis not in shared]
        if not without_units(others):  # columns that lie side by side are one axis
            shared = merge_contiguous(main, shared, walks, ())
            axes = [*others, *shared]

    *outer, cut = shared
    pieces = pieces_of_each(outer, cycles, machine)
    step_bytes = length(*main.loops) // length(*shared) * main.tensor.dtype.itemsize
    step_bytes = max(step_bytes, 1)  # the main stage may be empty
    has_terms = bool(without_units(analysis.reduce_loops(main)))
    is_rows = not has_terms or row_loop(main, machine) is not None
    block_size = _rows_in_block if is_rows else _columns_in_block
    size = block_size(group, main, cut, pieces, step_bytes, machine)
    if isinstance(size, int):
        size = knobs.size("block", size, most=max(size, length(cut)))
    blocks, block = result.split(cut, size)
    tasks = in_parallel(result, [*outer, blocks], cycles, machine)
    for member in group.members:
        member.compute_at(result, tasks)
    return [block if axis == cut else axis for axis in axes if axis not in outer]


def _rows_in_block(
    group: Group, main: Stage, rows: Axis, pieces: int, row_bytes: int, machine: Machine
) -> Size:
    """Several short rows keep the processor busy while each waits for its reduction."""
    extent, lanes = length(rows), analysis.lanes(main, machine)
    limit = machine.l1_bytes // 32 if group.anchor else machine.l1_bytes // 4 // row_bytes
    if not is_fixed(rows):  # as few as make a task worth handing over, however many there are
        row_cycles = analysis.cycles(main, machine) * len(group.stages) / length(*main.axes)
        wanted = ceil_div(machine.handover_cycles // 2, int(row_cycles) + 1)
        limit = min(limit, wanted if is_fixed(*analysis.reduce_loops(main)) else lanes)
        pieces = 1
    if limit >= lanes and extent >= lanes * pieces:
        multiple = lanes
    else:
        is_lone = group.anchor is not None and is_fixed(rows)
        multiple = ROWS if is_lone or any(map(_reads_several_rows, group.stages)) else 1
    return even_factor(extent, min(limit, ceil_div(extent, pieces)), multiple)


def _columns_in_block(
    group: Group, main: Stage, columns: Axis, pieces: int, column_bytes: int, machine: Machine
) -> Size:
    """Wide strips read memory best, so there is at most one for each core."""
    pieces, multiple = min(pieces, machine.cores), 2 * analysis.lanes(main, machine)
    if group.anchor:  # only the totals are read again
        limit = machine.l1_bytes // 4 // main.tensor.dtype.itemsize
    else:
        limit = machine.l2_bytes // 4 // column_bytes
    if group.anchor and not is_fixed(columns):
        multiple *= 4
        units = minimum(columns.var.extent.ceildiv(pieces * multiple), max(limit // multiple, 1))
        return as_size(maximum(units, 1) * multiple)
    return even_factor(length(columns), min(limit, ceil_div(length(columns), pieces)), multiple)


def _reads_several_rows(stage: Stage) -> bool:
    """Whether more than one operand runs along the terms, so that rows may share one."""
    terms = analysis.reduce_loops(stage)
    return sum(any(map(walk.uses, terms)) for walk in analysis.reads(stage)) > 1


def _overlap_memory(stage: Stage, loops: list[Axis], machine: Machine, knobs: Knobs) -> bool:
    """While a slow inner stage computes, fetch the next block's input and this block's output.

    The stages before and after it then find their data in cache, and no longer wait on memory.
    """
    loops, walks, output = without_units(loops), analysis.reads(stage), stage.root.tensor
    is_slow = any(part.op is Op.CALL for part in node.walk(stage.body))
    is_large = analysis.size_in_bytes(output) > machine.l2_bytes // 2
    if not (stage.place and is_slow and is_large and output.dims == stage.op.dims and loops[1:]):
        return False
    lengths = analysis.lengths(stage)
    lanes = analysis.lanes(stage, machine)
    if (
        not walks
        or walks[0].stride(loops[-1]) != 1
        or lengths[loops[-1]] < max(length(loops[-1]), lanes)
        or not knobs.flag("prefetches", True)
    ):
        return False
    steps, vectors = stage.split(loops[-1], 4 * lanes)
    arrange(stage, [*loops[:-1], steps, vectors])
    stage.vectorize(vectors)
    stage.prefetch(walks[0].tensor, steps, lengths[loops[-2]], along=loops[-2])
    stage.prefetch(output, steps, 0)
    return True


def _split_long(stage: Stage, machine: Machine, knobs: Knobs) -> Stage | None:
    """A stage of partial results, if the results alone are too few to share among threads."""
    walks, terms = analysis.reads(stage), without_units(analysis.reduce_loops(stage))
    if not walks or not terms:
        return None
    main = walks[0]
    spatial = [loop for loop in analysis.spatial_loops(stage) if main.uses(loop)]
    is_rows, results = row_loop(stage, machine) is not None, analysis.least_length(*spatial)
    tasks = results if is_rows else results * stage.tensor.dtype.itemsize // _MIN_STRIP
    if tasks >= _ENOUGH_TASKS or not (is_fixed(*spatial) or (is_rows and is_fixed(*terms))):
        return None
    outer = max(terms, key=main.stride)
    others = length(*terms) // length(outer)
    steps = max(_CHUNK // (others * results), 1 if is_rows else ceil_div(_CHUNK_ROWS, others))
    may_be_long = any(loop.var.extent.hi > _CHUNK and not is_fixed(loop) for loop in terms)
    if length(outer) < 4 * steps and not may_be_long:
        return None
    chunks, _ = stage.split(outer, knobs.size("chunk", steps))
    partials = stage.schedule.rfactor(stage.tensor, chunks)
    return stage.schedule[partials[0] if isinstance(partials, tuple) else partials]
