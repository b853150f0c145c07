"""Sliding windows run backwards, as in a transposed convolution.

Input `i`, through tap `t`, lands on output `i * stride + t * dilation - before`. With a stride,
only some of the taps reach any one output. Outputs that the same taps reach form a phase, and
each phase is an ordinary window of stride 1. So the phases are summed apart and then interleaved,
and no work is spent on taps that miss.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from te import functions, reduction
from te.expr import Expr, as_size, from_index
from te.index import ONE, Index, Var
from te.ops.common import result
from te.ops.layouts import CHANNELS_LAST


class Landing(NamedTuple):
    """Where the taps of one spatial axis land, in an output of `size` cells."""

    letter: str
    size: Index
    taps: Index
    stride: int
    dilation: int
    before: Index


class Phases:
    """One spatial axis: `place` of `phase` sums, over `step`, input `source` through `tap`."""

    def __init__(self, landing: Landing):
        letter, size, taps, stride, dilation, before = landing
        gap = math.gcd(stride, dilation)  # only every so many outputs are reached at all
        count, skip = stride // gap, dilation // gap
        first = (before - (count - 1) * dilation).ceildiv(stride)
        steps = taps.ceildiv(count)
        self.phase = Var(f"phase_{letter}", count)
        self.place = Var(letter, (before + size - 1) // stride + 1 - first)
        self.step = reduction.reduce_axis(as_size(steps), f"k{letter}")
        back = steps - 1 - self.step.var.index  # so that the input is read forwards
        self.tap = back * count + self.phase.index
        self.source = self.place.index + first - back * skip
        # Otherwise some phases have a step whose tap is past the last.
        self.is_even = (taps % count).value == 0

        self.output = Var(letter, size)
        unpadded = self.output.index + before
        self.is_reached: Expr = from_index(unpadded % gap) < 1
        self.output_phase = unpadded // gap * pow(skip, -1, count) % count
        # Without dilation the phase is just the remainder, which the division drops anyway.
        start = unpadded if dilation == 1 else unpadded - self.output_phase * dilation
        self.output_place = start // stride - first


def interleave(
    name: str, batch: Var, channel: Var, axes: Sequence[Phases], total: Expr, layout: str
) -> Expr:
    """The output at each axis's `output`, given the `total` at its `phase` and `place`."""
    phases = {a.phase: a.output_phase for a in axes if a.phase.extent is not ONE}
    places = {a.place: a.output_place for a in axes}
    channels = {channel: channel.index}
    parts = (places, phases, channels) if layout in CHANNELS_LAST else (channels, phases, places)
    at = {batch: batch.index} | parts[0] | parts[1] | parts[2]
    sums = result(f"{name}_phases", list(at), total)
    reached = functions.all(*(a.is_reached for a in axes))
    zero = functions.const(0, sums.dtype)
    return functions.if_then_else(reached, sums[*map(from_index, at.values())], zero)
