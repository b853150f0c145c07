"""A schedule: one stage for each compute behind some outputs, and the steps that add stages."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from schedules import caching, factoring, variants, words
from schedules.assembly import Part
from schedules.listing import listing
from schedules.program_stage import ProgramStage
from schedules.stage import Stage
from schedules.trace import Trace, primitive
from schedules.winograd import Transformed, transform
from te import node
from te.bounds import prove
from te.declare import axes_for
from te.errors import ScheduleError
from te.expr import Axis, Expr
from te.index import Index, Var, row_major
from te.node import Node
from te.signature import as_tensors, sizes_of
from te.tensor import Compute, Constant, Operation, Program, Tensor, operations
from te.usage import unknown_name


class Schedule:
    """Starts as plain loops, each stage on its own. `schedule[tensor]` is that tensor's stage."""

    def __init__(self, outputs: Tensor | Sequence[Tensor]):
        self.outputs = as_tensors(outputs, "outputs")
        self.trace = Trace(self)
        self._stages: dict[Operation, Stage] = {}
        for op in operations(self.outputs):
            self.trace.register(*op.outputs, *sorted(sizes_of(op), key=lambda size: size.key))
            if isinstance(op, Program):
                self._add_program(op)
            elif isinstance(op, Compute):
                self._stages[op] = Stage(self, op, prove(op).body)
        # The tensors that are stored in the caller's arrays. Each needs a stage of its own.
        self.results: dict[Tensor, int] = {}
        for position, tensor in enumerate(self.outputs):
            if tensor in self.results or tensor.op not in self._stages:
                stage = self.add_copy(f"{tensor.name}_copy", tensor)
                stage.is_constant, tensor = False, stage.tensor
            self.results[tensor] = position

    def __getitem__(self, tensor: Tensor | Stage) -> Stage:
        op = tensor.tensor.op if isinstance(tensor, Stage) else getattr(tensor, "op", tensor)
        stage = self._stages.get(op) if isinstance(op, Operation) else None
        if stage is None or (isinstance(tensor, Stage) and tensor is not stage):
            hint = f"use one of the very tensors {[stage.name for stage in self.stages]}"
            if isinstance(op, Operation) and not isinstance(op, Compute):
                hint = "it has no loops, but cache_read gives a copy that has"
            raise ScheduleError(f"{tensor!r} is not a stage of this schedule; {hint}")
        return stage

    if not TYPE_CHECKING:  # where it would make any name pass

        def __getattr__(self, name):
            raise unknown_name("a schedule", name, ("s.", dir(self)), ("s[tensor].", dir(Stage)))

    def __repr__(self) -> str:
        return f"Schedule({list(self.outputs)})"

    def __str__(self) -> str:
        return listing(self)

    @property
    def stages(self) -> list[Stage]:
        """The stages that run, each after those that it reads."""
        return self._ordered(self.producers(self.results), None)

    def stages_of(self, root: Stage) -> list[Stage]:
        """A root stage and those inside it, each after those that it reads."""
        return self._ordered([root], root)

    @primitive
    def cache_read(
        self,
        tensor: Tensor,
        scope: str = "local",
        readers: Tensor | Stage | Sequence[Tensor | Stage] | None = None,
        *,
        layout: Sequence[Expr] | None = None,
    ) -> Tensor:
        """A copy of `tensor` that `readers` (by default all) read instead.

        `layout` repacks it for one reader, with one dimension for each of the listed loops. An
        entry may also be a window's position, such as `2 * y + ky`. The copy then holds all that
        the reader computes from `tensor` and those loops alone, such as padding or a cast.
        """
        return caching.cache_read(self, tensor, scope, readers, layout)

    @primitive
    def cache_write(
        self, tensor: Tensor, scope: str = "local", *, layout: Sequence[Axis] | None = None
    ) -> Any:
        """A new stage that does the work of `tensor`'s, which becomes a copy of it.

        The new tensor has the same axes, or one for each spatial loop in the order of `layout`.
        """
        return _tensors(caching.cache_write(self[tensor], scope, layout))

    @primitive
    def rfactor(self, tensor: Tensor, axis: Axis, factor_axis: int = 0) -> Any:
        """A new stage of partial results, in which the reduce loop `axis` is a spatial axis.

        It comes at position `factor_axis`, and the stage of `tensor` is left to merge along it.
        """
        return _tensors(factoring.rfactor(self[tensor], axis, factor_axis))

    @primitive
    def separate(self, tensor: Tensor, window: Expr) -> Any:
        """A new stage of partial results at each position of `window`, such as `2 * x + kx`.

        Windows that overlap then share them, and the stage of `tensor` merges them along `kx`.
        """
        return _tensors(factoring.separate(self[tensor], window))

    @primitive
    def winograd(self, tensor: Tensor, tile: int | Sequence[int] = 4) -> Transformed:
        """Compute a convolution in Winograd's form. A `tile` of outputs is a side, or two."""
        return transform(self[tensor], tile)

    @primitive
    def pack_terms(self, tensor: Tensor, form: str = "pairs") -> words.Packed:
        """Compute a sum of products of small integers on int32 words that hold several terms.

        A word has two int16 in the form "pairs", and four int8 in "signed_bytes". In "mixed_bytes"
        one factor's are uint8, and in "small_bytes" the other's are also known to be within ±64.
        The reduce loops start afresh.
        """
        return words.pack_terms(self[tensor], form)

    @primitive
    def specialize(self, tensors: Sequence[Tensor], axis: Axis, at_most: int) -> list[Tensor]:
        """Copies of `tensors` to schedule apart, which run when `axis` is at most this long.

        The last of `tensors` is the result, and the others are stages that lead to it.
        """
        stages = [self[tensor] for tensor in as_tensors(tensors, "tensors to specialize")]
        return [stage.tensor for stage in variants.specialize(stages, axis, at_most)]

    def to_json(self) -> str:
        return self.trace.to_json()

    @classmethod
    def from_json(cls, text: str | bytes, outputs: Tensor | Sequence[Tensor]) -> Schedule:
        """Replay the steps of `to_json` on tensors that are declared the same way."""
        schedule = cls(outputs)
        schedule.trace.replay(text)
        return schedule

    def add(self, name: str, axes: Sequence[Var], body: Node) -> Stage:
        """A new stage. The reads of its body must be in range already."""
        op = Compute(name, axes, body)
        self._stages[op] = Stage(self, op, body)
        return self._stages[op]

    def add_copy(self, name: str, tensor: Tensor) -> Stage:
        axes = axes_for(tensor.dims)
        return self.add(name, axes, node.load(tensor, (axis.index for axis in axes)))

    def producers(self, tensors: Iterable[Tensor]) -> list[Stage]:
        """The stages of those `tensors` that are computed."""
        return list({self._stages[t.op]: None for t in tensors if t.op in self._stages})

    def part(self, tensor: Tensor) -> Part | None:
        stage = self._stages.get(tensor.op)
        return (stage.variant_of or stage).part if stage else None

    def storage_order(self, tensor: Tensor) -> Sequence[int]:
        if part := self.part(tensor):
            return self.storage_order(part.whole)
        stage = self._stages.get(tensor.op)
        owner = stage and (stage.variant_of or stage)
        return owner.storage_order if owner and not owner.is_program else range(tensor.ndim)

    def offset(self, tensor: Tensor, position: Sequence[Index]) -> Index:
        """Where an element lies when the whole tensor is stored."""
        if part := self.part(tensor):
            moved = [index + part.start * (dim == part.dim) for dim, index in enumerate(position)]
            return self.offset(part.whole, moved)
        order = self.storage_order(tensor)
        return row_major((position[dim] for dim in order), (tensor.dims[dim] for dim in order))

    def is_constant(self, tensor: Tensor) -> bool:
        """Whether it depends on constants alone, and so can be computed at build time."""
        stage = self._stages.get(tensor.op)
        return stage.is_constant if stage else isinstance(tensor.op, Constant)

    def _add_program(self, op: Program) -> None:
        stage = self._stages[op] = ProgramStage(self, op, op.body)
        stage.memories = op.memories
        for base, output in zip(op.bases, op.outputs, strict=False):
            # A scatter's output is first filled by a stage of its own.
            start = self.add_copy(f"{output.name}_start", base)
            start.variant_of, start.fills, start.is_constant = stage, (output,), stage.is_constant
            stage.variants += (start,)

    def _ordered(self, last: Sequence[Stage], root: Stage | None) -> list[Stage]:
        order: dict[Stage, None] = {}
        pending = [(stage, False) for stage in reversed(last)]
        while pending:
            stage, expanded = pending.pop()
            if expanded:
                order[stage] = None
            elif stage not in order and root in (None, stage.root):
                earlier = [*self.producers(stage.inputs), *stage.variants]
                pending += [(stage, True), *((producer, False) for producer in reversed(earlier))]
        return list(order)


def _tensors(stage: Stage) -> Tensor | tuple[Tensor, ...]:
    return stage.outputs if len(stage.outputs) > 1 else stage.tensor
