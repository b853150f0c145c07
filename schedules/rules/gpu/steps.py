"""Short sequences of primitives that the GPU rules share."""

from __future__ import annotations

from collections.abc import Sequence

from schedules.machine import Machine, WorkGroups
from schedules.rules.analysis import ceil_div
from schedules.rules.steps import arrange
from schedules.stage import Stage
from te.expr import Axis

_GROUP_SIZE = 256  # a multiple of every GPU's wave, and small enough that several share a core
_MOST_STEPS = 2**32  # that one work-item could get through


def limits(machine: Machine) -> WorkGroups:
    assert machine.groups is not None
    return machine.groups


def group_size(machine: Machine, wanted: int = _GROUP_SIZE) -> int:
    """The power of two nearest above `wanted`, within the device's limits."""
    limit = min(limits(machine).items, limits(machine).extents[0], _GROUP_SIZE)
    return min(1 << (wanted - 1).bit_length(), power_of_two_within(limit))


def power_of_two_within(limit: int) -> int:
    return 1 << (max(limit, 1).bit_length() - 1)


def fused(stage: Stage, loops: Sequence[Axis]) -> Axis:
    """`loops` as one, inside all others."""
    arrange(stage, loops)
    return stage.fuse(*loops)


def outermost(stage: Stage, loops: Sequence[Axis]) -> None:
    stage.reorder(*loops, *(loop for loop in stage.loops if loop not in loops))


def over_grid(stage: Stage, loops: Sequence[Axis], machine: Machine) -> Axis:
    """One work-item for each point of `loops`, which become the outermost. Returns the items."""
    points = fused(stage, loops)
    groups, items = stage.split(points, group_size(machine, min(points.var.extent.hi, 2**20) or 1))
    outermost(stage, [groups, items])
    stage.bind(groups, "group.x")
    stage.bind(items, "item.x")
    return items


def over_group(stage: Stage, loops: Sequence[Axis], size: int) -> None:
    """Have the work-items of a group take the points of `loops` in turns."""
    stage.bind(stage.split(fused(stage, loops), size)[1], "item")


def in_levels(stage: Stage, loop: Axis, chain: int, additions: int) -> list[Axis]:
    """Split a reduce loop of a float sum into levels of `chain` steps, outermost first.

    No term then goes through more than `additions`, which bounds the error without float64.
    """
    levels, steps = [loop], min(loop.var.extent.hi, _MOST_STEPS)
    while stage.body.attr.reducer.is_float_sum and steps > additions > chain:
        levels[:1] = stage.split(levels[0], chain)
        stage.subtotal(levels[0])
        steps, additions = ceil_div(steps, chain), additions - chain
    return levels
