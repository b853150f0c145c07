"""Running totals, selection and sorting."""

from te import ops
from te.tensor import Tensor
from tensorc.onnx.converters import Node, Padded, Results, converter
from tensorc.onnx.errors import ModelError


@converter("CumSum", "CumProd")
def _running(node: Node) -> Tensor:
    x, running = node.input(0), ops.cumsum if node.operator == "CumSum" else ops.cumprod
    exclusive, reverse = bool(node["exclusive"]), bool(node["reverse"])
    return running(x, node.number("axis"), x.dtype, exclusive=exclusive, reverse=reverse)


@converter("LogCumSumExp")
def _log_running(node: Node) -> Tensor:
    return ops.logcumsumexp(node.input(0), node["axis"])


@converter("TopK")
def _top_k(node: Node) -> Results:
    sizes = node.sizes("k" if node.version < 10 else "K")
    if len(sizes) != 1:
        raise ModelError(f"K must be one number, but is {sizes}")
    return ops.top_k(node.input(0), sizes[0], node["axis"], largest=bool(node.get("largest", 1)))


@converter("Compress")
def _compress(node: Node) -> Padded:
    kept, count = ops.compress(node.input("condition"), node.input(0), node.get("axis"))
    return Padded(kept, count, node.get("axis", 0) % kept.ndim)


@converter("NonZero")
def _nonzero(node: Node) -> Padded:
    return Padded(*ops.nonzero(node.input(0)), axis=1)


@converter("Unique")
def _unique(node: Node) -> Results:
    axis, is_sorted = node.get("axis"), bool(node["sorted"])
    values, first, inverse, counts, count = ops.unique(node.input(0), axis, sorted=is_sorted)
    along = (axis or 0) % values.ndim
    return Padded(values, count, along), Padded(first, count), inverse, Padded(counts, count)


@converter("ReverseSequence")
def _reverse_sequence(node: Node) -> Tensor:
    x, lengths = node.inputs
    return ops.reverse_sequence(x, lengths, axis=node["time_axis"], batch_axis=node["batch_axis"])
