"""Declaring sizes and tensors."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from te import dtypes, node
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, Size, Value, as_condition, as_expr, as_index, from_index
from te.index import MAX_SIZE, ONE, Index, Var, product
from te.limits import MAX_RANK, MAX_SIZE_DEPTH, MAX_SIZE_WEIGHT
from te.node import Op
from te.staging import Stager
from te.tensor import Constant, Memory, Placeholder, Requirement, Tensor, name_operands
from te.text import show_kind, show_shape
from te.usage import signature_of

type Shape = Size | Sequence[Size]


def var(name: str = "n") -> Expr:
    """A size that is given at call time, through the shapes of the arguments."""
    return from_index(Var(str(name)).index)


def thread_axis(name: str) -> str:
    """What a loop is bound to, for schedules written as in TVM. `bind` takes plain names too."""
    return name


def placeholder(shape: Shape, dtype: Any = "float32", name: str = "input") -> Tensor:
    """An array that is passed at each call."""
    try:
        element = dtypes.as_dtype(dtype)
    except DTypeError as error:
        raise DTypeError(f"{name!r} is placeholder(shape, dtype, name), but {error}") from None
    return Placeholder(str(name), as_dims(shape, name), [element]).outputs[0]


def constant(value: Any, dtype: Any = None, name: str = "constant") -> Tensor:
    """A copy of `value`. What depends on constants alone is computed at build time."""
    given = as_numbers(value, name)
    array = dtypes.convert(given, dtypes.as_dtype(dtype or given.dtype))
    array = np.require(array, requirements="C")
    array.flags.writeable = False
    return Constant(str(name), array).outputs[0]


def as_numbers(value: Any, name: str) -> dtypes.Array:
    """An array, a number or nested lists of numbers, as an array of one of our types."""
    try:
        array = np.asarray(value)
        dtypes.as_dtype(array.dtype)
    except (TypeError, ValueError, RuntimeError) as error:
        raise DTypeError(
            f"{name!r} must be an array of numbers, or lists of them with equal lengths, but is "
            f"{show_kind(value)}: {error}"
        ) from None
    return array


def compute(shape: Shape, function: Callable[..., Any], name: str = "compute") -> Any:
    """The tensor whose element at each position is `function(*position)`.

    A function that returns a tuple gives a tuple of tensors.
    """
    axes = named_axes(function, as_dims(shape, name), name)
    result = function(*map(Axis, axes))
    if result is None:
        raise DTypeError(f"the function of {name!r} returns None; return the element's value")
    return define(str(name), axes, result)


def checked(value: Value, condition: Value, message: str) -> Expr:
    """`value`, but the call raises `BoundsError(message)` where `condition` is false."""
    given = as_expr(value)
    failed = node.negate(as_condition(condition))
    return Expr(node.make(Op.CHECK, given.dtype, (given.node, failed), str(message)))


def define(
    name: str, axes: Sequence[Var], result: Any, requirements: Sequence[Requirement] = ()
) -> Any:
    """The tensor, or tuple of tensors, whose elements over `axes` are `result`."""
    several = isinstance(result, tuple | list)
    bodies = [as_expr(value).node for value in (result if several else (result,))]
    for body in bodies:
        if any(isinstance(load.attr.op, Memory) for load in node.loads(body)):
            raise DeclarationError(
                f"{name!r} reads a program's array or a scan's state; return that first"
            )
        if stray := sorted(v.name for v in body.vars.difference(axes) if not v.is_size):
            raise DeclarationError(
                f"{name!r} uses the axis {stray[0]!r}, which is not one of its own; a reduce axis "
                f"must be inside a reduction over it, such as te.sum(..., axis={stray[0]})"
            )
    stages = Stager(name, axes, requirements)
    tensors = tuple(stages.tensor(body) for body in bodies)
    return tensors if several else tensors[0]


def elementwise(function: Any, *operands: Any, name: str = "elementwise") -> Tensor:
    """Apply a function of scalars to tensors and numbers, broadcast as in NumPy.

    `function` may be a SymPy expression, whose symbols take the operands in alphabetical order.
    """
    if type(function).__module__.startswith("sympy"):
        from te.symbolic import as_function

        function = as_function(function, len(operands))
    if not callable(function) or isinstance(function, Tensor):
        raise DTypeError(f"{name} takes a function and then its operands, but got {function!r}")
    try:
        return _broadcast(function, operands, name)
    except (DeclarationError, DTypeError) as error:
        name_operands(error, operands)
        raise


def _broadcast(function: Callable[..., Any], operands: Sequence[Any], name: str) -> Tensor:
    for x in operands:
        if isinstance(x, list | tuple) or (isinstance(x, np.ndarray) and x.ndim):
            raise DTypeError(f"{name} takes tensors and numbers; wrap an array in te.constant")
    if not any(isinstance(x, Tensor | Expr) for x in operands):  # the kernels' rules, not Python's
        operands = (*map(as_expr, operands[:1]), *operands[1:])
    if any(isinstance(x, Expr) and x.is_of_axes for x in operands):  # inside a compute
        return cast(Tensor, function(*(x if type(x) is int else as_expr(x) for x in operands)))
    dims = broadcast_dims(name, [x.dims for x in operands if isinstance(x, Tensor)])
    axes = axes_for(dims)
    values = [broadcast_read(x, axes) if isinstance(x, Tensor) else x for x in operands]
    result: Tensor = define(name, axes, function(*values))
    return result


def broadcast_dims(name: str, shapes: Sequence[tuple[Index, ...]]) -> tuple[Index, ...]:
    dims = []
    for back in range(max(map(len, shapes), default=0), 0, -1):
        extents = {shape[-back] for shape in shapes if len(shape) >= back} - {ONE}
        if len(extents) > 1:
            shown = " and ".join(map(show_shape, shapes))
            hint = "; use one te.var for equal sizes" if any(e.terms for e in extents) else ""
            if len(set(map(str, extents))) < len(extents):
                hint += ", since each call of te.var makes a new size, whatever its name"
            raise DeclarationError(f"{name}: the shapes {shown} do not broadcast{hint}")
        dims.append(extents.pop() if extents else ONE)
    return tuple(dims)


def broadcast_read(x: Tensor, axes: Sequence[Var], *rest: Any) -> Expr:
    """`x` at the trailing `axes` and then at `rest`, repeating along its axes of extent 1."""
    dims = x.dims[: x.ndim - len(rest)]
    own = axes[len(axes) - len(dims) :]
    return x[*(0 if d is ONE else Axis(axis) for axis, d in zip(own, dims, strict=True)), *rest]


def axes_for(dims: Sequence[Index]) -> list[Var]:
    return [Var(f"i{position}", extent) for position, extent in enumerate(dims)]


def as_dims(shape: Any, name: str) -> tuple[Index, ...]:
    given = tuple(shape) if isinstance(shape, tuple | list) else (shape,)
    dims = tuple(d for x in given if (d := as_index(x)) is not None and d.is_size and d.hi >= 0)
    is_deep = any(d.depth > MAX_SIZE_DEPTH or d.weight > MAX_SIZE_WEIGHT for d in dims)
    if is_deep or any(map(_is_overgrown_size, given)):
        raise DeclarationError(
            f"a size of {name!r} is too intricate: sizes are made of + - * // %, minima and "
            f"maxima, up to the limits of {MAX_SIZE_WEIGHT:,} of them and {MAX_SIZE_DEPTH} inside "
            "each other; wrap it, or a part of it, in te.size"
        )
    if len(dims) < len(given):
        is_array = isinstance(shape, Tensor | np.ndarray)
        raise DeclarationError(
            f"the shape of {name!r} must be made of non-negative integers and te.var sizes, but is "
            + (f"{show_kind(shape)}; pass its .shape" if is_array else repr(shape))
        )
    if len(dims) > MAX_RANK or product(d for d in dims if d.value).const >= MAX_SIZE:
        raise DeclarationError(
            f"the shape {shape!r} of {name!r} is past the limits of {MAX_RANK} axes and "
            f"{MAX_SIZE:.1e} elements"
        )
    return dims


def _is_overgrown_size(value: Any) -> bool:
    """Whether it is an integer of run-time sizes that has left the index algebra."""
    if not isinstance(value, Expr) or as_index(value) is not None or value.is_of_axes:
        return False
    return value.weak and bool(value.node.vars) and dtypes.is_integer(value.dtype)


def named_axes(function: Any, dims: Sequence[Index], name: str, leading: int = 0) -> list[Var]:
    """Axes that are named after the function's parameters, past the `leading` ones."""
    rank = len(dims)
    if not callable(function) or isinstance(function, Tensor):
        raise DTypeError(f"{name!r} needs a function from indices to a value, but got {function!r}")
    signature = signature_of(function)
    try:
        signature.bind(*range(leading + rank))
    except TypeError:
        raise DeclarationError(
            f"{name!r} has {rank} axes, but its function takes {signature}"
            + ", of which the first is not an index" * leading
            + "; give it one index for each axis"
        ) from None
    named = [p.name for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    names = named[leading:] + [f"i{position}" for position in range(len(named[leading:]), rank)]
    return [Var(axis, extent) for axis, extent in zip(names, dims, strict=False)]
