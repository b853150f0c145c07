"""Declarations as plain data with no names, to hash them and to send them to workers.

A form is a table whose rows refer to earlier rows. The records' keys are hashes of forms, so a
change to what is written here orphans every record.
"""

import hashlib
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from te import dtypes, node
from te.bounds import Safe
from te.encoding import decode, encode
from te.index import Index, Var
from te.node import Node, Op, Variable
from te.reduction import Reducer, Reduction
from te.signature import Signature
from te.statements import Steps
from te.tensor import (
    Compute,
    Constant,
    Memory,
    Operation,
    Placeholder,
    Program,
    Requirement,
    Tensor,
)

_MESSAGE = "an index or a size is out of range"  # the real ones hold names


class Form(NamedTuple):
    rows: list[list[Any]]
    inputs: list[int]
    outputs: list[int]


def hash_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Writer:
    """Operations must be written after those that they read."""

    def __init__(self, sizes: Iterable[Var]):
        self.rows: list[list[Any]] = []
        self.numbers: dict[Any, int] = {}
        self.sizes = sorted(sizes, key=lambda size: size.key)
        for size in self.sizes:
            self._add(size, "size")

    def form(self, inputs: Iterable[Tensor], outputs: Iterable[Tensor]) -> Form:
        return Form(self.rows, self.each(inputs), self.each(outputs))

    def source(self, tensor: Tensor, is_constant: bool) -> None:
        """A tensor whose values come from outside."""
        self._array(tensor, "constant" if is_constant else "placeholder")

    def operation(self, op: Operation) -> None:
        if not isinstance(op, Compute):
            return self.source(op.outputs[0], isinstance(op, Constant))
        parts = [self.each(op.axes), self.number(op.body)]
        parts.append(self.each(requirement.holds for requirement in op.requirements))
        if isinstance(op, Program):
            parts += [self.each(op.memories), self.each(op.bases)]
        return self._outputs(op, "program" if isinstance(op, Program) else "compute", parts)

    def formula(self, op: Operation, axes: Sequence[Var], body: Node) -> None:
        """`op` with a body whose reads are in range already."""
        parts = [self.each(axes), self.number(body)]
        if isinstance(op, Program):
            self._outputs(op, "program", [*parts, [], self.each(op.memories), self.each(op.bases)])
        else:
            self._outputs(op, "formula", parts)

    def each(self, things: Iterable[Any]) -> list[int]:
        return list(map(self.number, things))

    def number(self, thing: Any) -> int:
        if thing in self.numbers:
            pass
        elif isinstance(thing, Node):
            for part in node.walk(thing, skip=self.numbers.__contains__):
                operands, attr = self.each(part.args), self._attr(part)
                self._add(part, "node", part.op.value, part.dtype.name, operands, attr)
        elif isinstance(thing, Var):
            self._add(thing, "axis", self.index(thing.start), self.index(thing.stop))
        elif isinstance(thing, Reducer):
            parts = (thing.left, thing.right, thing.merged, thing.identity)
            self._add(thing, "reducer", *map(self.each, parts))
        else:
            assert isinstance(thing.op, Memory)
            self._array(thing, "memory")
        return self.numbers[thing]

    def index(self, index: Index) -> Any:
        return _sorted(encode(index, self.number)) if index.terms else index.const

    def _attr(self, part: Node) -> Any:
        attr = part.attr
        match part.op:
            case Op.CONST:
                return attr.hex()
            case Op.INDEX | Op.NONNEG:
                return self.index(attr)
            case Op.LOAD | Op.ALLOCATE | Op.LOOP:
                return self.number(attr)
            case Op.REDUCE:
                types = [dtype.name for dtype in attr.dtypes]
                return [self.number(attr.reducer), self.each(attr.axes), types, attr.position]
            case Op.STEPS:
                return [self.each(attr.axes), self.each(attr.state)]
            case Op.VARIABLE | Op.CHECK:
                return None
        return attr

    def _array(self, tensor: Tensor, kind: str) -> None:
        self._add(tensor, kind, list(map(self.index, tensor.dims)), tensor.dtype.name)

    def _outputs(self, op: Operation, kind: str, parts: Sequence[Any]) -> None:
        self._add(op, kind, *parts)
        for position, tensor in enumerate(op.outputs):
            self._add(tensor, "output", self.numbers[op], position)

    def _add(self, thing: Any, *row: Any) -> None:
        self.numbers[thing] = len(self.rows)
        self.rows.append(list(row))


def _sorted(index: dict[str, Any]) -> dict[str, Any]:
    """Terms come in the order that their axes were declared, which is no part of a formula."""
    for atom, _ in index["sum"]:
        if isinstance(atom, dict):
            atom["of"] = list(map(_sorted, atom["of"]))
    return index | {"sum": sorted(index["sum"], key=repr)}


def whole_form(signature: Signature) -> tuple[Form, Writer]:
    writer = Writer(signature.sizes)
    for op in dict.fromkeys((*(tensor.op for tensor in signature.inputs), *signature.operations)):
        writer.operation(op)
    return writer.form(signature.inputs, signature.outputs), writer


class Declared:
    """A form, declared again. Its constants are blank until their arrays are set.

    Each run-time size is the length of one more input, since a kernel's own may not show it.
    """

    def __init__(self, form: Form):
        self.things: list[Any] = []
        for kind, *parts in form.rows:
            self.things.append(self._declare(f"{kind[0]}{len(self.things)}", kind, parts))
        self.sizes = [x for x in self.things if isinstance(x, Var) and x.is_size]
        rulers = [Placeholder(f"{n}_ruler", [n.index], [dtypes.UINT8]) for n in self.sizes]
        self.inputs, self.outputs = self.each(form.inputs), self.each(form.outputs)
        self.signature = Signature([*(x.outputs[0] for x in rulers), *self.inputs], self.outputs)

    def each(self, numbers: Iterable[int]) -> tuple[Any, ...]:
        return tuple(self.things[number] for number in numbers)

    def index(self, data: Any) -> Index:
        if isinstance(data, int):
            return Index.of(data)
        return decode(data, lambda number: self.things[number].index)

    def _declare(self, name: str, kind: str, parts: list[Any]) -> Any:
        match kind, parts:
            case "node", [op, dtype, args, attr]:
                operands = self.each(args)
                return node.make(Op(op), dtypes.as_dtype(dtype), operands, self._attr(Op(op), attr))
            case "size", []:
                return Var(name)
            case "axis", [start, stop]:
                return Var(name, self.index(stop), self.index(start))
            case "reducer", _:
                return Reducer("reduce", *map(self.each, parts))
            case "output", [op, position]:
                return self.things[op].outputs[position]
            case "constant", [shape, dtype]:
                blank = np.broadcast_to(np.zeros((), dtypes.as_dtype(dtype)), shape)
                return Constant(name, blank).outputs[0]
            case "placeholder" | "memory", [dims, dtype]:
                source = Memory if kind == "memory" else Placeholder
                return source(name, [*map(self.index, dims)], [dtypes.as_dtype(dtype)]).outputs[0]
        axes, body = self.each(parts[0]), self.things[parts[1]]
        if kind == "formula":
            return Safe(name, axes, body)
        requirements = [Requirement(holds, _MESSAGE) for holds in self.each(parts[2])]
        if kind == "compute":
            return Compute(name, axes, body, requirements)
        return Program(name, axes, body, self.each(parts[3]), requirements, self.each(parts[4]))

    def _attr(self, op: Op, attr: Any) -> Any:
        match op:
            case Op.CONST:
                return bytes.fromhex(attr)
            case Op.INDEX | Op.NONNEG:
                return self.index(attr)
            case Op.LOAD | Op.ALLOCATE | Op.LOOP:
                return self.things[attr]
            case Op.REDUCE:
                types = tuple(map(dtypes.as_dtype, attr[2]))
                return Reduction(self.things[attr[0]], self.each(attr[1]), types, attr[3])
            case Op.STEPS:
                return Steps(*map(self.each, attr))
            case Op.VARIABLE:
                return Variable("value")
            case Op.CHECK:
                return _MESSAGE
        return attr
