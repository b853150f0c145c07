"""The default schedule. Rules go by the structure of a formula, never by an operator's name.

They are written with the public primitives, and take their sizes from the machine.
"""

from __future__ import annotations

from schedules.machine import Machine
from schedules.program_stage import ProgramStage
from schedules.rules import bands, contraction, gpu, rows, windows, winograd
from schedules.rules.fusion import Group, find_groups
from schedules.rules.inlining import inline_stages, merge_repeats
from schedules.rules.layouts import inherit_layout, join_merged_axes
from schedules.rules.maps import schedule_map
from schedules.rules.programs import schedule_program
from schedules.schedule import Schedule


def apply_defaults(schedule: Schedule, machine: Machine, *, winograd: bool = True) -> Schedule:
    merge_repeats(schedule)
    inline_stages(schedule)
    groups = find_groups(schedule)
    chains = [] if machine.is_gpu else bands.find_chains(groups)
    chained = {group.result: chain for chain in chains for group in chain.groups}
    for group in groups:  # producers first, so each sees the layouts that it reads
        join_merged_axes(group.result)
        if chain := chained.get(group.result):
            if group is chain.groups[-1]:
                bands.schedule_chain(chain, machine)
        elif isinstance(group.result, ProgramStage):
            schedule_program(group.result, machine)
        elif machine.is_gpu:
            gpu.schedule_group(group, machine)
        else:
            _schedule_group(group, machine, winograd)
    return schedule


def _schedule_group(group: Group, machine: Machine, allow_winograd: bool) -> None:
    if allow_winograd and winograd.try_schedule(group, machine):
        return
    if contraction.try_schedule(group, machine):
        return
    inherit_layout(group)
    if windows.try_schedule(group, machine):
        return
    if group.members or group.result.is_reduction:
        rows.schedule_rows(group, machine)
    else:
        schedule_map(group.result, machine)
