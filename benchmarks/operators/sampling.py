"""Random numbers. The streams differ, so the sides must agree only on the mean square."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks.model import Array
from benchmarks.operators.table import Graph, normal, timing, uniform

_random = np.random.default_rng(0)
_SEED = np.array(1)  # given at the call, or the numbers would be drawn at build time


def _mean_squares(ours: Sequence[Array], theirs: Sequence[Array]) -> Any:
    return [[np.square(side[0], dtype="float64").mean() for side in (ours, theirs)]]


def _sampling(text: str, operands: Any, large: int = 2**20, **peers: Any) -> None:
    timing(text, operands, small=1024, large=large, pairs=_mean_squares, tolerance=0.25, **peers)


def _count(n: int) -> dict[str, Any]:
    return {"n": n, "seed": _SEED}


def _dropout(x: Array, seed: Array, out: Array) -> None:
    np.multiply(x, _random.random(len(x), np.float32) >= 0.5, out=out)
    out *= 2


def _onnx_dropout(g: Graph, x: str, seed: str) -> Any:
    return g.node("Dropout", x, g.constant(np.float32(0.5)), g.constant(True))


for _text in ("random_uniform(n, seed=seed)", "fill(n, 'random_uniform', seed=seed)"):
    _sampling(
        _text,
        _count,
        numpy=lambda n, seed, out: _random.random(dtype=np.float32, out=out),
        onnx=lambda g, n, seed: g.node("RandomUniform", shape=[n]),
    )
_sampling(
    "random_normal(n, seed=seed)",
    _count,
    numpy=lambda n, seed, out: _random.standard_normal(dtype=np.float32, out=out),
    onnx=lambda g, n, seed: g.node("RandomNormal", shape=[n]),
)
_sampling(
    "bernoulli(p, seed=seed)",
    lambda n: {"p": uniform(0, 1, n), "seed": _SEED},
    numpy=lambda p, seed, out: np.less(_random.random(len(p), np.float32), p, out=out),
    onnx=lambda g, p, seed: g.node("Bernoulli", p, dtype=9),
)
_sampling(
    "dropout(x, training=True, seed=seed)",
    lambda n: {"x": uniform(1, 2, n), "seed": _SEED},
    numpy=_dropout,
    onnx=_onnx_dropout,
)
_sampling(
    "multinomial(logits, 100, seed=seed)",
    lambda classes: {"logits": normal(16, classes), "seed": _SEED},
    large=2**15,
    onnx=lambda g, logits, seed: g.node("Multinomial", logits, sample_size=100, dtype=7),
)
