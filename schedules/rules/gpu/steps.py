"""Short sequences of primitives that the GPU rules share."""

import math
from collections.abc import Sequence
from dataclasses import replace

from schedules.knobs import Knobs
from schedules.machine import Machine, WorkGroups
from schedules.nests import infer_nests
from schedules.rules.analysis import ceil_div, even_factor, least_length, length
from schedules.rules.steps import arrange
from schedules.stage import Stage
from te.expr import Axis

WAVE = 32  # work-items that run in step
SHORT_LOOP = 32  # steps that are written out
_POINTS = 4  # for each work-item of a large stage
_RESIDENT = 1024  # work-items that keep a core busy
_GROUP_SIZE = 256  # a multiple of every GPU's wave, and small enough that several share a core
_MOST_STEPS = 2**32  # that one work-item could get through


def limits(machine: Machine) -> WorkGroups:
    assert machine.groups is not None
    return machine.groups


def with_items(machine: Machine, items: int) -> Machine:
    """The device, as if a work-group could have no more items than that."""
    return replace(machine, groups=replace(limits(machine), items=items))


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


def over_grid(stage: Stage, loops: Sequence[Axis], machine: Machine, each: int = 1) -> Axis:
    """Give `each` points of `loops`, which become the outermost, to every work-item.

    Returns the loop that holds one point.
    """
    own: list[Axis] = []
    if each > 1:
        loops, own = _take_rows(stage, loops, each)
    points = fused(stage, loops)
    count = min(points.var.extent.hi, 2**30) or 1
    # Few points go in small groups, so that more cores get some.
    size = group_size(machine, min(count, max(count // machine.cores, WAVE)))
    groups, items = stage.split(points, size)
    outermost(stage, [groups, items, *own])
    stage.bind(groups, "group.x")
    stage.bind(items, "item.x")
    for loop in own:
        stage.unroll(loop)
    return [items, *own][-1]


def points_per_item(loops: Sequence[Axis], machine: Machine, knobs: Knobs) -> int:
    """Several have their loads under way together, if that leaves enough work-items."""
    is_large = least_length(*loops) >= _POINTS * _RESIDENT * machine.cores
    return knobs.choose("item_points", (1, 2, 4, 8), _POINTS if is_large else 1)


def _take_rows(stage: Stage, loops: Sequence[Axis], count: int) -> tuple[list[Axis], list[Axis]]:
    """Split off a work-item's points. They are in one column, and so share its indices and taps."""
    loops = list(loops)
    places = [
        place
        for place, loop in enumerate(loops)
        if length(loop) >= count and length(*loops[place + 1 :]) >= WAVE // 2
    ]
    if not places:
        loops, places = list(stage.split(fused(stage, loops), _GROUP_SIZE)), [0]
    place = places[-1]
    loops[place], own = stage.split(loops[place], even_factor(length(loops[place]), count))
    return loops, [own]


def over_group(stage: Stage, loops: Sequence[Axis], size: int, to: str = "item") -> None:
    """Have the work-items of a group take the points of `loops` in turns."""
    turns, items = stage.split(fused(stage, loops), size)
    stage.bind(items, to)
    unroll_if_short(stage, [turns])


def unroll_if_short(stage: Stage, loops: Sequence[Axis]) -> None:
    """A work-item waits for a load only when it uses it, so those of all steps then overlap."""
    actual = infer_nests(stage.root)[stage].actual
    if math.prod(actual[loop.var].extent.hi for loop in loops) <= SHORT_LOOP:
        for loop in loops:
            if not actual[loop.var].extent.terms:
                stage.unroll(loop)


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
