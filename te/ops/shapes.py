"""Operators that rearrange elements."""

import math
from collections.abc import Sequence

from te import node
from te.declare import Shape
from te.errors import DeclarationError
from te.expr import Expr, as_size, from_index
from te.functions import if_then_else
from te.index import ONE, ZERO, Index, minimum, product, row_major, unravel
from te.ops.call_time import counts, entries, given_size
from te.ops.common import check_axes, check_axis, check_tensors
from te.ops.options import integers, listed
from te.ops.views import equal, require, view
from te.tensor import Tensor
from te.text import show_shape

__all__ = ["broadcast_to", "expand_dims", "flatten", "flip", "reshape", "squeeze", "transpose"]

_INFER, _REST, _MERGE, _SPLIT = map(Index.of, (-1, -2, -3, -4))


def reshape(x: Tensor, shape: Shape | Tensor, *, codes: bool = False) -> Tensor:
    """The same elements in row-major order. One extent may be -1, and is then inferred.

    With `codes`, the entries walk along the axes of `x`: 0 copies an extent, -2 copies all the
    rest, -3 multiplies two, and -4 splits one into the next two entries, of which one may be -1.

    `shape` may be an integer tensor, which each call reads. Of the codes it takes only 0.
    """
    check_tensors("reshape", x)
    count = product(x.dims)
    message = f"reshape: the {count} elements of {x!r} do not fill the shape {shape}"
    if isinstance(shape, Tensor):
        dims = _called_for(entries("reshape", "shape", shape), x, message, copies=codes)
    else:
        given = integers("reshape", "shape", shape)
        dims = _inferred(_decoded(x, given) if codes else given, count, message)
    fits = require(message, equal(product(dims), count))
    if fits.holds is not node.TRUE and x.ndim > 1:
        x = reshape(x, -1)  # a read of one axis is affine, so the call can check it beforehand
    return view("reshape", x, dims, lambda place: _regrouped(place, dims, x.dims), [fits])


def _inferred(given: Sequence[Index], count: Index, message: str) -> list[Index]:
    known = [extent for extent in given if extent is not _INFER]
    if any(extent.hi < 0 for extent in known) or len(known) < len(given) - 1:
        raise DeclarationError(f"{message}: no extent may be negative, except for one -1")
    if len(known) < len(given) and product(known) is ZERO:
        raise DeclarationError(f"{message}: -1 cannot be inferred beside a 0")
    return [count // product(known) if extent is _INFER else extent for extent in given]


def _called_for(given: list[Expr], x: Tensor, message: str, *, copies: bool) -> list[Index]:
    """The extents for a shape that each call gives."""
    if copies:
        copied = [*x.shape, *[-2] * len(given)]  # past the last axis a 0 is an error
        given = [if_then_else(e == 0, n, e) for e, n in zip(given, copied, strict=False)]
    known = math.prod(if_then_else(e == -1, 1, e) for e in given)
    is_alone = sum(if_then_else(e == -1, 1, 0) for e in given) == 1
    inferred = if_then_else(is_alone & (known > 0), from_index(product(x.dims)) // known, -1)
    return [given_size("reshape", if_then_else(e == -1, inferred, e), message) for e in given]


def _decoded(x: Tensor, codes: Sequence[Index]) -> list[Index]:
    """The extents that NNVM's codes stand for. A -1 stays."""
    message = f"reshape: the codes {show_shape(tuple(codes))} do not fit {x!r}"
    dims: list[Index] = []
    pending, left = list(codes), list(x.dims)
    while pending:
        code = pending.pop(0)
        used = len(left) if code is _REST else 2 if code is _MERGE else 1
        taken, left = left[:used], left[used:]
        if code in (ZERO, _MERGE, _SPLIT) and len(taken) < used:
            raise DeclarationError(message)
        if code is _SPLIT:
            parts, pending = _inferred(pending[:2], taken[0], message), pending[2:]
            if len(parts) < 2 or equal(product(parts), taken[0]) is node.FALSE:
                raise DeclarationError(message)
            dims += parts
        else:
            dims += taken if code is _REST else [product(taken) if code in (ZERO, _MERGE) else code]
    return dims


def _regrouped(place: list[Index], new: Sequence[Index], old: Sequence[Index]) -> list[Index]:
    """The place in the shape `old` that is as far along as `place` is in `new`."""
    # Leading axes that hold the same elements on both sides need no division by the others.
    for i in range(1, len(new)):
        for j in range(1, len(old)):
            if product(new[:i]) is product(old[:j]):
                front = unravel(row_major(place[:i], new[:i]), old[:j])
                return front + _regrouped(place[i:], new[i:], old[j:])
    return unravel(row_major(place, new), old)


def flatten(x: Tensor, axis: int = 1) -> Tensor:
    """A matrix whose rows run over the axes before `axis`, and whose columns over the rest."""
    check_tensors("flatten", x)
    cut = x.ndim if axis == x.ndim else check_axis("flatten", axis, x.ndim)
    return reshape(x, [as_size(product(part)) for part in (x.dims[:cut], x.dims[cut:])])


def expand_dims(x: Tensor, axis: int | Sequence[int]) -> Tensor:
    """`x` with new axes of extent 1. `axis` gives their positions in the result."""
    check_tensors("expand_dims", x)
    rank = x.ndim + len(listed(axis))
    new = check_axes("expand_dims", listed(axis), rank)
    old = [a for a in range(rank) if a not in new]
    dims = [ONE if a in new else x.dims[old.index(a)] for a in range(rank)]
    return view("expand_dims", x, dims, lambda place: [place[a] for a in old])


def squeeze(x: Tensor, axis: int | Sequence[int] | None = None) -> Tensor:
    """`x` without the given axes, whose extents must be 1.

    By default these are all the axes whose extent is fixed at 1.
    """
    check_tensors("squeeze", x)
    units = [a for a, extent in enumerate(x.dims) if extent is ONE]
    gone = units if axis is None else check_axes("squeeze", axis, x.ndim)
    kept = [a for a in range(x.ndim) if a not in gone]
    message = f"squeeze: the extent of {x!r} on axis {axis} is not 1"
    return view(
        "squeeze",
        x,
        [x.dims[a] for a in kept],
        lambda place: [ZERO if a in gone else place[kept.index(a)] for a in range(x.ndim)],
        [require(message, *(equal(x.dims[a], 1) for a in gone))],
    )


def transpose(x: Tensor, axes: Sequence[int] | None = None) -> Tensor:
    """The axes in the order `axes`, or reversed."""
    check_tensors("transpose", x)
    given = range(x.ndim)[::-1] if axes is None else axes
    order = check_axes("transpose", given, x.ndim)
    if len(order) != x.ndim:
        raise DeclarationError(f"transpose: {axes} does not list every axis of {x!r}")
    dims = [x.dims[axis] for axis in order]
    return view("transpose", x, dims, lambda place: [place[order.index(a)] for a in range(x.ndim)])


def flip(x: Tensor, axis: int | Sequence[int] | None = None) -> Tensor:
    """`x` in reverse order along one axis, several, or by default all."""
    check_tensors("flip", x)
    turned = check_axes("flip", axis, x.ndim)

    def source(place: list[Index]) -> list[Index]:
        return [x.dims[a] - 1 - i if a in turned else i for a, i in enumerate(place)]

    return view("flip", x, x.dims, source)


def broadcast_to(x: Tensor, shape: Shape | Tensor) -> Tensor:
    """`x` repeated along new leading axes, and along those of extent 1.

    `shape` may be an integer tensor, which each call reads.
    """
    check_tensors("broadcast_to", x)
    dims = tuple(counts("broadcast_to", "shape", shape))
    message = f"broadcast_to: {x!r} does not broadcast to {show_shape(dims)}"
    if (added := len(dims) - x.ndim) < 0:
        raise DeclarationError(message)
    axes = list(zip(x.dims, dims[added:], strict=True))
    fits = (node.any_of((equal(old, new), equal(old, 1))) for old, new in axes)

    def source(place: list[Index]) -> list[Index]:
        return [
            i if old is new or (old.value is not None and old is not ONE) else minimum(i, old - 1)
            for i, (old, new) in zip(place[added:], axes, strict=True)
        ]

    return view("broadcast_to", x, dims, source, [require(message, *fits)])
