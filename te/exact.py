"""Which of a user's operations on indices stay in the index algebra, where they simplify."""

import operator
from collections.abc import Callable, Sequence

from te import node
from te.index import MAX_SIZE, Index, Kind, maximum, minimum
from te.limits import MAX_SIZE_DEPTH, MAX_SIZE_WEIGHT
from te.node import Node, Op
from te.ranges import proves

_MAX_ATOMS = 64
_ARITHMETIC: dict[Op, Callable[..., Index]] = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.NEG: operator.neg,
    Op.FLOORDIV: operator.floordiv,
    Op.MOD: operator.mod,
    Op.MIN: minimum,
    Op.MAX: maximum,
    Op.ABS: lambda a: maximum(a, -a),
}
_COMPARISONS: dict[Op, Callable[[Index], Node]] = {
    Op.LT: lambda gap: node.nonneg(gap - 1),
    Op.LE: node.nonneg,
    Op.EQ: lambda gap: node.all_of((node.nonneg(gap), node.nonneg(-gap))),
    Op.NE: lambda gap: node.any_of((node.nonneg(gap - 1), node.nonneg(-gap - 1))),
}


def operate_on_indices(op: Op, args: Sequence[Index]) -> Index | Node | None:
    """An index or a condition, or None where the algebra might not agree with wrapping int64."""
    if op in _COMPARISONS and all(map(_is_exact, args)):
        return _COMPARISONS[op](args[1] - args[0])
    if op not in _ARITHMETIC:
        return None
    if op in (Op.FLOORDIV, Op.MOD):
        divisor = args[1]
        if not (divisor.lo > 0 or (divisor.hi > 0 and divisor.is_size)):
            return None
    result = _ARITHMETIC[op](*args)
    if op is Op.FLOORDIV and _hides_zero_divisor(result, args[0], args[1]):
        return None
    nonlinear = op is Op.MUL and not any(arg.is_size for arg in args)
    exact = max(-result.lo, result.hi) < 2**62 if nonlinear else _is_exact(result)
    return result if exact and _is_small(result) else None


def _hides_zero_divisor(quotient: Index, dividend: Index, divisor: Index) -> bool:
    """`i * n // n` is not `i` where `n` is 0. A division that remains is checked at entry."""
    remains = any(x.kind is Kind.DIV and x.args[1] is divisor for x in quotient.atoms())
    if remains or divisor.lo > 0 or dividend.is_size:  # shapes must cancel, to stay comparable
        return False
    # A loop that the index uses has begun, so it is not empty.
    begun = [var.extent - 1 for var in dividend.vars if not var.is_size]
    (atom, scale), *others = divisor.terms
    is_product = atom.kind is Kind.PRODUCT and scale > 0 and not others and not divisor.const
    return not proves(divisor - 1, begun) and not (
        is_product and all(proves(factor - 1, begun) for factor in atom.args)
    )


def _is_small(value: Index) -> bool:
    # The algebra walks an index as a tree, so a long or shared chain, like a hash, stays out of it.
    if value.is_size:
        return value.depth <= MAX_SIZE_DEPTH and value.weight <= MAX_SIZE_WEIGHT
    return value.weight <= _MAX_ATOMS


def _is_exact(value: Index) -> bool:
    # Bounds that rest on the limit of run-time sizes say little, so the factors must be small.
    dynamic = any(var.hi >= MAX_SIZE // 2**16 for var in value.vars)
    modest = all(abs(scale) < 2**31 for _, scale in value.terms) and abs(value.const) < 2**62
    return max(-value.lo, value.hi) < 2**62 or (dynamic and modest)
