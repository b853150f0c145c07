"""Prints what a library works out from run-time sizes: their checks, and what follows from them.

These are the conditions and formulas that a call from Python evaluates, printed as plain C99.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from codegen import scopes
from codegen.c99 import C99Dialect
from codegen.expressions import Expressions
from codegen.index_width import magnitude
from codegen.names import Names
from codegen.passes.operations import expand
from codegen.prelude import Type
from codegen.scopes import Scope
from codegen.source import render
from codegen.storage import Storage, whole
from schedules.machine import INSTRUCTION_SETS
from te import node
from te.dtypes import INT64
from te.index import MAX_SIZE, Atom, Index, Kind, Var, maximum, product
from te.node import Node, Op
from te.sizes import GivenSize
from te.tensor import Constant, Tensor
from te.text import show_shape, unwrap
from tensorc.aot.function import Argument, Function
from tensorc.aot.statuses import Status, Statuses
from tensorc.aot.weights import Weights

_MACHINE = INSTRUCTION_SETS["c99"]


class SizeCode(NamedTuple):
    """The bodies of a function's helpers, which find the sizes in an array `sizes`."""

    check: list[str]  # returns a status
    finders: list[list[str]]  # one for each given size: reads `buffers`, and sets `*tc_size`
    values: list[str]  # fills `tc_values`


class _Dialect(C99Dialect):
    def __init__(self, status_of: Callable[[int], int]):
        super().__init__(_MACHINE)
        self._status_of = status_of

    def report(self, status: int) -> str:
        return f"return {self._status_of(status)};"


class _CheckedExpressions(Expressions):
    """A caller may pass any sizes, so arithmetic that could overflow notes it in `*tc_overflow`."""

    checks_overflow = False

    def index(self, scope: Scope, index: Index) -> str:
        if magnitude(index) <= 2**63 or not index.terms:
            return super().index(scope, index)
        terms = []
        for atom, scale in index.terms:
            if atom.kind is Kind.PRODUCT:
                factors = [self.index(scope, factor) for factor in atom.args]
            else:
                factors = [self._atom(scope, atom)]
            terms.append(self._joined("tc_times", factors + [str(scale)] * (scale != 1)))
        constant = [super().index(scope, Index.of(index.const))] if index.const else []
        return self._joined("tc_plus", terms + constant)

    def _joined(self, operation: str, operands: Sequence[str]) -> str:
        self.checks_overflow |= len(operands) > 1
        return reduce(lambda a, b: f"{operation}({a}, {b}, tc_overflow)", operands)


class SizePrinter:
    """For all the functions of one library. `prelude()` gives what they need before them."""

    def __init__(self, prefix: str, statuses: Statuses, weights: Weights):
        self.prefix, self.statuses, self.weights = prefix, statuses, weights
        self.dialect = _Dialect(lambda n: statuses.for_index(list(self.checked.errors)[n - 1]))
        self.checked = _CheckedExpressions(_MACHINE, {}, self.dialect)
        self.plain = Expressions(_MACHINE, {}, self.dialect)  # for sizes that have been checked

    def prelude(self) -> str:
        return _prelude(self.dialect)

    def count(self, function: Function, argument: Argument) -> str:
        """The number of an array's elements, as the example program works it out."""
        if argument in function.shaped:
            return " * ".join(f"{argument.shape_name}[{n}]" for n in range(argument.tensor.ndim))

        def show(atom: Atom) -> str:
            if isinstance(atom, Var):
                return function.sizes[atom]
            operands = [arg.format(show) for arg in atom.args]
            if atom.kind is Kind.PRODUCT:
                return " * ".join(operands)
            return f"index_{atom.kind.name.lower()}({', '.join(operands)})"

        return argument.elements.format(show)

    def example_prelude(self, functions: Sequence[Function]) -> str:
        """What `count` calls."""
        dialect = C99Dialect(_MACHINE)
        atoms = (atom for f in functions for x in f.inputs for atom in x.elements.atoms())
        used = {atom.kind.name.lower() for atom in atoms if atom.kind > Kind.PRODUCT}
        dialect.prelude.index_functions = used
        return _prelude(dialect)

    def code(self, function: Function, values: Sequence[Index]) -> SizeCode:
        finders = [self._finder(function, size) for size in function.given]
        return SizeCode(self._check(function), finders, self._values(function, values))

    def _check(self, function: Function) -> list[str]:
        scope = _new_scope()
        conditions = {x: status for x, status in self._conditions(function) if x is not node.TRUE}
        for holds, status in conditions.items():
            self._require(scope, holds, status)
        return _with_sizes(function, scope)

    def _conditions(self, function: Function) -> Iterator[tuple[Node, int | str]]:
        for argument in function.inputs:
            tensor = argument.tensor
            if (holds := node.all_of(map(node.nonneg, tensor.dims))) is not node.TRUE:
                message = f"the shape {show_shape(tensor.dims)} of {tensor.name!r} is negative"
                yield holds, self.statuses.for_shape(message)
        for requirement in function.interface.requirements.values():
            if requirement.holds is not node.TRUE:
                yield requirement.holds, self.statuses.for_shape(requirement.message)
        for dims in (*function.interface.shapes, *(x.tensor.dims for x in function.inputs)):
            elements = product(maximum(extent, 1) for extent in dims)
            yield node.nonneg(MAX_SIZE - 1 - elements), f"{self.prefix}_{Status.TOO_LARGE.name}"

    def _finder(self, function: Function, size: GivenSize) -> list[str]:
        scope = _new_scope()
        storages = {x: self._operand(function, scope, x) for x in dict.fromkeys(size.operands)}

        def flatten(part: Node) -> Node:
            is_load = part.op is Op.LOAD
            return storages[part.attr].read(part.args[1:], part.args[0]) if is_load else part

        value, valid = (node.rewrite(part, flatten) for part in (size.value, size.valid))
        limits = (node.const(0, INT64), value), (value, node.const(MAX_SIZE - 1, INT64))
        holds = node.all_of((valid, *(node.apply(Op.LE, *pair) for pair in limits)))
        value, holds = (node.rewrite(part, expand) for part in (value, holds))
        scope.count([value, holds])
        message = size.message or f"the inputs give no valid size {size.name!r}"
        self._require(scope, holds, self.statuses.for_shape(message))
        scope.lines.append(f"*tc_size = {unwrap(self.checked.value(scope, value))};")
        return _with_sizes(function, scope)

    def _operand(self, function: Function, scope: Scope, tensor: Tensor) -> Storage:
        """Defines a pointer to the elements of an input or a constant."""
        storage = Storage.create(tensor.name, tensor.dtype, whole(tensor.dims))
        name = scope.symbols[storage.buffer] = scope.names.fresh(tensor.name)
        element = Type(storage.buffer.dtype)
        if isinstance(tensor.op, Constant):
            address = f"tc_weights + {self.weights.add(tensor.op.array)}"
        else:
            address = f"buffers[{function.signature.inputs.index(tensor)}]"
            is_filled = node.all_of(node.nonneg(extent - 1) for extent in tensor.dims)
            count = unwrap(self.checked.value(scope, is_filled))
            failure = f"{self.prefix}_{Status.BAD_POINTER.name}"
            test = f"!tc_is_usable({address}, {count}, {element.bytes})"
            scope.lines.append(f"if ({test}) return {failure};")
        scope.lines.append(f"const {element} *const {name} = (const void *)({address});")
        return storage

    def _values(self, function: Function, values: Sequence[Index]) -> list[str]:
        scope = _new_scope()
        for place, index in enumerate(values):
            scope.lines.append(f"tc_values[{place}] = {self.plain.index(scope, index)};")
        return _with_sizes(function, scope)

    def _require(self, scope: Scope, holds: Node, status: int | str) -> None:
        failed = node.rewrite(node.negate(holds), expand)
        scope.lines.append(f"if ({unwrap(self.checked.value(scope, failed))}) return {status};")


def _prelude(dialect: C99Dialect) -> str:
    if not dialect.prelude.helpers and not dialect.prelude.index_functions:
        return ""
    return render("helpers", machine=_MACHINE, dialect=dialect, prelude=dialect.prelude) + "\n"


def _new_scope() -> Scope:
    return scopes.Function("", Names()).top


def _with_sizes(function: Function, scope: Scope) -> list[str]:
    used = scope.function.parameters
    places = [(used[size], place) for place, size in enumerate(function.sizes) if size in used]
    return [f"const int64_t {name} = sizes[{place}];" for name, place in places] + scope.text()
