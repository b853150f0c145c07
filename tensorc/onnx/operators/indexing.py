"""Gathers, scatters and one-hot encoding."""

from contextlib import suppress

import te
from te import ops
from te.tensor import Tensor
from tensorc.onnx.converters import Node, converter
from tensorc.onnx.errors import ModelError, UnknownValueError


@converter("Gather")
def _gather(node: Node) -> Tensor:
    x, indices = node.input(0), node.input(1)
    # One index that needs no data is a slice, which fuses with its neighbours.
    is_slice = indices.ndim == 0 and node.folder.elements(indices) is not None
    with suppress(UnknownValueError):
        if is_slice:
            return ops.take(x, node.sizes(1)[0], node["axis"])
    return ops.take(x, indices, node["axis"])


@converter("GatherElements")
def _gather_elements(node: Node) -> Tensor:
    return ops.take_along_axis(node.input(0), node.input(1), node["axis"], broadcast=False)


@converter("GatherND")
def _gather_nd(node: Node) -> Tensor:
    return ops.gather_nd(node.input(0), node.input(1), batch_dims=node.get("batch_dims", 0))


@converter("OneHot")
def _one_hot(node: Node) -> Tensor:
    indices, values = node.input(0), node.input(2)
    if values.shape != (2,):
        raise ModelError(f"values must be the pair (off, on), but is {values!r}")
    depths = node.sizes(1)
    if len(depths) != 1:
        raise ModelError(f"depth must be one number, but is {depths}")
    if indices.dtype.kind != "u":
        indices = indices.astype("int64")
        if node.version >= 11:
            depth = depths[0]
            indices = te.elementwise(lambda i: te.if_then_else(i < 0, i + depth, i), indices)
    off, on = values[0], values[1]
    return ops.one_hot(
        indices, depths[0], on_value=on, off_value=off, axis=node["axis"], dtype=values.dtype
    )


_REDUCTIONS = {"none": None, "mul": "multiply"} | {x: x for x in ("add", "max", "min", "mean")}


def _reduction(node: Node) -> str | None:
    return node.choice("reduction", _REDUCTIONS) if node.has("reduction") else None


@converter("Scatter", "ScatterElements")
def _scatter_elements(node: Node) -> Tensor:
    x, indices, updates = node.inputs
    reduction = _reduction(node)
    return ops.put_along_axis(
        x, indices, updates, node["axis"], reduction=reduction, broadcast=False
    )


@converter("ScatterND")
def _scatter_nd(node: Node) -> Tensor:
    return ops.scatter_nd(node.input(0), node.input(1), node.input(2), reduction=_reduction(node))


@converter("TensorScatter")
def _tensor_scatter(node: Node) -> Tensor:
    circular = node.choice("mode", {"linear": False, "circular": True})
    return ops.update_slice(
        node.input(0), node.input(1), node.optional(2), axis=node["axis"], circular=circular
    )
