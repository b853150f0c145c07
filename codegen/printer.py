"""Prints statements. What is around them, a C file or OpenCL kernels, is left to subclasses."""

from typing import NamedTuple

from codegen import interleaving, ir
from codegen.dialect import Dialect
from codegen.expressions import Expressions
from codegen.ir import Access, Allocate, Block, Buffer, Declare, For, If, Prefetch, Program, Store
from codegen.memory import plan_memory
from codegen.names import Names
from codegen.prelude import Type
from codegen.scopes import Function, Scope
from schedules.machine import Machine
from te import node
from te.index import Var
from te.node import Node, Op
from te.text import unwrap


class Parameter(NamedTuple):
    declaration: str
    name: str


class Printer:
    def __init__(self, program: Program, machine: Machine, dialect: Dialect):
        self.program, self.machine, self.plan = program, machine, plan_memory(program)
        self.names = Names()
        self.dialect = dialect
        self.print = Expressions(machine, program.index_names, self.dialect)
        self.arguments: list[Buffer | Var] = [*program.inputs, *program.outputs, *program.sizes]
        for key in [*self.arguments, *self.plan.shared]:
            self.print.globals[key] = self.names.fresh(key.name)

    def function(self, wish: str) -> Function:
        return Function(self.names.fresh(wish), self.names)

    def parameters(self, function: Function) -> list[Parameter]:
        return [self.parameter(function, key) for key in function.ordered_parameters]

    def parameter(self, function: Function, key: Buffer | Var) -> Parameter:
        name = function.parameters.get(key) or self.print.globals[key]
        if isinstance(key, Var):
            return Parameter(f"{self.dialect.index_type} {name}", name)
        element, is_written = Type(key.dtype), key in function.written
        return Parameter(self.dialect.pointer_parameter(element, name, is_written=is_written), name)

    def block(self, scope: Scope, block: Block) -> Scope:
        scope.count([root for statement in block for root in _values(statement)])
        for position, statement in enumerate(block):
            match statement:
                case For():
                    self.for_statement(scope, statement)
                case If():
                    self._if(scope, statement)
                case ir.While():
                    self._while(scope, statement)
                case Store():
                    for calls in interleaving.batches(block[position:]):
                        if scope.values.keys().isdisjoint(calls):
                            self.print.interleave(scope, calls)
                    self._store(scope, statement)
                case Allocate():
                    self.allocate(scope, statement, is_last=position == len(block) - 1)
                case Declare(registers):
                    for register in registers:
                        name = scope.names.fresh(register.attr.name)
                        scope.symbols[register.attr] = name
                        scope.function.undefined[register.attr] = self.print.type(register)
                    self._declare_unless_assigned(scope, statement, block[position + 1 :])
                case ir.Barrier():
                    scope.forget(key for part in scope.values for key in scope.function.reads(part))
                    scope.lines.append("barrier(CLK_LOCAL_MEM_FENCE);")
                case ir.FreeRegisters():
                    self.print.prelude.frees_registers = True
                    scope.lines.append("TC_FREE_REGISTERS();")
                case Prefetch(load) if self.dialect.can_prefetch:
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

    def for_statement(self, scope: Scope, loop: For) -> None:
        for bound, role in ((loop.start, "start"), (loop.stop, "stop")):
            for atom, _ in bound.terms:
                if atom.index is bound:
                    self.print.index_names.setdefault(atom, f"{loop.var.name}_{role}")
        self.loop(scope, loop, *(self.print.index(scope, x) for x in (loop.start, loop.stop)))

    def loop(self, scope: Scope, loop: For, start: str, stop: str) -> None:
        scope.forget(target.attr for target in ir.targets(loop.body))
        inner = Scope(scope.function, scope)
        name = inner.symbols[loop.var] = inner.names.fresh(loop.var.name)
        head = f"for ({self.dialect.index_type} {name} = {start}; {name} < {stop}; {name}++)"
        scope.block(head, self.block(inner, loop.body))

    def _if(self, scope: Scope, statement: If) -> None:
        condition = unwrap(self.print.value(scope, statement.condition))
        scope.block(f"if ({condition})", self.block(Scope(scope.function, scope), statement.body))
        if statement.otherwise:
            scope.lines.pop()
            scope.block("} else", self.block(Scope(scope.function, scope), statement.otherwise))
        scope.forget(target.attr for target in ir.targets((statement,)))

    def _while(self, scope: Scope, statement: ir.While) -> None:
        scope.forget(target.attr for target in ir.targets(statement.body))
        inner = Scope(scope.function, scope)
        inner.count([statement.condition])
        condition = unwrap(self.print.value(inner, statement.condition))
        if self.print.errors or any(part.op is Op.CHECK for part in ir.nodes(statement.body)):
            # After a bad index, the loop might wait for a value that never comes.
            scope.function.uses_context = True
            condition = f"({condition}) && !{self.dialect.status}"
        head = f"while ({condition})"
        if inner.text():  # the condition takes lines of its own
            head = "for (;;)"
            inner.lines.append(f"if (!({condition})) break;")
        scope.block(head, self.block(inner, statement.body))

    def allocate(self, scope: Scope, statement: Allocate, *, is_last: bool) -> None:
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
        self.block(inner, statement.body)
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
