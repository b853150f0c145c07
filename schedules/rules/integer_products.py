"""Sums of products of small integers: the words that suit a machine."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from schedules import forms
from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.fusion import Group
from schedules.rules.operands import own_axes
from schedules.schedule import Schedule
from schedules.stage import Stage
from schedules.words import is_integer_product
from te import node
from te.errors import ScheduleError
from te.node import Op

_TEMPORARIES = {"dot_small_bytes": 2, "dot_signed_bytes": 3}  # products in 16 bits, and a constant


def pack_products(schedule: Schedule, machine: Machine) -> None:
    """Put several terms in each word, wherever the factors are small enough."""
    for stage in schedule.stages:
        for form in _forms(stage, machine) if is_integer_product(stage.body) else ():
            with suppress(ScheduleError):
                schedule.pack_terms(stage.tensor, form)
                break


def with_temporaries(groups: Sequence[Group], machine: Machine) -> Machine:
    """The machine, less the registers that it needs for want of a dot product instruction."""
    parts = (part for x in groups for stage in x.stages for part in stage.body.args)
    count = max((_TEMPORARIES.get(x.attr, 0) for x in parts if x.op is Op.CALL), default=0)
    return machine if machine.dot_product else replace(machine, registers=machine.registers - count)


def _forms(stage: Stage, machine: Machine) -> list[str]:
    """Those to try, best first."""
    indices = (index for load in node.loads(stage.body) for index in load.args[1:])
    if any(x.op is not Op.INDEX for x in indices) or analysis.length(*stage.reduce_axes) < 2:
        return []
    sides = stage.body.args[1].args
    is_reused = [bool(axes) for axes in reversed(own_axes(stage))]
    is_constant = [analysis.is_constant(stage, [side]) for side in sides]
    pairs = [] if machine.isa == "neon" else ["pairs"]
    streamed = [x for x, *kept in zip(sides, is_reused, is_constant, strict=True) if not any(kept)]
    if streamed:  # its zero point must come off in the one pass, and its terms lie side by side
        walks = analysis.reads(stage, *streamed)
        is_along = all(1 in map(walk.stride, stage.reduce_axes) for walk in walks)
        is_window = any(forms.windows(side, stage.reducing) for side in sides)
        return pairs if is_along and not is_window else []
    if machine.isa == "neon":
        return ["signed_bytes"]
    if machine.dot_product:
        return ["mixed_bytes", *pairs]
    small = ["small_bytes"] if machine.isa in ("avx2", "avx512") else []
    # Weights that are each used once keep the product waiting on memory, so they stay bytes.
    return [*small, *pairs] if all(is_reused) else [*small, "mixed_bytes", *pairs]
