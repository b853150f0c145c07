"""Prints a program as a C file, whose parallel loops become tasks for a `parallel_for`."""

from __future__ import annotations

from codegen.dialect import Dialect
from codegen.ir import Buffer, For, Program
from codegen.prelude import Type
from codegen.printer import Printer
from codegen.scopes import Function, Scope
from codegen.source import Source, render
from schedules.loops import LoopKind
from schedules.machine import Machine

_UNIT_CHARACTERS = 20_000


def print_c(program: Program, machine: Machine) -> Source:
    return _CPrinter(program, machine).source()


class _CPrinter(Printer):
    def __init__(self, program: Program, machine: Machine):
        super().__init__(program, machine, Dialect(machine))
        self.tasks: list[Function] = []

    def source(self) -> Source:
        program, plan = self.program, self.plan
        kernels: dict[Function, list[Function]] = {}  # each with the tasks that it starts
        for kernel in program.kernels:
            function, self.tasks = self.function(f"compute_{kernel.name}"), []
            self.block(function.top, kernel.body)
            kernels[function] = self.tasks

        entry, measure = Function("run", self.names), Function("workspace_size", self.names)
        entry.written = set(program.outputs)
        for buffer, offset in plan.shared.items():
            place = f"(char *)workspace + {self.print.index(entry.top, offset)}"
            name = self.print.globals[buffer]
            entry.top.lines.append(self.dialect.pointer(Type(buffer.dtype), name, place))
        layouts = [
            [
                self.print.index(function.top, size)
                for size in (plan.shared_bytes, plan.scratch_bytes)
            ]
            for function in (entry, measure)
        ]
        head = render(
            "head",
            machine=self.machine,
            dialect=self.dialect,
            prelude=self.print.prelude,
            reports=bool(self.print.errors),
        )
        shared = {"parameters": self.parameters, "kernels": list(kernels)}
        used = {key for function in (entry, *kernels) for key in function.parameters}
        tail = render(
            "entry",
            entry=entry,
            measure=measure,
            layouts=layouts,
            buffers=[self.parameter(entry, x) for x in self.arguments if isinstance(x, Buffer)],
            sizes=[self.parameter(entry, size) for size in program.sizes],
            unused=[self.print.globals[key] for key in self.arguments if key not in used],
            unmeasured=[
                self.print.globals[n] for n in program.sizes if n not in measure.parameters
            ],
            **shared,
        )
        bodies = [render("kernel", kernel=k, tasks=tasks, **shared) for k, tasks in kernels.items()]
        text = "".join((head, "#define TC_KERNEL static\n\n", *bodies, tail))
        parts = _share_out(bodies, self.machine.cores)
        linkage = render("linkage", **shared)
        units = [head + linkage + part + tail * (number == 0) for number, part in enumerate(parts)]
        return Source(text, list(self.print.errors), units if units[1:] else [text])

    def for_statement(self, scope: Scope, loop: For) -> None:
        if loop.kind is LoopKind.PARALLEL and not scope.function.is_task:
            self._parallel(scope, loop)
        else:
            super().for_statement(scope, loop)

    def _parallel(self, scope: Scope, loop: For) -> None:
        task = self.function(f"{scope.function.name}_part")
        task.is_task = True
        self.loop(task.top, loop, "begin", "end")
        self.tasks.append(task)
        scope.forget(task.written)
        scope.function.written |= task.written
        scope.function.uses_context = True
        passed = [self.print.symbol(scope, key) for key in task.ordered_parameters]
        closure = f"&(struct tc_{task.name}){{{', '.join(['context', *passed])}}}"
        start, stop = (self.print.index(scope, bound) for bound in (loop.start, loop.stop))
        scope.lines.append(
            f"context->parallel_for(tc_start_{task.name}, {closure}, {start}, {stop});"
        )


def _share_out(bodies: list[str], most: int) -> list[str]:
    """Up to `most` texts of about equal length, none too short to be worth a compiler process."""
    parts = [""] * max(1, min(most, len(bodies), sum(map(len, bodies)) // _UNIT_CHARACTERS))
    for body in sorted(bodies, key=len, reverse=True):
        parts[parts.index(min(parts, key=len))] += body
    return parts
