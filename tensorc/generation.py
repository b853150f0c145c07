"""From a schedule to source text: one program for each call, and one that folds constants."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from codegen.c_file import print_c
from codegen.ir import Program
from codegen.lowering import lower
from codegen.opencl_file import print_opencl
from codegen.source import Source
from codegen.work import work_of
from schedules.cooperation import cooperating
from schedules.machine import Machine
from schedules.schedule import Schedule
from schedules.stage import Stage
from te.signature import Signature
from te.tensor import Constant, Tensor

OnUnit = Callable[[str], object]


def _ignore(unit: str) -> None:
    pass


class Programs:
    """The main program takes the inputs, `constants`, `folded` and the outputs, in that order.

    The folding program, which is needed if there is anything in `folded`, takes `unfolded` and
    then `folded`. It runs once, when the kernel is built.
    """

    def __init__(self, signature: Signature, schedule: Schedule, machine: Machine):
        schedule = cooperating(schedule) if machine.groups else schedule
        self.signature, self.schedule, self.machine = signature, schedule, machine
        early = {stage for stage in schedule.stages if stage.root.is_constant}
        self.early = [stage for stage in schedule.stages if stage in early]
        self.late = [stage for stage in schedule.stages if stage not in early]
        self.constants, self.unfolded = _constants(self.late), _constants(self.early)
        self.folded = [x for x in _inputs(self.late) if early.intersection(schedule.producers([x]))]

    def main(self, on_unit: OnUnit = _ignore) -> Source:
        """`on_unit` is given parts of a C program that can be compiled while the rest is made."""
        inputs = [*self.signature.inputs, *self.constants, *self.folded]
        outputs, sizes = list(self.schedule.results), list(self.signature.sizes)
        program = lower(self.schedule, self.late, inputs, outputs, sizes, self.machine)
        work = [work_of(kernel) for kernel in program.kernels]
        return replace(_print(program, self.machine, on_unit), work=work)

    def folding(self, on_unit: OnUnit = _ignore, machine: Machine | None = None) -> Source:
        """On another `machine` it gives the same layouts, since the schedule decides those."""
        machine = machine or self.machine
        program = lower(self.schedule, self.early, self.unfolded, self.folded, [], machine)
        return _print(program, machine, on_unit)


def _print(program: Program, machine: Machine, on_unit: OnUnit) -> Source:
    return print_opencl(program, machine) if machine.groups else print_c(program, machine, on_unit)


def _inputs(stages: Sequence[Stage]) -> list[Tensor]:
    return list({tensor: None for stage in stages for tensor in stage.inputs})


def _constants(stages: Sequence[Stage]) -> list[Tensor]:
    return [tensor for tensor in _inputs(stages) if isinstance(tensor.op, Constant)]
