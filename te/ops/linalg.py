"""Matrix products."""

from collections.abc import Sequence

from te import reduction
from te.declare import broadcast_dims, broadcast_read
from te.errors import DeclarationError
from te.expr import Axis
from te.index import Var
from te.ops.common import check_axes, check_tensors, result
from te.ops.contractions import bias_at, contract, dot, parse
from te.ops.experts import grouped_matmul
from te.ops.options import at_least, is_listed
from te.ops.shapes import transpose
from te.tensor import Tensor

__all__ = ["dense", "einsum", "grouped_matmul", "matmul", "tensordot"]


def matmul(a: Tensor, b: Tensor, *, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    """The matrix product, with NumPy's rules for vectors and for leading batch axes.

    `transpose_a` and `transpose_b` swap an operand's last two axes first, at no cost.
    """
    check_tensors("matmul", a, b)
    a, b = _swapped(a) if transpose_a else a, _swapped(b) if transpose_b else b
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
    """`x @ weight.T + bias`, for `x` of (..., inputs) and a weight of (outputs, inputs)."""
    check_tensors("dense", x, weight)
    if not x.ndim or weight.ndim != 2 or x.dims[-1] is not weight.dims[1]:
        raise DeclarationError(f"dense: {weight!r} must be (outputs, last extent of {x!r})")
    rows = [Var(f"i{position or ''}", extent) for position, extent in enumerate(x.dims[:-1])]
    j, k = Var("j", weight.dims[0]), reduction.reduce_axis(x.shape[-1], "k")
    offset = bias_at("dense", bias, j)
    return result("dense", [*rows, j], dot(x[*map(Axis, rows), k], weight[Axis(j), k], [k], offset))


def tensordot(a: Tensor, b: Tensor, axes: int | Sequence[int | Sequence[int]] = 2) -> Tensor:
    """The sum of products over pairs of axes, as in NumPy.

    `axes` pairs that many last axes of `a` with the first of `b`, or is `(axes of a, axes of b)`.
    The result has the other axes of `a`, and then those of `b`.
    """
    check_tensors("tensordot", a, b)
    if not is_listed(axes):
        count = at_least(0, "tensordot", "a count of axes", axes)
        axes = (range(-count, 0), range(count))
    if not isinstance(axes, Sequence) or len(axes) != 2:
        raise DeclarationError(f"tensordot: axes must be a count or a pair, but is {axes!r}")
    left, right = check_axes("tensordot", axes[0], a.ndim), check_axes("tensordot", axes[1], b.ndim)
    if [a.dims[axis] for axis in left] != [b.dims[axis] for axis in right]:
        raise DeclarationError(f"tensordot: axes {left} of {a!r} must match axes {right} of {b!r}")
    of_a = list(range(a.ndim))
    of_b = [left[right.index(axis)] if axis in right else a.ndim + axis for axis in range(b.ndim)]
    kept = [label for label in (*of_a, *of_b) if label not in left]
    return contract("tensordot", [(a, of_a), (b, of_b)], kept)


def einsum(subscripts: str, *operands: Tensor) -> Tensor:
    """Einstein summation, as in NumPy: `einsum("bij,bjk->bik", a, b)`.

    Without `->`, the result has the letters that appear once, in alphabetical order. A letter
    that repeats in one operand takes its diagonal, `...` stands for any other axes, and axes of
    extent 1 broadcast. Operands are multiplied in pairs, in an order that keeps the products small.
    """
    check_tensors("einsum", *operands)
    labels, output = parse(subscripts, operands)
    return contract("einsum", list(zip(operands, labels, strict=True)), output)


def _swapped(x: Tensor) -> Tensor:
    return x if x.ndim < 2 else transpose(x, [*range(x.ndim - 2), -1, -2])
