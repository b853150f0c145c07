"""Planning a contraction: which way round it runs, what is copied, and how it is cut into tasks."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from schedules import forms
from schedules.machine import CACHE_LINE, Machine
from schedules.rules import analysis
from schedules.rules.analysis import Walk, even_factor, length, without_units
from schedules.rules.rounding import with_nominal_cores
from schedules.rules.steps import is_worth_threads, task_count
from schedules.rules.tiles import Tile, choose_tile
from schedules.rules.windows import is_plain
from schedules.stage import Stage
from te.expr import Axis
from te.node import Node

# Cycles for each element.
COPY, _TRANSPOSE, _GATHER = 0.25, 0.45, 1.2
_REREAD = 0.08  # of an operand that a task fetches from the last cache, mostly while it multiplies
_FEW_ROWS = 96  # up to here all rows stay in cache, and each panel is finished before the next
MAX_WIDTH = 512
_FAR = 12  # second caches' worth of bytes


class Blocks(NamedTuple):
    """The knobs of a task."""

    height: int  # rows
    width: int  # columns
    depth: int | None  # terms that are packed at a time; None for all
    cycles: float


@dataclass
class Plan:
    """Loops are named by their position among the stage's spatial loops."""

    rows: list[int]
    columns: list[int]
    panel_operand: int  # the factor that varies along the columns
    tile: Tile
    packs: bool  # copies that factor into panels
    copies_rows: bool  # copies the other factor, tile by tile
    transposes: bool  # the result is not stored along the columns
    strip: int  # rows that are finished together
    blocks: Blocks

    @property
    def panels_first(self) -> bool:
        return self.transposes or self.blocks.height <= _FEW_ROWS


def factors(stage: Stage) -> tuple[Node, Node]:
    sides = forms.factors(stage.body)
    assert sides is not None
    return analysis.in_loops(stage, sides[0]), analysis.in_loops(stage, sides[1])


def plan(anchor: Stage, result: Stage, machine: Machine) -> Plan:
    # The way round decides the order of the terms.
    nominal = with_nominal_cores(machine)
    side = min((1, 0), key=lambda side: _plan(anchor, result, side, nominal).blocks.cycles)
    return _plan(anchor, result, side, machine)


def _plan(anchor: Stage, result: Stage, panel_operand: int, machine: Machine) -> Plan:
    operands = factors(anchor)
    panel, other = operands[panel_operand], operands[1 - panel_operand]
    loops, terms = analysis.spatial_loops(anchor), without_units(analysis.reduce_loops(anchor))
    stored = analysis.write(result)
    twin = dict(zip(loops, analysis.spatial_loops(result), strict=True))
    source, row_source = (analysis.reads(anchor, operand)[0] for operand in (panel, other))

    def run(mine: Node, theirs: Node, walks: Sequence[Walk]) -> list[Axis]:
        """The innermost of an operand's own loops, with those that it continues into."""
        own = [loop for loop in loops if loop.var in mine.vars and loop.var not in theirs.vars]
        own.sort(key=lambda loop: -stored.stride(twin[loop]))
        found = own[-1:]
        for loop in reversed(own[:-1]):
            is_whole = all(walk.continues(loop, found[0]) for walk in walks)
            if not (is_whole and stored.continues(twin[loop], twin[found[0]])):
                break
            found.insert(0, loop)
        return found

    is_folded = analysis.is_constant(anchor, [panel])
    columns, rows = run(panel, other, [] if is_folded else [source]), run(other, panel, [])
    height, width, depth = length(*rows), length(*columns), length(*terms)
    lanes, itemsize = analysis.lanes(anchor, machine), anchor.tensor.dtype.itemsize
    tile = choose_tile(height, width, lanes, machine)

    stride = source.stride(columns[-1])
    is_small = depth * width * itemsize <= machine.l1_bytes // 2 or width <= tile.columns
    is_fixed = all(loop.var.extent.value for loop in (*columns, *terms))
    packs = is_folded or not (is_plain(panel) and stride == 1 and is_small and is_fixed)
    pack = _copy_cost(source, columns[-1], terms) if packs and not is_folded else 0

    # A window reads each cache line of its rows for several taps. Otherwise a row that runs
    # across the lines would fetch a whole one for every term.
    is_across = min(map(row_source.stride, terms), default=0) * itemsize >= CACHE_LINE
    is_window = bool(forms.windows(other, anchor.reducing))
    # Rows that come from main memory arrive in time only as one stream, with prefetches.
    is_far = height * depth * itemsize > _FAR * machine.l2_bytes and width >= 2 * MAX_WIDTH
    is_awkward = is_across or is_far or not is_plain(other)
    copies_rows = not is_window and is_awkward and width > tile.columns
    fixed = 0.0
    if (copies_rows or (is_across and not is_window)) and not analysis.is_constant(anchor, [other]):
        fixed += height * depth * _copy_cost(row_source, terms[-1], rows)
    transposes = stored.stride(twin[columns[-1]]) != 1
    if transposes and (result.is_output or result.variant_of):
        fixed += height * width * (_TRANSPOSE if stored.stride(twin[rows[-1]]) == 1 else _GATHER)

    strip = _strip(tile.rows, lanes, height) if transposes else tile.rows
    batch = length(*loops) // (height * width)
    work = _Work(batch, height, width, depth, itemsize, tile, strip, pack, fixed, is_window)
    blocks = min(_options(work, machine), key=lambda option: option.cycles)
    places = [[loops.index(loop) for loop in side] for side in (rows, columns)]
    return Plan(
        places[0], places[1], panel_operand, tile, packs, copies_rows, transposes, strip, blocks
    )


def _copy_cost(source: Walk, along: Axis, others: Sequence[Axis]) -> float:
    if source.stride(along) == 1:
        return COPY
    is_square = source.stride(along) == 2 or any(source.stride(loop) <= 2 for loop in others)
    return _TRANSPOSE if is_square else _GATHER


def _strip(tile_rows: int, lanes: int, rows: int) -> int:
    """Rows to transpose at a time: all if there are few, or else whole tiles and whole vectors."""
    if rows <= _FEW_ROWS:
        return -(-rows // tile_rows) * tile_rows
    step = math.lcm(tile_rows, lanes)
    return step * max(_FEW_ROWS // 2 // step, 1)


class _Work(NamedTuple):
    batch: int
    rows: int
    columns: int
    terms: int
    itemsize: int
    tile: Tile
    strip: int
    pack: float  # cycles for each element of a panel
    fixed: float  # cycles for each batch entry, however it is cut
    is_window: bool


def _options(work: _Work, machine: Machine) -> Iterator[Blocks]:
    tile, room = work.tile, machine.l2_bytes // 2 // work.itemsize
    multiply = tile.cycles * work.terms
    depth = None
    if work.pack and work.rows <= _FEW_ROWS // 2 and work.terms > 256:
        # The copy matters most here. It is quickest along long rows, into the first cache.
        depth, room = (
            64 if work.rows <= _FEW_ROWS // 4 else 128,
            machine.l1_bytes * 2 // work.itemsize,
        )
    elif work.pack and room // work.terms < tile.columns:
        depth = room // tile.columns // 4
    widest = even_factor(work.columns, min(room // (depth or work.terms), MAX_WIDTH), tile.columns)
    cores = machine.cores if is_worth_threads(multiply * work.batch) else 1
    most = task_count(multiply * work.batch, machine)
    for width in _sizes(work.columns, widest, tile.columns, most, cores):
        across = -(-work.columns // width)
        for height in _sizes(work.rows, work.rows + work.strip, work.strip, most, cores):
            down = -(-work.rows // height)
            panels = work.terms * work.columns * down * (work.pack or _REREAD)
            rows = work.terms * work.rows * across * _REREAD / (4 if work.is_window else 1)
            total = (multiply + work.fixed + panels + rows) * work.batch
            count = work.batch * across * down
            largest = total / work.batch * min(height / work.rows, 1) * min(width / work.columns, 1)
            # The cores finish within half a task of each other, or together if all tasks are alike.
            span = min(-(-count // cores) * largest, max(total / cores + largest / 2, largest))
            yield Blocks(height, width, depth, span + (cores > 1) * largest / 32 + count * 100)


def _sizes(extent: int, limit: int, multiple: int, most: int, cores: int) -> list[int]:
    """Block sizes up to `limit` that cut `extent` evenly."""
    fewest = -(-extent // limit)
    counts = {fewest, *(-(-fewest // cores) * cores * factor for factor in (1, 2, 3, 4, 6, 8))}
    counts |= {count for count in (2, 3, 4, 8, 16, 32) if fewest < count <= most}
    units = -(-extent // multiple)
    return sorted({-(-units // count) * multiple for count in counts}, reverse=True)
