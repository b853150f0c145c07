"""Reductions along rows, down columns, and of everything."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.model import Array
from benchmarks.operators.table import Graph, normal, timing, uniform


def reduction(
    name: str,
    numpy: Callable[..., Any] | None,
    operator: str | None,
    data: Callable[..., Array] = normal,
    axes: tuple[int | None, ...] = (1, 0),
    large: int = 2000,
) -> None:
    def in_onnx(axis: int | None, graph: Graph, x: str) -> Any:
        assert operator is not None
        if operator.startswith("Arg"):
            flat = graph.node("Reshape", x, graph.constant([-1])) if axis is None else x
            return graph.node(operator, flat, axis=axis or 0, keepdims=0)
        return graph.node(
            operator, x, *[] if axis is None else [graph.constant([axis])], keepdims=0
        )

    for axis in axes:
        timing(
            f"{name}(x, {axis})",
            lambda n: {"x": data(n, n)},
            small=16,
            large=large,
            numpy=numpy and (lambda x, axis=axis: numpy(x, axis=axis)),
            onnx=partial(in_onnx, axis) if operator else None,
        )


reduction("sum", np.sum, "ReduceSum", partial(uniform, 0, 1), (1, 0, None))
reduction("prod", np.prod, "ReduceProd", partial(uniform, 0.99, 1.01))
reduction("mean", np.mean, "ReduceMean")
reduction("var", np.var, None)
reduction("std", np.std, None, axes=(1,))
reduction("max", np.max, "ReduceMax", axes=(1, 0, None))
reduction("min", np.min, "ReduceMin", axes=(1,))
reduction("argmax", np.argmax, "ArgMax", axes=(1, 0, None))
reduction("argmin", np.argmin, "ArgMin", axes=(1,))
# No element decides these early, so every side reads them all.
reduction("all", np.all, "ReduceMin", lambda *shape: np.ones(shape, bool), large=4000)
reduction("any", np.any, "ReduceMax", lambda *shape: np.zeros(shape, bool), (1, None), large=4000)
reduction("logsumexp", None, "ReduceLogSumExp", large=1000)
reduction("vector_norm", np.linalg.vector_norm, "ReduceL2")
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
