"""Keeps a small buffer in variables when every access to it is at a fixed place.

    allocate total[16]                      total_0 = total_0 + a[0:8]
    total[0:8] = total[0:8] + a[0:8]        total_1 = total_1 + a[8:16]
    total[8:16] = total[8:16] + a[8:16]

C compilers do not reliably do this for arrays of vectors, and a register tile depends on it.
"""

from codegen import ir
from codegen.ir import NO_OFFSET, Access, Allocate, Block, Buffer, Declare, For, Statement, Store
from codegen.passes.vectors import extract, first_lanes, vector
from schedules.loops import LoopKind
from te import node
from te.node import Node, Op


def promote_to_registers(block: Block) -> Block:
    return ir.transform(block, _promote)


def _promote(statement: Statement) -> Block:
    if not isinstance(statement, Allocate):
        return (statement,)
    buffer, body = statement.buffer, statement.body
    if not _is_needed(buffer, body):  # such as the best value, beside its position
        return ir.transform(body, lambda inner: _without_stores(inner, buffer))
    if not ir.fits_registers(buffer):
        return (statement,)
    stores = [Access.of(target) for target in ir.targets(body) if target.attr is buffer]
    width = stores[0].lanes if stores else 1
    loops = [inner for inner in ir.statements(body) if isinstance(inner, For)]
    if (
        any(access.lanes != width or access.offset.const % width for access in stores)
        or any(loop.kind is LoopKind.PARALLEL for loop in loops)
        or not all(_is_simple(part, buffer, width) for part in ir.nodes(body))
    ):
        return (statement,)

    slots = sorted({access.offset.const // width for access in stores})
    names = {
        slot: f"{buffer.name}_{n}" if slots[1:] else buffer.name for n, slot in enumerate(slots)
    }
    registers = {slot: node.variable(name, buffer.dtype, width) for slot, name in names.items()}
    zero = node.const(0, buffer.dtype)

    def read(part: Node) -> Node:
        if part.op is Op.VECTOR:
            return vector(part.args)
        if part.op is not Op.LOAD or part.attr is not buffer:
            return part
        access = Access.of(part)
        places = (divmod(access.offset.const + lane, width) for lane in range(access.lanes))
        lanes = [extract(registers.get(slot, zero), lane) for slot, lane in places]
        return node.select(access.guard, vector(lanes), zero)

    def written(access: Access, value: Node) -> Node:
        register = registers[access.offset.const // width]
        # Inactive lanes must keep their value only if some other store gives them one.
        counts = {other.active for other in stores if other.offset is access.offset}
        is_only = len(counts) == 1 and access.active.vars.isdisjoint(loop.var for loop in loops)
        tail = node.TRUE if is_only else first_lanes(access.active, width, buffer.dtype.itemsize)
        guard = node.all_of((node.rewrite(access.guard, read, done), tail))
        return node.select(guard, value, register)

    done: dict[Node, Node] = {}

    def rule(inner: Statement) -> Block:
        if isinstance(inner, ir.If):
            return ir.branch(node.rewrite(inner.condition, read, done), inner.body, inner.otherwise)
        if isinstance(inner, ir.While):
            return (ir.While(node.rewrite(inner.condition, read, done), inner.body),)
        if not isinstance(inner, Store):
            return () if isinstance(inner, ir.Prefetch) and inner.load.attr is buffer else (inner,)
        targets, values = [], []
        for target, value in zip(inner.targets, inner.values, strict=True):
            value = node.rewrite(value, read, done)
            is_ours = target.attr is buffer
            targets.append(
                registers[target.args[1].attr.const // width]
                if is_ours
                else node.rewrite(target, read, done)
            )
            values.append(written(Access.of(target), value) if is_ours else value)
        return ir.store(targets, values)

    return (Declare(tuple(registers.values())), *ir.transform(body, rule))


def _is_needed(buffer: Buffer, body: Block) -> bool:
    """Whether anything reads it, or a check goes with a value that is stored in it."""
    for statement in ir.statements(body):
        roots = ir.own_nodes(statement)
        if isinstance(statement, Store):
            roots = (*statement.values, *(arg for x in statement.targets for arg in x.args))
        is_stored = any(target.attr is buffer for target in getattr(statement, "targets", ()))
        if any(x.attr is buffer or (is_stored and x.op is Op.CHECK) for x in node.walk(*roots)):
            return True
    return False


def _without_stores(statement: Statement, buffer: Buffer) -> Block:
    if not isinstance(statement, Store):
        return (statement,)
    pairs = zip(statement.targets, statement.values, strict=True)
    kept = [pair for pair in pairs if pair[0].attr is not buffer]
    return ir.store((target for target, _ in kept), (value for _, value in kept))


def _is_simple(part: Node, buffer: Buffer, width: int) -> bool:
    if part.op is Op.VECTOR:  # a transposition is quicker through memory than lane by lane
        offsets = [Access.of(x).offset for x in part.args if x.op is Op.LOAD and x.attr is buffer]
        return width == 1 or len({offset.const // width for offset in offsets}) <= 2
    if part.op is Op.LOAD and part.attr is buffer:
        access = Access.of(part)
        return not access.offset.terms and access.indirect is NO_OFFSET
    return True
