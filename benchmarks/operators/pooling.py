"""Pooling."""

from typing import Any

import numpy as np

from benchmarks.model import Array
from benchmarks.operators.convolution import keywords, window_attributes
from benchmarks.operators.table import Graph, Spelling, normal, timing, uniform


def _image(side: int) -> dict[str, Array]:
    return {"x": normal(1, 64, side, side)}


def pool(name: str, operator: str, kernel: int, **options: int) -> Spelling:
    has_indices = name == "max_pool_with_argmax"

    def onnx(g: Graph, x: str) -> Any:
        attributes = window_attributes(2, options)
        attributes["kernel_shape"] = [kernel] * 2
        if name == "l2_pool":
            return g.node("Sqrt", g.node(operator, g.node("Mul", x, x), **attributes))
        return g.node(operator, x, outputs=1 + has_indices, **attributes)

    text = f"{name}(x, {kernel}{keywords(options)}{', flat=True' * has_indices})"
    return Spelling(text, onnx=onnx)


def _pool(name: str, operator: str, kernel: int, **options: int) -> None:
    timing(pool(name, operator, kernel, **options), _image, small=4, large=112)


_pool("max_pool", "MaxPool", 3, stride=2, padding=1)
_pool("max_pool", "MaxPool", 2, stride=2)
_pool("max_pool_with_argmax", "MaxPool", 2, stride=2)
_pool("max_pool_with_argmax", "MaxPool", 3, stride=2, padding=1)
_pool("avg_pool", "AveragePool", 3, padding=1)
_pool("avg_pool", "AveragePool", 2, stride=2)
_pool("l2_pool", "AveragePool", 3, stride=2, padding=1)
_pool("lp_pool", "LpPool", 3, stride=2, padding=1)
timing(
    "global_avg_pool(x)",
    _image,
    small=4,
    large=224,
    numpy=lambda x, out: np.mean(x, (2, 3), out=out, keepdims=True),
    onnx=lambda g, x: g.node("GlobalAveragePool", x),
)
timing(
    "global_max_pool(x)",
    _image,
    small=4,
    large=224,
    numpy=lambda x, out: np.max(x, (2, 3), out=out, keepdims=True),
    onnx=lambda g, x: g.node("GlobalMaxPool", x),
)
timing(
    "global_lp_pool(x)",
    _image,
    small=4,
    large=224,
    numpy=lambda x: np.linalg.vector_norm(x, axis=(2, 3), keepdims=True),
    onnx=lambda g, x: g.node("GlobalLpPool", x),
)


def _pooled(side: int) -> dict[str, Any]:
    """The index of one cell in each square of four, counted over the whole tensor."""
    corners = np.arange(64 * 4 * side * side).reshape(1, 64, 2 * side, 2 * side)[..., ::2, ::2]
    down, across = uniform(0, 2, 2, *corners.shape, dtype="int64")
    return _image(side) | {"indices": corners + down * 2 * side + across, "size": [2 * side] * 2}


def _unpool(x: Array, indices: Array, size: list[int], out: Array) -> None:
    out.fill(0)
    out.reshape(-1)[indices] = x


timing(
    "max_unpool(x, indices, size, flat=True)",
    _pooled,
    small=4,
    large=56,
    numpy=_unpool,
    onnx=lambda g, x, indices, size: g.node(
        "MaxUnpool", x, indices, kernel_shape=[2, 2], strides=[2, 2]
    ),
)
