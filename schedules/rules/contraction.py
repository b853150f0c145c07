"""Contractions, in which both operands are used many times: matrix products and convolutions.

One operand's axes become the columns, which run in vector lanes; it is packed into panels. The
other's become the rows, whose values are broadcast. Each task takes a block of panels that fits
the second cache, and runs register tiles down its rows.
"""

from __future__ import annotations

from collections.abc import Sequence

from schedules import forms
from schedules.machine import Machine
from schedules.rules import analysis, blocking
from schedules.rules.analysis import length, stored_axes, without_units
from schedules.rules.blocking import Plan, factors
from schedules.rules.fusion import Group
from schedules.rules.maps import schedule_inner_map, schedule_map, vectorize_inner
from schedules.rules.rounding import LONGEST_PLAIN_SUM
from schedules.rules.rows import schedule_rows
from schedules.rules.steps import arrange, in_parallel, try_repack
from schedules.rules.tiles import prefetch_panels, sum_in_registers
from schedules.rules.windows import copy_padded, is_plain
from schedules.stage import Stage
from te import node
from te.expr import Axis, Size, as_size
from te.index import Index, Kind, maximum, minimum, product

_SKINNY = 4  # with so few rows or columns, the large operand is better read once, in place
_PREFETCH_ROWS = 16
_MANY_CHANNELS = 16


def try_schedule(group: Group, machine: Machine) -> bool:
    anchor = group.anchor
    if anchor is None or forms.factors(anchor.body) is None:
        return False
    if not (all(_own_axes(anchor)) and without_units(anchor.reduce_axes)):
        return False
    for variant in (*_specialize(group), group):
        assert variant.anchor is not None
        if _is_skinny(variant.anchor):
            schedule_rows(variant, machine)
        else:
            _schedule(variant.anchor, variant.result, machine)
    return True


def _specialize(group: Group) -> list[Group]:
    """Copies of a group with run-time sizes, for the sizes that need a different schedule."""
    anchor = group.anchor
    assert anchor is not None
    limits = [
        (axes[0], _SKINNY)
        for side, axes in enumerate(_own_axes(anchor))
        if len(axes) == 1 and _is_streamed(anchor, 1 - side)
    ]
    if len(terms := without_units(anchor.reduce_axes)) == 1:
        limits.append((terms[0], LONGEST_PLAIN_SUM))
    tensors = [stage.tensor for stage in (*group.members, group.result)]
    copies = (
        [anchor.schedule[copy] for copy in anchor.schedule.specialize(tensors, axis, limit)]
        for axis, limit in limits
        if axis.var.extent.terms
    )
    return [Group.of(*reversed(stages)) for stages in copies]


def _schedule(anchor: Stage, result: Stage, machine: Machine) -> None:
    schedule = anchor.schedule
    stages = list(dict.fromkeys((anchor, result)))
    for axis, (size, _) in _group_sizes(anchor).items():
        for stage in stages:
            stage.split(stage.axes[anchor.axes.index(axis)], size)
    copies = [
        copy_padded(anchor, operand, _channel(anchor, operand))
        for operand in forms.factors(anchor.body) or ()
        if forms.windows(operand, anchor.reducing) and not is_plain(operand)
    ]

    plan = blocking.plan(anchor, result, machine)
    if plan.transposes and not result.is_output and not result.variant_of:
        _store_columns_last(result, plan)
    merged = {stage: _merge(stage, plan) for stage in stages}
    worker = anchor
    if anchor is not result or plan.transposes:
        worker = schedule[schedule.cache_write(anchor.tensor, layout=merged[anchor])]
        if anchor is not result:
            anchor.compute_inline()
    tasks, repeats = _tile(worker, result, merged[result], plan, copies, machine)

    for copy in filter(None, copies):
        # Inside the task a copy stays in cache, but every block of columns makes it again.
        cost = analysis.size(copy.tensor) * blocking.COPY * (repeats - 1)
        if copy.is_constant or cost > plan.blocks.cycles / 50:
            schedule_map(copy, machine)
        else:
            copy.compute_at(result, tasks)
            schedule_inner_map(copy, stored_axes(copy), machine)


def _channel(stage: Stage, operand: node.Node) -> Axis | None:
    """A reduce loop long enough that reading along it, not along the taps, repays a transposition."""
    taps = [window.tap for window in forms.windows(operand, stage.reducing)]
    loops = [
        loop for loop in stage.reduce_axes if loop.var in operand.vars and loop.var not in taps
    ]
    return next((loop for loop in loops if length(loop) >= _MANY_CHANNELS), None)


def _tile(
    worker: Stage,
    result: Stage,
    loops: list[Axis],
    plan: Plan,
    copies: list[Stage | None],
    machine: Machine,
) -> tuple[Axis, int]:
    """Returns the loop over tasks, and how many of them share each row."""
    *batch, rows, columns = loops
    tile, blocks = plan.tile, plan.blocks
    row_blocks, rows = result.split(rows, blocks.height)
    width = _open_width(worker, columns, plan, machine) if _is_open(worker) else blocks.width
    column_blocks, columns = result.split(columns, width)
    panels, tile_columns = worker.split(
        columns if worker is result else worker.axes[-1], tile.columns
    )
    own_batch = batch if worker is result else list(worker.axes[:-2])
    own_rows = [row_blocks, rows] if worker is result else [worker.axes[-2]]

    panel_operand, row_operand = (
        factors(worker)[side] for side in (plan.panel_operand, 1 - plan.panel_operand)
    )
    walk = analysis.reads(worker, row_operand)[0]
    terms = sorted(
        without_units(analysis.reduce_loops(worker)), key=lambda loop: -walk.stride(loop)
    )
    packed = None
    if plan.packs:
        layout = [*own_batch, *[column_blocks] * (worker is result), panels, *terms, tile_columns]
        packed = _copy(worker, panel_operand, layout)
    tiles, tile_rows = worker.split(own_rows[-1], tile.rows)
    packed_rows = None
    if plan.copies_rows:
        row_operand = factors(worker)[1 - plan.panel_operand]
        layout = [*own_batch, *own_rows[:-1], tiles, *terms, tile_rows]
        copies.append(packed_rows := _copy(worker, row_operand, layout))

    depths = []
    if blocks.depth and not _is_open(worker):
        depth, terms[0] = worker.split(terms[0], max(blocks.depth // length(*terms[1:]), 1))
        depths = [depth]
    inner = [panels, tiles] if plan.panels_first else [tiles, panels]
    innermost = sum_in_registers(worker, [*depths, *inner], terms, tile_rows, tile_columns)

    # Neighbouring tasks go to one thread, so the larger operand is the one that is divided.
    by_rows = bool(packed and packed.is_constant) and length(row_blocks, rows) > length(
        column_blocks, columns
    )
    order = [row_blocks, column_blocks] if by_rows else [column_blocks, row_blocks]
    repeats = length(column_blocks)
    place = None if worker is result else _finish(result, rows, columns, plan, machine)
    tasks = in_parallel(result, [*batch, *order], blocks.cycles * machine.cores)
    if place is not None:
        worker.compute_at(result, tasks if depths else place)
    if packed_rows and not plan.panels_first:
        prefetch_panels(worker, packed_rows.tensor, innermost, machine)
    if packed and packed.is_constant:
        schedule_map(packed, machine)
        prefetch_panels(worker, packed.tensor, innermost, machine)
    elif packed:
        packed.compute_at(*((worker, depths[0]) if depths else (result, tasks)))
        _schedule_pack(packed, machine)
    return tasks, repeats


def _is_open(stage: Stage) -> bool:
    """Whether the size of the panels depends on run-time sizes."""
    return any(loop.var.extent.terms for loop in (*stage.reduce_axes, stage.axes[-1]))


def _open_width(stage: Stage, columns: Axis, plan: Plan, machine: Machine) -> Size:
    """As many columns as fit the cache, but few enough that every core gets some."""
    step = plan.tile.columns
    terms = product(axis.var.extent for axis in stage.reduce_axes)
    room = Index.of(machine.l2_bytes // 2 // stage.tensor.dtype.itemsize // step) // maximum(
        terms, 1
    )
    share = columns.var.extent.ceildiv(step * machine.cores)
    return as_size(maximum(minimum(minimum(room, share), blocking.MAX_WIDTH // step), 1) * step)


def _finish(result: Stage, rows: Axis, columns: Axis, plan: Plan, machine: Machine) -> Axis:
    """Schedule the epilogue of a task. Returns the loop at which the sums are needed."""
    strips, strip = result.split(rows, plan.strip)
    if plan.transposes:
        arrange(result, [strips, columns, strip])
        vectorize_inner(result, [columns, strip], machine)
        return strips
    panels, panel = result.split(columns, plan.tile.columns)
    order = [panels, strips] if plan.panels_first else [strips, panels]
    arrange(result, [*order, strip, panel])
    result.unroll(strip)
    result.vectorize(panel)
    return order[-1]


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


def _copy(stage: Stage, operand: node.Node, loops: Sequence[Axis]) -> Stage | None:
    """A copy of an operand, laid out by those of `loops` that it depends on."""
    layout = [loop for loop in loops if loop.var in operand.vars]
    return try_repack(stage, analysis.reads(stage, operand)[0].tensor, layout)


def _schedule_pack(stage: Stage, machine: Machine) -> None:
    """Copy in the order of the source, whose rows are the ones that are far apart."""
    source, lengths = analysis.reads(stage)[0], analysis.lengths(stage)
    *outer, columns = stage.axes
    outer = [loop for loop in outer if lengths[loop] > 1]
    if source.stride(columns) == 1:
        outer.sort(key=lambda loop: -source.stride(loop))
    arrange(stage, [*outer, columns])
    vectorize_inner(stage, [*outer, columns], machine)
    if source.stride(columns) == 1 and outer:
        # Each row gives only a few cache lines, too few for the processor to see a stream.
        stage.prefetch(source.tensor, outer[-1], _PREFETCH_ROWS, along=outer[0])


def _own_axes(stage: Stage) -> list[list[Axis]]:
    """For each operand, the axes along which the other stays the same, at least within a group."""
    a, b = factors(stage)
    grouped = _group_sizes(stage)
    return [
        [
            x
            for x in stage.axes
            if x.var in mine.vars
            and (x.var not in theirs.vars or grouped.get(x, (0, None))[1] is theirs)
        ]
        for mine, theirs in ((a, b), (b, a))
    ]


def _group_sizes(stage: Stage) -> dict[Axis, tuple[int, node.Node]]:
    """The axes that one operand uses only as `axis // size`, as in a grouped convolution."""
    found = {}
    operands = factors(stage)
    for operand, other in (operands, operands[::-1]):
        indices = [x.attr for x in node.walk(operand) if isinstance(x.attr, Index)]
        for axis in stage.axes:
            atoms = {atom for index in indices for atom, _ in index.terms if axis.var in atom.vars}
            atom = atoms.pop() if len(atoms) == 1 else None
            if atom and atom.kind is Kind.DIV and atom.args[0] is axis.var.index:
                size = atom.args[1].value
                if (
                    size
                    and (axis.var.extent % size).value == 0
                    and axis.var in other.vars
                    and axis not in found
                ):
                    found[axis] = size, operand
    return found


def _is_streamed(stage: Stage, side: int) -> bool:
    """Whether an operand would be read just once, and could not be packed beforehand."""
    operand = factors(stage)[side]
    return not forms.windows(operand, stage.reducing) and not analysis.is_constant(stage, [operand])


def _is_skinny(stage: Stage) -> bool:
    sizes = [length(*axes) for axes in _own_axes(stage)]
    return any(sizes[side] <= _SKINNY and _is_streamed(stage, 1 - side) for side in (0, 1))
