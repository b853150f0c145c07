"""Runs several calls of a math function side by side.

A polynomial is one long chain of dependent steps. A processor looks too few instructions ahead to
overlap whole chains by itself, so their steps are written in turns: exp is then 1.5 times as fast.
"""

from collections.abc import Sequence

from codegen import math
from codegen.ir import Block, Store
from te import dtypes, node
from te.node import Node, Op

WAYS = 4  # more would not fit in 16 registers
_SHORT = frozenset(("floor", "ceil", "trunc", "rint"))


def is_long_call(part: Node) -> bool:
    if part.op is not Op.CALL or part.attr in _SHORT or not dtypes.is_float(part.dtype):
        return False
    formula = math.definition(part.attr, dtypes.accumulator(part.dtype))
    return formula is not None


def batches(block: Block) -> list[Sequence[Node]]:
    """Like calls, one from each of the first stores of `block`, that may run before them all."""
    found: list[list[Node]] = []
    written = set()
    for statement in block[:WAYS]:
        if not isinstance(statement, Store):
            break
        parts = list(node.walk(*statement.values))
        calls = [part for part in parts if is_long_call(part) and part.lanes > 1]
        kinds = [
            [(call.attr, call.dtype, call.lanes) for call in row] for row in (calls, *found[:1])
        ]
        is_stale = any(part.op in (Op.LOAD, Op.VARIABLE) and part.attr in written for part in parts)
        if is_stale or not calls or kinds[0] != kinds[-1]:
            break
        found.append(calls)
        written |= {target.attr for target in statement.targets}
    columns = (list(dict.fromkeys(column)) for column in zip(*found, strict=True))
    return [calls for calls in columns if len(calls) > 1]
