"""Slicing, joining, padding and tiling."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from te import node
from te.errors import DeclarationError
from te.expr import Size
from te.index import MAX_SIZE, ONE, ZERO, Index, maximum, minimum
from te.node import Node
from te.ops.call_time import counts, offsets
from te.ops.common import check_axes, check_axis, check_tensors
from te.ops.joining import concat, pad, stack, tile
from te.ops.options import at_least, integer, integers, is_listed, listed
from te.ops.shapes import expand_dims, squeeze
from te.ops.views import equal, require, view
from te.tensor import Tensor

__all__ = [
    "concat", "dynamic_slice", "pad", "slice", "split", "stack", "strided_slice", "tile", "unstack",
]  # fmt: skip

_TO_THE_END = 2**31 - 1  # exporters write this, or more, for a bound that is left out


class _Run(NamedTuple):
    """The cells that a slice takes from one axis, and what it assumes of run-time sizes."""

    start: Index
    length: Index
    step: Index = ONE
    assumed: Node = node.TRUE


def _sliced(name: str, x: Tensor, runs: dict[int, _Run], message: str) -> Tensor:
    """`x` cut along the axes that `runs` names. No run may leave its axis."""
    every = [runs.get(a, _Run(ZERO, extent)) for a, extent in enumerate(x.dims)]
    conditions = []
    for run, extent in zip(every, x.dims, strict=True):
        ends = (run.start, run.start + (run.length - 1) * run.step)
        inside = node.all_of(node.nonneg(gap) for end in ends for gap in (end, extent - 1 - end))
        is_empty = node.nonneg(-run.length)
        conditions += [run.assumed, node.nonneg(run.length), node.any_of((is_empty, inside))]
    return view(
        name,
        x,
        [run.length for run in every],
        lambda place: [run.start + i * run.step for run, i in zip(every, place, strict=True)],
        [require(message, *conditions)],
    )


def _listed_axes(name: str, x: Tensor, axes: Any, **operands: Sequence[Any]) -> list[int]:
    """The axes that the entries of `operands` are for: `axes`, or the leading ones."""
    count = len(next(iter(operands.values())))
    chosen = check_axes(name, range(count) if axes is None else axes, x.ndim)
    if any(len(entries) != len(chosen) for entries in operands.values()):
        shown = ", ".join(f"{what} {entries}" for what, entries in operands.items())
        raise DeclarationError(f"{name}: {shown} must each have an entry for the axes {chosen}")
    return chosen


def slice(
    x: Tensor, begin: Sequence[Size], size: Sequence[Size], *, axes: Sequence[int] | None = None
) -> Tensor:
    """The block of extents `size` that starts at `begin`. It must lie inside `x`.

    A size of -1 reaches the end. The entries are for `axes`, by default the leading ones.
    """
    check_tensors("slice", x)
    starts, lengths = integers("slice", "begin", begin), integers("slice", "size", size)
    chosen = _listed_axes("slice", x, axes, begin=starts, size=lengths)
    runs = {
        a: _Run(start, x.dims[a] - start if length.value == -1 else length)
        for a, start, length in zip(chosen, starts, lengths, strict=True)
    }
    return _sliced("slice", x, runs, f"slice: begin {begin} with size {size} leaves {x!r}")


def dynamic_slice(
    x: Tensor,
    start: Tensor | Sequence[Size],
    size: Tensor | Sequence[Size],
    stride: Tensor | Sequence[Size] | None = None,
    *,
    axes: Sequence[int] | None = None,
) -> Tensor:
    """`y[i] = x[start + i * stride]` for `i` below `size`, on `axes` or the leading ones.

    Each operand is a list, or an integer tensor that each call reads. Strides are 1 by default, and
    may be negative. The call raises `ShapeError` if the slice leaves `x`.
    """
    name = "dynamic_slice"
    check_tensors(name, x)
    starts, lengths = counts(name, "start", start), counts(name, "size", size)
    steps = [ONE] * len(starts) if stride is None else offsets(name, "stride", stride)
    chosen = _listed_axes(name, x, axes, start=starts, size=lengths, stride=steps)
    runs = dict(zip(chosen, map(_Run, starts, lengths, steps, strict=True), strict=True))
    return _sliced(name, x, runs, f"{name}: the slice leaves {x!r}")


def strided_slice(
    x: Tensor,
    begin: Sequence[Size | None],
    end: Sequence[Size | None],
    strides: Sequence[int] | None = None,
    *,
    axes: Sequence[int] | None = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Tensor:
    """`x[begin[0]:end[0]:strides[0], ...]` on `axes`, by default the leading ones.

    Integers wrap and clamp as in Python, and a bound may be `None`. A bound that is a run-time size
    is not clamped: it must lie within its axis and not cross the other, so `0:n` has extent `n`.

    Bit `i` of a mask changes entry `i`. The first that is set decides: `ellipsis_mask` makes it
    `...`, `new_axis_mask` makes it `None`, and `shrink_axis_mask` makes it the integer `begin[i]`.
    `begin_mask` and `end_mask` leave a bound out.
    """
    name = "strided_slice"
    check_tensors(name, x)
    starts, stops = listed(begin), listed(end)
    steps = [1] * len(starts) if strides is None else listed(strides)
    message = f"{name}: begin {begin}, end {end} and strides {steps} do not fit {x!r}"
    if ellipsis_mask or new_axis_mask:
        if axes is not None:
            raise DeclarationError(f"{name}: axes cannot go with ellipsis_mask or new_axis_mask")
        x, axes = _with_new_axes(x, len(starts), ellipsis_mask, new_axis_mask, message)
        if not len(starts) == len(stops) == len(steps):
            raise DeclarationError(message)
        chosen = list(axes)
    else:
        chosen = _listed_axes(name, x, axes, begin=starts, end=stops, strides=steps)
    runs, shrunk = {}, []
    for entry, axis in enumerate(chosen):
        if (ellipsis_mask | new_axis_mask) >> entry & 1:
            continue
        if shrink_axis_mask >> entry & 1:
            start, assumed = _from_the_front(integer(name, "begin", starts[entry]), x.dims[axis])
            runs[axis] = _Run(start, ONE, ONE, assumed)
            shrunk.append(axis)
        else:
            first = None if begin_mask >> entry & 1 else starts[entry]
            last = None if end_mask >> entry & 1 else stops[entry]
            runs[axis] = _python_run(first, last, steps[entry], x.dims[axis])
    y = _sliced(name, x, runs, message)
    return squeeze(y, shrunk) if shrunk else y


def _with_new_axes(
    x: Tensor, count: int, ellipsis_mask: int, new_axis_mask: int, message: str
) -> tuple[Tensor, list[int]]:
    """`x` with the new axes in place, and the axis at which each of `count` entries starts."""
    dots = [entry for entry in range(count) if ellipsis_mask >> entry & 1]
    new = [entry for entry in range(count) if (new_axis_mask & ~ellipsis_mask) >> entry & 1]
    spare = x.ndim + len(new) - (count - len(dots))
    if len(dots) > 1 or spare < 0:
        raise DeclarationError(f"{message}: there are too many entries, or ellipses")
    axes = [entry + (spare - 1 if dots and entry > dots[0] else 0) for entry in range(count)]
    return expand_dims(x, [axes[entry] for entry in new]), axes


def _from_the_front(position: Index, extent: Index) -> tuple[Index, Node]:
    """A position that may count from the end, and the sign that this takes it to have."""
    if position.hi < 0 or (position.terms and all(scale < 0 for _, scale in position.terms)):
        return extent + position, node.nonneg(-position - 1)
    return position, node.nonneg(position)


def _python_run(begin: Any, end: Any, stride: Any, extent: Index) -> _Run:
    step = integer("strided_slice", "strides", stride).value
    if not step:
        raise DeclarationError(f"strided_slice: a stride must be a nonzero integer, not {stride!r}")
    step = max(-MAX_SIZE, min(step, MAX_SIZE))
    low, high = (ZERO, extent) if step > 0 else (-ONE, extent - 1)
    assumed, is_clamped, is_empty = [], False, False

    def bound(given: Any, *, is_low: bool) -> Index:
        """The bound, clamped only on the side where clamping leaves the run cells to take."""
        nonlocal is_clamped, is_empty
        default = low if is_low else high
        if given is None:
            return default
        position = integer("strided_slice", "a bound", given)
        if extent.terms and abs(position.value or 0) >= _TO_THE_END:
            if abs(position.const) < MAX_SIZE:
                assumed.append(node.nonneg(abs(position.const) - 1 - extent))
            is_empty |= (position.const > 0) == is_low
            return default
        place, sign = _from_the_front(position, extent)
        assumed.append(sign)
        if position.terms:
            assumed.extend((node.nonneg(place - low), node.nonneg(high - place)))
            return place
        is_clamped |= place is not default
        return maximum(place, low) if is_low else minimum(place, high)

    start, stop = bound(begin, is_low=step > 0), bound(end, is_low=step < 0)
    length = ZERO if is_empty else (stop - start if step > 0 else start - stop).ceildiv(abs(step))
    if is_clamped or length.hi < 0:
        length = maximum(length, 0)
    return _Run(ZERO if length is ZERO else start, length, Index.of(step), node.all_of(assumed))


def split(
    x: Tensor,
    indices_or_sections: int | Sequence[Size] | None = None,
    axis: int = 0,
    *,
    sizes: Sequence[Size] | None = None,
    uneven: bool = False,
) -> tuple[Tensor, ...]:
    """`x` in pieces along `axis`: a number of equal ones, or cut at a list of positions.

    `sizes` gives the pieces' extents instead, and one of them may be -1. With `uneven`, a number of
    pieces need not divide the extent: each takes the quotient rounded up, until `x` runs out.
    """
    check_tensors("split", x)
    axis = check_axis("split", axis, x.ndim)
    extent = x.dims[axis]
    if (indices_or_sections is None) == (sizes is None):
        raise DeclarationError("split takes either indices_or_sections or sizes")
    asked = indices_or_sections if sizes is None else sizes
    message = f"split: axis {axis} of {x!r} cannot be split into {asked}"
    if sizes is not None:
        runs = _consecutive(integers("split", "sizes", sizes), extent, message)
    elif not is_listed(asked):
        count = at_least(1, "split", "the number of pieces", asked)
        if uneven:
            ends = [minimum(extent.ceildiv(count) * k, extent) for k in range(count)] + [extent]
            runs = [_Run(start, stop - start) for start, stop in itertools.pairwise(ends)]
        else:
            runs = _consecutive([extent // count] * count, extent, message)
    else:
        cuts = [None, *listed(asked), None]
        runs = [_python_run(*ends, 1, extent) for ends in itertools.pairwise(cuts)]
    return tuple(_sliced("split", x, {axis: run}, message) for run in runs)


def _consecutive(sizes: list[Index], extent: Index, message: str) -> list[_Run]:
    known = [size for size in sizes if size.value != -1]
    lengths = [extent - sum(known, ZERO) if size.value == -1 else size for size in sizes]
    if not sizes or len(known) < len(sizes) - 1:
        raise DeclarationError(message)
    *starts, total = itertools.accumulate(lengths, initial=ZERO)
    fits = node.all_of((equal(total, extent), *map(node.nonneg, lengths)))
    return [_Run(start, n, ONE, fits) for start, n in zip(starts, lengths, strict=True)]


def unstack(x: Tensor, axis: int = 0) -> tuple[Tensor, ...]:
    """The slices of `x` along `axis`, each without that axis, whose extent must be fixed."""
    check_tensors("unstack", x)
    axis = check_axis("unstack", axis, x.ndim)
    if (count := x.dims[axis].value) is None:
        raise DeclarationError(f"unstack: axis {axis} of {x!r} must have a fixed extent")
    return tuple(picked("unstack", x, axis, Index.of(k)) for k in range(count))


def picked(name: str, x: Tensor, axis: int, index: Index) -> Tensor:
    """The slice of `x` at one index, which may count from the end."""
    start, assumed = _from_the_front(index, x.dims[axis])
    message = f"{name}: the index {index} is outside axis {axis} of {x!r}"
    return squeeze(_sliced(name, x, {axis: _Run(start, ONE, ONE, assumed)}, message), axis)
