"""Sequences, streams and recurrent layers."""

from typing import Any

import numpy as np

from benchmarks.model import Array
from benchmarks.operators.table import Graph, normal, timing, uniform


def _batch(n: int) -> dict[str, Array]:
    return {"x": normal(n, n, 128), "lengths": uniform(1, n, n, dtype="int64")}


def _reversed(x: Array, lengths: Array, out: Array) -> None:
    for b, n in enumerate(lengths):
        out[b, :n], out[b, n:] = x[b, n - 1 :: -1], x[b, n:]


timing(
    "reverse_sequence(x, lengths)",
    _batch,
    small=4,
    large=128,
    numpy=_reversed,
    onnx=lambda g, x, lengths: g.node("ReverseSequence", x, lengths, batch_axis=0, time_axis=1),
)
timing(
    "sequence_mask(x, lengths)",
    _batch,
    small=4,
    large=128,
    numpy=lambda x, lengths: np.where((np.arange(len(x))[:, None] < lengths)[..., None], x, 0),
)


def _memory(frame: Array, past: Array, future: Array, history: Array, counter: Array) -> Any:
    h = np.concatenate([history[1:], frame])
    y = h[19] + np.einsum("id,id->d", past, h[19::-1]) + np.einsum("id,id->d", future, h[20:])
    return y[None], h, counter + 1


timing(
    "fsmn(frame, past, future, history, counter)",
    lambda width: {
        "frame": normal(1, width),
        "past": normal(20, width),
        "future": normal(10, width),
        "history": normal(30, width),
        "counter": np.zeros(1, "int32"),
    },
    small=128,
    large=2**15,
    numpy=_memory,
)


def _stream(width: int, *tail: int) -> dict[str, Array]:
    return {
        "x": normal(1, width // 8, width),
        "weight": normal(width, width, *tail),
        "bias": normal(width),
        "cache": normal(width, width),
    }


def _cached(x: Array, weight: Array, bias: Array, cache: Array) -> tuple[Array, Array]:
    new = np.concatenate([cache[x.shape[1] :], x[0] @ weight.reshape(len(bias), -1).T + bias])
    shown = new.T if weight.ndim == 3 else new.reshape(len(new), 8, -1).swapaxes(0, 1)
    return shown[None].copy(), new


_CACHE: dict[str, Any] = {
    "small": 32,
    "large": 512,
    "numpy": _cached,
    "constants": ("weight", "bias"),
}
timing("cache_matmul(x, weight, bias, cache, heads=8)", _stream, **_CACHE)
timing("cache_conv1d(x, weight, bias, cache)", lambda width: _stream(width, 1), **_CACHE)


def _layer(name: str, gates: int, operand: str, batch: int, steps: int) -> None:
    def operands(width: int) -> dict[str, Array]:
        w, r = normal(2, 1, gates * width, width) / np.float32(width) ** 0.5
        return {
            operand: normal(steps, batch, width),
            "w": w,
            "r": r,
            "b": normal(1, 2 * gates * width),
        }

    def onnx(g: Graph, **given: str) -> Any:
        width = g.initializers[1].dims[2]
        return g.node(
            name.upper(), *given.values(), outputs=3 if gates == 4 else 2, hidden_size=width
        )

    timing(
        f"{name}({operand}, w, r, b)",
        operands,
        small=8,
        large=256,
        onnx=onnx,
        constants=("w", "r", "b"),
    )


for _name, _gates in (("rnn", 1), ("gru", 3), ("lstm", 4)):
    _layer(_name, _gates, "sequence", 1, 100)
    _layer(_name, _gates, "batch", 16, 25)
