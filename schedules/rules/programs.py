"""Scans, scatters and programs: their independent axes go to threads, lanes and work-items."""

from __future__ import annotations

from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.program_stage import ProgramStage
from schedules.rules import analysis
from schedules.rules.analysis import ceil_div, even_factor, is_fixed, length, without_units
from schedules.rules.gpu.steps import over_grid
from schedules.rules.steps import arrange, in_parallel, pieces_of_each
from te import node
from te.expr import Axis
from te.node import Node, Op

_CHAINS = 4  # scans that run side by side, since each step waits for the one before
_SCALAR_STRIP = 64  # columns whose rows then stay in cache
_VECTORS = 2  # in each turn of the loop along a strip
_STRIP_BYTES = 4096  # at least, for each thread
_TRIPS = 16  # what a loop that depends on data is taken to make


def schedule_program(stage: ProgramStage, machine: Machine, knobs: Knobs) -> None:
    axes = without_units(stage.axes)
    if not axes:
        return
    if machine.is_gpu:
        over_grid(stage, axes, machine)
        return
    cycles = length(*stage.loops) * _cycles(stage.body.args[0])
    *outer, last = axes
    lanes = analysis.lanes(stage, machine)
    if stage.runs_in_lanes and _is_contiguous(stage, last) and length(last) >= lanes // 2:
        # Each step then moves a whole strip, which is as wide as the first cache holds its state.
        is_gathered = _is_gathered(stage, last)
        cycles /= 1 if is_gathered else lanes
        pieces = min(pieces_of_each(outer, cycles, machine), machine.cores)
        if (
            not is_gathered
        ):  # a core's prefetcher would take the next strip from the core writing it
            pieces = min(pieces, max(length(last) * stage.tensor.dtype.itemsize // _STRIP_BYTES, 1))
        limit = min(
            machine.l1_bytes // 4 // stage.tensor.dtype.itemsize, ceil_div(length(last), pieces)
        )
        limit = min(limit, _SCALAR_STRIP) if is_gathered else limit
        limit = knobs.size("strip", limit)
        blocks, inner = stage.split(last, even_factor(length(last), limit, 2 * lanes))
        arrange(stage, [*stage.ordered_axes, inner])
        if not is_gathered:
            stage.vectorize(stage.split(inner, knobs.size("vectors", _VECTORS) * lanes)[1])
    elif stage.body.attr.state and is_fixed(last):
        blocks, inner = stage.split(last, knobs.size("chains", _CHAINS, most=2 * _CHAINS))
        arrange(stage, [*stage.ordered_axes, inner])
        stage.unroll(inner)
    else:
        blocks = last
    in_parallel(stage, [*outer, blocks], cycles, machine)


def _is_contiguous(stage: ProgramStage, axis: Axis) -> bool:
    """Whether the outputs are stored along it."""
    loads = (load for load in node.loads(stage.body) if load.attr in stage.memories)
    return all(
        x.args[-1].op is Op.INDEX and x.args[-1].attr.moves_only_with(axis.var) for x in loads
    )


def _is_gathered(stage: ProgramStage, axis: Axis) -> bool:
    """Whether data sends each column's updates to a different row."""
    loads = (load for load in node.loads(stage.body) if load.attr in stage.memories)
    return any(axis.var in index.vars for load in loads for index in load.args[1:-1])


def _cycles(statement: Node) -> float:
    if statement.op is Op.SEQUENCE:
        return sum(map(_cycles, statement.args))
    if statement.op is Op.LOOP:
        return analysis.estimate(statement.attr.extent) * _cycles(statement.args[2])
    if statement.op is Op.WHILE:
        return _TRIPS * (1 + _cycles(statement.args[1]))
    if statement.op is Op.BRANCH:
        return 1 + max(map(_cycles, statement.args[1:]))
    return len(list(node.walk(statement))) / 4
