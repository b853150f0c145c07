"""The default schedule. Rules go by the structure of a formula, never by an operator's name.

They are written with the public primitives, take their sizes from the machine, and ask their knobs
for every choice that a tuner may make better.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.program_stage import ProgramStage
from schedules.rules import bands, contraction, gpu, rows, windows, winograd
from schedules.rules.fusion import Group, find_groups
from schedules.rules.inlining import inline_stages, merge_repeats
from schedules.rules.layouts import inherit_layout, join_merged_axes
from schedules.rules.maps import schedule_map
from schedules.rules.programs import schedule_program
from schedules.schedule import Schedule


def apply_defaults(
    schedule: Schedule,
    machine: Machine,
    *,
    winograd: bool = True,
    knobs_for: Callable[[Sequence[Group]], Knobs] = lambda groups: Knobs(),
) -> Schedule:
    """`knobs_for` is given the groups of each kernel, just before they are scheduled."""
    merge_repeats(schedule)
    inline_stages(schedule)
    groups = find_groups(schedule)
    chains = [] if machine.is_gpu else bands.find_chains(groups)
    chained = {group.result: chain.groups for chain in chains for group in chain.groups}
    for group in groups:  # producers first, so each sees the layouts that it reads
        join_merged_axes(group.result)
        kernel = chained.get(group.result, [group])
        if group is kernel[-1]:
            schedule_kernel(kernel, machine, winograd, knobs_for(kernel))
    return schedule


def schedule_kernel(
    groups: Sequence[Group], machine: Machine, winograd: bool, knobs: Knobs
) -> None:
    """Schedule one group, or those of a chain that `bands` has found."""
    group = groups[-1]
    if groups[1:]:
        (chain,) = bands.find_chains(groups)
        bands.schedule_chain(chain, machine)
    elif isinstance(group.result, ProgramStage):
        schedule_program(group.result, machine)
    elif machine.is_gpu:
        gpu.schedule_group(group, machine)
    else:
        _schedule_group(group, machine, winograd)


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
