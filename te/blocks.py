"""A block of a program's statements, while it is being written.

An expression is evaluated when a statement uses it, but Python's programmers expect `a[i]` to be
the value at its own line. So each read of an array is an entry too, which keeps a copy. When a
block ends, the copies that nothing has made stale give way to the reads themselves.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from te import node, statements
from te.index import Var
from te.node import Node, Op
from te.tensor import Tensor


class Read(NamedTuple):
    copy: Node  # the load of a single value
    value: Node


@dataclass
class Block:
    condition: Node = node.TRUE  # holds all through it
    is_certain: bool = True  # it runs whenever the block around it does, for each value of `var`
    var: Var | None = None
    entries: list[Node | Read] = field(default_factory=list)
    memories: set[Tensor] = field(default_factory=set)
    open_branch: tuple[Node, Node] | None = None  # the latest `when`, and its condition as given


def closed(block: Block) -> Node:
    """The block's statement. A copy stays only if its source changes before its last use."""
    later: list[Node] = []
    for entry in reversed(block.entries):
        if not isinstance(entry, Read):
            later.insert(0, entry)
        elif users := [n for n, part in enumerate(later) if entry.copy in node.walk(part)]:
            sources = {load.attr for load in node.loads(entry.value)}
            before = later[: users[-1] + (not _reads_first(later[users[-1]], entry.copy))]
            if sources.isdisjoint(statements.written(*before)):
                for position in users:
                    later[position] = node.replace(later[position], {entry.copy: entry.value})
            else:
                kept = statements.store([entry.copy], [entry.value])
                later[:0] = [statements.allocate(entry.copy.attr), kept]
    return statements.sequence(later)


def _reads_first(statement: Node, value: Node) -> bool:
    """Whether the statement is done with `value` before it writes anything."""
    if statement.op is Op.BRANCH:
        return all(value not in node.walk(x) or _reads_first(x, value) for x in statement.args[1:])
    return statement.op is Op.STORE
