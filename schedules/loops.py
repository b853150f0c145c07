"""How a stage's loops derive from its axes."""

from collections.abc import Collection, Mapping, Sequence
from enum import StrEnum, auto
from typing import NamedTuple

from te.expr import Axis
from te.index import Index, Var, minimum, product, row_major, unravel
from te.ranges import proves

MAX_VECTOR = 256  # lanes of a vectorized loop that is still held in registers


class LoopKind(StrEnum):
    SERIAL = auto()
    PARALLEL = auto()
    UNROLLED = auto()
    VECTORIZED = auto()


class LoopAxis(Axis):
    """A handle on a loop. `==` asks whether two are the same loop, so lists of them work."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Axis) and other.var is self.var

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = Axis.__hash__


class Split(NamedTuple):
    parent: Var
    outer: Var
    inner: Var
    factor: Index | None  # the extent of `inner`, or
    parts: int | None  # that of `outer`


class Fuse(NamedTuple):
    parents: tuple[Var, ...]
    fused: Var


Relation = Split | Fuse


def split_extents(extent: Index, factor: Index | None, parts: int | None) -> tuple[Index, Index]:
    if parts is not None:
        return Index.of(parts), extent.ceildiv(parts)
    assert factor is not None
    return extent.ceildiv(factor), factor if extent.terms else minimum(extent, factor)


def resize(relations: Sequence[Relation], axes: Mapping[Var, Var]) -> dict[Var, Var]:
    """Every loop again, with the extent that it has when each axis is replaced as in `axes`."""
    actual = dict(axes)
    for step in relations:
        if isinstance(step, Split):
            extents = split_extents(actual[step.parent].extent, step.factor, step.parts)
            for loop, extent in zip((step.outer, step.inner), extents, strict=True):
                actual[loop] = Var(loop.name, extent)
        else:
            extent = product(actual[parent].extent for parent in step.parents)
            actual[step.fused] = Var(step.fused.name, extent)
    return actual


def solve_axes(
    relations: Sequence[Relation], actual: Mapping[Var, Var], whole: Collection[Var] = ()
) -> tuple[dict[Var, Index], list[Index]]:
    """The value of every axis and loop in terms of the final loops, and the guards.

    A guard is `>= 0` where a split has not run past its parent. An axis whose loops are all in
    `whole` is left as one variable, whose range is exact where theirs may overshoot.
    """
    values = {loop: var.index for loop, var in actual.items()}
    whole, guards = set(whole), []
    for step in reversed(relations):
        if isinstance(step, Split):
            if step.outer in whole and step.inner in whole:
                whole.add(step.parent)
                continue
            parent = actual[step.parent]
            offset = values[step.outer] * actual[step.inner].extent + values[step.inner]
            values[step.parent] = parent.start + offset
            if not proves(guard := parent.extent - 1 - offset):
                guards.append(guard)
        elif step.fused in whole:
            whole.update(step.parents)
        else:
            offsets = unravel(values[step.fused], (actual[p].extent for p in step.parents))
            for loop, offset in zip(step.parents, offsets, strict=True):
                values[loop] = actual[loop].start + offset
    return values, guards


def solve_loops(relations: Sequence[Relation], axes: Sequence[Var]) -> dict[Var, Index]:
    """The value of every loop in terms of the axes."""
    values = {axis: axis.index for axis in axes}
    for step in relations:
        if isinstance(step, Split):
            offset = values[step.parent] - step.parent.start
            values[step.outer] = offset // step.inner.extent
            values[step.inner] = offset % step.inner.extent
        else:
            offsets = (values[parent] - parent.start for parent in step.parents)
            values[step.fused] = row_major(offsets, (parent.extent for parent in step.parents))
    return values
