"""Reductions that reuse nothing, on a GPU, with the stages around them.

Along contiguous rows, a work-group shares each row and merges its partial results in a tree.
Otherwise each work-item has a result of its own, and neighbours read neighbouring columns.
"""

from collections.abc import Sequence

from schedules.knobs import Knobs
from schedules.loops import LoopAxis
from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import is_fixed, length, stored_axes, without_units
from schedules.rules.fusion import Group, followers
from schedules.rules.gpu.maps import schedule_map
from schedules.rules.gpu.steps import (
    SHORT_LOOP,
    fused,
    group_size,
    in_levels,
    limits,
    outermost,
    over_grid,
    over_group,
    points_per_item,
    power_of_two_within,
    unroll_if_short,
)
from schedules.rules.rounding import MOST_ADDITIONS
from schedules.rules.steps import arrange
from schedules.stage import Stage
from te.errors import ScheduleError
from te.expr import Axis

_LONG_ROW = 32  # terms
_LEAST_ITEMS = 8  # that share a row, so that together they read whole sectors
_FEW_TERMS, _MANY_TERMS = 4, 16  # for each of them, so that the tree is a small part of the work
_GROUP_ITEMS = 128  # short rows share a group, since a core holds only a few dozen groups
_CHAIN = 16  # additions in each level of a long sum
_ENOUGH_ITEMS = 2**16  # whatever the number of cores, which must not change the order of a sum
_CHUNK = 64  # terms for each work-item, when a long reduction is cut into partial results
_CHUNK_ADDITIONS = 32  # of those that a term may go through, the share of a partial result


def schedule_reductions(group: Group, machine: Machine, knobs: Knobs) -> None:
    additions = MOST_ADDITIONS
    if (anchor := group.anchor) and _try_splitting(anchor, machine):
        additions -= _CHUNK_ADDITIONS
    result, members = group.result, _keep_small_members(group, machine)
    reductions = [stage for stage in (result, *members) if stage.is_reduction]
    if not reductions and not members:
        schedule_map(result, machine, knobs)
        return
    wanted = {stage: _row_items(stage, machine) for stage in reductions}
    room = min(_room_to_merge(reductions, machine), group_size(machine))
    size = min(max(wanted.values(), default=1), room)
    shared = [axis for axis in stored_axes(result) if axis.var in group.shared]
    rest = [axis for axis in without_units(stored_axes(result)) if axis not in shared]
    if size > 1:
        size = knobs.size("row_items", size, least=2, most=room)
    if shared and size > 1:
        _share_rows(result, members, shared, size, room // size, machine, knobs)
    elif shared:
        is_light = not rest and all(_is_short(stage) for stage in reductions)
        each = points_per_item(shared, machine, knobs) if is_light else 1
        place = over_grid(result, shared, machine, each)
        for member in members:
            member.compute_at(result, place)
    for stage in reductions:
        _reduce(stage, size if wanted[stage] > 1 else 1, additions)
    if size > 1 and rest and not result.is_reduction:
        over_group(result, rest, size, "item.x")


def _share_rows(
    result: Stage,
    members: Sequence[Stage],
    rows: Sequence[Axis],
    size: int,
    most: int,
    machine: Machine,
    knobs: Knobs,
) -> None:
    """Give each point of `rows` to `size` work-items along x, and a group at most `most` points."""
    *outer, last = rows if members else [fused(result, rows)]
    most = min(most, limits(machine).extents[1], length(last))
    count = knobs.size("group_rows", min(max(_GROUP_ITEMS // size, 1), most), most=most)
    blocks, place = result.split(last, count)
    groups = fused(result, [*outer, blocks])
    outermost(result, [groups, place])
    result.bind(groups, "group.x")
    result.bind(place, "item.y")
    follows = {result: {last.var: last.var}}
    for member in members:
        follows[member] = followers(member, follows, [last.var])
        member.compute_at(result, place)
        member.bind(LoopAxis(follows[member][last.var]), "item.y")


def _keep_small_members(group: Group, machine: Machine) -> list[Stage]:
    """The members with one element for each row. The others are inlined, or run on their own."""
    kept, apart = list[Stage](), list[Stage]()
    for stage in group.members:
        is_small = len(without_units(stage.axes)) <= len(group.shared)
        if is_small and not any(reader in apart for reader in stage.readers):
            kept.append(stage)
        elif is_small or not _try_inlining(stage):
            apart.append(stage)
    for stage in reversed(apart):
        schedule_reductions(Group.of(stage), machine, Knobs())
    return kept


def _try_inlining(stage: Stage) -> bool:
    try:
        stage.compute_inline()
    except ScheduleError:  # it is a reduction, or is read at an index that comes from data
        return False
    return True


def _room_to_merge(reductions: Sequence[Stage], machine: Machine) -> int:
    """The most work-items whose partial results fit in half of the local memory."""
    each = sum(dtype.itemsize for stage in reductions for dtype in stage.body.attr.reducer.dtypes)
    return power_of_two_within(limits(machine).local_bytes // 2 // max(each, 1))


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
    each = _MANY_TERMS
    if length(*analysis.spatial_loops(stage), *terms) < _MANY_TERMS * _ENOUGH_ITEMS:
        each = _FEW_TERMS
    return group_size(machine, max(length(*terms) // each, _LEAST_ITEMS))


def _is_short(stage: Stage) -> bool:
    terms = analysis.reduce_loops(stage)
    return is_fixed(*terms) and length(*terms) <= SHORT_LOOP


def _reduce(stage: Stage, size: int, additions: int) -> None:
    terms = _terms(stage)
    if size > 1:
        turns, items = stage.split(fused(stage, terms), size)
        stage.bind(items, "item.x")
        terms = in_levels(stage, turns, _CHAIN, additions - size.bit_length())[-1:]
    elif is_fixed(*terms) and length(*terms) <= additions:
        arrange(stage, terms)
    else:
        terms = in_levels(stage, fused(stage, terms), _CHAIN, additions)[-1:]
    unroll_if_short(stage, terms)


def _try_splitting(stage: Stage, machine: Machine) -> bool:
    """Add a stage of partial results, if the results alone would leave most of the device idle."""
    terms, size = _terms(stage), min(_row_items(stage, machine), _room_to_merge([stage], machine))
    spatial = analysis.spatial_loops(stage)
    if not is_fixed(*spatial) or length(*spatial) * size >= _ENOUGH_ITEMS:
        return False
    if is_fixed(*terms) and length(*terms) < 4 * _CHUNK * size:
        return False
    chunks, _ = stage.split(fused(stage, terms), _CHUNK * size)
    # Rows keep their partial results together, and columns keep theirs side by side.
    made = stage.schedule.rfactor(stage.tensor, chunks, -1 if size > 1 else 0)
    partials = stage.schedule[made[0] if isinstance(made, tuple) else made]
    if size > 1:
        _share_rows(partials, (), stored_axes(partials), size, 1, machine, Knobs())
    else:
        over_grid(partials, stored_axes(partials), machine)
    _reduce(partials, size, _CHUNK_ADDITIONS)
    return True
