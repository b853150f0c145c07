"""The statements of a program. They are nodes, so what rewrites a formula rewrites them too."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from te import node
from te.dtypes import BOOL
from te.index import Index, Var
from te.node import Node, Op
from te.text import show, show_shape

if TYPE_CHECKING:
    from te.tensor import Tensor

NOTHING = node.make(Op.SEQUENCE, BOOL)


class Steps(NamedTuple):
    """What a STEPS node does: it runs a statement at each point of `axes`, in row-major order."""

    axes: tuple[Var, ...]
    state: tuple[Tensor, ...] = ()  # single values that last from one step to the next

    def of(self, step: Node, *first_state: Node) -> Node:
        return node.make(Op.STEPS, BOOL, (step, *first_state), self)


def sequence(statements: Sequence[Node]) -> Node:
    return statements[0] if len(statements) == 1 else node.make(Op.SEQUENCE, BOOL, statements)


def store(targets: Iterable[Node], values: Iterable[Node]) -> Node:
    return node.make(Op.STORE, BOOL, (*targets, *values))


def assignments(statement: Node) -> list[tuple[Node, Node]]:
    """Each target of a store, with its value."""
    count = len(statement.args) // 2
    return list(zip(statement.args[:count], statement.args[count:], strict=True))


def branch(condition: Node, then: Node, otherwise: Node = NOTHING) -> Node:
    if condition is node.TRUE and otherwise is NOTHING:
        return then
    return node.make(Op.BRANCH, BOOL, (condition, then, otherwise))


def loop(var: Var, start: Index, stop: Index, body: Node) -> Node:
    return node.make(Op.LOOP, BOOL, (node.index(start), node.index(stop), body), var)


def loop_while(condition: Node, body: Node) -> Node:
    return node.make(Op.WHILE, BOOL, (condition, body))


def allocate(memory: Tensor) -> Node:
    return node.make(Op.ALLOCATE, BOOL, [node.index(extent) for extent in memory.dims], memory)


def written(*roots: Node) -> set[Tensor]:
    stores = (part for part in node.walk(*roots) if part.op is Op.STORE)
    return {target.attr for statement in stores for target, _ in assignments(statement)}


def runs_in_lanes(statement: Node) -> bool:
    """Whether vector lanes can take it in step: it has only stores, each under its conditions."""
    if statement.op is Op.SEQUENCE:
        return all(map(runs_in_lanes, statement.args))
    while statement.op is Op.BRANCH and statement.args[2] is NOTHING:
        statement = statement.args[1]
    return statement.op is Op.STORE


def lines(statement: Node, indent: str) -> Iterator[str]:
    """The statement as Python-like text."""
    args, inner = statement.args, indent + "    "
    match statement.op:
        case Op.SEQUENCE:
            for part in args:
                yield from lines(part, indent)
        case Op.STORE:
            targets, values = zip(*assignments(statement), strict=True)
            yield f"{indent}{', '.join(map(show, targets))} = {', '.join(map(show, values))}"
        case Op.ALLOCATE:
            yield f"{indent}allocate {statement.attr.name}{show_shape(statement.attr.dims)}"
        case Op.LOOP:
            bounds = ", ".join(show(x) for x in args[int(args[0].value == 0) : 2])
            yield f"{indent}for {statement.attr.name} in range({bounds}):"
            yield from lines(args[2], inner)
        case _:
            yield f"{indent}{'if' if statement.op is Op.BRANCH else 'while'} {show(args[0])}:"
            yield from lines(args[1], inner)
            if statement.op is Op.BRANCH and args[2] is not NOTHING:
                yield f"{indent}else:"
                yield from lines(args[2], inner)
