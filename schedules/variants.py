"""Separate schedules for small and large values of a run-time size."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from schedules.trace import is_integer
from te import node
from te.errors import ScheduleError
from te.expr import Axis
from te.index import MAX_SIZE, Var, minimum
from te.tensor import Tensor, redirected, reduce_axes

if TYPE_CHECKING:
    from schedules.stage import Stage


def specialize(stages: Sequence[Stage], axis: Axis, at_most: int) -> list[Stage]:
    """Copy `stages`. The last copy fills the last stage's tensors when `axis` is short."""
    if not stages:
        raise ScheduleError("specialize needs at least one tensor")
    result = stages[-1]
    step = f"be specialized on {str(axis)!r}"
    if not isinstance(axis, Axis) or not any(axis.var in stage.loop_vars for stage in stages):
        result.refuse(step, "that is not an axis of these stages")
    if not axis.var.extent.terms or not is_integer(at_most) or not 0 <= at_most < MAX_SIZE:
        result.refuse(step, "that needs an axis of run-time size, and a limit of 0 or more")
    for stage in stages:
        stage.check_exists(step)
        stage.check_formula(step)
        if stage.relations or stage.place or stage.guests or stage.variant_of:
            stage.refuse(step, "specialize the original stage, before any other step on it")

    at_most = int(at_most)

    def shortened(var: Var) -> Var:
        # The same extent where the copy runs, but with a bound that schedules can use.
        is_cut = var.extent is axis.var.extent
        extent = minimum(var.extent, at_most) if is_cut else var.extent
        return Var(var.name, var.start + extent, var.start)

    copies: list[Stage] = []
    twins: dict[Tensor, Tensor] = {}

    for stage in stages:
        own = {var: shortened(var) for var in (*stage.axis_vars, *reduce_axes(stage.body))}
        body = stage.body
        if stage.is_reduction:
            body = body.attr._replace(axes=tuple(own[v] for v in body.attr.axes)).of(*body.args)
        body = node.substitute(body, {old: new.index for old, new in own.items()})
        axes = [own[var] for var in stage.axis_vars]
        copies.append(stage.schedule.add(stage.name, axes, redirected(body, twins)))
        twins.update(zip(stage.outputs, copies[-1].outputs, strict=True))

    is_short = node.nonneg(at_most - axis.var.extent)
    copies[-1].update(
        variant_of=result, fills=result.outputs, when=node.all_of((result.when, is_short))
    )
    result.update(
        variants=(*result.variants, copies[-1]),
        when=node.all_of((result.when, node.negate(is_short))),
    )
    return copies
