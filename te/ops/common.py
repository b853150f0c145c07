"""What the operator families share: checking tensors and axes, and small formulas."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from te import dtypes, functions, reduction
from te.declare import as_dims, broadcast_dims, define
from te.dtypes import BOOL, INT32, INT64, UINT64, DType
from te.errors import DeclarationError, DTypeError
from te.expr import Axis, Expr, Size, Value, as_size
from te.index import Index, Var
from te.ops.options import listed
from te.tensor import Requirement, Tensor
from te.text import show_kind, show_shape


def result(
    name: str, axes: Sequence[Var], value: Expr, requirements: Sequence[Requirement] = ()
) -> Tensor:
    tensor: Tensor = define(name, axes, value, requirements)
    return tensor


def check_tensors(name: str, *operands: Any) -> None:
    hint = "inside te.compute, use te's functions, such as te.sum"
    for x in operands:
        if not isinstance(x, Tensor):
            raise DTypeError(
                f"{name} takes tensors, but got {show_kind(x)}; "
                + (hint if isinstance(x, Expr) else "use te.placeholder or te.constant to make one")
            )


def check_list(name: str, tensors: Sequence[Tensor]) -> None:
    if not isinstance(tensors, list | tuple):
        raise DTypeError(f"{name} takes a list of tensors, but got {show_kind(tensors)}")
    if not tensors:
        raise DeclarationError(f"{name} needs at least one tensor")
    check_tensors(name, *tensors)


def check_float(name: str, *operands: Tensor) -> None:
    check_tensors(name, *operands)
    for x in operands:
        if not dtypes.is_float(x.dtype):
            raise DTypeError(f"{name} needs floats, but got {x!r}; convert it with .astype")


def check_integers(name: str, what: str, x: Tensor) -> None:
    check_tensors(name, x)
    if not dtypes.is_integer(x.dtype):
        raise DTypeError(f"{name}: {what} must be integers, but got {x!r}")


def check_shape(name: str, x: Tensor, *shape: Size | Index) -> None:
    check_tensors(name, x)
    dims = as_dims([as_size(n) if isinstance(n, Index) else n for n in shape], name)
    if x.dims != dims:
        raise DeclarationError(f"{name}: {x!r} must have shape {show_shape(dims)}")


def check_broadcasts(name: str, x: Tensor, dims: Sequence[Index]) -> None:
    check_tensors(name, x)
    if broadcast_dims(name, [tuple(dims), x.dims]) != tuple(dims):
        raise DeclarationError(f"{name}: {x!r} must broadcast to {show_shape(tuple(dims))}")


def check_axis(name: str, axis: Any, rank: int) -> int:
    """`axis` counted from the front."""
    if not isinstance(axis, int | np.integer) or isinstance(axis, bool):
        raise DeclarationError(f"{name}: an axis must be one integer, and not {axis!r}")
    if not -rank <= axis < rank:
        raise DeclarationError(f"{name}: axis {axis!r} does not exist in a tensor of {rank} axes")
    return int(axis) % rank


def check_axes(name: str, axis: int | Sequence[int] | None, rank: int) -> list[int]:
    """One axis, several, or all of them for None."""
    if axis is None:
        return list(range(rank))
    axes = [check_axis(name, a, rank) for a in listed(axis)]
    if len(set(axes)) < len(axes):
        raise DeclarationError(f"{name}: the axes {axis!r} repeat")
    return axes


def widened(value: Expr) -> Expr:
    """`value` in the type that it is accumulated in."""
    wide: Expr = value.astype(dtypes.accumulator(value.dtype))
    return wide


def total_type(dtype: DType, asked: Any = None) -> DType:
    """The type of a sum or a product, as in NumPy: 64 bits for integers, unless one is `asked`."""
    if asked is not None:
        return dtypes.as_dtype(asked)
    return {"b": INT64, "i": INT64, "u": UINT64}.get(dtype.kind, dtype)


def position_type(extent: Index) -> DType:
    """int32 if it holds every position along `extent`, since a vector then has twice the lanes."""
    return INT32 if extent.hi < 2**31 else INT64


def add_up(term: Expr, axes: Sequence[Axis]) -> Expr:
    """The sum in the type of `term`, so that of booleans is whether any is true."""
    return reduction.max(term, axes) if term.dtype == BOOL else reduction.sum(term, axes)


def clamp(value: Value, low: Value, high: Value) -> Expr:
    return functions.minimum(functions.maximum(value, low), high)


def larger(a: Expr, b: Value) -> Expr:
    """A maximum in one instruction, for where a NaN need not be passed on."""
    return functions.if_then_else(a > b, a, b)
