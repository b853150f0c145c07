"""Prints a program as OpenCL C: one kernel for each root stage, launched in turn by the host."""

from __future__ import annotations

import re

from codegen import ir
from codegen.dialect import OpenCLDialect
from codegen.grid import Grid
from codegen.ir import Allocate, Buffer, For, If, Kernel, Program
from codegen.prelude import Type
from codegen.printer import Printer
from codegen.scopes import Function, Scope
from codegen.source import Launch, Source, render
from schedules.machine import Machine
from te import node
from te.errors import ScheduleError
from te.index import Index, Var
from te.node import Op

_INT_LIMIT = 2**31


def print_opencl(program: Program, machine: Machine) -> Source:
    return _OpenCLPrinter(program, machine).source()


class _OpenCLPrinter(Printer):
    def __init__(self, program: Program, machine: Machine):
        assert machine.groups is not None
        super().__init__(program, machine, OpenCLDialect(machine))
        self.limits = machine.groups
        self.locals: dict[Buffer, str] = {}
        self.workspace = [self.plan.shared_bytes]
        # GPUs emulate 64-bit arithmetic, and their divisions most slowly of all.
        if self.limits.is_gpu and self._fits_int():
            self.dialect.index_type = "int32_t"

    def source(self) -> Source:
        kernels = [self._kernel(kernel) for kernel in self.program.kernels]
        head = render(
            "opencl", machine=self.machine, prelude=self.print.prelude, dialect=self.dialect
        )
        text = head + "".join(body for body, _ in kernels)
        uses_float64 = re.search(r"\bdouble\d*\b", text) is not None  # no name can be a keyword
        if uses_float64:
            text = text.replace("\n", "\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n", 1)
        return Source(
            text,
            list(self.print.errors),
            launches=[launch for _, launch in kernels],
            workspace=self.workspace,
            sizes=self.program.sizes,
            uses_float64=uses_float64,
        )

    def _kernel(self, kernel: Kernel) -> tuple[str, Launch]:
        grid = kernel.grid
        assert grid is not None
        function, self.locals = self.function(f"compute_{kernel.name}"), {}
        top = function.top
        self._define_ids(top, grid)
        self.block(top, kernel.body)
        self._check_local_memory(kernel)
        arrays = [
            f"local {Type(buffer.dtype)} {name}[{max(buffer.size.const, 1)}];"
            for buffer, name in self.locals.items()
        ]
        pointers = self._workspace_pointers(function, kernel, grid)
        parameters = self._parameters(function, uses_workspace=bool(pointers))
        text = render(
            "opencl_kernel",
            name=function.name,
            shape=grid.shape,
            parameters=parameters.values(),
            lines=[*arrays, *top.definitions, *pointers, *top.lines],
        )
        groups = [group.extent for group in grid.groups]
        return text, Launch(function.name, list(parameters), groups, grid.shape, _when(kernel))

    def _workspace_pointers(self, function: Function, kernel: Kernel, grid: Grid) -> list[str]:
        """Buffers in the workspace stop being parameters, and are found by their offsets."""
        pointers = []
        for key in list(function.parameters):
            if isinstance(key, Buffer) and key in self.plan.shared:
                name = function.parameters.pop(key)
                offset = self.print.index(function.top, self.plan.shared[key])
                pointers.append(
                    self.dialect.pointer(Type(key.dtype), name, f"workspace + {offset}")
                )
        if function.uses_scratch:
            start, each = self.plan.shared_bytes, self.plan.scratch_of[kernel]
            offset = self.print.index(function.top, start + grid.global_id() * each)
            pointers.append(f"global char *const scratch = workspace + {offset};")
            self.workspace.append(start + grid.work_items * each)
        return pointers

    def _parameters(self, function: Function, *, uses_workspace: bool) -> dict[int, str]:
        """Their declarations, each under its place as `Launch.arguments` counts them."""
        parameters = {
            self.arguments.index(key): self.parameter(function, key).declaration
            for key in function.ordered_parameters
        }
        if uses_workspace:
            parameters[len(self.arguments)] = "global char *workspace"
        if function.uses_context:
            parameters[len(self.arguments) + 1] = "global int *status"
        return parameters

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
        """Whether every index, and every partial sum on the way to it, is a 32-bit integer."""
        indices = [self.plan.shared_bytes]
        for kernel in self.program.kernels:
            assert kernel.grid is not None
            indices += [kernel.grid.work_items * (self.plan.scratch_bytes + 1)]
            indices += [part.attr for part in ir.nodes(kernel.body) if isinstance(part.attr, Index)]
            loops = (s for s in ir.statements(kernel.body) if isinstance(s, For))
            indices += [bound for loop in loops for bound in (loop.start, loop.stop)]
        indices += [arg for index in indices for atom in index.atoms() for arg in atom.args]
        return not self.program.sizes and all(_magnitude(index) < _INT_LIMIT for index in indices)


def _when(kernel: Kernel) -> list[Index]:
    """The conditions on sizes that guard the whole kernel, which the host can test instead."""
    match kernel.body:
        case [If() as guard] if not guard.otherwise:
            parts = node.conjuncts(guard.condition)
            return [part.attr for part in parts if part.op is Op.NONNEG and part.attr.is_size]
    return []


def _magnitude(index: Index) -> int:
    """More than the size of any sum of its terms."""
    terms = (abs(scale) * max(-atom.lo, atom.hi, 1) for atom, scale in index.terms)
    return abs(index.const) + sum(terms) + 1
