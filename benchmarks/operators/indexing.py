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
        "OneHot", i, g.constant(np.int64(n)), g.constant(np.array([0, 1], np.float32))
    ),
)


def _assigned(x: Any, key: Any, values: Any, out: Any) -> None:
    np.copyto(out, x)
    out[key] = values


def _rows(n: int) -> dict[str, Any]:
    return {"x": normal(n, n), "i": order(n)[: n // 2, None].copy(), "u": normal(n // 2, n)}


def _cells(n: int) -> dict[str, Any]:
    return {"x": normal(n, n), "i": ids(n, n, n // 2), "u": normal(n, n // 2)}


def order(n: int) -> Any:
    return np.argsort(normal(n))


timing(
    "scatter_nd(x, i, u)",
    _rows,
    small=16,
    large=1536,
    numpy=lambda x, i, u, out: _assigned(x, i[:, 0], u, out),
    onnx=lambda g, x, i, u: g.node("ScatterND", x, i, u),
)
timing(
    "scatter_nd(x, i, u, reduction='add')",
    _rows,
    small=16,
    large=1536,
    onnx=lambda g, x, i, u: g.node("ScatterND", x, i, u, reduction="add"),
)
timing(
    "put_along_axis(x, i, u)",
    _cells,
    small=16,
    large=1024,
    numpy=lambda x, i, u, out: _assigned(x, (np.arange(len(x))[:, None], i), u, out),
    onnx=lambda g, x, i, u: g.node("ScatterElements", x, i, u, axis=1),
)
timing(
    "put_along_axis(x, i, u, 0, reduction='add', broadcast=False)",
    _cells,
    small=16,
    large=1024,
    onnx=lambda g, x, i, u: g.node("ScatterElements", x, i, u, reduction="add"),
)
timing(
    "invert_permutation(x)",
    lambda n: {"x": order(n)},
    small=256,
    large=2**18,
    numpy=lambda x, out: out.put(x, np.arange(len(x))),
)


def _update_slice(x: Any, u: Any, starts: Any, out: Any) -> None:
    np.copyto(out, x)
    for entry, start in enumerate(starts):
        out[entry, :, start : start + u.shape[2]] = u[entry]


timing(
    "update_slice(x, u, starts)",
    lambda n: {"x": normal(4, 8, n, 64), "u": normal(4, 8, 2, 64), "starts": ids(n - 2, 4)},
    small=4,
    large=1024,
    numpy=_update_slice,
)


def _dims_expand(base: Any, values: Any, axes: Any, out: Any) -> None:
    _assigned(base, axes, np.where(values < 0, base[axes] + values, values), out)


timing(
    "dims_expand(base, values, axes)",
    lambda n: {"base": ids(99, n), "values": ids(9, n // 2) - 4, "axes": order(n)[: n // 2]},
    small=4,
    large=8,
    numpy=_dims_expand,
)
