"""Running totals, selection, sorting and segments."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.model import Array
from benchmarks.operators.table import Spelling, normal, timing, uniform


def _matrix(shape: tuple[int, ...]) -> dict[str, Array]:
    return {"x": normal(*shape)}


def cumsum(axis: int) -> Spelling:
    return Spelling(
        f"cumsum(x, {axis})",
        numpy=lambda x, out: np.cumsum(x, axis, out=out),
        onnx=lambda g, x: g.node("CumSum", x, g.constant(axis)),
    )


timing(replace(cumsum(0), text="cumsum(x)"), _matrix, (256,), (2**20,))
timing(cumsum(0), _matrix, (16, 16), (1024, 1024))
timing(cumsum(1), _matrix, (16, 16), (1000, 1000))
timing(
    "cumprod(x, 1)",
    lambda n: {"x": uniform(0.99, 1.01, n, n)},
    small=16,
    large=1024,
    numpy=lambda x, out: np.cumprod(x, 1, out=out),
)
timing(
    "logcumsumexp(x, 1)",
    _matrix,
    small=(16, 16),
    large=(512, 512),
    numpy=lambda x, out: np.logaddexp.accumulate(x, 1, out=out),
)


def _counted(axis: int) -> Any:
    """Compares the part of our first result that the last one counts."""

    def pairs(ours: Sequence[Array], theirs: Sequence[Array]) -> Any:
        return [(ours[0].take(range(ours[-1]), axis), theirs[0])]

    return pairs


for _text, _axis, _large in (("", None, (2**20,)), (", 0", 0, (2**15, 64))):
    timing(
        f"compress(condition, x{_text})",
        lambda shape: {"condition": normal(shape[0]) > 0, "x": normal(*shape)},
        small=(16, *_large[1:]),
        large=_large,
        numpy=lambda condition, x, axis=_axis: np.compress(condition, x, axis),
        onnx=lambda g, condition, x: g.node("Compress", x, condition, axis=0),
        pairs=_counted(0),
    )
timing(
    "nonzero(x)",
    lambda n: {"x": normal(n, n) > 0},
    small=16,
    large=1024,
    numpy=lambda x: np.array(np.nonzero(x)),
    onnx=lambda g, x: g.node("NonZero", x),
    pairs=_counted(1),
)
timing(
    "unique(x)[::4]",
    lambda n: {"x": uniform(0, n // 4, n, dtype="int64")},
    small=256,
    large=2**17,
    numpy=lambda x: np.unique(x),
    onnx=lambda g, x: g.node("Unique", x),
    pairs=_counted(0),
)


def _sorts(name: str, small: tuple[int, ...], large: tuple[int, ...]) -> None:
    def distinct(shape: tuple[int, ...]) -> dict[str, Array]:
        """NumPy's quickest argsort is not stable."""
        count = math.prod(shape)
        values = np.random.default_rng(0).permutation(np.unique(normal(2 * count)))
        return {name: values[:count].reshape(shape)}

    def time(operator: Callable[..., Any]) -> None:
        text = f"{operator.__name__}({name})"
        timing(text, distinct, small=small, large=large, numpy=lambda **x: operator(x[name]))

    time(np.sort)
    time(np.argsort)


_sorts("vector", (256,), (2**19,))
_sorts("rows", (16, 100), (500, 1000))
_sorts("short_rows", (16, 16), (2**14, 30))


def top_k(k: int) -> Spelling:
    def numpy(x: Array) -> tuple[Array, Array]:
        places = np.argpartition(x, -k)[..., -k:]
        places = np.take_along_axis(places, np.argsort(-np.take_along_axis(x, places, -1)), -1)
        return np.take_along_axis(x, places, -1), places

    return Spelling(
        f"top_k(x, {k})",
        numpy=numpy,
        onnx=lambda g, x: g.node("TopK", x, g.constant([k]), outputs=2),
        pairs=lambda ours, theirs: [(ours[0], theirs[0])],
    )


timing(top_k(2), _matrix, (16, 8), (2**14, 64))
timing(top_k(5), _matrix, (1, 1000), (1000, 1000))
timing(top_k(50), _matrix, (1, 1000), (32, 50_000))
timing(top_k(1000), _matrix, (2000,), (200_000,))


def _segments(kind: str, ufunc: np.ufunc) -> None:
    def operands(shape: tuple[int, int]) -> dict[str, Any]:
        return {"x": uniform(0.9, 1.1, *shape), "ids": np.argsort(normal(shape[0])) % 100}

    def numpy(x: Array, ids: Array, out: Array) -> None:
        order = np.argsort(ids)
        counts = np.bincount(ids)
        ufunc.reduceat(x[order], counts.cumsum() - counts, out=out)
        if kind == "mean":
            out /= counts[:, None]

    timing(
        f"segment_{kind}(x, ids, 100)",
        operands,
        small=(100, 8),
        large=(2**14, 128),
        numpy=numpy,
    )


_segments("sum", np.add)
_segments("mean", np.add)
_segments("prod", np.multiply)
_segments("max", np.maximum)
_segments("min", np.minimum)
timing(
    "segment_sum(weights, ids, 1000)",
    lambda n: {"weights": normal(n), "ids": np.arange(n)[np.argsort(normal(n))] % 1000},
    small=1000,
    large=2**20,
    numpy=lambda weights, ids: np.bincount(ids, weights),
)
