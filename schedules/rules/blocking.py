"""Planning a contraction: which way round it runs, what is copied, and how it is cut into tasks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from schedules import forms
from schedules.knobs import Knobs
from schedules.machine import CACHE_LINE, Machine
from schedules.rules import analysis
from schedules.rules.analysis import (
    Walk,
    ceil_div,
    even_factor,
    is_fixed,
    length,
    round_up,
    without_units,
)
from schedules.rules.operands import factors, is_plain
from schedules.rules.rounding import with_nominal_cores
from schedules.rules.steps import is_worth_threads, task_count
from schedules.rules.tiles import Tile, choose_tile
from schedules.stage import Stage
from te.expr import Axis
from te.index import Var
from te.node import Node

# Cycles for each element.
COPY, _TRANSPOSE, _GATHER = 0.25, 0.45, 1.2
_DISTANT = 2.2  # times as many
_REREAD = 0.08  # of an operand that a task fetches from the last cache, mostly while it multiplies

_TASK_CYCLES = 100  # to start one
_SEAM_CYCLES = 10  # where two tasks write to one row, and perhaps to one cache line
_FEW_ROWS = 96  # up to here all rows stay in cache, and each panel is finished before the next
_BATCH = 128  # rows to plan for, when their number is not known
MAX_WIDTH = 512
_PARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)  # into which a tuner may cut a side
_DEPTHS = (16, 32, 64, 128, 256, 512, 1024, 2048)
_FEW_TILES = 4
_LONG_COLUMN = 1024  # terms, each of which may be in another page
_SET_BYTES = 512  # rows that are a multiple of this apart use few of the first cache's sets
_SWEPT_TERMS = 32
_LONG_STEP = 18  # multiply-adds
_FAR = 12  # second caches' worth of bytes


class Blocks(NamedTuple):
    """The size of a task."""

    height: int  # rows
    width: int  # columns
    depth: int | None  # terms that are packed at a time; None for all
    cycles: float


class Band(NamedTuple):
    """Rows that several stages go through together."""

    axis: Var
    height: int
    repeats: int  # bands that read the same columns
    is_task: bool  # this stage's tasks are the bands, so each must have all the columns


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
    panels_first: bool  # each panel is finished before the next, and not each strip of rows
    streams_rows: bool  # the next strip of rows is fetched while this one is multiplied
    band: Band | None = None


def plan(
    anchor: Stage, result: Stage, machine: Machine, knobs: Knobs, band: Band | None = None
) -> Plan:
    if band:
        side = int(band.axis in factors(anchor)[0].vars)
        return _plan(anchor, result, side, machine, knobs, band)
    # The way round decides the order of the terms.
    nominal = with_nominal_cores(machine)
    usual = min((1, 0), key=lambda x: _plan(anchor, result, x, nominal, Knobs()).blocks.cycles)
    return _plan(anchor, result, knobs.choose("vector_operand", (0, 1), usual), machine, knobs)


def _plan(
    anchor: Stage,
    result: Stage,
    panel_operand: int,
    machine: Machine,
    knobs: Knobs,
    band: Band | None = None,
) -> Plan:
    operands = factors(anchor)
    panel, other = operands[panel_operand], operands[1 - panel_operand]
    loops, terms = analysis.spatial_loops(anchor), without_units(analysis.reduce_loops(anchor))
    stored = _written_by(anchor, result)
    source, row_source = (analysis.reads(anchor, operand)[0] for operand in (panel, other))

    def own_run(mine: Node, theirs: Node, walks: Sequence[Walk]) -> list[Axis]:
        own = [loop for loop in loops if loop.var in mine.vars and loop.var not in theirs.vars]
        return _innermost_run(own, [stored, *walks])

    is_folded = analysis.is_constant(anchor, [panel])
    columns, rows = own_run(panel, other, [] if is_folded else [source]), own_run(other, panel, [])
    if band:
        rows = [loop for loop in loops if loop.var is band.axis]
    height, width, depth = length(*rows), length(*columns), length(*terms)
    is_batch = is_folded and not is_fixed(*rows)  # any number of inputs to a layer
    if band or is_batch:
        height = min(height, band.height if band else _BATCH)
    lanes, itemsize = analysis.lanes(anchor, machine), anchor.tensor.dtype.itemsize
    tile = choose_tile(height, width, lanes, machine, knobs)

    is_small = depth * width * itemsize <= machine.l1_bytes // 2 or width <= tile.columns
    is_contiguous = is_plain(panel) and source.stride(columns[-1]) == 1
    may_stay = is_contiguous and not is_folded
    # So few tiles read each panel that a copy would cost more than it saves.
    is_brief = height <= _FEW_TILES * tile.rows and is_fixed(*rows) and not band
    stays = is_brief or (is_small and is_fixed(*columns, *terms))
    packs = not may_stay or knobs.flag("packs", not stays)
    # Read in place, a long or badly spaced column of cache lines does not stay in cache.
    is_crowded = (
        depth > _LONG_COLUMN
        or min(map(source.stride, terms), default=1) * itemsize % _SET_BYTES == 0
    )
    is_reread = is_small or bool(forms.windows(panel, anchor.reducing))
    is_swept = not (packs or is_reread) and is_crowded and depth > 2 * _SWEPT_TERMS

    def moving(count: int, each: float) -> float:
        """Cycles for each of so many elements. Those beyond the second cache take longer."""
        return each * (_DISTANT if count * itemsize > machine.l2_bytes else 1)

    pack = 0.0
    if packs and not is_folded:
        pack = moving(depth * width, _copy_cost(source, columns[-1], terms))

    # A window reads each cache line of its rows for several taps. Otherwise a row that runs
    # across the lines would fetch a whole one for every term.
    is_across = min(map(row_source.stride, terms), default=0) * itemsize >= CACHE_LINE
    is_window = bool(forms.windows(other, anchor.reducing))
    is_awkward = is_across or not is_plain(other)
    has_constant_rows = analysis.is_constant(anchor, [other])
    copies_rows = not (is_window or band) and knobs.flag(
        "packs_rows", is_awkward and (width > tile.columns or has_constant_rows)
    )
    fixed = 0.0
    if (copies_rows or (is_across and not is_window)) and not has_constant_rows:
        fixed += height * depth * moving(height * depth, _copy_cost(row_source, terms[-1], rows))
    transposes = stored.stride(columns[-1]) != 1
    if transposes and result.is_pinned:
        each = _TRANSPOSE if stored.stride(rows[-1]) == 1 else _GATHER
        fixed += height * width * moving(height * width, each)
    elif has_constant_rows and not (is_folded or result.is_pinned):
        # The next layer runs best along the channels, and would have to turn this one's result.
        fixed += height * width * _GATHER

    strip = _strip(tile.rows, lanes, height) if transposes else tile.rows
    batch = analysis.least_length(*(loop for loop in loops if loop not in (*rows, *columns)))
    lies_in_line = is_plain(other) and not terms[1:] and row_source.continues(rows[-1], terms[0])
    may_stream = lies_in_line and not (copies_rows or band)
    # In a short step the prefetch takes a load's place, which only main memory repays.
    caches = 1 / 4 if tile.rows * tile.columns >= _LONG_STEP * lanes else _FAR
    is_far = may_stream and height * depth * itemsize > caches * machine.l2_bytes
    reread = _REREAD / 4 if is_window or is_far else _REREAD
    sizes = batch, height, width, depth, itemsize
    work = _Work(*sizes, tile, strip, pack, reread, fixed, is_folded, is_swept)
    if band:
        widest = round_up(width if band.is_task else min(width, MAX_WIDTH), tile.columns)
        blocks = Blocks(band.height, widest, None, tile.cycles * depth * batch * band.repeats)
    else:
        blocks = _choose_blocks(work, is_batch, machine, knobs)
    is_forced = transposes and result.is_pinned
    # Weights then arrive at an even pace, which is worth keeping more rows in cache for.
    fits = blocks.height * depth * itemsize <= machine.l2_bytes // 2 and blocks.height <= depth
    is_few = blocks.height <= _FEW_ROWS or (is_folded and fits)
    panels_first = is_forced or knobs.flag("panels_first", is_few)
    may_stream = may_stream and not (panels_first or blocks.depth)
    streams_rows = may_stream and knobs.flag("prefetches_next_rows", is_far)
    return Plan(
        rows=[loops.index(loop) for loop in rows],
        columns=[loops.index(loop) for loop in columns],
        panel_operand=panel_operand,
        tile=tile,
        packs=packs,
        copies_rows=copies_rows,
        transposes=transposes,
        strip=strip,
        blocks=blocks,
        panels_first=panels_first,
        streams_rows=streams_rows,
        band=band,
    )


def _written_by(anchor: Stage, result: Stage) -> Walk:
    """The way through the result's storage, in terms of the anchor's loops."""
    pairs = zip(analysis.spatial_loops(result), analysis.spatial_loops(anchor), strict=True)
    offset = analysis.write(result).offset
    return Walk(result.tensor, offset.substitute({old.var: new.var.index for old, new in pairs}))


def _innermost_run(loops: Sequence[Axis], walks: Sequence[Walk]) -> list[Axis]:
    """The innermost loop of the first walk, with those that all `walks` continue into from it."""
    *outer, innermost = walks[0].outermost_first(loops)
    run = [innermost]
    while outer and all(walk.continues(outer[-1], run[0]) for walk in walks):
        run.insert(0, outer.pop())
    return run


def _copy_cost(source: Walk, along: Axis, others: Sequence[Axis]) -> float:
    if source.stride(along) == 1:
        return COPY
    is_square = source.stride(along) == 2 or any(source.stride(loop) <= 2 for loop in others)
    return _TRANSPOSE if is_square else _GATHER


def _strip(tile_rows: int, lanes: int, rows: int) -> int:
    """Rows to transpose at a time: all if there are few, or else whole tiles and whole vectors."""
    if rows <= _FEW_ROWS:
        return round_up(rows, tile_rows)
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
    reread: float  # and of the rows, in each block of columns
    fixed: float  # cycles for each batch entry, however it is cut
    is_folded: bool  # the panels are packed at build time
    is_swept: bool  # they are read in place, a few whole rows at a time


def _choose_blocks(work: _Work, is_batch: bool, machine: Machine, knobs: Knobs) -> Blocks:
    tile = work.tile
    depth, room = _depth_and_room(work, machine)
    if depth or not work.is_folded:
        depths = [size for size in _DEPTHS if size < work.terms]
        chosen = knobs.choose("block_terms", [*depths, work.terms], depth or work.terms)
        depth = None if chosen == work.terms else chosen
    # A short sum waits on the writing of its result, which is quickest in long rows.
    limit = max(MAX_WIDTH, machine.l1_bytes // work.itemsize // work.terms)
    fitting = room // (depth or work.terms)
    if not depth:  # another thread of the core may have half of the cache
        fitting = min(fitting, max(fitting // 2, _FEW_TILES * tile.columns))
    widest = even_factor(work.columns, min(fitting, limit), tile.columns)
    cycles = tile.cycles * work.terms * work.batch
    cores = machine.cores if is_worth_threads(cycles, machine) else 1
    most = task_count(cycles, machine)
    widths = _sizes(work.columns, widest, tile.columns, most, cores)
    heights = _sizes(work.rows, work.rows + work.strip, work.strip, most, cores)
    if is_batch:  # the rows may be few, so the columns alone must share out
        widths = [x for x in widths if ceil_div(work.columns, x) % machine.cores == 0] or widths

    def best_height(width: int) -> int:
        return min(heights, key=lambda height: _time(work, height, width, cores))

    def choose(name: str, extent: int, step: int, usual: int) -> int:
        counts = (ceil_div(extent, step * parts) for parts in _PARTS)
        return knobs.choose(name, counts, usual // step) * step

    usual = min(widths, key=lambda width: _time(work, best_height(width), width, cores))
    width = choose("block_panels", work.columns, tile.columns, usual)
    height = choose("block_strips", work.rows, work.strip, best_height(width))
    return Blocks(height, width, depth, _time(work, height, width, cores))


def _depth_and_room(work: _Work, machine: Machine) -> tuple[int | None, int]:
    """The terms to pack at a time, or None for all, and the elements that the panels may have."""
    if work.is_swept:
        return _SWEPT_TERMS, machine.l1_bytes * 2 // work.itemsize
    if work.pack and work.rows <= _FEW_ROWS // 2 and work.terms > 256:
        # The copy matters most here. It is quickest along long rows, into the first cache.
        depth = 64 if work.rows <= _FEW_ROWS // 4 else 128
        return depth, machine.l1_bytes * 2 // work.itemsize
    room = machine.l2_bytes // 2 // work.itemsize
    if work.pack and room // work.terms < work.tile.columns:
        return room // work.tile.columns // 4, room
    # A folded panel must stay in cache while the next one is fetched.
    is_reread = work.is_folded and work.tile.rows < work.rows <= _FEW_ROWS
    if is_reread and work.terms * work.tile.columns > room * 2 // 3:
        return even_factor(work.terms, room // work.tile.columns // 3), room
    return None, room


def _time(work: _Work, height: int, width: int, cores: int) -> float:
    """Cycles until the last core is done with tasks of this size."""
    down, across = ceil_div(work.rows, height), ceil_div(work.columns, width)
    panels = work.terms * work.columns * down * (work.pack or _REREAD)
    rows = work.terms * work.rows * across * work.reread
    seams = work.rows * (across - 1) * _SEAM_CYCLES
    entry = work.tile.cycles * work.terms + work.fixed + panels + rows + seams
    largest = entry * min(height / work.rows, 1) * min(width / work.columns, 1)
    tasks = work.batch * down * across
    # The cores finish together if all tasks are alike, or else within half a task of each other.
    together = ceil_div(tasks, cores) * largest
    staggered = max(entry * work.batch / cores + largest / 2, largest)
    jitter = largest / 32 if cores > 1 else 0
    return min(together, staggered) + jitter + tasks * _TASK_CYCLES


def _sizes(extent: int, limit: int, multiple: int, most: int, cores: int) -> list[int]:
    """Block sizes up to `limit` that cut `extent` evenly."""
    fewest = ceil_div(extent, limit)
    counts = {fewest, *(round_up(fewest, cores) * factor for factor in (1, 2, 3, 4, 6, 8))}
    counts |= {count for count in (2, 3, 4, 8, 16, 32) if fewest < count <= most}
    return sorted({round_up(ceil_div(extent, count), multiple) for count in counts}, reverse=True)
