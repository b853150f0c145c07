"""The meaning of a declaration, computed slowly with NumPy. Kernels are tested against it."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from te import dtypes
from te.bounds import prove
from te.dtypes import FLOAT64, Array
from te.execution import execute
from te.index import Var
from te.interface import Interface
from te.interpret import grid, interpret
from te.node import Node, Op
from te.reduction import Reducer
from te.signature import Signature
from te.tensor import Compute, Constant, Program, Tensor

_CHUNK = 2**21  # points of a reduction that are held in memory at once


def evaluate(
    inputs: Tensor | Sequence[Tensor], outputs: Tensor | Sequence[Tensor], *values: Any
) -> Any:
    """What `tensorc.build(inputs, outputs)(*values)` returns, up to rounding, with no compiler."""
    signature = Signature(inputs, outputs)
    given = signature.arrays(values)
    sizes = Interface(signature).solve(given)
    arrays: dict[Tensor, Array] = dict(zip(signature.inputs, given, strict=True))
    for op in signature.operations:
        if isinstance(op, Constant):
            arrays[op.outputs[0]] = op.array
        elif isinstance(op, Program):
            arrays.update(zip(op.outputs, execute(op, sizes, arrays), strict=True))
        elif isinstance(op, Compute):
            arrays.update(zip(op.outputs, _compute(op, sizes, arrays), strict=True))
    results = tuple(arrays[tensor].copy() for tensor in signature.outputs)
    return results if signature.returns_tuple else results[0]


def _compute(op: Compute, sizes: dict[Var, int], arrays: Mapping[Tensor, Array]) -> list[Array]:
    body = prove(op).body
    shape = tuple(axis.extent.evaluate(sizes) for axis in op.axes)
    if 0 in shape:
        return [np.empty(shape, tensor.dtype) for tensor in op.outputs]
    points = grid({axis: np.arange(n) for axis, n in zip(op.axes, shape, strict=True)})
    if body.op is Op.REDUCE:
        results = _reduce(body, points, sizes, arrays)
    else:
        results = interpret([body], {**points, **sizes}, arrays)
    return [
        np.broadcast_to(dtypes.convert(result, tensor.dtype), shape)
        for result, tensor in zip(results, op.outputs, strict=True)
    ]


def _reduce(
    body: Node, points: dict[Var, Array], sizes: dict[Var, int], arrays: Mapping[Tensor, Array]
) -> list[Array]:
    reducer, axes = body.attr.reducer, body.attr.axes
    shape = tuple(values.size for values in points.values())
    extents = [max(axis.extent.evaluate(sizes), 0) for axis in axes]
    identity = [np.asarray(value.value) for value in reducer.identity]
    totals = identity
    count, step = math.prod(extents), max(_CHUNK // math.prod(shape), 1)
    for first in range(0, count, step):
        flat = np.arange(first, min(first + step, count))
        # The reduction runs along a new first axis. It is added after unravelling, since
        # NumPy 2.4 unravels a long column wrongly.
        unravelled = np.unravel_index(flat, extents) if axes else ()
        offsets = [offset.reshape(-1, *[1] * len(shape)) for offset in unravelled]
        along = {a: o + a.start.evaluate(sizes) for a, o in zip(axes, offsets, strict=True)}
        where, *values = interpret(body.args, {**points, **along, **sizes}, arrays)
        terms = [
            np.broadcast_to(np.where(where, value, neutral), (len(flat), *shape))
            for value, neutral in zip(values, identity, strict=True)
        ]
        if reducer.is_float_sum:
            with np.errstate(all="ignore"):
                totals = [totals[0] + terms[0].sum(axis=0, dtype=FLOAT64)]
            continue
        while (length := len(terms[0])) > 0:
            if length % 2:
                totals = _merge(reducer, totals, [term[-1] for term in terms])
            half = length // 2
            terms = _merge(reducer, [t[:half] for t in terms], [t[half : 2 * half] for t in terms])
    return totals


def _merge(reducer: Reducer, left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
    values = dict(zip(reducer.left + reducer.right, (*left, *right), strict=True))
    return [np.broadcast_to(x, right[0].shape) for x in interpret(reducer.merged, {}, values)]
