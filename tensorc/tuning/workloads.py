"""Workloads: the kernels of a program, each cut out with all that its schedule depends on."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from schedules import convolutions
from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.rules import schedule_kernel
from schedules.rules.fusion import Group
from schedules.schedule import Schedule
from schedules.stage import Stage
from te.signature import Signature
from te.tensor import Program, Tensor
from tensorc.tuning.forms import Declared, Form, Writer, hash_of, whole_form


@dataclass(frozen=True)
class Workload:
    """Plain data. Tensors and axes are rows of the form."""

    form: Form
    groups: list[tuple[list[int], list[int]]] = field(default_factory=list)  # stages, shared axes
    orders: list[tuple[int, list[int]]] = field(default_factory=list)  # all but the row-major
    wholes: list[tuple[int, list[Any]]] = field(default_factory=list)  # concats that they lie in
    is_free: bool = False  # the rules choose how its result is stored
    winograd: bool = False  # that form is allowed, and fits
    steps: str = ""  # a hash of what the user's own schedule function does by default

    @cached_property
    def key(self) -> str:
        layouts = self.orders, self.wholes, self.is_free
        return hash_of(self.form, self.groups, *layouts, self.winograd, self.steps)


class Cut(NamedTuple):
    """A workload, and what it stands for in the program."""

    workload: Workload
    writer: Writer

    @property
    def sources(self) -> dict[int, Tensor]:
        """The program's own tensor behind each row that is a placeholder or a constant."""
        rows = self.workload.form.rows
        kinds = ("placeholder", "constant")
        return {row: x for x, row in self.writer.numbers.items() if rows[row][0] in kinds}


def cut_kernel(groups: Sequence[Group], machine: Machine, winograd: bool) -> Cut | None:
    """The groups of a kernel that is about to be scheduled, unless it runs at build time."""
    if groups[-1].result.is_constant:
        return None
    stages = [stage for group in groups for stage in reversed(group.stages)]
    result, own = stages[-1], {tensor for stage in stages for tensor in stage.outputs}
    schedule = result.schedule
    read = [x for stage in stages for x in stage.inputs]
    read += result.tensor.op.bases if isinstance(result.tensor.op, Program) else ()
    sources = [tensor for tensor in dict.fromkeys(read) if tensor not in own]
    tensors = [*sources, *(stage.tensor for stage in stages)]
    wholes = {x: part.whole for x in tensors if (part := schedule.part(x))}
    used = [stage.body.vars for stage in stages]
    used += [axis.extent.vars for stage in stages for axis in stage.axis_vars]
    used += [extent.vars for x in (*tensors, *own, *wholes.values()) for extent in x.dims]

    writer = Writer({var for variables in used for var in variables if var.is_size})
    for tensor in sources:
        writer.source(tensor, schedule.is_constant(tensor))
    for stage in stages:
        writer.formula(stage.tensor.op, stage.axis_vars, stage.body)
    orders = ((writer.number(x), list(schedule.storage_order(x))) for x in tensors)
    anchor = groups[-1].anchor
    workload = Workload(
        writer.form((x for x in sources if not schedule.is_constant(x)), result.outputs),
        [(writer.each(x.tensor for x in g.stages), writer.each(g.shared)) for g in groups],
        [(row, order) for row, order in orders if order != sorted(order)],
        [(writer.number(x), [*map(writer.index, whole.dims)]) for x, whole in wholes.items()],
        is_free=not result.is_pinned,
        winograd=bool(winograd and not machine.is_gpu and anchor and convolutions.match(anchor)),
    )
    return Cut(workload, writer)


def cut_whole(signature: Signature, own: Schedule | None = None) -> Cut:
    """A whole program. `own` is what the user's schedule function gives by default."""
    form, writer = whole_form(signature)
    return Cut(Workload(form, steps=hash_of(nameless_steps(own)) if own else ""), writer)


def nameless_steps(schedule: Schedule) -> str:
    """Its JSON, without the names that only messages use."""
    document = json.loads(
        schedule.to_json(), object_hook=lambda x: {"ref": x["ref"]} if "ref" in x else x
    )
    return json.dumps(document)


class Alone(Declared):
    """A workload, declared by itself. Its arrays are laid out as they are in the program."""

    def __init__(self, workload: Workload):
        super().__init__(workload.form)
        self.workload = workload
        self.orders = {self.things[row]: tuple(order) for row, order in workload.orders}

    @contextmanager
    def scheduling(self) -> Iterator[Schedule]:
        schedule = _LaidOut(self)
        with schedule.as_in_the_program():
            yield schedule

    def by_the_rules(self, machine: Machine, knobs: Knobs) -> Schedule:
        with self.scheduling() as schedule:
            groups = []
            for tensors, shared in self.workload.groups:
                result, *members = (schedule[tensor] for tensor in self.each(tensors))
                groups.append(Group(result, members, list(self.each(shared))))
            schedule_kernel(groups, machine, self.workload.winograd, knobs)
        return schedule

    def replayed(self, steps: str) -> Schedule:
        with self.scheduling() as schedule:
            schedule.trace.replay(steps)
        for number, stage in enumerate(schedule.stages):
            stage.name = f"s{number}"  # which a profile gives back
        return schedule


class _LaidOut(Schedule):
    """Its inputs and outputs need not be row-major."""

    def __init__(self, alone: Alone):
        self.alone = alone
        super().__init__(alone.outputs)
        self._last = self.producers(self.results)
        for tensor, order in alone.orders.items():
            for stage in self.producers([tensor]):
                stage.update(storage_order=order)

    @property
    def stages(self) -> list[Stage]:
        return self._ordered(self._last, None)

    @contextmanager
    def as_in_the_program(self) -> Iterator[None]:
        """An inner tensor is an output here only once it has been scheduled."""
        results = self.results
        self.results = {} if self.alone.workload.is_free else results
        yield
        self.results = results

    def storage_order(self, tensor: Tensor) -> Sequence[int]:
        if not self.producers([tensor]) and tensor in self.alone.orders:
            return self.alone.orders[tensor]
        return super().storage_order(tensor)
