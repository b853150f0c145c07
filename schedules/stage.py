"""A stage: one compute, where it runs, and the stages that it reads and is read by."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from schedules import assembly, repeats, views
from schedules.arrangement import Arrangement
from schedules.loops import Relation
from schedules.nests import infer_nests
from schedules.trace import primitive, steps_of
from te import node
from te.expr import Axis
from te.index import Index, Var
from te.node import Node, Op
from te.tensor import Compute, Tensor, tensors_read
from te.usage import unknown_name

if TYPE_CHECKING:
    from schedules.schedule import Schedule


class Place(NamedTuple):
    host: Stage
    loop: Var


class Prefetch(NamedTuple):
    tensor: Tensor
    loop: Var
    along: Var
    distance: int


class Formula(NamedTuple):
    """A stage's axes under TVM's names."""

    name: str
    dims: tuple[Index, ...]
    axis: list[Axis]
    reduce_axis: list[Axis]


class Stage(Arrangement):
    """The loops of one compute, with the primitives that rearrange and place them."""

    is_program = False

    def __init__(self, schedule: Schedule, op: Compute, body: Node):
        super().__init__(schedule.trace, op.name, op.axes, body)
        self.schedule, self.outputs = schedule, op.outputs
        self.inputs: tuple[Tensor, ...] = ()
        self.readers: tuple[Stage, ...] = ()
        self.prefetches: tuple[Prefetch, ...] = ()
        self.storage_order = tuple(range(len(op.axes)))
        self.row_padding = 0
        self.padded_axis: int | None = None  # by default, the one that is stored last
        self.place: Place | None = None
        self.scope = "local"
        self.guests: tuple[Stage, ...] = ()  # the stages computed inside this one's loops
        self.variants: tuple[Stage, ...] = ()  # stages that fill this one's tensors in its stead
        self.variant_of: Stage | None = None
        self.fills = op.outputs  # the tensors whose memory it writes
        self.view_of: Tensor | None = None  # it computes nothing, and is in this one's memory
        self.is_viewed = False
        self.part: assembly.Part | None = None  # the concat in whose memory it is computed
        self.is_assembled = False  # it is such a concat
        self.when = node.TRUE  # the run-time sizes at which it runs
        self.trace.register(self, *self.outputs, *self.loop_vars)
        self.define(body)
        extents = [*op.dims, *(extent for tensor in op.outputs for extent in tensor.dims)]
        is_sized = any(v.is_size for v in body.vars) or any(extent.terms for extent in extents)
        is_result = not set(schedule.outputs).isdisjoint(op.outputs)
        self.is_constant = not (is_sized or is_result) and all(map(schedule.is_constant, op.inputs))

    if not TYPE_CHECKING:  # where it would make any name pass

        def __getattr__(self, name):
            from schedules.schedule import Schedule

            own = ["axes", "reduce_axes", "loops", *steps_of(Stage)]
            raise unknown_name("a stage", name, ("s[tensor].", own), ("s.", steps_of(Schedule)))

    def __repr__(self) -> str:
        return f"Stage({self.name!r}, loops={list(self.loop_vars)})"

    @property
    def tensor(self) -> Tensor:
        return self.outputs[0]

    @property
    def op(self) -> Formula:
        """As it is now: `rfactor` and `cache_write` change the reduce axes."""
        return Formula(self.name, self.tensor.dims, list(self.axes), list(self.reduce_axes))

    @property
    def is_reduction(self) -> bool:
        return self.body.op is Op.REDUCE

    @property
    def is_output(self) -> bool:
        return any(tensor in self.schedule.results for tensor in self.outputs)

    @property
    def is_pinned(self) -> bool:
        """Whether it must be stored whole, in a layout that is not its own choice."""
        is_shared = self.is_viewed or self.is_idle or self.part or self.variant_of
        return self.is_output or self.is_program or bool(is_shared)

    @property
    def is_idle(self) -> bool:
        """Whether other stages put its elements in place, so that it has no loops."""
        return self.view_of is not None or self.is_assembled

    @property
    def is_shared(self) -> bool:
        """Whether the work-items of a group compute it together, into local memory."""
        return self.place is not None and (self.scope == "shared" or bool(self.bindings))

    @property
    def root(self) -> Stage:
        stage = self
        while stage.place:
            stage = stage.place.host
        return stage

    @primitive
    def prefetch(
        self, tensor: Tensor, axis: Axis, offset: int = 1, along: Axis | None = None
    ) -> None:
        """In each iteration, prefetch what is read of `tensor` `offset` iterations later.

        Given `along`, a loop further out in this stage or in one that it is computed inside, it is
        what will be read when that loop is `offset` further on. That spreads a large prefetch over
        the steps of the loops in between. `tensor` may also be the one that this stage is computed
        for, if it has the same shape: that readies it for writing.
        """
        loop = self.loop(axis, "prefetch at")
        step = f"prefetch at {loop.name!r}"
        if not isinstance(tensor, Tensor) or not (tensor in self.inputs or self.is_like(tensor)):
            self.refuse(step, f"it reads {[x.name for x in self.inputs]}, and not {tensor!r}")
        offset = self._count(offset, step, least=0)
        if isinstance(along, Axis) and any(along.var is x.loop for x in self.enclosing_loops()):
            ahead = along.var
        else:
            ahead = loop if along is None else self.loop(along, "prefetch along")
        added = Prefetch(tensor, loop, ahead, offset)
        self.update(prefetches=(*self.prefetches, added))

    @primitive
    def reorder_storage(self, *axes: Axis) -> None:
        """Lay the tensor out in memory with its axes in this order, outermost first."""
        given = [axis.var if isinstance(axis, Axis) else None for axis in axes]
        if len(given) != len(self.axis_vars) or set(given) != set(self.axis_vars):
            self.refuse("reorder the storage", f"list each of its axes {list(self.axis_vars)} once")
        if self.is_pinned:
            reason = "an output is row-major, and shared memory is settled; use cache_write first"
            self.refuse("reorder the storage", reason)
        self.update(storage_order=tuple(map(self.axis_vars.index, given)))

    @primitive
    def pad_rows(self, count: int = 1, axis: Axis | None = None) -> None:
        """Leave unused elements after each row, when it is computed inside another stage.

        That puts the elements of a column in different banks of a GPU's local memory. Given an
        `axis`, it is that one which is stored as if it were `count` longer.
        """
        step = "pad its rows"
        self._check_movable(step)
        if not self.axis_vars:
            self.refuse(step, "it is a single element")
        if axis is not None and not (isinstance(axis, Axis) and axis.var in self.axis_vars):
            self.refuse(step, f"{axis!r} is not one of its axes {list(self.axis_vars)}")
        dim = None if axis is None else self.axis_vars.index(axis.var)
        self.update(row_padding=self._count(count, step, least=0), padded_axis=dim)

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
        self._vanish()

    @primitive
    def reuse(self, stage: Stage) -> None:
        """Store nothing, and have its readers read `stage`, which has the same formula."""
        self._check_movable("reuse another stage")
        repeats.reuse(self, self.schedule[stage])
        self._vanish()

    @primitive
    def share_storage(self) -> None:
        """Make a reshape cost nothing, by keeping it in the memory of the tensor that it reads."""
        self.check_exists("share its source's storage")
        if reason := views.obstacle(self):
            self.refuse("share its source's storage", reason)
        self.update(view_of=self.body.attr)
        for producer in self.schedule.producers(self.inputs):
            producer.update(is_viewed=True)

    @primitive
    def assemble(self) -> None:
        """Make a concat cost nothing, by computing each of its pieces straight into its place."""
        assembly.assemble(self)

    def check_exists(self, step: str) -> None:
        super().check_exists(step)
        if self.is_idle:
            self.refuse(step, "it shares its storage with what it reads, and has no loops")

    def check_formula(self, step: str) -> None:
        """Refuse a step that needs each element to have a formula, if they have none."""

    def check_guests(self) -> None:
        """Refuse a stage that is computed inside this one's loops, but read before them."""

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
        self.check_guests()

    def move(self, place: Place | None) -> None:
        if self.place:
            host = self.place.host
            host.update(guests=tuple(guest for guest in host.guests if guest is not self))
        if place:
            place.host.update(guests=(*place.host.guests, self))
        self.update(place=place)
        if place:
            place.host.check_guests()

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

    def is_like(self, tensor: Tensor) -> bool:
        """Whether `tensor` is what this stage is computed for, with the same axes."""
        if self.is_program:
            return tensor in self.outputs
        is_root = tensor in self.root.outputs and not self.root.is_program
        return is_root and tensor.dims == self.tensor.dims

    def _vanish(self) -> None:
        self.move(None)
        self.define(node.const(0, self.tensor.dtype))
        self.update(inlined=True)

    def _as_run(self, loops: Sequence[Var]) -> Sequence[Var]:
        nest = infer_nests(self.root).get(self)
        return [nest.actual[loop] for loop in loops] if nest else loops

    def _check_sizes(self, factor: Index, step: str) -> None:
        if unknown := [size for size in factor.vars if not self.trace.knows(size)]:
            self.refuse(step, f"no tensor here has the size {unknown[0]}; use one that they have")
        if self.is_constant:
            self.refuse(step, "it runs at build time, before sizes are known; use a fixed factor")

    def _derive(self, relation: Relation, old: Sequence[Var], new: Sequence[Var]) -> None:
        super()._derive(relation, old, new)
        moved = dict.fromkeys(old, new[-1])
        self.update(
            prefetches=tuple(
                p._replace(loop=moved.get(p.loop, p.loop), along=moved.get(p.along, p.along))
                for p in self.prefetches
            )
        )
        for guest in self.guests:
            if guest.place == (self, old[-1]):
                guest.update(place=Place(self, new[-1]))

    def _check_movable(self, step: str) -> None:
        self.check_exists(step)
        self.check_formula(step)
        if self.is_output:
            self.refuse(step, "it is an output, so all of it must be stored; use cache_write")
        if self.is_viewed or self.part:
            self.refuse(
                step, "a reshape or a concat shares its storage, so all of it must be stored"
            )
        if self.variants or self.variant_of:
            self.refuse(step, "it is specialized or starts a scatter, so it stays; use cache_write")

    def _expand(self, part: Node) -> Node:
        if part.op is not Op.LOAD or part.attr is not self.tensor:
            return part
        guard, *indices = part.args
        if any(index.op is not Op.INDEX for index in indices):
            self.refuse("inline", "it is read at an index that comes from data; leave it stored")
        position = {axis: i.attr for axis, i in zip(self.axis_vars, indices, strict=True)}
        value = node.guarded(node.substitute(self.body, position), guard)
        return node.select(guard, value, node.const(0, part.dtype))
