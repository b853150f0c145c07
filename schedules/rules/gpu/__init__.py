"""The default schedule for GPUs.

Neighbouring work-items read neighbouring addresses, what a group reuses is staged in local memory,
and what a work-item reuses stays in its registers.
"""

from __future__ import annotations

from dataclasses import replace

from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules.fusion import Group
from schedules.rules.gpu import contraction
from schedules.rules.gpu.maps import schedule_map
from schedules.rules.gpu.reductions import schedule_reductions
from schedules.rules.gpu.steps import group_size, limits

_WAVE = 32  # work-items that run in step


def with_group_size(machine: Machine, knobs: Knobs) -> Machine:
    """The device, as if a work-group could have no more items than the knob says."""
    usual = group_size(machine)
    items = knobs.size("group_items", usual, least=min(usual, _WAVE), most=usual, steps=3)
    return replace(machine, groups=replace(limits(machine), items=items))


def schedule_group(group: Group, machine: Machine, knobs: Knobs) -> None:
    if contraction.try_schedule(group, machine, knobs):
        return
    if group.members or group.result.is_reduction:
        schedule_reductions(group, machine)
    else:
        schedule_map(group.result, machine)
