"""From a schedule to source text: one program for each call, and one that folds constants."""

from __future__ import annotations

from collections.abc import Sequence

from codegen.c_file import print_c
from codegen.lowering import lower
from codegen.opencl_file import print_opencl
from codegen.passes import optimize
from codegen.source import Source
from schedules.cooperation import cooperating
from schedules.machine import Machine
from schedules.schedule import Schedule
from schedules.stage import Stage
from te.index import Var
from te.signature import Signature
from te.tensor import Constant, Tensor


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

    def main(self) -> Source:
        inputs = [*self.signature.inputs, *self.constants, *self.folded]
        return self._source(
            self.late, inputs, list(self.schedule.results), list(self.signature.sizes)
        )

    def folding(self) -> Source:
        return self._source(self.early, self.unfolded, self.folded, [])

    def _source(
        self, stages: list[Stage], inputs: list[Tensor], outputs: list[Tensor], sizes: list[Var]
    ) -> Source:
        program = lower(self.schedule, stages, inputs, outputs, sizes, self.machine)
        printer = print_opencl if self.machine.groups else print_c
        return printer(optimize(program, self.machine), self.machine)


def _inputs(stages: Sequence[Stage]) -> list[Tensor]:
    return list({tensor: None for stage in stages for tensor in stage.inputs})


def _constants(stages: Sequence[Stage]) -> list[Tensor]:
    return [tensor for tensor in _inputs(stages) if isinstance(tensor.op, Constant)]
