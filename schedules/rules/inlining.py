"""Deciding which stages need no loops: repeats, inlined formulas, reshapes and concats."""

import math
from collections.abc import Sequence

from schedules import assembly, forms, repeats, views
from schedules.rules.analysis import estimate, is_constant, length, reads, size, without_units
from schedules.rules.fusion import Use, has_reuse, uses_of
from schedules.schedule import Schedule
from schedules.stage import Stage
from te import node
from te.index import Index, Kind
from te.node import Node, Op

_MAX_NODES = 256  # of a fused formula; a longer chain is cut, which keeps build time linear
_MAX_INDEX_WEIGHT = 64  # likewise, of the divisions that a chain of views piles up in an index
_MAX_EPILOGUE = 6  # stages
_MOVES = frozenset((Op.LOAD, Op.INDEX, Op.NONNEG, Op.CONST, Op.SELECT, Op.CAST, Op.AND, Op.OR))
_MAX_PIECES = 16  # of a concat that is assembled in place
_MAX_COMPARED = 16  # stages, which keeps build time linear


def merge_repeats(schedule: Schedule) -> None:
    """Compute once what was declared twice."""
    seen: dict[tuple[object, ...], list[Stage]] = {}
    for stage in schedule.stages:  # producers first, so that whole chains merge
        if stage.inputs and not stage.is_pinned:
            kind = (stage.op.dims, stage.body.op, stage.is_constant)
            alike = seen.setdefault((*map(id, stage.inputs), *kind), [])
            twins = (x for x in alike[-_MAX_COMPARED:] if repeats.are_equal(stage, x))
            if twin := next(twins, None):
                stage.reuse(twin)
            else:
                alike.append(stage)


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


def _assemble_layers(stage: Stage) -> None:
    """Have the layers before a concat write into it. Cheaper pieces are better inlined."""
    if stage.body.op is not Op.SELECT or len(stage.inputs) > _MAX_PIECES:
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


def _can_inline(stage: Stage, uses: Sequence[Use]) -> bool:
    parts = list(node.walk(stage.body))
    if any(index.op is not Op.INDEX for use in uses for index in use.load.args[1:]):
        return False
    own = max((part.attr.weight for part in parts if isinstance(part.attr, Index)), default=0)
    if own and any(x.attr.weight > _MAX_INDEX_WEIGHT for use in uses for x in use.load.args[1:]):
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
    if _is_index_table(stage) or (_transposes(stage) and _is_reread(stage, uses)):
        only_moves = False
    return only_moves or (len(uses) == 1 and _evaluations(uses[0]) <= size(stage.tensor))


def _is_index_table(stage: Stage) -> bool:
    """Whether it holds quotients of its indices, which are slow to work out again and again."""
    indices = (part.attr for part in node.walk(stage.body) if part.op is Op.INDEX)
    kinds = {atom.kind for index in indices for atom in index.atoms() if not atom.index.is_size}
    return not stage.inputs and not kinds.isdisjoint((Kind.DIV, Kind.MOD))


def _transposes(stage: Stage) -> bool:
    """Whether neighbours in it lie apart in what it reads."""
    axes = without_units(stage.axes)
    return bool(axes) and any(walk.stride(axes[-1]) > 1 for walk in reads(stage))


def _is_reread(stage: Stage, uses: Sequence[Use]) -> bool:
    """Whether programs go over it many times. No rule packs the operands of a program."""
    count = 0
    for use in uses:
        if trips := [estimate(x.attr.extent) for x in _loops_around(use) if x.op is Op.LOOP]:
            count += math.prod(trips) * length(*use.reader.loops)
    return count > 2 * size(stage.tensor)


def _evaluations(use: Use) -> float:
    """How often the load runs. The loops of a program may come back to it any number of times."""
    return math.inf if _loops_around(use) else length(*use.reader.loops)


def _loops_around(use: Use) -> list[Node]:
    parts = node.walk(use.reader.body) if use.reader.is_program else ()
    return [x for x in parts if x.op in (Op.LOOP, Op.WHILE) and use.load in node.walk(x)]
