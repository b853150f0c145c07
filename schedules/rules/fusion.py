"""Deciding which stages run together: inlining, and grouping around reductions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from schedules import assembly, forms, views
from schedules.rules.analysis import is_constant, length, size
from schedules.schedule import Schedule
from schedules.stage import Stage
from te import node
from te.index import Kind, Var
from te.node import Node, Op

_MAX_NODES = 256  # of a fused formula; a longer chain is cut, which keeps build time linear
_MAX_MEMBERS = 16
_MAX_EPILOGUE = 6  # stages
_MOVES = frozenset((Op.LOAD, Op.INDEX, Op.NONNEG, Op.CONST, Op.SELECT, Op.CAST, Op.AND, Op.OR))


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
    def anchor(self) -> Stage | None:
        """The group's one reduction, if the result is that or an elementwise epilogue of it."""
        if not self.members:
            return self.result if self.result.is_reduction else None
        is_epilogue = not self.members[1:] and _is_epilogue(self.result, self.members[0])
        return self.members[0] if is_epilogue else None


def inline_stages(schedule: Schedule) -> None:
    """Inline what only moves data, and what is then computed no more often than if stored."""
    for stage in reversed(schedule.stages):  # readers first, so that both sides of a diamond merge
        if stage.is_reduction:
            continue
        uses = uses_of(stage)
        if not stage.is_pinned and _can_inline(stage, uses) and _is_worth_inlining(stage, uses):
            stage.compute_inline()
        elif not views.obstacle(stage):
            stage.share_storage()
        elif not (stage.is_constant or stage.variant_of):
            _assemble_layers(stage)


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


def _assemble_layers(stage: Stage) -> None:
    """Have the layers before a concat write into it. Cheaper pieces are better inlined."""
    if stage.body.op is not Op.SELECT or len(stage.inputs) > _MAX_MEMBERS:
        return
    layer = next(filter(None, map(_layer_behind, stage.schedule.producers(stage.inputs))), None)
    if layer and (pieces := assembly.pieces(stage)):
        # A convolution is quickest with its channels last.
        dim = pieces[0][1].dim
        weights = [x for x in forms.factors(layer.body) or () if is_constant(layer, [x])]
        if any(layer.axis_vars[dim] in x.vars for x in weights) and not stage.is_pinned:
            stage.reorder_storage(*stage.axes[:dim], *stage.axes[dim + 1 :], stage.axes[dim])
        stage.assemble()


def _layer_behind(stage: Stage, depth: int = _MAX_EPILOGUE) -> Stage | None:
    """The contraction or window that the stage is, or is an elementwise function of."""
    if stage.is_constant or stage.is_reduction or stage.is_program or not depth:
        return stage if has_reuse(stage) and not stage.is_constant else None
    alike = (x for x in stage.schedule.producers(stage.inputs) if x.op.dims == stage.op.dims)
    return next(filter(None, (_layer_behind(x, depth - 1) for x in alike)), None)


def uses_of(stage: Stage) -> list[Use]:
    return [
        Use(reader, load)
        for reader in stage.readers
        for load in node.loads(reader.body)
        if load.attr in stage.outputs
    ]


def _can_inline(stage: Stage, uses: Sequence[Use]) -> bool:
    parts = list(node.walk(stage.body))
    if any(index.op is not Op.INDEX for use in uses for index in use.load.args[1:]):
        return False
    if any(part.op is Op.CHECK for part in parts):
        return False  # a bad index is an error wherever it is, even where nothing reads the result
    if any(reader.is_program for reader in stage.readers) and any(x.op is Op.CALL for x in parts):
        return False  # apart, it is computed in vectors
    room = _MAX_NODES - len(uses) * len(parts)
    return all(len(list(node.walk(reader.body))) <= room for reader in stage.readers)


def _is_worth_inlining(stage: Stage, uses: Sequence[Use]) -> bool:
    grows = size(stage.tensor) > max(map(size, stage.inputs), default=0)
    if stage.is_constant and not grows and not all(x.is_constant for x in stage.readers):
        return False  # left alone, it is computed at build time
    parts = list(node.walk(stage.body))
    only_moves = len(node.loads(stage.body)) <= 1 and all(part.op in _MOVES for part in parts)
    if _is_index_table(stage):
        only_moves = False
    return only_moves or (len(uses) == 1 and _evaluations(uses[0]) <= size(stage.tensor))


def _is_index_table(stage: Stage) -> bool:
    """Whether it holds quotients of its indices, which are slow to work out again and again."""
    indices = (part.attr for part in node.walk(stage.body) if part.op is Op.INDEX)
    kinds = {atom.kind for index in indices for atom in index.atoms() if not atom.index.is_size}
    return not stage.inputs and not kinds.isdisjoint((Kind.DIV, Kind.MOD))


def _evaluations(use: Use) -> float:
    """How often the load runs. The loops of a program may come back to it any number of times."""
    loops = (part for part in node.walk(use.reader.body) if part.op in (Op.LOOP, Op.WHILE))
    if use.reader.is_program and any(use.load in node.walk(loop) for loop in loops):
        return math.inf
    return length(*use.reader.loops)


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
        and all(all(map(_is_at, load.args[1:], result.axis_vars)) for load in uses)
    )


def _is_at(index: Node, axis: Var) -> bool:
    return index.op is Op.INDEX and index.attr is axis.index
