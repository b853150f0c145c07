"""Joins neighbouring small integers into words with one wide load.

    int32(x[2 * i]) | int32(x[2 * i + 1]) << 16         reinterpret(x[2 * i : 2 * i + 16])

The machine must be little-endian.
"""

from collections.abc import Sequence

from codegen import ir
from codegen.ir import Access, Block
from te import dtypes, node
from te.index import Index
from te.node import Node, Op


def load_words(block: Block) -> Block:
    return ir.rewrite(block, _as_wide_load)


def _as_wide_load(word: Node) -> Node:
    is_word = word.op is Op.OR and word.lanes > 1 and word.dtype == dtypes.INT32
    parts = _parts(word) if is_word else None
    wide = parts and _interleaved(parts)
    return node.make(Op.BITCAST, word.dtype, (wide,), lanes=word.lanes) if wide else word


def _parts(word: Node) -> list[Node] | None:
    """The unsigned values that lie side by side in `word` and fill it, lowest first."""
    parts, top = list[Node](), 8 * word.dtype.itemsize
    while top:
        word, high = word.args if word.op is Op.OR else (word, word)
        value, shift = (high.args[0], high.args[1].value) if high.op is Op.SHL else (high, 0)
        if value.op is not Op.CAST or value.args[0].dtype.kind != "u":
            return None
        top -= 8 * value.args[0].dtype.itemsize
        if shift != top or (word is high) != (top == 0):
            return None
        parts.insert(0, value.args[0])
    return parts


def _interleaved(parts: Sequence[Node]) -> Node | None:
    """The lanes of `parts` in turns, if they do the same thing to neighbouring elements."""
    first = parts[0]
    if first.lanes == 1:
        return first if len(set(parts)) == 1 else None
    fits = dtypes.is_integer(first.dtype) and first.dtype.itemsize * len(parts) <= 4
    if not fits or len({(x.op, x.dtype, x.attr, x.lanes) for x in parts}) > 1:
        return None
    if first.op is Op.VECTOR:
        return _one_load([x for lane in zip(*(x.args for x in parts), strict=True) for x in lane])
    if first.op not in (Op.CAST, Op.SELECT, Op.SUB, Op.XOR):
        return None
    args = [_interleaved(column) for column in zip(*(x.args for x in parts), strict=True)]
    return first.with_args(list(filter(None, args))) if all(args) else None


def _one_load(elements: Sequence[Node]) -> Node | None:
    if any(x.op is not Op.LOAD for x in elements):
        return None
    first, count = Access.of(elements[0]), len(elements)
    run = [first._replace(offset=first.offset + step).node for step in range(count)]
    return first._replace(lanes=count, active=Index.of(count)).node if run == elements else None
