"""The meaning of a program: its statements, run one at a time on NumPy arrays."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from te import statements
from te.dtypes import Array
from te.index import Var
from te.interpret import interpreter
from te.node import Node, Op
from te.signature import shape_of
from te.tensor import Program, Tensor


@np.errstate(all="ignore")
def execute(op: Program, sizes: dict[Var, int], inputs: Mapping[Tensor, Array]) -> list[Array]:
    run = _Run(sizes, inputs)
    for position, output in enumerate(op.memories):
        run.allocate(output)
        if op.bases:
            run.arrays[output][...] = inputs[op.bases[position]]
    step, *first_state = op.body.args
    for _ in run.each(op.axes):
        run.arrays.update(
            zip(op.body.attr.state, map(np.array, run.values(first_state)), strict=True)
        )
        for _ in run.each(op.body.attr.axes):
            run.statement(step)
    return [run.arrays[output] for output in op.memories]


class _Run:
    def __init__(self, sizes: dict[Var, int], inputs: Mapping[Tensor, Array]):
        self.point, self.arrays = dict(sizes), dict(inputs)
        self._interpreters: dict[tuple[Node, ...], Callable[[], list[Array]]] = {}

    def each(self, axes: Iterable[Var]) -> Iterable[None]:
        for position in itertools.product(*(range(x.extent.evaluate(self.point)) for x in axes)):
            self.point.update(zip(axes, position, strict=True))
            yield None

    def allocate(self, memory: Tensor) -> None:
        self.arrays[memory] = np.empty(shape_of(memory, self.point), memory.dtype)

    def values(self, roots: Iterable[Node]) -> list[Any]:
        key = tuple(roots)
        if key not in self._interpreters:
            self._interpreters[key] = interpreter(key, self.point, self.arrays)
        return self._interpreters[key]()

    def statement(self, statement: Node) -> None:
        args = statement.args
        match statement.op:
            case Op.SEQUENCE:
                for part in args:
                    self.statement(part)
            case Op.ALLOCATE:
                self.allocate(statement.attr)
            case Op.STORE:
                targets, values = zip(*statements.assignments(statement), strict=True)
                results = [value.copy() for value in self.values(values)]
                for target, result in zip(targets, results, strict=True):
                    self.arrays[target.attr][*map(int, self.values(target.args[1:]))] = result
            case Op.BRANCH:
                self.statement(args[1] if self.values(args[:1])[0] else args[2])
            case Op.LOOP:
                for value in range(*self.values(args[:2])):
                    self.point[statement.attr] = value
                    self.statement(args[2])
            case Op.WHILE:
                while self.values(args[:1])[0]:
                    self.statement(args[1])
