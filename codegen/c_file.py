"""Prints a program as a C file, whose parallel loops become tasks for a `parallel_for`."""

from __future__ import annotations

from collections.abc import Callable

from codegen.dialect import Dialect
from codegen.file_printer import FilePrinter
from codegen.ir import Buffer, For, Kernel, Program
from codegen.prelude import Type
from codegen.scopes import Function, Scope
from codegen.sharing import Step
from codegen.source import Source, render
from schedules.loops import LoopKind
from schedules.machine import Machine
from te.index import Var

_UNIT_CHARACTERS = 30_000  # less is not worth a compiler process


def print_c(program: Program, machine: Machine, on_unit: Callable[[str], object]) -> Source:
    """Each of the source's units, if there are several, goes to `on_unit` once it is written."""
    return _CPrinter(program, machine).source(on_unit)


class _CPrinter(FilePrinter):
    def __init__(self, program: Program, machine: Machine):
        super().__init__(program, machine, Dialect(machine))
        self.tasks: list[Function] = []
        self.functions: dict[Kernel, Function] = {}

    def source(self, on_unit: Callable[[str], object]) -> Source:
        bodies: list[str] = []
        units: list[str] = []
        waiting = ""
        for kernel in self.uses:
            if len(waiting) >= _UNIT_CHARACTERS:
                units.append(self._head() + render("linkage", kernels=[]) + waiting)
                on_unit(units[-1])
                waiting = ""
            bodies.append(self._kernel(kernel))
            waiting += bodies[-1]
        tail, head = self._entry(), self._head()
        text = "".join((head, "#define TC_KERNEL static\n\n", *bodies, tail))
        if units:
            linkage = render("linkage", kernels=self.functions.values(), parameters=self.parameters)
            units.append(head + linkage + waiting + tail)
            on_unit(units[-1])
        names = [self.functions[step.kernel].name for step in self.steps]
        return Source(
            text, list(self.print.errors), self.program.sizes, names, units=units or [text]
        )

    def _head(self) -> str:
        """All that the kernels printed so far need before them."""
        return render(
            "head",
            machine=self.machine,
            dialect=self.dialect,
            prelude=self.print.prelude,
            reports=bool(self.print.errors),
        )

    def _kernel(self, kernel: Kernel) -> str:
        function, self.tasks = self.begin(kernel), []
        self.block(function.top, self.optimized(kernel).body)
        self.functions[kernel] = function
        return render("kernel", kernel=function, tasks=self.tasks, parameters=self.parameters)

    def _entry(self) -> str:
        program, plan = self.program, self.plan
        self.print.globals = self.program_names
        entry, measure = Function("run_step", self.names), Function("", self.names)
        calls = [self._call(entry, step) for step in self.steps]
        for buffer, offset in plan.shared.items():
            if buffer in entry.parameters:
                place = f"(char *)workspace + {self.print.index(entry.top, offset)}"
                name = self.program_names[buffer]
                entry.top.lines.append(self.dialect.pointer(Type(buffer.dtype), name, place))
        layouts = [
            [self.print.index(f.top, size) for size in (plan.shared_bytes, plan.scratch_bytes)]
            for f in (entry, measure)
        ]
        for function in (entry, measure):
            function.top.definitions[:0] = [
                f"const int64_t {function.parameters[size]} = sizes[{position}];"
                for position, size in enumerate(program.sizes)
                if size in function.parameters
            ]
        arrays = [self.program_names[x] for x in (*program.inputs, *program.outputs)]
        return render(
            "entry", entry=entry, measure=measure, layouts=layouts, arrays=arrays, calls=calls
        )

    def _call(self, entry: Function, step: Step) -> str:
        def argument(key: Buffer | Var) -> str:
            if isinstance(key, Var):
                return self.print.symbol(entry.top, key)
            name = self.print.symbol(entry.top, step.buffers[key])
            return name if step.buffers[key] in self.plan.shared else f"buffers[{name}]"

        function = self.functions[step.kernel]
        arguments = [argument(key) for key in function.ordered_parameters]
        arguments += ["context.scratch"] * function.uses_scratch
        arguments += ["&context"] * function.uses_context
        return f"{function.name}({', '.join(arguments)});"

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
