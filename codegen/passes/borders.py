"""Splits an innermost loop into the border, where its reads need guards, and the interior.

for x in range(100):                    f(0)
    f(a[x - 1] if x >= 1 else 0)        for x in range(1, 100):
                                            f(a[x - 1])
"""

from __future__ import annotations

from dataclasses import replace

from codegen import ir
from codegen.ir import Block, For, If, Statement
from schedules.loops import LoopKind
from te import node
from te.index import Index, Var, maximum, minimum
from te.node import Node, Op
from te.ranges import solve, span

_UNROLLED_BORDER = 2  # so few iterations are written out, which decides their guards too


def split_borders(block: Block) -> Block:
    return ir.transform(block, _split)


def _split(loop: Statement) -> Block:
    if not isinstance(loop, For) or loop.kind is not LoopKind.SERIAL:
        return (loop,)
    inner = [s for s in ir.statements(loop.body) if isinstance(s, For)]
    if any(s.kind is not LoopKind.VECTORIZED for s in inner) or ir.barriers(loop.body):
        return (loop,)
    first, last, settled = loop.start, loop.stop, dict[Node, Node]()
    for guard in _guards(loop.body):
        start, stop = solve(span(guard.attr, {s.var for s in inner})[0], loop.var)
        if start or stop:
            first = maximum(first, start) if start else first
            last = minimum(last, stop) if stop else last
            settled |= {guard: node.TRUE, node.negate(guard): node.FALSE}
    if not settled or (last - first).hi <= 0:
        return (loop,)
    first = minimum(first, loop.stop)
    last = maximum(first, last)
    interior = replace(loop, body=ir.rewrite(loop.body, lambda part: part, settled))
    return (
        _part(loop, loop.start, first) + _part(interior, first, last) + _part(loop, last, loop.stop)
    )


def _guards(block: Block) -> list[Node]:
    conditions = [part.args[0] for part in ir.nodes(block) if part.op is Op.LOAD]
    conditions += [
        s.condition for s in ir.statements(block) if isinstance(s, If) and not s.otherwise
    ]
    parts = (part for condition in conditions for part in node.conjuncts(condition))
    own = {axis for part in ir.nodes(block) if part.op is Op.REDUCE for axis in part.attr.axes}
    return [p for p in dict.fromkeys(parts) if p.op is Op.NONNEG and p.vars.isdisjoint(own)]


def _part(loop: For, start: Index, stop: Index) -> Block:
    if start.terms or stop.terms:
        return ir.bounded(replace(loop, start=start, stop=stop))
    if stop.const - start.const <= _UNROLLED_BORDER:
        values = map(Index.of, range(start.const, stop.const))
        return ir.join(ir.substitute(loop.body, {loop.var: value}) for value in values)
    var = Var(loop.var.name, stop, start)
    return ir.loop(var, ir.substitute(loop.body, {loop.var: var.index}))
