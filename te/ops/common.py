"""What the operator families share: checking arguments, and defining results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from te import dtypes
from te.declare import define
from te.errors import DeclarationError, DTypeError
from te.expr import Expr
from te.index import Var
from te.tensor import Requirement, Tensor


def result(
    name: str, axes: Sequence[Var], value: Expr, requirements: Sequence[Requirement] = ()
) -> Tensor:
    tensor: Tensor = define(name, axes, value, requirements)
    return tensor


def check_tensors(name: str, *operands: Any) -> None:
    for x in operands:
        if not isinstance(x, Tensor):
            raise DTypeError(
                f"{name} takes tensors, but got a {type(x).__name__}; "
                "declare it with te.placeholder, or wrap an array in te.constant"
            )


def check_float(name: str, x: Tensor) -> None:
    check_tensors(name, x)
    if not dtypes.is_float(x.dtype):
        raise DTypeError(f"{name} needs floats, but got {x!r}; convert it with .astype")


def check_axis(name: str, axis: Any, rank: int) -> int:
    """`axis` counted from the front."""
    if not isinstance(axis, int | np.integer):
        raise DeclarationError(f"{name}: an axis must be one integer, and not {axis!r}")
    if not -rank <= axis < rank:
        raise DeclarationError(f"{name}: axis {axis!r} does not exist in a tensor of {rank} axes")
    return int(axis) % rank


def check_axes(name: str, axis: int | Sequence[int] | None, rank: int) -> list[int]:
    """One axis, several, or all of them for None."""
    if axis is None:
        return list(range(rank))
    axes = [check_axis(name, a, rank) for a in (axis if isinstance(axis, Sequence) else [axis])]
    if len(set(axes)) < len(axes):
        raise DeclarationError(f"{name}: the axes {axis!r} repeat")
    return axes


def widened(value: Expr) -> Expr:
    """`value` in the type that it is accumulated in."""
    wide: Expr = value.astype(dtypes.accumulator(value.dtype))
    return wide
