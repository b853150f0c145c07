"""Sliding windows that mix no channels: pooling, depthwise convolution, stencils.

Each task prepares its part of the input in cache. A tile of outputs then stays in registers while
the taps go by.
"""

from collections.abc import Sequence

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
from schedules.rules.maps import schedule_inner_map
from schedules.rules.rounding import limit_rounding
from schedules.rules.steps import arrange, in_parallel, pieces_of_each
from schedules.rules.window_forms import (
    Form,
    prepare,
    sliding_operand,
    store_in_order,
    windows_by_dim,
)
from schedules.stage import Stage
from te import node
from te.expr import Axis

_UNROLLED_TAPS = 16
_FEW_TAPS = 3  # along one axis


def try_schedule(group: Group, machine: Machine, knobs: Knobs) -> bool:
    anchor, result = group.anchor, group.result
    if anchor is None or anchor.body.args[0] is not node.TRUE or not sliding_operand(anchor):
        return False
    is_empty = any(loop.var.extent.value == 0 for loop in anchor.loops)  # so no copy would be read
    if is_empty or all(length(axis) == 1 for axis in result.axes):
        return False
    cycles = analysis.cycles(anchor, machine)
    form = prepare(anchor, result, machine, knobs)
    anchor, dims = form.anchor, form.dims
    sides = _tile_sides(anchor, dims, machine, knobs, is_narrow=form.is_turned)
    tasks, loops = _cut_into_tasks(result, form, sides, cycles, machine, knobs)

    if form.is_turned and result.is_pinned:
        _reduce_at(anchor, result, tasks, dims, sides, knobs)
        order = result.schedule.storage_order(result.tensor)
        schedule_inner_map(result, [loops[dim] for dim in order if dim in loops], machine)
    elif anchor is result:
        _tile_taps(anchor, *_cut(anchor, loops, sides), knobs)
    else:
        tiles, tile = _cut(result, loops, sides)
        _mark_tile(result, tile)
        anchor.compute_at(result, tiles[-1])
        _tile_taps(anchor, [], [anchor.axes[dim] for dim in sides], knobs)
    if form.partials:
        own = knobs.within("partials")
        sides = _tile_sides(form.partials, dims, machine, own)
        _reduce_at(form.partials, result, tasks, dims, sides, own)
    for copy in reversed(form.copies):
        copy.compute_at(result, tasks)
        schedule_inner_map(copy, stored_axes(copy), machine)
    return True


def _cut_into_tasks(
    result: Stage, form: Form, sides: dict[int, int], cycles: float, machine: Machine, knobs: Knobs
) -> tuple[Axis, dict[int, Axis]]:
    """Bands of rows, in blocks of channels if they are copied. Also gives the loops of a task."""
    dims, last = form.dims, form.dims[-1]
    band = next((dim for dim in dims[:-1] if dim in form.places), dims[max(len(dims) - 2, 0)])
    loops = {dim: result.axes[dim] for dim in dims}
    blocks = [loops.pop(dim) for dim in dims[: dims.index(band)]]
    if last not in (band, *form.places) and (form.copies or form.partials):
        block, loops[last] = result.split(loops[last], knobs.size("block_tiles", 1) * sides[last])
        blocks.append(block)
    source = analysis.reads(form.anchor)[0].tensor
    step_bytes = max(analysis.size_in_bytes(source) // length(*blocks, loops[band]), 1)
    share = ceil_div(length(loops[band]), pieces_of_each(blocks, cycles, machine))
    steps = knobs.size("block", max(min(machine.l2_bytes // 8 // step_bytes, share), 1))
    height = even_factor(length(loops[band]), steps, sides.get(band, 1))
    block, loops[band] = result.split(loops[band], height)
    return in_parallel(result, [*blocks, block], cycles, machine), loops


def _tile_sides(
    stage: Stage, dims: Sequence[int], machine: Machine, knobs: Knobs, is_narrow: bool = False
) -> dict[int, int]:
    """A few vectors of the last dimension, by a few steps of the one before it if there is one."""
    lanes, accumulators = (
        analysis.lanes(stage, machine),
        machine.registers // 2 // len(stage.outputs),
    )
    most, columns = accumulators * 3 // 2, length(stage.axes[dims[-1]])
    # A tall tile loads each input once for many taps.
    window = windows_by_dim(stage).get(dims[-2]) if dims[1:] else None
    is_narrow |= window is not None and length(Axis(window.tap)) > _FEW_TAPS
    usual = even_factor(columns, lanes * (1 if is_narrow else min(accumulators, 2)), lanes) // lanes
    vectors = knobs.choose("tile_vectors", range(1, min(most, ceil_div(columns, lanes)) + 1), usual)
    if not dims[1:]:
        return {dims[-1]: vectors * lanes}
    rows = length(stage.axes[dims[-2]])
    usual = even_factor(rows, accumulators // vectors)
    height = knobs.choose("tile_rows", range(1, min(most // vectors, rows) + 1), usual)
    return {dims[-2]: height, dims[-1]: vectors * lanes}


def _cut(
    stage: Stage, loops: dict[int, Axis], sides: dict[int, int]
) -> tuple[list[Axis], list[Axis]]:
    """The loops over tiles, and those of one tile."""
    parts = {dim: stage.split(loops[dim], side) for dim, side in sides.items()}
    tiles = [parts[dim][0] if dim in parts else loop for dim, loop in loops.items()]
    tile = [inner for _, inner in parts.values()]
    arrange(stage, [*tiles, *tile])
    return tiles, tile


def _reduce_at(
    stage: Stage, result: Stage, tasks: Axis, dims: list[int], sides: dict[int, int], knobs: Knobs
) -> None:
    """Compute all that a task needs of `stage`, tile by tile."""
    store_in_order(stage, dims)
    stage.compute_at(result, tasks)
    _tile_taps(stage, *_cut(stage, {dim: stage.axes[dim] for dim in dims}, sides), knobs)


def _tile_taps(stage: Stage, tiles: Sequence[Axis], tile: Sequence[Axis], knobs: Knobs) -> None:
    main = analysis.reads(stage)[0]
    taps = main.outermost_first(without_units(analysis.reduce_loops(stage)))
    # Taps that slide along the tile's rows load the same vectors, so they are the ones to unroll.
    sliding = [tap for tap in taps if tile[1:] and main.stride(tap) == main.stride(tile[0])]
    if sliding and sliding[0] != taps[-1] and knobs.flag("shares_loads", True):
        taps.sort(key=sliding.__contains__)
    taps = limit_rounding(stage, taps)
    arrange(stage, [*tiles, *taps, *tile])
    _mark_tile(stage, tile)
    if not is_fixed(*(analysis.axis_of(stage, loop) for loop in tile)):
        return  # each size that an edge tile may have would take a copy of all the taps

    def fitting(most: int) -> int:
        runs = (taps[start:] for start in range(len(taps)))
        return sum(is_fixed(*run) and length(*run) <= most for run in runs)

    counts = range(fitting(4 * _UNROLLED_TAPS) + 1)
    count = knobs.choose("unrolled_taps", counts, max(fitting(_UNROLLED_TAPS), min(counts[-1], 1)))
    for tap in taps[::-1][:count]:
        stage.unroll(tap)


def _mark_tile(stage: Stage, tile: Sequence[Axis]) -> None:
    arrange(stage, tile)
    for loop in tile[:-1]:
        stage.unroll(loop)
    stage.vectorize(tile[-1])
