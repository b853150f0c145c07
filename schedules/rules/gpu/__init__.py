"""The default schedule for GPUs.

Neighbouring work-items read neighbouring addresses, what a group reuses is staged in local memory,
and what a work-item reuses stays in its registers.
"""

from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules.fusion import Group
from schedules.rules.gpu import contraction
from schedules.rules.gpu.maps import schedule_map
from schedules.rules.gpu.reductions import schedule_reductions
from schedules.rules.gpu.steps import WAVE, group_size, with_items


def with_group_size(machine: Machine, knobs: Knobs) -> Machine:
    usual = group_size(machine)
    items = knobs.size("group_items", usual, least=min(usual, WAVE), most=usual, steps=3)
    return with_items(machine, items)


def schedule_group(group: Group, machine: Machine, knobs: Knobs) -> None:
    if contraction.try_schedule(group, machine, knobs):
        return
    if group.members or group.result.is_reduction:
        schedule_reductions(group, machine, knobs)
    else:
        schedule_map(group.result, machine, knobs)
