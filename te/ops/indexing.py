"""Reading and writing at indices that come from data."""

from collections.abc import Sequence
from typing import Any

from te import dtypes, functions
from te.declare import as_dims, broadcast_dims
from te.expr import Expr, Size, as_index, from_index
from te.functions import if_then_else
from te.index import ONE, Index
from te.ops.common import check_axis, check_tensors, clamp, position_type
from te.ops.data_indices import along, as_indices, coordinates, position, signed, stretched, within
from te.ops.options import check_choice
from te.ops.scattering import (
    dims_expand,
    invert_permutation,
    put_along_axis,
    scatter_nd,
    update_slice,
)
from te.ops.shapes import reshape
from te.ops.slicing import picked
from te.ops.views import conformed, declare, read, replaced, scalar
from te.tensor import Tensor

__all__ = [
    "dims_expand", "gather_nd", "invert_permutation", "one_hot", "put_along_axis", "scatter_nd",
    "take", "take_along_axis", "update_slice",
]  # fmt: skip

_MODES = ("raise", "wrap", "clip", "fill")


def take(
    x: Tensor, indices: Any, axis: int | None = None, *, mode: str = "raise", fill_value: Any = 0
) -> Tensor:
    """The slices of `x` at `indices`, whose axes replace `axis`. By default `x` is flattened.

    `indices` is a tensor of integers, a list, or one integer or size. On an axis of extent `n`:

    | `mode` | An index from `-n` to -1 | Any other outside the axis |
    |---|---|---|
    | `"raise"` | counts from the end | makes the call raise `BoundsError` |
    | `"fill"` | counts from the end | gives `fill_value` |
    | `"wrap"` | counts from the end | is taken modulo `n` |
    | `"clip"` | is 0 | is 0 or `n - 1` |
    """
    check_tensors("take", x)
    x, axis = (reshape(x, -1), 0) if axis is None else (x, check_axis("take", axis, x.ndim))
    if (index := as_index(indices)) is not None and index.is_size and mode == "raise":
        return picked("take", x, axis, index)
    ids = as_indices("take", indices)

    def element(place: list[Index]) -> Expr:
        after = axis + ids.ndim
        source = replaced([*place[:axis], None, *place[after:]], axis, read(ids, place[axis:after]))
        return _gathered("take", x, source, mode, fill_value)

    return declare("take", replaced(x.dims, axis, *ids.dims), element)


def take_along_axis(
    x: Tensor,
    indices: Tensor,
    axis: int = -1,
    *,
    mode: str = "raise",
    fill_value: Any = 0,
    broadcast: bool = True,
) -> Tensor:
    """`y[..., j, ...] = x[..., indices[..., j, ...], ...]`, with the modes of `take`.

    The other axes of the two broadcast. Without `broadcast` the result has the shape of `indices`,
    which may be shorter than `x` on those axes.
    """
    name = "take_along_axis"
    ids, axis = along(name, x, indices, axis)
    if broadcast:
        others = broadcast_dims(name, [tuple(replaced(t.dims, axis, ONE)) for t in (x, ids)])
        x, ids = (stretched(t, replaced(others, axis, t.dims[axis])) for t in (x, ids))
    ids = within(name, ids, x, axis)

    def element(place: list[Index]) -> Expr:
        return _gathered(name, x, replaced(place, axis, read(ids, place)), mode, fill_value)

    return declare(name, ids.dims, element)


def gather_nd(
    x: Tensor, indices: Tensor, *, batch_dims: int = 0, mode: str = "raise", fill_value: Any = 0
) -> Tensor:
    """The slices of `x` at the coordinates along the last axis of `indices`.

    The two share their first `batch_dims` axes, and `m` coordinates index the next `m` of `x`. The
    result's shape is `indices.shape[:-1] + x.shape[batch_dims + m:]`. The modes are as in `take`.
    """
    ids, count = coordinates("gather_nd", x, indices, batch_dims)
    message = f"gather_nd: {x!r} and {ids!r} must agree on their first {batch_dims} axes"
    x = conformed("gather_nd", x, ids.dims[:batch_dims] + x.dims[batch_dims:], message)

    def element(place: list[Index]) -> Expr:
        lead, rest = place[: ids.ndim - 1], place[ids.ndim - 1 :]
        found = [read(ids, [*lead, Index.of(k)]) for k in range(count)]
        return _gathered("gather_nd", x, [*place[:batch_dims], *found, *rest], mode, fill_value)

    return declare("gather_nd", ids.dims[:-1] + x.dims[batch_dims + count :], element)


def one_hot(
    indices: Tensor,
    depth: Size,
    *,
    on_value: Any = 1,
    off_value: Any = 0,
    axis: int = -1,
    dtype: Any = "float32",
) -> Tensor:
    """A new axis of extent `depth`, with `on_value` at each index and `off_value` elsewhere.

    An index that is negative or too large leaves every cell off. The values may be 0-d tensors.
    """
    ids, target = as_indices("one_hot", indices), dtypes.as_dtype(dtype)
    axis = check_axis("one_hot", axis, ids.ndim + 1)
    on = scalar("one_hot", "on_value", on_value, target)
    off = scalar("one_hot", "off_value", off_value, target)
    (extent,) = as_dims([depth], "one_hot")
    narrow = position_type(extent)

    def element(place: list[Index]) -> Expr:
        hot = clamp(signed(read(ids, replaced(place, axis))), -1, depth)
        return if_then_else(hot.astype(narrow) == from_index(place[axis]).astype(narrow), on, off)

    return declare("one_hot", [*ids.dims[:axis], extent, *ids.dims[axis:]], element)


def _gathered(
    name: str, x: Tensor, place: Sequence[Index | Expr], mode: str, fill_value: Any
) -> Expr:
    """`x[place]`, where `mode` applies to the indices that are data."""
    check_choice(name, "mode", mode, _MODES)
    fill = scalar(name, "fill_value", fill_value, x.dtype)
    axes = zip(place, x.dims, strict=True)
    source = [i if isinstance(i, Index) else position(i, n, mode) for i, n in axes]
    if mode != "fill":
        return read(x, source)
    inside = [
        (i >= 0) & (i < n) for i, n in zip(source, x.shape, strict=True) if isinstance(i, Expr)
    ]
    return if_then_else(functions.all(*inside), read(x, source), fill)
