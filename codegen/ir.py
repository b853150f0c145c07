"""Loops over flat buffers. Values are `te` nodes, whose loads now read a `Buffer`."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from codegen.grid import Grid
from schedules.loops import MAX_VECTOR, LoopKind
from schedules.stage import Stage
from te import node
from te.dtypes import DType
from te.index import ONE, Atom, Index, Var
from te.limits import MAX_UNROLL
from te.node import Node, Op

NO_OFFSET = node.index(0)
_MAX_REGISTER_BYTES = 4096  # twice the largest register file, as a total may be of a wider type


@dataclass(frozen=True, eq=False)
class Buffer:
    name: str
    dtype: DType
    size: Index  # in elements
    is_local: bool = False  # in the memory that a work-group shares

    @property
    def bytes(self) -> Index:
        return self.size * self.dtype.itemsize


class Access(NamedTuple):
    """The parts of a LOAD node, which also stands for the target of a store."""

    buffer: Buffer
    offset: Index
    guard: Node = node.TRUE  # where it is false, a load gives zero and a store does nothing
    indirect: Node = NO_OFFSET  # the part of the offset that is read from data
    lanes: int = 1  # consecutive elements
    active: Index = ONE  # lanes from this one on are not touched, and their values do not matter

    @classmethod
    def of(cls, load: Node) -> Access:
        guard, offset, indirect, active = load.args
        return cls(load.attr, offset.attr, guard, indirect, load.lanes, active.attr)

    @property
    def node(self) -> Node:
        args = (self.guard, node.index(self.offset), self.indirect, node.index(self.active))
        return node.make(Op.LOAD, self.buffer.dtype, args, self.buffer, self.lanes)

    @property
    def is_whole(self) -> bool:
        return self.active.lo >= self.lanes


@dataclass(frozen=True)
class For:
    var: Var  # its own range holds `start..stop`, which may be narrower
    start: Index
    stop: Index
    body: Block
    kind: LoopKind = LoopKind.SERIAL
    lanes: int = 1  # of the vectors that a vectorized loop uses

    @property
    def is_tile(self) -> bool:
        return is_tile(self.var, self.kind)


@dataclass(frozen=True)
class If:
    condition: Node
    body: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class While:
    condition: Node
    body: Block


@dataclass(frozen=True)
class Store:
    """All of `values` are computed, then each is assigned to its LOAD or VARIABLE target."""

    targets: tuple[Node, ...]
    values: tuple[Node, ...]


@dataclass(frozen=True)
class Allocate:
    buffer: Buffer
    body: Block


@dataclass(frozen=True)
class Declare:
    """Variables for the rest of the block."""

    registers: tuple[Node, ...]


@dataclass(frozen=True)
class Prefetch:
    load: Node


@dataclass(frozen=True)
class FreeRegisters:
    """No value stays in a vector register across this point."""


@dataclass(frozen=True)
class Barrier:
    """Every work-item of a group must get here, so nothing around it may depend on `varying`."""

    varying: frozenset[Var]


Nesting = For | If | While | Allocate
type Statement = Nesting | Store | Declare | Prefetch | FreeRegisters | Barrier
type Block = tuple[Statement, ...]


@dataclass(frozen=True, eq=False)
class Kernel:
    """The loops of one root stage, with everything that is computed inside them."""

    name: str
    body: Block
    grid: Grid | None = None  # on OpenCL
    root: Stage | None = None


@dataclass
class Program:
    inputs: list[Buffer]
    outputs: list[Buffer]
    sizes: list[Var]
    kernels: list[Kernel]
    index_names: dict[Atom, str] = field(default_factory=dict)  # for the parts of fused loops


def fits_registers(buffer: Buffer) -> bool:
    is_small = buffer.size.value is not None and buffer.bytes.const <= _MAX_REGISTER_BYTES
    return is_small and not buffer.is_local


def is_tile(var: Var, kind: LoopKind) -> bool:
    """Whether a loop becomes straight-line code."""
    limit = {LoopKind.UNROLLED: MAX_UNROLL, LoopKind.VECTORIZED: MAX_VECTOR}.get(kind, 1)
    return var.extent.value is not None and not var.start.terms and var.extent.const <= limit


def loop(var: Var, body: Block, kind: LoopKind = LoopKind.SERIAL, lanes: int = 1) -> Block:
    """A loop over the whole range of `var`."""
    return bounded(For(var, var.start, var.stop, body, kind, lanes))


def bounded(statement: For) -> Block:
    """`statement`, or less if its bounds leave at most one iteration."""
    trips = statement.stop - statement.start
    if trips.hi <= 0 or not statement.body:
        return ()
    if trips.value == 1 and statement.kind is not LoopKind.VECTORIZED:
        return substitute(statement.body, {statement.var: statement.start})
    return (statement,)


def branch(condition: Node, body: Block, otherwise: Block = ()) -> Block:
    if condition is node.TRUE or condition is node.FALSE:
        return body if condition is node.TRUE else otherwise
    is_checked = any(part.op is Op.CHECK for part in node.walk(condition))
    return (If(condition, body, otherwise),) if body or otherwise or is_checked else ()


def store(targets: Iterable[Node], values: Iterable[Node]) -> Block:
    # A target whose guard is never true has simplified to a constant.
    pairs = [pair for pair in zip(targets, values, strict=True) if pair[0].op is not Op.CONST]
    return (Store(*zip(*pairs, strict=True)),) if pairs else ()


def join(blocks: Iterable[Block]) -> Block:
    return tuple(statement for block in blocks for statement in block)


def statements(block: Block) -> Iterator[Statement]:
    """Every statement at any depth, outer ones first."""
    for statement in block:
        yield statement
        if isinstance(statement, Nesting):
            yield from statements(statement.body)
        if isinstance(statement, If):
            yield from statements(statement.otherwise)


def own_nodes(statement: Statement) -> tuple[Node, ...]:
    if isinstance(statement, Store):
        return statement.values + statement.targets
    if isinstance(statement, If | While):
        return (statement.condition,)
    return (statement.load,) if isinstance(statement, Prefetch) else ()


def nodes(block: Block) -> Iterator[Node]:
    """Every node at any depth."""
    return node.walk(*(root for statement in statements(block) for root in own_nodes(statement)))


def barriers(block: Block) -> list[Barrier]:
    return [statement for statement in statements(block) if isinstance(statement, Barrier)]


def targets(block: Block) -> list[Node]:
    return [target for s in statements(block) if isinstance(s, Store) for target in s.targets]


def map_blocks(statement: Statement, change: Callable[[Block], Block]) -> Block:
    """`statement` with the blocks directly inside it changed."""
    if not isinstance(statement, Nesting):
        return (statement,)
    if isinstance(statement, If):
        return branch(statement.condition, change(statement.body), change(statement.otherwise))
    body = change(statement.body)
    return (replace(statement, body=body),) if body else ()


def transform(block: Block, rule: Callable[[Statement], Block]) -> Block:
    """Apply `rule` to every statement, inner ones first."""
    rebuilt = join(map_blocks(s, lambda inner: transform(inner, rule)) for s in block)
    return join(map(rule, rebuilt))


def map_nodes(
    block: Block,
    change: Callable[[Node], Node],
    change_bound: Callable[[Index], Index] = lambda index: index,
) -> Block:
    def rule(statement: Statement) -> Block:
        match statement:
            case Store(targets, values):
                return store(map(change, targets), map(change, values))
            case If(condition, body, otherwise):
                return branch(change(condition), body, otherwise)
            case While(condition, body):
                return (While(change(condition), body),)
            case Prefetch(load):
                return (Prefetch(change(load)),)
            case For(start=start, stop=stop):
                return bounded(
                    replace(statement, start=change_bound(start), stop=change_bound(stop))
                )
        return (statement,)

    return transform(block, rule)


def rewrite(
    block: Block, rule: Callable[[Node], Node], done: dict[Node, Node] | None = None
) -> Block:
    known = {} if done is None else done
    return map_nodes(block, lambda root: node.rewrite(root, rule, known))


def substitute(block: Block, values: Mapping[Var, Index]) -> Block:
    return map_nodes(block, lambda x: node.substitute(x, values), lambda x: x.substitute(values))


def value_types(roots: Iterable[Node], var: Var) -> set[DType]:
    """The types of the values that vary with `var`, leaving out addresses."""
    return {part.dtype for part in node.computed(*roots, skip=lambda part: var not in part.vars)}
