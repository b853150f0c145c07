"""Turning expressions into computes whose only reduction, if any, is the whole body."""

from collections.abc import Sequence

from te import node
from te.bounds import Proof, doubtful_parts, with_checks
from te.dtypes import BOOL
from te.errors import DeclarationError
from te.index import ONE, Var
from te.limits import MAX_FORMULA
from te.node import Node, Op
from te.reach import reach
from te.reduction import Reduction, builtin_reducer
from te.tensor import Compute, Memory, Requirement, Tensor


class Stager:
    """Makes the tensors of one declaration. The results of a tuple reduction share a compute."""

    def __init__(self, name: str, axes: Sequence[Var], requirements: Sequence[Requirement]):
        self.name, self.axes, self.requirements = name, tuple(axes), requirements
        self.reductions: dict[tuple[Node, tuple[Var, ...]], Compute] = {}

    def tensor(self, body: Node) -> Tensor:
        parts = list(node.walk(body))
        if len(parts) > MAX_FORMULA:
            raise DeclarationError(
                f"the formula of {self.name!r} is past the limit of {MAX_FORMULA:,} operations; "
                "split it into several tensors, or write what repeats as a reduction or a te.scan"
            )
        inner = [part for part in parts if part.op is Op.REDUCE and part is not body]
        body = self._hoist_all(body, inner, node.TRUE, is_all=True)
        if body.op is Op.REDUCE:
            return self._reduce(self.name, self.axes, body)
        return Compute(self.name, self.axes, body, self.requirements).outputs[0]

    def without_reductions(self, root: Node, known: Node, *, is_all: bool) -> Node:
        """A part of a program, which runs where `known` holds, reading its reductions instead.

        Unless that `is_all` that decides it, the part may not run even there.
        """
        found = [part for part in node.walk(root) if part.op is Op.REDUCE]
        if _reads_memory(*found):
            raise DeclarationError(
                f"a reduction in {self.name!r} may use only tensors and indices, and nothing that "
                "changes as it runs; write it as a loop of te.program"
            )
        return self._hoist_all(root, found, known, is_all)

    def _hoist_all(self, root: Node, reductions: Sequence[Node], known: Node, is_all: bool) -> Node:
        if not reductions:
            return root
        conditions = reach(root, reductions)
        hoisted: dict[Node, Node] = {}
        for reduction in reductions:
            parts = node.conjuncts(node.all_of((known, conditions[reduction])))
            condition = node.all_of(part for part in parts if not _reads_memory(part))
            hoist = self._hoist if is_all and not _reads_memory(*parts) else self._hoist_quietly
            hoisted[reduction] = hoist(reduction, condition, hoisted)
        return node.replace(root, hoisted)

    def _hoist_quietly(self, reduction: Node, condition: Node, hoisted: dict[Node, Node]) -> Node:
        """Only the program knows if this is used, so bad indices are noted for it to report."""
        whole = reduction.with_args([node.replace(arg, hoisted) for arg in reduction.args])
        axes = reduction.attr.axes
        domain = [*axes, *(var for var in whole.vars if not var.is_size)]
        known = node.all_of(x for x in node.conjuncts(condition) if x.vars.isdisjoint(axes))
        safe, checks = Proof(self.name, domain, [], known, is_certain=False).checked(whole)
        if not checks:
            return self._hoist(reduction, condition, hoisted)
        anywhere = Reduction(builtin_reducer("max", BOOL), axes, (BOOL,))
        valid, flags = node.TRUE, []
        for failed, message in checks:
            flags.append((self._hoist(anywhere.of(valid, failed), condition, hoisted), message))
            valid = node.all_of((valid, node.negate(failed)))
        quiet = safe.with_args((node.all_of((valid, safe.args[0])), *safe.args[1:]))
        return with_checks(self._hoist(quiet, condition, hoisted), flags)

    def _hoist(self, reduction: Node, condition: Node, hoisted: dict[Node, Node]) -> Node:
        """A load from a new tensor that holds `reduction`, which counts only under `condition`."""
        where, *values = (node.replace(arg, hoisted) for arg in reduction.args)
        if doubtful_parts(where, *values):
            # The condition may be what keeps the reads in range, so it must go with them.
            parts = [node.replace(part, hoisted) for part in node.conjuncts(condition)]
            known = [p for p in parts if not any(x.op is Op.REDUCE for x in node.walk(p))]
            # An enclosing reduction may reuse these axes, and its condition is not about this one.
            free = [p for p in known if p.vars.isdisjoint(reduction.attr.axes)]
            where = node.all_of((*free, where))
        body = reduction.with_args((where, *values))
        # Unit axes stay, so that the new tensor lines up with the one that reads it.
        axes = [axis for axis in self.axes if axis in body.vars or axis.extent is ONE]
        outer = (var for var in body.vars if not var.is_size and var not in self.axes)
        axes += sorted(outer, key=lambda var: var.key)
        tensor = self._reduce(f"{self.name}_{reduction.attr.reducer.name}", tuple(axes), body)
        return node.load(tensor, [axis.index - axis.start for axis in axes])

    def _reduce(self, name: str, axes: tuple[Var, ...], body: Node) -> Tensor:
        first = body.attr._replace(position=0).of(*body.args)
        if (first, axes) not in self.reductions:
            own = axes if axes == self.axes else [Var(axis.name, axis.extent) for axis in axes]
            renamed = {old: new.index + old.start for old, new in zip(axes, own, strict=True)}
            compute = Compute(name, own, node.substitute(first, renamed), self.requirements)
            self.reductions[first, axes] = compute
        output: Tensor = self.reductions[first, axes].outputs[body.attr.position]
        return output


def _reads_memory(*roots: Node) -> bool:
    return any(isinstance(load.attr.op, Memory) for load in node.loads(*roots))
