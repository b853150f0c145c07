"""Constants, shapes as values, casts and branches."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import te
from te.expr import Size, as_size
from te.index import product
from te.tensor import Tensor
from tensorc.onnx.converters import Node, converter
from tensorc.onnx.errors import ModelError, UnsupportedError


@converter("Constant")
def _constant(node: Node) -> Tensor:
    if len(node.attributes) != 1:
        raise ModelError(f"it needs one value, but has {list(node.attributes)}")
    ((kind, value),) = node.attributes.items()
    if "string" in kind:
        raise UnsupportedError("the type STRING is not supported")
    dtype = "float32" if "float" in kind else "int64" if "int" in kind else None
    return te.constant(np.asarray(value, dtype), name=node.outputs[0])


@converter("OptionalHasElement")
def _has_element(node: Node) -> Tensor:
    return te.constant(node.has(0), name=node.outputs[0])


@converter("Identity", "OptionalGetElement")
def _identity(node: Node) -> Tensor:
    return node.input(0)


@converter("Shape")
def _shape(node: Node) -> Tensor:
    sizes: Sequence[Size] = node.input(0).shape[node.get("start") : node.get("end")]

    def extent(i: te.Expr) -> Any:
        chosen: Any = 0
        for axis, size in enumerate(sizes):
            chosen = te.if_then_else(i >= axis, size, chosen)
        return chosen

    shape: Tensor = te.compute((len(sizes),), extent, name="shape")
    return shape


@converter("Size")
def _size(node: Node) -> Tensor:
    size: Tensor = te.compute((), lambda: as_size(product(node.input(0).dims)), name="size")
    return size


@converter("Cast", "CastLike")
def _cast(node: Node) -> Tensor:
    x, dtype = node.input(0), node.input(1).dtype if node.has(1) else node.dtype("to")
    converted: Tensor = x if x.dtype == dtype else x.astype(dtype)
    return converted


@converter("If")
def _if(node: Node) -> Sequence[Tensor | None]:
    return node.context.subgraph(node["then_branch" if node.number(0) else "else_branch"])
