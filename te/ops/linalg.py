"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence

from te import dtypes, reduction
from te.declare import broadcast_dims, broadcast_read
from te.dtypes import BOOL
from te.errors import DeclarationError
from te.expr import Axis, Expr
from te.index import Var
from te.ops.common import check_tensors, result, widened
from te.tensor import Tensor

__all__ = ["dense", "matmul"]


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """The matrix product, with NumPy's rules for vectors and for leading batch axes."""
    check_tensors("matmul", a, b)
    if not (a.ndim and b.ndim) or a.dims[-1] is not b.dims[-min(b.ndim, 2)]:
        raise DeclarationError(f"matmul: the columns of {a!r} must match the rows of {b!r}")
    leading = broadcast_dims("matmul", [a.dims[:-2], b.dims[:-2]])
    batch = [Var(f"batch{position or ''}", extent) for position, extent in enumerate(leading)]
    rows = [Var("i", a.dims[-2])] if a.ndim > 1 else []
    columns = [Var("j", b.dims[-1])] if b.ndim > 1 else []
    k = reduction.reduce_axis(a.shape[-1], "k")
    left = broadcast_read(a, batch, *map(Axis, rows), k)
    right = broadcast_read(b, batch, k, *map(Axis, columns))
    return result("matmul", [*batch, *rows, *columns], dot(left, right, [k]))


def dense(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`, for a weight of shape (outputs, inputs)."""
    check_tensors("dense", x, weight)
    if not x.ndim or weight.ndim != 2 or x.dims[-1] is not weight.dims[1]:
        raise DeclarationError(f"dense: {weight!r} must be (outputs, last extent of {x!r})")
    rows = [Var(f"i{position or ''}", extent) for position, extent in enumerate(x.dims[:-1])]
    j, k = Var("j", weight.dims[0]), reduction.reduce_axis(x.shape[-1], "k")
    offset = bias_at("dense", bias, j)
    return result("dense", [*rows, j], dot(x[*map(Axis, rows), k], weight[Axis(j), k], [k], offset))


def dot(a: Expr, b: Expr, axes: Sequence[Axis], offset: Expr | None = None) -> Expr:
    """The sum of `a * b` over `axes`, plus `offset`. 16-bit floats are rounded only at the end."""
    dtype = (a * b).dtype
    if dtype == BOOL:
        total = reduction.max(a & b, axes)
    else:
        total = reduction.sum(widened(a.astype(dtype)) * widened(b.astype(dtype)), axes)
    if offset is not None:
        total, dtype = total + offset, (a * b + offset).dtype
    return total.astype(dtype) if dtypes.is_half(dtype) else total


def bias_at(name: str, bias: Tensor | None, channel: Var) -> Expr | None:
    if bias is None:
        return None
    check_tensors(name, bias)
    if bias.dims != (channel.extent,):
        raise DeclarationError(f"{name}: {bias!r} must have shape ({channel.extent},)")
    return bias[Axis(channel)]
