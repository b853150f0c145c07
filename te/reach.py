"""The conditions under which the parts of an expression count towards its value."""

from collections.abc import Iterable

from te import node
from te.dtypes import BOOL
from te.node import Node, Op


def reach(root: Node, targets: Iterable[Node]) -> dict[Node, Node]:
    """For each target, the condition that the selects and `where` clauses above it choose it.

    As in C, the right side of a logical `&` or `|` counts only where the left side leaves it open.
    """
    order, on_the_way = list(node.walk(root)), set(targets)
    for parent in order:
        if not on_the_way.isdisjoint(parent.args):
            on_the_way.add(parent)
    conditions = {root: node.TRUE}
    for parent in filter(on_the_way.__contains__, reversed(order)):
        outer = conditions[parent]
        is_logical = parent.op in (Op.AND, Op.OR) and parent.dtype == BOOL
        chooses = is_logical or parent.op in (Op.SELECT, Op.REDUCE)
        for position, arg in enumerate(parent.args):
            if arg not in on_the_way:
                continue
            path = outer
            if position and chooses:
                test = parent.args[0]
                otherwise = parent.op is Op.OR or (parent.op is Op.SELECT and position == 2)
                path = node.apply(Op.AND, outer, node.negate(test) if otherwise else test)
            conditions[arg] = _either(conditions[arg], path) if arg in conditions else path
    return conditions


def _either(a: Node, b: Node) -> Node:
    """`a | b`, with what the two share factored out so that it stays usable as a fact."""
    if a is b:
        return a
    left, right = node.conjuncts(a), node.conjuncts(b)
    common = set(left).intersection(right)
    shared = [part for part in left if part in common]
    rests = [node.all_of(part for part in side if part not in common) for side in (left, right)]
    if node.negate(rests[0]) is rests[1]:
        return node.all_of(shared)
    return node.all_of((*shared, node.any_of(rests)))
