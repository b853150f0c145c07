"""The register tile of a contraction: a few rows by a few vectors, summed over the reduce loops."""

from collections.abc import Sequence
from typing import NamedTuple

from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules.analysis import ceil_div, estimate, is_fixed, lanes, length, size_in_bytes
from schedules.rules.rounding import limit_rounding
from schedules.rules.steps import arrange
from schedules.stage import Stage
from te import dtypes
from te.expr import Axis
from te.tensor import Tensor

_LATENCY = 4  # cycles of a multiply-add; two start in each cycle, and so do two loads
_MAX_ROWS = 8  # rows a power of two apart share a set of the first cache, which has no more ways
_EASY_ROWS = 6  # leave some of those ways to the panel
_MAX_VECTORS = 4
_LONG_SUM = 32  # terms, from which it pays to take two in each turn of the loop
_PREFETCH_BYTES = 2560


class Tile(NamedTuple):
    rows: int
    columns: int
    cycles: float  # for one term of every result


class Reuse(NamedTuple):
    """A loop over panels, and inside it the loop over the tiles that read each."""

    panels: Axis
    tiles: Axis


def choose_tile(
    rows: int, columns: int, lanes: int, machine: Machine, knobs: Knobs | None = None
) -> Tile:
    """The tile that covers `rows` × `columns` soonest, counting the smaller ones at the edges."""
    knobs = knobs or Knobs()
    spare = 1 if machine.has_fma else 2  # for the row's value, and a product
    vectors = ceil_div(columns, lanes)

    def cover(height: int, width: int) -> float:
        return sum(
            down * across * _step_cycles(r, v)
            for down, r in ((rows // height, height), (1, rows % height))
            for across, v in ((vectors // width, width), (1, vectors % width))
            if r and v
        )

    def heights(width: int, most: int = _MAX_ROWS) -> range:
        # A lone row needs no registers for the panel, whose vectors are used once each.
        return range(1, max(min((machine.registers - width - spare) // width, most, rows), 1) + 1)

    def best_height(width: int) -> int:
        return min(heights(width), key=lambda height: cover(height, width))

    widths = range(1, min(machine.registers // 2, vectors) + 1)
    usual = min(widths[:_MAX_VECTORS], key=lambda width: cover(best_height(width), width))
    width = knobs.choose("tile_vectors", widths, usual)
    height = knobs.choose("tile_rows", heights(width, machine.registers), best_height(width))
    return Tile(height, width * lanes, cover(height, width))


def _step_cycles(rows: int, vectors: int) -> float:
    busy = max(rows * vectors / 2, (rows + vectors) / 2, _LATENCY + 0.5)
    busy += 0.3 * (rows * vectors < 3 * _LATENCY)  # it has no slack for a load that is late
    # Among tiles that keep the multipliers busy, the one that loads least from the panel wins.
    return busy + 0.15 * vectors + 0.03 * rows + 0.1 * max(rows - _EASY_ROWS, 0)


def sum_in_registers(
    stage: Stage,
    outer: Sequence[Axis],
    terms: Sequence[Axis],
    rows: Axis,
    columns: Axis,
    machine: Machine,
    knobs: Knobs,
) -> Axis | None:
    """Inside `outer`, run the reduce loops `terms` around an unrolled and vectorized tile.

    Returns the innermost reduce loop. Short ones stay rolled by default: unrolled, neighbouring
    taps would share loaded values, and hold them in registers that the tile needs.
    """
    levels = limit_rounding(stage, terms, [loop for loop in outer if loop.var in stage.reducing])
    vectors = ceil_div(length(columns), lanes(stage, machine))
    # With fewer to spare, the compiler spills when it interleaves two steps.
    has_room = (length(rows) + 1) * vectors + 2 <= machine.registers and machine.has_vectors
    is_long = is_fixed(*terms) and length(*terms[-1:]) >= _LONG_SUM
    # An odd term would put a condition into every turn.
    is_even = all(length(*x) % 2 == 0 for x in (stage.reduce_axes, terms[-1:], levels[-1:]))
    usual = 2 if has_room and is_long and is_even and dtypes.is_float(stage.tensor.dtype) else 1
    steps = list[Axis]()
    if levels and (count := knobs.choose("unrolled_terms", (1, 2, 4), usual)) > 1:
        levels[-1], *steps = stage.split(levels[-1], count)
        stage.unroll(*steps)
    arrange(stage, [*outer, *levels, *steps, rows, columns])
    stage.unroll(rows)
    stage.vectorize(columns)
    return levels[-1] if levels else None


def prefetch_panels(
    stage: Stage,
    panels: Tensor,
    loop: Axis | None,
    machine: Machine,
    knobs: Knobs,
    reuse: Reuse | None = None,
) -> None:
    """Fetch ahead the panels that are too large to stay in the second cache between calls.

    Where several tiles read a panel in turn, they share the fetching of the next one.
    """
    if loop is None or not knobs.flag("prefetches", size_in_bytes(panels) > machine.l2_bytes):
        return
    is_shared = reuse and is_fixed(reuse.tiles) and length(reuse.tiles) > 1
    if reuse and is_shared and knobs.flag("prefetches_next_panel", True):
        stage.prefetch(panels, loop, along=reuse.panels)
    else:
        step = estimate(panels.dims[-1]) * panels.dtype.itemsize
        stage.prefetch(panels, loop, max(knobs.size("prefetch_bytes", _PREFETCH_BYTES) // step, 1))
