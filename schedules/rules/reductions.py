"""The inner loops of a reduction that reads its main operand once: sums, maxima, matrix × vector.

The vector runs the way that the operand lies in memory: along a reduce axis (rows), or along a
spatial one (columns).
"""

from __future__ import annotations

from collections.abc import Sequence

from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import Walk, even_factor, length, without_units
from schedules.rules.maps import NEARBY, schedule_map
from schedules.rules.steps import arrange, limit_rounding, merge_contiguous
from schedules.stage import Stage
from te import node
from te.expr import Axis

ROWS = 4  # read together, so that they share the loads of the other operand
_ACCUMULATORS = 4  # enough to hide the latency of a chain of additions
_STREAMS = 8  # rows of a wide matrix that are read side by side, which prefetchers can follow
_UNROLLED_TERMS = 16


def row_loop(stage: Stage, machine: Machine) -> Axis | None:
    """The reduce loop to vectorize, or None if a spatial one is better."""
    walks, loops = analysis.reads(stage), without_units(analysis.reduce_loops(stage))
    spatial = without_units(analysis.spatial_loops(stage))
    if not loops:
        return None
    if not walks:
        return None if spatial else loops[-1]
    main = walks[0]
    inner = min(reversed(loops), key=lambda loop: main.stride(loop) or analysis.IRREGULAR)
    across = [main.stride(loop) for loop in spatial if main.uses(loop)]
    is_long = length(*loops) > 2 * analysis.lanes(stage, machine)
    if not across or (is_long and main.stride(inner) < min(across)):
        return inner
    return None


def schedule_inner_reduction(stage: Stage, loops: Sequence[Axis], machine: Machine) -> None:
    """Schedule the reduce loops together with the spatial `loops`, which are the innermost."""
    lengths = analysis.lengths(stage)
    loops = [loop for loop in loops if lengths[loop] > 1]
    is_rows = row_loop(stage, machine) is not None
    walks = analysis.reads(stage)
    main = walks[0] if walks else analysis.write(stage)
    terms = sorted(without_units(analysis.reduce_loops(stage)), key=lambda loop: -main.stride(loop))
    terms = merge_contiguous(stage, terms, walks, {*analysis.computed_with(stage)})
    # A loop that the main operand does not use is unrolled, so that it is loaded only once.
    reusing = [loop for loop in loops if not main.uses(loop)][-1:] if walks else []
    outer = [loop for loop in loops if loop not in reusing]
    tile: list[Axis] = []
    # If its length is not known it stays a loop, which finds the operand in the first cache.
    again = [loop for loop in reusing if loop.var.extent.terms]
    for loop in (loop for loop in reusing if loop not in again):
        blocks, inner = stage.split(loop, even_factor(lengths[loop], machine.registers // 3 + 1))
        outer, tile = [blocks, *outer], [inner]
    moving = [loop for loop in outer if main.uses(loop)]
    along = min(reversed(moving), key=main.stride) if moving else None
    if is_rows:
        _along_rows(stage, outer, along, terms, again, tile, machine)
    elif along is not None:
        _along_columns(stage, outer, along, lengths[along], terms, again, tile, main, machine)
    else:
        arrange(stage, [*outer, *again, *limit_rounding(stage, terms), *tile])
    for loop in tile:
        stage.unroll(loop)


def _along_rows(
    stage: Stage,
    outer: list[Axis],
    rows: Axis | None,
    terms: list[Axis],
    again: list[Axis],
    tile: list[Axis],
    machine: Machine,
) -> None:
    main, *others = analysis.reads(stage) or [analysis.write(stage)]
    shared = [w for w in others if w.uses(terms[-1]) and (rows is None or not w.uses(rows))]
    for walk in shared:
        if walk.stride(terms[-1]) > 1 and main.stride(terms[-1]) == 1:
            _lay_along(stage, walk, terms, machine)
    if shared and rows is not None:
        count = min(ROWS, machine.registers * 3 // 4 // length(*tile))
        outer[outer.index(rows)], inner = stage.split(rows, count)
        tile.insert(0, inner)
    lanes = analysis.lanes(stage, machine)
    wanted = _ACCUMULATORS * (2 if shared else 1)
    vectors = min(max(wanted // length(*tile), 1), _ACCUMULATORS)
    while vectors > 1 and vectors * lanes * 2 > length(terms[-1]):  # merging them has a cost too
        vectors //= 2
    steps, vector = stage.split(terms[-1], vectors * lanes)
    arrange(stage, [*outer, *again, *limit_rounding(stage, [*terms[:-1], steps]), *tile, vector])
    stage.vectorize(vector)


def _along_columns(
    stage: Stage,
    outer: list[Axis],
    along: Axis,
    width: int,
    terms: list[Axis],
    again: list[Axis],
    tile: list[Axis],
    main: Walk,
    machine: Machine,
) -> None:
    lanes = analysis.lanes(stage, machine)
    is_near = main.stride(along) <= NEARBY
    vectors = max(min(machine.registers * 3 // 4 // length(*tile), 8), 1) if is_near else 1
    # An edge of unknown width takes code for each vector.
    vectors = max(vectors // len(stage.outputs) // (2 if along.var.extent.terms else 1), 1)
    tiles, vector = stage.split(
        along,
        vectors * lanes if along.var.extent.terms else even_factor(width, vectors * lanes, lanes),
    )
    outer.remove(along)
    is_short = all(loop.var.extent.value for loop in terms) and length(*terms) <= _UNROLLED_TERMS
    inner: list[Axis] = []
    if is_short and not again:
        terms, inner = [], terms
    elif width > length(vector) and is_near:
        # Going all the way down each narrow strip would jump from page to page.
        terms[-1], streams = stage.split(terms[-1], _STREAMS * (2 if tile else 1))
        inner = [streams]
    levels = limit_rounding(stage, [*terms, *inner])
    cut = len(levels) - len(inner) if inner else 0
    arrange(stage, [*outer, *levels[:cut], *again, tiles, *levels[cut:], *tile, vector])
    for loop in inner if not terms else ():
        stage.unroll(loop)
    stage.vectorize(vector)


def _lay_along(stage: Stage, walk: Walk, terms: Sequence[Axis], machine: Machine) -> None:
    """Copy a small operand so that it is contiguous along the rows, if it is read plainly."""
    loads = [load for load in node.loads(stage.body) if load.attr is walk.tensor]
    if len(loads) == 1 and not walk.indirect and walk.tensor.ndim == 2:
        copy = stage.schedule[stage.schedule.cache_read(walk.tensor, readers=stage)]
        if copy.place is None:
            copy.reorder_storage(
                *reversed([copy.axes[d] for d in stage.schedule.storage_order(walk.tensor)])
            )
            schedule_map(copy, machine)
