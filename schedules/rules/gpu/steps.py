"""Short sequences of primitives that the GPU rules share."""

from __future__ import annotations

from collections.abc import Sequence

from schedules.machine import Machine
from schedules.rules.steps import arrange
from schedules.stage import Stage
from te.expr import Axis

_GROUP_SIZE = 256  # a multiple of every GPU's wave, and small enough that several share a core
_CHAIN = 32  # five such levels keep a float32 sum within its bound, with no need for float64


def group_size(machine: Machine, wanted: int = _GROUP_SIZE) -> int:
    """The power of two nearest above `wanted`, within the device's limits."""
    assert machine.groups is not None
    limit = min(machine.groups.items, machine.groups.extents[0], _GROUP_SIZE)
    return min(1 << (wanted - 1).bit_length(), 1 << limit.bit_length() - 1)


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


def in_levels(stage: Stage, loop: Axis, inner_chain: int = 1) -> list[Axis]:
    """Split a reduce loop into short chains, outermost first, if it is a sum of floats."""
    levels = [loop]
    if not stage.body.attr.reducer.is_float_sum:
        return levels
    room = 5 * _CHAIN - inner_chain
    while levels[0].var.extent.hi > room > _CHAIN:
        levels[:1] = stage.split(levels[0], _CHAIN)
        stage.subtotal(levels[0])
        room -= _CHAIN
    return levels
