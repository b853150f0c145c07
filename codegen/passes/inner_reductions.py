"""Turns a reduction that is part of a value into loops, which are skipped if no lane needs them.

    c[i] = a[i] if ok else sum(f(k))        total = 0
                                            if any(not ok):
                                                for k: total += f(k)
                                            c[i] = a[i] if ok else total

Only Winograd's exact fallback makes these. Their `where` never depends on their own axes.
"""

from codegen import ir
from codegen.ir import Block, Declare, Statement, Store
from te import node
from te.node import Node, Op


def expand_inner_reductions(block: Block) -> Block:
    return ir.transform(block, _expand)


def _expand(statement: Statement) -> Block:
    if not isinstance(statement, Store):
        return (statement,)
    found = [part for part in node.walk(*statement.values) if part.op is Op.REDUCE]
    nested = {part for reduction in found for part in node.walk(*reduction.args)}
    block: Block = ()
    totals: dict[Node, Node] = {}
    for reduction in (part for part in found if part not in nested):
        reducer, (where, *values) = reduction.attr.reducer, reduction.args
        total = totals[reduction] = node.variable("total", reduction.dtype, reduction.lanes)
        loops = _expand(Store((total,), reducer.merge([total], values)))
        for axis in reversed(reduction.attr.axes):
            loops = ir.loop(axis, loops)
        is_needed = node.make(Op.ANY, where.dtype, (where,), lanes=1) if where.lanes > 1 else where
        block += (
            Declare((total,)),
            Store((total,), reducer.identity),
            *ir.branch(is_needed, loops),
        )
    if not totals:
        return (statement,)
    return block + ir.store(statement.targets, (node.replace(x, totals) for x in statement.values))
