"""What the rules ask about a stage: how long its loops are, and how they walk through memory."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from schedules.machine import Machine
from schedules.nests import infer_nests
from schedules.stage import Stage
from te import dtypes, node
from te.expr import Axis
from te.index import Index, Var
from te.node import Node, Op
from te.tensor import Tensor

TYPICAL_SIZE = 512  # what a run-time size is taken to be
IRREGULAR = 2**40  # the stride of an access that is not linear in a loop


def estimate(index: Index) -> int:
    return max(int(index.evaluate(dict.fromkeys(index.vars, TYPICAL_SIZE))), 1)


def length(*loops: Axis) -> int:
    """The number of iterations of nested loops, when the whole stage is computed."""
    return math.prod(estimate(loop.var.extent) for loop in loops)


def least_length(*loops: Axis) -> int:
    """The iterations to count on for tasks, since a run-time size is often a batch of 1."""
    return length(*filter(is_fixed, loops))


def is_fixed(*loops: Axis) -> bool:
    """Whether their lengths are known at build time."""
    return not any(loop.var.extent.terms for loop in loops)


def lengths(stage: Stage) -> dict[Axis, int]:
    """The length of each loop within the region that the stage computes at a time."""
    if stage.place is None:
        return {loop: length(loop) for loop in stage.loops}
    actual = infer_nests(stage.root)[stage].actual
    return {loop: estimate(actual[loop.var].extent) for loop in stage.loops}


def size(tensor: Tensor) -> int:
    return math.prod(map(estimate, tensor.dims))


def size_in_bytes(tensor: Tensor) -> int:
    return size(tensor) * tensor.dtype.itemsize


def spatial_loops(stage: Stage) -> list[Axis]:
    return [loop for loop in stage.loops if loop.var not in stage.reducing]


def reduce_loops(stage: Stage) -> list[Axis]:
    return [loop for loop in stage.loops if loop.var in stage.reducing]


def stored_axes(stage: Stage) -> list[Axis]:
    """The axes in the order of the tensor's storage."""
    return [stage.axes[dim] for dim in stage.schedule.storage_order(stage.tensor)]


def axis_of(stage: Stage, loop: Axis) -> Axis:
    """The innermost axis that a spatial loop was made from."""
    position, _ = stage.position()
    return next((x for x in reversed(stage.axes) if loop.var in position[x.var].vars), loop)


class Walk(NamedTuple):
    """The way that an access moves through its tensor as the stage's present loops run."""

    tensor: Tensor
    offset: Index
    indirect: frozenset[Var] = frozenset()  # the loops behind any index that is read from data

    def uses(self, loop: Axis) -> bool:
        return loop.var in self.offset.vars or loop.var in self.indirect

    def stride(self, loop: Axis) -> int:
        slope = self.offset.slope(loop.var)
        if slope is None or not slope.is_size or loop.var in self.indirect:
            return IRREGULAR
        return estimate(slope) if slope.terms else abs(slope.const)

    def outermost_first(self, loops: Iterable[Axis]) -> list[Axis]:
        """The order in which `loops` go through the tensor as it lies in memory."""
        return sorted(loops, key=self.stride, reverse=True)

    def continues(self, outer: Axis, inner: Axis) -> bool:
        """Whether the two loops walk as one would."""
        if not self.indirect.isdisjoint((outer.var, inner.var)):
            return False
        step = self.offset.slope(inner.var)
        return step is not None and self.offset.slope(outer.var) is step * inner.var.extent


def in_loops(stage: Stage, part: Node) -> Node:
    """A part of the body in terms of the present loops."""
    return node.substitute(part, stage.position()[0])


def formula(stage: Stage) -> list[Node]:
    parts = stage.body.args if stage.is_reduction else (stage.body,)
    return [in_loops(stage, part) for part in parts]


def reads(stage: Stage, *parts: Node) -> list[Walk]:
    """The loads of `parts`, or of the whole formula, those that cover the most elements first."""
    walks = []
    for load in node.loads(*(parts or formula(stage))):
        indices = load.args[1:]
        position = [x.attr if x.op is Op.INDEX else Index.of(0) for x in indices]
        indirect = frozenset(var for x in indices if x.op is not Op.INDEX for var in x.vars)
        walks.append(Walk(load.attr, stage.schedule.offset(load.attr, position), indirect))
    return sorted(walks, key=lambda walk: -length(*filter(walk.uses, stage.loops)))


def write(stage: Stage) -> Walk:
    position, _ = stage.position()
    offset = stage.schedule.offset(stage.tensor, [position[axis] for axis in stage.axis_vars])
    return Walk(stage.tensor, offset)


def counters(stage: Stage) -> list[Walk]:
    """The indices that the formula uses as more than addresses, as in the conditions of padding."""
    parts = list(node.walk(*formula(stage)))
    values = [arg for x in parts for arg in (x.args[:1] if x.op is Op.LOAD else x.args)]
    indices = (x.attr for x in (*values, *formula(stage)) if x.op in (Op.INDEX, Op.NONNEG))
    return [Walk(stage.tensor, index) for index in dict.fromkeys(indices)]


def computed_with(stage: Stage) -> set[Var]:
    return {var for counter in counters(stage) for var in counter.offset.vars}


def lanes(stage: Stage, machine: Machine) -> int:
    values = (x for x in node.computed(stage.body) if x.op is not Op.INDEX)
    types = [stage.tensor.dtype, *(value.dtype for value in values)]
    return min(machine.lanes(dtypes.accumulator(dtype)) for dtype in types)


def cycles(stage: Stage, machine: Machine) -> float:
    """A rough cost of the whole stage on one core."""
    operations = sum(
        10 if x.op is Op.CALL else x.op not in (Op.INDEX, Op.CONST) for x in node.walk(stage.body)
    )
    return length(*stage.loops) * (operations + 1) / 2 / lanes(stage, machine)


def is_constant(stage: Stage, parts: Iterable[Node]) -> bool:
    """Whether a copy of `parts` would be computed at build time."""
    tensors = [load.attr for load in node.loads(*parts)]
    return all(map(stage.schedule.is_constant, tensors))


def without_units(loops: Sequence[Axis]) -> list[Axis]:
    return [loop for loop in loops if loop.var.extent.value != 1]


def ceil_div(count: int, step: int) -> int:
    return -(-count // step)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def waste(axis: Axis, lanes: int) -> float:
    """How many lanes run for each element, when vectors go along this axis."""
    return round_up(length(axis), lanes) / length(axis)


def even_factor(extent: int, limit: int, multiple: int = 1) -> int:
    """A multiple of `multiple`, about `limit` or less, that cuts `extent` nearly evenly."""
    units = ceil_div(extent, multiple)
    parts = ceil_div(units, max(limit // multiple, 1))
    return ceil_div(units, parts) * multiple
