"""Expresses NumPy's operations in the ones that C and OpenCL share.

What is left has a plain meaning on both: arithmetic on float32, float64 and wrapping integers,
comparisons, selects, conversions that are in range, and calls. A call is either defined by a
formula in `codegen.formulas`, or is a primitive of the prelude.
"""

import numpy as np

from codegen import ir
from codegen.ir import Block
from te import dtypes, node
from te.dtypes import BOOL, FLOAT32, FLOAT64, INT32, DType
from te.node import Node, Op

_CALLED = frozenset((Op.FLOORDIV, Op.MOD, Op.ABS, Op.MIN, Op.MAX, Op.SHL, Op.SHR))
# Their instructions add to a total, which becomes a third operand.
_ACCUMULATING = ("dot_mixed_bytes", "dot_signed_bytes", "dot_small_bytes")
_COMPARISONS_OF_CONDITIONS = {
    Op.NE: (Op.XOR, False),
    Op.EQ: (Op.XOR, True),
    Op.LT: (Op.AND, True),
    Op.LE: (Op.OR, True),
}


def expand_operations(block: Block) -> Block:
    return ir.rewrite(block, expand)


def expand(part: Node) -> Node:
    """One node, whose operands have been expanded already."""
    args = part.args
    if part.op is Op.CAST:
        return _convert(args[0], part.dtype)
    if part.op is Op.CALL and part.attr in _ACCUMULATING and not args[2:]:
        return call(part.attr, *args, node.const(0, INT32))
    adds_call = part.op is Op.ADD and args[1].op is Op.CALL
    if adds_call and args[1].attr in _ACCUMULATING and args[1].args[2].value == 0:
        return call(args[1].attr, *args[1].args[:2], args[0])
    if part.op is Op.SHUFFLE and args[0] is args[1] and args[0].lanes == 1:
        return args[0]  # its vector has turned out to be a constant
    if part.op is Op.SELECT and part.dtype == BOOL:
        sides = zip((args[0], node.negate(args[0])), args[1:], strict=True)
        return node.any_of(node.apply(Op.AND, *side) for side in sides)
    if part.op is Op.SELECT and args[0].op is Op.LT and args[0].args == (args[2], args[1]):
        return call("larger", args[1], args[2])
    if part.op is Op.SELECT and args[0].op is Op.LT and args[0].args == args[1:]:
        return call("smaller", args[1], args[2])
    if part.op not in node.ARITHMETIC and part.op is not Op.CALL:
        return part
    if dtypes.is_half(args[0].dtype):  # computed in float32, and rounded after every step
        wide = [_convert(arg, FLOAT32) for arg in args]
        result = node.make(part.op, dtypes.accumulator(part.dtype), wide, part.attr)
        return _convert(expand(result), part.dtype)
    if part.op in node.COMPARISONS and (outcome := _foregone(part)):
        return outcome
    if args[0].dtype == BOOL and part.op in node.COMPARISONS:
        logic, negates_first = _COMPARISONS_OF_CONDITIONS[part.op]
        return node.apply(logic, node.negate(args[0]) if negates_first else args[0], args[1])
    if part.op in (Op.SHL, Op.SHR) and 0 <= _value(args[1], -1) < part.dtype.itemsize * 8:
        return part
    if part.op in (Op.MIN, Op.MAX):
        # Against a number, the plain comparison already lets a NaN through.
        for number, other in (args, args[::-1]):
            if not dtypes.is_float(part.dtype) or _value(number, 0) == number.value:
                return call("larger" if part.op is Op.MAX else "smaller", number, other)
    return call(part.op.value, *args) if part.op in _CALLED else part


def call(name: str, *args: Node, dtype: DType | None = None) -> Node:
    return node.make(Op.CALL, dtype or args[0].dtype, args, name)


def _foregone(comparison: Node) -> Node | None:
    """The outcome of comparing integers, if their values cannot change it. Compilers warn there."""
    a, b = comparison.args
    if dtypes.is_float(a.dtype):
        return None
    compare = getattr(np, comparison.op)
    if a is b:
        outcomes = {compare(0, 0)}
    else:
        lefts, rights = (dtypes.limits(x.dtype) if x.value is None else [x.value] for x in (a, b))
        outcomes = {compare(left, right) for left in lefts for right in rights}
    is_known = len(outcomes) == 1 and (a is b or comparison.op in (Op.LT, Op.LE))
    if not is_known or any(part.op is Op.CHECK for part in node.walk(a, b)):
        return None
    return node.const(outcomes.pop(), BOOL)


def _value(part: Node, default: float) -> float:
    return default if part.value is None else part.value


def _convert(value: Node, dtype: DType) -> Node:
    source = value.dtype
    if source == dtype or value.value is not None:
        return node.cast(value, dtype)
    if source == BOOL:
        return node.select(value, node.const(1, dtype), node.const(0, dtype))
    if dtypes.is_half(source):
        return _convert(call("widen", value, dtype=FLOAT32), dtype)
    if dtype == BOOL:
        return node.apply(Op.NE, value, node.const(0, source))
    if dtypes.is_half(dtype):
        # Rounding to nearest twice would be wrong. Integers that float32 rounds overflow float16.
        is_long_integer = dtypes.is_integer(source) and source.itemsize >= 4
        if source == FLOAT64 or (is_long_integer and dtypes.is_bfloat16(dtype)):
            value = call("round_to_odd", value, dtype=FLOAT32)
        return call("narrow", node.cast(value, FLOAT32), dtype=dtype)
    if dtypes.is_float(source) and dtypes.is_integer(dtype):
        return call("saturate", value, dtype=dtype)
    if value.lanes > 1 and dtypes.is_integer(source):
        if dtypes.is_integer(dtype) and dtype.itemsize != source.itemsize:
            return call("resize", value, dtype=dtype)
        if dtypes.is_float(dtype) and source.itemsize < 4:  # no machine converts these directly
            value = _convert(value, INT32)
    return node.cast(value, dtype)
