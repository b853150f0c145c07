"""Contractions, in which both operands are used many times: matrix products and convolutions.

One operand's axes become the columns, which run in vector lanes; it is packed into panels. The
other's become the rows, whose values are broadcast. Each task takes a block of panels that fits
the second cache, and runs register tiles down its rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from schedules import forms
from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import Walk, even_factor, length, stored_axes, without_units
from schedules.rules.fusion import Group
from schedules.rules.maps import schedule_inner_map, schedule_map, vectorize_inner
from schedules.rules.rows import schedule_rows
from schedules.rules.steps import arrange, in_parallel, task_count, try_repack
from schedules.rules.tiles import Tile, choose_tile, sum_in_registers
from schedules.rules.windows import copy_padded, is_plain
from schedules.stage import Stage
from te import node
from te.expr import Axis
from te.index import Kind
from te.node import Node

_SKINNY = 4  # with so few rows or columns, the large operand is better read once, in place
# Cycles for each element.
_COPY, _TRANSPOSE, _GATHER = 0.2, 0.45, 1.2


@dataclass
class _Sides:
    """One way round. Loops are named by their position among the stage's spatial loops."""

    rows: list[int]
    columns: list[int]
    panel_operand: int  # which factor varies along the columns
    tile: Tile
    packs: bool
    transposes: bool  # the result is not stored along the columns
    cycles: float


def try_schedule(group: Group, machine: Machine) -> bool:
    anchor, result = group.anchor, group.result
    if anchor is None or forms.factors(anchor.body) is None:
        return False
    splits = _group_sizes(anchor)
    a, b = _factors(anchor)
    own = [[x for x in anchor.axes if x.var in p.vars and (x.var not in q.vars or x in splits)] for p, q in ((a, b), (b, a))]
    if not all(own):
        return False
    if _is_skinny(anchor, own):
        schedule_rows(group, machine)
        return True
    _schedule(anchor, result, splits, machine)
    return True


def _schedule(anchor: Stage, result: Stage, splits: dict[Axis, int], machine: Machine) -> None:
    schedule = anchor.schedule
    stages = list(dict.fromkeys((anchor, result)))
    for stage in stages:
        for dim, axis in enumerate(anchor.axes):
            if axis in splits:
                stage.split(stage.axes[dim], splits[axis])
    for operand in forms.factors(anchor.body) or ():
        is_window = forms.windows(analysis.in_loops(anchor, operand), anchor.reducing)
        if is_window and not is_plain(operand) and (padded := copy_padded(anchor, operand)):
            schedule_map(padded, machine)

    sides = min((_weigh(anchor, result, side, machine) for side in (1, 0)), key=lambda s: s.cycles)
    if sides.transposes and not result.is_output and not result.variant_of:
        _store_columns_last(result, sides)
    loops = {stage: _merge(stage, sides) for stage in stages}
    if anchor is not result or sides.transposes:
        batch, rows, columns = loops[anchor]
        worker = schedule[schedule.cache_write(anchor.tensor, layout=[*batch, rows, columns])]
        if anchor is not result:
            anchor.compute_inline()
    else:
        worker = anchor
    _tile(worker, result, loops[result], sides, machine)


def _tile(
    worker: Stage, result: Stage, loops: tuple[list[Axis], Axis, Axis], sides: _Sides, machine: Machine
) -> None:
    batch, rows, columns = loops
    tile, lanes = sides.tile, analysis.lanes(worker, machine)
    terms = _terms(worker, sides)
    is_folded = analysis.is_constant(worker, [_factors(worker)[sides.panel_operand]])
    height, width = _blocks(length(*batch), length(rows), length(columns), length(*terms), sides, is_folded, worker, machine)

    column_blocks, column_block = result.split(columns, width)
    row_blocks, row_block = result.split(rows, height)
    if worker is result:
        strips, tile_rows = result.split(row_block, tile.rows)
        panels, tile_columns = result.split(column_block, tile.columns)
        own_batch, panel_loops, outer = batch, [column_blocks, panels], [strips, panels]
    else:
        strip_height = _strip(tile.rows, lanes, height) if sides.transposes else tile.rows
        strips, strip = result.split(row_block, strip_height)
        *own_batch, own_rows, own_columns = worker.axes
        tiles, tile_rows = worker.split(own_rows, tile.rows)
        panels, tile_columns = worker.split(own_columns, tile.columns)
        panel_loops, outer = [panels], [panels, tiles]

    operands = _factors(worker)
    copies = []
    if sides.packs:
        operand = operands[sides.panel_operand]
        used = [loop for loop in own_batch if loop.var in operand.vars]
        copies.append(_pack(worker, operand, [*used, *panel_loops, *terms, tile_columns]))
    sum_in_registers(worker, outer, terms, tile_rows, tile_columns)

    # Neighbouring tasks go to one thread, so the larger operand is the one that is divided.
    blocks = [row_blocks, column_blocks] if is_folded and length(rows) > length(columns) else [column_blocks, row_blocks]
    if worker is not result:
        if sides.transposes:
            arrange(result, [strips, column_block, strip])
            vectorize_inner(result, [column_block, strip], machine)
            place = strips
        else:
            place, panel = result.split(column_block, tile.columns)
            arrange(result, [strips, place, strip, panel])
            result.unroll(strip)
            result.vectorize(panel)
    tasks = in_parallel(result, [*batch, *blocks], sides.cycles, machine)
    if worker is not result:
        worker.compute_at(result, place)
    for copy in filter(None, copies):
        if copy.is_constant:
            schedule_map(copy, machine)
        else:
            copy.compute_at(result, tasks)
            _schedule_pack(copy, machine)


def _blocks(
    batch: int, rows: int, columns: int, terms: int, sides: _Sides, is_folded: bool, worker: Stage, machine: Machine
) -> tuple[int, int]:
    """The rows and the columns of a task."""
    tile, itemsize = sides.tile, worker.tensor.dtype.itemsize
    width = even_factor(columns, min(machine.l2_bytes // 2 // (terms * itemsize), 512), tile.columns)
    tasks = -(-task_count(sides.cycles, machine) // batch)
    multiple = _strip(tile.rows, analysis.lanes(worker, machine), rows) if sides.transposes else tile.rows
    # Each task packs its panels again, which pays only over many rows.
    least = 256 if sides.packs and not is_folded else multiple
    best, best_cost = (rows, width), float("inf")
    for across in sorted({-(-columns // width), *range(-(-columns // width), tasks + 1)}):
        own_width = even_factor(columns, -(-columns // across) + tile.columns - 1, tile.columns)
        for down in range(1, tasks + 1):
            height = even_factor(rows, -(-rows // down) + multiple - 1, multiple)
            count = batch * -(-rows // height) * -(-columns // own_width)
            # The slowest core's share, what each task reads again, and a little for coarseness.
            share = -(-count // machine.cores) * min(height, rows) * min(own_width, columns) if tasks > 1 else 1
            cost = share * (1 + least / 64 / height + 1.5 / own_width + 0.05 * machine.cores / count * (tasks > 1))
            if cost < best_cost:
                best, best_cost = (height, own_width), cost
    return best


def _strip(tile_rows: int, lanes: int, rows: int) -> int:
    """Rows to transpose at a time: whole tiles and whole vectors, or all if there are few."""
    step = tile_rows * lanes // math.gcd(tile_rows, lanes)
    step *= max(48 // step, 1)
    return step if rows > step + lanes else -(-rows // tile_rows) * tile_rows


def _weigh(anchor: Stage, result: Stage, panel_operand: int, machine: Machine) -> _Sides:
    operands = _factors(anchor)
    panel, other = operands[panel_operand], operands[1 - panel_operand]
    loops, stored = analysis.spatial_loops(anchor), analysis.write(result)
    twin = dict(zip(loops, analysis.spatial_loops(result), strict=True))
    source = analysis.reads(anchor, panel)[0]

    def run(mine: Node, theirs: Node, walks: Sequence[Walk]) -> list[Axis]:
        """The innermost of an operand's own loops, with those that it continues into."""
        own = [loop for loop in loops if loop.var in mine.vars and loop.var not in theirs.vars]
        own.sort(key=lambda loop: -stored.stride(twin[loop]))
        found = own[-1:]
        for loop in reversed(own[:-1]):
            if not (stored.continues(twin[loop], twin[found[0]]) and all(w.continues(loop, found[0]) for w in walks)):
                break
            found.insert(0, loop)
        return found

    is_folded = analysis.is_constant(anchor, [panel])
    columns, rows = run(panel, other, [] if is_folded else [source]), run(other, panel, [])
    terms = length(*analysis.reduce_loops(anchor))
    batch = length(*loops) // length(*rows, *columns)
    tile = choose_tile(length(*rows), length(*columns), analysis.lanes(anchor, machine), machine)
    cycles = tile.cycles * terms

    stride = source.stride(columns[-1])
    panel_bytes = terms * length(*columns) * source.tensor.dtype.itemsize
    is_small = panel_bytes <= machine.l1_bytes // 2 or length(*columns) <= tile.columns
    packs = is_folded or not (is_plain(panel) and stride == 1 and is_small)
    if packs and not is_folded:
        is_across = any(source.stride(loop) == 1 for loop in analysis.reduce_loops(anchor))
        each = _COPY if stride == 1 else _TRANSPOSE if is_across or stride == 2 else _GATHER
        cycles += each * terms * length(*columns)
    transposes = stored.stride(twin[columns[-1]]) != 1
    if transposes and (result.is_output or result.variant_of):
        is_across = stored.stride(twin[rows[-1]]) == 1
        cycles += (_TRANSPOSE if is_across else _GATHER) * length(*rows, *columns)
    positions = ([loops.index(loop) for loop in side] for side in (rows, columns))
    return _Sides(*positions, panel_operand, tile, packs, transposes, cycles * batch)


def _merge(stage: Stage, sides: _Sides) -> tuple[list[Axis], Axis, Axis]:
    """The stage's spatial loops as (the others, rows, columns)."""
    loops = analysis.spatial_loops(stage)
    rows, columns = ([loops[place] for place in side] for side in (sides.rows, sides.columns))
    batch = [loop for loop in loops if loop not in (*rows, *columns)]
    stage.reorder(*batch, *rows, *columns)
    return batch, stage.fuse(*rows), stage.fuse(*columns)


def _store_columns_last(result: Stage, sides: _Sides) -> None:
    """Spare an inner tensor the transposition, by storing it the way that it is computed."""
    position, _ = result.position()
    column = analysis.spatial_loops(result)[sides.columns[-1]]
    result.reorder_storage(*sorted(stored_axes(result), key=lambda a: column.var in position[a.var].vars))
    sides.transposes = False


def _terms(stage: Stage, sides: _Sides) -> list[Axis]:
    """The reduce loops, in the order that the rows' operand lies in memory."""
    walk = analysis.reads(stage, _factors(stage)[1 - sides.panel_operand])[0]
    return sorted(without_units(analysis.reduce_loops(stage)), key=lambda loop: -walk.stride(loop))


def _pack(stage: Stage, operand: Node, layout: Sequence[Axis]) -> Stage | None:
    tensor = analysis.reads(stage, operand)[0].tensor
    return try_repack(stage, tensor, layout)


def _schedule_pack(stage: Stage, machine: Machine) -> None:
    """Copy in the order of the source, whose rows are the ones that are far apart."""
    source = analysis.reads(stage)[0]
    *outer, columns = stage.axes
    if source.stride(columns) == 1:
        outer.sort(key=lambda loop: -source.stride(loop))
    arrange(stage, [*outer, columns])
    vectorize_inner(stage, [*without_units(outer), columns], machine)


def _factors(stage: Stage) -> tuple[Node, Node]:
    sides = forms.factors(stage.body)
    assert sides is not None
    return analysis.in_loops(stage, sides[0]), analysis.in_loops(stage, sides[1])


def _group_sizes(stage: Stage) -> dict[Axis, int]:
    """The axes that one operand uses only as `axis // size`, as in a grouped convolution."""
    found = {}
    for operand in _factors(stage):
        indices = [x.attr for x in node.walk(operand) if x.op in (node.Op.INDEX, node.Op.NONNEG)]
        for axis in stage.axes:
            atoms = {a for index in indices for a, _ in index.terms if axis.var in a.vars}
            atom = atoms.pop() if len(atoms) == 1 else None
            if atom and atom.kind is Kind.DIV and atom.args[0] is axis.var.index:
                size = atom.args[1].value
                if size and (axis.var.extent % size).value == 0:
                    found[axis] = size
    return found


def _is_skinny(stage: Stage, own: Sequence[Sequence[Axis]]) -> bool:
    small, large = sorted(range(2), key=lambda side: length(*own[side]))
    operand = _factors(stage)[large]
    is_streamed = not forms.windows(operand, stage.reducing) and not analysis.is_constant(stage, [operand])
    return length(*own[small]) <= _SKINNY and is_streamed
