"""What is known of a tensor before any call: its elements, as numbers or expressions of sizes.

Small tensors are folded by simplifying their own declarations at each position. So shape
arithmetic needs no second implementation, and gives what a kernel would give.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeGuard

import numpy as np

from te import dtypes, node
from te.declare import axes_for, constant, placeholder
from te.dtypes import Array
from te.evaluator import evaluate
from te.expr import Expr, Size, as_index, as_size, from_index, operate
from te.index import Index, Var, row_major
from te.interpret import interpret
from te.node import Node, Op
from te.signature import sizes_of
from te.sizes import size
from te.tensor import Compute, Constant, Operation, Placeholder, Program, Tensor, operations
from tensorc.onnx.errors import UnsupportedError

# Enough for the pads of any shape. Floats matter only as scales and scalars.
_MOST_INTEGERS, _MOST_FLOATS = 64, 8
_MOST_EVALUATED = 2**28


class Known(Tensor):
    """A small tensor that gives a literal, and not a load, wherever it is read at a fixed place."""

    def __init__(self, op: Operation, elements: Sequence[Node]):
        super().__init__(op, 0, op.outputs[0].dtype)
        self.elements, op.outputs = elements, (self,)

    def __getitem__(self, key: Any) -> Expr:
        load = super().__getitem__(key)
        offset = _offset(load.node)
        return load if offset is None else Expr(self.elements[offset])


class Folder:
    def __init__(self) -> None:
        # The placeholders and run-time sizes that each operation depends on.
        self._sources: dict[Operation, frozenset[Tensor | Var]] = {}
        self._elements: dict[Tensor, tuple[Node, ...]] = {}
        self._folded: dict[tuple[Any, ...], Tensor] = {}
        self._sizes: dict[Node, Size] = {}
        self._stand_ins: set[Tensor] = set()

    def folded(self, tensor: Tensor, name: str) -> Tensor:
        """`tensor`, or its known elements in place of the stages that gave them."""
        elements = self.elements(tensor)
        return self.known(name, tensor, elements) if elements else tensor

    def known(self, name: str, like: Tensor, elements: tuple[Node, ...]) -> Tensor:
        key = (like.dims, elements)
        if key not in self._folded:
            known = self._folded[key] = Known(_declare(name, like, elements), elements)
            self._elements[known] = elements
            self._sources[known.op] = frozenset().union(*(x.vars for x in elements))
        return self._folded[key]

    def elements(self, tensor: Tensor) -> tuple[Node, ...] | None:
        """The elements in row-major order, if the tensor is small and needs no input's data."""
        self._visit(tensor.op)
        return self._elements.get(tensor)

    def array(self, tensor: Tensor) -> Array | None:
        """The tensor's value, if it depends on constants alone."""
        elements = self.elements(tensor)
        if isinstance(tensor.op, Constant):
            return tensor.op.array
        if elements is not None:
            return _as_array(tensor, elements)
        if self._sources[tensor.op]:
            return None
        if not all(_fits(op.dims, _MOST_EVALUATED) for op in operations([tensor])):
            raise UnsupportedError(f"{tensor!r} is too large to compute while the model loads")
        return np.asarray(evaluate([], tensor))

    def size(self, element: Node) -> Size:
        """An element as an integer. Each call works out what the index algebra cannot hold."""
        if (index := as_size_index(element)) is not None:
            return as_size(index)
        if element not in self._sizes:
            self._sizes[element] = size(Expr(node.cast(element, dtypes.INT64)), "extent")
        return self._sizes[element]

    def sources(self, tensor: Tensor) -> frozenset[Tensor | Var]:
        """The placeholders and run-time sizes that the tensor depends on."""
        self._visit(tensor.op)
        return self._sources[tensor.op]

    def inputs(self, tensor: Tensor) -> list[Tensor]:
        """The graph's inputs whose data the tensor depends on."""
        return [x for x in self.sources(tensor) - self._stand_ins if isinstance(x, Tensor)]

    def stand_in(self, name: str, shape: Sequence[Size], parts: Sequence[Tensor]) -> Tensor:
        """A placeholder for a value made of `parts`, which has its first part's type."""
        x = placeholder(shape, parts[0].dtype, name)
        self._sources[x.op] = self.sources(x).union(*map(self.sources, parts))
        self._stand_ins.add(x)
        return x

    def definition(self, load: Node) -> Node | None:
        """The formula of a small tensor's element, if it reads only fixed places of others."""
        op = load.attr.op
        if _offset(load) is None or not is_small(load.attr) or not _is_unconditional(op):
            return None
        point = {
            axis: Index.of(int(i.value)) for axis, i in zip(op.axes, load.args[1:], strict=True)
        }
        body = node.rewrite(node.substitute(op.body, point), self.simplify)
        is_plain = all(part.op not in (Op.REDUCE, Op.CHECK) for part in node.walk(body))
        return body if is_plain and None not in map(_offset, node.loads(body)) else None

    def _visit(self, root: Operation) -> None:
        pending = [root]
        while pending:
            op = pending.pop()
            if op in self._sources:
                continue
            if waiting := [x.op for x in op.inputs if x.op not in self._sources]:
                pending += [op, *waiting]
                continue
            own = op.outputs if isinstance(op, Placeholder) else ()
            sources = [self._sources[x.op] for x in op.inputs]
            self._sources[op] = frozenset(sizes_of(op)).union(own, *sources)
            if not any(isinstance(source, Tensor) for source in self._sources[op]):
                for tensor in filter(is_small, op.outputs):
                    if (elements := self._fold(tensor)) is not None:
                        self._elements[tensor] = elements

    def _fold(self, tensor: Tensor) -> tuple[Node, ...] | None:
        op = tensor.op
        if isinstance(op, Constant):
            return tuple(_literal(value, tensor.dtype) for value in op.array.flat)
        if isinstance(op, Program):
            values = None if self._sources[op] else evaluate([], tensor).flat
            return None if values is None else tuple(_literal(x, tensor.dtype) for x in values)
        if not _is_unconditional(op):
            return None
        elements = []
        for point in points(op.axes):
            body = node.substitute(op.body, point)
            if body.op is Op.REDUCE:
                axes = body.attr.axes
                if not _fits([axis.extent for axis in axes], _MOST_INTEGERS):
                    return None
                body = _unrolled(body, tensor.position)
            element = node.rewrite(body, self.simplify)
            if any(part.op in (Op.LOAD, Op.CHECK) for part in node.walk(element)):
                return None
            elements.append(element)
        return tuple(elements)

    def simplify(self, part: Node) -> Node:
        """A part of a formula, folded if its operands are known."""
        if part.op is Op.LOAD:
            source, offset = part.attr, _offset(part)
            if offset is not None and isinstance(source.op, Constant):
                return _literal(source.op.array.flat[offset], part.dtype)
            known = offset is not None and source in self._elements
            return self._elements[source][offset or 0] if known else part
        if part.op is Op.CHECK:
            return part
        if all(arg.value is not None for arg in part.args) and not part.vars:
            return _literal(interpret([part], {}, {})[0], part.dtype)
        indices = [index for arg in part.args if (index := as_size_index(arg)) is not None]
        if len(indices) == len(part.args):
            if part.op is Op.CAST:
                return node.cast(node.index(indices[0]), part.dtype)
            if part.op in node.ARITHMETIC and part.args[0].dtype.kind == "i":
                exact = operate(part.op, *map(from_index, indices))
                if as_index(exact) is not None or part.op in node.COMPARISONS:
                    return node.cast(exact.node, part.dtype)
        return part


def as_size_index(element: Node) -> Index | None:
    """An integer element in the index algebra. A size that a model holds in int32 must fit it."""
    if element.op is Op.CAST and element.dtype == dtypes.INT32:
        element = element.args[0]
        return element.attr if element.op is Op.INDEX else None
    if element.op is Op.CONST and dtypes.is_integer(element.dtype):
        return Index.of(int(element.value))
    return element.attr if element.op is Op.INDEX else None


def _is_unconditional(op: Operation) -> TypeGuard[Compute]:
    return isinstance(op, Compute) and all(r.holds is node.TRUE for r in op.requirements)


def _literal(value: Any, dtype: dtypes.DType) -> Node:
    # The index algebra is exact, so it takes no number that a sum could wrap.
    is_index = dtype == dtypes.INT64 and abs(int(value)) < 2**31
    return node.index(int(value)) if is_index else node.const(value, dtype)


def _fits(dims: Sequence[Index], most: int) -> bool:
    return not any(d.terms for d in dims) and math.prod(max(d.const, 1) for d in dims) <= most


def is_small(tensor: Tensor) -> bool:
    return _fits(tensor.dims, _MOST_FLOATS if dtypes.is_float(tensor.dtype) else _MOST_INTEGERS)


def points(axes: Sequence[Var]) -> Iterator[dict[Var, Index]]:
    for steps in itertools.product(*(range(axis.extent.const) for axis in axes)):
        yield {axis: axis.start + step for axis, step in zip(axes, steps, strict=True)}


def _unrolled(reduction: Node, position: int) -> Node:
    reducer = reduction.attr.reducer
    totals = reducer.identity
    for point in points(reduction.attr.axes):
        where, *values = (node.substitute(arg, point) for arg in reduction.args)
        merged = reducer.merge(totals, values)
        totals = tuple(node.select(where, *pair) for pair in zip(merged, totals, strict=True))
    return node.cast(totals[position], reduction.attr.dtypes[position])


def _offset(load: Node) -> int | None:
    """Where an unguarded load reads, if that is a fixed place inside a tensor of fixed shape."""
    guard, *indices = load.args
    for index, extent in zip(indices, load.attr.dims, strict=True):
        if extent.terms or index.value is None or not 0 <= index.value < extent.const:
            return None
    offset = row_major((Index.of(int(index.value)) for index in indices), load.attr.dims)
    return offset.const if guard is node.TRUE else None


def _as_array(like: Tensor, elements: Sequence[Node]) -> Array | None:
    values = [element.value for element in elements]
    if any(value is None for value in values):
        return None
    return np.array(values, like.dtype).reshape([d.const for d in like.dims])


def _declare(name: str, like: Tensor, elements: Sequence[Node]) -> Operation:
    array = _as_array(like, elements)
    if array is not None and len(set(elements)) > 1:
        return constant(array, name=name).op
    axes = axes_for(like.dims)
    offset = row_major((axis.index for axis in axes), like.dims)
    body = elements[0]
    for place, element in enumerate(elements):
        body = node.select(node.nonneg(offset - place), element, body)
    return Compute(name, axes, body)
