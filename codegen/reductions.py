"""Lowering a reduction: its accumulators, its levels of subtotals, and the merge of its lanes.

for j:                          for j:
    for k:                          total[0:8] = 0
        for v:  # vectorized        for k:
            c[j, v] += ...              total[0:8] += ...
                                    c[j, 0:8] = total[0:8]
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from codegen import ir
from codegen.grid import Grid
from codegen.ir import Allocate, Barrier, Block, FreeRegisters, fits_registers
from codegen.nesting import Body, Context, Loop, Wrap, nest
from codegen.storage import Storage, whole
from schedules.bindings import Binding
from schedules.loops import LoopKind
from schedules.machine import Machine
from te import node
from te.dtypes import FLOAT64, DType
from te.index import ZERO, Index, Var
from te.node import Node, Op
from te.ranges import proves
from te.reduction import Reducer, builtin_reducer


class Elements(NamedTuple):
    """One element of each of a stage's results."""

    storages: Sequence[Storage]
    position: Sequence[Index]

    def read(self) -> list[Node]:
        return [storage.read(self.position) for storage in self.storages]

    def write(self, values: Sequence[Node]) -> Block:
        stored = (s.stored(value) for s, value in zip(self.storages, values, strict=True))
        return ir.store((storage.element(self.position) for storage in self.storages), stored)

    def allocate(self, body: Block) -> Block:
        for storage in reversed(self.storages):
            body = (Allocate(storage.buffer, body),)
        return body

    def at_lane(self, lane: Index) -> Elements:
        return self._replace(position=(*self.position[:-1], lane))


@dataclass
class ReductionLowering:
    name: str
    reducer: Reducer
    where: Node
    values: Sequence[Node]
    subtotals: Mapping[Var, bool]
    spatial_guards: Sequence[Index]  # these say which results exist,
    reduce_guards: Sequence[Index]  # and these which terms go into them
    store_guards: Sequence[Index]  # results past these are computed, but never stored
    result: Elements
    wrap: Wrap
    machine: Machine
    sharing: tuple[Grid, Binding] | None  # the work-items that each reduce a part of the terms
    rises: bool  # whether the last of `values` rises from each term of an accumulator to the next

    def lower(self, loops: Sequence[Loop], start: Context) -> Block:
        result = self.result
        outer, inner = cut_at_reduction(loops)
        reducer, tile = self._reducer(inner), tile_of(inner)
        lane = tile[-1] if tile and tile[-1].reduces else None
        conditions = node.conjuncts(self.where)
        guards = (*self.reduce_guards, *(c.attr for c in conditions if c.op is Op.NONNEG))

        def accumulate(context: Context) -> Block:
            full = context._replace(guards=context.guards + guards)
            fits = reducer.dtypes == tuple(storage.dtype for storage in result.storages)
            if fits and not (lane or self.sharing) and not all(loop.is_tile for loop in tile):
                cleared = self._each(tile, context, result, reducer.identity)
                return cleared + self._update(inner, full, result, reducer)
            total = self._accumulator("total", reducer, tile)
            body = self._make_room(total, inner) + self._clear(total, reducer, tile, context)
            body += self._update(inner, full, total, reducer)
            results, values = tile, total.read()
            if lane:
                results, values = tile[:-1], total.at_lane(ZERO).read()
                fold = _merge_lanes(total, reducer, lane, self.machine)
                body += nest(results, self._spatial(context, total), lambda _: fold)
            if self.sharing:
                return total.allocate(body + self._merge_items(results, context, reducer, values))
            return total.allocate(body + self._each(results, context, result, values))

        return nest(outer, start._replace(guards=tuple(self.spatial_guards)), accumulate, self.wrap)

    def _merge_items(
        self, tile: Sequence[Loop], context: Context, reducer: Reducer, values: Sequence[Node]
    ) -> Block:
        """Merge the work-items' partial results in local memory, halving them at each step."""
        assert self.sharing is not None
        grid, binding = self.sharing
        region, item = whole([Index.of(grid.size)]), grid.id(binding)
        storages = [
            Storage.create(f"{self.name}_partial", dtype, region, is_local=True)
            for dtype in reducer.dtypes
        ]
        mine, barrier = Elements(storages, [grid.id(Binding.ITEM)]), (Barrier(grid.varying),)
        tree = mine.write(values) + barrier
        count = item.hi + 1
        while count > 1:  # three halvings share a barrier, once the count is a power of two
            whole_count = 1 << (count - 1).bit_length()
            ways = min(count, 8) if count == whole_count else 2
            left = whole_count // ways
            places = (mine.position[0] + way * left * grid.stride(binding) for way in range(ways))
            parts: list[Sequence[Node]] = [mine.at_lane(place).read() for place in places]
            while half := len(parts) // 2:
                parts = list(map(reducer.merge, parts[:half], parts[half:], strict=False))
            has_partners = node.nonneg(count - (ways - 1) * left - 1 - item)
            tree += ir.branch(has_partners, mine.write(parts[0])) + barrier
            count = left

        def finish(inner: Context) -> Block:
            last = self._spatial(context._replace(bound=inner.bound), self.result)
            last = last._replace(guards=(*last.guards, -item))
            return tree + nest((), last, lambda _: self.result.write(mine.read()))

        # Every work-item goes through the whole tile, whether or not its results exist.
        loops = [Loop(x.var, LoopKind.UNROLLED if x.is_tile else LoopKind.SERIAL) for x in tile]
        return mine.allocate(nest(loops, Context(context.bound, ()), finish))

    def _update(
        self, loops: Sequence[Loop], context: Context, total: Elements, reducer: Reducer
    ) -> Block:
        """Merge the terms of `loops` into `total`."""
        marks = [place for place, loop in enumerate(loops) if loop.source in self.subtotals]
        if marks:
            outer, inner = cut_at_reduction(loops[marks[0] + 1 :])
            own, tile = self._reducer(inner), tile_of(inner)

            def subtotal(context: Context) -> Block:
                part = self._accumulator("subtotal", own, tile)
                merged = reducer.merge(total.read(), part.read())
                body = self._make_room(part, inner) + self._clear(part, own, tile, context)
                body += self._update(inner, context, part, own)
                return part.allocate(body + self._each(tile, context, total, merged))

            return nest([*loops[: marks[0] + 1], *outer], context, subtotal, self.wrap)

        # Where the total is too large for registers, its innermost tile is held in them.
        rolled = [p for p, loop in enumerate(loops) if not (loop.reduces or loop.is_tile)]
        outer, inner = cut_at_reduction(loops[rolled[-1] + 1 :] if rolled else ())
        if not any(loop.reduces for loop in inner):
            context = self._for(context, total)
            return nest(loops, context, self._merge_term(total, reducer), self.wrap)

        def in_registers(context: Context) -> Block:
            tile = tile_of(inner)
            part = self._accumulator("tile", reducer, tile)
            body = self._make_room(part, inner) + self._each(
                tile, self._for(context, total), part, total.read()
            )
            body += nest(inner, context, self._merge_term(part, reducer), self.wrap)
            return part.allocate(body + self._each(tile, context, total, part.read()))

        return nest(loops[: -len(inner)], context, in_registers, self.wrap)

    def _make_room(self, total: Elements, loops: Sequence[Loop]) -> Block:
        """Left alone, C compilers keep outer values in registers and spill the accumulators."""
        size = sum(s.buffer.bytes.const for s in total.storages if fits_registers(s.buffer))
        is_crowded = size >= self.machine.registers * self.machine.vector_bytes // 2
        is_innermost = not any(loop.source in self.subtotals for loop in loops)
        is_rolled = not all(loop.is_tile for loop in loops)
        has_vectors = self.machine.has_vectors and not self.machine.is_gpu
        is_needed = is_crowded and is_innermost and is_rolled and has_vectors
        return (FreeRegisters(),) if is_needed else ()

    def _merge_term(self, total: Elements, reducer: Reducer) -> Body:
        # The loops' guards enforce the conditions on indices, so no read needs to repeat them.
        known = {c: node.TRUE for c in node.conjuncts(self.where) if c.op is Op.NONNEG}
        where, *values = (node.replace(part, known) for part in (self.where, *self.values))
        if reducer.in_order and self.rises:
            reducer = replace(reducer, merged=reducer.in_order)
        return lambda _: ir.branch(where, total.write(reducer.merge(total.read(), values)))

    def _reducer(self, loops: Sequence[Loop]) -> Reducer:
        """The reducer of the total across the first of `loops`."""
        is_wide = any(self.subtotals.get(loop.source) for loop in loops if loop.source)
        return builtin_reducer("sum", FLOAT64) if is_wide else self.reducer

    def _accumulator(self, role: str, reducer: Reducer, tile: Sequence[Loop]) -> Elements:
        return accumulator([(f"{self.name}_{role}", dtype) for dtype in reducer.dtypes], tile)

    def _clear(
        self, total: Elements, reducer: Reducer, tile: Sequence[Loop], context: Context
    ) -> Block:
        if tile and tile[-1].reduces:  # the lanes that pad it hold the identity too
            lane = tile[-1]._replace(var=Var(tile[-1].var.name, _room(tile[-1])))
            total, tile = total.at_lane(lane.var.index), [*tile[:-1], lane]
        return self._each(tile, context, total, reducer.identity)

    def _each(
        self, tile: Sequence[Loop], context: Context, target: Elements, values: Sequence[Node]
    ) -> Block:
        """Write `values` for each result of a tile."""
        return nest(tile, self._spatial(context, target), lambda _: target.write(values))

    def _spatial(self, context: Context, target: Elements) -> Context:
        kept = (*self.spatial_guards, *self.store_guards)
        return self._for(
            Context(context.bound, tuple(g for g in context.guards if g in kept)), target
        )

    def _for(self, context: Context, target: Elements) -> Context:
        """The context in which `target` may be touched."""
        extra = self.store_guards if target is self.result else ()
        return context._replace(guards=(*context.guards, *extra))


def accumulator(values: Sequence[tuple[str, DType]], tile: Sequence[Loop]) -> Elements:
    """Room for some named values at each point of `tile`."""
    region = whole([_room(loop) for loop in tile])
    storages = [Storage.create(name, dtype, region) for name, dtype in values]
    return Elements(storages, [loop.var.index - loop.var.start for loop in tile])


def is_rising(value: Node, loops: Sequence[Loop]) -> bool:
    """Whether `value` is an index that each step of the reduce loops raises, within one lane."""
    value = value.args[0] if value.op is Op.CAST else value
    if value.op is not Op.INDEX:
        return False
    reach = ZERO  # how far the loops further in raise it
    for var in (x.var for x in reversed(loops) if x.reduces and not x.is_vector):
        slope = value.attr.slope(var)
        if var.extent.hi > 1:
            if slope is None or not slope.is_size or not proves(slope - reach - 1):
                return False
            reach += slope * (var.extent - 1)
    return True


def cut_at_reduction(loops: Sequence[Loop]) -> tuple[Sequence[Loop], Sequence[Loop]]:
    """The loops around an accumulator, and those inside it. It always spans the vector loop."""
    inside = (place for place, loop in enumerate(loops) if loop.reduces or loop.is_vector)
    first = next(inside, len(loops))
    return loops[:first], loops[first:]


def tile_of(loops: Sequence[Loop]) -> list[Loop]:
    """The loops along which an accumulator has separate elements."""
    return [loop for loop in loops if loop.is_vector or not loop.reduces]


def _room(loop: Loop) -> Index:
    """An accumulator's extent along `loop`: whole vectors, which halve evenly if they merge."""
    extent = loop.var.extent
    if not (loop.is_vector and loop.is_tile):
        return extent
    if loop.reduces:
        return Index.of(max(loop.lanes, 1 << (extent.const - 1).bit_length()))
    return extent.ceildiv(loop.lanes) * loop.lanes


def _merge_lanes(total: Elements, reducer: Reducer, lane: Loop, machine: Machine) -> Block:
    """Fold the lanes into the first, halving their number at each step."""
    block: Block = ()
    half = _room(lane).const // 2
    lanes = min(lane.lanes, *map(machine.lanes, reducer.dtypes))
    while half:
        var = Var(lane.var.name, max(half, lanes))
        partner = var.index + half - var.index // half % 2 * 2 * half  # `var ^ half`
        mine = total.at_lane(var.index)
        merged = mine.write(reducer.merge(mine.read(), total.at_lane(partner).read()))
        block += ir.loop(var, merged, lane.kind, lanes)
        half //= 2
    return block
