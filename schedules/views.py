"""Reshapes that cost nothing, since they name the memory of the tensor that they read."""

from typing import TYPE_CHECKING

from te import node
from te.index import product, row_major
from te.node import Op
from te.tensor import Tensor

if TYPE_CHECKING:
    from schedules.schedule import Schedule
    from schedules.stage import Stage


def obstacle(stage: Stage) -> str | None:
    """Why the stage cannot share its source's memory, if it cannot."""
    body, schedule = stage.body, stage.schedule
    if body.op is not Op.LOAD or body.args[0] is not node.TRUE or stage.is_program:
        return "it does more than read one tensor"
    source, own = body.attr, stage.tensor
    indices = [index.attr for index in body.args[1:] if index.op is Op.INDEX]
    offset = row_major((axis.index for axis in stage.axis_vars), own.dims)
    is_whole = len(indices) == source.ndim and product(source.dims) is product(own.dims)
    if not is_whole or row_major(indices, source.dims) is not offset:
        return f"it does not hold all of {source.name!r} in the same order"
    producers = schedule.producers([source])
    for other in (stage, *producers):
        is_turned = list(schedule.storage_order(other.tensor)) != list(range(other.tensor.ndim))
        if other.place or is_turned or other.variant_of or other.part:
            return f"{other.name!r} is not stored whole and row-major"
    if stage.guests or stage.variants or schedule.is_constant(source):
        return "it has stages of its own, or is computed at build time"
    outputs, home = {owner(schedule, x) for x in schedule.results}, owner(schedule, source)
    if own in outputs and (home in outputs or not schedule.producers([home])):
        return "an output cannot share the memory of an input, or of another output"
    return None


def owner(schedule: Schedule, tensor: Tensor) -> Tensor:
    """The tensor whose memory this one is in."""
    while (stages := schedule.producers([tensor])) and stages[0].view_of is not None:
        tensor = stages[0].view_of
    return tensor
