"""Sliding windows that mix no channels: pooling, depthwise convolution, stencils.

Each task copies its part of the input with the padding around it. A tile of outputs then stays in
registers while the taps go by, with no condition left in the loop.
"""

from __future__ import annotations

from collections.abc import Sequence

from schedules import forms
from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import (
    ceil_div,
    even_factor,
    is_fixed,
    length,
    stored_axes,
    without_units,
)
from schedules.rules.fusion import Group
from schedules.rules.maps import schedule_inner_map, schedule_map
from schedules.rules.rounding import limit_rounding
from schedules.rules.steps import arrange, in_parallel, pieces_of_each, try_repack
from schedules.stage import Stage
from te import node
from te.expr import Axis, Expr, from_index
from te.node import Node, Op

_UNROLLED_OPERATIONS = 128


def try_schedule(group: Group, machine: Machine, knobs: Knobs) -> bool:
    anchor, result = group.anchor, group.result
    if anchor is None or anchor.body.args[0] is not node.TRUE:
        return False
    operands = forms.factors(anchor.body) or anchor.body.args[1:]
    operand = next((x for x in operands if forms.windows(x, anchor.reducing)), None)
    stored = anchor.schedule.storage_order(result.tensor)
    dims = [dim for dim in stored if length(result.axes[dim]) > 1]
    if operand is None or not dims:
        return False
    cycles = analysis.cycles(anchor, machine)
    padded = None if is_plain(operand) else copy_padded(anchor, operand)
    _lay_weights_along(anchor, anchor.axes[dims[-1]], machine)
    accumulators = machine.registers // 2 // len(anchor.outputs)

    outer, inner = ([result.axes[dim] for dim in part] for part in (dims[:-2], dims[-2:]))
    sides = _tile_sides(inner, accumulators, analysis.lanes(anchor, machine), knobs)
    steps = knobs.size("block", max(_task_steps(anchor, outer, inner[0], cycles, machine), 1))
    blocks, inner[0] = result.split(inner[0], even_factor(length(inner[0]), steps, sides[0]))
    tiles, tile = zip(*map(result.split, inner, sides), strict=True)
    arrange(result, [*tiles, *tile])
    tasks = in_parallel(result, [*outer, blocks], cycles, machine)
    if anchor is result:
        _tile_taps(anchor, tiles, tile, accumulators, knobs)
    else:
        anchor.compute_at(result, tiles[-1])
        _mark_tile(result, tile)
        _tile_taps(anchor, [], [anchor.axes[dim] for dim in dims[-2:]], accumulators, knobs)
    if padded:
        padded.compute_at(result, tasks)
        schedule_inner_map(padded, stored_axes(padded), machine)
    return True


def is_plain(operand: Node) -> bool:
    """Whether it is one load that needs no guard, and so is as cheap as a copy of it would be."""
    return operand.op is Op.LOAD and operand.args[0] is node.TRUE and len(node.loads(operand)) == 1


def copy_padded(stage: Stage, operand: Node, last: Axis | None = None) -> Stage | None:
    """Make the stage read a copy of `operand` with any padding in it.

    It is laid out as its source is, except that the loop `last` becomes the innermost.
    """
    placed = analysis.in_loops(stage, operand)
    main = analysis.reads(stage, placed)[0]
    slides = forms.windows(placed, stage.reducing)
    paired = [var for slide in slides for var in slide[:2]]
    entries: list[tuple[int, Expr]] = [
        (0 if loop == last else main.stride(loop), loop)
        for loop in stage.loops
        if loop.var in placed.vars and loop.var not in paired
    ]
    for slide in slides:
        stride = min(main.stride(Axis(var)) for var in slide[:2])
        entries.append((stride, from_index(slide.position)))
    layout = [entry for _, entry in sorted(entries, key=lambda pair: -pair[0])]
    return try_repack(stage, main.tensor, layout)


def _lay_weights_along(stage: Stage, axis: Axis, machine: Machine) -> None:
    """Repack what varies with the taps and along the vectors, but not from place to place."""
    taps = without_units(analysis.reduce_loops(stage))
    for walk in analysis.reads(stage)[1:]:
        if walk.uses(axis) and walk.stride(axis) > 1:
            others = [loop for loop in stage.axes if walk.uses(loop) and loop != axis]
            if copy := try_repack(stage, walk.tensor, [*others, *filter(walk.uses, taps), axis]):
                schedule_map(copy, machine)


def _tile_sides(axes: Sequence[Axis], accumulators: int, lanes: int, knobs: Knobs) -> list[int]:
    """A few vectors of the last axis, by a few steps of the one before it if there is one."""
    most = accumulators * 3 // 2
    usual = even_factor(length(axes[-1]), min(accumulators, 2) * lanes, lanes) // lanes
    widths = range(1, min(most, ceil_div(length(axes[-1]), lanes)) + 1)
    vectors = knobs.choose("tile_vectors", widths, usual)
    if not axes[1:]:
        return [vectors * lanes]
    heights = range(1, min(most // vectors, length(axes[0])) + 1)
    usual = even_factor(length(axes[0]), accumulators // vectors)
    return [knobs.choose("tile_rows", heights, usual), vectors * lanes]


def _task_steps(
    stage: Stage, outer: Sequence[Axis], axis: Axis, cycles: float, machine: Machine
) -> int:
    """Steps of `axis` that keep a task's input in the first cache, and leave enough tasks."""
    source = analysis.reads(stage)[0].tensor
    step_bytes = max(analysis.size_in_bytes(source) // length(*outer, axis), 1)
    pieces = pieces_of_each(outer, cycles, machine)
    return min(machine.l1_bytes // 2 // step_bytes, ceil_div(length(axis), pieces))


def _tile_taps(
    stage: Stage, tiles: Sequence[Axis], tile: Sequence[Axis], accumulators: int, knobs: Knobs
) -> None:
    main = analysis.reads(stage)[0]
    taps = main.outermost_first(without_units(analysis.reduce_loops(stage)))
    taps = limit_rounding(stage, taps)
    arrange(stage, [*tiles, *taps, *tile])
    _mark_tile(stage, tile)
    if not is_fixed(*(analysis.axis_of(stage, loop) for loop in tile)):
        return  # each size that an edge tile may have would take a copy of all the taps

    def fitting(operations: int) -> int:
        runs = (taps[start:] for start in range(len(taps)))
        return sum(is_fixed(*run) and length(*run) * accumulators <= operations for run in runs)

    counts = range(fitting(4 * _UNROLLED_OPERATIONS) + 1)
    count = knobs.choose("unrolled_taps", counts, fitting(_UNROLLED_OPERATIONS))
    for tap in taps[::-1][:count]:
        stage.unroll(tap)


def _mark_tile(stage: Stage, tile: Sequence[Axis]) -> None:
    arrange(stage, tile)
    for loop in tile[:-1]:
        stage.unroll(loop)
    stage.vectorize(tile[-1])
