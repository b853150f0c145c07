"""Reductions, and the stages around them, computed a block of rows at a time while it is in cache.

Softmax and layer norm are such groups. A reduction on its own is a group of one.
"""

from __future__ import annotations

from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import even_factor, length, stored_axes, without_units
from schedules.rules.fusion import Group
from schedules.rules.maps import schedule_inner_map
from schedules.rules.reductions import ROWS, row_loop, schedule_inner_reduction
from schedules.rules.rounding import limit_merged_rounding
from schedules.rules.steps import arrange, in_parallel, task_count
from schedules.stage import Stage
from te import node
from te.expr import Axis, Size, as_size
from te.index import maximum, minimum
from te.node import Op

# These do not depend on the number of cores, so neither does the order of a sum.
_ENOUGH_TASKS = 16
_CHUNK = 2**15  # terms of a long reduction in each task
_MIN_STRIP = 2048  # bytes of each row that a task should read in one go


def schedule_rows(group: Group, machine: Machine) -> None:
    anchor = group.anchor
    if anchor and (partials := _split_long(anchor, machine)):
        _schedule_blocks(Group.of(partials), machine)
        _schedule_blocks(group, machine)
        limit_merged_rounding(partials, anchor)
    else:
        _schedule_blocks(group, machine)


def _schedule_blocks(group: Group, machine: Machine) -> None:
    result = group.result
    stages = [result, *group.members]
    cycles = sum(analysis.cycles(stage, machine) for stage in stages)
    reductions = [stage for stage in stages if stage.is_reduction]
    main = max(reductions or stages, key=lambda stage: length(*stage.loops))
    inner = stored_axes(result)
    shared = [axis for axis in inner if axis.var in group.shared]
    if group.anchor and (walks := analysis.reads(main)):
        # An axis along which the main operand is used again stays inside the block.
        own = dict(zip(result.axes, main.axes, strict=True))
        shared = [axis for axis in shared if walks[0].uses(own[axis])] or shared
    if shared:
        is_rows = not main.is_reduction or row_loop(main, machine) is not None
        cut = len(shared) - 1
        blocks, block = result.split(
            shared[cut], _block(group, main, shared, is_rows, cycles, machine)
        )
        inner = [
            block if axis == shared[cut] else axis for axis in inner if axis not in shared[:cut]
        ]
        tasks = in_parallel(result, [*shared[:cut], blocks], cycles)
        for member in group.members:
            member.compute_at(result, tasks)
    for stage in stages:
        loops = inner if stage is result else stored_axes(stage)
        if stage.is_reduction:
            schedule_inner_reduction(stage, loops, machine)
        elif not _overlap_memory(stage, loops, machine):
            schedule_inner_map(stage, loops, machine)


def _overlap_memory(stage: Stage, loops: list[Axis], machine: Machine) -> bool:
    """While a slow inner stage computes, fetch the next block's input and this block's output.

    The stages before and after it then find their data in cache, and no longer wait on memory.
    """
    loops, walks, output = without_units(loops), analysis.reads(stage), stage.root.tensor
    is_slow = any(part.op is Op.CALL for part in node.walk(stage.body))
    is_large = analysis.size(output) * output.dtype.itemsize > machine.l2_bytes // 2
    if not (stage.place and is_slow and is_large and output.dims == stage.op.dims and loops[1:]):
        return False
    lengths = analysis.lengths(stage)
    if not walks or walks[0].stride(loops[-1]) != 1 or lengths[loops[-1]] < length(loops[-1]):
        return False
    steps, vectors = stage.split(loops[-1], 4 * analysis.lanes(stage, machine))
    arrange(stage, [*loops[:-1], steps, vectors])
    stage.vectorize(vectors)
    stage.prefetch(walks[0].tensor, steps, lengths[loops[-2]], along=loops[-2])
    stage.prefetch(output, steps, 0)
    return True


def _block(
    group: Group, main: Stage, shared: list[Axis], is_rows: bool, cycles: float, machine: Machine
) -> Size:
    """How many steps of the innermost shared axis to compute at a time."""
    extent, itemsize = length(shared[-1]), main.tensor.dtype.itemsize
    pieces = -(-task_count(cycles, machine) // length(*shared[:-1]))
    step_bytes = length(*main.loops) // length(*shared) * itemsize
    is_reread = group.anchor is None
    lanes = analysis.lanes(main, machine)
    if is_rows:
        # Several short rows keep the processor busy while each waits for its reduction.
        limit = machine.l1_bytes // 4 // step_bytes if is_reread else machine.l1_bytes // 32
        multiple = (
            lanes if limit >= lanes and extent >= lanes * pieces else 1 if is_reread else ROWS
        )
    else:
        limit = (
            machine.l2_bytes // 4 // step_bytes if is_reread else machine.l1_bytes // 4 // itemsize
        )
        pieces, multiple = min(pieces, machine.cores), 2 * lanes
        if (width := shared[-1].var.extent).terms and not is_reread:
            multiple *= 4
            units = minimum(width.ceildiv(pieces * multiple), max(limit // multiple, 1))
            return as_size(maximum(units, 1) * multiple)
    return even_factor(extent, min(limit, -(-extent // pieces)), multiple)


def _split_long(stage: Stage, machine: Machine) -> Stage | None:
    """A stage of partial results, if the results alone are too few to share among threads."""
    walks, terms = analysis.reads(stage), without_units(analysis.reduce_loops(stage))
    if not walks or not terms:
        return None
    main = walks[0]
    spatial = [loop for loop in analysis.spatial_loops(stage) if main.uses(loop)]
    is_rows = row_loop(stage, machine) is not None
    tasks = (
        length(*spatial)
        if is_rows
        else length(*spatial) * stage.tensor.dtype.itemsize // _MIN_STRIP
    )
    is_open = any(loop.var.extent.hi > _CHUNK and loop.var.extent.terms for loop in terms)
    outer = max(terms, key=main.stride)
    others = length(*terms) // length(outer)
    steps = max(_CHUNK // (others * length(*spatial)), 1 if is_rows else -(-128 // others))
    is_wide = any(loop.var.extent.terms for loop in spatial)
    if tasks >= _ENOUGH_TASKS or is_wide or not (is_open or length(outer) >= 4 * steps):
        return None
    chunks, _ = stage.split(outer, steps)
    partials = stage.schedule.rfactor(stage.tensor, chunks)
    return stage.schedule[partials[0] if isinstance(partials, tuple) else partials]
