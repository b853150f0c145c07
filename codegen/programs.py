"""Lowering a scan, a scatter or a program: its state, and its statements.

for j:                              for j:
    for t:                              state[0:8] = first
        for v:  # vectorized            for t:
            state = step(state)             state[0:8] = step(state[0:8])
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from codegen import ir
from codegen.ir import Allocate, Block, For, While
from codegen.nesting import Context, Loop, Wrap, nest
from codegen.reductions import Elements, accumulator, cut_at_reduction, tile_of
from codegen.storage import Storage
from schedules.loops import MAX_VECTOR, LoopKind
from schedules.machine import Machine
from te import dtypes, node, statements
from te.index import Var, maximum
from te.node import Node, Op
from te.tensor import Tensor

_WRITTEN_OUT = 4  # vectors


@dataclass
class ProgramLowering:
    storages: dict[Tensor, Storage]  # gains those of the state
    storage: Callable[[Tensor], Storage]
    flatten: Callable[[Node], Node]  # makes the loads of a value read buffers
    machine: Machine

    def lower(
        self,
        state: Sequence[Tensor],
        parts: Sequence[Node],
        loops: Sequence[Loop],
        start: Context,
        wrap: Wrap,
    ) -> Block:
        """`parts` are the step and the first state."""
        outer, inner = cut_at_reduction(loops)
        tile, ordered = tile_of(inner), {loop.var for loop in inner if loop.reduces}
        cells = self._cells(state, tile)
        first = cells.write([self.flatten(value) for value in parts[1:]])
        # Where the state is too large for registers, its innermost tile is held in them.
        rolled = [p for p, loop in enumerate(inner) if not (loop.reduces or loop.is_tile)]
        _, steps = cut_at_reduction(inner[rolled[-1] + 1 :] if rolled else ())
        is_held = bool(state) and any(loop.reduces for loop in steps)
        held = self._cells(state, tile_of(steps)) if is_held else cells
        self.storages.update(zip(state, held.storages, strict=True))
        spread = {node.load(cell, ()): node.load(cell, held.position) for cell in state}
        step = self._statement(node.replace(parts[0], spread))

        def each(loops: Sequence[Loop], context: Context, body: Block) -> Block:
            own = tuple(guard for guard in context.guards if guard.vars.isdisjoint(ordered))
            return nest(tile_of(loops), Context(context.bound, own), lambda _: body)

        def in_registers(context: Context) -> Block:
            body = each(steps, context, held.write(cells.read()))
            body += nest(steps, context, lambda _: step, wrap)
            return held.allocate(body + each(steps, context, cells.write(held.read())))

        def run(context: Context) -> Block:
            around, body = (
                (inner[: -len(steps)], in_registers) if is_held else (inner, lambda _: step)
            )
            return cells.allocate(each(inner, context, first) + nest(around, context, body, wrap))

        return nest(outer, start, run, wrap)

    def _cells(self, state: Sequence[Tensor], tile: Sequence[Loop]) -> Elements:
        return accumulator([(cell.name, cell.dtype) for cell in state], tile)

    def _statement(self, statement: Node) -> Block:
        args = statement.args
        match statement.op:
            case Op.STORE:
                pairs = statements.assignments(statement)
                values = (self.storage(x.attr).stored(self.flatten(value)) for x, value in pairs)
                return ir.store((self._element(target) for target, _ in pairs), values)
            case Op.BRANCH:
                return ir.branch(self.flatten(args[0]), *map(self._statement, args[1:]))
            case Op.WHILE:
                return (While(self.flatten(args[0]), self._statement(args[1])),)
            case Op.LOOP:
                return self._loop(statement)
        block: Block = ()
        for part in reversed(args if statement.op is Op.SEQUENCE else ()):
            if part.op is Op.ALLOCATE:
                block = (Allocate(self.storage(part.attr).buffer, block),)
            else:
                block = self._statement(part) + block
        return block

    def _element(self, target: Node) -> Node:
        return self.storage(target.attr).element([self.flatten(x) for x in target.args[1:]])

    def _loop(self, statement: Node) -> Block:
        var, (start, stop, step) = statement.attr, statement.args
        body, kind, lanes = self._statement(step), LoopKind.SERIAL, 1
        if not self.machine.is_gpu and start.attr is var.start and _is_independent(statement):
            roots = [root for inner in ir.statements(body) for root in ir.own_nodes(inner)]
            types = map(dtypes.accumulator, ir.value_types(roots, var))
            widest = 1 << (var.extent.hi - 1).bit_length()
            kind, lanes = LoopKind.VECTORIZED, min([widest, *map(self.machine.lanes, types)])
            if var.extent.hi > _WRITTEN_OUT * lanes:  # a longer range keeps it from being a tile
                rolled = Var(var.name, maximum(var.stop, var.start + MAX_VECTOR + 1), var.start)
                var, body = rolled, ir.substitute(body, {var: rolled.index})
        return ir.bounded(For(var, start.attr, stop.attr, body, kind, lanes))


def _is_independent(loop: Node) -> bool:
    """Whether each step touches only a column of its own in what the loop writes."""
    var, step = loop.attr, loop.args[2]
    if var.extent.hi < 2 or not statements.runs_in_lanes(step):
        return False
    for memory in statements.written(step):
        last, *others = {load.args[-1] for load in node.loads(step) if load.attr is memory}
        slope = last.attr.slope(var) if last.op is Op.INDEX else None
        if others or slope is None or not slope.value:
            return False
    return True
