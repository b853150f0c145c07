"""Keeping float sums accurate, and their order the same on any number of cores."""

import math
from collections.abc import Sequence
from dataclasses import replace

from schedules.loops import LoopKind
from schedules.machine import Machine
from schedules.rules.analysis import even_factor, is_fixed, reduce_loops
from schedules.stage import Stage
from te.dtypes import FLOAT32
from te.expr import Axis

# A float32 sum is off by at most 2**-24 of its summed magnitudes for each addition in its longest
# chain. To stay within 1e-5 the chains of all levels may add up to 167, and merging lanes takes 6.
MOST_ADDITIONS = 160
_INNER_CHAIN = 128
LONGEST_PLAIN_SUM = _INNER_CHAIN * (MOST_ADDITIONS - _INNER_CHAIN)  # needs no level in float64


def with_nominal_cores(machine: Machine) -> Machine:
    """The machine on which to make any choice that changes the order of a sum."""
    return replace(machine, cores=2)


def limit_rounding(stage: Stage, loops: Sequence[Axis], outer: Sequence[Axis] = ()) -> list[Axis]:
    """Sum in levels of short chains. Returns the reduce `loops` with any splits that this takes.

    `outer` are reduce loops further out, which make one more level.
    """
    pending, placed, allowance = list(loops), list[Axis](), MOST_ADDITIONS
    if not stage.body.attr.reducer.is_float_sum:
        return pending
    for longest in (_INNER_CHAIN, MOST_ADDITIONS):
        limit = min(longest, allowance)
        if _most(pending) <= (limit if outer else allowance):
            break
        pending, level = _take_level(stage, pending, limit)
        stage.subtotal(pending[-1])
        placed = level + placed
        allowance -= _most(level)
        if pending[1:] and not is_fixed(pending[-1]) and not outer:
            break  # its rows may be short, and would each pay for a level that they do not need
    can_widen = _is_float32_sum(stage)
    if can_widen and _most(pending) > allowance:
        stage.subtotal(pending[-1], wide=True)
    elif outer:
        stage.subtotal(outer[-1], wide=can_widen and _most(pending) + _most(outer) > allowance)
    return pending + placed


def limit_merged_rounding(partials: Stage, merge: Stage) -> None:
    """Merge partial sums in float64, if the chains of the two stages are too long together."""
    if _is_float32_sum(merge) and _chain(partials) + _chain(merge) > MOST_ADDITIONS:
        merge.subtotal(_serial_terms(merge)[-1], wide=True)


def _take_level(stage: Stage, loops: Sequence[Axis], limit: int) -> tuple[list[Axis], list[Axis]]:
    """Cut `loops` into outer ones, and inner ones of at most `limit` iterations in all."""
    outer, inner = list(loops), list[Axis]()
    while _most([outer[-1], *inner]) <= limit:
        inner.insert(0, outer.pop())
    if (room := limit // _most(inner)) > 1:
        outer[-1], part = stage.split(outer[-1], even_factor(_most(outer[-1:]), room))
        inner.insert(0, part)
    return outer, inner


def _chain(stage: Stage) -> int:
    """The most additions in float32 that a term goes through in its lane."""
    levels = [1]
    for loop in reversed(_serial_terms(stage)):
        if stage.subtotals.get(loop.var):
            break
        if loop.var in stage.subtotals:
            levels.append(1)
        levels[-1] *= _most([loop])
    return sum(levels)


def _serial_terms(stage: Stage) -> list[Axis]:
    return [x for x in reduce_loops(stage) if stage.kinds.get(x.var) is not LoopKind.VECTORIZED]


def _is_float32_sum(stage: Stage) -> bool:
    reducer = stage.body.attr.reducer
    return bool(reducer.is_float_sum and reducer.dtypes == (FLOAT32,))


def _most(loops: Sequence[Axis]) -> int:
    return math.prod(loop.var.extent.hi for loop in loops)
