"""A stage: the loops of one compute, and the primitives that rearrange them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from schedules.loops import (
    MAX_UNROLL,
    MAX_VECTOR,
    Fuse,
    LoopAxis,
    LoopKind,
    Relation,
    Split,
    solve_axes,
    split_extents,
)
from schedules.nests import infer_nests
from schedules.trace import primitive
from te import node
from te.errors import ScheduleError
from te.expr import Axis, Size, as_index
from te.index import MAX_SIZE, Index, Var, product
from te.node import Node, Op
from te.tensor import Compute, Tensor, reduce_axes, tensors_read

if TYPE_CHECKING:
    from schedules.schedule import Schedule

_REDUCTION_LANES = 32  # enough partial results to hide the latency of an addition


class Place(NamedTuple):
    host: Stage
    loop: Var


class Prefetch(NamedTuple):
    tensor: Tensor
    loop: Var
    along: Var
    distance: int


class Stage:
    """Fields hold immutable values and change only through `update`, so a step can be undone."""

    def __init__(self, schedule: Schedule, op: Compute, body: Node):
        self.schedule, self.trace, self.op = schedule, schedule.trace, op
        self.name, self.outputs, self.axis_vars = op.name, op.outputs, op.axes
        self.body = body
        self.inputs: tuple[Tensor, ...] = ()
        self.readers: tuple[Stage, ...] = ()
        self.relations: tuple[Relation, ...] = ()
        self.loop_vars = (*op.axes, *reduce_axes(body))  # outermost first
        self.reducing = frozenset(reduce_axes(body))
        self.kinds: Mapping[Var, LoopKind] = {}
        self.subtotals: Mapping[Var, bool] = {}  # whether the total across the loop is float64
        self.prefetches: tuple[Prefetch, ...] = ()
        self.storage_order = tuple(range(len(op.axes)))
        self.place: Place | None = None
        self.guests: tuple[Stage, ...] = ()  # the stages computed inside this one's loops
        self.inlined = False
        self.variants: tuple[Stage, ...] = ()  # stages that fill this one's tensors in its stead
        self.variant_of: Stage | None = None
        self.when = node.TRUE  # the run-time sizes at which it runs
        self.trace.register(self, *self.outputs, *self.loop_vars)
        self.define(body)
        is_sized = any(v.is_size for v in body.vars) or any(extent.terms for extent in op.dims)
        is_result = not set(schedule.outputs).isdisjoint(op.outputs)
        self.is_constant = not (is_sized or is_result) and all(
            map(schedule.is_constant, self.inputs)
        )

    def __repr__(self) -> str:
        return f"Stage({self.name!r}, loops={list(self.loop_vars)})"

    @property
    def tensor(self) -> Tensor:
        return self.outputs[0]

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The axes as declared, one for each dimension."""
        return tuple(map(LoopAxis, self.axis_vars))

    @property
    def reduce_axes(self) -> tuple[Axis, ...]:
        return tuple(map(LoopAxis, reduce_axes(self.body)))

    @property
    def loops(self) -> tuple[Axis, ...]:
        """The loops as they are now, outermost first."""
        return tuple(map(LoopAxis, self.loop_vars))

    @property
    def is_reduction(self) -> bool:
        return self.body.op is Op.REDUCE

    @property
    def is_output(self) -> bool:
        return any(tensor in self.schedule.results for tensor in self.outputs)

    @property
    def root(self) -> Stage:
        stage = self
        while stage.place:
            stage = stage.place.host
        return stage

    @primitive
    def split(
        self, axis: Axis, factor: Size | None = None, nparts: int | None = None
    ) -> tuple[Axis, Axis]:
        """Cut a loop into an outer and an inner one of `factor` steps, or into `nparts` parts.

        The factor may depend on run-time sizes if it is always positive: `te.maximum(n // 4, 1)`.
        """
        loop = self._plain_loop(axis, "split")
        if (factor is None) == (nparts is None):
            self.refuse(f"split {loop.name!r}", "give either factor or nparts")
        steps = as_index(factor)
        if factor is None:
            nparts = self._count(nparts, f"split {loop.name!r}")
        elif not (steps and steps.terms and steps.is_size and steps.lo > 0):
            steps = Index.of(self._count(factor, f"split {loop.name!r}"))
        extents = split_extents(loop.extent, steps, nparts)
        outer, inner = Var(f"{loop.name}_outer", extents[0]), Var(f"{loop.name}_inner", extents[1])
        self._derive(Split(loop, outer, inner, steps, nparts), [loop], [outer, inner])
        return LoopAxis(outer), LoopAxis(inner)

    @primitive
    def tile(self, x: Axis, y: Axis, x_factor: int, y_factor: int) -> tuple[Axis, Axis, Axis, Axis]:
        """Split two loops, and order them (x outer, y outer, x inner, y inner)."""
        (x_outer, x_inner), (y_outer, y_inner) = self.split(x, x_factor), self.split(y, y_factor)
        self.reorder(x_outer, y_outer, x_inner, y_inner)
        return x_outer, y_outer, x_inner, y_inner

    @primitive
    def fuse(self, *axes: Axis) -> Axis:
        """Merge loops that are directly inside one another."""
        loops = tuple(self._plain_loop(axis, "fuse") for axis in axes)
        step = f"fuse {', '.join(repr(loop.name) for loop in loops)}"
        first = self.loop_vars.index(loops[0]) if loops else 0
        if not loops or self.loop_vars[first : first + len(loops)] != loops:
            self.refuse(step, "give loops that are adjacent, outermost first; reorder them so")
        if len({loop in self.reducing for loop in loops}) > 1:
            self.refuse(step, "a reduce loop fuses only with reduce loops; use rfactor on it first")
        if len(loops) == 1:
            return axes[0]
        name = "_".join(loop.name for loop in loops if loop.extent.value != 1) or loops[-1].name
        fused = Var(name, product(loop.extent for loop in loops))
        self._derive(Fuse(loops, fused), loops, [fused])
        return LoopAxis(fused)

    @primitive
    def reorder(self, *axes: Axis) -> None:
        """Put these loops in this order, in the positions that they hold between them."""
        loops = [self.loop(axis, "reorder") for axis in axes]
        if len(set(loops)) < len(loops):
            self.refuse(f"reorder {loops}", "list each loop once")
        moved = iter(loops)
        self.update(loop_vars=tuple(next(moved) if v in loops else v for v in self.loop_vars))

    @primitive
    def unroll(self, axis: Axis) -> None:
        """Write out each iteration of a loop."""
        loop = self._mark(axis, "unroll", LoopKind.UNROLLED)
        unrolled = [v for v, kind in self.kinds.items() if kind is LoopKind.UNROLLED]
        if _copies(unrolled) > MAX_UNROLL and self.place:  # its region may make the loops shorter
            unrolled = [infer_nests(self.root)[self].actual[v] for v in unrolled]
        if _copies(unrolled) > MAX_UNROLL:
            reason = f"that needs fixed extents and at most {MAX_UNROLL} copies of the body"
            self.refuse(f"unroll {loop.name!r}", f"{reason}; split it and unroll the inner loop")

    @primitive
    def vectorize(self, axis: Axis) -> None:
        """Run a loop's iterations in vector lanes, inside all other loops.

        On a reduce loop each lane keeps a partial result, and the lanes are merged at the end.
        """
        loop = self.loop(axis, "vectorize")
        for other, kind in self.kinds.items():
            if kind is LoopKind.VECTORIZED and other is not loop:
                reason = f"{other.name!r} is vectorized already; fuse the two, or unroll one"
                self.refuse(f"vectorize {loop.name!r}", reason)
        if loop in self.reducing and (loop.extent.terms or loop.extent.const > MAX_VECTOR):
            axis = self.split(axis, _REDUCTION_LANES)[1]
        self._mark(axis, "vectorize", LoopKind.VECTORIZED)

    @primitive
    def parallel(self, axis: Axis) -> None:
        """Share a loop's iterations among threads. Inside another parallel loop it runs serially."""
        if (loop := self.loop(axis, "parallelize")) in self.reducing:
            reason = "threads would race on the result; use rfactor, and parallelize the new stage"
            self.refuse(f"parallelize the reduce loop {loop.name!r}", reason)
        self._mark(axis, "parallelize", LoopKind.PARALLEL)

    @primitive
    def subtotal(self, axis: Axis, wide: bool = False) -> None:
        """Reduce each iteration of this loop on its own, then merge it into the total.

        Short chains of additions round less. With `wide`, a sum's total is kept in float64.
        """
        loop = self.loop(axis, "subtotal")
        if loop not in self.reducing or self.kinds.get(loop) is LoopKind.VECTORIZED:
            self.refuse(f"subtotal {loop.name!r}", "choose a reduce loop that is not vectorized")
        if wide and not self.body.attr.reducer.is_float_sum:
            self.refuse(f"subtotal {loop.name!r}", "only a sum of floats can be wide")
        self.update(subtotals={**self.subtotals, loop: bool(wide)})

    @primitive
    def prefetch(
        self, tensor: Tensor, axis: Axis, offset: int = 1, along: Axis | None = None
    ) -> None:
        """In each iteration, prefetch what is read of `tensor` `offset` iterations later.

        Given `along`, a loop further out, it is what this iteration will read when that loop is
        `offset` further on. That spreads a large prefetch over time. `tensor` may also be the one
        that this stage is computed for, if it has the same shape: that readies it for writing.
        """
        loop = self.loop(axis, "prefetch at")
        step = f"prefetch at {loop.name!r}"
        if not isinstance(tensor, Tensor) or not (tensor in self.inputs or self._is_like(tensor)):
            self.refuse(step, f"it reads {[x.name for x in self.inputs]}, and not {tensor!r}")
        offset = 0 if offset == 0 else self._count(offset, step)
        ahead = loop if along is None else self.loop(along, "prefetch along")
        added = Prefetch(tensor, loop, ahead, offset)
        self.update(prefetches=(*self.prefetches, added))

    @primitive
    def reorder_storage(self, *axes: Axis) -> None:
        """Lay the tensor out in memory with its axes in this order, outermost first."""
        given = [axis.var if isinstance(axis, Axis) else None for axis in axes]
        if len(given) != len(self.axis_vars) or set(given) != set(self.axis_vars):
            self.refuse("reorder the storage", f"list each of its axes {list(self.axis_vars)} once")
        if self.is_output or self.variant_of:
            self.refuse("reorder the storage", "an output is row-major; use cache_write first")
        self.update(storage_order=tuple(map(self.axis_vars.index, given)))

    @primitive
    def compute_at(self, stage: Stage, axis: Axis) -> None:
        """In each iteration of a loop of `stage`, compute just the region that is read there."""
        host = self.schedule[stage]
        place = Place(host, host.loop(axis, f"compute {self.name!r} at"))
        step = f"compute at {place.loop.name!r} of {host.name!r}"
        self._check_movable(step)
        if host is self or any(outer.host is self for outer in host.enclosing_loops()):
            self.refuse(step, "that is inside its own loops; choose a stage that reads it")
        self.move(place)

    @primitive
    def compute_root(self) -> None:
        """Compute the whole tensor before its readers start, as at first."""
        self.check_exists("compute at the root")
        self.move(None)

    @primitive
    def compute_inline(self) -> None:
        """Store nothing, and put the formula wherever the tensor is read."""
        self._check_movable("inline")
        if self.is_reduction:
            self.refuse("inline", "it is a reduction; use compute_at on its reader's last loop")
        if self.guests:
            self.refuse("inline", f"{self.guests[0].name!r} is computed inside its loops")
        for reader in self.readers:
            reader.define(node.rewrite(reader.body, self._expand))
        self.move(None)
        self.define(node.const(0, self.tensor.dtype))
        self.update(inlined=True)

    def update(self, **fields: Any) -> None:
        self.trace.update(self, **fields)

    def define(self, body: Node) -> None:
        """Give the stage another formula for the same values."""
        inputs = tensors_read(body)
        before, after = (self.schedule.producers(tensors) for tensors in (self.inputs, inputs))
        for producer in before:
            if producer not in after:
                producer.update(readers=tuple(r for r in producer.readers if r is not self))
        for producer in after:
            if producer not in before:
                producer.update(readers=(*producer.readers, self))
        self.update(body=body, inputs=inputs)

    def move(self, place: Place | None) -> None:
        if self.place:
            host = self.place.host
            host.update(guests=tuple(guest for guest in host.guests if guest is not self))
        if place:
            place.host.update(guests=(*place.host.guests, self))
        self.update(place=place)

    def enclosing_loops(self) -> list[Place]:
        """The loops of other stages that this one runs inside."""
        places, place = [], self.place
        while place:
            host = place.host
            places += [
                Place(host, v) for v in host.loop_vars[: host.loop_vars.index(place.loop) + 1]
            ]
            place = host.place
        return places

    def position(self) -> tuple[dict[Var, Index], list[Index]]:
        """Each axis in terms of the present loops, and the guards of their splits."""
        axes = (*self.axis_vars, *reduce_axes(self.body))
        derived = [v for s in self.relations for v in (s[1:3] if isinstance(s, Split) else s[1:])]
        values, guards = solve_axes(self.relations, {var: var for var in (*axes, *derived)})
        return {axis: values[axis] for axis in axes}, guards

    def loop(self, axis: Axis, step: str) -> Var:
        self.check_exists(step)
        if not isinstance(axis, Axis) or axis.var not in self.loop_vars:
            known = isinstance(axis, Axis) and any(
                axis.var in (s.parents if isinstance(s, Fuse) else [s.parent])
                for s in self.relations
            )
            what = "it has been split or fused" if known else "that is not one of its loops"
            self.refuse(f"{step} {str(axis)!r}", f"{what}; use one of {list(self.loop_vars)}")
        return axis.var

    def check_exists(self, step: str) -> None:
        if self.inlined:
            self.refuse(step, "it has been inlined, so it has no loops; schedule its readers")

    def refuse(self, step: str, reason: str) -> NoReturn:
        raise ScheduleError(f"stage {self.name!r} cannot {step}: {reason}")

    def _is_like(self, tensor: Tensor) -> bool:
        return tensor.dims == self.op.dims and tensor in self.root.outputs

    def _plain_loop(self, axis: Axis, step: str) -> Var:
        loop = self.loop(axis, step)
        if loop in self.kinds:
            reason = f"it is {self.kinds[loop]} already; {step} it before that"
            self.refuse(f"{step} {loop.name!r}", reason)
        return loop

    def _count(self, value: Any, step: str) -> int:
        if not isinstance(value, int | np.integer) or not 1 <= value < MAX_SIZE:
            self.refuse(step, f"it needs a positive integer below 2**48, and not {value!r}")
        return int(value)

    def _mark(self, axis: Axis, step: str, kind: LoopKind) -> Var:
        loop = self.loop(axis, step)
        if self.kinds.get(loop, kind) is not kind:
            reason = f"it is {self.kinds[loop]} already; split it, and mark each part"
            self.refuse(f"{step} {loop.name!r}", reason)
        if kind is LoopKind.VECTORIZED and loop in self.subtotals:
            self.refuse(f"{step} {loop.name!r}", "it is a subtotal; split it first")
        self.update(kinds={**self.kinds, loop: kind})
        return loop

    def _derive(self, relation: Relation, old: Sequence[Var], new: Sequence[Var]) -> None:
        """Put the loops `new` in the place of `old`. What was at the last one stays innermost."""

        def moved(loop: Var) -> Var:
            return new[-1] if loop in old else loop

        self.trace.register(*new)
        first = self.loop_vars.index(old[0])
        self.update(
            relations=(*self.relations, relation),
            loop_vars=(*self.loop_vars[:first], *new, *self.loop_vars[first + len(old) :]),
            reducing=self.reducing.union(new) if old[0] in self.reducing else self.reducing,
            subtotals={moved(v): wide for v, wide in self.subtotals.items()},
            prefetches=tuple(
                p._replace(loop=moved(p.loop), along=moved(p.along)) for p in self.prefetches
            ),
        )
        for guest in self.guests:
            if guest.place == (self, old[-1]):
                guest.update(place=Place(self, new[-1]))

    def _check_movable(self, step: str) -> None:
        self.check_exists(step)
        if self.is_output:
            self.refuse(step, "it is an output, so all of it must be stored; use cache_write")
        if self.variants or self.variant_of:
            self.refuse(step, "it is specialized, so it stays at the root; use cache_write")

    def _expand(self, part: Node) -> Node:
        if part.op is not Op.LOAD or part.attr is not self.tensor:
            return part
        guard, *indices = part.args
        if any(index.op is not Op.INDEX for index in indices):
            self.refuse("inline", "it is read at an index that comes from data; leave it stored")
        position = {axis: i.attr for axis, i in zip(self.axis_vars, indices, strict=True)}
        value = node.guarded(node.substitute(self.body, position), guard)
        return node.select(guard, value, node.const(0, part.dtype))


def _copies(loops: Sequence[Var]) -> float:
    return math.prod(math.inf if loop.extent.terms else loop.extent.const for loop in loops)
