"""From a schedule's stages to plain loops over flat buffers."""

from collections.abc import Sequence

from codegen import ir
from codegen.grid import Grid
from codegen.ir import Allocate, Barrier, Block, Kernel, Program
from codegen.nesting import Context, Loop, nest
from codegen.overhang import overhang
from codegen.prefetches import prefetch
from codegen.programs import ProgramLowering
from codegen.reductions import Elements, ReductionLowering, is_rising
from codegen.storage import Storage, whole
from schedules.bindings import Binding
from schedules.loops import Fuse, LoopKind, solve_axes
from schedules.machine import Machine
from schedules.nests import Nest, infer_nests
from schedules.program_stage import ProgramStage
from schedules.schedule import Schedule
from schedules.stage import Stage
from te import dtypes, node
from te.index import Atom, Index, Var
from te.node import Node, Op
from te.tensor import Tensor

_SCALARS_WRITTEN_OUT = 16


def lower(
    schedule: Schedule,
    stages: Sequence[Stage],
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    sizes: Sequence[Var],
    machine: Machine,
) -> Program:
    """The program that runs `stages`, which read `inputs` and each other, to fill `outputs`."""
    lowering = _Lowering(schedule, machine)
    roots = [stage for stage in stages if stage.place is None and not stage.is_idle]
    conditions = _conditions(stages)
    kernels = [lowering.kernel(root, conditions[root]) for root in roots]
    read, written = ([lowering.storage(x).buffer for x in side] for side in (inputs, outputs))
    return Program(read, written, list(sizes), [k for k in kernels if k.body], lowering.index_names)


def _conditions(stages: Sequence[Stage]) -> dict[Stage, Node]:
    """When each stage runs: one that serves a single variant runs only with it."""
    conditions: dict[Stage, Node] = {}
    for stage in reversed(stages):
        needs = {conditions[reader] for reader in stage.readers if reader in conditions}
        shared = needs.pop() if len(needs) == 1 and not stage.is_output else node.TRUE
        conditions[stage] = node.all_of((shared, stage.when))
    return conditions


def _is_within(stage: Stage, hosts: Sequence[Stage]) -> bool:
    return stage in hosts or any(place.host in hosts for place in stage.enclosing_loops())


class _Lowering:
    def __init__(self, schedule: Schedule, machine: Machine):
        self.schedule, self.machine = schedule, machine
        self.storages: dict[Tensor, Storage] = {}
        self.nests: dict[Stage, Nest] = {}
        self.grid: Grid | None = None
        self.index_names: dict[Atom, str] = {}

    def kernel(self, root: Stage, condition: Node) -> Kernel:
        self.nests = infer_nests(root)
        self.grid = Grid(root, self.nests, self.machine) if self.machine.groups else None
        return Kernel(root.name, ir.branch(condition, self.stage(root)), self.grid, root)

    def storage(self, tensor: Tensor) -> Storage:
        if tensor not in self.storages:
            stage = next(iter(self.schedule.producers([tensor])), None)
            if stage and stage.view_of is not None:
                buffer = self.storage(stage.view_of).buffer
                return Storage(buffer, tensor.dtype, whole(tensor.dims), range(tensor.ndim))
            if stage and stage.variant_of:
                return self.storage(stage.fills[tensor.position])
            if stage and stage.part:
                return self.storage(stage.part.whole).from_on(stage.part.dim, stage.part.start)
            region = (
                self.nests[stage].stored_region if stage and stage.place else whole(tensor.dims)
            )
            order = self.schedule.storage_order(tensor)
            self.storages[tensor] = Storage.create(
                tensor.name, tensor.dtype, region, order, is_local=self._is_local(stage)
            )
        return self.storages[tensor]

    def stage(self, stage: Stage) -> Block:
        own = self.nests[stage]
        position, guards = own.position()
        self._name_fused_parts(own)
        parts = stage.body.args if stage.is_reduction or stage.is_program else (stage.body,)
        placed = [node.substitute(part, position) for part in parts]
        storages = [self.storage(tensor) for tensor in stage.outputs]
        result = Elements(storages, [position[axis] for axis in stage.axis_vars])
        loops = self._loops(own, placed)

        def wrap(loop: Loop, context: Context, block: Block) -> Block:
            block = self._with_guests(stage, loop, block)
            for tensor, at, along, distance in stage.prefetches:
                around = self._loops_to(stage, at) if at is loop.source else {}
                if along in around and self._is_allocated(tensor, stage, at):
                    name = tensor
                    if isinstance(stage, ProgramStage) and tensor in stage.outputs:
                        name = stage.memories[tensor.position]
                    reads = [load for load in node.loads(*placed) if load.attr is name]
                    if stage.is_like(tensor) and not stage.is_program:
                        reads = [node.load(tensor, result.position)]
                    ahead = {around[along]: around[along].index + distance}
                    later = (node.substitute(read, ahead) for read in reads)
                    inside = list(around.values())[list(around).index(along) + 1 :]
                    touches = (prefetch(x, self.storage(tensor), inside, context) for x in later)
                    block = ir.join(touches) + block
            return block

        store_guards: list[Index] = []
        if stage.is_reduction:
            placed, guards, store_guards = overhang(loops, placed, guards, self.storage)
        start, terms, sharing = Context(own.outside, ()), list[Index](), None
        if grid := self.grid:
            start = Context(own.outside | grid.variables, (), grid.varying)
            guards += grid.guards(stage, reduces=False)
            terms = grid.guards(stage, reduces=True)
            sharing = (grid, binding) if (binding := grid.merging(stage)) else None
        if isinstance(stage, ProgramStage):
            self.storages.update(zip(stage.memories, storages, strict=True))
            lowering = ProgramLowering(self.storages, self.storage, self._flattened, self.machine)
            start = start._replace(guards=tuple(guards))
            return lowering.lower(stage.body.attr.state, placed, loops, start, wrap)
        values = [self._flattened(part) for part in placed]
        if not stage.is_reduction:
            return nest(
                loops, start._replace(guards=tuple(guards)), lambda _: result.write(values), wrap
            )
        reducing = {own.actual[loop] for loop in stage.loop_vars if loop in stage.reducing}
        terms += [guard for guard in guards if not guard.vars.isdisjoint(reducing)]
        return ReductionLowering(
            name=stage.name,
            reducer=stage.body.attr.reducer,
            where=values[0],
            values=values[1:],
            subtotals=stage.subtotals,
            spatial_guards=[guard for guard in guards if guard.vars.isdisjoint(reducing)],
            reduce_guards=terms,
            store_guards=store_guards,
            result=result,
            wrap=wrap,
            machine=self.machine,
            sharing=sharing,
            rises=is_rising(values[-1], loops),
        ).lower(loops, start)

    def _flattened(self, root: Node) -> Node:
        def rule(part: Node) -> Node:
            # A select may simplify to one of its sides, which is flat already.
            is_load = part.op is Op.LOAD and isinstance(part.attr, Tensor)
            return self.storage(part.attr).read(part.args[1:], part.args[0]) if is_load else part

        return node.rewrite(root, rule)

    def _loops(self, own: Nest, values: Sequence[Node]) -> list[Loop]:
        stage, grid, loops = own.stage, self.grid, []
        for source in stage.loop_vars:
            var, kind = own.actual[source], self._kind(stage, source)
            if grid and source in stage.bindings:
                var = Var(var.name, 1)  # its variable is an id, and this only marks its place
            if var.extent.hi <= 1 or (kind is LoopKind.UNROLLED and not ir.is_tile(var, kind)):
                kind = LoopKind.SERIAL
            if kind is LoopKind.VECTORIZED and self._is_too_long_for_scalars(var):
                kind = LoopKind.SERIAL
            lanes = self._lanes(var, values, stage) if kind is LoopKind.VECTORIZED else 1
            waits = grid is not None and grid.has_barrier(stage, source)
            loops.append(Loop(var, kind, lanes, source in stage.reducing, source, waits))
        if grid:  # there is always a place past the last barrier
            loops.append(Loop(Var("element", 1)))
        return sorted(loops, key=lambda loop: loop.is_vector)

    def _is_too_long_for_scalars(self, var: Var) -> bool:
        """With one lane to a vector, a vectorized loop becomes as many copies of its body."""
        return not self.machine.has_vectors and var.extent.hi > _SCALARS_WRITTEN_OUT

    def _kind(self, stage: Stage, loop: Var) -> LoopKind:
        kind = stage.kinds.get(loop, LoopKind.SERIAL)
        if isinstance(kind, Binding):  # in C, threads stand in for the groups
            kind = LoopKind.PARALLEL if kind.is_group else LoopKind.SERIAL
        return LoopKind.SERIAL if kind is LoopKind.PARALLEL and self.grid else kind

    def _with_guests(self, host: Stage, loop: Loop, block: Block) -> Block:
        """`block` after the stages that are computed at `loop`, with their barriers."""
        guests = [guest for guest in self.nests if guest.place == (host, loop.source)]
        barrier = (Barrier(self.grid.varying),) if self.grid else ()
        if any(map(self._is_local, guests)):
            # No work-item may overwrite local memory while another still reads it.
            serial = (p for p in guests[0].enclosing_loops() if p.loop not in p.host.bindings)
            if any(self.nests[p.host].actual[p.loop].extent.hi > 1 for p in serial):
                block += barrier
        together: list[Stage] = []  # the shared stages that run from here to the next barrier
        for guest in guests:  # readers come first, so each wraps those that read it
            if not self._is_local(guest):
                together = []
            elif together and not any(_is_within(reader, together) for reader in guest.readers):
                together.append(guest)
            else:
                block, together = barrier + block, [guest]
            block = self.stage(guest) + block
            for tensor in guest.outputs:
                block = (Allocate(self.storage(tensor).buffer, block),)
        return block

    def _is_local(self, stage: Stage | None) -> bool:
        return bool(stage and stage.is_shared and self.grid and self.grid.size > 1)

    def _lanes(self, var: Var, values: Sequence[Node], stage: Stage) -> int:
        """As many as fit a register in the widest type that varies along the loop."""
        results = stage.body.attr.reducer.dtypes if stage.is_reduction else [stage.tensor.dtype]
        types = [*results, *ir.value_types(values, var)]
        fitting = (self.machine.lanes(dtypes.accumulator(dtype)) for dtype in types)
        return min(*fitting, 1 << (var.extent.hi - 1).bit_length())

    def _loops_to(self, stage: Stage, loop: Var) -> dict[Var, Var]:
        """The loops from the root's first to this one, each with the variable that runs."""
        own = stage.loop_vars[: stage.loop_vars.index(loop) + 1]
        outside = self._loops_to(*stage.place) if stage.place else {}
        return outside | {var: self.nests[stage].actual[var] for var in own}

    def _is_allocated(self, tensor: Tensor, stage: Stage, loop: Var) -> bool:
        """Whether `tensor` has a buffer yet when an iteration of `loop` starts."""
        later = [(stage, var) for var in stage.loop_vars[stage.loop_vars.index(loop) :]]
        return all(producer.place not in later for producer in self.schedule.producers([tensor]))

    def _name_fused_parts(self, own: Nest) -> None:
        values, _ = solve_axes(own.stage.relations, own.actual)
        for step in own.stage.relations:
            for parent in step.parents if isinstance(step, Fuse) else ():
                for atom, _ in values[parent].terms[-1:]:
                    self.index_names.setdefault(atom, parent.name)
