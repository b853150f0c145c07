"""The work-groups and work-items that run one kernel on an OpenCL device.

A bound loop is no loop at all: its variable is an id. Whatever else limits the work, such as a
loop that is shorter than the group, becomes a guard on the ids.
"""

import math
from collections.abc import Mapping

from schedules.bindings import Binding
from schedules.loops import LoopKind
from schedules.machine import Machine
from schedules.nests import Nest
from schedules.stage import Stage
from te.index import ONE, Index, Var, minimum, product, row_major

_SHARES_PER_CORE = 4  # of a parallel loop, so that a core that starts late does less of it


class Grid:
    def __init__(self, root: Stage, nests: Mapping[Stage, Nest], machine: Machine):
        self.root, self.nests = root, nests
        self.bound = [(s, nests[s].actual[v], b) for s in nests for v, b in s.bindings.items()]
        # Without bindings, each group is one work-item that takes a share of the parallel loop.
        parallel = [v for v in root.loop_vars if root.kinds.get(v) is LoopKind.PARALLEL]
        self.shared_loop = nests[root].actual[parallel[0]] if parallel and not self.bound else None
        counts = [ONE] * 3
        if self.shared_loop:
            # Each share has its own scratch memory, which is slow when it is not in cache.
            most = machine.cores * (1 if root.guests else _SHARES_PER_CORE)
            extent = self.shared_loop.extent
            counts[0] = Index.of(most) if extent.terms else minimum(extent, most)
        for _, var, binding in self.bound:
            if binding.is_group:
                counts[binding.dimensions[0]] = var.extent
        self.groups = [Var(f"group_{d}", count) for d, count in zip("xyz", counts, strict=True)]
        self.items = [Var(f"item_{d}", size) for d, size in zip("xyz", self._shape(), strict=True)]
        self.ids = {var: var.start + self.id(binding) for _, var, binding in self.bound}
        self._check(machine)

    @property
    def shape(self) -> list[int]:
        return [item.extent.const for item in self.items]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def work_items(self) -> Index:
        return product(group.extent for group in self.groups) * self.size

    @property
    def varying(self) -> frozenset[Var]:
        """The variables that differ between the work-items of a group."""
        return frozenset((*self.items, *(var for _, var, b in self.bound if not b.is_group)))

    @property
    def variables(self) -> frozenset[Var]:
        return frozenset((*self.groups, *self.items, *self.ids))

    def id(self, binding: Binding) -> Index:
        ids = self.groups if binding.is_group else self.items
        return _linear([ids[dimension] for dimension in binding.dimensions])

    def stride(self, binding: Binding) -> int:
        """How far apart in the group two work-items are whose ids differ by one."""
        return math.prod(self.shape[: binding.dimensions[0]])

    def global_id(self) -> Index:
        return _linear([*self.items, *self.groups])

    def merging(self, stage: Stage) -> Binding | None:
        """The work-items that share a reduce loop of the stage, if there are several."""
        shared = (b for loop, b in stage.bindings.items() if loop in stage.reducing)
        return next((binding for binding in shared if self.id(binding).terms), None)

    def guards(self, stage: Stage, *, reduces: bool) -> list[Index]:
        """Conditions, each `>= 0`, for a work-item to have terms to add, or else results."""
        own = [(loop, b) for loop, b in stage.bindings.items() if not b.is_group]
        guards = [
            self.nests[stage].actual[loop].extent - 1 - self.id(binding)
            for loop, binding in own
            if (loop in stage.reducing) == reduces
        ]
        if reduces:
            return [guard for guard in guards if guard.lo < 0]
        if stage is self.root or stage.is_shared:  # just one work-item may write each element
            covered = {dimension for _, binding in own for dimension in binding.dimensions}
            guards += [-item.index for d, item in enumerate(self.items) if d not in covered]
        if stage is self.root and (loop := self.shared_loop):
            share = self.groups[0]
            first, last = ((share.index + step) * loop.extent // share.extent for step in (0, 1))
            guards += [loop.index - first, last - 1 - loop.index]
        return [guard for guard in guards if guard.lo < 0]

    def has_barrier(self, stage: Stage, loop: Var | None = None) -> bool:
        """Whether work-items meet inside a stage, or inside one of its loops."""
        if self.size == 1:
            return False
        first = stage.loop_vars.index(loop) if loop else 0
        inner = stage.loop_vars[first:]
        guests = (g for g in stage.guests if g in self.nests and g.place and g.place.loop in inner)
        # Partial results are merged outside all of the reduce loops.
        is_outside = not loop or stage.reducing.isdisjoint(stage.loop_vars[: first + 1])
        merges = is_outside and self.merging(stage) is not None
        return merges or any(guest.is_shared or self.has_barrier(guest) for guest in guests)

    def _shape(self) -> list[int]:
        shape = [1, 1, 1]
        items = [entry for entry in self.bound if not entry[2].is_group]
        for stage, var, binding in items:
            if var.extent.terms:
                reason = "its length is not fixed; split it, and bind the inner loop"
                stage.refuse(f"bind {var.name!r} to {binding}", reason)
            if binding is not Binding.ITEM:
                shape[binding.dimensions[0]] = max(shape[binding.dimensions[0]], var.extent.const)
        longest = max((var.extent.const for _, var, b in items if b is Binding.ITEM), default=1)
        shape[0] = max(shape[0], -(-longest // (shape[1] * shape[2])))
        return shape

    def _check(self, machine: Machine) -> None:
        limits = machine.groups
        assert limits is not None
        if self.size > limits.items or any(
            map(int.__gt__, self.shape, limits.extents, strict=False)
        ):
            self.root.refuse(
                f"run in groups of {self.shape} work-items",
                f"the device allows {limits.items} in all, and {list(limits.extents)} along x, y "
                "and z; split the bound loops by smaller factors",
            )
        for stage, var, binding in self.bound:
            source = next(v for v in stage.bindings if self.nests[stage].actual[v] is var)
            is_short = not binding.is_group and var.extent.const <= self.id(binding).hi
            if is_short and self.has_barrier(stage, source):
                stage.refuse(
                    f"bind {var.name!r} to {binding}",
                    f"all {self.id(binding).hi + 1} work-items must reach the barriers inside it, "
                    f"but it has {var.extent} steps; give the loops on {binding} the same length",
                )


def _linear(ids: list[Var]) -> Index:
    """One number for a position, whose first id varies fastest."""
    return row_major((var.index for var in reversed(ids)), (var.extent for var in reversed(ids)))
