"""Proving that every read of a compute lies inside its tensor.

Each limit of each access ends in one of these ways:

- it always holds, and the load is left alone;
- it holds where the load counts, as in padding, and the load gets a guard;
- it depends on run-time sizes alone, and becomes a requirement that is checked at entry;
- some point breaks it, and the declaration is refused;
- it depends on data, or nothing above decides it, and the kernel checks it as it runs.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from te import node
from te.dtypes import INT64
from te.errors import BoundsError
from te.index import Index, Kind, Var
from te.interpret import grid, interpret
from te.node import Node, Op
from te.ranges import proves, span
from te.reach import reach
from te.tensor import Compute, Requirement, reduce_axes
from te.text import show, show_shape

_SEARCH_POINTS = 2**20  # the most points tried when looking for one that breaks a limit


class Proven(NamedTuple):
    """A body that is safe to evaluate at every point, once its requirements hold."""

    body: Node
    requirements: list[Requirement]


def is_always_in_range(load: Node) -> bool:
    return not any(_unproven_limits(load))


def prove(op: Compute) -> Proven:
    domain = (*op.axes, *reduce_axes(op.body))
    is_empty = node.any_of(node.nonneg(-axis.extent) for axis in domain)
    requirements = [*op.requirements, *_size_requirements(op, is_empty)]
    doubtful = [load for load in node.loads(op.body) if not is_always_in_range(load)]
    if not doubtful or is_empty is node.TRUE:
        return Proven(op.body, requirements)

    conditions = reach(op.body, doubtful)
    safe: dict[Node, Node] = {}
    checks: list[tuple[Node, str]] = []
    for load in doubtful:
        path, guards = conditions[load], []
        facts = [part.attr for part in node.conjuncts(path) if part.op is Op.NONNEG]
        tensor = f"{load.attr.name!r} of shape {show_shape(load.attr.dims)}"
        for limit in _unproven_limits(load):
            access = f"{op.name!r} reads {show(load)}, outside {tensor}"
            if _is_affine(limit) and path is node.TRUE and _has_sizes(limit):
                holds = node.nonneg(span(limit.attr, domain)[0])
                if holds is node.FALSE:
                    raise BoundsError(access)
                requirements.append(Requirement(node.any_of((is_empty, holds)), access))
                continue
            guards.append(limit)
            if not (limit.op is Op.NONNEG and proves(limit.attr, facts)):
                failed = node.all_of((path, node.negate(limit)))
                if node.loads(limit) or not _is_impossible(failed, access):
                    checks.append((failed, f"{op.name!r} met an index outside {tensor}"))
        args = [node.replace(arg, safe) for arg in (node.all_of(guards), *load.args[1:])]
        safe[load] = load.with_args(args)

    body = node.replace(op.body, safe)
    for failed, message in checks:
        body = _with_check(body, node.replace(failed, safe), message)
    return Proven(body, requirements)


def _unproven_limits(load: Node) -> Iterator[Node]:
    for position, extent in zip(load.args[1:], load.attr.dims, strict=True):
        if position.op is Op.INDEX:
            gaps = (position.attr, extent - 1 - position.attr)
            # A loop that the index uses has begun, so it is not empty.
            begun = [var.extent - 1 for var in position.vars if not var.is_size]
            yield from (node.nonneg(gap) for gap in gaps if not proves(gap, begun, depth=0))
        else:
            above = node.apply(Op.LE, node.const(0, INT64), position)
            inside = node.all_of((above, node.apply(Op.LT, position, node.index(extent))))
            if inside is not node.TRUE:
                yield inside


def _size_requirements(op: Compute, is_empty: Node) -> Iterator[Requirement]:
    for extent in op.dims:
        if extent.lo < 0:
            message = f"the shape {show_shape(op.dims)} of {op.name!r} is negative"
            yield Requirement(node.nonneg(extent), message)
    indices = [*op.dims, *(x.attr for x in node.walk(op.body) if isinstance(x.attr, Index))]
    divisions = [a for index in indices for a in index.atoms() if a.kind in (Kind.DIV, Kind.MOD)]
    for divisor in dict.fromkeys(atom.args[1] for atom in divisions if atom.args[1].lo < 1):
        message = f"{op.name!r} divides an index by {divisor}, which must be positive"
        yield Requirement(node.any_of((is_empty, node.nonneg(divisor - 1))), message)


def _is_affine(limit: Node) -> bool:
    atoms = limit.attr.atoms() if limit.op is Op.NONNEG else None
    return atoms is not None and all(isinstance(a, Var) or a.index.is_size for a in atoms)


def _has_sizes(condition: Node) -> bool:
    return any(var.is_size or var.start.terms or var.stop.terms for var in condition.vars)


def _is_impossible(failed: Node, access: str) -> bool:
    """Whether no point makes `failed` true. Raises an error that shows a point that does."""
    # A condition on data could go either way, so only those on indices can excuse an access.
    failed = node.all_of(part for part in node.conjuncts(failed) if not node.loads(part))
    if _has_sizes(failed):
        return False
    axes = sorted(failed.vars, key=lambda var: var.key)
    ranges = {axis: range(axis.start.const, axis.stop.const) for axis in axes}
    exhaustive = np.prod([len(values) for values in ranges.values()], dtype=float) <= _SEARCH_POINTS
    edge = max(1, int(_SEARCH_POINTS ** (1 / max(len(axes), 1))) // 2)
    tried = {
        axis: np.array(values if exhaustive else sorted({*values[:edge], *values[-edge:]}), INT64)
        for axis, values in ranges.items()
    }
    (broken,) = interpret([failed], grid(tried), {})
    if broken.any():
        point = zip(axes, np.argwhere(broken)[0], strict=True)
        where = ", ".join(f"{axis.name} = {tried[axis][place]}" for axis, place in point)
        raise BoundsError(f"{access}, at {where}" if where else access)
    return bool(exhaustive)


def _with_check(body: Node, failed: Node, message: str) -> Node:
    if body.op is Op.REDUCE:  # its `where` is evaluated at every point
        return body.with_args((_with_check(body.args[0], failed, message), *body.args[1:]))
    return node.make(Op.CHECK, body.dtype, (body, failed), message)
