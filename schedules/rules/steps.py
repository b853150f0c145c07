"""Short sequences of primitives that several rules share."""

from collections.abc import Collection, Sequence

from schedules.machine import Machine
from schedules.rules.analysis import Walk, ceil_div, is_fixed, least_length, length
from schedules.stage import Stage
from te.errors import ScheduleError
from te.expr import Axis, Expr
from te.index import Var
from te.tensor import Tensor

TASKS_PER_CORE = 8  # enough that a core that is slowed down can hand some over


def arrange(stage: Stage, loops: Sequence[Axis]) -> None:
    """Make `loops` the innermost, in this order."""
    order = (*(loop for loop in stage.loops if loop not in loops), *loops)
    if order != stage.loops:
        stage.reorder(*order)


def fuse_inside(stage: Stage, loops: Sequence[Axis]) -> Axis:
    """One loop from `loops`, which are first moved inside any that stand between them."""
    if not loops[1:]:
        return loops[0]
    arrange(stage, loops)
    return stage.fuse(*loops)


def merge_contiguous(
    stage: Stage, loops: Sequence[Axis], walks: Sequence[Walk], apart: Collection[Var]
) -> list[Axis]:
    """Fuse each run of `loops` that all `walks` go through as one. Those in `apart` are left."""

    def joins(outer: Axis, inner: Axis) -> bool:
        is_free = outer.var not in apart and inner.var not in apart
        return is_free and all(walk.continues(outer, inner) for walk in walks)

    runs: list[list[Axis]] = []
    for loop in loops:
        if runs and joins(runs[-1][-1], loop):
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
    # A run-time size may be of any length, and a single task never leaves the caller's thread.
    if is_worth_threads(cycles, machine) or not is_fixed(tasks):
        stage.parallel(tasks)
    return tasks


def is_worth_threads(cycles: float, machine: Machine) -> bool:
    return cycles >= machine.handover_cycles


def task_count(cycles: float, machine: Machine) -> int:
    """How many tasks to cut this much work into."""
    if not is_worth_threads(cycles, machine):
        return 1
    each = max(1, min(TASKS_PER_CORE, int(cycles / machine.handover_cycles / machine.cores)))
    return machine.cores * each


def pieces_of_each(outer: Sequence[Axis], cycles: float, machine: Machine) -> int:
    """How many tasks to cut each iteration of `outer` into."""
    certain = least_length(*outer)
    return ceil_div(task_count(cycles * certain / length(*outer), machine), certain)


def try_repack(
    stage: Stage, tensor: Tensor, layout: Sequence[Expr], scope: str = "local"
) -> Stage | None:
    """The stage of a repacked copy, or None if `tensor` is read in a way that one cannot hold."""
    try:
        return stage.schedule[stage.schedule.cache_read(tensor, scope, stage, layout=layout)]
    except ScheduleError:
        return None
