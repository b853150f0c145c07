"""What each kernel computes and moves, counted from its formulas for the profile.

Work that tiles repeat is not counted, so a rate shows how much useful work gets done.
"""

from collections.abc import Iterable, Sequence

from codegen.ir import If, Kernel
from codegen.source import Work
from schedules.stage import Stage
from te import node
from te.dtypes import BOOL
from te.index import ZERO, Index, Var, minimum, product
from te.node import Node, Op
from te.tensor import Tensor, reduce_axes

_COUNTED = node.ARITHMETIC | {Op.CALL, Op.FMA}


def work_of(kernel: Kernel) -> Work:
    root = kernel.root
    assert root is not None
    stages = root.schedule.stages_of(root)
    operations = sum(map(operations_of, stages), ZERO)
    return Work(_held(stages), root.tensor.dims, operations, _bytes(stages), conditions(kernel))


def conditions(kernel: Kernel) -> list[Index]:
    """The conditions on sizes that guard the whole kernel, which the host can test instead."""
    match kernel.body:
        case [If() as guard] if not guard.otherwise:
            parts = node.conjuncts(guard.condition)
            return [part.attr for part in parts if part.op is Op.NONNEG and part.attr.is_size]
    return []


def _held(stages: Sequence[Stage]) -> list[str]:
    """The names of the stages and of those that are inlined in them, producers first."""
    schedule, inside = stages[0].schedule, set(stages)
    order: dict[Stage, None] = {}
    seen: set[Stage] = set()
    pending = [(stage, False) for stage in reversed(stages)]
    while pending:
        stage, expanded = pending.pop()
        if expanded:
            order[stage] = None
        elif stage not in seen and (stage in inside or stage.inlined):
            seen.add(stage)
            declared = schedule.producers(stage.tensor.op.inputs)
            pending += [(stage, True), *((producer, False) for producer in reversed(declared))]
    return list(dict.fromkeys(stage.name for stage in order))


def operations_of(stage: Stage) -> Index:
    """Each operation counts once for each point of the axes that it depends on."""
    axes = _axes(stage)
    parts = (part for part in node.walk(stage.body) if part.op in _COUNTED and part.dtype != BOOL)
    total = sum((_points(part, axes) * (2 if part.op is Op.FMA else 1) for part in parts), ZERO)
    merges = product(axis.extent for axis in axes) * len(stage.outputs)
    return total + merges if stage.is_reduction else total


def _bytes(stages: Sequence[Stage]) -> Index:
    """Of the results, and of what is read from other kernels, each element once."""
    own = {tensor for stage in stages for tensor in stage.outputs}
    reads: dict[Tensor, Index] = {}
    for stage in stages:
        for load in node.loads(stage.body):
            if load.attr in stage.inputs and load.attr not in own:
                count = product(load.attr.dims) if stage.is_program else _points(load, _axes(stage))
                reads[load.attr] = reads.get(load.attr, ZERO) + count
    moved = {tensor: minimum(count, product(tensor.dims)) for tensor, count in reads.items()}
    moved |= {tensor: product(tensor.dims) for tensor in stages[-1].outputs}
    return sum((count * tensor.dtype.itemsize for tensor, count in moved.items()), ZERO)


def _axes(stage: Stage) -> list[Var]:
    return [*stage.axis_vars, *reduce_axes(stage.body)]


def _points(part: Node, axes: Iterable[Var]) -> Index:
    return product(axis.extent for axis in axes if axis in part.vars)
