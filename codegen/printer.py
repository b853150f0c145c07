"""Prints a program as a C file. Loops are printed here, and templates give the rest."""

from __future__ import annotations

from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2

from codegen import interleaving, intrinsics, ir
from codegen.dialect import Dialect
from codegen.expressions import Expressions
from codegen.ir import Access, Allocate, Block, Buffer, Declare, For, If, Prefetch, Program, Store
from codegen.memory import plan_memory
from codegen.names import Names
from codegen.prelude import Type
from codegen.scopes import Function, Scope
from codegen.wrapping import wrap
from schedules.loops import LoopKind
from schedules.machine import Machine
from te import node
from te.index import Var
from te.node import Node, Op
from te.text import unwrap

_UNIT_CHARACTERS = 20_000


class Source(NamedTuple):
    text: str
    errors: list[str]  # the message for status 1, 2, ...
    units: list[str]  # the same code as one or more files, to be compiled side by side


class Parameter(NamedTuple):
    declaration: str
    name: str


def print_c(program: Program, machine: Machine) -> Source:
    return _Printer(program, machine).source()


def _share_out(bodies: list[str], most: int) -> list[str]:
    """Up to `most` texts of about equal length, none too short to be worth a compiler process."""
    parts = [""] * max(1, min(most, len(bodies), sum(map(len, bodies)) // _UNIT_CHARACTERS))
    for body in sorted(bodies, key=len, reverse=True):
        parts[parts.index(min(parts, key=len))] += body
    return parts


def render(name: str, **values: object) -> str:
    return wrap(_templates().get_template(f"{name}.c.jinja").render(values))


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.globals["intrinsics"] = intrinsics
    return templates


class _Printer:
    def __init__(self, program: Program, machine: Machine):
        self.program, self.machine, self.plan = program, machine, plan_memory(program)
        self.names = Names()
        self.dialect = Dialect(machine)
        self.print = Expressions(machine, program.index_names, self.dialect)
        self.tasks: list[Function] = []
        self.arguments: list[Buffer | Var] = [*program.inputs, *program.outputs, *program.sizes]
        for key in [*self.arguments, *self.plan.shared]:
            self.print.globals[key] = self.names.fresh(key.name)

    def source(self) -> Source:
        program, plan = self.program, self.plan
        kernels: dict[Function, list[Function]] = {}  # each with the tasks that it starts
        for kernel in program.kernels:
            function, self.tasks = self._function(f"compute_{kernel.name}"), []
            self._block(function.top, kernel.body)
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
            prelude=self.print.prelude,
            reports=bool(self.print.errors),
        )
        shared = {"parameters": self._parameters, "kernels": list(kernels)}
        used = {key for function in (entry, *kernels) for key in function.parameters}
        tail = render(
            "entry",
            entry=entry,
            measure=measure,
            layouts=layouts,
            buffers=[self._parameter(entry, x) for x in self.arguments if isinstance(x, Buffer)],
            sizes=[self._parameter(entry, size) for size in program.sizes],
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

    def _function(self, wish: str) -> Function:
        return Function(self.names.fresh(wish), self.names)

    def _parameters(self, function: Function) -> list[Parameter]:
        return [self._parameter(function, key) for key in function.ordered_parameters]

    def _parameter(self, function: Function, key: Buffer | Var) -> Parameter:
        name = function.parameters.get(key) or self.print.globals[key]
        if isinstance(key, Var):
            return Parameter(f"{self.dialect.index_type} {name}", name)
        element, is_written = Type(key.dtype), key in function.written
        return Parameter(self.dialect.pointer_parameter(element, name, is_written=is_written), name)

    def _block(self, scope: Scope, block: Block) -> Scope:
        scope.count([root for statement in block for root in _values(statement)])
        for position, statement in enumerate(block):
            match statement:
                case For(kind=LoopKind.PARALLEL) if not scope.function.is_task:
                    self._parallel(scope, statement)
                case For():
                    self._name_bounds(statement)
                    bounds = (self.print.index(scope, x) for x in (statement.start, statement.stop))
                    self._loop(scope, statement, *bounds)
                case If():
                    self._if(scope, statement)
                case Store():
                    for calls in interleaving.batches(block[position:]):
                        if scope.values.keys().isdisjoint(calls):
                            self.print.interleave(scope, calls)
                    self._store(scope, statement)
                case Allocate():
                    self._allocate(scope, statement, is_last=position == len(block) - 1)
                case Declare(registers):
                    for register in registers:
                        name = scope.names.fresh(register.attr.name)
                        scope.symbols[register.attr] = name
                        scope.function.undefined[register.attr] = self.print.type(register)
                    self._declare_unless_assigned(scope, statement, block[position + 1 :])
                case ir.FreeRegisters():
                    self.print.prelude.frees_registers = True
                    scope.lines.append("TC_FREE_REGISTERS();")
                case Prefetch(load):
                    name, offset = self.print.address(scope, Access.of(load), "")
                    scope.lines.append(self.dialect.prefetch(f"{name}[{offset}]"))
        return scope

    def _declare_unless_assigned(self, scope: Scope, statement: Declare, rest: Block) -> None:
        """A register whose first use is an assignment in this block is declared by that."""
        waiting = set(statement.registers)
        for later in rest:
            if not waiting:
                return
            roots = later.values if isinstance(later, Store) else list(ir.nodes((later,)))
            early = waiting.intersection(node.walk(*roots))
            for register in (r for r in statement.registers if r in early):
                type = scope.function.undefined.pop(register.attr)
                declaration = f"{self.dialect.type(type)} {scope.symbols[register.attr]}"
                scope.lines.append(f"{declaration} = {self.dialect.zeros(type)};")
            waiting -= early | set(later.targets if isinstance(later, Store) else ())

    def _name_bounds(self, loop: For) -> None:
        for bound, role in ((loop.start, "start"), (loop.stop, "stop")):
            for atom, _ in bound.terms:
                if atom.index is bound:
                    self.print.index_names.setdefault(atom, f"{loop.var.name}_{role}")

    def _loop(self, scope: Scope, loop: For, start: str, stop: str) -> None:
        scope.forget(target.attr for target in ir.targets(loop.body))
        inner = Scope(scope.function, scope)
        name = inner.symbols[loop.var] = inner.names.fresh(loop.var.name)
        head = f"for ({self.dialect.index_type} {name} = {start}; {name} < {stop}; {name}++)"
        scope.block(head, self._block(inner, loop.body))

    def _parallel(self, scope: Scope, loop: For) -> None:
        task = self._function(f"{scope.function.name}_part")
        task.is_task = True
        self._loop(task.top, loop, "begin", "end")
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

    def _if(self, scope: Scope, statement: If) -> None:
        condition = unwrap(self.print.value(scope, statement.condition))
        scope.block(f"if ({condition})", self._block(Scope(scope.function, scope), statement.body))
        if statement.otherwise:
            scope.lines.pop()
            scope.block("} else", self._block(Scope(scope.function, scope), statement.otherwise))
        scope.forget(target.attr for target in ir.targets((statement,)))

    def _allocate(self, scope: Scope, statement: Allocate, *, is_last: bool) -> None:
        buffer, inner = statement.buffer, Scope(scope.function, scope)
        name = inner.symbols[buffer] = inner.names.fresh(buffer.name)
        if buffer in self.plan.scratch:
            scope.function.uses_scratch = True
            offset = self.print.index(inner, self.plan.scratch[buffer])
            inner.lines.append(
                self.dialect.pointer(Type(buffer.dtype), name, f"scratch + {offset}")
            )
        else:
            inner.lines.append(self.dialect.array(Type(buffer.dtype), name, buffer.size.const))
        self._block(inner, statement.body)
        if is_last:  # it needs no braces of its own
            scope.lines += inner.text()
        else:
            scope.block("", inner)
        scope.forget(target.attr for target in ir.targets(statement.body))

    def _store(self, scope: Scope, statement: Store) -> None:
        values = []
        for target, value in zip(statement.targets, statement.values, strict=True):
            type = self.print.type(target)
            text = self.print.operand(scope, value, type)
            # Every value is computed before any target changes.
            is_safe = len(statement.targets) == 1 or value in scope.values or value.op is Op.CONST
            values.append(unwrap(text) if is_safe else self.print.define(scope, "t", type, text))
        for target, text in zip(statement.targets, values, strict=True):
            scope.lines.append(self._assignment(scope, target, text))
        scope.forget(target.attr for target in statement.targets)

    def _assignment(self, scope: Scope, target: Node, value: str) -> str:
        if target.op is Op.VARIABLE:
            type = scope.function.undefined.pop(target.attr, None)
            declaration = f"{self.dialect.type(type)} " if type else ""
            return f"{declaration}{scope.find(target.attr)} = {value};"
        access = Access.of(target)
        scope.function.written.add(access.buffer)
        guard, indirect = (self.print.value(scope, x) for x in (access.guard, access.indirect))
        if access.lanes == 1:
            line = "{}[{}] = {};".format(*self.print.address(scope, access, indirect), value)
        else:
            line = self.print.vector_access(scope, "store", access, indirect, guard, value) + ";"
        is_conditional = access.guard is not node.TRUE and access.guard.lanes == 1
        return f"if ({unwrap(guard)}) {line}" if is_conditional else line


def _values(statement: ir.Statement) -> list[Node]:
    """What a statement computes. A target is not read, though its guard is."""
    if isinstance(statement, Store):
        return [*statement.values, *(arg for target in statement.targets for arg in target.args)]
    return list(ir.own_nodes(statement))
