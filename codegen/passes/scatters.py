"""Turns vectors that are stored down neighbouring columns into whole rows, by transposing them.

    y[0, t], y[1, t] = a                first = a
    y[0, t + 1], y[1, t + 1] = b        second = b
                                        y[0, t : t + 2], y[1, t : t + 2] = transpose(first, second)

That is what a scan along rows stores, when each lane is another row.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from codegen import ir
from codegen.ir import NO_OFFSET, Access, Block, Buffer, Declare, Store
from codegen.passes.gathers import map_straight_runs, transpose
from codegen.passes.vectors import extract
from te import node
from te.index import Index
from te.node import Node, Op


class _Column(NamedTuple):
    statement: int  # its place in the run
    rows: tuple[Access, ...]  # where its lanes would go in column 0
    number: int
    vector: Node


def shuffle_scatters(block: Block) -> Block:
    return map_straight_runs(block, _straight)


def _straight(run: Block) -> Block:
    stores = [statement for statement in run if isinstance(statement, Store)]
    columns: dict[Buffer, list[_Column]] = defaultdict(list)
    for place, statement in enumerate(stores):
        for column in _columns(place, statement):
            columns[column.rows[0].buffer].append(column)
    squares = [x for own in columns.values() if _may_wait(own, stores) for x in _squares(own)]

    held, after = list[Node](), dict[int, Block]()
    for square in squares:
        buffer, width = square[0].rows[0].buffer, len(square)
        values = [node.variable(f"{buffer.name}_column", buffer.dtype, width) for _ in square]
        for column, variable in zip(square, values, strict=True):
            old = stores[column.statement]
            pairs = [
                x for x in zip(old.targets, old.values, strict=True) if x[0].attr is not buffer
            ]
            stores[column.statement] = Store(*zip(*pairs, (variable, column.vector), strict=True))
        whole = (
            row._replace(offset=row.offset + square[0].number, lanes=width, active=Index.of(width))
            for row in square[0].rows
        )
        last = max(column.statement for column in square)
        rows = ir.store((row.node for row in whole), transpose(values)[: len(square[0].rows)])
        held, after[last] = held + values, after.get(last, ()) + rows
    changed = ir.join((store, *after.get(place, ())) for place, store in enumerate(stores))
    return (Declare(tuple(held)), *changed) if held else run


def _columns(place: int, statement: Store) -> Iterator[_Column]:
    """The buffers in which a statement stores the lanes of one vector, and nothing else."""
    stored: dict[Buffer, list[tuple[Access, Node]]] = defaultdict(list)
    for target, value in zip(statement.targets, statement.values, strict=True):
        if target.op is Op.LOAD:
            stored[target.attr].append((Access.of(target), value))
    for pairs in stored.values():
        first, value = pairs[0]
        if value.op is not Op.SHUFFLE or not 2 < len(pairs) <= value.args[0].lanes:
            continue
        vector, number = value.args[0], first.offset.const
        if all(
            x.guard is node.TRUE and x.indirect is NO_OFFSET and own is extract(vector, lane)
            for lane, (x, own) in enumerate(pairs)
        ):
            rows = tuple(x._replace(offset=x.offset - number) for x, _ in pairs)
            yield _Column(place, rows, number, vector)


def _may_wait(columns: list[_Column], stores: list[Store]) -> bool:
    """Whether the run touches their buffer in no other way, and no element twice."""
    rows, numbers = columns[0].rows, {column.number for column in columns}
    buffer, targets = rows[0].buffer, [x for store in stores for x in store.targets]
    read = (*(x for store in stores for x in store.values), *(a for x in targets for a in x.args))
    elements = Counter(row.offset + number for row in rows for number in numbers)
    return (
        all(column.rows == rows for column in columns)
        and len(elements) == sum(target.attr is buffer for target in targets)
        and not any(part.attr is buffer for part in node.walk(*read))
    )


def _squares(columns: list[_Column]) -> Iterator[list[_Column]]:
    """Runs of as many neighbouring columns as a vector has lanes."""
    square: list[_Column] = []
    for column in sorted(columns, key=lambda column: column.number):
        follows = square and square[-1].number + 1 == column.number
        is_alike = follows and square[-1].vector.lanes == column.vector.lanes
        square = [*square, column] if is_alike else [column]
        if len(square) == column.vector.lanes:
            yield square
            square = []
