"""Cooperative loads for shared stages that a schedule leaves alone."""

import math

from schedules.schedule import Schedule
from schedules.stage import Stage


def cooperating(schedule: Schedule) -> Schedule:
    """A schedule in which a group's work-items take the elements of each such stage in turns."""
    if not any(map(_is_left_alone, schedule.stages)):
        return schedule
    return cooperate(Schedule.from_json(schedule.to_json(), schedule.outputs))


def cooperate(schedule: Schedule) -> Schedule:
    """The same, by changing `schedule` itself."""
    for stage in filter(_is_left_alone, schedule.stages):
        bound = stage.root.bindings.items()
        size = math.prod(loop.extent.value or 1 for loop, to in bound if not to.is_group)
        stage.bind(stage.split(stage.fuse(*stage.axes), size)[1], "item")
    return schedule


def _is_left_alone(stage: Stage) -> bool:
    is_plain = not (stage.relations or stage.kinds or stage.guests)
    in_order = stage.loop_vars[: len(stage.axis_vars)] == stage.axis_vars
    return stage.is_shared and is_plain and in_order and bool(stage.axis_vars)
