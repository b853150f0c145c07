"""Gathers and scatters."""

from typing import Any

import numpy as np

from benchmarks.operators.table import normal, timing, uniform


def ids(count: int, *shape: int) -> Any:
    return uniform(0, count, *shape, dtype="int64")


for axis in (0, 1):
    timing(
        f"take(x, i, {axis})",
        lambda n: {"x": normal(n, n), "i": ids(n, n)},
        small=16,
        large=1536,
        numpy=lambda x, i, axis=axis: np.take(x, i, axis),
        onnx=lambda g, x, i, axis=axis: g.node("Gather", x, i, axis=axis),
    )
timing(
    "take_along_axis(x, i)",
    lambda n: {"x": normal(n, n), "i": ids(n, n, n)},
    small=16,
    large=1024,
    numpy=lambda x, i: np.take_along_axis(x, i, -1),
    onnx=lambda g, x, i: g.node("GatherElements", x, i, axis=-1),
)
timing(
    "gather_nd(x, i)",
    lambda n: {"x": normal(n, n, 64), "i": ids(n, n * n, 2)},
    small=4,
    large=192,
    numpy=lambda x, i: x[i[:, 0], i[:, 1]],
    onnx=lambda g, x, i: g.node("GatherND", x, i),
)


def _one_hot(i: Any, n: int, out: Any) -> None:
    out.fill(0)
    out[np.arange(n), i] = 1


timing(
    "one_hot(i, n)",
    lambda n: {"i": ids(n, n), "n": n},
    small=16,
    large=1536,
    numpy=_one_hot,
    onnx=lambda g, i, n: g.node(
        "OneHot", i, g.constant(np.int64(n)), g.constant(np.float32([0, 1]))
    ),
)
