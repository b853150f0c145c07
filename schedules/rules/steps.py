"""Short sequences of primitives that several rules share."""

from __future__ import annotations

from collections.abc import Sequence

from schedules.machine import Machine
from schedules.rules.analysis import Walk, estimate, even_factor, length
from schedules.stage import Stage
from te.dtypes import FLOAT32
from te.errors import ScheduleError
from te.expr import Axis, Expr
from te.tensor import Tensor

PARALLEL_CYCLES = 8000  # below this, handing work to another thread costs more than it saves
TASKS_PER_CORE = 8  # enough that a core that is slowed down can hand some over

# A float32 sum is off by at most 2**-24 of its summed magnitudes for each addition in its longest
# chain. To stay within 1e-5 the chains of all levels may add up to 167, and merging lanes takes 6.
_CHAIN = 160
_INNER_CHAIN = 128


def arrange(stage: Stage, loops: Sequence[Axis]) -> None:
    """Make `loops` the innermost, in this order."""
    order = (*(loop for loop in stage.loops if loop not in loops), *loops)
    if order != stage.loops:
        stage.reorder(*order)


def merge_contiguous(stage: Stage, loops: Sequence[Axis], walks: Sequence[Walk], keep: set[object]) -> list[Axis]:
    """Fuse each run of `loops` that all `walks` go through as one. Loops in `keep` stay apart."""
    runs: list[list[Axis]] = []
    for loop in loops:
        last = runs[-1][-1] if runs else None
        is_free = last is not None and keep.isdisjoint((last.var, loop.var))
        if last is not None and is_free and all(walk.continues(last, loop) for walk in walks):
            runs[-1].append(loop)
        else:
            runs.append([loop])
    arrange(stage, loops)
    return [stage.fuse(*run) if run[1:] else run[0] for run in runs]


def in_parallel(stage: Stage, loops: Sequence[Axis], cycles: float, machine: Machine) -> Axis:
    """Make `loops` the outermost and fuse them, as tasks for threads if the work is worth it."""
    order = (*loops, *(loop for loop in stage.loops if loop not in loops))
    if order != stage.loops:
        stage.reorder(*order)
    tasks = stage.fuse(*loops) if loops[1:] else loops[0]
    if is_worth_threads(cycles):
        stage.parallel(tasks)
    return tasks


def is_worth_threads(cycles: float) -> bool:
    return cycles >= PARALLEL_CYCLES


def task_count(cycles: float, machine: Machine) -> int:
    """How many tasks to cut this much work into."""
    if not is_worth_threads(cycles):
        return 1
    each = max(1, min(TASKS_PER_CORE, int(cycles / PARALLEL_CYCLES / machine.cores)))
    return machine.cores * each


def try_repack(stage: Stage, tensor: Tensor, layout: Sequence[Expr]) -> Stage | None:
    """The stage of a repacked copy, or None if `tensor` is read in a way that one cannot hold."""
    try:
        return stage.schedule[stage.schedule.cache_read(tensor, readers=stage, layout=layout)]
    except ScheduleError:
        return None


def limit_rounding(stage: Stage, loops: Sequence[Axis]) -> list[Axis]:
    """Sum in levels of short chains. Returns the reduce `loops` with any splits that this takes."""
    if not stage.body.attr.reducer.is_float_sum:
        return list(loops)
    is_single = stage.body.attr.reducer.dtypes == (FLOAT32,)
    pending, placed, left = list(loops), list[Axis](), _CHAIN
    for limit in (_INNER_CHAIN, _CHAIN):
        most = 1
        for loop in pending:
            most *= loop.var.extent.hi
        if most <= left:
            break
        chain, limit = 1, min(limit, left)
        while chain * pending[-1].var.extent.hi <= limit:
            chain *= pending[-1].var.extent.hi
            placed.insert(0, pending.pop())
        loop, room = pending[-1], limit // chain
        if room > 1 and loop.var not in stage.kinds:
            extent = loop.var.extent
            factor = room if extent.terms else even_factor(estimate(extent), room)
            pending[-1], inner = stage.split(loop, factor)
            placed.insert(0, inner)
            chain *= length(inner)
        stage.subtotal(pending[-1])
        left -= chain
    else:
        most = 1
        for loop in pending:
            most *= loop.var.extent.hi
        if most > left and is_single:
            stage.subtotal(pending[-1], wide=True)
    return pending + placed
