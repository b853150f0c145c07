"""Nesting a stage's loops, with its guards turned into loop bounds wherever they are linear."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from codegen import ir
from codegen.ir import Block, For
from schedules.loops import LoopKind
from te import node
from te.index import ZERO, Index, Var, maximum, minimum
from te.ranges import simplify, solve, span


class Loop(NamedTuple):
    var: Var
    kind: LoopKind = LoopKind.SERIAL
    lanes: int = 1
    reduces: bool = False
    source: Var | None = None  # the schedule's loop that it comes from
    has_barrier: bool = False

    @property
    def is_tile(self) -> bool:
        return ir.is_tile(self.var, self.kind)

    @property
    def is_vector(self) -> bool:
        return self.kind is LoopKind.VECTORIZED


class Context(NamedTuple):
    """The loops that are open, and the guards that have not been applied yet."""

    bound: frozenset[Var]
    guards: tuple[Index, ...]
    # These differ between work-items. Guards on them wait until no barrier is left to reach.
    varying: frozenset[Var] = frozenset()

    def unbound(self, index: Index) -> list[Var]:
        loops = (var for var in index.vars if not var.is_size)
        return [var for var in loops if var not in self.bound or var in self.varying]


Body = Callable[[Context], Block]
Wrap = Callable[[Loop, Context, Block], Block]


def nest(loops: Sequence[Loop], context: Context, body: Body, wrap: Wrap | None = None) -> Block:
    """`loops` around `body`. `wrap` may add to what each loop holds."""
    if loops and not loops[0].has_barrier:
        context = context._replace(varying=frozenset())
    condition, context = _take_ready(context)
    if not loops:
        return ir.branch(condition, body(context))
    loop, var = loops[0], loops[0].var
    start, stop = var.start, var.stop
    inner = Context(context.bound | {var}, (), context.varying)
    waiting = []
    for guard in context.guards:
        # A guard on inner loops too still rules out the iterations in which none of them runs.
        later = inner.unbound(guard)
        first, last = solve(sum(span(guard, later), ZERO) if later else guard, var)
        if loop.is_tile:
            first = None  # a tile starts at its first lane, so that registers line up
        start = maximum(start, first) if first else start
        stop = minimum(stop, last) if last else stop
        if later or not (first or last):
            waiting.append(guard)
    own_condition, inner = _take_ready(inner._replace(guards=tuple(waiting)))
    block = nest(loops[1:], inner, body, wrap)
    block = ir.branch(own_condition, wrap(loop, inner, block) if wrap else block)
    if var.extent.value != 1:
        block = ir.bounded(For(var, simplify(start), simplify(stop), block, loop.kind, loop.lanes))
    return ir.branch(condition, block)


def _take_ready(context: Context) -> tuple[node.Node, Context]:
    ready = [guard for guard in context.guards if not context.unbound(guard)]
    rest = tuple(guard for guard in context.guards if guard not in ready)
    return node.all_of(map(node.nonneg, ready)), context._replace(guards=rest)
