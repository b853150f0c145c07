"""Deciding which stages run together, in groups around reductions."""

from dataclasses import dataclass, field
from typing import NamedTuple

from schedules import forms
from schedules.rules.analysis import is_constant
from schedules.schedule import Schedule
from schedules.stage import Stage
from te import node
from te.expr import Axis
from te.index import Var
from te.node import Node, Op

_MAX_MEMBERS = 16


@dataclass
class Group:
    """A stage that is stored whole, and those that are computed piece by piece inside it."""

    result: Stage
    members: list[Stage] = field(default_factory=list)  # readers first
    shared: list[Var] = field(default_factory=list)  # axes of the result that cut them all apart

    @classmethod
    def of(cls, result: Stage, *members: Stage) -> Group:
        return cls(result, list(members), [a for a in result.axis_vars if a.extent.value != 1])

    @property
    def stages(self) -> list[Stage]:
        return [self.result, *self.members]

    @property
    def can_specialize(self) -> bool:
        """Not if it fills another stage's memory, or its loops have been changed."""
        return not any(stage.variant_of or stage.relations for stage in self.stages)

    def specialized(self, axis: Axis, at_most: int) -> Group:
        """A copy that runs instead when `axis` is at most so long."""
        schedule, tensors = self.result.schedule, [x.tensor for x in reversed(self.stages)]
        copies = schedule.specialize(tensors, axis, at_most)
        result, *members = (schedule[tensor] for tensor in reversed(copies))
        read = [result]  # so short an axis may never reach some members
        for stage in members:
            read += [stage] * any(reader in read for reader in stage.readers)
        twins = dict(zip(self.result.axis_vars, result.axis_vars, strict=True))
        return Group(result, read[1:], [twins[axis] for axis in self.shared])

    @property
    def anchor(self) -> Stage | None:
        """The group's one reduction, if the result is that or an elementwise epilogue of it."""
        if not self.members:
            return self.result if self.result.is_reduction else None
        is_epilogue = not self.members[1:] and _is_epilogue(self.result, self.members[0])
        return self.members[0] if is_epilogue else None


def find_groups(schedule: Schedule) -> list[Group]:
    """Every stage in one group, producers first."""
    stages = schedule.stages
    rank = {stage: position for position, stage in enumerate(stages)}
    taken: set[Stage] = set()
    groups = []
    for stage in reversed(stages):
        if stage not in taken and not stage.is_idle:
            groups.append(_grow(stage, rank))
            taken.update(groups[-1].members)
    return groups[::-1]


class Use(NamedTuple):
    reader: Stage
    load: Node


def uses_of(stage: Stage) -> list[Use]:
    return [
        Use(reader, load)
        for reader in stage.readers
        for load in node.loads(reader.body)
        if load.attr in stage.outputs
    ]


def has_reuse(stage: Stage) -> bool:
    """Whether it is a contraction or a window, which needs a tiling of its own."""
    if not stage.is_reduction:
        return False
    axes = set(stage.axis_vars)
    sides = forms.factors(stage.body)
    is_contraction = sides is not None and all(
        (a.vars - b.vars) & axes for a, b in (sides, sides[::-1])
    )
    return is_contraction or any(forms.windows(x, stage.reducing) for x in sides or stage.body.args)


def _grow(result: Stage, rank: dict[Stage, int]) -> Group:
    """Take in the producers of `result` that nothing outside the group reads, last first."""
    schedule = result.schedule
    group = Group.of(result)
    if result.is_program or has_reuse(result):
        return group
    # For each stage of the group, which of its axes follows each shared one.
    follows = {result: {axis: axis for axis in group.shared}}
    candidates = set(schedule.producers(result.inputs))
    while candidates and len(group.members) < _MAX_MEMBERS:
        stage = max(candidates, key=rank.__getitem__)
        candidates.remove(stage)
        is_inner = not stage.is_pinned and all(reader in follows for reader in stage.readers)
        if not is_inner or stage.is_constant != result.is_constant:
            continue
        if has_reuse(stage):
            if not group.members and _is_epilogue(result, stage):
                group.members.append(stage)
                break
            continue
        own = followers(stage, follows, group.shared)
        # Only a reduction is worth giving up shared axes for, and only the first one.
        reduces = any(map(_reduces_data, (stage, *schedule.producers(stage.inputs))))
        may_narrow = reduces and len(group.shared) == len(follows[result])
        if own and (len(own) == len(group.shared) or may_narrow):
            follows[stage], group.shared = own, list(own)
            group.members.append(stage)
            candidates.update(schedule.producers(stage.inputs))
    return group


def _reduces_data(stage: Stage) -> bool:
    """Whether it is a reduction whose terms its readers may want again, unlike weights."""
    sides = forms.factors(stage.body) or ()
    is_layer = has_reuse(stage) or any(is_constant(stage, [side]) for side in sides)
    return stage.is_reduction and not is_layer


def followers(
    stage: Stage, follows: dict[Stage, dict[Var, Var]], shared: list[Var]
) -> dict[Var, Var]:
    """The axis of `stage` that every read of it indexes with exactly each shared axis."""
    uses = uses_of(stage)
    found = {}
    for axis in shared:
        for dim, own in enumerate(stage.axis_vars):
            if all(_is_at(load.args[dim + 1], follows[reader][axis]) for reader, load in uses):
                found[axis] = own
    return found


def _is_epilogue(result: Stage, anchor: Stage) -> bool:
    uses = [load for load in node.loads(result.body) if load.attr in anchor.outputs]
    return (
        anchor.is_reduction
        and not result.is_reduction
        and anchor.op.dims == result.op.dims
        and all(all(map(_is_at, load.args[1:], result.axis_vars, strict=False)) for load in uses)
    )


def _is_at(index: Node, axis: Var) -> bool:
    return index.op is Op.INDEX and index.attr is axis.index
