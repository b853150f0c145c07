"""Contractions, in which both operands are used many times: matrix products and convolutions.

One operand's axes become the columns, which run in vector lanes; it is packed into panels. The
other's become the rows, whose values are broadcast. Each task takes a block of panels that fits
the second cache, and runs register tiles down its rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

from schedules import forms
from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules import analysis, blocking
from schedules.rules.analysis import (
    is_fixed,
    least_length,
    length,
    stored_axes,
    waste,
    without_units,
)
from schedules.rules.blocking import Band, Plan
from schedules.rules.fusion import Group
from schedules.rules.maps import schedule_inner_map, schedule_map, vectorize_inner
from schedules.rules.operands import copy_padded, factors, is_plain, own_axes, split_groups
from schedules.rules.rounding import LONGEST_PLAIN_SUM
from schedules.rules.rows import schedule_rows
from schedules.rules.steps import arrange, in_parallel, try_repack
from schedules.rules.tiles import Reuse, prefetch_panels, sum_in_registers
from schedules.stage import Stage
from te.expr import Axis, Size, as_size
from te.index import Index, maximum, minimum, product

SKINNY = 4  # with so few rows or columns, the large operand is better read once, in place
_NARROW = 32  # and up to here it may be
_SHORT = 4  # rows for each term, from which the result is most of the traffic
_PREFETCH_ROWS = 16
_MANY_CHANNELS = 16
_WASTEFUL = 1.25  # times the lanes of another way round
_MERGE_TERMS = 14  # vectors of terms that take as long as adding up the lanes of one
_TURN_TERMS = 4  # and as turning one element of the narrow operand
_FEW_BANDS = 2  # so few may each pack the panels for themselves


def try_schedule(group: Group, machine: Machine, knobs: Knobs) -> bool:
    anchor = group.anchor
    if anchor is None or forms.factors(anchor.body) is None:
        return False
    if not (all(own_axes(anchor)) and without_units(anchor.reduce_axes)):
        return False
    copies = [(x, knobs.within(f"small{place}")) for place, x in enumerate(_specialize(group))]
    for variant, own in (*copies, (group, knobs)):
        anchor = variant.anchor
        assert anchor is not None
        is_better = _is_skinny(anchor, SKINNY) or _is_better_as_dots(anchor, machine)
        if (is_better or _is_skinny(anchor, _NARROW)) and own.flag("streamed", is_better):
            schedule_rows(variant, machine, own.within("streamed"))
        else:
            _schedule(anchor, variant.result, machine, own)
    return True


def schedule_in_bands(group: Group, band: Band, machine: Machine, knobs: Knobs) -> Axis:
    """Returns the loop over the result's tasks."""
    assert group.anchor is not None
    return _schedule(group.anchor, group.result, machine, knobs, band)


def _specialize(group: Group) -> list[Group]:
    """Copies of a group with run-time sizes, for the sizes that need a different schedule."""
    anchor = group.anchor
    assert anchor is not None
    if not group.can_specialize:
        return []
    limits = [
        (axes[0], SKINNY)
        for side, axes in enumerate(own_axes(anchor))
        if len(axes) == 1 and _is_streamed(anchor, 1 - side, axes)
    ]
    if len(terms := without_units(anchor.reduce_axes)) == 1:
        limits.append((terms[0], LONGEST_PLAIN_SUM))
    return [group.specialized(axis, limit) for axis, limit in limits if not is_fixed(axis)]


def _schedule(
    anchor: Stage, result: Stage, machine: Machine, knobs: Knobs, band: Band | None = None
) -> Axis:
    schedule = anchor.schedule
    stages = list(dict.fromkeys((anchor, result)))
    channels = {
        operand: _channel(anchor, side, machine, knobs)
        for side, operand in enumerate(forms.factors(anchor.body) or ())
        if forms.windows(operand, anchor.reducing) and not is_plain(operand)
    }
    split_groups(anchor, stages)
    padded = [copy_padded(anchor, operand, channel) for operand, channel in channels.items()]

    plan = blocking.plan(anchor, result, machine, knobs, band)
    if plan.transposes and not result.is_pinned:
        _store_columns_last(result, plan)
    merged = {stage: _merge(stage, plan) for stage in stages}
    worker = anchor
    if anchor is not result or plan.transposes:
        worker = schedule[schedule.cache_write(anchor.tensor, layout=merged[anchor])]
        if anchor is not result:
            anchor.compute_inline()
    return _tile(worker, result, merged[result], plan, padded, machine, knobs)


def _channel(stage: Stage, side: int, machine: Machine, knobs: Knobs) -> Axis | None:
    """A reduce loop so long that reading along it, and not the taps, repays a transposition."""
    operand, lanes = factors(stage)[side], analysis.lanes(stage, machine)
    windows, source = forms.windows(operand, stage.reducing), analysis.reads(stage, operand)[0]
    taps = [window.tap for window in windows]
    loops = [
        loop for loop in stage.reduce_axes if loop.var in operand.vars and loop.var not in taps
    ]
    channel = max(without_units(loops), key=lambda x: length(x) >= _MANY_CHANNELS, default=None)
    if channel is None:
        return None
    # A few features fill vectors worse than a row of the image does, as it lies.
    rows = (Axis(x.place) for x in windows if source.stride(Axis(x.place)) == 1)
    features = own_axes(stage)[1 - side][-1]
    has_few = any(waste(features, lanes) > _WASTEFUL * waste(row, lanes) for row in rows)
    is_better = length(channel) >= _MANY_CHANNELS and not has_few
    return channel if knobs.flag(f"operand{side}.channels_last", is_better) else None


def _tile(
    worker: Stage,
    result: Stage,
    loops: list[Axis],
    plan: Plan,
    padded: Sequence[Stage | None],
    machine: Machine,
    knobs: Knobs,
) -> Axis:
    """Cut the result's `loops` into tasks, and place the sums and the copies in them."""
    *batch, rows, columns = loops
    is_inner = bool(plan.band and not plan.band.is_task)  # so it is in cache, and on one core
    width: Size = plan.blocks.width
    if _is_open(worker) and (not plan.band or (is_inner and not is_fixed(columns))):
        width = _open_width(worker, columns, plan, machine, 1 if is_inner else machine.cores)
    column_blocks, columns = result.split(columns, width)
    height: Size = plan.blocks.height
    if not is_fixed(rows) and is_fixed(column_blocks) and not plan.band:
        height = _open_height(rows, least_length(*batch, column_blocks), plan, machine)
    row_blocks, rows = result.split(rows, height)
    repeats = length(column_blocks)
    tall, wide = length(row_blocks, rows), length(column_blocks, columns)
    is_tall = tall > wide or tall > _SHORT * length(*worker.reduce_axes)
    if worker is result:
        inner = _multiply(
            worker, batch, [row_blocks, rows], [column_blocks, columns], plan, machine, knobs
        )
    else:
        *own_batch, own_rows, own_columns = worker.axes
        inner = _multiply(worker, own_batch, [own_rows], [own_columns], plan, machine, knobs)
    packed = inner.packed

    # Neighbouring tasks go to one thread, so what is largest is what is divided.
    by_rows = knobs.flag("tasks_by_rows", is_tall)
    order = [row_blocks, column_blocks] if by_rows else [column_blocks, row_blocks]
    grid = finish = inner.grid
    if worker is not result:
        finish = _finish(result, rows, columns, plan, machine)
    tasks = in_parallel(result, [*batch, *order], plan.blocks.cycles * machine.cores, machine)
    if worker is not result:
        worker.compute_at(result, finish[-1] if inner.depth is None else tasks)
        grid = [*finish, *grid[len(finish) :]] if inner.depth is None else grid
    reuse = Reuse(*grid) if plan.panels_first and not plan.transposes else None
    if inner.depth is None and not (plan.transposes or is_inner):
        _prefetch_result(result, grid[-1], machine, knobs)
    if inner.packed_rows and inner.packed_rows.is_constant:
        prefetch_panels(worker, inner.packed_rows.tensor, inner.term, machine, knobs.within("rows"))
    elif plan.streams_rows and inner.term is not None:
        source = analysis.reads(worker, factors(worker)[1 - plan.panel_operand])[0]
        worker.prefetch(source.tensor, inner.term, along=grid[0])
    if packed and packed.is_constant:
        schedule_map(packed, machine)
        prefetch_panels(worker, packed.tensor, inner.term, machine, knobs, reuse)
    elif packed and knobs.flag("packs_once", bool(plan.band and plan.band.repeats > _FEW_BANDS)):
        schedule_map(packed, machine)
    elif packed:
        packed.compute_at(*((result, tasks) if inner.depth is None else (worker, inner.depth)))
        _schedule_pack(packed, machine, knobs)
    elif knobs.flag("prefetches", False) and inner.term is not None:
        source = analysis.reads(worker, factors(worker)[plan.panel_operand])[0]
        worker.prefetch(source.tensor, inner.term, knobs.size("prefetch_rows", _PREFETCH_ROWS))

    for number, copy in enumerate(filter(None, (*padded, inner.packed_rows))):
        # Inside the task a copy stays in cache, but every block of columns makes it again.
        cost = analysis.size(copy.tensor) * blocking.COPY * (repeats - 1)
        is_outside = copy.is_constant or any(x.root is not result for x in copy.readers)
        if is_outside or knobs.flag(f"copy{number}_once", cost > plan.blocks.cycles / 50):
            schedule_map(copy, machine)
        else:
            copy.compute_at(result, tasks)
            schedule_inner_map(copy, stored_axes(copy), machine)
    return tasks


class _Inner(NamedTuple):
    """What a task's multiplication is made of."""

    packed: Stage | None  # the panels
    packed_rows: Stage | None
    depth: Axis | None  # the loop over the parts of the sum that are packed in turn
    term: Axis | None  # the innermost reduce loop
    grid: list[Axis]  # the two loops over register tiles, outermost first


def _multiply(
    stage: Stage,
    batch: list[Axis],
    rows: list[Axis],
    columns: list[Axis],
    plan: Plan,
    machine: Machine,
    knobs: Knobs,
) -> _Inner:
    """Cut the last of `rows` and of `columns` into register tiles, and pack operands for them."""
    row_operand = 1 - plan.panel_operand
    panels, tile_columns = stage.split(columns[-1], plan.tile.columns)
    walk = analysis.reads(stage, factors(stage)[row_operand])[0]
    terms = walk.outermost_first(without_units(analysis.reduce_loops(stage)))
    packed = packed_rows = depth = None
    if plan.packs:
        layout = [*batch, *columns[:-1], panels, *terms, tile_columns]
        packed = _copy(stage, plan.panel_operand, layout)
    tiles, tile_rows = stage.split(rows[-1], plan.tile.rows)
    if plan.copies_rows:
        packed_rows = _copy(stage, row_operand, [*batch, *rows[:-1], tiles, *terms, tile_rows])

    outer = grid = [panels, tiles] if plan.panels_first else [tiles, panels]
    if plan.blocks.depth and not _is_open(stage):
        parts = [terms.pop(0) for _ in terms[1:] if length(*terms[1:]) > plan.blocks.depth]
        depth, terms[0] = stage.split(terms[0], plan.blocks.depth // length(*terms[1:]))
        outer = [*parts, depth, *grid]
        if packed and packed.is_constant and plan.panels_first:  # so each is read in one stream
            outer, grid = [panels, *parts, depth, tiles], [depth, tiles]
    term = sum_in_registers(stage, outer, terms, tile_rows, tile_columns, machine, knobs)
    return _Inner(packed, packed_rows, depth, term, grid)


def _prefetch_result(result: Stage, tile: Axis, machine: Machine, knobs: Knobs) -> None:
    """Ask for a tile's place before its sum starts, so that storing it does not wait."""
    is_large = analysis.size_in_bytes(result.tensor) > machine.l2_bytes // 4
    if knobs.flag("prefetches_result", is_large):
        result.prefetch(result.tensor, tile, 0)


def _is_open(stage: Stage) -> bool:
    """Whether the size of the panels depends on run-time sizes."""
    return not is_fixed(*stage.reduce_axes, stage.axes[-1])


def _open_width(stage: Stage, columns: Axis, plan: Plan, machine: Machine, cores: int) -> Size:
    """As many columns as fit the cache, but few enough that every core gets some."""
    step = plan.tile.columns
    terms = product(axis.var.extent for axis in stage.reduce_axes)
    panel_rows = machine.l2_bytes // 2 // stage.tensor.dtype.itemsize // step
    room = Index.of(panel_rows) // maximum(terms, 1)
    share = columns.var.extent.ceildiv(step * cores)
    return as_size(maximum(minimum(minimum(room, share), blocking.MAX_WIDTH // step), 1) * step)


def _open_height(rows: Axis, other_tasks: int, plan: Plan, machine: Machine) -> Size:
    """Few enough rows that every core gets some, but enough to be worth handing over."""
    if other_tasks >= machine.cores:
        return plan.blocks.height
    strip_cycles = plan.blocks.cycles * machine.cores * plan.strip / length(rows) / other_tasks
    fewest = int(machine.handover_cycles / 2 / strip_cycles) + 1
    share = rows.var.extent.ceildiv(plan.strip * (machine.cores // other_tasks))
    return as_size(maximum(minimum(share, plan.blocks.height // plan.strip), fewest) * plan.strip)


def _finish(result: Stage, rows: Axis, columns: Axis, plan: Plan, machine: Machine) -> list[Axis]:
    """Schedule the epilogue of a task. Returns its loops, down to where the sums are needed."""
    strips, strip = result.split(rows, plan.strip)
    if plan.transposes:
        arrange(result, [strips, columns, strip])
        vectorize_inner(result, [columns, strip], machine)
        return [strips]
    panels, panel = result.split(columns, plan.tile.columns)
    order = [panels, strips] if plan.panels_first else [strips, panels]
    arrange(result, [*order, strip, panel])
    result.unroll(strip)
    result.vectorize(panel)
    return order


def _merge(stage: Stage, plan: Plan) -> list[Axis]:
    """The stage's spatial loops, of which the last two are now all rows and all columns."""
    loops = analysis.spatial_loops(stage)
    rows, columns = ([loops[place] for place in side] for side in (plan.rows, plan.columns))
    batch = [loop for loop in loops if loop not in (*rows, *columns)]
    stage.reorder(*batch, *rows, *columns)
    return [*batch, stage.fuse(*rows), stage.fuse(*columns)]


def _store_columns_last(result: Stage, plan: Plan) -> None:
    """Spare an inner tensor the transposition, by storing it the way that it is computed."""
    position, _ = result.position()
    column = analysis.spatial_loops(result)[plan.columns[-1]].var
    result.reorder_storage(
        *sorted(stored_axes(result), key=lambda a: column in position[a.var].vars)
    )
    plan.transposes, plan.strip = False, plan.tile.rows


def _copy(stage: Stage, side: int, loops: Sequence[Axis]) -> Stage | None:
    """A copy of an operand, laid out by those of `loops` that it depends on."""
    operand = factors(stage)[side]
    layout = [loop for loop in loops if loop.var in operand.vars]
    return try_repack(stage, analysis.reads(stage, operand)[0].tensor, layout)


def _schedule_pack(stage: Stage, machine: Machine, knobs: Knobs) -> None:
    """Copy in the order of the source, whose rows are the ones that are far apart."""
    sources, lengths = analysis.reads(stage), analysis.lengths(stage)
    *outer, columns = stage.axes
    # The copy of an empty tensor reads nothing.
    source = next((x for x in sources[:1] if x.stride(columns) == 1), None)
    outer = [loop for loop in outer if lengths[loop] > 1]
    if source:
        outer = source.outermost_first(outer)
    arrange(stage, [*outer, columns])
    vectorize_inner(stage, [*outer, columns], machine)
    # Each row gives only a few cache lines, too few for the processor to see a stream.
    if source and outer and knobs.flag("pack_prefetches", True):
        rows = knobs.size("prefetch_rows", _PREFETCH_ROWS)
        stage.prefetch(source.tensor, outer[-1], rows, along=outer[0])


def _is_streamed(stage: Stage, side: int, others: Sequence[Axis]) -> bool:
    """Whether an operand is best read in place if the other's axes are short.

    A constant is packed for free, but only for a tile of known height.
    """
    operand = factors(stage)[side]
    is_packed = analysis.is_constant(stage, [operand]) and is_fixed(*others)
    return not is_packed and not forms.windows(operand, stage.reducing)


def _is_better_as_dots(stage: Stage, machine: Machine) -> bool:
    """Whether the terms fill vectors better than a few columns do, merging the lanes included."""
    lanes, terms = analysis.lanes(stage, machine), without_units(stage.reduce_axes)
    for side, (columns, *others) in enumerate(own_axes(stage)):
        source = analysis.reads(stage, factors(stage)[1 - side])[0]
        is_narrow = is_fixed(columns, *terms) and length(columns) <= _NARROW
        is_along = not (others or terms[1:]) and source.stride(terms[0]) == 1
        if is_narrow and is_along and _is_streamed(stage, 1 - side, [columns]):
            rows = length(*own_axes(stage)[1 - side])
            extra = _MERGE_TERMS / length(*terms) + _TURN_TERMS / rows
            return waste(columns, lanes) > 1.1 + lanes * extra
    return False


def _is_skinny(stage: Stage, limit: int) -> bool:
    sides = enumerate(own_axes(stage))
    return any(
        length(*axes) <= limit and _is_streamed(stage, 1 - side, axes) for side, axes in sides
    )
