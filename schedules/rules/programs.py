"""Scans, scatters and programs: their independent axes go to threads, lanes and work-items."""

from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.program_stage import ProgramStage
from schedules.rules import analysis
from schedules.rules.analysis import (
    ceil_div,
    even_factor,
    is_fixed,
    length,
    round_up,
    without_units,
)
from schedules.rules.gpu.programs import schedule_on_grid
from schedules.rules.steps import arrange, fuse_inside, in_parallel, pieces_of_each
from te import node
from te.expr import Axis
from te.node import Node, Op

_CHAINS = 4  # scans that run side by side, since each step waits for the one before
_SCALAR_STRIP = 64  # columns whose rows then stay in cache
_VECTORS = 2  # in each turn of the loop along a strip
_STRIP_BYTES = 8192  # at least, for each thread, unless memory is slower still
_CACHES = 12  # second caches' worth of bytes, beyond which it is
_MAX_SQUARE = 8  # rows; more fit no register file beside the state
_MAX_UNROLLED_NODES = 64
_MANY_SQUARES = 4  # along an axis, beside which a partial one costs little
_STEPS = 4  # of a scan, for each visit to a state of several values
_SQUARES_AHEAD = 16  # along rows that are too long to fetch the next ones
_TRIPS = 16  # what a loop that depends on data is taken to make


def schedule_program(stage: ProgramStage, machine: Machine, knobs: Knobs) -> None:
    axes = without_units(stage.axes)
    if not axes:
        return
    if machine.is_gpu:
        schedule_on_grid(stage, axes, machine, knobs)
        return
    cycles = length(*stage.loops) * _cycles(stage.body.args[0])
    *outer, last = axes
    lanes = analysis.lanes(stage, machine)
    run = _contiguous_run(stage, axes) if stage.runs_in_lanes else []
    if run and length(*run) >= lanes // 2:
        columns = fuse_inside(stage, run)
        _in_strips(stage, [*axes[: -len(run)], columns], cycles, machine, knobs)
    elif _runs_along_rows(stage, axes, lanes) and knobs.flag("transposes", True):
        _in_squares(stage, axes, cycles, machine, knobs)
    elif stage.body.attr.state and is_fixed(last):
        blocks, inner = stage.split(last, knobs.size("chains", _CHAINS, most=2 * _CHAINS))
        arrange(stage, [*stage.ordered_axes, inner])
        stage.unroll(inner)
        in_parallel(stage, [*outer, blocks], cycles, machine)
    else:
        in_parallel(stage, axes, cycles, machine)


def _in_strips(
    stage: ProgramStage, axes: list[Axis], cycles: float, machine: Machine, knobs: Knobs
) -> None:
    """Each step moves a whole strip, which is as wide as the first cache holds its state."""
    *outer, last = axes
    lanes, itemsize = analysis.lanes(stage, machine), stage.tensor.dtype.itemsize
    is_gathered = _is_gathered(stage, last)
    cycles /= 1 if is_gathered else lanes
    pieces = min(pieces_of_each(outer, cycles, machine), machine.cores)
    if not is_gathered:  # a core's prefetcher would take the next strip from the core writing it
        is_cached = analysis.size_in_bytes(stage.tensor) <= _CACHES * machine.l2_bytes
        narrowest = _STRIP_BYTES if is_cached else _STRIP_BYTES // 4
        pieces = min(pieces, max(length(last) * itemsize // narrowest, 1))
    widest = _SCALAR_STRIP if is_gathered else machine.l1_bytes // 2 // itemsize
    limit = knobs.size("strip", min(widest, round_up(ceil_div(length(last), pieces), 2 * lanes)))
    blocks, inner = stage.split(last, even_factor(length(last), limit, 2 * lanes))
    arrange(stage, [*stage.ordered_axes, inner])
    if not is_gathered:
        _, vectors = stage.split(inner, knobs.size("vectors", _VECTORS) * lanes)
        if _is_short_scan(stage):  # its state then stays in registers for several steps
            usual = _STEPS if stage.body.attr.state[1:] else 1
            _, steps = stage.split(
                stage.ordered_axes[0], knobs.choose("steps", (1, 2, 4, 8), usual)
            )
            arrange(stage, [steps, vectors])
            stage.unroll(steps)
        stage.vectorize(vectors)
    in_parallel(stage, [*outer, blocks], cycles, machine)


def _in_squares(
    stage: ProgramStage, axes: list[Axis], cycles: float, machine: Machine, knobs: Knobs
) -> None:
    """Each lane scans a row. A vector's worth of steps reads and writes a transposed square."""
    lanes = min(analysis.lanes(stage, machine), _MAX_SQUARE)
    *outer, last = axes
    if outer and length(last) < _MANY_SQUARES * lanes and length(last) % lanes:
        outer, last = [], fuse_inside(stage, axes)
    blocks, rows = stage.split(last, lanes)
    squares, steps = stage.split(stage.ordered_axes[0], lanes * knobs.choose("squares", (1, 2)))
    arrange(stage, [squares, steps, rows])
    stage.unroll(steps)
    stage.vectorize(rows)
    # A processor does not foresee so many short streams.
    is_large = analysis.size_in_bytes(stage.tensor) > machine.l2_bytes
    if last in axes and knobs.flag("prefetches", is_large):
        is_long = length(squares, steps, rows) * stage.tensor.dtype.itemsize > machine.l2_bytes // 8
        ahead, along = (_SQUARES_AHEAD, squares) if is_long else (1, blocks)
        for tensor in (*stage.inputs, *stage.outputs):
            if tensor.dims == stage.tensor.dims:
                stage.prefetch(tensor, squares, ahead, along=along)
    in_parallel(stage, [*outer, blocks], cycles / 2, machine)


def _is_short_scan(stage: ProgramStage) -> bool:
    """Whether it carries a state along one axis, by a formula that is worth unrolling."""
    parts = list(node.walk(stage.body))
    is_scan = bool(stage.body.attr.state) and len(stage.ordered_axes) == 1 and stage.runs_in_lanes
    is_direct = all(x.op is Op.INDEX for load in node.loads(stage.body) for x in load.args[1:])
    is_short = len(parts) <= _MAX_UNROLLED_NODES and all(x.op is not Op.CALL for x in parts)
    return is_scan and is_direct and is_short


def _runs_along_rows(stage: ProgramStage, axes: list[Axis], lanes: int) -> bool:
    """Whether it scans enough rows, and long enough ones, to fill squares."""
    steps = stage.ordered_axes
    is_large = lanes >= 4 and min(length(*axes), length(*steps)) >= lanes
    return is_large and _is_short_scan(stage) and _is_contiguous(stage, steps[0])


def _contiguous_run(stage: ProgramStage, axes: list[Axis]) -> list[Axis]:
    """The last axes, as far as the outputs are stored along them as along one."""
    if not _is_contiguous(stage, axes[-1]):
        return []
    if not _is_short_scan(stage):
        return axes[-1:]
    walks, kept = analysis.reads(stage, stage.body), analysis.computed_with(stage)
    run = axes[-1:]
    for axis in reversed(axes[:-1]):
        if not all(walk.continues(axis, run[0]) for walk in walks) or axis.var in kept:
            break
        run.insert(0, axis)
    return run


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
