"""Does float64 arithmetic in float32 where that gives the same bits.

`i * 0.5` is a float64, as in NumPy. Many GPUs are slow at that type, and some lack it.
"""

import math
from fractions import Fraction
from typing import NamedTuple

from te import dtypes, node
from te.dtypes import FLOAT32, FLOAT64, DType
from te.node import Node, Op

_MAX_DEPTH = 6  # formulas of indices are short, and longer ones could take exponential time
_ROUNDINGS = ("floor", "ceil", "trunc", "rint")
# With float32 operands, rounding these to float64 first never changes the float32 result.
_ROUNDED_ONCE = (Op.ADD, Op.SUB, Op.MUL, Op.DIV)


class _Grid(NamedTuple):
    """A value is a multiple of `step`, a power of two, and is no larger than `limit`."""

    step: Fraction
    limit: Fraction


def cast(value: Node, dtype: DType) -> Node:
    """The same as `node.cast`, with less float64."""
    if value.dtype == FLOAT64 and dtype != FLOAT64 and (dtype == FLOAT32 or _is_exact(value)):
        value = _to_float32(value, _MAX_DEPTH)
    return node.cast(value, dtype)


def compare(op: Op, a: Node, b: Node) -> Node:
    if a.dtype == FLOAT64 and _is_exact(a) and _is_exact(b):
        a, b = cast(a, FLOAT32), cast(b, FLOAT32)
    return node.apply(op, a, b)


def _to_float32(value: Node, depth: int) -> Node:
    args = value.args
    if value.op is Op.CAST and _magnitude(args[0]) <= 2**53:
        return node.cast(args[0], FLOAT32)
    if value.op is Op.SELECT and depth:
        return node.select(args[0], *(_to_float32(arg, depth - 1) for arg in args[1:]))
    is_same = all(map(_is_exact, args if value.op in _ROUNDED_ONCE else [value]))
    if is_same and args and depth:
        narrow = [_to_float32(arg, depth - 1) for arg in args]
        return node.make(value.op, FLOAT32, narrow, value.attr)
    return node.cast(value, FLOAT32)


def _magnitude(value: Node) -> float:
    """A bound on the size of an integer, and infinity for a float."""
    is_index = value.op is Op.INDEX
    low, high = (value.attr.lo, value.attr.hi) if is_index else dtypes.limits(value.dtype)
    return max(-low, high)


def _is_exact(value: Node) -> bool:
    """Whether a float32 holds this float64, and every value on the way to it."""
    return _grid(value, _MAX_DEPTH) is not None


def _grid(value: Node, depth: int) -> _Grid | None:
    grid = _leaf_grid(value) if value.op in (Op.CONST, Op.CAST) else _result_grid(value, depth)
    fits = grid and 2**-60 <= grid.step <= 2**60 and grid.limit <= grid.step * 2**24
    return grid if fits else None


def _leaf_grid(value: Node) -> _Grid | None:
    if value.op is Op.CONST:
        if not math.isfinite(value.value):
            return None
        size = abs(Fraction(float(value.value)))
        return _Grid(Fraction(size.numerator & -size.numerator or 1, size.denominator), size)
    limit = _magnitude(value.args[0])
    return _Grid(Fraction(1), Fraction(limit)) if limit < math.inf else None


def _result_grid(value: Node, depth: int) -> _Grid | None:
    is_rounding = value.op is Op.CALL and value.attr in _ROUNDINGS
    if not depth or not (is_rounding or value.op in node.ARITHMETIC or value.op is Op.SELECT):
        return None
    operands = value.args[1:] if value.op is Op.SELECT else value.args
    grids = [grid for operand in operands if (grid := _grid(operand, depth - 1))]
    if len(grids) < len(operands):
        return None
    a, b = grids[0], grids[-1]
    match value.op:
        case Op.CALL:
            return _Grid(Fraction(1), Fraction(math.ceil(a.limit)))
        case Op.ADD | Op.SUB:
            return _Grid(min(a.step, b.step), a.limit + b.limit)
        case Op.MUL:
            return _Grid(a.step * b.step, a.limit * b.limit)
        case Op.DIV if operands[1].op is Op.CONST and b.step == b.limit:
            return _Grid(a.step / b.step, a.limit / b.step)
        case Op.NEG | Op.ABS | Op.MIN | Op.MAX | Op.SELECT:
            return _Grid(min(a.step, b.step), max(a.limit, b.limit))
    return None
