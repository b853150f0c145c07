"""A hash of everything in a declaration that its generated code depends on."""

import hashlib
from collections.abc import Iterable
from typing import Any

from te import node
from te.index import Index, Var
from te.node import Node, Op, Variable
from te.reduction import Reduction
from te.signature import Signature
from te.tensor import Compute, Program, Tensor


def digest(signature: Signature) -> str:
    """Equal for declarations that differ at most in the values of their constants."""
    writer = _Writer()
    for tensor in signature.inputs:
        writer.write("input", tensor, tensor.name, tensor.dims, tensor.dtype)
    for op in signature.operations:
        writer.write(
            type(op).__name__, op.name, op.dims, [(x, x.dtype, x.dims) for x in op.outputs]
        )
        if isinstance(op, Compute):
            conditions = [requirement.holds for requirement in op.requirements]
            writer.nodes([op.body, *conditions])
            writer.write(op.axes, op.body, conditions, [r.message for r in op.requirements])
        if isinstance(op, Program):
            writer.write(op.memories, op.bases)
    writer.write("outputs", signature.outputs, signature.sizes)
    return writer.hash.hexdigest()


class _Writer:
    """Numbers tensors, variables and nodes in the order met, so addresses never matter."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.numbers: dict[Any, int] = {}

    def write(self, *parts: Any) -> None:
        self.hash.update(ascii(self._plain(parts)).encode())

    def nodes(self, roots: Iterable[Node]) -> None:
        for part in node.walk(*roots, skip=self.numbers.__contains__):
            self.write(part, part.op.value, part.dtype, part.args, part.attr)
            if part.op is Op.ALLOCATE:
                self.write(part.attr.name)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, Node | Tensor | Variable):
            return self.numbers.setdefault(value, len(self.numbers))
        if isinstance(value, Var):
            if value not in self.numbers:
                self.numbers[value] = len(self.numbers)
                self.write(value.name, value.is_size, value.start, value.stop)
            return self.numbers[value]
        if isinstance(value, Index):
            atoms = [a if isinstance(a, Var) else (int(a.kind), a.args) for a, _ in value.terms]
            return self._plain(atoms), [scale for _, scale in value.terms], value.const
        if isinstance(value, Reduction):
            reducer = value.reducer
            parts = (reducer.left, reducer.right, reducer.merged, reducer.identity)
            self.nodes(part for group in parts for part in group)
            return self._plain((reducer.name, parts, *value[1:]))
        if isinstance(value, tuple | list):
            return [self._plain(item) for item in value]
        return getattr(value, "str", value)  # a dtype's code is far quicker than its repr
