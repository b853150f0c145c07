"""From a read that is to come, to the prefetches of its cache lines."""

from collections.abc import Iterable, Sequence

from codegen.ir import Access, Block, Prefetch
from codegen.nesting import Context, Loop, nest
from codegen.storage import Storage
from schedules.loops import LoopKind
from schedules.machine import CACHE_LINE
from te.index import ZERO, Index, Var, product
from te.node import Node, Op
from te.ranges import span

_UNROLLED_LINES = 16
_TYPICAL_SIZE = 509  # a run-time size, when a choice of addresses needs one


def prefetch(read: Node, storage: Storage, inside: Sequence[Var], context: Context) -> Block:
    """Touch each cache line that `read` covers as the loops that are not open yet run.

    `inside` are the loops within the one that the read is ahead along. If all that they read lies
    in one piece, their steps go through it in order, so that memory is asked at an even pace.
    """
    if read.op is not Op.LOAD or any(index.op is not Op.INDEX for index in read.args[1:]):
        return ()
    offset = Access.of(storage.element(read.args[1:])).offset
    line, later = CACHE_LINE // storage.dtype.itemsize, context.unbound(offset)
    opened = [var for var in inside if not context.unbound(var.index)]
    start, width = span(offset, [*opened, *later])
    if _guess(width) < _steps(var for var in (*opened, *later) if var in offset.vars):
        repeats = [var for var in opened if var not in offset.vars and var.extent.value]
        width, step = product(var.extent for var in later).ceildiv(_steps(repeats)), ZERO
        for var in opened:
            step = step * var.extent + var.index - var.start
        start, rows = start + step * width, []
    else:
        near = [var for var in later if abs(_guess(offset.slope(var) or Index.of(line))) < line]
        copies = {var: Var("row", var.stop, var.start) for var in later if var not in near}
        start, last = span(offset.substitute({old: x.index for old, x in copies.items()}), near)
        width, rows = last + 1, list(copies.values())

    lines = Var("line", width.ceildiv(line))
    loops = [
        Loop(var, LoopKind.UNROLLED if var.extent.hi <= _UNROLLED_LINES else LoopKind.SERIAL)
        for var in (*rows, lines)
    ]
    touch = Prefetch(Access(storage.buffer, start + lines.index * line).node)
    return nest(loops, context._replace(guards=()), lambda _: (touch,))


def _guess(index: Index) -> int:
    return int(index.evaluate(dict.fromkeys(index.vars, _TYPICAL_SIZE)))


def _steps(loops: Iterable[Var]) -> int:
    return max(_guess(product(var.extent for var in loops)), 1)
