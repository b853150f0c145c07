"""Expresses NumPy's operations in the ones that C and OpenCL share.

What is left has a plain meaning on both: arithmetic on float32, float64 and wrapping integers,
comparisons, selects, conversions that are in range, and calls. A call is either defined by a
formula in `codegen.formulas`, or is a primitive of the prelude.
"""

from __future__ import annotations

from codegen import ir
from codegen.ir import Block
from te import dtypes, node
from te.dtypes import BOOL, FLOAT32, FLOAT64, UINT8, DType
from te.node import Node, Op

_CALLED = frozenset((Op.FLOORDIV, Op.MOD, Op.ABS, Op.MIN, Op.MAX, Op.SHL, Op.SHR))


def expand_operations(block: Block) -> Block:
    return ir.rewrite(block, expand)


def expand(part: Node) -> Node:
    """One node, whose operands have been expanded already."""
    args = part.args
    if part.op is Op.CAST:
        return _convert(args[0], part.dtype)
    if part.op is Op.SELECT and part.dtype == BOOL:
        sides = zip((args[0], node.negate(args[0])), args[1:], strict=True)
        return node.any_of(node.apply(Op.AND, *side) for side in sides)
    if part.op is Op.SELECT and args[0].op is Op.LT and args[0].args == (args[2], args[1]):
        return call("larger", args[1], args[2])
    if part.op not in node.ARITHMETIC and part.op is not Op.CALL:
        return part
    if dtypes.is_half(args[0].dtype):  # computed in float32, and rounded after every step
        wide = [_convert(arg, FLOAT32) for arg in args]
        result = node.make(part.op, dtypes.accumulator(part.dtype), wide, part.attr)
        return _convert(expand(result), part.dtype)
    if args[0].dtype == BOOL and part.op in node.COMPARISONS:
        return node.apply(part.op, *(_convert(arg, UINT8) for arg in args))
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
        # NumPy rounds a float64 to float16 once; ml_dtypes goes to bfloat16 through float32.
        rounds_once = source == FLOAT64 and not dtypes.is_bfloat16(dtype)
        single = (
            call("round_to_odd", value, dtype=FLOAT32) if rounds_once else node.cast(value, FLOAT32)
        )
        return call("narrow", single, dtype=dtype)
    if dtypes.is_float(source) and dtypes.is_integer(dtype):
        return call("saturate", value, dtype=dtype)
    return node.cast(value, dtype)
