"""The steps that put a copy before or after a stage."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from schedules.loops import Relation, Split, solve_loops
from te import node
from te.bounds import doubtful_parts
from te.errors import ScheduleError
from te.expr import Axis, Expr, as_index
from te.index import Index, Var, maximum
from te.node import Node, Op
from te.ranges import proves, span
from te.tensor import Tensor, redirected, reduce_axes

if TYPE_CHECKING:
    from schedules.schedule import Schedule
    from schedules.stage import Stage

# On an OpenCL device, "shared" is a work-group's local memory and "private" a work-item's own. The
# others are private unless their loops are bound to work-items. compute_at decides the size.
SCOPES = ("local", "shared", "private", "global")


def cache_read(
    schedule: Schedule, tensor: Tensor, scope: str, given: Any, layout: Sequence[Expr] | None
) -> Tensor:
    _check_options("cache_read", scope, layout)
    if not isinstance(tensor, Tensor):
        raise ScheduleError(f"cache_read takes a tensor, and not {tensor!r}")
    if given is None:
        readers = [
            stage for stage in schedule.stages if tensor in stage.inputs and not stage.is_idle
        ]
    else:
        readers = [schedule[r] for r in (given if isinstance(given, tuple | list) else [given])]
    if not readers:
        raise ScheduleError(f"cannot cache {tensor!r}: no stage of this schedule reads it")
    for reader in readers:
        reader.check_exists(f"cache {tensor!r}")
        if tensor not in reader.inputs:
            reader.refuse(f"cache {tensor!r}", f"it reads only {[x.name for x in reader.inputs]}")
    if layout is None:
        cache = _copy(tensor, readers)
    elif len(readers) == 1:
        cache = _repack(tensor, readers[0], layout)
    else:
        names = [reader.name for reader in readers]
        raise ScheduleError(f"cannot repack {tensor.name!r} for all of {names}; name one reader")
    cache.update(scope=scope)
    # It must run inside the loops in which its own inputs exist.
    placed = [stage for stage in schedule.producers(cache.inputs) if stage.place]
    if placed:
        cache.move(max(placed, key=lambda stage: len(stage.enclosing_loops())).place)
    return cache.tensor


def cache_write(stage: Stage, scope: str, layout: Sequence[Axis] | None) -> Stage:
    _check_options("cache_write", scope, layout)
    check_divisible(stage, "be cached")
    spatial = [loop for loop in stage.loop_vars if loop not in stage.reducing]
    body, guards, loops = stage.body, list[Index](), list(stage.axis_vars)
    if layout is not None:
        loops = [stage.loop(axis, "be cached by") for axis in layout]
        if len(loops) != len(spatial) or set(loops) != set(spatial):
            stage.refuse("be cached", f"the layout must list each of {spatial} once")
        position, guards = stage.position()
        body = node.substitute(body, {axis: position[axis] for axis in stage.axis_vars})
    overhangs = [guard for guard in guards if guard.vars.isdisjoint(stage.reducing)]
    axes, body = renamed(loops, _within(body, overhangs))
    cache = stage.schedule.add(f"{stage.name}_{scope}", axes, body)
    # The reduce loops move to the new stage as they are.
    cache.update(
        relations=tuple(step for step in stage.relations if _reduces(step, stage)),
        loop_vars=(*axes, *(loop for loop in stage.loop_vars if loop in stage.reducing)),
        reducing=stage.reducing,
        kinds={loop: kind for loop, kind in stage.kinds.items() if loop in stage.reducing},
        subtotals=stage.subtotals,
        scope=scope,
    )
    values = solve_loops(stage.relations, (*stage.axis_vars, *reduce_axes(stage.body)))
    reads = [node.load(tensor, (values[loop] for loop in loops)) for tensor in cache.outputs]
    # Several results are copied together as a reduction over no axes.
    copy = stage.body.attr._replace(axes=()).of(node.TRUE, *reads) if reads[1:] else reads[0]
    hand_over(stage, cache, copy)
    return cache


def check_divisible(stage: Stage, step: str) -> None:
    stage.check_exists(step)
    stage.check_formula(step)
    if stage.guests:
        reason = f"{stage.guests[0].name!r} is computed inside it; make this step before compute_at"
        stage.refuse(step, reason)


def hand_over(stage: Stage, worker: Stage, body: Node) -> None:
    """Leave `stage` its spatial loops and `body`, which reads what `worker` now computes."""
    stage.update(
        relations=tuple(step for step in stage.relations if not _reduces(step, stage)),
        loop_vars=(*(v for v in stage.loop_vars if v not in stage.reducing), *reduce_axes(body)),
        kinds={loop: kind for loop, kind in stage.kinds.items() if loop not in stage.reducing},
        reducing=frozenset(reduce_axes(body)),
        subtotals={},
        prefetches=(),
    )
    stage.define(body)
    worker.move(stage.place)


def renamed(loops: Sequence[Var], body: Node) -> tuple[list[Var], Node]:
    """Axes for a new stage, one for each of `loops`, and `body` in terms of them."""
    axes = [Var(loop.name, loop.extent) for loop in loops]
    values = {loop: axis.index + loop.start for loop, axis in zip(loops, axes, strict=True)}
    return axes, node.substitute(body, values)


def by_window(value: Node, position: Index) -> tuple[Var, Node] | None:
    """`value` in terms of one variable for `position`, if it uses two loops only through that."""
    loops = [atom for atom, scale in position.terms if isinstance(atom, Var) and scale > 0]
    if len(loops) != 2 or len(position.terms) != 2 or position.const:
        return None
    base, width = span(position, loops)
    for (unit, step), (other, stride) in (position.terms, position.terms[::-1]):
        # With gaps between the windows, the copy would compute points that were never declared.
        assert isinstance(unit, Var)
        if step == 1 and base.value == 0 and (stride == 1 or proves(unit.extent - stride)):
            extent = width + 1 if proves(width + 1) else maximum(width + 1, 0)  # both may be empty
            var = Var(f"{loops[0].name}_{loops[1].name}", extent)
            merged = node.substitute(value, {unit: var.index - other.index * stride})
            if other not in merged.vars:
                return var, merged
    return None


def safe_outside(stage: Stage, part: Node) -> Node:
    """A part of the formula, whose reads may be in range only if the stage has any work to do."""
    if not doubtful_parts(part):
        return part
    loops = (*stage.axis_vars, *reduce_axes(stage.body))
    return node.guarded(part, node.all_of(node.nonneg(x.extent - 1) for x in loops))


def _within(body: Node, guards: Sequence[Index]) -> Node:
    """`body`, safe to evaluate where a guard fails. Its value there does not matter.

    Each read gets only the guards on its own loops, so the operands of a product stay apart.
    """

    def rule(part: Node) -> Node:
        if part.op is Op.CHECK:
            return part.with_args(
                (part.args[0], node.all_of((part.args[1], *map(node.nonneg, guards))))
            )
        if part.op is not Op.LOAD:
            return part
        loops = {var for var in part.vars if not var.is_size}
        own = (node.nonneg(guard) for guard in guards if not guard.vars.isdisjoint(loops))
        return part.with_args((node.all_of((part.args[0], *own)), *part.args[1:]))

    return node.rewrite(body, rule)


def _copy(tensor: Tensor, readers: Sequence[Stage]) -> Stage:
    cache = readers[0].schedule.add_copy(f"{tensor.name}_copy", tensor)
    for reader in readers:
        reader.define(redirected(reader.body, {tensor: cache.tensor}))
    return cache


def _repack(tensor: Tensor, reader: Stage, layout: Sequence[Expr]) -> Stage:
    step = f"repack {tensor.name!r}"
    reader.check_formula(step)
    entries = [_entry(reader, entry, step) for entry in layout]
    loops = [
        loop for entry in entries for loop in ([entry] if isinstance(entry, Var) else entry.vars)
    ]
    if len(set(loops)) < len(loops):
        reader.refuse(step, "the layout must use each loop at most once")
    position, guards = reader.position()
    windows = [entry for entry in entries if isinstance(entry, Index)]
    operand = _operand(tensor, reader, position, set(loops), windows, step)
    value = node.substitute(safe_outside(reader, operand), position)

    # Where a split runs past its parent the copy holds zeros, so whole vectors can be read.
    overhangs = [g for g in guards if any(not v.is_size and v in loops for v in g.vars)]
    if any(not v.is_size and v not in loops for guard in overhangs for v in guard.vars):
        reader.refuse(step, "the layout must list both parts of a loop that is split unevenly")
    inside = node.all_of(map(node.nonneg, overhangs))
    value = node.select(inside, node.guarded(value, inside), node.const(0, value.dtype))
    dims = []
    for entry in entries:
        window = (entry, value) if isinstance(entry, Var) else by_window(value, entry)
        if window is None:
            reader.refuse(step, f"it is not read through the window {entry}, or that has gaps")
        dims.append(window[0])
        value = window[1]
    cache = reader.schedule.add(f"{tensor.name}_packed", *renamed(dims, value))

    values = solve_loops(reader.relations, (*reader.axis_vars, *reduce_axes(reader.body)))
    indices = (values[e] - e.start if isinstance(e, Var) else e.substitute(values) for e in entries)
    reader.define(node.replace(reader.body, {operand: node.load(cache.tensor, indices)}))
    return cache


def _entry(reader: Stage, entry: Expr, step: str) -> Var | Index:
    index = None if isinstance(entry, Axis) else as_index(entry)
    if index is None or not index.terms or not index.vars <= set(reader.loop_vars):
        return reader.loop(entry, f"{step} by")
    return index


def _operand(
    tensor: Tensor,
    reader: Stage,
    position: dict[Var, Index],
    loops: set[Var],
    windows: Sequence[Index],
    step: str,
) -> Node:
    """The largest part of the body that reads `tensor` and depends on `loops` alone.

    A depthwise product depends on no others, but its weights do not slide with the `windows`.
    """
    roots = reader.body.args if reader.is_reduction else (reader.body,)
    reading, fitting = set[Node](), set[Node]()
    for part in node.walk(*roots):
        if (part.op is Op.LOAD and part.attr is tensor) or not reading.isdisjoint(part.args):
            reading.add(part)
            placed = node.substitute(part, position)
            slides = part.op is Op.LOAD or all(by_window(placed, window) for window in windows)
            is_within = all(var.is_size or var in loops for var in placed.vars)
            # A part that reports a bad index stays where it is, with the conditions around it.
            if is_within and slides and part.op is not Op.CHECK:
                fitting.add(part)
    above = [arg for part in reading - fitting for arg in part.args]
    largest = [part for part in dict.fromkeys((*roots, *above)) if part in fitting]
    reads = [part for part in fitting if part.op is Op.LOAD and part.attr is tensor]
    for candidates in (largest, reads):
        if len(candidates) == 1:
            return candidates[0]
    if reads:
        raise reader.refusal(step, "it is read in several ways; use cache_read without a layout")
    needed = {v for x in reading if x.op is Op.LOAD for v in node.substitute(x, position).vars}
    missing = [loop for loop in reader.loop_vars if loop in needed and loop not in loops]
    raise reader.refusal(step, f"its reads depend on {missing} too; add those to the layout")


def _reduces(step: Relation, stage: Stage) -> bool:
    return (step.parent if isinstance(step, Split) else step.fused) in stage.reducing


def _check_options(step: str, scope: Any, layout: Any) -> None:
    if not isinstance(layout, tuple | list | None):
        raise ScheduleError(f"{step}: the layout must be a list of loops, but is {layout!r}")
    if not isinstance(scope, str) or scope not in SCOPES:
        raise ScheduleError(f"{step}: the scope must be one of {SCOPES}, but is {scope!r}")
