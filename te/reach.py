"""The conditions under which the parts of an expression count towards its value."""

from __future__ import annotations

from te import node
from te.node import Node, Op


def reach(root: Node) -> dict[Node, Node]:
    """For each node, the condition that the selects and `where` clauses above it choose it."""
    conditions = {root: node.TRUE}
    for parent in reversed(list(node.walk(root))):
        outer = conditions[parent]
        for position, arg in enumerate(parent.args):
            path = outer
            if position and parent.op in (Op.SELECT, Op.REDUCE):
                test = parent.args[0]
                otherwise = parent.op is Op.SELECT and position == 2
                path = node.all_of((outer, node.negate(test) if otherwise else test))
            conditions[arg] = _either(conditions[arg], path) if arg in conditions else path
    return conditions


def _either(a: Node, b: Node) -> Node:
    """`a | b`, with what the two share factored out so that it stays usable as a fact."""
    if a is b:
        return a
    left, right = node.conjuncts(a), node.conjuncts(b)
    shared = [part for part in left if part in right]
    rests = [node.all_of(part for part in side if part not in shared) for side in (left, right)]
    if node.negate(rests[0]) is rests[1]:
        return node.all_of(shared)
    return node.all_of((*shared, node.any_of(rests)))
