"""Tensors, and the operations that give them their values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import EllipsisType
from typing import Any, NoReturn

import numpy as np

from te import dtypes, node
from te.dtypes import BOOL, INT64, Array, DType
from te.errors import ArgumentError, BoundsError, DeclarationError, DTypeError
from te.expr import Axis, Expr, Operators, Size, as_expr, as_index, as_size, operate
from te.index import Index, Var
from te.limits import MAX_OPERATIONS
from te.node import Node, Op
from te.text import show_shape


@dataclass(frozen=True)
class Requirement:
    """A condition on run-time sizes, which a kernel checks before it starts."""

    holds: Node
    message: str


class Operation:
    """The source of one or more tensors."""

    def __init__(self, name: str, dims: Sequence[Index], types: Sequence[DType]):
        self.name, self.dims = name, tuple(dims)
        self.outputs = tuple(Tensor(self, position, dtype) for position, dtype in enumerate(types))
        self.inputs: tuple[Tensor, ...] = ()

    def dims_of(self, position: int) -> tuple[Index, ...]:
        return self.dims


class Placeholder(Operation):
    """An array that is passed at each call."""


class Constant(Operation):
    """An array that is known at build time."""

    def __init__(self, name: str, array: Array):
        super().__init__(name, [Index.of(extent) for extent in array.shape], [array.dtype])
        self.array = array


class Memory(Operation):
    """An array that the statements of a program read and write."""


def memory(name: str, dims: Sequence[Index], dtype: DType) -> Tensor:
    return Memory(name, dims, [dtype]).outputs[0]


class Compute(Operation):
    """Elements defined by `body` at each point of `axes`.

    If the body is a reduction there is one output for each of its values.
    """

    def __init__(
        self,
        name: str,
        axes: Sequence[Var],
        body: Node,
        requirements: Sequence[Requirement] = (),
    ):
        types = body.attr.dtypes if body.op is Op.REDUCE else [body.dtype]
        super().__init__(name, [axis.extent for axis in axes], types)
        self.axes, self.body, self.requirements = tuple(axes), body, tuple(requirements)
        self.inputs = tensors_read(body)

    @property
    def axis(self) -> list[Axis]:
        return [Axis(axis) for axis in self.axes]

    @property
    def reduce_axis(self) -> list[Axis]:
        return [Axis(axis) for axis in reduce_axes(self.body)]


class Program(Compute):
    """Statements that run at each point of `axes`. No two points touch one element.

    The body is a STEPS node whose reads are in range already. It writes each output under the name
    of one of `memories`, which start as copies of `bases` if there are any.
    """

    def __init__(
        self,
        name: str,
        axes: Sequence[Var],
        body: Node,
        memories: Sequence[Tensor],
        requirements: Sequence[Requirement],
        bases: Sequence[Tensor] = (),
    ):
        super().__init__(name, axes, body, list(dict.fromkeys(requirements)))
        self.memories, self.bases = tuple(memories), tuple(bases)
        self.outputs = tuple(Tensor(self, n, x.dtype) for n, x in enumerate(memories))
        self.inputs = tuple(dict.fromkeys((*bases, *self.inputs)))

    def dims_of(self, position: int) -> tuple[Index, ...]:
        return self.memories[position].dims


class Tensor(Operators):
    """A symbolic array. Index it for an element, or combine whole tensors with operators."""

    def __init__(self, op: Operation, position: int, dtype: DType):
        self.op, self.position, self.dtype = op, position, dtype

    @property
    def name(self) -> str:
        return self.op.name if len(self.op.outputs) == 1 else f"{self.op.name}_{self.position}"

    @property
    def dims(self) -> tuple[Index, ...]:
        return self.op.dims_of(self.position)

    @cached_property
    def shape(self) -> tuple[Size, ...]:
        return tuple(map(as_size, self.dims))

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def T(self) -> Tensor:  # noqa: N802
        from te.ops import transpose

        return transpose(self)

    def __getitem__(self, key: Any) -> Expr:
        key = tuple(key) if isinstance(key, tuple | list) else (key,)
        if any(isinstance(x, slice | EllipsisType | None) for x in key):
            raise DTypeError(
                f"{self!r} takes an index for each axis, and no slices; use ops.strided_slice or "
                "ops.expand_dims, or a te.reduce_axis to run along an axis"
            )
        if len(key) != self.ndim:
            raise BoundsError(
                f"{self!r} takes {self.ndim} indices, but got {len(key)}; write one element as "
                f"{self._example}, or select parts with ops.take or ops.compress"
            )
        indices = [self._as_index(value) for value in key]
        return Expr(node.make(Op.LOAD, self.dtype, (node.TRUE, *indices), self))

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise DTypeError(
            f"{self!r} cannot be assigned to; declare a new tensor with te.compute, "
            "ops.update_slice or te.scatter"
        )

    def __call__(self, *key: Any) -> Expr:
        return self[key]

    def __matmul__(self, other: Tensor) -> Tensor:
        from te.ops import matmul

        return matmul(self, other)

    def __rmatmul__(self, other: Any) -> Tensor:
        from te.ops import matmul

        return matmul(other, self)

    def __eq__(self, other: object) -> Any:
        return _Comparison.of(Op.EQ, self, other)

    def __ne__(self, other: object) -> Any:
        return _Comparison.of(Op.NE, self, other)

    __hash__ = object.__hash__

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self  # it never changes

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(f"{self!r} cannot be pickled; declare it again in the other process")

    def __bool__(self) -> bool:
        raise DTypeError(f"{self!r} has no value until a kernel runs, so it is not true or false")

    def __iter__(self) -> Iterator[NoReturn]:
        raise DTypeError(f"{self!r} cannot be iterated or unpacked; index it inside te.compute")

    def __repr__(self) -> str:
        return f"Tensor({self.name!r}, {show_shape(self.dims)}, {self.dtype})"

    def as_element(self) -> Expr:
        if self.ndim:
            raise DTypeError(
                f"expected one element's value, but got {self!r}; index it, as in {self._example}, "
                "or use tensorc.ops on whole tensors"
            )
        return self[()]

    @property
    def _example(self) -> str:
        indices = ", ".join("ijk"[: self.ndim]) + ", ..." * (self.ndim > 3)
        return f"{self.name}[{indices or '()'}]"

    def _lift(self, name: str, function: Callable[..., Expr], operands: Sequence[Any]) -> Tensor:
        from te.declare import elementwise

        return elementwise(function, *operands, name=name)

    def _as_index(self, value: Any) -> Node:
        if (index := as_index(value)) is not None:
            return node.index(index)
        if not isinstance(value, Expr) or not dtypes.is_integer(value.dtype):
            what = f"a {value.dtype} value" if isinstance(value, Expr) else repr(value)
            raise DTypeError(
                f"an index of {self.name!r} must be an integer expression, but got {what}; use // "
                "to divide indices, .astype to convert values, and ops.take to index by a tensor"
            )
        return node.cast(as_expr(value).node, INT64)


class _Comparison(Tensor):
    """`a == b`, elementwise. Python also asks it of lists, so as a truth it says if `a is b`.

    It is declared only once it is used as a tensor.
    """

    def __init__(self, op: Op, a: Tensor, b: Any):
        self.position, self.dtype, self._parts = 0, BOOL, (op, a, b)

    @classmethod
    def of(cls, op: Op, a: Tensor, b: Any) -> Any:
        is_operand = isinstance(b, Operators | int | float | np.generic | np.ndarray)
        return cls(op, a, b) if is_operand else NotImplemented

    @cached_property
    def op(self) -> Operation:  # type: ignore[override]
        op, a, b = self._parts
        declared = a._lift(op.value, lambda x, y: operate(op, x, y), (a, b)).op
        declared.outputs = (self,)
        return declared

    def __bool__(self) -> bool:
        op, a, b = self._parts
        return (a is b) == (op is Op.EQ) if isinstance(b, Tensor) else super().__bool__()


def name_operands(error: Exception, operands: Iterable[Any]) -> None:
    """Add the tensors among `operands` to a message that shows none."""
    tensors = [repr(x) for x in operands if isinstance(x, Tensor)]
    if tensors and "Tensor(" not in str(error):
        error.args = (f"{error} (given {', '.join(tensors)})",)


def tensors_read(body: Node) -> tuple[Tensor, ...]:
    read = dict.fromkeys(load.attr for load in node.loads(body))
    return tuple(tensor for tensor in read if not isinstance(tensor.op, Memory))


def redirected(body: Node, twins: Mapping[Tensor, Tensor]) -> Node:
    """`body`, reading each tensor's twin in its place."""

    def rule(part: Node) -> Node:
        is_read = part.op is Op.LOAD and part.attr in twins
        return node.make(Op.LOAD, part.dtype, part.args, twins[part.attr]) if is_read else part

    return node.rewrite(body, rule)


def reduce_axes(body: Node) -> tuple[Var, ...]:
    """The axes that a body runs over itself: those of a reduction, or a program's ordered ones."""
    return body.attr.axes if body.op in (Op.REDUCE, Op.STEPS) else ()


def operations(outputs: Iterable[Tensor]) -> list[Operation]:
    """Every operation that `outputs` need, each after those that it reads."""
    order: dict[Operation, None] = {}
    pending = [(tensor.op, False) for tensor in reversed(list(outputs))]
    while pending:
        op, expanded = pending.pop()
        if expanded:
            order[op] = None
            if len(order) > MAX_OPERATIONS:
                raise DeclarationError(
                    f"the outputs need more than the limit of {MAX_OPERATIONS:,} operations; "
                    "build the graph in parts, or write what repeats as a te.scan"
                )
        elif op not in order:
            pending.append((op, True))
            pending += [(tensor.op, False) for tensor in reversed(op.inputs)]
    return list(order)
