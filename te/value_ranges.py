"""Bounds on integers that come from data, so that a clamped or masked index needs no check."""

from collections.abc import Sequence

from te import dtypes, node
from te.index import ZERO, Index, maximum, minimum
from te.node import Node, Op
from te.tensor import Compute, Program

_MAX_DEPTH = 8  # a shared operand is visited at each use

Range = tuple[Index, Index]  # the lowest and the highest value


def value_range(value: Node, facts: Sequence[Node] = (), depth: int = _MAX_DEPTH) -> Range:
    """Holds wherever all the conditions `facts` do."""
    if value.value is not None:
        return (Index.of(int(value.value)),) * 2
    if value.op is Op.INDEX:
        return value.attr, value.attr
    lowest, highest = map(int, dtypes.limits(value.dtype))
    found = _of_operation(value, facts, depth - 1) if depth else None
    wraps = found is None or found[0].lo < lowest or found[1].hi > highest
    low, high = (Index.of(lowest), Index.of(highest)) if wraps or not found else found
    for fact in facts:
        is_denied = fact.op is Op.NOT
        test = fact.args[0] if is_denied else fact
        if test.op in (Op.LT, Op.LE) and value in test.args:
            smaller, larger = test.args[:: -1 if is_denied else 1]
            gap = int((test.op is Op.LT) != is_denied)
            if value is smaller:
                high = minimum(high, value_range(larger, (), depth // 2)[1] - gap)
            else:
                low = maximum(low, value_range(smaller, (), depth // 2)[0] + gap)
    return low, high


def _of_operation(value: Node, facts: Sequence[Node], depth: int) -> Range | None:
    """The range that the result would have if it could not wrap."""
    if value.op is Op.LOAD:
        return _of_table(value, depth)
    if value.op is Op.CHECK:
        return value_range(value.args[0], facts, depth)
    if value.op is Op.SELECT:
        test, *sides = value.args
        a, b = (
            value_range(side, [*facts, *node.conjuncts(chosen)], depth)
            for side, chosen in zip(sides, (test, node.negate(test)), strict=True)
        )
        return minimum(a[0], b[0]), maximum(a[1], b[1])
    if not value.args or any(dtypes.is_float(arg.dtype) for arg in value.args):
        return None
    ranges = [value_range(arg, facts, depth) for arg in value.args[:2]]
    (low, high), (least, most) = ranges[0], ranges[-1]
    match value.op:
        case Op.CAST:
            return low, high
        case Op.ADD:
            return low + least, high + most
        case Op.SUB:
            return low - most, high - least
        case Op.MUL if min(low.lo, least.lo) >= 0:
            return low * least, high * most
        case Op.MIN:
            return minimum(low, least), minimum(high, most)
        case Op.MAX:
            return maximum(low, least), maximum(high, most)
        case Op.AND if max(low.lo, least.lo) >= 0:
            return ZERO, most if least.lo >= 0 else high
        case Op.MOD if least.lo > 0:
            return ZERO, most - 1
        case Op.FLOORDIV if least is most and least.lo > 0 and least.is_size:
            return low // least, high // least
        case Op.SHR if least is most and least.value in range(64):
            return low // 2**least.const, high // 2**least.const
    return None


def _of_table(load: Node, depth: int) -> Range | None:
    """Any element of a computed tensor, or the zero that a guarded load may give."""
    op = load.attr.op
    if not isinstance(op, Compute) or isinstance(op, Program) or op.body.op is Op.REDUCE:
        return None
    low, high = value_range(op.body, (), depth)
    return minimum(low if low.is_size else low.lo, 0), maximum(high if high.is_size else high.hi, 0)
