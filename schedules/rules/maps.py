"""Stages with no reduction: elementwise chains, copies and transposes."""

from collections.abc import Sequence

from schedules.knobs import Knobs
from schedules.loops import MAX_VECTOR
from schedules.machine import CACHE_LINE, Machine
from schedules.rules import analysis
from schedules.rules.analysis import even_factor, is_fixed, length, round_up, without_units
from schedules.rules.steps import (
    arrange,
    in_parallel,
    is_worth_threads,
    merge_contiguous,
    task_count,
)
from schedules.stage import Stage
from te import node
from te.expr import Axis
from te.index import Kind

NEARBY = 4  # up to this stride, a vector is read with a few loads and shuffles
_TRANSPOSED_BLOCK = 64  # elements a side, so that whole cache lines are used on both
MAX_TRANSPOSED_TILE = 16  # more rows fit no register file, and take minutes to compile
_MANY_LOADS = 16
_MANY_TRANSPOSED = 4  # operands, which take longer to turn than a second pass takes
_WAYS = 4  # vectors in each step of a loop, for a processor to overlap
_WRITTEN_OUT = 100  # cycles of straight-line code
_MAX_LOOPS = 12
_UNCACHED = 12  # times the second cache, from which the third does not hold a copy either
_TRANSPOSED_COST = 4  # times that of a plain copy


def schedule_map(stage: Stage, machine: Machine, knobs: Knobs | None = None) -> None:
    """Vectorize a stage that is stored whole, and share it among threads."""
    knobs = knobs or Knobs()
    if source := _in_order_of_reads(stage, machine):
        schedule_map(source, machine, knobs.within("source"))
    cycles = analysis.cycles(stage, machine)
    loops = _merged_loops(stage, _undivided(stage, analysis.stored_axes(stage), machine), machine)
    if not loops:
        return
    if (across := _transposed_loop(stage, loops)) is not None:
        _transpose_in_blocks(stage, loops, across, cycles, machine, knobs)
    elif is_worth_threads(cycles, machine) or not is_fixed(*loops):
        _share_out(stage, loops, cycles, machine)
    else:
        _vectorize(stage, loops[-1], machine)


def schedule_inner_map(stage: Stage, loops: Sequence[Axis], machine: Machine) -> None:
    """Vectorize the innermost `loops` of a stage, given in the order of its storage."""
    lengths = analysis.lengths(stage)
    loops = [loop for loop in loops if lengths[loop] > 1]
    # A loop over a part of its axis does not run on into the next row.
    partial = [loop for loop in loops[1:] if lengths[loop] < length(loop)]
    if merged := _merged_loops(stage, loops, machine, *partial):
        vectorize_inner(stage, merged, machine)


def _in_order_of_reads(stage: Stage, machine: Machine) -> Stage | None:
    """A stage that does the work of this one, if it is cheaper to transpose only the result."""
    axes = without_units(analysis.stored_axes(stage))
    across = _transposed_loop(stage, axes) if axes and stage.loops == stage.axes else None
    if across is None or length(across) < analysis.lanes(stage, machine):
        return None
    reads = [x for x in analysis.reads(stage) if x.uses(across) and x.uses(axes[-1])]
    if len(reads) < _MANY_TRANSPOSED or any(walk.stride(across) != 1 for walk in reads):
        return None
    source = stage.schedule[stage.schedule.cache_write(stage.tensor)]
    last = source.axes[stage.axes.index(across)]
    source.reorder_storage(*(axis for axis in source.axes if axis != last), last)
    return source


def _undivided(stage: Stage, loops: Sequence[Axis], machine: Machine) -> list[Axis]:
    """Split each loop where its reads divide it, as in a tiling, so that they run in lines."""
    result, pending = list[Axis](), list(loops)
    while pending:
        loop = pending.pop(0)
        atoms = (atom for walk in analysis.reads(stage) for atom in walk.offset.atoms())
        divisions = (x for x in atoms if x.kind in (Kind.DIV, Kind.MOD))
        periods = {x.args[1].value for x in divisions if x.args[0] is loop.var.index}
        shortest = 2 if without_units(pending) else analysis.lanes(stage, machine)
        whole = [n for n in periods if n and n >= shortest and (loop.var.extent % n).value == 0]
        if whole and len(stage.loops) < _MAX_LOOPS:
            pending[:0] = stage.split(loop, min(whole))
        else:
            result.append(loop)
    return result


def _merged_loops(
    stage: Stage, loops: Sequence[Axis], machine: Machine, *apart: Axis
) -> list[Axis]:
    walks = [*analysis.reads(stage), analysis.write(stage)]
    kept = analysis.computed_with(stage) | {loop.var for loop in apart}
    merged = merge_contiguous(stage, without_units(loops), walks, kept)
    lanes = analysis.lanes(stage, machine)
    if len(merged) < 2 or not is_fixed(merged[-1]) or length(merged[-1]) >= lanes:
        return merged
    # Rows shorter than a vector run on into the next, and what is broadcast repeats in a pattern.
    *outer, rows, row = merged
    is_dense = all(
        walk.continues(rows, row) or not (walk.uses(rows) and walk.uses(row)) for walk in walks
    )
    if not is_dense or not kept.isdisjoint((rows.var, row.var)) or lanes * length(row) > MAX_VECTOR:
        return merged
    return [*outer, *stage.split(stage.fuse(rows, row), lanes * length(row))]


def vectorize_inner(stage: Stage, loops: Sequence[Axis], machine: Machine) -> None:
    """Vectorize the last of `loops`, in square tiles if the input runs along another of them."""
    across = _transposed_loop(stage, loops)
    if across is None:
        arrange(stage, loops)
        _vectorize(stage, loops[-1], machine)
        return
    side = min(analysis.lanes(stage, machine), MAX_TRANSPOSED_TILE)
    tiles = stage.tile(across, loops[-1], side, side)
    arrange(stage, [*(loop for loop in loops[:-1] if loop != across), *tiles])
    stage.unroll(tiles[2])
    stage.vectorize(tiles[3])


def _vectorize(stage: Stage, loop: Axis, machine: Machine) -> None:
    """A short vectorized loop is written out whole, which is too much code for a long formula."""
    lanes, steps = analysis.lanes(stage, machine), length(loop)
    cost = analysis.cycles(stage, machine) / length(*stage.loops) * steps
    loads = node.loads(stage.body)
    if machine.groups and sum(load.args[0] is not node.TRUE for load in loads) > _MANY_LOADS:
        return  # OpenCL masks a load with a branch for each lane, and PoCL takes minutes on so many
    if len(loads) > _MANY_LOADS:
        _, loop = stage.split(loop, lanes)
    elif is_fixed(loop) and 2 * _WAYS * lanes <= steps <= MAX_VECTOR and cost > _WRITTEN_OUT:
        _, loop = stage.split(loop, _WAYS * lanes)
    stage.vectorize(loop)


def _transpose_in_blocks(
    stage: Stage, loops: Sequence[Axis], across: Axis, cycles: float, machine: Machine, knobs: Knobs
) -> None:
    along, lanes = loops[-1], analysis.lanes(stage, machine)
    outer = [loop for loop in loops[:-1] if loop != across]
    is_wide = min(length(across), length(along)) > _TRANSPOSED_BLOCK
    sides = (
        even_factor(length(loop), knobs.size(name, _TRANSPOSED_BLOCK, lanes), lanes)
        for name, loop in (("block_rows", across), ("block_columns", along))
    )
    *blocks, across, along = stage.tile(across, along, *sides)
    vectorize_inner(stage, [across, along], machine)
    if knobs.flag("reads_in_order", False):
        blocks.reverse()
    tasks = in_parallel(stage, [*outer, *blocks], cycles * _TRANSPOSED_COST, machine)
    # A processor does not foresee the short pieces of rows that the next block reads.
    is_large = analysis.size_in_bytes(stage.tensor) > _UNCACHED * machine.l2_bytes
    sources = [walk.tensor for walk in analysis.reads(stage) if walk.stride(stage.loops[-2]) == 1]
    if sources and knobs.flag("prefetches", is_large and is_wide):
        stage.prefetch(sources[0], stage.loops[-3], 1, along=tasks)
    # Nor does it fetch lines ahead for stores that take turns among so many rows.
    piece = length(stage.loops[-1]) * stage.tensor.dtype.itemsize
    is_far = analysis.size_in_bytes(stage.tensor) > machine.l2_bytes // 4
    has_rows = piece >= CACHE_LINE // 2 and length(loops[-1]) > _TRANSPOSED_BLOCK
    if sources and knobs.flag("prefetches_output", is_far and has_rows):
        stage.prefetch(stage.tensor, stage.loops[-3], max(2 * CACHE_LINE // piece, 2))


def _share_out(stage: Stage, loops: Sequence[Axis], cycles: float, machine: Machine) -> None:
    """Make tasks of whole iterations of the outer loops, and pieces of the next one."""
    enough = task_count(cycles, machine) * 2
    for cut in range(len(loops)):
        each = cycles / length(*loops[: cut + 1])
        if (
            analysis.least_length(*loops[: cut + 1]) >= enough
            or each <= machine.handover_cycles / 4
        ):
            break
    loop = loops[cut]
    is_last = cut == len(loops) - 1
    multiple = CACHE_LINE if is_last else 1  # no two tasks write to one line
    steps = int(machine.handover_cycles / 2 / each) + 1
    if is_fixed(loop):
        pieces, piece = stage.split(loop, even_factor(length(loop), steps, multiple))
    else:
        pieces, piece = stage.split(loop, round_up(steps, multiple))
    _vectorize(stage, piece if is_last else loops[-1], machine)
    in_parallel(stage, [*loops[:cut], pieces], cycles, machine)


def _transposed_loop(stage: Stage, loops: Sequence[Axis]) -> Axis | None:
    """The loop along which an input is contiguous, if it is far from that along the last loop."""
    for walk in analysis.reads(stage):
        if walk.stride(loops[-1]) > NEARBY:
            for loop in loops[:-1]:
                if walk.stride(loop) == 1 and loop.var.extent.hi > NEARBY:
                    return loop
    return None
