"""Prints a program as OpenCL C: one kernel for each root stage, launched in turn by the host."""

from __future__ import annotations

import re

from codegen import ir
from codegen.dialect import OpenCLDialect
from codegen.ir import Allocate, Buffer, For, If, Kernel, Program
from codegen.prelude import Type
from codegen.printer import Printer
from codegen.scopes import Scope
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
        bodies, launches = [], []
        for kernel in self.program.kernels:
            text, launch = self._kernel(kernel)
            bodies.append(text)
            launches.append(launch)
        head = render(
            "opencl", machine=self.machine, prelude=self.print.prelude, dialect=self.dialect
        )
        text = "".join((head, *bodies))
        uses_float64 = re.search(r"\bdouble\d*\b", text) is not None  # no name can be a keyword
        if uses_float64:
            text = text.replace("\n", "\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n", 1)
        return Source(
            text,
            list(self.print.errors),
            launches=launches,
            workspace=self.workspace,
            sizes=self.program.sizes,
            uses_float64=uses_float64,
        )

    def _kernel(self, kernel: Kernel) -> tuple[str, Launch]:
        grid = kernel.grid
        assert grid is not None
        function, self.locals = self.function(f"compute_{kernel.name}"), {}
        top, index_type = function.top, self.dialect.index_type
        body, when = kernel.body, []
        if len(body) == 1 and isinstance(body[0], If) and not body[0].otherwise:
            parts = node.conjuncts(body[0].condition)
            when = [part.attr for part in parts if part.op is Op.NONNEG and part.attr.is_size]

        for ids, call in ((grid.groups, "get_group_id"), (grid.items, "get_local_id")):
            for dimension, var in enumerate(ids):
                if var.extent.value != 1:
                    self._define(top, var, f"{call}({dimension})")
        for var, value in grid.ids.items():
            if var.extent.value != 1:
                self._define(top, var, self.print.index(top, value))
        self.block(top, body)
        self._check_local_memory(kernel)

        pointers = []
        for key in list(function.parameters):
            if isinstance(key, Buffer) and key in self.plan.shared:
                place = f"workspace + {self.print.index(top, self.plan.shared[key])}"
                pointers.append(
                    self.dialect.pointer(Type(key.dtype), function.parameters.pop(key), place)
                )
        if function.uses_scratch:
            each = self.plan.scratch_of[kernel]
            offset = self.print.index(top, self.plan.shared_bytes + grid.global_id() * each)
            pointers.append(f"global char *const scratch = workspace + {offset};")
            self.workspace.append(self.plan.shared_bytes + grid.work_items * each)

        keys, count = function.ordered_parameters, len(self.arguments)
        declarations = [self.parameter(function, key).declaration for key in keys]
        places = [self.arguments.index(key) for key in keys]
        for is_used, declaration, place in (
            (pointers, "global char *workspace", count),
            (function.uses_context, "global int *status", count + 1),
        ):
            if is_used:
                declarations.append(declaration)
                places.append(place)
        text = render(
            "opencl_kernel",
            name=function.name,
            shape=grid.shape,
            parameters=[text.replace(f"{index_type} ", "int64_t ") for text in declarations],
            lines=[
                *(
                    f"local {Type(b.dtype)} {name}[{max(b.size.const, 1)}];"
                    for b, name in self.locals.items()
                ),
                *top.definitions,
                *pointers,
                *top.lines,
            ],
        )
        return text, Launch(
            function.name, places, [g.extent for g in grid.groups], grid.shape, when
        )

    def _define(self, scope: Scope, var: Var, value: str) -> None:
        name = scope.symbols[var] = scope.names.fresh(var.name)
        scope.definitions.append(f"const {self.dialect.index_type} {name} = {value};")

    def allocate(self, scope: Scope, statement: Allocate, *, is_last: bool) -> None:
        buffer = statement.buffer
        if not buffer.is_local:
            return super().allocate(scope, statement, is_last=is_last)
        if buffer not in self.locals:  # OpenCL wants it declared at the top of the kernel
            name = scope.function.names.fresh(buffer.name, is_hoisted=True)
            self.locals[buffer] = scope.function.top.symbols[buffer] = name
        self.block(scope, statement.body)
        return None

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


def _magnitude(index: Index) -> int:
    return (
        abs(index.const)
        + sum(abs(scale) * max(-atom.lo, atom.hi, 1) for atom, scale in index.terms)
        + 1
    )
