"""Prints a program as OpenCL C: kernels that the host launches in turn, one for each root stage."""

import re
from collections.abc import Sequence

from codegen.dialect import OpenCLDialect
from codegen.file_printer import FilePrinter
from codegen.grid import Grid
from codegen.index_width import fits_32_bits
from codegen.ir import Allocate, Buffer, Kernel, Program
from codegen.memory import aligned_bytes
from codegen.prelude import Type
from codegen.scopes import Function, Scope
from codegen.sharing import Step
from codegen.source import Copy, Launch, Source, render
from codegen.work import conditions
from schedules.machine import Machine
from te.errors import ScheduleError
from te.index import ZERO, Index, Var

_MAX_PARAMETERS = 128  # of 8 bytes; every device of the full profile allows this many


def print_opencl(program: Program, machine: Machine) -> Source:
    return _OpenCLPrinter(program, machine).source()


class _OpenCLPrinter(FilePrinter):
    def __init__(self, program: Program, machine: Machine):
        assert machine.groups is not None
        super().__init__(program, machine, OpenCLDialect(machine))
        self.limits = machine.groups
        self.locals: dict[Buffer, str] = {}
        self.kernels = {kernel: self.optimized(kernel) for kernel in self.uses}
        self.workspace = {self.plan.shared_bytes: None}
        self.launches: dict[int, Launch] = {}
        # All that the host passes, each under its place as `Launch.arguments` counts them.
        self.places: dict[Buffer | Var | Index | str, int] = {
            key: place for place, key in enumerate((*self.arguments, "workspace", "status"))
        }
        # GPUs emulate 64-bit arithmetic, and their divisions most slowly of all.
        if self.limits.is_gpu and self._fits_int():
            self.dialect.index_type = "int32_t"

    def source(self) -> Source:
        kernels = [
            self._kernel(kernel, numbers)
            for kernel, uses in self.uses.items()
            for numbers in self._sharing(uses)
        ]
        head = render(
            "opencl", machine=self.machine, prelude=self.print.prelude, dialect=self.dialect
        )
        text = head + "".join(kernels)
        uses_float64 = re.search(r"\bdouble\d*\b", text) is not None  # no name can be a keyword
        if uses_float64:
            text = text.replace("\n", "\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n", 1)
        launches = [launch for _, launch in sorted(self.launches.items())]
        return Source(
            text,
            list(self.print.errors),
            self.program.sizes,
            [launch.name for launch in launches],
            launches=launches,
            offsets=[key for key in self.places if isinstance(key, Index)],
            workspace=list(self.workspace),
            uses_float64=uses_float64,
        )

    def _sharing(self, numbers: list[int]) -> list[list[int]]:
        """The steps that use each copy of a kernel. One that is shared has more parameters."""
        return [numbers] if self._has_room(self.steps[numbers[0]]) else [[n] for n in numbers]

    def _has_room(self, step: Step) -> bool:
        """Whether there are enough parameters for each buffer to have a pointer and an offset."""
        return 2 * len(step.buffers) + len(self.program.sizes) + 2 <= _MAX_PARAMETERS

    def _kernel(self, lowered: Kernel, numbers: Sequence[int]) -> str:
        """Prints a kernel for the steps with these numbers, and notes how to launch them."""
        kernel, steps = self.kernels[lowered], [self.steps[number] for number in numbers]
        grid = kernel.grid
        assert grid is not None
        function, self.locals = self.begin(lowered), {}
        top = function.top
        self._define_ids(top, grid)
        self.block(top, kernel.body)
        self._check_local_memory(kernel)
        arrays = [
            f"local {self.dialect.array(Type(buffer.dtype), name, buffer.size.const)}"
            for buffer, name in self.locals.items()
        ]
        pointers, copies = self._workspace_pointers(function, kernel, grid, steps)
        parameters, moves = self._parameters(function, steps)
        if pointers:
            parameters["global char *workspace"] = [self.places["workspace"]] * len(steps)
        if function.uses_context:
            parameters["global int *status"] = [self.places["status"]] * len(steps)
        groups = [group.extent for group in grid.groups]
        for position, number in enumerate(numbers):
            arguments = [places[position] for places in parameters.values()]
            self.launches[number] = Launch(
                function.name, arguments, groups, grid.shape, conditions(kernel), copies
            )
        return render(
            "opencl_kernel",
            name=function.name,
            shape=grid.shape,
            parameters=parameters,
            lines=[*arrays, *top.definitions, *pointers, *moves, *top.lines],
        )

    def _workspace_pointers(
        self, function: Function, kernel: Kernel, grid: Grid, steps: Sequence[Step]
    ) -> tuple[list[str], list[Copy]]:
        """Buffers that are at one place in the workspace in all `steps` stop being parameters.

        If too many are left, the smallest are copied there for the time of the launch.
        """
        offsets: dict[Buffer, Index] = {}
        others: list[Buffer] = []
        # Only parameters are known not to overlap, which lets a GPU start loads before stores.
        are_kept = self.limits.is_gpu and self._has_room(steps[0])
        for key in (key for key in function.parameters if isinstance(key, Buffer)):
            offset, *rest = {self.plan.shared.get(step.buffers[key]) for step in steps}
            if offset is None or rest or are_kept:
                others.append(key)
            else:
                offsets[key] = offset
        end, copies = self.plan.shared_bytes, []
        excess = len(others) + len(self.program.sizes) + 2 - _MAX_PARAMETERS
        for key in sorted(others, key=lambda key: key.bytes.hi)[: max(excess, 0)]:
            place, is_written = self.places[steps[0].buffers[key]], key in function.written
            copies.append(Copy(place, self._place(end), self._place(key.bytes), is_written))
            offsets[key], end = end, end + aligned_bytes(key)
        pointers = []
        for key, offset in offsets.items():
            address = f"workspace + {self.print.index(function.top, offset)}"
            name = function.parameters.pop(key)
            pointers.append(self.dialect.pointer(Type(key.dtype), name, address))
        if function.uses_scratch:
            each = self.plan.scratch_of[kernel]
            own = self.print.index(function.top, end + grid.global_id() * each)
            pointers.append(f"global char *const scratch = workspace + {own};")
            end += grid.work_items * each
        self.workspace[end] = None
        return pointers, copies

    def _parameters(
        self, function: Function, steps: Sequence[Step]
    ) -> tuple[dict[str, list[int]], list[str]]:
        """Each one's declaration with what each step passes, and the lines that add offsets."""
        parameters, moves, shared = {}, [], self.plan.shared
        for key in function.ordered_parameters:
            declaration, name = self.parameter(function, key)
            if isinstance(key, Var):
                parameters[declaration] = [self.places[key]] * len(steps)
                continue
            buffers = [step.buffers[key] for step in steps]
            parameters[declaration] = [
                self.places["workspace" if x in shared else x] for x in buffers
            ]
            if any(buffer in shared for buffer in buffers):
                start = function.names.fresh(f"{name}_start", is_hoisted=True)
                offsets = (shared.get(buffer, ZERO) // key.dtype.itemsize for buffer in buffers)
                parameters[f"int64_t {start}"] = [self._place(offset) for offset in offsets]
                moves.append(f"{name} += {start};")
        return parameters, moves

    def _place(self, offset: Index) -> int:
        return self.places.setdefault(offset, len(self.places))

    def _define_ids(self, scope: Scope, grid: Grid) -> None:
        for ids, call in ((grid.groups, "get_group_id"), (grid.items, "get_local_id")):
            for dimension, var in enumerate(ids):
                if var.extent.value != 1:
                    self._define(scope, var, f"{call}({dimension})")
        for var, value in grid.ids.items():
            if var.extent.value != 1:
                self._define(scope, var, self.print.index(scope, value))

    def _define(self, scope: Scope, var: Var, value: str) -> None:
        name = scope.symbols[var] = scope.names.fresh(var.name)
        scope.definitions.append(f"const {self.dialect.index_type} {name} = {value};")

    def allocate(self, scope: Scope, statement: Allocate, *, is_last: bool) -> None:
        buffer = statement.buffer
        if not buffer.is_local:
            super().allocate(scope, statement, is_last=is_last)
            return
        if buffer not in self.locals:  # OpenCL wants it declared at the top of the kernel
            name = scope.function.names.fresh(buffer.name, is_hoisted=True)
            self.locals[buffer] = scope.function.top.symbols[buffer] = name
        self.block(scope, statement.body)

    def _check_local_memory(self, kernel: Kernel) -> None:
        names = [buffer.name for buffer in self.locals]
        if any(buffer.size.terms for buffer in self.locals):
            problem = "a size that is not fixed"
        elif (size := sum(buffer.bytes.const for buffer in self.locals)) > self.limits.local_bytes:
            problem = f"{size:,} bytes, but the device has {self.limits.local_bytes:,}"
        else:
            return
        raise ScheduleError(
            f"stage {kernel.name!r} cannot keep {names} in local memory: that takes {problem}; "
            "compute them at a loop further in, or split by smaller factors"
        )

    def _fits_int(self) -> bool:
        grids = (kernel.grid for kernel in self.kernels.values() if kernel.grid)
        ends = [grid.work_items * (self.plan.scratch_bytes + 1) for grid in grids]
        offsets = [self.plan.shared_bytes, *ends]
        return not self.program.sizes and fits_32_bits(self.kernels.values(), offsets)
