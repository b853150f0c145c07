"""From a read that is to come, to the prefetches of its cache lines."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.ir import Access, Block, Prefetch
from codegen.nesting import Context, Loop, nest
from codegen.storage import Storage
from schedules.loops import LoopKind
from schedules.machine import CACHE_LINE
from te.index import Var
from te.node import Node, Op
from te.ranges import span

_UNROLLED_LINES = 16


def prefetch(read: Node, storage: Storage, inside: Sequence[Var], context: Context) -> Block:
    """Touch each cache line that `read` covers as the loops that are not open yet run.

    `inside` are the loops within the one that the read is ahead along. If one of them only repeats
    the read, its steps share the lines, so that memory is asked for them at an even pace.
    """
    if read.op is not Op.LOAD or any(index.op is not Op.INDEX for index in read.args[1:]):
        return ()
    repeats = next((var for var in inside if _repeats(var, read, context)), None)
    # A power of two keeps a division out of the loop, at the price of reaching a little further.
    shares = 1 << (repeats.extent.hi.bit_length() - 1) if repeats else 1

    position, loops = [], []
    for dim, index in enumerate(read.args[1:]):
        base, width = span(index.attr, context.unbound(index.attr))
        step = CACHE_LINE // storage.dtype.itemsize * shares if dim == storage.order[-1] else 1
        var = Var("line", width // step + 1)
        position.append(base + var.index * step)
        short = var.extent.hi <= _UNROLLED_LINES
        loops.append(Loop(var, LoopKind.UNROLLED if short else LoopKind.SERIAL))
    element = storage.element(position)

    if repeats:
        whole = Access.of(storage.element(read.args[1:])).offset
        start, width = span(whole, [*inside[inside.index(repeats) :], *context.unbound(whole)])
        progress = repeats.index * (width + 1) + Access.of(element).offset - start
        element = Access(storage.buffer, start + progress // shares).node
    return nest(loops, context._replace(guards=()), lambda _: (Prefetch(element),))


def _repeats(loop: Var, read: Node, context: Context) -> bool:
    is_open = not context.unbound(loop.index)
    return is_open and loop not in read.vars and (loop.extent.value or 0) > 1
