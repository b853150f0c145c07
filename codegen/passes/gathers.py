"""Builds vectors of scattered elements from whole loads and shuffles.

Elements that lie close together, as with a stride of 2, a reversal or an interleaving, come from a
few loads. Vectors that read neighbouring columns of the same rows come from one load a row,
transposed.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial

from codegen import ir
from codegen.ir import Access, Block, Store
from codegen.passes.vectors import shuffle
from te.index import Index
from te.node import Node, Op

_MAX_PIECES = 4  # loads for one vector of nearby elements
_SHUFFLE_BYTES = 16  # shuffles that stay within blocks of this size are the cheap ones


def shuffle_gathers(block: Block) -> Block:
    return map_straight_runs(block, _straight)


def map_straight_runs(block: Block, change: Callable[[Block], Block]) -> Block:
    """`block` with each run of stores changed, at any depth."""
    result: Block = ()
    for is_straight, run in itertools.groupby(block, lambda s: isinstance(s, Store)):
        if is_straight:
            result += change(tuple(run))
        else:
            inside = partial(map_straight_runs, change=change)
            result += ir.join(ir.map_blocks(statement, inside) for statement in run)
    return result


def _straight(run: Block) -> Block:
    found: dict[Node, Node] = {}
    columns: dict[tuple[Access, ...], dict[int, Node]] = defaultdict(dict)
    for part in ir.nodes(run):
        if part.op is not Op.VECTOR or any(x.op is not Op.LOAD for x in part.args):
            continue
        lanes = [Access.of(x) for x in part.args]
        if nearby := _nearby(lanes):
            found[part] = nearby
        else:
            column = lanes[0].offset.const
            columns[tuple(x._replace(offset=x.offset - column) for x in lanes)][column] = part
    for rows, vectors in columns.items():
        while vectors:
            first = min(vectors)
            group = {c - first: vectors.pop(c) for c in sorted(vectors) if c < first + len(rows)}
            if len(group) > 2 or len(group) == len(rows):
                starts = [row._replace(offset=row.offset + first) for row in rows]
                transposed = transpose(_loaded(starts, max(group) + 1))
                found |= {part: transposed[column] for column, part in group.items()}
    return ir.rewrite(run, lambda part: part, found) if found else run


def _loaded(rows: Sequence[Access], count: int) -> list[Node]:
    """`count` elements of each row. A load is whole where it ends before the last row does."""
    width, last = len(rows), rows[-1]

    def active(row: Access) -> int:
        is_alike = row._replace(offset=last.offset) == last
        return width if is_alike and (last.offset - row.offset).lo + count >= width else count

    return [row._replace(lanes=width, active=Index.of(active(row))).node for row in rows]


def _nearby(lanes: Sequence[Access]) -> Node | None:
    width = len(lanes)
    pieces: list[Node] = []
    sources: dict[Access, tuple[int, int]] = {}  # the piece and the lane that hold each element
    for run in _runs(lanes):
        low, length = run[0].offset.const, run[-1].offset.const - run[0].offset.const + 1
        # The last load ends on the last element, so nothing past it is read.
        starts = [max(min(start, length - width), 0) for start in range(0, length, width)]
        for element in run:
            place = element.offset.const - low
            sources[element] = len(pieces) + place // width, place - starts[place // width]
        base = run[0]._replace(lanes=width, active=Index.of(min(length, width)))
        pieces += [base._replace(offset=base.offset + start).node for start in starts]
    if len(pieces) > min(_MAX_PIECES, width // 2):
        return None
    result, picks = pieces[0], [sources[element][1] for element in lanes]
    for number, piece in enumerate(pieces[1:], 1):
        taken = [
            width + sources[element][1] if sources[element][0] == number else pick
            for element, pick in zip(lanes, picks, strict=True)
        ]
        result, picks = shuffle(result, piece, taken), list(range(width))
    return shuffle(result, result, picks)


def _runs(lanes: Sequence[Access]) -> list[list[Access]]:
    """The elements in rising order, cut wherever the next is more than a vector further on."""
    lines: dict[Access, list[Access]] = defaultdict(list)
    for element in sorted(dict.fromkeys(lanes), key=lambda element: element.offset.const):
        lines[element._replace(offset=element.offset - element.offset.const)].append(element)
    runs: list[list[Access]] = []
    for first, *others in lines.values():
        runs.append([first])
        for element in others:
            if element.offset.const - runs[-1][-1].offset.const > len(lanes):
                runs.append([])
            runs[-1].append(element)
    return runs


def transpose(rows: list[Node]) -> list[Node]:
    width = len(rows)
    size = min(_SHUFFLE_BYTES // rows[0].dtype.itemsize, width)
    lanes = range(width)
    # Interleaving, repeated, transposes each square block...
    for _ in range(size.bit_length() - 1):
        picks = [lane - lane % size + lane % size // 2 + lane % 2 * width for lane in lanes]
        rows = [
            shuffle(rows[top], rows[top + size // 2], [p + row % 2 * size // 2 for p in picks])
            for row in lanes
            for top in [row - row % size + row % size // 2]
        ]
    # ...and then the blocks swap places.
    while size < width:
        low = [lane - size + width if lane & size else lane for lane in lanes]
        rows = [
            shuffle(rows[row & ~size], rows[row | size], [p + (row & size) for p in low])
            for row in lanes
        ]
        size *= 2
    return rows
