"""Splits an innermost loop into the border, where its reads need guards, and the interior.

for x in range(100):                    f(0)
    f(a[x - 1] if x >= 1 else 0)        for x in range(1, 100):
                                            f(a[x - 1])
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from codegen import ir
from codegen.ir import Block, For, If, Statement
from schedules.loops import LoopKind
from te import node
from te.index import Index, Kind, Var, maximum, minimum
from te.node import Node, Op
from te.ranges import simplify, solve, span

_UNROLLED_BORDER = 2  # so few iterations are written out, which decides their guards too


def split_borders(block: Block) -> Block:
    return ir.transform(block, _split)


def _split(loop: Statement) -> Block:
    if not isinstance(loop, For) or loop.kind is not LoopKind.SERIAL:
        return (loop,)
    inner = [s for s in ir.statements(loop.body) if isinstance(s, For)]
    if any(s.kind is not LoopKind.VECTORIZED for s in inner) or ir.barriers(loop.body):
        return (loop,)
    starts, stops, settled = [loop.start], [loop.stop], dict[Node, Node]()
    edges = _edges(loop)
    for guard in (*_guards(loop.body), *edges):
        start, stop = solve(span(guard.attr, {s.var for s in inner})[0], loop.var)
        if start or stop:
            starts += [start] if start else []
            stops += [stop] if stop else []
            settled |= {guard: node.TRUE, node.negate(guard): node.FALSE}
    first, last = _tightest(starts, maximum), _tightest(stops, minimum)
    if not settled or (last - first).hi <= 0:
        return (loop,)
    first = minimum(first, loop.stop)
    last = maximum(first, last)
    facts = [edge.attr for edge in edges if edge in settled]

    def unclamped(part: Node) -> Node:
        return node.map_index(part, lambda index: simplify(index, facts)) if facts else part

    interior = replace(loop, body=ir.rewrite(loop.body, unclamped, settled))
    return (
        _part(loop, loop.start, first) + _part(interior, first, last) + _part(loop, last, loop.stop)
    )


def _tightest(bounds: Sequence[Index], pick: Callable[[Index, Index], Index]) -> Index:
    """Each tap of a window gives a bound. Those a constant apart need no comparison at run time."""
    kinds: dict[Index, Index] = {}
    for bound in bounds:
        kind = bound - bound.const
        kinds[kind] = pick(kinds.get(kind, bound), bound)
    return reduce(pick, kinds.values())


def _guards(block: Block) -> list[Node]:
    conditions = [part.args[0] for part in ir.nodes(block) if part.op is Op.LOAD]
    conditions += [
        s.condition for s in ir.statements(block) if isinstance(s, If) and not s.otherwise
    ]
    parts = (part for condition in conditions for part in node.conjuncts(condition))
    own = {axis for part in ir.nodes(block) if part.op is Op.REDUCE for axis in part.attr.axes}
    return [p for p in dict.fromkeys(parts) if p.op is Op.NONNEG and p.vars.isdisjoint(own)]


def _edges(loop: For) -> list[Node]:
    """The conditions under which clamped and wrapped addresses follow the loop in a line."""
    gaps = []
    offsets = (ir.Access.of(part).offset for part in ir.nodes(loop.body) if part.op is Op.LOAD)
    for atom in dict.fromkeys(atom for offset in offsets for atom in offset.atoms()):
        moving = [arg for arg in atom.args if loop.var in arg.vars]
        if len(moving) != 1:
            continue
        (index,) = moving
        limit = atom.args[1] if atom.args[0] is index else atom.args[0]
        if atom.kind in (Kind.MIN, Kind.MAX):
            gaps.append(limit - index if atom.kind is Kind.MIN else index - limit)
        elif atom.kind is Kind.MOD and limit.value and index.hi - index.lo < 2 * limit.const:
            first = (index.lo + index.hi) // 2 // limit.const * limit.const  # of the main period
            gaps += [index - first, first + limit - 1 - index]
    return [edge for edge in map(node.nonneg, gaps) if edge.op is Op.NONNEG]


def _part(loop: For, start: Index, stop: Index) -> Block:
    if start.terms or stop.terms:
        return ir.bounded(replace(loop, start=start, stop=stop))
    if stop.const - start.const <= _UNROLLED_BORDER:
        values = map(Index.of, range(start.const, stop.const))
        return ir.join(ir.substitute(loop.body, {loop.var: value}) for value in values)
    var = Var(loop.var.name, stop, start)
    return ir.loop(var, ir.substitute(loop.body, {loop.var: var.index}))
