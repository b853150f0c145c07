"""A program as the tuner sees it: one task for each distinct kernel."""

import math
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from codegen.work import operations_of
from schedules.knobs import Knobs
from schedules.machine import Machine
from schedules.schedule import Schedule
from te.signature import Signature, shape_of
from te.tensor import Tensor
from te.text import show_shape
from tensorc.tuning.applying import Found, call, with_choices
from tensorc.tuning.cases import Call
from tensorc.tuning.jobs import Problem
from tensorc.tuning.records import Record
from tensorc.tuning.spaces import Space, layouts_of
from tensorc.tuning.winners import Choices, ScheduleFunction
from tensorc.tuning.workloads import Alone, Cut, cut_whole, nameless_steps

_MOST_SHOWN = 3  # operands


@dataclass(eq=False)
class Task:
    name: str
    about: str  # with no names, since records are shared
    problem: Problem
    space: Space
    operations: float  # of the formulas as they are declared
    bytes: float
    count: int = 1  # equal kernels
    seconds: float = 0.0  # that all of them take by default, once that is known
    trial_seconds: float = 0.3  # what one costs, everything counted
    trials: list[Record] = field(default_factory=list)
    codes: dict[str, float] = field(default_factory=dict)  # the ratio of what has been measured
    winner: Record | None = None  # of an earlier run
    note: str = ""  # why it could not be tuned

    @property
    def key(self) -> str:
        return self.problem.workload.key

    @property
    def sizes(self) -> list[list[int]]:
        return [case.sizes for case in self.problem.cases if case.sizes]

    @property
    def best(self) -> float:
        return min([1.0, *(trial.ratio for trial in self.trials)])

    def add(self, trial: Record) -> float:
        """Returns its ratio, which for a repeat is that of the same code."""
        if not trial.is_default:
            self.trials.append(trial)
        if trial.status == "repeat":
            return self.codes.get(trial.code, 1.0)
        if trial.code:
            self.codes[trial.code] = trial.ratio
        return trial.ratio


class Program:
    """`network` is None if one task is all of it."""

    def __init__(
        self,
        signature: Signature,
        machine: Machine,
        calls: Sequence[Call],
        winograd: bool = True,
        function: ScheduleFunction | None = None,
    ):
        self.signature, self.machine, self.calls = signature, machine, calls
        self.winograd, self.function = winograd, function
        self.network: Problem | None = None
        if function:
            checked = partial(call, function, signature=signature)
            cut = cut_whole(signature, checked(Knobs()))
            self.tasks = [self._task(signature.outputs[0].name, cut, checked)]
            return
        self.default = with_choices(signature.outputs, machine, winograd, {})
        tasks: dict[str, Task] = {}
        for kernel in self.default.kernels:
            if kernel.key in tasks:
                tasks[kernel.key].count += 1
            elif kernel.cut:
                tasks[kernel.key] = self._task(_name(kernel), kernel.cut)
        self.tasks = list(tasks.values())
        if sum(not x.groups[-1].result.is_constant for x in self.default.kernels) > 1:
            self.network = self._problem(cut_whole(signature), self.default.schedule, True)

    def schedule(self, choices: Choices) -> Schedule:
        if self.function:
            return call(self.function, Knobs(choices.get(self.tasks[0].key)), self.signature)
        return with_choices(self.signature.outputs, self.machine, self.winograd, choices).schedule

    def _problem(self, cut: Cut, default: Schedule, is_network: bool = False) -> Problem:
        cases = [each.case(cut, with_weights=is_network) for each in self.calls]
        if not cut.writer.sizes:
            del cases[1:]
        steps, layouts = nameless_steps(default), layouts_of(default)
        return Problem(uuid.uuid4().hex, cut.workload, steps, layouts, cases, is_network)

    def _task(self, name: str, cut: Cut, function: ScheduleFunction | None = None) -> Task:
        alone = Alone(cut.workload)
        space = Space(function or partial(alone.by_the_rules, self.machine))
        problem = self._problem(cut, space.usual)
        with alone.scheduling() as plain:
            counts = [operations_of(stage) for stage in plain.stages if not stage.is_constant]
        sources = alone.each(cut.sources)
        points = [dict(zip(alone.sizes, case.sizes, strict=True)) for case in problem.cases]
        operations = _mean(sum(count.evaluate(sizes) for count in counts) for sizes in points)
        size = _mean(
            sum(
                math.prod(shape_of(x, sizes)) * x.dtype.itemsize for x in (*sources, *alone.outputs)
            )
            for sizes in points
        )
        about = f"{_shapes(sources)} -> {_shapes(alone.outputs)} {alone.outputs[0].dtype}"
        return Task(name, about, problem, space, operations, size)


def _name(kernel: Found) -> str:
    stages = [stage for group in kernel.groups for stage in reversed(group.stages)]
    names = list(dict.fromkeys(stage.name for stage in stages))
    return ", ".join(names if len(names) <= _MOST_SHOWN else [names[0], "...", names[-1]])


def _shapes(tensors: Sequence[Tensor]) -> str:
    shown = [show_shape(tensor.dims) for tensor in tensors[:_MOST_SHOWN]]
    return " ".join(shown + ["..."] * (len(tensors) > _MOST_SHOWN))


def _mean(counts: Iterable[int]) -> float:
    """Geometric, as the times at several sizes are."""
    listed = list(counts)
    return float(math.prod(listed) ** (1 / len(listed)))
