"""Reductions."""

from collections.abc import Callable
from typing import Any

from te import dtypes, ops
from te.expr import from_index
from te.index import product
from te.tensor import Tensor
from tensorc.onnx.converters import Node, converter
from tensorc.onnx.operators.elementwise import as_type, in_wide_floats, widened


def _mean(x: Tensor, axis: list[int], keepdims: bool) -> Tensor:
    if dtypes.is_float(x.dtype):
        return ops.mean(x, axis, keepdims=keepdims)
    total = ops.sum(x, axis, keepdims=keepdims)
    count = from_index(product(x.dims[a] for a in axis)).astype(total.dtype)
    return ops.divide(total, count, truncate=True)


def _log_sum_exp(x: Tensor, **options: Any) -> Tensor:
    return in_wide_floats(lambda floats: ops.logsumexp(floats, **options), x)


# Each takes `x`, `axis` and `keepdims`. Its result is then converted to the type of the input.
_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "ReduceSum": lambda x, **over: ops.sum(x, dtype=x.dtype, **over),
    "ReduceProd": lambda x, **over: ops.prod(x, dtype=x.dtype, **over),
    "ReduceMean": _mean,
    "ReduceMax": lambda x, **over: ops.max(x, initial=dtypes.limits(x.dtype)[0], **over),
    "ReduceMin": lambda x, **over: ops.min(x, initial=dtypes.limits(x.dtype)[1], **over),
    "ReduceL1": lambda x, **over: ops.sum(ops.abs(x), dtype=x.dtype, **over),
    "ReduceL2": ops.vector_norm,
    "ReduceSumSquare": lambda x, **over: ops.sum(ops.square(widened(x)), **over),
    "ReduceLogSum": lambda x, **over: ops.log(ops.sum(widened(x), **over)),
    "ReduceLogSumExp": _log_sum_exp,
}


@converter(*_REDUCTIONS)
def _reduce(node: Node) -> Tensor:
    x, axes = node.input(0), node.ints("axes", default=[])
    if not axes and not node.get("noop_with_empty_axes"):
        axes = list(range(x.ndim))
    return as_type(_REDUCTIONS[node.operator](x, axis=axes, keepdims=bool(node["keepdims"])), x)


@converter("ArgMax", "ArgMin")
def _position(node: Node) -> Tensor:
    find = ops.argmax if node.operator == "ArgMax" else ops.argmin
    ties = "last" if node.get("select_last_index") else "first"
    return find(node.input(0), node["axis"], keepdims=bool(node["keepdims"]), ties=ties)
