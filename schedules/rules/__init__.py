"""The default schedule. Rules go by the structure of a formula, never by an operator's name.

They are written with the public primitives, take their sizes from the machine, and ask their knobs
for every choice that a tuner may make better.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.program_stage import ProgramStage
from schedules.rules import bands, contraction, gpu, rows, windows, winograd
from schedules.rules.fusion import Group, find_groups
from schedules.rules.inlining import inline_stages, merge_repeats
from schedules.rules.integer_products import pack_products, with_temporaries
from schedules.rules.layouts import inherit_layout, join_merged_axes
from schedules.rules.maps import schedule_map
from schedules.rules.programs import schedule_program
from schedules.rules.reductions import reduces_blocks
from schedules.schedule import Schedule

_ONE_THREAD = 2**31  # cycles that hardly any kernel has


def apply_defaults(
    schedule: Schedule,
    machine: Machine,
    *,
    winograd: bool = True,
    knobs_for: Callable[[Sequence[Group]], Knobs] = lambda groups: Knobs(),
) -> Schedule:
    """`knobs_for` is given the groups of each kernel, just before they are scheduled."""
    pack_products(schedule, machine)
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
    group, machine = groups[-1], with_temporaries(groups, _with_knobs(machine, knobs))
    if not group.result.is_program and any(n.value == 0 for n in group.result.tensor.dims):
        return  # there is nothing to speed up, and copies of its operands would hold no reads
    if groups[1:]:
        (chain,) = bands.find_chains(groups)
        bands.schedule_chain(chain, machine, knobs)
    elif isinstance(group.result, ProgramStage):
        schedule_program(group.result, machine, knobs)
    elif machine.is_gpu:
        gpu.schedule_group(group, machine, knobs)
    else:
        _schedule_group(group, machine, winograd, knobs)


def _with_knobs(machine: Machine, knobs: Knobs) -> Machine:
    """Every rule sizes its tasks by the machine, so these knobs serve them all."""
    if machine.is_gpu:
        return gpu.with_group_size(machine, knobs)
    usual = machine.handover_cycles
    sizes = [usual // 4, usual * 4, usual * 16, usual * 64, _ONE_THREAD]
    return replace(machine, handover_cycles=knobs.choose("task_cycles", sizes, usual))


def _schedule_group(group: Group, machine: Machine, allow_winograd: bool, knobs: Knobs) -> None:
    if allow_winograd and winograd.try_schedule(group, machine, knobs):
        return
    if contraction.try_schedule(group, machine, knobs):
        return
    inherit_layout(group)
    has_blocks = group.anchor is not None and reduces_blocks(group.anchor)
    if not has_blocks and windows.try_schedule(group, machine, knobs):
        return
    if group.members or group.result.is_reduction:
        rows.schedule_rows(group, machine, knobs)
    else:
        schedule_map(group.result, machine, knobs)
