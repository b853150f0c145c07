"""Value expressions: interned, immutable nodes that every layer of the compiler shares.

The operands of a node already have the type it works in; `te.expr` does the promotion. No node is
unsafe to evaluate, since a load that could leave its tensor carries a guard. So both sides of a
select may be computed, and any node may be shared or hoisted.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum, auto
from functools import reduce
from typing import Any

import numpy as np

from te import dtypes
from te.dtypes import BOOL, INT64, DType
from te.index import NO_VARS, Index, Var, remember
from te.interning import Table


class Op(StrEnum):
    CONST = auto()  # attr: the value's bytes
    INDEX = auto()  # attr: an Index
    NONNEG = auto()  # attr: an Index; true when it is >= 0
    VARIABLE = auto()  # attr: a Variable
    LOAD = auto()  # args: guard, *indices; attr: what is read. Zero where the guard is false
    CHECK = auto()  # args: value, failed; attr: the message reported where `failed` is true
    REDUCE = auto()  # args: where, *values; attr: a Reduction
    CALL = auto()  # attr: the name of a math function
    CAST = auto()
    BITCAST = auto()
    SELECT = auto()
    FMA = auto()  # a * b + c, rounded once or twice
    # The statements of a program. A store's targets are LOAD nodes.
    STEPS = auto()  # args: step, *first state; attr: a Steps
    SEQUENCE = auto()
    STORE = auto()  # args: *targets, *values
    BRANCH = auto()  # args: condition, then, otherwise
    LOOP = auto()  # args: start, stop, body; attr: a Var, whose own range holds those
    WHILE = auto()  # args: condition, body
    ALLOCATE = auto()  # args: its extents; attr: memory for the rest of the sequence
    # From here on the value is the name of the NumPy function that gives the meaning.
    ADD = "add"
    SUB = "subtract"
    MUL = "multiply"
    DIV = "divide"
    FLOORDIV = "floor_divide"
    MOD = "remainder"
    NEG = "negative"
    ABS = "absolute"
    MIN = "minimum"
    MAX = "maximum"
    AND = "bitwise_and"
    OR = "bitwise_or"
    XOR = "bitwise_xor"
    NOT = "invert"
    SHL = "left_shift"
    SHR = "right_shift"
    LT = "less"
    LE = "less_equal"
    EQ = "equal"
    NE = "not_equal"
    # These appear only after vectorization. A scalar operand of a vector node is broadcast.
    VECTOR = auto()  # args: one scalar a lane
    SHUFFLE = auto()  # args: two vectors of one width; attr: the lane that each result lane takes
    ANY = auto()  # whether any lane is true


COMPARISONS = frozenset((Op.LT, Op.LE, Op.EQ, Op.NE))
ARITHMETIC = frozenset(list(Op)[list(Op).index(Op.ADD) : list(Op).index(Op.VECTOR)])


class Variable:
    """A named value: a reducer's or a function's parameter, or a register."""

    def __init__(self, name: str):
        self.name = name


class Node:
    __slots__ = ("__weakref__", "args", "attr", "dtype", "lanes", "op", "vars")
    op: Op
    dtype: DType
    args: tuple[Node, ...]
    attr: Any
    lanes: int
    vars: frozenset[Var]  # the loop variables and sizes that it depends on

    @property
    def value(self) -> Any:
        """The NumPy scalar that this node is, or None if it is not a constant."""
        if self.op is Op.CONST:
            return np.frombuffer(self.attr, self.dtype)[0]
        if self.op is Op.INDEX and not self.attr.terms:
            return np.int64(self.attr.const)
        return None

    def with_args(self, args: Sequence[Node]) -> Node:
        """The same operation on other operands, simplified."""
        if tuple(args) == self.args:
            return self
        fixed_width = self.op in _OF_FIXED_WIDTH or self.lanes < self.args[0].lanes  # a bitcast
        return make(self.op, self.dtype, args, self.attr, self.lanes if fixed_width else None)


_NODES = Table[tuple[Any, ...], Node]()
# Looking up a member of an enum is slow, and these are for the compiler's innermost loops.
_LOAD, _BINDERS = Op.LOAD, frozenset((Op.REDUCE, Op.STEPS, Op.LOOP))
_OF_FIXED_WIDTH = frozenset((Op.LOAD, Op.VECTOR, Op.SHUFFLE, Op.ANY))
_WITH_RULES = frozenset((Op.LOAD, Op.CHECK, Op.SELECT, Op.CAST, Op.AND, Op.OR, Op.NOT))


def make(
    op: Op, dtype: DType, args: Sequence[Node] = (), attr: Any = None, lanes: int | None = None
) -> Node:
    """The node for an operation, or a simpler one with exactly the same value."""
    args = tuple(args)
    may_simplify = args and (op in _WITH_RULES or not (args[0].args or args[-1].args))
    if may_simplify and (simpler := _simplify(op, dtype, args, attr)):
        return simpler
    if not lanes:
        lanes = 1
        for arg in args:
            if arg.lanes > lanes:
                lanes = arg.lanes
    # The table must not keep operands alive, or each collection would free just one tensor of a
    # graph. Their ids are safe to use, since the node keeps them.
    key = (op, dtype, id(attr) if op is _LOAD else attr, lanes, *map(id, args))
    node = _NODES.get(key)
    if node is None:
        node = Node()
        node.op, node.dtype, node.args, node.attr, node.lanes = op, dtype, args, attr, lanes
        node.vars = attr.vars if isinstance(attr, Index) else NO_VARS
        for arg in args:
            if not arg.vars <= node.vars:
                node.vars = node.vars | arg.vars if node.vars else arg.vars
        if op in _BINDERS:
            axes = (attr,) if op is Op.LOOP else attr.axes
            sizes = (size for axis in axes for size in axis.start.vars | axis.stop.vars)
            node.vars = node.vars.difference(axes).union(sizes)
        node = _NODES.add(key, node)
    return node


def const(value: Any, dtype: DType) -> Node:
    with np.errstate(over="ignore"):
        return make(Op.CONST, dtype, attr=np.array(value, dtype).tobytes())


@remember
def index(value: Index | int) -> Node:
    return make(Op.INDEX, INT64, attr=Index.of(value))


def variable(name: str, dtype: DType, lanes: int = 1) -> Node:
    return make(Op.VARIABLE, dtype, attr=Variable(name), lanes=lanes)


def nonneg(value: Index) -> Node:
    """The condition `value >= 0`."""
    if value.lo >= 0 or value.hi < 0:
        return TRUE if value.lo >= 0 else FALSE
    return make(Op.NONNEG, BOOL, attr=value // math.gcd(*(scale for _, scale in value.terms)))


def apply(op: Op, *args: Node) -> Node:
    """An arithmetic operation or a comparison on operands of one type."""
    return make(op, BOOL if op in COMPARISONS else args[0].dtype, args)


def cast(value: Node, dtype: DType) -> Node:
    return make(Op.CAST, dtype, (value,))


def select(condition: Node, then: Node, otherwise: Node) -> Node:
    return make(Op.SELECT, then.dtype, (condition, then, otherwise))


def load(source: Any, indices: Iterable[Index], guard: Node | None = None) -> Node:
    return make(Op.LOAD, source.dtype, (guard or TRUE, *map(index, indices)), source)


def negate(condition: Node) -> Node:
    return apply(Op.NOT, condition)


def conjuncts(condition: Node) -> list[Node]:
    """The conditions whose conjunction `condition` is."""
    return [part for part in _operands(Op.AND, condition) if part is not TRUE]


def _operands(op: Op, chain: Node) -> list[Node]:
    """The distinct operands of a tree of `op`, from left to right."""
    seen: dict[Node, None] = {}
    pending = [chain]
    while pending:
        part = pending.pop()
        if part.op is op and part not in seen:
            pending += reversed(part.args)
        seen[part] = None
    return [part for part in seen if part.op is not op]


def all_of(conditions: Iterable[Node]) -> Node:
    parts = dict.fromkeys(part for condition in conditions for part in conjuncts(condition))
    return reduce(lambda a, b: apply(Op.AND, a, b), parts, TRUE)


def any_of(conditions: Iterable[Node]) -> Node:
    return reduce(lambda a, b: apply(Op.OR, a, b), conditions, FALSE)


def walk(*roots: Node, skip: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """Each node once, operands first, without recursion. `skip` prunes a node and its operands."""
    seen: set[Node] = set()
    outer: list[tuple[Node, Iterator[Node]]] = []  # each open node, with those that follow it
    rest = iter(roots)
    while True:
        for node in rest:
            if node not in seen and not (skip and skip(node)):
                seen.add(node)
                if node.args:
                    outer.append((node, rest))
                    rest = iter(node.args)
                    break
                yield node
        else:
            if not outer:
                return
            node, rest = outer.pop()
            yield node


def loads(*roots: Node) -> list[Node]:
    return [node for node in walk(*roots) if node.op is _LOAD]


def is_short_index(node: Node) -> bool:
    """Whether it converts an index that can be worked out in 32 bits or fewer, lane by lane."""
    if node.op is not Op.CAST or node.args[0].op is not Op.INDEX or node.dtype.itemsize > 4:
        return False
    index = node.args[0].attr
    return dtypes.is_integer(node.dtype) or (
        node.dtype != BOOL and max(-index.lo, index.hi) < 2**31
    )


def computed(*roots: Node, skip: Callable[[Node], bool] | None = None) -> Iterator[Node]:
    """The nodes that are computed for their values, which leaves out addresses."""
    seen, pending = set[Node](), list(roots)
    while pending:
        node = pending.pop()
        if node not in seen and not (skip and skip(node)):
            seen.add(node)
            yield node
            if not is_short_index(node):
                pending += node.args[:1] if node.op is _LOAD else node.args


def rewrite(root: Node, rule: Callable[[Node], Node], done: dict[Node, Node] | None = None) -> Node:
    """Apply `rule` to each node after its operands. `done` holds, and gains, known results."""
    done = {} if done is None else done
    for node in walk(root, skip=done.__contains__):
        done[node] = rule(node.with_args([done[arg] for arg in node.args]))
    return done[root]


def replace(root: Node, replacements: Mapping[Node, Node]) -> Node:
    return rewrite(root, lambda node: node, dict(replacements))


def map_index(node: Node, change: Callable[[Index], Index]) -> Node:
    """`node` with its own index changed, if it holds one."""
    if node.op is Op.INDEX:
        return index(change(node.attr))
    return nonneg(change(node.attr)) if node.op is Op.NONNEG else node


def substitute(
    root: Node, values: Mapping[Var, Index], known: dict[Node, Node] | None = None
) -> Node:
    """`known` holds, and gains, results for the same `values`."""
    done = {} if known is None else known
    for node in walk(root, skip=lambda node: node in done or node.vars.isdisjoint(values)):
        rebuilt = node.with_args([done.get(arg, arg) for arg in node.args])
        done[node] = rebuilt if node.args else map_index(node, lambda i: i.substitute(values))
    return done.get(root, root)


def guarded(root: Node, condition: Node) -> Node:
    """`root`, made to read nothing and report nothing where `condition` is false."""

    def rule(node: Node) -> Node:
        if node.op in (Op.LOAD, Op.REDUCE):
            return node.with_args((all_of((node.args[0], condition)), *node.args[1:]))
        if node.op is Op.CHECK:
            return node.with_args((node.args[0], all_of((node.args[1], condition))))
        return node

    return root if condition is TRUE else rewrite(root, rule, {condition: condition})


def _simplify(op: Op, dtype: DType, args: tuple[Node, ...], attr: Any) -> Node | None:
    first = args[0]
    if op is Op.LOAD:
        return const(0, dtype) if first is FALSE else None
    if op is Op.CHECK:
        return first if args[1] is FALSE else None
    if op is Op.SELECT:
        return _simplify_select(*args)
    if op is Op.CAST and first.dtype == dtype:
        return first
    if dtype == BOOL and op in (Op.AND, Op.OR):
        neutral, absorbing = (TRUE, FALSE) if op is Op.AND else (FALSE, TRUE)
        if absorbing in args:
            return absorbing
        if neutral in args or first is args[1]:
            return args[1] if first is neutral else first
    if dtype == BOOL and op is Op.NOT:
        if first.op is Op.NONNEG:
            return nonneg(-first.attr - 1)
        if first.op is Op.OR:
            return all_of(map(negate, _operands(Op.OR, first)))
        if first.op is Op.NOT:
            return first.args[0]
    if all(arg.op in (Op.CONST, Op.INDEX) and not arg.vars for arg in args):
        values = [arg.value for arg in args]
        if op is Op.CAST:
            return const(dtypes.convert(values[0], dtype), dtype)
        if op in ARITHMETIC:
            with np.errstate(all="ignore"):
                return const(getattr(np, op)(*values), dtype)
    return None


def _simplify_select(condition: Node, then: Node, otherwise: Node) -> Node | None:
    if condition is TRUE or then is otherwise:
        return then
    if condition is FALSE:
        return otherwise
    # A load whose guard implies the condition already gives zero where that is false.
    is_zero = otherwise.op is Op.CONST and not any(otherwise.attr)
    if is_zero and then.op is Op.LOAD and set(conjuncts(condition)) <= set(conjuncts(then.args[0])):
        return then
    return None


TRUE, FALSE = const(True, BOOL), const(False, BOOL)
