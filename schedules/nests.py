"""The loops that each stage really runs, once the region that its readers need is known."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, NamedTuple

from schedules.loops import resize, solve_axes
from te import node
from te.index import ZERO, Index, Kind, Var, maximum, minimum
from te.node import Op
from te.ranges import proves, span
from te.tensor import reduce_axes

if TYPE_CHECKING:
    from schedules.stage import Stage


class Interval(NamedTuple):
    base: Index  # in terms of the enclosing loops
    extent: Index  # in terms of run-time sizes


@dataclass
class Nest:
    stage: Stage
    region: list[Interval]  # the part of each dimension that is computed and stored
    outside: frozenset[Var]  # the variables of the enclosing loops
    actual: dict[Var, Var]  # for each of the stage's loops, the variable that runs

    @property
    def stored_region(self) -> list[Interval]:
        """The region with the padding of its rows."""
        region, chosen = list(self.region), self.stage.padded_axis
        for dim in self.stage.storage_order[-1:] if chosen is None else [chosen]:
            region[dim] = Interval(region[dim].base, region[dim].extent + self.stage.row_padding)
        return region

    def position(self, whole: Collection[Var] = ()) -> tuple[dict[Var, Index], list[Index]]:
        """The value of each axis, and guards that are `>= 0` on the points to compute."""
        stage = self.stage
        values, guards = solve_axes(stage.relations, self.actual, whole)
        position = {axis: values[axis] for axis in reduce_axes(stage.body)}
        for axis, (base, extent) in zip(stage.axis_vars, self.region, strict=True):
            position[axis] = base + values[axis]
            # A region may overhang the tensor at either end.
            if not proves(base):
                guards.append(_undivided(base, values[axis]))
            if not proves(axis.extent - base - extent):
                guards.append(_undivided(axis.extent - 1 - base, -values[axis]))
        return position, guards


def infer_nests(root: Stage) -> dict[Stage, Nest]:
    """The nests of a root stage and of all that is computed inside it, readers first."""
    nests: dict[Stage, Nest] = {}
    for stage in reversed(root.schedule.stages_of(root)):
        outside: frozenset[Var] = frozenset()
        region = [Interval(ZERO, axis.extent) for axis in stage.axis_vars]
        if stage.place:
            # What a group shares must cover the reads of all its work-items.
            outside = frozenset(
                nests[host].actual[loop]
                for host, loop in stage.enclosing_loops()
                if not (stage.is_shared and loop in host.bindings) or host.bindings[loop].is_group
            )
            reads = list(_reads(stage, nests))
            region = [
                _cover([read[dim] for read in reads], axis.extent, outside)
                for dim, axis in enumerate(stage.axis_vars)
            ]
        axes = {
            a: Var(a.name, part.extent) for a, part in zip(stage.axis_vars, region, strict=True)
        }
        axes |= {axis: Var(axis.name, axis.stop, axis.start) for axis in reduce_axes(stage.body)}
        nests[stage] = Nest(stage, region, outside, resize(stage.relations, axes))
    return nests


def _undivided(rest: Index, term: Index) -> Index:
    """A guard that is `>= 0` where `rest + term` is. If `term` is ± a quotient, it is linear."""
    if len(term.terms) == 1 and abs(term.terms[0][1]) == 1 and term.terms[0][0].kind is Kind.DIV:
        (quotient, sign), rest = term.terms[0], rest + term.const
        dividend, divisor = quotient.args
        return rest * divisor + dividend if sign > 0 else (rest + 1) * divisor - 1 - dividend
    return rest + term


def _reads(stage: Stage, nests: dict[Stage, Nest]) -> Iterator[list[Index | None]]:
    """The indices of each read of the stage's tensors; None for one that comes from data."""
    assert stage.place is not None
    for reader in filter(nests.__contains__, stage.readers):
        inner = reader.loop_vars
        if reader is stage.place.host:
            inner = inner[inner.index(stage.place.loop) + 1 :]
        position, _ = nests[reader].position(whole=inner)
        for load in node.loads(reader.body):
            if load.attr in stage.outputs:
                yield [
                    i.attr.substitute(position) if i.op is Op.INDEX else None for i in load.args[1:]
                ]


def _cover(indices: list[Index | None], size: Index, outside: frozenset[Var]) -> Interval:
    """An interval that holds `indices` for all values of the loops that are not `outside`."""
    everything = Interval(ZERO, size)
    spans = []
    for index in indices:
        if index is None:
            return everything
        spans.append(span(index, [v for v in index.vars if not v.is_size and v not in outside]))
    if not all((low - spans[0][0]).is_size for low, _ in spans):
        return everything
    first = spans[0][0]
    base = first + reduce(minimum, (low - first for low, _ in spans))
    extent = reduce(maximum, (low - base + width + 1 for low, width in spans))
    if not extent.is_size or proves(extent - size):
        return everything
    return Interval(base, extent if proves(extent) else maximum(extent, 0))
