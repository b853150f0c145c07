"""The loops of one stage, and the primitives that rearrange and mark them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from schedules.bindings import NAMES, Binding
from schedules.loops import (
    MAX_VECTOR,
    Fuse,
    LoopAxis,
    LoopKind,
    Relation,
    Split,
    solve_axes,
    split_extents,
)
from schedules.trace import Trace, is_integer, primitive
from te.errors import ScheduleError
from te.expr import Axis, Size, as_index
from te.index import MAX_SIZE, Index, Var, product
from te.limits import MAX_UNROLL
from te.node import Node
from te.tensor import reduce_axes

_LONG_NAME = 24
_REDUCTION_LANES = 32  # enough partial results to hide the latency of an addition


class Arrangement(ABC):
    """The part of a `Stage` that needs to know of no other stage.

    Fields hold immutable values and change only through `update`, so a step can be undone.
    """

    def __init__(self, trace: Trace, name: str, axes: tuple[Var, ...], body: Node):
        self.trace, self.name, self.axis_vars, self.body = trace, name, axes, body
        self.relations: tuple[Relation, ...] = ()
        self.loop_vars = (*axes, *reduce_axes(body))  # outermost first
        self.reducing = frozenset(reduce_axes(body))
        self.kinds: Mapping[Var, LoopKind | Binding] = {}
        self.subtotals: Mapping[Var, bool] = {}  # whether the total across the loop is float64
        self.inlined = False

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
    def bindings(self) -> dict[Var, Binding]:
        return {loop: kind for loop, kind in self.kinds.items() if isinstance(kind, Binding)}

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
        else:
            self._check_sizes(steps, f"split {loop.name!r}")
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
        fused = Var(_fused_name(loops), product(loop.extent for loop in loops))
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
        if _copies(unrolled) > MAX_UNROLL and _copies(self._as_run(unrolled)) > MAX_UNROLL:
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
        """Share a loop's iterations among threads, unless it is inside another parallel loop."""
        if (loop := self.loop(axis, "parallelize")) in self.reducing:
            reason = "threads would race on the result; use rfactor, and parallelize the new stage"
            self.refuse(f"parallelize the reduce loop {loop.name!r}", reason)
        self._mark(axis, "parallelize", LoopKind.PARALLEL)

    @primitive
    def bind(self, axis: Axis, to: str) -> None:
        """Run a loop's iterations as work-groups ("group.x" to "group.z") or as work-items.

        Work-items are "item.x" to "item.z", or "item" for all of a group in a row. Those of a
        reduce loop merge their partial results through local memory.
        """
        loop = self.loop(axis, "bind")
        step = f"bind {loop.name!r} to {to}"
        if not isinstance(to, str) or to not in NAMES:
            self.refuse(step, f"choose one of {[binding.value for binding in Binding]}")
        binding = NAMES[to]
        if binding.is_group and loop in self.reducing:
            self.refuse(
                step, "groups would race on the result; use rfactor, and bind the new stage"
            )
        for other, taken in self.bindings.items():
            both_reduce = {loop, other} <= self.reducing
            if other is not loop and (taken.overlaps(binding) or both_reduce):
                self.refuse(step, f"{other.name!r} is bound to {taken} already; fuse the two")
        self._mark(axis, "bind", binding)

    @primitive
    def subtotal(self, axis: Axis, wide: bool = False) -> None:
        """Reduce each iteration of this loop on its own, then merge it into the total.

        Short chains of additions round less. With `wide`, a sum's total is kept in float64.
        """
        loop = self.loop(axis, "subtotal")
        if loop not in self.reducing or self.kinds.get(loop) is LoopKind.VECTORIZED:
            self.refuse(f"subtotal {loop.name!r}", "choose a reduce loop that is not vectorized")
        if not isinstance(wide, bool | np.bool_):
            self.refuse(f"subtotal {loop.name!r}", f"wide must be True or False, and not {wide!r}")
        if wide and not self.body.attr.reducer.is_float_sum:
            self.refuse(f"subtotal {loop.name!r}", "only a sum of floats can be wide")
        self.update(subtotals={**self.subtotals, loop: bool(wide)})

    @abstractmethod
    def update(self, **fields: Any) -> None:
        """Change fields, in a way that is undone if the current step is refused."""

    def position(self) -> tuple[dict[Var, Index], list[Index]]:
        """Each axis in terms of the present loops, and the guards of their splits."""
        axes = (*self.axis_vars, *reduce_axes(self.body))
        derived = [v for s in self.relations for v in (s[1:3] if isinstance(s, Split) else s[1:])]
        values, guards = solve_axes(self.relations, {var: var for var in (*axes, *derived)})
        return {axis: values[axis] for axis in axes}, guards

    def loop(self, axis: object, step: str) -> Var:
        self.check_exists(step)
        if not isinstance(axis, Axis) or axis.var not in self.loop_vars:
            known = isinstance(axis, Axis) and any(
                axis.var in (s.parents if isinstance(s, Fuse) else [s.parent])
                for s in self.relations
            )
            what = "it has been split or fused" if known else "that is not one of its loops"
            if not isinstance(axis, Axis):
                what = f"it takes the loops of .axes or .loops, and not a {type(axis).__name__}"
            self.refuse(f"{step} {str(axis)!r}", f"{what}; use one of {list(self.loop_vars)}")
        return axis.var

    def check_exists(self, step: str) -> None:
        if self.inlined:
            self.refuse(step, "it has been inlined, so it has no loops; schedule its readers")

    def refuse(self, step: str, reason: str) -> NoReturn:
        raise self.refusal(step, reason)

    def refusal(self, step: str, reason: str) -> ScheduleError:
        return ScheduleError(f"stage {self.name!r} cannot {step}: {reason}")

    @abstractmethod
    def _as_run(self, loops: Sequence[Var]) -> Sequence[Var]:
        """`loops` with the extents that they run over, which a region may make shorter."""

    @abstractmethod
    def _check_sizes(self, factor: Index, step: str) -> None:
        """Refuse a factor whose run-time sizes are not known when the stage runs."""

    def _plain_loop(self, axis: Axis, step: str) -> Var:
        loop = self.loop(axis, step)
        if loop in self.kinds:
            reason = f"it is {self.kinds[loop]} already; {step} it before that"
            self.refuse(f"{step} {loop.name!r}", reason)
        return loop

    def _count(self, value: Any, step: str, least: int = 1) -> int:
        if not is_integer(value) or not least <= value < MAX_SIZE:
            self.refuse(step, f"it needs an integer from {least} to 2**48 - 1, and not {value!r}")
        return int(value)

    def _mark(self, axis: Axis, step: str, kind: LoopKind | Binding) -> Var:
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
        self.trace.register(*new)
        first = self.loop_vars.index(old[0])
        self.update(
            relations=(*self.relations, relation),
            loop_vars=(*self.loop_vars[:first], *new, *self.loop_vars[first + len(old) :]),
            reducing=self.reducing.union(new) if old[0] in self.reducing else self.reducing,
            subtotals={new[-1] if v in old else v: wide for v, wide in self.subtotals.items()},
        )


def _fused_name(loops: Sequence[Var]) -> str:
    name = "_".join(loop.name for loop in loops if loop.extent.value != 1) or loops[-1].name
    axes = dict.fromkeys(word for word in name.split("_") if word not in ("outer", "inner"))
    return "_".join(axes) if axes and len(name) > _LONG_NAME else name


def _copies(loops: Sequence[Var]) -> float:
    return math.prod(math.inf if loop.extent.terms else loop.extent.const for loop in loops)
