"""On a GPU, fetches what the next step puts in local memory while this step computes.

    for k:                          next = a[0]
        tile = a[k]                 for k:
        barrier                         tile = next
        use(tile)                       barrier
        barrier                         if k + 1 < stop: next = a[k + 1]
                                        use(tile)
                                        barrier

A compiler moves no load across a barrier, so the whole group would wait for memory at each step.
"""

from dataclasses import replace

from codegen import ir
from codegen.ir import Allocate, Barrier, Block, Buffer, Declare, For, If, Statement, Store
from te import node
from te.node import Node, Op

_MAX_REGISTERS = 32


def fetch_ahead(block: Block) -> Block:
    written = {target.attr for target in ir.targets(block)}

    def is_steady(root: Node) -> bool:
        """Whether it has the same value at any time, and no effect."""
        return not any(
            part.op is Op.CHECK or (part.op in (Op.LOAD, Op.VARIABLE) and part.attr in written)
            for part in node.walk(root)
        )

    def is_copy(statement: Statement) -> bool:
        if isinstance(statement, Store):
            return all(x.op is Op.LOAD and x.attr.is_local for x in statement.targets)
        return isinstance(statement, If) and is_steady(statement.condition)

    def rule(loop: Statement) -> Block:
        if not isinstance(loop, For):
            return (loop,)
        buffers, body = _without_local_allocations(loop.body)
        end = next((place for place, s in enumerate(body) if isinstance(s, Barrier)), 0)
        copies = body[:end]
        if not all(map(is_copy, ir.statements(copies))):
            return (loop,)
        loads = [x for x in _loads(copies) if is_steady(x)]
        if not 0 < len(loads) <= _MAX_REGISTERS:
            return (loop,)
        registers = {x: node.variable(f"{x.attr.name}_next", x.dtype, x.lanes) for x in loads}

        def fetch(statement: Statement) -> Block:
            if not isinstance(statement, Store):
                return (statement,)
            own = filter(registers.__contains__, _loads((statement,)))
            return ir.join(ir.store([registers[x]], [x]) for x in own)

        fetches = ir.transform(copies, fetch)
        first, later = (
            ir.branch(node.nonneg(loop.stop - 1 - step), ir.substitute(fetches, {loop.var: step}))
            for step in (loop.start, loop.var.index + 1)
        )
        copies = ir.map_nodes(copies, lambda root: node.replace(root, registers))
        whole = replace(loop, body=(*copies, body[end], *later, *body[end + 1 :]))
        result: Block = (Declare(tuple(registers.values())), *first, whole)
        for buffer in reversed(buffers):
            result = (Allocate(buffer, result),)
        return result

    return ir.transform(block, rule)


def _loads(block: Block) -> list[Node]:
    """Those that the stored values are computed from, without those that find their addresses."""
    values = [x for s in ir.statements(block) if isinstance(s, Store) for x in s.values]
    parts = list(node.walk(*values, skip=lambda part: part.op is Op.LOAD))
    found = (*values, *(arg for part in parts for arg in part.args))
    return [part for part in dict.fromkeys(found) if part.op is Op.LOAD]


def _without_local_allocations(block: Block) -> tuple[list[Buffer], Block]:
    """Local memory lasts as long as the kernel, so it may as well be allocated further out."""
    buffers: list[Buffer] = []
    flat: Block = ()
    for statement in block:
        if isinstance(statement, Allocate) and statement.buffer.is_local:
            inner, body = _without_local_allocations(statement.body)
            buffers, flat = [*buffers, statement.buffer, *inner], flat + body
        else:
            flat += (statement,)
    return buffers, flat
