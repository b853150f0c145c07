"""Replaces each loop over the lanes of one vector with vector values.

    for lane in range(8):                   c[i : i + 8] = a[i : i + 8] * [b[0], b[2], ...]
        c[i + lane] = a[i + lane] * b[2 * lane]

Consecutive elements become one access. Anything else is built, or stored, lane by lane.
"""

from collections.abc import Sequence

from codegen import ir
from codegen.ir import Access, Block, For, If, Statement, Store
from schedules.loops import LoopKind
from te import dtypes, node
from te.dtypes import BOOL, INT32, INT64, DType
from te.index import ZERO, Index, maximum, minimum
from te.node import Node, Op
from te.ranges import solve


def vectorize(block: Block) -> Block:
    def rule(statement: Statement) -> Block:
        if isinstance(statement, For) and statement.kind is LoopKind.VECTORIZED:
            if statement.var.extent.value == 1:
                return statement.body
            return _Lanes(statement).block(statement.body, node.TRUE)
        return (statement,)

    return ir.transform(block, rule)


def vector(lanes: Sequence[Node]) -> Node:
    """The vector of these scalars: a shuffle if they come from at most two other vectors."""
    if len(set(lanes)) == 1:
        return lanes[0]
    sources = list(dict.fromkeys(x.args[0] for x in lanes if x.op is Op.SHUFFLE))
    if all(x.op is Op.SHUFFLE for x in lanes) and len(sources) <= 2:
        width = sources[0].lanes
        if sources[-1].lanes == width:
            picks = [sources.index(x.args[0]) * width + x.attr[0] for x in lanes]
            return shuffle(sources[0], sources[-1], picks)
    return node.make(Op.VECTOR, lanes[0].dtype, lanes, lanes=len(lanes))


def shuffle(a: Node, b: Node, picks: Sequence[int]) -> Node:
    if list(picks) == list(range(a.lanes)):
        return a
    return node.make(Op.SHUFFLE, a.dtype, (a, b), tuple(picks), len(picks))


def extract(value: Node, lane: int) -> Node:
    if value.op is Op.VECTOR:
        return value.args[lane]
    return value if value.lanes == 1 else shuffle(value, value, [lane])


def first_lanes(count: Index, lanes: int, itemsize: int) -> Node:
    """The mask of the lanes before `count`, compared in integers of `itemsize` bytes."""
    if count.value is not None or count.lo >= lanes:
        return vector([node.nonneg(count - 1 - lane) for lane in range(lanes)])
    dtype = dtypes.integer(itemsize, signed=True)
    limit = node.cast(node.index(maximum(minimum(count, lanes), 0)), dtype)
    return node.apply(Op.LT, vector([node.const(lane, dtype) for lane in range(lanes)]), limit)


def _in_32_bits(offset: Node) -> Node | None:
    """A sum of products of 32-bit indices, wrapped to that width. That keeps a valid offset."""
    if offset.op in (Op.ADD, Op.MUL):
        a, b = map(_in_32_bits, offset.args)
        return a and b and node.apply(offset.op, a, b)
    is_widened = offset.op is Op.CAST and offset.args[0].dtype == INT32
    return offset.args[0] if is_widened else None if offset.args else node.cast(offset, INT32)


class _Lanes:
    def __init__(self, loop: For):
        self.var, self.lanes, self.active = loop.var, loop.lanes, loop.stop
        self.used = loop.var.extent.const
        roots = [root for s in ir.statements(loop.body) for root in ir.own_nodes(s)]
        self.itemsize = max((t.itemsize for t in ir.value_types(roots, self.var)), default=1)
        self.vectors: dict[Node, Node] = {}
        self.scalars: list[dict[Node, Node]] = [{} for _ in range(self.used)]

    def block(self, block: Block, mask: Node) -> Block:
        """`mask` is the condition, still in terms of the loop, for a lane to run."""
        return ir.join(self.statement(statement, mask) for statement in block)

    def statement(self, statement: Statement, mask: Node) -> Block:
        if isinstance(statement, If) and self.var in statement.condition.vars:
            condition = node.guarded(statement.condition, mask)
            return self.block(statement.body, node.all_of((mask, condition)))
        if isinstance(statement, If):
            return ir.branch(
                node.guarded(statement.condition, self._any(mask)), self.block(statement.body, mask)
            )
        if not isinstance(statement, Store):  # a prefetch, for which one lane is enough
            return ir.substitute((statement,), {self.var: ZERO})
        values = [self.value(node.guarded(value, mask)) for value in statement.values]
        targets = [self._masked(Access.of(target), mask) for target in statement.targets]
        if all(map(self._is_consecutive, targets)):
            return ir.store((self.value(target.node) for target in targets), values)
        # One statement for all lanes, since a later value may read an earlier target.
        scattered = [self._at(target.node, lane) for target in targets for lane in range(self.used)]
        return ir.store(scattered, (extract(x, lane) for x in values for lane in range(self.used)))

    def value(self, root: Node) -> Node:
        def is_known(part: Node) -> bool:
            return part in self.vectors or self.var not in part.vars

        pending = [root]
        while pending:
            part = pending[-1]
            is_whole = part.op is not Op.LOAD or self._is_consecutive(Access.of(part))
            needed = (part.args[:1] if is_whole else ()) if part.op is Op.LOAD else part.args
            if missing := [arg for arg in needed if not is_known(arg)]:
                pending += missing
                continue
            if not is_known(part):
                args = [self.vectors.get(arg, arg) for arg in needed]
                self.vectors[part] = self._combine(part, args) if is_whole else self._gather(part)
            pending.pop()
        return self.vectors.get(root, root)

    def _masked(self, target: Access, mask: Node) -> Access:
        """The mask may be all that keeps the reads in the target's address in range."""
        if node.loads(target.indirect):
            needed = self._any(mask) if self._is_consecutive(target) else mask
            target = target._replace(indirect=node.guarded(target.indirect, needed))
        return target._replace(guard=mask)

    def _combine(self, part: Node, args: list[Node]) -> Node:
        match part.op:
            case Op.LOAD:
                access = Access.of(part)
                first = access.offset.substitute({self.var: ZERO})
                return access._replace(
                    offset=first, guard=args[0], lanes=self.lanes, active=self.active
                ).node
            case Op.CHECK:
                tail = first_lanes(self.active, self.lanes, self.itemsize)
                return part.with_args((args[0], node.all_of((args[1], tail))))
            case Op.NONNEG:
                start, stop = solve(part.attr, self.var)
                if bound := start or stop:
                    before = first_lanes(bound, self.lanes, self.itemsize)
                    return node.negate(before) if start else before
                return self._gather(part)
            case Op.INDEX:
                return self._ramp(part.attr, INT64)
            case Op.CAST if node.is_short_index(part):
                dtype = part.dtype if dtypes.is_integer(part.dtype) else INT32
                return node.cast(self._ramp(part.args[0].attr, dtype), part.dtype)
        return part.with_args(args)

    def _ramp(self, index: Index, dtype: DType) -> Node:
        lanes = [index.substitute({self.var: Index.of(lane)}) for lane in range(self.used)]
        steps = [node.cast(node.index(lane - lanes[0]), dtype) for lane in lanes]
        return node.apply(Op.ADD, node.cast(node.index(lanes[0]), dtype), self._fill(steps))

    def _gather(self, part: Node) -> Node:
        """Each lane is read on its own, but what its address is made of is computed in vectors."""
        if part.op is Op.LOAD and (plain := self._without_branches(Access.of(part))):
            return self.value(plain)
        if part.op is Op.LOAD and part.attr.size.hi < 2**31:
            access = Access.of(part)
            short = None if access.indirect is ir.NO_OFFSET else _in_32_bits(access.indirect)
            if short and access.guard is node.TRUE and self._is_narrow(short):
                part = access._replace(indirect=node.cast(short, INT64)).node
        # Stand-ins keep a lane's guard out of the vectors, which would be read anew for each lane.
        slots = {x: node.variable("slot", x.dtype) for x in self._narrow_parts(part)}
        shared, hollow = {s: self.value(x) for x, s in slots.items()}, node.replace(part, slots)
        picked = (
            node.replace(self._at(hollow, lane), {s: extract(x, lane) for s, x in shared.items()})
            for lane in range(self.used)
        )
        return self._fill(list(picked))

    def _without_branches(self, access: Access) -> Node | None:
        """A load whose guard tests data. Lanes that fail it read the buffer's first element."""
        tests = [x for x in node.conjuncts(access.guard) if self.var in x.vars and node.loads(x)]
        if not tests or access.buffer.is_local or not self._is_narrow(access.guard):
            return None
        place = node.apply(Op.ADD, access.indirect, node.index(access.offset))
        place = (access.buffer.size.hi < 2**31 and _in_32_bits(place)) or place
        place = node.cast(node.select(access.guard, place, node.const(0, place.dtype)), INT64)
        read = Access(access.buffer, ZERO, node.nonneg(access.buffer.size - 1), place)
        return node.select(access.guard, read.node, node.const(0, access.buffer.dtype))

    def _narrow_parts(self, load: Node) -> list[Node]:
        """The largest parts of a load's address that are worth a vector, and fit one."""
        found = []

        def is_done(part: Node) -> bool:
            if part is load or self.var not in part.vars or part.op in (Op.LOAD, Op.INDEX):
                return part is not load
            if part.dtype != BOOL and self._is_narrow(part):
                found.append(part)
                return True
            return False

        list(node.walk(load, skip=is_done))
        return found

    def _is_narrow(self, value: Node) -> bool:
        sizes = (dtype.itemsize for dtype in ir.value_types([value], self.var))
        return max(sizes, default=1) <= self.itemsize

    def _fill(self, scalars: list[Node]) -> Node:
        """Lanes that are never active repeat the last one that is."""
        return vector(scalars + scalars[-1:] * (self.lanes - self.used))

    def _at(self, part: Node, lane: int) -> Node:
        """The scalar `part` in one lane, which reads nothing if that lane is not active."""
        scalar = node.substitute(part, {self.var: Index.of(lane)}, self.scalars[lane])
        return node.guarded(scalar, node.nonneg(self.active - 1 - lane) if lane else node.TRUE)

    def _any(self, mask: Node) -> Node:
        lanes = self.value(mask)
        if lanes.lanes == 1:
            return lanes
        tail = first_lanes(self.active, self.lanes, self.itemsize)
        return node.make(Op.ANY, lanes.dtype, (node.all_of((lanes, tail)),), lanes=1)

    def _is_consecutive(self, access: Access) -> bool:
        slope = access.offset.slope(self.var)
        return slope is not None and slope.value == 1 and self.var not in access.indirect.vars
