"""Reductions that reuse nothing, on a GPU, with the stages around them.

Along contiguous rows, a work-group shares each row and merges its partial results in a tree.
Otherwise each work-item has a result of its own, and neighbours read neighbouring columns.
"""

from __future__ import annotations

from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import length, stored_axes, without_units
from schedules.rules.fusion import Group
from schedules.rules.gpu.maps import schedule_map
from schedules.rules.gpu.steps import fused, group_size, in_levels, outermost, over_grid, over_group
from schedules.rules.steps import arrange
from schedules.stage import Stage
from te.errors import ScheduleError
from te.expr import Axis

_LONG_ROW = 32  # a wave of work-items
_TERMS_PER_ITEM = 4  # at least, so that the tree is a small part of the work
# These do not depend on the device, so neither does the order of a sum.
_ENOUGH_ITEMS = 2**15
_CHUNK = 64  # terms for each work-item, when a long reduction is cut into partial results


def schedule_reductions(group: Group, machine: Machine) -> None:
    if (anchor := group.anchor) and (partials := _split_long(anchor, machine)):
        _schedule(Group.of(partials), machine)
    _schedule(group, machine)


def _schedule(group: Group, machine: Machine) -> None:
    result = group.result
    members = [stage for stage in group.members if not _try_recomputing(stage, group)]
    reductions = [stage for stage in (result, *members) if stage.is_reduction]
    if not reductions and not members:
        return schedule_map(result, machine)
    shared = [axis for axis in stored_axes(result) if axis.var in group.shared]
    rest = [axis for axis in without_units(stored_axes(result)) if axis not in shared]
    size = max((_row_items(stage, machine) for stage in reductions), default=1)
    place = None
    if size > 1 and shared:
        place = fused(result, shared)
        outermost(result, [place])
        result.bind(place, "group.x")
    elif shared:
        place = over_grid(result, shared, machine)
    for member in members if place is not None else ():
        member.compute_at(result, place)  # type: ignore[arg-type]
    for stage in reductions:
        _reduce(stage, size if _row_items(stage, machine) > 1 else 1)
    if size > 1 and rest and not result.is_reduction:
        over_group(result, rest, size)
    return None


def _try_recomputing(stage: Stage, group: Group) -> bool:
    """Inline a member that holds whole rows, which no work-item has room for."""
    if stage.is_reduction or length(*stage.axes) <= length(*map(Axis, group.shared)):
        return False
    try:
        stage.compute_inline()
    except ScheduleError:  # it is read at an index that comes from data
        return False
    return True


def _terms(stage: Stage) -> list[Axis]:
    """The reduce loops, in the order that the main operand lies in memory."""
    loops, walks = without_units(analysis.reduce_loops(stage)), analysis.reads(stage)
    return sorted(loops, key=lambda loop: -walks[0].stride(loop)) if walks else loops


def _row_items(stage: Stage, machine: Machine) -> int:
    """How many work-items share each result."""
    terms, walks = _terms(stage), analysis.reads(stage)
    if not terms or length(*terms) < _LONG_ROW:
        return 1
    if walks:
        across = [walks[0].stride(a) for a in analysis.spatial_loops(stage) if walks[0].uses(a)]
        if across and min(across) <= walks[0].stride(terms[-1]):
            return 1
    return group_size(machine, max(length(*terms) // _TERMS_PER_ITEM, _LONG_ROW))


def _reduce(stage: Stage, size: int) -> None:
    terms = _terms(stage)
    if size > 1:
        turns, items = stage.split(fused(stage, terms), size)
        stage.bind(items, "item")
        in_levels(stage, turns, inner_chain=size.bit_length())
    elif terms and all(loop.var.extent.value for loop in terms) and length(*terms) <= 4 * _LONG_ROW:
        arrange(stage, terms)
    elif terms:
        in_levels(stage, fused(stage, terms))


def _split_long(stage: Stage, machine: Machine) -> Stage | None:
    """A stage of partial results, if the results alone would leave most of the device idle."""
    terms, size = _terms(stage), _row_items(stage, machine)
    spatial = analysis.spatial_loops(stage)
    is_open = any(loop.var.extent.terms for loop in terms)
    if length(*spatial) * size >= _ENOUGH_ITEMS or any(loop.var.extent.terms for loop in spatial):
        return None
    if not terms or not (is_open or length(*terms) >= 4 * _CHUNK * size):
        return None
    chunks, _ = stage.split(fused(stage, terms), _CHUNK * size)
    # Rows keep their partial results together, and columns keep theirs side by side.
    partials = stage.schedule.rfactor(stage.tensor, chunks, -1 if size > 1 else 0)
    return stage.schedule[partials[0] if isinstance(partials, tuple) else partials]
