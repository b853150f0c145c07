"""Turns unrolled and vectorized loops into straight-line code, apart for whole and partial tiles.

    for i in range(min(3, left)):       if left >= 3:
        f(i)                                f(0); f(1); f(2)
                                        else:
                                            f(0); f(1)

A partial tile gets its exact size where only one is possible, and guards otherwise. The branch goes
around the tile's accumulators, so the reduce loops inside it hold none.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from codegen import interleaving, ir
from codegen.ir import Allocate, Block, For, Statement
from schedules.loops import LoopKind
from schedules.machine import Machine
from te import dtypes, node
from te.index import ZERO, Index, Kind, Var, minimum
from te.ranges import proves

_MAX_BRANCHES = 3  # each one doubles a tile's code


def expand_tiles(block: Block, machine: Machine) -> Block:
    return _Expansion(machine).block(block)


@dataclass(frozen=True)
class _Expansion:
    machine: Machine
    facts: tuple[Index, ...] = ()
    decided: tuple[Index, ...] = ()  # the stops of tile loops that have been branched on

    def block(self, block: Block) -> Block:
        return ir.join(map(self.statement, block))

    def statement(self, statement: Statement) -> Block:
        if isinstance(statement, For) and _unrolls_barriers(statement):
            statement = replace(statement, kind=LoopKind.SERIAL)
        is_tile = isinstance(statement, For) and statement.is_tile
        if isinstance(statement, For) and self._starts_late(statement):
            first = statement.var.start
            whole = self.statement(replace(statement, start=first))
            guarded = replace(self, decided=(first,) * _MAX_BRANCHES).statement(statement)
            return ir.branch(node.nonneg(first - statement.start), whole, guarded)
        if is_tile or (isinstance(statement, Allocate) and ir.fits_registers(statement.buffer)):
            loop = next(self._uneven_loops(statement), None)
            if loop and len(self.decided) < _MAX_BRANCHES:
                return self._branch(statement, loop)
        if not isinstance(statement, For):
            return ir.map_blocks(statement, self.block)
        if statement.kind is LoopKind.VECTORIZED:
            return self._cut(statement)
        if statement.is_tile:
            return ir.join(map(self.block, _unrolled(statement)))
        var = statement.var.index
        limits = (limit - 1 - var for limit in _limits(statement.stop))
        inside = replace(self, facts=(*self.facts, var - statement.start, *limits))
        return ir.map_blocks(statement, inside.block)

    def _starts_late(self, loop: For) -> bool:
        """Whether a region may overhang its tensor before this tile. Most tiles are inside it."""
        is_unrolled = loop.kind is LoopKind.UNROLLED
        return is_unrolled and bool(loop.start.terms) and len(self.decided) < _MAX_BRANCHES

    def _uneven_loops(self, statement: Statement) -> Iterator[For]:
        """The tile loops whose length varies, but is known before `statement` starts."""
        loops = [s for s in ir.statements((statement,)) if isinstance(s, For)]
        inner = {loop.var for loop in loops}.union(*(b.varying for b in ir.barriers((statement,))))
        if isinstance(statement, Allocate):  # only those in its reduce loops are worth a copy of it
            rolled = ir.join(loop.body for loop in loops if not loop.is_tile)
            loops = [s for s in ir.statements(rolled) if isinstance(s, For)]
        for loop in loops:
            is_known = loop.stop.vars.isdisjoint(inner) and loop.stop not in self.decided
            if loop.is_tile and loop.stop.terms and is_known:
                yield loop

    def _branch(self, statement: Statement, loop: For) -> Block:
        stop, first, last = loop.stop, loop.var.start.const, loop.var.stop.const

        def version(value: Index, *, is_last: bool = False) -> Block:
            decided = (*self.decided, *[stop] * (_MAX_BRANCHES if is_last else 1))
            return replace(self, decided=decided).block(_with_stops(statement, {stop: value}))

        partial = {
            v for limit in _limits(stop) for v in range(first + 1, last) if _can_be(limit, v)
        }
        is_whole = node.all_of(node.nonneg(limit - last) for limit in _limits(stop))
        if len(partial) > 1:  # one guarded version serves for every kind of partial tile
            others = [x for x in self._uneven_loops(statement) if x.stop is not stop]
            ends = {x.stop: x.var.stop for x in (loop, *others)}
            fills = (node.nonneg(limit - end) for s, end in ends.items() for limit in _limits(s))
            is_whole = node.all_of(fills)
            whole = () if is_whole is node.FALSE else self.block(_with_stops(statement, ends))
            return ir.branch(is_whole, whole, version(stop, is_last=True))
        is_filled = all(proves(limit - first - 1, self.facts) for limit in _limits(stop))
        short = () if is_filled else version(Index.of(first))
        if partial:
            tail = version(Index.of(partial.pop()))
            short = tail if is_filled else ir.branch(node.nonneg(stop - first - 1), tail, short)
        elif is_filled:
            return version(Index.of(last))
        if is_whole is node.FALSE:
            return short
        return ir.branch(is_whole, version(Index.of(last)), short)

    def _cut(self, loop: For) -> Block:
        """Loops of one vector each. Only the last may use fewer than all of its lanes."""
        roots = [root for s in ir.statements(loop.body) for root in ir.own_nodes(s)]
        sizes = (dtypes.accumulator(t).itemsize for t in ir.value_types(roots, loop.var))
        lanes = min(loop.lanes, self.machine.vector_bytes // max(sizes, default=1))

        def vector(first: Index, count: Index) -> Block:
            lane = Var("lane", min(lanes, count.hi))
            body = ir.substitute(loop.body, {loop.var: first + lane.index})
            stop = minimum(count, lanes)
            return ir.branch(
                node.nonneg(count - 1), (For(lane, ZERO, stop, body, loop.kind, lanes),)
            )

        length = loop.stop - loop.start
        if loop.is_tile:
            offsets = range(0, min(length.hi, loop.var.extent.const), lanes)
            return ir.join(vector(loop.start + offset, length - offset) for offset in offsets)
        block: Block = ()
        done = ZERO  # vectors
        has_chains = any(map(interleaving.is_long_call, ir.nodes(loop.body)))
        for ways in (interleaving.WAYS, 1) if has_chains else (1,):
            steps = (length // lanes - done) // ways
            step = Var(loop.var.name, max(steps.hi, 2 if steps.terms else 0))
            firsts = (loop.start + (done + step.index * ways + way) * lanes for way in range(ways))
            body = ir.join(vector(first, Index.of(lanes)) for first in firsts)
            block += ir.bounded(For(step, ZERO, steps, body))
            done += steps * ways
        rests = (limit - loop.start for limit in _limits(loop.stop))
        if any(_can_be(rest, count, lanes) for rest in rests for count in range(1, lanes)):
            block += vector(loop.start + length // lanes * lanes, length % lanes)
        return ir.branch(node.nonneg(length), block)


def _unrolls_barriers(loop: For) -> bool:
    """That would save nothing, and PoCL's time to compile a hundred barriers has no end."""
    return loop.kind is LoopKind.UNROLLED and bool(ir.barriers(loop.body))


def _with_stops(statement: Statement, stops: Mapping[Index, Index]) -> Block:
    def rule(inner: Statement) -> Block:
        if isinstance(inner, For) and inner.is_tile and inner.stop in stops:
            return ir.bounded(replace(inner, stop=stops[inner.stop]))
        return (inner,)

    return ir.transform((statement,), rule)


def _unrolled(loop: For) -> Iterator[Block]:
    for value in range(loop.var.start.const, loop.var.stop.const):
        runs = node.all_of((node.nonneg(value - loop.start), node.nonneg(loop.stop - 1 - value)))
        if runs is not node.FALSE:
            yield ir.branch(runs, ir.substitute(loop.body, {loop.var: Index.of(value)}))


def _limits(stop: Index) -> list[Index]:
    """The indices whose minimum is `stop`."""
    if len(stop.terms) == 1 and stop.terms[0][1] == 1 and stop.terms[0][0].kind is Kind.MIN:
        return [limit for arg in stop.terms[0][0].args for limit in _limits(arg + stop.const)]
    return [stop]


def _can_be(index: Index, value: int, modulus: int = 0) -> bool:
    """Whether `index` may equal `value`, or be congruent to it, going by its coefficients."""
    step = math.gcd(modulus, *(scale for _, scale in index.terms))
    is_near = modulus or index.lo <= value <= index.hi
    return bool(is_near) and ((value - index.const) % step == 0 if step else value == index.const)
