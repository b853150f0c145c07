"""Cuts a loop whose value is chosen by its index into a loop for each choice, as in a concat.

for i in range(9):                          for i in range(4):
    f(a[i] if i < 4 else b[i - 4])              f(a[i])
                                            for i in range(4, 9):
                                                f(b[i - 4])
"""

from dataclasses import replace

from codegen import ir
from codegen.ir import Block, For, Statement, Store
from schedules.loops import MAX_VECTOR, LoopKind
from te import node
from te.index import Index, maximum, minimum
from te.node import Node, Op
from te.ranges import solve

_GROWTH = 16  # the most that a loop's code may grow, since choices side by side multiply


def cut_pieces(block: Block) -> Block:
    def rule(loop: Statement) -> Block:
        if not isinstance(loop, For) or loop.kind is not LoopKind.VECTORIZED:
            return (loop,)
        if not all(isinstance(statement, Store) for statement in loop.body):
            return (loop,)
        return _cut(loop, _GROWTH * _size(loop))

    return ir.transform(block, rule)


def _cut(loop: For, room: int) -> Block:
    choice = _first_choice(loop)
    if choice is None:
        return ir.bounded(loop)
    outcomes = [choice.attr, node.negate(choice).attr]
    sides = [replace(loop, body=_decided(loop.body, known)) for known in outcomes]
    sizes = list(map(_size, sides))
    if sum(sizes) > room:
        return ir.bounded(loop)
    blocks = []
    for side, known, size in zip(sides, outcomes, sizes, strict=True):
        start, stop = solve(known, loop.var)
        side = replace(side, start=maximum(loop.start, start or loop.start))
        side = replace(side, stop=minimum(loop.stop, stop or loop.stop))
        blocks.append(_cut(side, room * size // max(sum(sizes), 1)))
    if loop.var not in choice.vars:
        return ir.branch(choice, *blocks)
    return ir.join(blocks[:: -1 if solve(choice.attr, loop.var)[0] else 1])


def _first_choice(loop: For) -> Node | None:
    """A condition on indices that chooses between reads. A tile's lanes decide theirs anyway."""
    parts = list(ir.nodes(loop.body))
    reading, own = set[Node](), set[object]()
    for part in parts:
        if part.op is Op.LOAD or not reading.isdisjoint(part.args):
            reading.add(part)
        own.update(part.attr.axes if part.op is Op.REDUCE else ())
    is_long = loop.var.extent.lo > MAX_VECTOR  # then even a choice of a number repays the cut
    for part in reversed(parts):
        is_worth = is_long or reading.issuperset(part.args[1:])
        if part.op is Op.SELECT and is_worth and loop.var in part.vars:
            for test in node.conjuncts(part.args[0]):
                if test.op is not Op.NONNEG or not own.isdisjoint(test.vars):
                    continue
                if loop.var not in test.vars or (
                    any(solve(test.attr, loop.var)) and not loop.is_tile
                ):
                    return test
    return None


def _decided(body: Block, fact: Index) -> Block:
    def rule(part: Node) -> Node:
        if part.op is not Op.NONNEG or part.vars.isdisjoint(fact.vars):
            return part
        if (part.attr - fact).lo >= 0:
            return node.TRUE
        return node.FALSE if (-part.attr - 1 - fact).lo >= 0 else part

    return ir.rewrite(body, rule)


def _size(loop: For) -> int:
    return sum(1 for _ in ir.nodes(loop.body))
