"""The right answers: ONNX operators in float64 NumPy, as far as the cases use them.

The peers run the same graphs and are checked too, so a mistake here would not go unseen.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.model import Array, Case

Ints = Sequence[int]


def evaluate(case: Case, operands: Sequence[Array]) -> Array:
    graph = _Evaluator()
    return np.asarray(case.onnx(graph, *map(graph.constant, operands)))


class _Evaluator:
    """A graph whose nodes are computed as they are added."""

    def constant(self, array: Array) -> Array:
        return array.astype(np.float64) if array.dtype.kind == "f" else array

    def node(self, operator: str, *inputs: Array, **attributes: Any) -> Any:
        return _OPERATORS[operator](*inputs, **attributes)


def _windows(
    x: Array,
    fill: float,
    kernel_shape: Ints,
    strides: Ints = (1, 1),
    pads: Ints = (0, 0, 0, 0),
    dilations: Ints = (1, 1),
) -> Array:
    """An image's windows, indexed by batch, channel, row, column, window row and window column."""
    top, left, bottom, right = pads
    padded = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)], constant_values=fill)
    span = [(size - 1) * step + 1 for size, step in zip(kernel_shape, dilations, strict=True)]
    windows: Array = sliding_window_view(padded, (1, 1, *span))[:, :, :, :, 0, 0]
    return windows[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]


def _conv(x: Array, w: Array, bias: Array | None = None, group: int = 1, **window: Ints) -> Array:
    windows = _windows(x, 0, w.shape[2:], **window)
    parts = zip(np.split(windows, group, axis=1), np.split(w, group), strict=True)
    y = np.concatenate([np.tensordot(a, b, ([1, 4, 5], [1, 2, 3])) for a, b in parts], axis=-1)
    return np.moveaxis(y if bias is None else y + bias, -1, 1)


def _softmax(x: Array) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _layer_norm(x: Array, gamma: Array, beta: Array, epsilon: float = 1e-5) -> Any:
    deviation = np.sqrt(x.var(-1, keepdims=True) + epsilon)
    return (x - x.mean(-1, keepdims=True)) / deviation * gamma + beta


def _batch_norm(x: Array, *per_channel: Array, epsilon: float = 1e-5) -> Any:
    gamma, beta, mean, variance = (values[:, None, None] for values in per_channel)
    return (x - mean) / np.sqrt(variance + epsilon) * gamma + beta


_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "AveragePool": lambda x, **window: _windows(x, 0, **window).mean((-2, -1)),
    "BatchNormalization": _batch_norm,
    "Conv": _conv,
    "Flatten": lambda x: x.reshape(len(x), -1),
    "GlobalAveragePool": lambda x: x.mean((-2, -1), keepdims=True),
    "LayerNormalization": _layer_norm,
    "MatMul": np.matmul,
    "MaxPool": lambda x, **window: _windows(x, -np.inf, **window).max((-2, -1)),
    "Mul": np.multiply,
    "ReduceSum": lambda x, axes, keepdims: x.sum(tuple(axes), keepdims=bool(keepdims)),
    "Relu": lambda x: np.maximum(x, 0),
    "Softmax": _softmax,
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Transpose": np.transpose,
}
