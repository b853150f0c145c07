"""Short sequences of primitives that several rules share."""

from __future__ import annotations

import math
from collections.abc import Sequence

from schedules.machine import Machine
from schedules.rules.analysis import Walk, even_factor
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
LONGEST_PLAIN_SUM = _INNER_CHAIN * (_CHAIN - _INNER_CHAIN)  # needs no level in float64


def arrange(stage: Stage, loops: Sequence[Axis]) -> None:
    """Make `loops` the innermost, in this order."""
    order = (*(loop for loop in stage.loops if loop not in loops), *loops)
    if order != stage.loops:
        stage.reorder(*order)


def merge_contiguous(
    stage: Stage, loops: Sequence[Axis], walks: Sequence[Walk], keep: set[object]
) -> list[Axis]:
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


def limit_rounding(stage: Stage, loops: Sequence[Axis], outer: Sequence[Axis] = ()) -> list[Axis]:
    """Sum in levels of short chains. Returns the reduce `loops` with any splits that this takes.

    `outer` are reduce loops further out, which make one more level.
    """
    reducer = stage.body.attr.reducer
    pending, placed, left = list(loops), list[Axis](), _CHAIN
    if not reducer.is_float_sum:
        return pending
    for limit in (_INNER_CHAIN, _CHAIN):
        if _most(pending) <= (min(left, limit) if outer else left):
            break
        chain, limit = 1, min(limit, left)
        while chain * _most(pending[-1:]) <= limit:
            chain *= _most(pending[-1:])
            placed.insert(0, pending.pop())
        if (room := limit // chain) > 1:
            extent = pending[-1].var.extent
            pending[-1], inner = stage.split(pending[-1], even_factor(extent.hi, room))
            placed.insert(0, inner)
            chain *= _most([inner])
        stage.subtotal(pending[-1])
        left -= chain
    last = outer or pending
    is_wide = _most(pending) + (_most(outer) if outer else 0) > left and reducer.dtypes == (
        FLOAT32,
    )
    if outer or is_wide:
        stage.subtotal(last[-1], wide=is_wide)
    return pending + placed


def _most(loops: Sequence[Axis]) -> int:
    return math.prod(loop.var.extent.hi for loop in loops)
