"""Reductions along rows, down columns, and of everything."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.model import Array
from benchmarks.operators.table import Graph, Spelling, normal, timing, uniform

# Each operator's name in NumPy and in ONNX.
_PEERS: dict[str, tuple[Callable[..., Any] | None, str | None]] = {
    "sum": (np.sum, "ReduceSum"),
    "prod": (np.prod, "ReduceProd"),
    "mean": (np.mean, "ReduceMean"),
    "var": (np.var, None),
    "std": (np.std, None),
    "max": (np.max, "ReduceMax"),
    "min": (np.min, "ReduceMin"),
    "argmax": (np.argmax, "ArgMax"),
    "argmin": (np.argmin, "ArgMin"),
    "all": (np.all, "ReduceMin"),
    "any": (np.any, "ReduceMax"),
    "logsumexp": (None, "ReduceLogSumExp"),
    "vector_norm": (np.linalg.vector_norm, "ReduceL2"),
}


def along(name: str, axis: int | tuple[int, ...] | None) -> Spelling:
    numpy, operator = _PEERS[name]

    def in_onnx(graph: Graph, x: str) -> Any:
        assert operator is not None
        if operator.startswith("Arg"):
            flat = graph.node("Reshape", x, graph.constant([-1])) if axis is None else x
            return graph.node(operator, flat, axis=axis or 0, keepdims=0)
        axes = [] if axis is None else [graph.constant(np.atleast_1d(axis))]
        return graph.node(operator, x, *axes, keepdims=0)

    in_numpy = numpy and (lambda x: numpy(x, axis=axis))
    return Spelling(f"{name}(x, {axis})", in_numpy, in_onnx if operator else None)


def reduction(
    name: str,
    data: Callable[..., Array] = normal,
    axes: tuple[int | None, ...] = (1, 0),
    large: int = 2000,
) -> None:
    for axis in axes:
        timing(along(name, axis), lambda n: {"x": data(n, n)}, small=16, large=large)


reduction("sum", partial(uniform, 0, 1), (1, 0, None))
reduction("prod", partial(uniform, 0.99, 1.01))
reduction("mean")
reduction("var")
reduction("std", axes=(1,))
reduction("max", axes=(1, 0, None))
reduction("min", axes=(1,))
reduction("argmax", axes=(1, 0, None))
reduction("argmin", axes=(1,))
# No element decides these early, so every side reads them all.
reduction("all", lambda *shape: np.ones(shape, bool), large=4000)
reduction("any", lambda *shape: np.zeros(shape, bool), (1, None), large=4000)
reduction("logsumexp", large=1000)
reduction("vector_norm")
timing(
    "argmax(x, 1, ties='last')",
    lambda n: {"x": normal(n, n)},
    small=16,
    large=2000,
    onnx=lambda g, x: g.node("ArgMax", x, axis=1, keepdims=0, select_last_index=1),
)
timing(
    "sum_to_shape(x, (64, 1))",
    lambda n: {"x": normal(n, 64, n)},
    small=4,
    large=256,
    numpy=lambda x: x.sum((0, 2))[:, None],
    onnx=lambda g, x: g.node(
        "Reshape", g.node("ReduceSum", x, g.constant([0, 2])), g.constant([64, 1])
    ),
)
