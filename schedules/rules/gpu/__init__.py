"""The default schedule for GPUs.

Neighbouring work-items read neighbouring addresses, what a group reuses is staged in local memory,
and what a work-item reuses stays in its registers.
"""

from __future__ import annotations

from schedules.machine import Machine
from schedules.rules.fusion import Group
from schedules.rules.gpu import contraction
from schedules.rules.gpu.maps import schedule_map
from schedules.rules.gpu.reductions import schedule_reductions


def schedule_group(group: Group, machine: Machine) -> None:
    if contraction.try_schedule(group, machine):
        return
    if group.members or group.result.is_reduction:
        schedule_reductions(group, machine)
    else:
        schedule_map(group.result, machine)
