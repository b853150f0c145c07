"""What a call must pass: checking arrays against the declared inputs, and finding the sizes."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from te.dtypes import Array
from te.errors import AllocationError, ArgumentError, DeclarationError, DTypeError, ShapeError
from te.index import MAX_SIZE, Index, Var
from te.interpret import interpret
from te.node import FALSE, TRUE, Node, Op, nonneg, rewrite, walk
from te.sizes import GivenSize
from te.tensor import Compute, Operation, Placeholder, Requirement, Tensor, operations, reduce_axes
from te.text import show_kind, show_shape

_NOT_TENSORS = {
    "ndarray": "declare it with te.placeholder, and pass the array when you call the kernel",
    "Expr": "declare a tensor of such elements with te.compute",
    "SizeExpr": "leave sizes out, since a call finds them from its arrays' shapes",
    "Schedule": "write tensorc.build(inputs, outputs, schedule=s)",
}


class Signature:
    """The inputs and outputs of a kernel, and the operations between them."""

    def __init__(self, inputs: Tensor | Sequence[Tensor], outputs: Tensor | Sequence[Tensor]):
        self.inputs, self.outputs = as_tensors(inputs, "inputs"), as_tensors(outputs, "outputs")
        self.returns_tuple = not isinstance(outputs, Tensor)
        self.operations = operations(self.outputs)
        used = set().union(*map(sizes_of, (*self.operations, *(x.op for x in self.inputs))))
        self._given = _given_sizes(used)
        used = used.union(*(size.value.vars | size.valid.vars for size in self._given))
        operands = [tensor for size in self._given for tensor in size.operands]
        self._check_inputs([*self.operations, *(tensor.op for tensor in operands)])
        # The inputs whose values decide sizes.
        self.size_operands = [n for n, tensor in enumerate(self.inputs) if tensor in operands]
        # Any other size comes from the first input extent in which it is the only unknown.
        self._extents: dict[Var, tuple[int, int]] = {}
        while self._find_size():
            pass
        self.sizes = [*self._extents, *self._given]
        if unknown := sorted(size.name for size in used.difference(self.sizes)):
            raise DeclarationError(
                f"the size {unknown[0]!r} cannot be found from the shapes of the inputs; it must "
                "appear in one, as n or as an expression like 2 * n + 1"
            )

    def arrays(self, values: Sequence[Any]) -> list[Array]:
        """The arguments as NumPy arrays of the declared types, with no copy where possible."""
        if len(values) != len(self.inputs):
            names = ", ".join(tensor.name for tensor in self.inputs)
            hint = "; pass outputs as out=" if len(values) > len(self.inputs) else ""
            if len(values) == 1 and isinstance(values[0], list | tuple | dict):
                hint = "; pass each array by itself, in that order"
            raise ArgumentError(f"expected the inputs ({names}), but got {len(values)}{hint}")
        return [as_array(value, tensor) for value, tensor in zip(values, self.inputs, strict=True)]

    def solve(self, arrays: Sequence[Array]) -> dict[Var, int]:
        """The run-time sizes of a call with these inputs."""
        found: dict[Var, int] = {}
        for size, (argument, axis) in self._extents.items():
            extent, shape = self.inputs[argument].dims[axis], arrays[argument].shape
            offset, step = (extent.evaluate({**found, size: n}) for n in (0, 1))
            given = shape[axis] if axis < len(shape) else offset
            found[size] = min(max((given - offset) // (step - offset or 1), 0), MAX_SIZE - 1)
        inputs = dict(zip(self.inputs, arrays, strict=True))
        for given_size in self._given:
            for tensor in filter(inputs.__contains__, given_size.operands):
                check_shape(tensor, inputs[tensor].shape, found, "input")
            found[given_size] = given_size.evaluate(found, inputs)
        for tensor, array in inputs.items():
            check_shape(tensor, array.shape, found, "input")
        return found

    def _check_inputs(self, needed: Sequence[Operation]) -> None:
        if not self.outputs:
            raise DeclarationError("a kernel needs at least one output")
        for position, tensor in enumerate(self.inputs):
            if not isinstance(tensor.op, Placeholder):
                raise DeclarationError(
                    f"the input {tensor.name!r} is not a placeholder; list only placeholders as "
                    "inputs, and pass what is computed as the outputs"
                )
            if tensor in self.inputs[:position]:
                raise DeclarationError(f"the input {tensor.name!r} is listed twice")
        for op in needed:
            if isinstance(op, Placeholder) and op.outputs[0] not in self.inputs:
                is_twin = any(tensor.name == op.name for tensor in self.inputs)
                raise DeclarationError(
                    f"the outputs need {op.name!r}, which is not among the inputs; add it"
                    + f" (the listed {op.name!r} is another placeholder of that name)" * is_twin
                )

    def _find_size(self) -> bool:
        for argument, tensor in enumerate(self.inputs):
            for axis, extent in enumerate(tensor.dims):
                unknown = list(extent.vars.difference(self._extents))
                slope = extent.slope(unknown[0]) if len(unknown) == 1 else None
                if slope is not None and slope.value and unknown[0] not in self._given:
                    self._extents[unknown[0]] = argument, axis
                    return True
        return False


def _given_sizes(used: Iterable[Var]) -> list[GivenSize]:
    """Those among `used` and behind them, each after the ones that it needs."""
    found, pending = set[GivenSize](), list(used)
    while pending:
        if isinstance(size := pending.pop(), GivenSize) and size not in found:
            found.add(size)
            pending += size.value.vars | size.valid.vars
            pending += (var for x in size.operands for extent in x.dims for var in extent.vars)
    return sorted(found, key=lambda size: size.key)


def as_tensors(given: Any, what: str) -> tuple[Tensor, ...]:
    tensors = tuple(given) if isinstance(given, tuple | list) else (given,)
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            hint = _NOT_TENSORS.get(type(tensor).__name__, "pass a tensor or a list of tensors")
            raise ArgumentError(
                f"the {what} must be tensors, but one is {show_kind(tensor)}; {hint}"
            )
    return tensors


def as_array(value: Any, tensor: Tensor, *, is_output: bool = False) -> Array:
    """`value` as an array for `tensor`. It may be anything that offers DLPack on the CPU."""
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
    elif hasattr(value, "__dlpack__"):
        try:
            array = np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise ArgumentError(f"{tensor.name!r} cannot be read on the CPU: {error}") from error
    else:
        is_data = isinstance(value, list | tuple | int | float) and not is_output
        hint = f"; convert it with np.asarray(value, {tensor.dtype.name!r})" * is_data
        if isinstance(value, Tensor):
            hint = "; a te tensor only declares, so pass the data that it stands for"
        raise ArgumentError(
            f"{tensor.name!r} must be a NumPy or DLPack array, but is {show_kind(value)}{hint}"
        )
    if array.dtype.name != tensor.dtype.name:
        way = "allocate it with np.empty(shape, " if is_output else "convert it with .astype("
        raise DTypeError(
            f"{tensor.name!r} must be {tensor.dtype}, but is {array.dtype}; "
            f"{way}{tensor.dtype.name!r})"
        )
    return array


def shape_of(tensor: Tensor, sizes: dict[Var, int]) -> tuple[int, ...]:
    return tuple(extent.evaluate(sizes) for extent in tensor.dims)


def check_shape(tensor: Tensor, shape: tuple[int, ...], sizes: dict[Var, int], role: str) -> None:
    if shape != shape_of(tensor, sizes):
        used = {size: n for size, n in sizes.items() if any(size in d.vars for d in tensor.dims)}
        declared = show_shape(tensor.dims) + _given(used) * (len(shape) == tensor.ndim)
        raise ShapeError(f"the {role} {tensor.name!r} must have shape {declared}, but has {shape}")


def check_requirements(requirements: Iterable[Requirement], sizes: dict[Var, int]) -> None:
    for requirement in (x for x in requirements if x.holds is not TRUE):
        indices = (x.attr for x in walk(requirement.holds) if isinstance(x.attr, Index))
        overflows = any(abs(index.evaluate(sizes)) >= 2**63 for index in indices)
        if overflows and not _surely_fails(requirement.holds, sizes):
            raise AllocationError(f"the sizes are too large for 64-bit indices{_given(sizes)}")
        if overflows or not interpret([requirement.holds], sizes, {})[0]:
            raise ShapeError(requirement.message + _given(sizes))


def _surely_fails(condition: Node, sizes: dict[Var, int]) -> bool:
    """By its comparisons of indices alone, in integers that cannot overflow."""

    def decided(part: Node) -> Node:
        return nonneg(Index.of(part.attr.evaluate(sizes))) if part.op is Op.NONNEG else part

    return rewrite(condition, decided) is FALSE


def spaces_of(op: Operation) -> list[tuple[Index, ...]]:
    """The shapes of its outputs, and the extents of the axes that it reduces or steps over."""
    axes = reduce_axes(op.body) if isinstance(op, Compute) else ()
    return [x.dims for x in op.outputs] + [(x.extent,) for x in axes if x.extent.vars]


def check_size(name: str, dims: Sequence[Index], sizes: dict[Var, int]) -> None:
    """Beyond the limit, offsets, loop counters and the size of the workspace could overflow."""
    shape = tuple(extent.evaluate(sizes) for extent in dims)
    if math.prod(max(extent, 1) for extent in shape) >= MAX_SIZE:
        raise AllocationError(f"{name!r} would range over {shape}, which is too large")


def _given(sizes: dict[Var, int]) -> str:
    return " with " + ", ".join(f"{size.name} = {n}" for size, n in sizes.items()) if sizes else ""


def sizes_of(op: Operation) -> set[Var]:
    used = {
        var for dims in (op.dims, *(x.dims for x in op.outputs)) for n in dims for var in n.vars
    }
    return used | {var for var in op.body.vars if var.is_size} if isinstance(op, Compute) else used
