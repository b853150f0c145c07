"""Proving that every read of a compute lies inside its tensor.

Each limit of each access ends in one of these ways:

- it always holds, and the load is left alone;
- it holds where the load counts, as in padding, and the load gets a guard;
- it depends on run-time sizes alone, and becomes a requirement that is checked at entry;
- some point breaks it, and the declaration is refused;
- it depends on data, or nothing above decides it, and the kernel checks it as it runs.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from te import dtypes, node
from te.dtypes import INT32, INT64
from te.errors import BoundsError
from te.index import Index, Kind, Var, minimum
from te.interpret import grid, interpret
from te.node import Node, Op
from te.ranges import proves, span
from te.reach import reach
from te.tensor import Compute, Program, Requirement, reduce_axes
from te.text import show, show_shape
from te.value_ranges import value_range

_SEARCH_POINTS = 2**20  # the most points tried when looking for one that breaks a limit


class Proven(NamedTuple):
    """A body that is safe to evaluate at every point, once its requirements hold."""

    body: Node
    requirements: list[Requirement]


class Safe(Compute):
    """A compute whose body is that of an earlier proof."""


Check = tuple[Node, str]  # where a call fails, and its message


def doubtful_parts(*roots: Node) -> list[Node]:
    """The checks, and the loads that are not always in range."""
    return [
        part
        for part in node.walk(*roots)
        if part.op is Op.CHECK or (part.op is Op.LOAD and any(_unproven_limits(part)))
    ]


def prove(op: Compute) -> Proven:
    requirements = [*op.requirements, *_shape_requirements(op)]
    if isinstance(op, Program | Safe):
        return Proven(op.body, requirements)
    given = (part for x in op.requirements for part in node.conjuncts(x.holds))
    known = node.all_of(part for part in given if part.op is Op.NONNEG)
    proof = Proof(op.name, (*op.axes, *reduce_axes(op.body)), requirements, known)
    return Proven(with_checks(*proof.checked(op.body)), requirements)


def with_checks(body: Node, checks: Sequence[Check]) -> Node:
    if body.op is Op.REDUCE:  # its `where` is evaluated at every point
        return body.with_args((with_checks(body.args[0], checks), *body.args[1:]))
    for failed, message in checks:
        body = node.make(Op.CHECK, body.dtype, (body, failed), message)
    return body


@dataclass
class Proof:
    """Makes the reads of an expression safe at the points of `domain` where `known` holds."""

    name: str
    domain: Sequence[Var]
    requirements: list[Requirement]  # gains those that are found
    known: Node = node.TRUE
    is_certain: bool = True  # the expression is evaluated at every point

    def checked(self, root: Node) -> tuple[Node, list[Check]]:
        """`root` with guards on its loads, and the checks that must go with it."""
        is_empty = node.any_of(node.nonneg(-axis.extent) for axis in self.domain)
        indices = [part.attr for part in node.walk(root) if isinstance(part.attr, Index)]
        self.requirements += _divisor_requirements(self.name, indices, is_empty)
        doubtful = doubtful_parts(root)
        if not doubtful or is_empty is node.TRUE:
            return root, []
        conditions = reach(root, doubtful)
        safe: dict[Node, Node] = {}
        checks: list[Check] = []
        for part in doubtful:
            path = conditions[part]
            if part.op is Op.CHECK:
                checks.append((node.all_of((path, part.args[1])), part.attr))
                safe[part] = node.replace(part.args[0], safe)
            else:
                guard = node.all_of(self._guards(part, path, is_empty, checks))
                safe[part] = part.with_args(
                    [node.replace(x, safe) for x in (guard, *part.args[1:])]
                )
        return node.replace(root, safe), [(node.replace(x, safe), text) for x, text in checks]

    def guarded(self, root: Node) -> Node:
        """`root`, made to give zero for a read that is out of range, and to report nothing."""
        safe: dict[Node, Node] = {}
        for part in doubtful_parts(root):
            if part.op is Op.CHECK:
                safe[part] = node.replace(part.args[0], safe)
            else:
                guard = node.all_of(_unproven_limits(part, self.known))
                safe[part] = part.with_args(
                    [node.replace(x, safe) for x in (guard, *part.args[1:])]
                )
        return node.replace(root, safe)

    def _guards(
        self, load: Node, path: Node, is_empty: Node, checks: list[Check]
    ) -> Iterator[Node]:
        tensor = f"{load.attr.name!r} of shape {show_shape(load.attr.dims)}"
        access = f"{self.name!r} reads {show(load)}, outside {tensor}"
        is_certain = self.is_certain and path is node.TRUE
        counted = list(_unproven_limits(load, node.all_of((self.known, path))))
        for limit in _unproven_limits(load, self.known):
            is_hopeless = limit is node.FALSE and is_empty is not node.FALSE
            if is_certain and (is_hopeless or (_is_affine(limit) and _has_sizes(limit))):
                least = limit if is_hopeless else node.nonneg(span(limit.attr, self.domain)[0])
                if (holds := node.any_of((is_empty, least))) is node.FALSE:
                    raise BoundsError(access)
                self.requirements.append(Requirement(holds, access))
                continue
            yield limit
            failed = node.all_of((path, node.negate(limit)))
            # What is known of sizes would only keep a broken point from being found.
            near = (x for x in node.conjuncts(self.known) if not _is_of_sizes(x))
            possible = node.all_of((*near, failed))
            if limit in counted and (node.loads(limit) or not _is_impossible(possible, access)):
                checks.append((failed, f"{self.name!r} met an index outside {tensor}"))


def _unproven_limits(load: Node, known: Node = node.TRUE) -> Iterator[Node]:
    conditions = node.conjuncts(known)
    facts = [part.attr for part in conditions if part.op is Op.NONNEG]
    for position, extent in zip(load.args[1:], load.attr.dims, strict=True):
        low, high = value_range(position, conditions)
        # A loop that the index uses has begun, so it is not empty.
        begun = [var.extent - 1 for var in position.vars if not var.is_size]
        unproven = [
            gap
            for gap in (low, extent - 1 - high)
            if not proves(gap, begun, depth=0) and not (facts and proves(gap, facts))
        ]
        if position.op is Op.INDEX:
            yield from map(node.nonneg, unproven)
        elif unproven:
            # A 32-bit index is tested as it is, which takes half as many vectors.
            is_short = position.op is Op.CAST and position.args[0].dtype == INT32
            value = position.args[0] if is_short else position
            last = minimum(extent - 1, int(dtypes.limits(value.dtype)[1]))
            above = node.apply(Op.LE, node.const(0, value.dtype), value)
            below = node.apply(Op.LE, value, node.cast(node.index(last), value.dtype))
            if (inside := node.all_of((above, below))) is not node.TRUE:
                yield inside


def _shape_requirements(op: Compute) -> Iterator[Requirement]:
    arrays = (part.attr for part in node.walk(op.body) if part.op is Op.ALLOCATE)
    shapes = dict.fromkeys((op.dims, *(x.dims for x in (*op.outputs, *arrays))))
    for dims in shapes:
        for extent in dims:
            if extent.lo < 0:
                message = f"the shape {show_shape(dims)} of {op.name!r} is negative"
                yield Requirement(node.nonneg(extent), message)
    domain = (*op.axes, *reduce_axes(op.body))
    is_empty = node.any_of(node.nonneg(-axis.extent) for axis in domain)
    ends = [end for axis in domain for end in (axis.start, axis.stop)]
    yield from _divisor_requirements(op.name, [*ends, *chain(*shapes)], is_empty)


def _divisor_requirements(
    name: str, indices: Sequence[Index], is_empty: Node
) -> Iterator[Requirement]:
    divisions = [a for index in indices for a in index.atoms() if a.kind in (Kind.DIV, Kind.MOD)]
    for divisor in dict.fromkeys(atom.args[1] for atom in divisions if atom.args[1].lo < 1):
        message = f"{name!r} divides an index by {divisor}, which must be positive"
        yield Requirement(node.any_of((is_empty, node.nonneg(divisor - 1))), message)


def _is_affine(limit: Node) -> bool:
    """Whether it is least at a corner: each loop has a slope of one sign, whatever the sizes."""
    if limit.op is not Op.NONNEG:
        return False
    for loop in (var for var in limit.vars if not var.is_size):
        slope = limit.attr.slope(loop)
        if slope is None or not slope.is_size:
            return False
        signs = {scale > 0 for scale in (slope.const, *(s for _, s in slope.terms)) if scale}
        if len(signs) > 1 or any(atom.lo < 0 for atom in slope.atoms()):
            return False
    return True


def _is_of_sizes(condition: Node) -> bool:
    return bool(condition.vars) and all(var.is_size for var in condition.vars)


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
        raise BoundsError(
            f"{access}{f', at {where}' * bool(where)}; indices never wrap, so keep them inside or "
            "read under te.if_then_else"
        )
    return bool(exhaustive)
