"""The inner loops of a reduction that reads its main operand once: sums, maxima, matrix × vector.

The vector runs the way that the operand lies in memory: along a reduce axis (rows), or along a
spatial one (columns).
"""

from collections.abc import Sequence
from dataclasses import dataclass

from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import Walk, even_factor, is_fixed, length, without_units
from schedules.rules.maps import MAX_TRANSPOSED_TILE, NEARBY, schedule_inner_map
from schedules.rules.rounding import limit_rounding
from schedules.rules.steps import arrange, merge_contiguous
from schedules.stage import Stage
from te import node
from te.expr import Axis

ROWS = 4  # read together, so that they share the loads of the other operand
_ACCUMULATORS = 4  # enough to hide the latency of a chain of additions
_STREAMS = 8  # rows of a wide matrix that are read side by side, which prefetchers can follow
_TALL = 256  # terms
_UNROLLED_TERMS = 16
_MAX_COLUMN_VECTORS = 8


@dataclass
class _Nest:
    """The loops of a reduction, by the part that they play."""

    outer: list[Axis]
    terms: list[Axis]  # the reduce loops, in the order of the main operand's memory
    # The main operand is the same all along these two. The tile is unrolled, so that it is loaded
    # once. A loop of unknown length comes back to it `again`, and finds it in the first cache.
    tile: list[Axis]
    again: list[Axis]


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
    is_long = length(*loops) > min(2 * analysis.lanes(stage, machine), _UNROLLED_TERMS)
    if not across or (is_long and main.stride(inner) < min(across)):
        return inner
    # A few columns fill no vector, and shuffles take them apart.
    is_narrow = 0 < main.stride(inner) <= min(NEARBY, analysis.lanes(stage, machine) // 2)
    is_alone = not any(walk.uses(inner) for walk in walks[1:])
    if is_narrow and is_alone and is_fixed(inner) and length(inner) >= _TALL:
        return inner
    return None


def reduces_blocks(stage: Stage) -> bool:
    """Whether each result has a run of neighbours to itself, so that its window is just a row."""
    walks, terms = analysis.reads(stage), without_units(analysis.reduce_loops(stage))
    if len(walks) != 1 or len(terms) != 1 or walks[0].stride(terms[0]) != 1:
        return False
    spatial = without_units(analysis.spatial_loops(stage))
    return all(walks[0].stride(loop) >= length(*terms) for loop in spatial)


def schedule_inner_reduction(
    stage: Stage, loops: Sequence[Axis], machine: Machine, knobs: Knobs
) -> None:
    """Schedule the reduce loops together with the spatial `loops`, which are the innermost."""
    if not without_units(analysis.reduce_loops(stage)):  # one term, as in an outer product
        schedule_inner_map(stage, loops, machine)
        # Further out, its loop would have the whole result cleared in a pass of its own.
        arrange(stage, [*analysis.reduce_loops(stage), *analysis.spatial_loops(stage)[-1:]])
        return
    lengths = analysis.lengths(stage)
    is_rows = row_loop(stage, machine) is not None
    walks = analysis.reads(stage)
    main = walks[0] if walks else analysis.write(stage)
    terms = main.outermost_first(without_units(analysis.reduce_loops(stage)))
    terms = merge_contiguous(stage, terms, [*walks, *analysis.counters(stage)], ())
    nest = _Nest([loop for loop in loops if lengths[loop] > 1], terms, tile=[], again=[])

    if reusing := [loop for loop in nest.outer if not main.uses(loop)]:
        _reuse_along(stage, nest, reusing[-1], lengths[reusing[-1]], machine, knobs)
    along = min(filter(main.uses, reversed(nest.outer)), key=main.stride, default=None)
    if is_rows:
        _along_rows(stage, nest, along, machine, knobs)
    elif along is not None:
        _along_columns(stage, nest, along, lengths[along], main.stride(along), machine, knobs)
    else:
        arrange(stage, [*nest.outer, *nest.again, *limit_rounding(stage, terms), *nest.tile])
    for loop in nest.tile:
        stage.unroll(loop)


def _reuse_along(
    stage: Stage, nest: _Nest, loop: Axis, extent: int, machine: Machine, knobs: Knobs
) -> None:
    nest.outer.remove(loop)
    if is_fixed(loop):
        usual = even_factor(extent, machine.registers // 3 + 1)
        steps = range(1, min(extent, machine.registers * 3 // 4) + 1)
        blocks, inner = stage.split(loop, knobs.choose("tile_columns", steps, usual))
        nest.outer.insert(0, blocks)
        nest.tile.append(inner)
    else:
        nest.again.append(loop)


def _along_rows(
    stage: Stage, nest: _Nest, rows: Axis | None, machine: Machine, knobs: Knobs
) -> None:
    main, *others = analysis.reads(stage) or [analysis.write(stage)]
    *outer_terms, term = nest.terms
    shared = [walk for walk in others if walk.uses(term) and (rows is None or not walk.uses(rows))]
    for walk in shared:
        if walk.stride(term) > 1 and main.stride(term) == 1:
            _lay_along(stage, walk, machine)
    if shared and rows is not None:
        spare = _spare_registers(nest, machine)
        count = knobs.choose("tile_rows", range(1, min(spare, 2 * ROWS) + 1), min(ROWS, spare))
        nest.outer[nest.outer.index(rows)], inner = stage.split(rows, count)
        nest.tile.insert(0, inner)

    lanes = analysis.lanes(stage, machine)
    wanted = _ACCUMULATORS * (2 if shared else 1)
    vectors = min(max(wanted // length(*nest.tile), 1), _ACCUMULATORS)
    while vectors > 1 and vectors * lanes * 2 > length(term):  # merging them has a cost too
        vectors //= 2
    if outer_terms and not is_fixed(term):  # the pieces of a row are often short
        vectors = min(vectors, 2)
    vectors = knobs.size(
        "tile_vectors", vectors, most=max(vectors, _spare_registers(nest, machine))
    )
    steps, vector = stage.split(term, vectors * lanes)
    levels = limit_rounding(stage, [*outer_terms, steps])
    arrange(stage, [*nest.outer, *nest.again, *levels, *nest.tile, vector])
    stage.vectorize(vector)


def _along_columns(
    stage: Stage, nest: _Nest, along: Axis, width: int, stride: int, machine: Machine, knobs: Knobs
) -> None:
    lanes, is_near = analysis.lanes(stage, machine), stride <= NEARBY
    vectors = min(_spare_registers(nest, machine), _MAX_COLUMN_VECTORS) if is_near else 1
    if not is_near:  # its lanes are gathered or transposed
        lanes = min(lanes, MAX_TRANSPOSED_TILE)
    elif stride > 1 and not nest.tile:  # shuffles take the time, and much code
        vectors = min(vectors, _ACCUMULATORS // 2)
    vectors //= len(stage.outputs)
    if not is_fixed(along):
        vectors //= 2  # an edge of unknown width takes code for each vector
    strip = knobs.choose("tile_vectors", range(1, vectors + 1), max(vectors, 1)) * lanes
    # A task's width depends on the cores, so the order of the terms goes by the whole axis.
    is_wide = is_near and length(analysis.axis_of(stage, along)) > strip
    factor = even_factor(width, strip, lanes) if is_fixed(along) else strip
    strips, vector = stage.split(along, factor)
    nest.outer.remove(along)

    # The terms `before` run outside the loop over strips, and those `within` run inside it.
    before, terms = list[Axis](), nest.terms
    if is_fixed(*terms) and length(*terms) <= _UNROLLED_TERMS and not nest.again:
        within = terms
        for loop in terms:
            stage.unroll(loop)
    elif is_wide and terms:
        # Going all the way down each narrow strip would jump from page to page.
        streams = stage.split(terms[-1], knobs.size("streams", _STREAMS * (2 if nest.tile else 1)))
        *before, last = limit_rounding(stage, [*terms[:-1], *streams])
        within = [last]
    else:
        within = limit_rounding(stage, terms)
    arrange(stage, [*nest.outer, *before, *nest.again, strips, *within, *nest.tile, vector])
    stage.vectorize(vector)


def _spare_registers(nest: _Nest, machine: Machine) -> int:
    """How many accumulators each step of the tile can have."""
    return max(machine.registers * 3 // 4 // length(*nest.tile), 1)


def _lay_along(stage: Stage, walk: Walk, machine: Machine) -> None:
    """Copy a small operand so that it is contiguous along the rows, if it is read plainly."""
    schedule, tensor = stage.schedule, walk.tensor
    loads = [load for load in node.loads(stage.body) if load.attr is tensor]
    is_whole = not any(producer.place for producer in schedule.producers([tensor]))
    if len(loads) == 1 and not walk.indirect and tensor.ndim == 2 and is_whole:
        copy = schedule[schedule.cache_read(tensor, readers=stage)]
        copy.reorder_storage(*(copy.axes[dim] for dim in reversed(schedule.storage_order(tensor))))
        schedule_inner_map(copy, analysis.stored_axes(copy), machine)  # too small for threads
