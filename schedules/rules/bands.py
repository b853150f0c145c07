"""Two contractions with row reductions between them, as in attention.

They run together, a band of rows at a time, so the matrix between them is never stored whole.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from schedules import forms
from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules import analysis, contraction, rows
from schedules.rules.analysis import ceil_div, even_factor, is_fixed, length, without_units
from schedules.rules.blocking import Band
from schedules.rules.fusion import Group, followers, has_reuse
from schedules.rules.maps import schedule_map
from schedules.rules.operands import factors, is_plain, own_axes
from schedules.stage import Stage
from te.expr import Axis
from te.index import Var
from te.tensor import tensors_read

_STEP = 24  # rows; whole register tiles, and whole vectors
_OPEN_HEIGHT = 4 * _STEP  # when the sizes are not known
_WIDEST = 256  # head that is always worth it
_BUFFERS = 3  # matrices of a band that are in cache at once


class Chain(NamedTuple):
    groups: list[Group]  # producers first, from one contraction to the other
    first_rows: Var  # the axis of each contraction along which bands are cut
    last_rows: Var


def find_chains(groups: Sequence[Group]) -> list[Chain]:
    owners = {stage: group for group in groups for stage in group.stages}
    rank = {group.result: position for position, group in enumerate(groups)}
    chains = []
    for group in groups:
        if group.anchor and _is_product(group) and (chain := _chain_to(group, owners, rank)):
            chains.append(chain)
            del owners[group.result]  # it cannot start another
    return chains


def schedule_chain(chain: Chain, machine: Machine, knobs: Knobs) -> None:
    first, *middle, last = chain.groups
    height, count = _cut(chain, machine)
    height = knobs.size("band_steps", height // _STEP) * _STEP
    band = Band(chain.first_rows, height, count, is_task=False)
    contraction.schedule_in_bands(first, band, machine, knobs.within("first"))
    for place, group in enumerate(middle):
        if group.members or group.result.is_reduction:
            rows.schedule_blocks(group, machine, knobs.within(f"middle{place}"))
        else:
            schedule_map(group.result, machine)
    band = Band(chain.last_rows, height, count, is_task=True)
    tasks = contraction.schedule_in_bands(last, band, machine, knobs.within("last"))
    for group in reversed(chain.groups[:-1]):
        group.result.compute_at(last.result, tasks)


def _is_product(group: Group) -> bool:
    anchor = group.anchor
    if anchor is None or not forms.factors(anchor.body) or not without_units(anchor.reduce_axes):
        return False
    if any(analysis.is_constant(anchor, [x]) for x in factors(anchor)):
        return False  # every band would read all the weights again
    is_direct = all(is_plain(x) or not forms.windows(x, anchor.reducing) for x in factors(anchor))
    return is_direct and all(length(*axes) > contraction.SKINNY for axes in own_axes(anchor))


def _chain_to(
    last: Group, owners: Mapping[Stage, Group], rank: Mapping[Stage, int]
) -> Chain | None:
    anchor = last.anchor
    assert anchor is not None
    sides = forms.factors(anchor.body) or ()
    for side, operand in enumerate(sides):
        (*_, along), columns = own_axes(anchor)[side], own_axes(anchor)[1 - side]
        if along.var in sides[1 - side].vars or columns[1:] or not is_fixed(*columns):
            continue
        shared = [axis for axis in anchor.axis_vars if axis in operand.vars]
        follows = {anchor: {axis: axis for axis in shared}}
        pending = set(anchor.schedule.producers(tensors_read(operand)))
        found: list[Group] = []
        while pending := {stage for stage in pending if stage in rank and stage in owners}:
            group = owners[max(pending, key=rank.__getitem__)]
            pending.remove(group.result)
            is_inner = group.result.is_constant == anchor.is_constant
            if not is_inner or not _follow(group, follows, shared):
                continue
            found.insert(0, group)
            if any(map(has_reuse, group.stages)):
                break
            pending.update(x for s in group.stages for x in s.schedule.producers(s.inputs))
        first = found[0].anchor if found and _is_product(found[0]) else None
        if first and any(stage.is_reduction for group in found[1:] for stage in group.stages):
            first_rows = follows[first][along.var]
            is_own = sum(first_rows in x.vars for x in forms.factors(first.body) or ()) == 1
            if is_own and _is_worth_bands(first, anchor, columns[0]):
                return Chain([*found, last], first_rows, along.var)
    return None


def _is_worth_bands(first: Stage, last: Stage, columns: Axis) -> bool:
    """Whether what every band reads again is small beside the rows, as keys and values are."""
    widths = (length(*first.reduce_axes), length(columns))
    return max(widths) <= max(_WIDEST, length(*last.reduce_axes) // _BUFFERS)


def _follow(group: Group, follows: dict[Stage, dict[Var, Var]], shared: list[Var]) -> bool:
    """Whether a band of the group is all that a band of the chain reads. If so, it is added."""
    extended = dict(follows)
    for stage in group.stages:
        if stage.is_pinned or not all(reader in extended for reader in stage.readers):
            return False
        extended[stage] = followers(stage, extended, shared)
        if len(extended[stage]) < len(shared):
            return False
    follows.update(extended)
    return True


def _cut(chain: Chain, machine: Machine) -> tuple[int, int]:
    """The height of a band, and how many there are likely to be."""
    anchor, along = chain.groups[-1].anchor, Axis(chain.last_rows)
    assert anchor is not None
    if not is_fixed(along, *anchor.reduce_axes):
        return _OPEN_HEIGHT, 1
    row_bytes = length(*anchor.reduce_axes) * anchor.tensor.dtype.itemsize * _BUFFERS
    columns = next(axes for axes in own_axes(anchor) if along not in axes)
    batch = analysis.least_length(*(x for x in anchor.axes if x not in (along, *columns)))
    pieces = 1 if batch % machine.cores == 0 or batch >= 4 * machine.cores else machine.cores
    limit = min(
        machine.l2_bytes // 2 // row_bytes + _STEP, ceil_div(length(along), pieces) + _STEP - 1
    )
    height = even_factor(length(along), limit, _STEP)
    return height, ceil_div(length(along), height)
