"""Computes before a vector loop what is the same in all its steps.

for j in range(n):                          t = floor(a[i] / 3)
    c[j] = b[j] * floor(a[i] / 3)           for j in range(n):
                                                c[j] = b[j] * t

C compilers leave in the loop whatever could raise a floating-point flag, or reads under a guard.
"""

from dataclasses import replace

from codegen import ir
from codegen.ir import Block, Declare, For, Statement, Store
from schedules.loops import LoopKind
from te import node
from te.node import Node, Op

_COSTLY = frozenset((Op.CALL, Op.DIV, Op.FLOORDIV, Op.MOD, Op.SELECT, *node.COMPARISONS))


def hoist_invariants(block: Block) -> Block:
    return ir.transform(block, _hoist)


def _hoist(loop: Statement) -> Block:
    if not isinstance(loop, For) or loop.kind is not LoopKind.VECTORIZED or loop.is_tile:
        return (loop,)
    found = _invariants(loop) if all(isinstance(x, Store) for x in loop.body) else []
    if not found:
        return (loop,)
    registers = {part: node.variable("fixed", part.dtype) for part in found}
    before = (Declare(tuple(registers.values())), *ir.store(registers.values(), registers))
    body = ir.rewrite(loop.body, lambda part: part, dict(registers))
    # Its reads are known to be in range only if the loop runs.
    return ir.branch(node.nonneg(loop.stop - loop.start - 1), (*before, replace(loop, body=body)))


def _invariants(loop: For) -> list[Node]:
    parts, written = list(ir.nodes(loop.body)), {x.attr for x in ir.targets(loop.body)}
    if any(part.op is Op.REDUCE for part in parts):
        return []
    varying, costly = set[Node](), set[Node]()
    for part in parts:
        is_bound = part.op is Op.CHECK or (part.op is Op.LOAD and part.attr in written)
        if is_bound or loop.var in part.vars or not varying.isdisjoint(part.args):
            varying.add(part)
        elif part.op in _COSTLY or not costly.isdisjoint(part.args):
            costly.add(part)
    return list(
        {arg: None for part in parts if part in varying for arg in part.args if arg in costly}
    )
