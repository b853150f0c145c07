"""Joining tensors, and surrounding one with copies of itself or with a value."""

import itertools
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from te import node
from te.declare import Shape
from te.dtypes import DType
from te.errors import DeclarationError
from te.expr import Expr, promote
from te.functions import const, if_then_else
from te.index import ONE, ZERO, Index, maximum, minimum
from te.ops.call_time import counts
from te.ops.common import check_axis, check_list, check_tensors
from te.ops.options import check_choice, pairs
from te.ops.shapes import expand_dims
from te.ops.views import conformed, declare, read, replaced, require, scalar, view
from te.ranges import proves
from te.tensor import Tensor


def concat(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """The tensors one after another along `axis`, in their common dtype."""
    check_list("concat", tensors)
    return _joined("concat", tensors, check_axis("concat", axis, tensors[0].ndim))


def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Tensors of one shape along a new axis, in their common dtype."""
    check_list("stack", tensors)
    axis = check_axis("stack", axis, tensors[0].ndim + 1)
    first = tensors[0]
    alike = [
        conformed("stack", x, first.dims, f"stack: {first!r} and {x!r} differ in shape")
        for x in tensors
    ]
    return _joined("stack", [expand_dims(x, axis) for x in alike], axis)


def _joined(name: str, tensors: Sequence[Tensor], axis: int) -> Tensor:
    first, dtype = tensors[0], reduce(_common_dtype, (x.dtype for x in tensors))
    pieces = []
    for x in tensors:
        message = f"{name}: {first!r} and {x!r} may differ only on axis {axis}"
        dims = replaced(first.dims, axis, x.dims[axis] if x.ndim == first.ndim else ZERO)
        pieces.append(conformed(name, x, dims, message))
    pieces = [x for x in pieces if x.dims[axis] is not ZERO] or pieces[:1]
    starts = [ZERO, *itertools.accumulate(x.dims[axis] for x in pieces)]

    def element(place: list[Index], low: int = 0, high: int = len(pieces)) -> Expr:
        if high - low == 1:
            value = read(pieces[low], replaced(place, axis, place[axis] - starts[low]))
            return Expr(node.cast(value.node, dtype))
        middle = (low + high) // 2
        is_early = Expr(node.nonneg(starts[middle] - 1 - place[axis]))
        return if_then_else(is_early, element(place, low, middle), element(place, middle, high))

    return declare(name, replaced(first.dims, axis, starts[-1]), element)


def _common_dtype(a: DType, b: DType) -> DType:
    return promote("maximum", (const(0, a), const(0, b)))[0].dtype


def tile(x: Tensor, reps: Shape | Tensor) -> Tensor:
    """`x` repeated whole, `reps[a]` times along axis `a`.

    The shorter of `reps` and the shape gains leading ones. `reps` may be an integer tensor, which
    each call reads.
    """
    check_tensors("tile", x)
    times = counts("tile", "reps", reps)
    added = max(len(times) - x.ndim, 0)
    extents = (ONE,) * added + x.dims
    times = [ONE] * (len(extents) - len(times)) + times

    def source(place: list[Index]) -> list[Index]:
        axes = zip(place, extents, times, strict=True)
        return [i if count is ONE else i % extent for i, extent, count in axes][added:]

    return view("tile", x, [n * count for n, count in zip(extents, times, strict=True)], source)


def pad(x: Tensor, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Tensor:
    """`x` with cells added before and after it on each axis.

    `pad_width` is a number, one `(before, after)`, or a pair for each axis. A negative width
    removes cells, before any are added. With 2 cells before `[a, b, c]`, the modes give:

    | `mode` | Result |
    |---|---|
    | `"constant"` | `v v a b c`, where `v` is `constant_values`: a number or a 0-d tensor |
    | `"edge"` | `a a a b c` |
    | `"reflect"` | `c b a b c` |
    | `"symmetric"` | `b a a b c` |
    | `"wrap"` | `b c a b c` |
    """
    check_tensors("pad", x)
    check_choice("pad", "mode", mode, ("constant", *_FOLDS))
    widths = pairs("pad", "pad_width", pad_width, x.ndim)
    dims = [n + before + after for n, (before, after) in zip(x.dims, widths, strict=True)]
    if any(extent.hi < 0 for extent in dims):
        raise DeclarationError(f"pad: {pad_width} removes more cells than {x!r} has")
    value = scalar("pad", "constant_values", constant_values, x.dtype)
    if mode != "constant":
        return _folded(x, widths, dims, mode)

    def element(place: list[Index]) -> Expr:
        source = [i - before for i, (before, _) in zip(place, widths, strict=True)]
        return if_then_else(_inside(source, x.dims), read(x, source), value)

    return declare("pad", dims, element)


def _inside(place: Sequence[Index], dims: Sequence[Index]) -> Expr:
    gaps = (gap for i, n in zip(place, dims, strict=True) for gap in (i, n - 1 - i))
    return Expr(node.all_of(node.nonneg(gap) for gap in gaps if not proves(gap)))


def _folded(x: Tensor, widths: list[tuple[Index, Index]], dims: list[Index], mode: str) -> Tensor:
    """`x` padded with its own cells."""
    cuts = [(maximum(-before, 0), maximum(-after, 0)) for before, after in widths]
    kept = [n - front - back for n, (front, back) in zip(x.dims, cuts, strict=True)]
    grown = [a for a, pair in enumerate(widths) if any(width.hi > 0 for width in pair)]
    message = f"pad: mode {mode!r} cannot extend an empty axis of {x!r}"
    filled = [node.any_of((node.nonneg(kept[a] - 1), node.nonneg(-dims[a]))) for a in grown]

    def element(place: list[Index]) -> Expr:
        direct = [i - before for i, (before, _) in zip(place, widths, strict=True)]
        source = list(direct)
        for a in grown:
            source[a] = cuts[a][0] + _FOLDS[mode](direct[a] - cuts[a][0], kept[a])
        if x.ndim - 1 not in grown:
            return read(x, source)
        # The middle of each row is read in order, so that it can be copied in vectors.
        is_middle = _inside([direct[-1] - cuts[-1][0]], kept[-1:])
        return if_then_else(is_middle, read(x, [*source[:-1], direct[-1]]), read(x, source))

    return declare("pad", dims, element, [require(message, *filled)])


def _clamp(i: Index, n: Index) -> Index:
    return minimum(maximum(i, 0), n - 1)


def _mirror(i: Index, n: Index, repeats_edge: int) -> Index:
    period = maximum((n - 1 + repeats_edge) * 2, 1)
    is_near = proves(i + n - 1 + repeats_edge) and proves(period - repeats_edge - i)
    phase = maximum(i, -i - repeats_edge) if is_near else i % period
    return _clamp(minimum(phase, period - repeats_edge - phase), n)


# Where an axis of extent n holds the cell for a position i that may lie outside it.
_FOLDS: dict[str, Callable[[Index, Index], Index]] = {
    "edge": _clamp,
    "reflect": lambda i, n: _mirror(i, n, 0),
    "symmetric": lambda i, n: _mirror(i, n, 1),
    "wrap": lambda i, n: i % n,
}
