"""Prints a program as a C file, whose parallel loops become tasks for a `parallel_for`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from codegen.c99 import C99Dialect
from codegen.dialect import Dialect
from codegen.file_printer import FilePrinter
from codegen.index_width import fits_32_bits
from codegen.ir import Buffer, For, Kernel, Program
from codegen.prelude import Type
from codegen.scopes import Function, Scope
from codegen.sharing import Step
from codegen.source import Source, render
from schedules.loops import LoopKind
from schedules.machine import Machine
from te.index import Var

_UNIT_CHARACTERS = 30_000  # less is not worth a compiler process
_STEPS_PER_SWITCH = 256  # a C compiler's time grows faster than a function's length


class _Switch(NamedTuple):
    function: Function
    arrays: list[tuple[int, str]]  # the places in `buffers` that it uses, with their names
    layout: list[str]
    calls: dict[int, str]


def print_c(program: Program, machine: Machine, on_unit: Callable[[str], object]) -> Source:
    """Each of the source's units, if there are several, goes to `on_unit` once it is written."""
    return _CPrinter(program, machine).source(on_unit)


class _CPrinter(FilePrinter):
    def __init__(self, program: Program, machine: Machine):
        self.is_c99 = machine.isa == "c99"
        super().__init__(program, machine, (C99Dialect if self.is_c99 else Dialect)(machine))
        # Kernels are kept apart, so that each is compiled once.
        self.static = "static" if self.is_c99 else "static __attribute__((noinline))"
        self.places = {key: place for place, key in enumerate(self.arguments)}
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
        self.dialect.index_type = Dialect.index_type
        tail, head = self._entry(), self._head()
        text = "".join((head, f"#define TC_KERNEL {self.static}\n\n", *bodies, tail))
        if units:
            linkage = render("linkage", kernels=self.functions.values(), parameters=self.parameters)
            units.append(head + linkage + waiting + tail)
            on_unit(units[-1])
        names = [self.functions[step.kernel].name for step in self.steps]
        return Source(
            text,
            list(self.print.errors),
            self.program.sizes,
            names,
            units=units or [text],
            workspace=[self.plan.shared_bytes + self.plan.scratch_bytes],  # on one thread
        )

    def optimized(self, kernel: Kernel) -> Kernel:
        kernel = super().optimized(kernel)
        if self.is_c99 and not self.program.sizes:  # a 32-bit machine emulates wider arithmetic
            is_narrow = fits_32_bits([kernel], [self.plan.scratch_bytes])
            self.dialect.index_type = "int32_t" if is_narrow else "int64_t"
        return kernel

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
        self.print.globals = self.program_names
        firsts = range(0, len(self.steps) or 1, _STEPS_PER_SWITCH)
        switches = [self._switch(self.steps[n : n + _STEPS_PER_SWITCH], n) for n in firsts]
        measure = Function("", self.names)
        layout = self._layout(measure)
        return render(
            "entry",
            static=self.static,
            is_c99=self.is_c99,
            switches=switches,
            each=_STEPS_PER_SWITCH,
            steps=len(self.steps),
            measure=measure,
            layout=layout,
        )

    def _switch(self, steps: Sequence[Step], first: int) -> _Switch:
        """A function that runs any one of `steps`."""
        function = Function(self.names.fresh("run_step"), self.names)
        calls = {first + n: self._call(function, step) for n, step in enumerate(steps)}
        arrays = {}
        for key, name in list(function.parameters.items()):
            if isinstance(key, Buffer) and key in self.plan.shared:
                place = (
                    f"(char *)workspace + {self.print.index(function.top, self.plan.shared[key])}"
                )
                function.top.lines.append(self.dialect.pointer(Type(key.dtype), name, place))
            elif isinstance(key, Buffer):
                arrays[self.places[key]] = name
        return _Switch(function, sorted(arrays.items()), self._layout(function), calls)

    def _layout(self, function: Function) -> list[str]:
        """The bytes of the arena and of a thread's scratch. It defines the sizes used so far."""
        parts = (self.plan.shared_bytes, self.plan.scratch_bytes)
        layout = [self.print.index(function.top, part) for part in parts]
        function.top.definitions[:0] = [
            f"const int64_t {function.parameters[size]} = sizes[{position}];"
            for position, size in enumerate(self.program.sizes)
            if size in function.parameters
        ]
        return layout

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
