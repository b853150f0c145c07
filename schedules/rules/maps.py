"""Stages with no reduction: elementwise chains, copies and transposes."""

from __future__ import annotations

from collections.abc import Sequence

from schedules.machine import CACHE_LINE, Machine
from schedules.rules import analysis
from schedules.rules.analysis import even_factor, length, without_units
from schedules.rules.fusion import Group
from schedules.rules.steps import (
    PARALLEL_CYCLES,
    arrange,
    in_parallel,
    is_worth_threads,
    merge_contiguous,
    task_count,
)
from schedules.stage import Stage
from te.expr import Axis

NEARBY = 4  # up to this stride, a vector is read with a few loads and shuffles
_TRANSPOSED_BLOCK = 64  # elements a side, so that whole cache lines are used on both


def inherit_layout(group: Group) -> None:
    """Store each stage in the order that its main input is, so that neither is transposed."""
    for stage in (*reversed(group.members), group.result):
        walks = analysis.reads(stage)
        axes = without_units(stage.axes)
        if stage.is_output or not walks or not all(map(walks[0].uses, axes)):
            continue
        source = walks[0].tensor
        if list(stage.schedule.storage_order(source)) != list(range(source.ndim)):
            order = sorted(
                stage.axes, key=lambda a: -walks[0].stride(a) if a in axes else -analysis.IRREGULAR
            )
            stage.reorder_storage(*order)


def schedule_map(stage: Stage, machine: Machine) -> None:
    """Vectorize a stage that is stored whole, and share it among threads."""
    cycles = analysis.cycles(stage, machine)
    loops = merged_loops(stage, analysis.stored_axes(stage))
    if not loops:
        return
    across = _transposed_loop(stage, loops)
    outer = [loop for loop in loops[:-1] if loop != across]
    if across is not None:
        factors = (
            even_factor(length(x), _TRANSPOSED_BLOCK, analysis.lanes(stage, machine))
            for x in (across, loops[-1])
        )
        *blocks, across, along = stage.tile(across, loops[-1], *factors)
        vectorize_inner(stage, [across, along], machine)
        in_parallel(stage, [*outer, *blocks], cycles * 4)
        return
    if not is_worth_threads(cycles):
        stage.vectorize(loops[-1])
        return
    # Tasks are whole iterations of the outer loops, and pieces of the next one.
    tasks = task_count(cycles, machine) * 2
    cut = 0
    while (
        cut < len(outer)
        and _least(loops[: cut + 1]) < tasks
        and cycles / length(*loops[: cut + 1]) > PARALLEL_CYCLES / 4
    ):
        cut += 1
    each = cycles / length(*loops[: cut + 1])
    multiple = CACHE_LINE if cut == len(outer) else 1
    is_fixed = loops[cut].var.extent.value is not None
    wanted = int(PARALLEL_CYCLES / 2 / each) + 1
    factor = (
        even_factor(length(loops[cut]), wanted, multiple)
        if is_fixed
        else -(-wanted // multiple) * multiple
    )
    pieces, loops[cut] = stage.split(loops[cut], factor)
    stage.vectorize(loops[-1])
    in_parallel(stage, [*loops[:cut], pieces], cycles)


def schedule_inner_map(stage: Stage, loops: Sequence[Axis], machine: Machine) -> None:
    """Vectorize the innermost `loops` of a stage, given in the order of its storage."""
    lengths = analysis.lengths(stage)
    loops = [loop for loop in loops if lengths[loop] > 1]
    # A loop over a part of its axis does not run on into the next row.
    partial = [loop for loop in loops[1:] if lengths[loop] < length(loop)]
    if merged := merged_loops(stage, loops, *partial):
        vectorize_inner(stage, merged, machine)


def merged_loops(stage: Stage, loops: Sequence[Axis], *apart: Axis) -> list[Axis]:
    walks = [*analysis.reads(stage), analysis.write(stage)]
    keep: set[object] = {*analysis.computed_with(stage), *(loop.var for loop in apart)}
    return merge_contiguous(stage, without_units(loops), walks, keep)


def vectorize_inner(stage: Stage, loops: Sequence[Axis], machine: Machine) -> None:
    """Vectorize the last of `loops`, in square tiles if the input runs along another of them."""
    across = _transposed_loop(stage, loops)
    if across is None:
        arrange(stage, loops)
        stage.vectorize(loops[-1])
        return
    lanes = analysis.lanes(stage, machine)
    tiles = stage.tile(across, loops[-1], lanes, lanes)
    arrange(stage, [*(loop for loop in loops[:-1] if loop != across), *tiles])
    stage.unroll(tiles[2])
    stage.vectorize(tiles[3])


def _transposed_loop(stage: Stage, loops: Sequence[Axis]) -> Axis | None:
    """The loop along which an input is contiguous, if it is far from that along the last loop."""
    for walk in analysis.reads(stage):
        if walk.stride(loops[-1]) > NEARBY:
            for loop in loops[:-1]:
                if walk.stride(loop) == 1 and loop.var.extent.hi > NEARBY:
                    return loop
    return None


def _least(loops: Sequence[Axis]) -> int:
    """The iterations that there are for sure; a run-time size is often a batch of 1."""
    return length(*(loop for loop in loops if loop.var.extent.value is not None))
