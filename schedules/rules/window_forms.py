"""What a window reads: its input as it is, padded, turned channels last, or reduced in part."""

from collections.abc import Sequence
from typing import NamedTuple

from schedules import forms
from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules import analysis
from schedules.rules.analysis import is_fixed, length, waste, without_units
from schedules.rules.maps import schedule_map
from schedules.rules.operands import copy_padded, is_plain
from schedules.rules.rounding import MOST_ADDITIONS
from schedules.rules.steps import try_repack
from schedules.stage import Stage
from te import node
from te.errors import ScheduleError
from te.expr import Axis, from_index
from te.node import Node

# In the time of one tap on a vector that is read plainly.
_STRIDED_TAP = 3
_TAP_IN_ROW = 0.7  # which shares its weight with the whole tile
_TURN = 5  # to transpose a vector

_MANY_TAPS = 80


class Form(NamedTuple):
    """Axes are named by their dimension, which the result shares with the anchor and partials."""

    anchor: Stage
    dims: list[int]  # in the order of the loops, so the last is in the lanes
    places: list[int]  # those along which the window slides
    is_turned: bool
    partials: Stage | None
    copies: list[Stage]  # producers first


def prepare(anchor: Stage, result: Stage, machine: Machine, knobs: Knobs) -> Form:
    schedule, places, copies = anchor.schedule, list(windows_by_dim(anchor)), []
    dims = [dim for dim in schedule.storage_order(result.tensor) if length(result.axes[dim]) > 1]
    channel = _channel_to_turn(anchor, dims, analysis.lanes(anchor, machine), knobs)
    if channel is not None:
        dims.sort(key=lambda dim: dim == channel)
        copies.append(_copy_turned(anchor, anchor.axes[channel]))
        if not result.is_pinned:
            store_in_order(result, dims)
        elif anchor is result:
            made = schedule.cache_write(result.tensor)
            anchor = schedule[made[0] if isinstance(made, tuple) else made]
    elif _lies_across_the_lanes(anchor, dims[-1]):
        copies.append(_copy_turned(anchor, anchor.axes[dims[-1]]))
    partials, operand = _try_separating(anchor, dims, knobs), sliding_operand(anchor)
    # Conditions cost little beside a few weights, or where they hold for a whole vector.
    has_few_weights = forms.factors(anchor.body) and length(*anchor.reduce_axes) < _MANY_TAPS
    # OpenCL has no masked loads, so there each is a branch for every lane.
    is_worth_padding = dims[-1] in places and (not has_few_weights or bool(machine.groups))
    if operand and not is_plain(operand) and knobs.flag("pads", is_worth_padding):
        copies += filter(None, [copy_padded(anchor, operand)])
    _lay_weights_along(anchor, anchor.axes[dims[-1]], [*copies, *filter(None, [partials])], machine)
    return Form(anchor, dims, places, channel is not None, partials, copies)


def sliding_operand(stage: Stage) -> Node | None:
    """The part of the formula that slides."""
    operands = forms.factors(stage.body) or stage.body.args[1:]
    return next((x for x in operands if forms.windows(x, stage.reducing)), None)


def windows_by_dim(stage: Stage) -> dict[int, forms.Window]:
    operand = sliding_operand(stage)
    found = forms.windows(operand, stage.reducing) if operand else []
    return {stage.axis_vars.index(window.place): window for window in found}


def _channel_to_turn(stage: Stage, dims: Sequence[int], lanes: int, knobs: Knobs) -> int | None:
    """The dimension to put in the lanes instead of the last, if that repays transposing twice.

    Rows that are short or strided make poor vectors.
    """
    windows, operand = windows_by_dim(stage), sliding_operand(stage)
    channel = next((dim for dim in reversed(dims) if dim not in windows), None)
    if channel is None or dims[-1] not in windows or operand is None:
        return None
    load, *others = node.loads(operand)
    channels, row = stage.axes[channel], stage.axes[dims[-1]]
    if others or not is_fixed(channels) or sum(channels.var in x.vars for x in load.args[1:]) != 1:
        return None

    taps, inputs = length(*stage.reduce_axes), analysis.size(load.attr) / length(*stage.axes)
    tap = _STRIDED_TAP if windows[dims[-1]].stride > 1 else _TAP_IN_ROW
    along = waste(row, lanes) * taps * tap
    across = waste(channels, lanes) * (taps + (inputs + 1) * _TURN)
    is_better = across < along and bool(forms.factors(stage.body))
    return channel if knobs.flag("channels_last", is_better) else None


def _lies_across_the_lanes(stage: Stage, dim: int) -> bool:
    """Whether the operand is stored with another axis last, so that each tap would be a gather."""
    operand = sliding_operand(stage)
    if operand is None or len(loads := node.loads(operand)) != 1:
        return False
    tensor, indices = loads[0].attr, loads[0].args[1:]
    order = [n for n in stage.schedule.storage_order(tensor) if tensor.dims[n].value != 1]
    moving = [n for n in order if stage.axis_vars[dim] in indices[n].vars]
    return len(moving) == 1 and moving[0] != order[-1]


def _copy_turned(stage: Stage, last: Axis) -> Stage:
    schedule, operand = stage.schedule, sliding_operand(stage)
    assert operand is not None
    (load,) = node.loads(operand)
    copy = schedule[schedule.cache_read(load.attr, readers=stage)]
    order = schedule.storage_order(load.attr)
    store_in_order(copy, sorted(order, key=lambda dim: last.var in load.args[dim + 1].vars))
    return copy


def store_in_order(stage: Stage, dims: Sequence[int]) -> None:
    others = (axis for dim, axis in enumerate(stage.axes) if dim not in dims)
    stage.reorder_storage(*others, *(stage.axes[dim] for dim in dims))


def _try_separating(stage: Stage, dims: Sequence[int], knobs: Knobs) -> Stage | None:
    """Where no weight tells the taps apart, reduce the columns once for all the windows."""
    windows = windows_by_dim(stage)
    last = next((windows[dim] for dim in reversed(dims) if dim in windows), None)
    if last is None or forms.factors(stage.body) or not is_fixed(*stage.reduce_axes):
        return None
    across = length(Axis(last.tap))
    down = length(*stage.reduce_axes) // across
    if min(down, across) < 2 or down + across > MOST_ADDITIONS:
        return None
    if not knobs.flag("separates", down * last.stride + across <= down * across):
        return None
    try:
        made = stage.schedule.separate(stage.tensor, from_index(last.position))
    except ScheduleError:  # some other part of the formula depends on the tap
        return None
    return stage.schedule[made[0] if isinstance(made, tuple) else made]


def _lay_weights_along(stage: Stage, axis: Axis, inner: Sequence[Stage], machine: Machine) -> None:
    """Repack what varies with the taps and along the vectors, but not from place to place."""
    taps = without_units(analysis.reduce_loops(stage))
    walks, made = analysis.reads(stage), {x for other in inner for x in other.outputs}
    inside = [[*filter(walk.uses, stage.loops)] for walk in walks if walk.tensor in made]
    for walk in walks[1:]:
        # The copy would take in every operand that needs no other loops, and those come too late.
        is_alone = not any(all(map(walk.uses, loops)) for loops in inside)
        if is_alone and walk.uses(axis) and walk.stride(axis) > 1:
            others = [loop for loop in stage.axes if walk.uses(loop) and loop != axis]
            if copy := try_repack(stage, walk.tensor, [*others, *filter(walk.uses, taps), axis]):
                schedule_map(copy, machine)
