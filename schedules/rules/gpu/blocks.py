"""The block of a product that one work-group computes, and each work-item's tile of it."""

import itertools
import math
from typing import NamedTuple

from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules.analysis import ceil_div
from schedules.rules.gpu.steps import group_size, limits, power_of_two_within

_TILES = (1, 2, 4, 6, 8)  # results a side for each work-item
_SMALL_TILE = 16  # results that any GPU has registers for
_ITEMS = 128  # in a group; with large tiles, only a few hundred fit in a core's registers
_LOAD = 2.0  # what an operand from local memory costs, in multiply-adds
_FETCH = 12.0  # and what it costs to put it there
_BUSY_ITEMS = 256  # with fewer, a core mostly waits for their results


class Side(NamedTuple):
    items: int
    tile: int

    @property
    def length(self) -> int:
        return self.items * self.tile


class Block(NamedTuple):
    rows: Side
    columns: Side


def choose_block(
    batch: int, height: int, width: int, result_bytes: int, machine: Machine, knobs: Knobs
) -> Block:
    size = group_size(machine)
    most = min(size, power_of_two_within(limits(machine).extents[1]), group_size(machine, height))
    usual = power_of_two_within(math.isqrt(min(size, _ITEMS)))
    down = knobs.size("group_rows", min(usual, most), most=most)
    most = min(size // down, group_size(machine, width))
    across = knobs.size("group_columns", min(max(_ITEMS // down, 1), most), most=most)

    room = max(machine.registers * machine.vector_bytes // 2 // result_bytes, _SMALL_TILE)
    blocks = [
        Block(Side(down, rows), Side(across, columns))
        for rows, columns in itertools.product((1, 2, 4, 8), repeat=2)
        if rows * columns <= room
    ]
    best = min(blocks, key=lambda block: _cycles(block, batch, height, width, machine))
    rows, columns = (
        side._replace(tile=knobs.choose(name, _TILES, side.tile))
        for name, side in zip(("tile_rows", "tile_columns"), best, strict=True)
    )
    return Block(rows, columns)


def _cycles(block: Block, batch: int, height: int, width: int, machine: Machine) -> float:
    """For one term, on the core that gets the most groups. Larger tiles load less, but overhang."""
    rows, columns = block
    groups = batch * ceil_div(height, rows.length) * ceil_div(width, columns.length)
    items = rows.items * columns.items
    each = rows.tile * columns.tile + _LOAD * (rows.tile + columns.tile)
    each += _FETCH * (rows.length + columns.length) / items
    return each * max(ceil_div(groups, machine.cores) * items, _BUSY_ITEMS)
