"""Finds the kernels that differ only in their buffers, so that equal layers are compiled once.

Lowered loops are compared: they are quick to make, and they are all that the passes get to see.
"""

from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

from codegen import ir
from codegen.ir import Allocate, Buffer, Kernel, Program
from te import node
from te.index import Atom, Index, Var
from te.node import Node, Variable


class Step(NamedTuple):
    """One run of a kernel."""

    kernel: Kernel  # the first of those that are equal
    buffers: dict[Buffer, Buffer]  # what this run uses in the place of each of that kernel's own


def find_steps(program: Program) -> list[Step]:
    """One for each of the program's kernels."""
    firsts: dict[object, tuple[Kernel, list[Buffer]]] = {}
    steps = []
    for kernel in program.kernels:
        form = _Form(kernel)
        first, own = firsts.setdefault(tuple(form.parts), (kernel, form.buffers))
        steps.append(Step(first, dict(zip(own, form.buffers, strict=True))))
    return steps


class _Form:
    """A kernel with no names, in which things are numbered in the order that they are met."""

    def __init__(self, kernel: Kernel):
        self.numbers: dict[Any, int] = {}
        self.parts: list[object] = []  # what each number stands for, and then the statements
        grid = kernel.grid
        ids = (grid.groups, grid.items, list(grid.ids.items())) if grid else ()
        self.parts.append(self._plain((ids, kernel.body)))
        inner = {s.buffer for s in ir.statements(kernel.body) if isinstance(s, Allocate)}
        self.buffers = [x for x in self.numbers if isinstance(x, Buffer) and x not in inner]

    def _plain(self, value: Any) -> object:
        if isinstance(value, Node | Index | Atom | Buffer | Variable):
            return type(value), self._number(value)
        if isinstance(value, tuple | list):
            return tuple(map(self._plain, value))
        if isinstance(value, frozenset):  # of variables
            return self._plain(sorted(value, key=lambda var: var.key))
        if is_dataclass(value):
            return type(value), *(self._plain(getattr(value, f.name)) for f in fields(value))
        return type(value), value

    def _number(self, thing: Node | Index | Atom | Buffer | Variable) -> int:
        if thing not in self.numbers:
            known = self.numbers.__contains__  # a node may be too deep for recursion
            for part in node.walk(thing, skip=known) if isinstance(thing, Node) else [thing]:
                self.parts.append(self._describe(part))
                self.numbers[part] = len(self.parts)
        return self.numbers[thing]

    def _describe(self, thing: Node | Index | Atom | Buffer | Variable) -> object:
        if isinstance(thing, Node):
            operands = map(self.numbers.__getitem__, thing.args)
            return thing.op, thing.dtype, thing.lanes, self._plain(thing.attr), *operands
        if isinstance(thing, Index):
            return thing.const, *((self._number(atom), scale) for atom, scale in thing.terms)
        if isinstance(thing, Var):
            return thing if thing.is_size else self._plain((thing.start, thing.stop))
        if isinstance(thing, Atom):
            return thing.kind, self._plain(thing.args)
        if isinstance(thing, Buffer):
            return self._plain([getattr(thing, f.name) for f in fields(thing) if f.name != "name"])
        return ()
