"""Operators that rearrange elements."""

from __future__ import annotations

from collections.abc import Sequence

from te import node
from te.declare import Shape, as_dims, axes_for
from te.errors import DeclarationError
from te.expr import Axis, as_index, as_size, from_index
from te.index import Index, product, row_major, unravel
from te.ops.common import check_axes, check_axis, check_tensors, result
from te.tensor import Requirement, Tensor

__all__ = ["flatten", "reshape", "transpose"]


def reshape(x: Tensor, shape: Shape) -> Tensor:
    """The same elements in row-major order. One extent may be -1, and is then inferred."""
    check_tensors("reshape", x)
    given = list(shape) if isinstance(shape, Sequence) else [shape]
    count = product(x.dims)
    open_axes = [axis for axis, extent in enumerate(given) if as_index(extent) is Index.of(-1)]
    if len(open_axes) == 1:
        others = as_dims(given[: open_axes[0]] + given[open_axes[0] + 1 :], "reshape")
        given[open_axes[0]] = as_size(count // product(others))
    dims = as_dims(given, "reshape")
    gap = product(dims) - count
    fits = Requirement(
        node.all_of(map(node.nonneg, (gap, -gap))),
        f"reshape: the {count} elements of {x!r} do not fill the shape {shape}",
    )
    if fits.holds is node.FALSE or not gap.vars <= count.vars:
        raise DeclarationError(fits.message)
    axes = axes_for(dims)
    offset = row_major((axis.index for axis in axes), dims)
    return result("reshape", axes, x[*map(from_index, unravel(offset, x.dims))], [fits])


def flatten(x: Tensor, axis: int = 1) -> Tensor:
    """A matrix whose rows run over the axes before `axis`, and whose columns over the rest."""
    check_tensors("flatten", x)
    cut = x.ndim if axis == x.ndim else check_axis("flatten", axis, x.ndim)
    return reshape(x, [as_size(product(part)) for part in (x.dims[:cut], x.dims[cut:])])


def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """The axes in the order `axes`, or reversed."""
    check_tensors("transpose", x)
    order = list(range(x.ndim))[::-1] if axes is None else check_axes("transpose", axes, x.ndim)
    if len(order) != x.ndim:
        raise DeclarationError(f"transpose: {axes} does not list every axis of {x!r}")
    own = axes_for([x.dims[axis] for axis in order])
    return result("transpose", own, x[*(Axis(own[order.index(a)]) for a in range(x.ndim))])
