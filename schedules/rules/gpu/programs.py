"""Scans, scatters and programs on a GPU: a work-item for each point of their independent axes."""

from collections.abc import Sequence

from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.program_stage import ProgramStage
from schedules.rules.analysis import ceil_div, length
from schedules.rules.gpu.steps import group_size, over_grid, with_items
from te import node
from te.expr import Axis

_STEPS = 16  # of a scan whose loads are under way together, since few work-items run it
_MAX_UNROLLED_NODES = 64
_RESIDENT_GROUPS = 32  # on one core


def schedule_on_grid(
    stage: ProgramStage, axes: Sequence[Axis], machine: Machine, knobs: Knobs
) -> None:
    over_grid(stage, axes, machine if stage.runs_in_lanes else _spread(axes, machine, knobs))
    is_small = len(list(node.walk(stage.body))) <= _MAX_UNROLLED_NODES
    if stage.body.attr.state and stage.ordered_axes and stage.runs_in_lanes and is_small:
        steps = stage.ordered_axes[-1]
        count = knobs.size("steps", _STEPS if length(steps) >= 4 * _STEPS else 1)
        stage.unroll(stage.split(steps, count)[1])


def _spread(axes: Sequence[Axis], machine: Machine, knobs: Knobs) -> Machine:
    """With the smallest groups that all run at once. A wave goes down each branch of each item."""
    most = group_size(machine)
    needed = group_size(machine, ceil_div(length(*axes), machine.cores * _RESIDENT_GROUPS))
    return with_items(machine, knobs.size("program_items", needed, most=most))
