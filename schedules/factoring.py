"""Splitting a reduction into partial results and their merge."""

from typing import TYPE_CHECKING

from schedules.caching import by_window, check_divisible, hand_over, renamed, safe_outside
from schedules.trace import is_integer
from te import node
from te.expr import Axis, Expr, as_index

if TYPE_CHECKING:
    from schedules.stage import Stage


def rfactor(stage: Stage, axis: Axis, factor_axis: int) -> Stage:
    """`c[i] = sum(f(i, k, r))` becomes `p[k, i]`, the sum over r, and `c[i] = sum(p[k, i])`."""
    loop = stage.loop(axis, "rfactor")
    step = f"rfactor {loop.name!r}"
    check_divisible(stage, step)
    reduce_loops = [other for other in stage.loop_vars if other in stage.reducing]
    if loop not in reduce_loops:
        stage.refuse(step, f"it is not one of the reduce loops {reduce_loops}")
    rank = len(stage.axis_vars) + 1
    if not is_integer(factor_axis) or not -rank <= factor_axis < rank:
        stage.refuse(step, f"factor_axis must be in {-rank}..{rank - 1}, but is {factor_axis!r}")

    position, guards = stage.position()
    reduction = stage.body.attr
    inside = (node.nonneg(guard) for guard in guards if not guard.vars.isdisjoint(reduce_loops))
    along = {axis: position[axis] for axis in reduction.axes}
    where, *values = (node.substitute(arg, along) for arg in stage.body.args)
    kept = node.all_of(inside)
    rest = tuple(other for other in reduce_loops if other is not loop)
    partial = reduction._replace(axes=rest, dtypes=reduction.reducer.dtypes)
    dims = list(stage.axis_vars)
    dims.insert(factor_axis % rank, loop)
    # The reads are guarded too, since a later step may move them away from the condition.
    where, *values = (node.guarded(part, kept) for part in (where, *values))
    body = partial.of(node.all_of((kept, where)), *values)
    partials = stage.schedule.add(f"{stage.name}_partial", *renamed(dims, body))

    reads = [node.load(tensor, (d.index - d.start for d in dims)) for tensor in partials.outputs]
    hand_over(stage, partials, reduction._replace(axes=(loop,)).of(node.TRUE, *reads))
    return partials


def separate(stage: Stage, window: Expr) -> Stage:
    """`c[x] = max(f(x + k, r))` becomes `p[u] = max(f(u, r))` and `c[x] = max(p[x + k])`."""
    step = "be separated"
    check_divisible(stage, step)
    position = as_index(window) if isinstance(window, Expr) else None
    taps = [tap for tap in stage.reduce_axes if position and tap.var in position.vars]
    places = [axis for axis in stage.axis_vars if position and axis in position.vars]
    is_window = len(taps) == len(places) == 1 and not stage.relations
    if position is None or not is_window:
        reason = f"{window!r} must be one axis plus one reduce axis, before any loop is split"
        stage.refuse(step, reason)
    reduction, (tap,), (place,) = stage.body.attr, taps, places
    rest = tuple(axis for axis in reduction.axes if axis is not tap.var)
    parts = (safe_outside(stage, part) for part in stage.body.args)
    partial = reduction._replace(axes=rest, dtypes=reduction.reducer.dtypes).of(*parts)
    merged = by_window(partial, position)
    if merged is None:
        stage.refuse(step, f"it uses {place} and {tap} other than in {position}, or that has gaps")
    line, body = merged
    dims = [line if axis is place else axis for axis in stage.axis_vars]
    partials = stage.schedule.add(f"{stage.name}_partial", *renamed(dims, body))
    at = [position if axis is place else axis.index for axis in stage.axis_vars]
    reads = [node.load(tensor, at) for tensor in partials.outputs]
    hand_over(stage, partials, reduction._replace(axes=(tap.var,)).of(node.TRUE, *reads))
    return partials
