"""Matrix products, and the layers of a transformer."""

import numpy as np

from benchmarks.model import Array
from benchmarks.operators.table import normal, timing, uniform

timing(
    "matmul(a, b)",
    lambda n: {"a": normal(n, n), "b": normal(n, n)},
    small=16,
    large=512,
    numpy=lambda a, b, out: np.matmul(a, b, out=out),
    onnx=lambda g, a, b: g.node("MatMul", a, b),
)
timing(
    "dense(x, weight, bias)",
    lambda n: {"x": normal(n // 4, n), "weight": normal(n, n), "bias": normal(n)},
    small=16,
    large=768,
    constants=("weight", "bias"),
    numpy=lambda x, weight, bias: x @ weight.T + bias,
    onnx=lambda g, x, weight, bias: g.node("Gemm", x, weight, bias, transB=1),
)
timing(
    "tensordot(a, b, ((0, 2), (1, 0)))",
    lambda n: {"a": normal(16, n, 32), "b": normal(32, 16, n)},
    small=4,
    large=384,
    numpy=lambda a, b: np.tensordot(a, b, ((0, 2), (1, 0))),
    onnx=lambda g, a, b: g.node("Einsum", a, b, equation="aib,baj->ij"),
)
timing(
    "einsum('bqhd,bkhd->bhqk', a, b)",
    lambda n: {"a": normal(2, n, 8, 64), "b": normal(2, n, 8, 64)},
    small=4,
    large=256,
    numpy=lambda a, b: np.einsum("bqhd,bkhd->bhqk", a, b, optimize=True),
    onnx=lambda g, a, b: g.node("Einsum", a, b, equation="bqhd,bkhd->bhqk"),
)
timing(
    "einsum('ij,jk,kl->il', a, b, c)",
    lambda n: {"a": normal(n, n), "b": normal(n, n), "c": normal(n, n // 8)},
    small=16,
    large=768,
    numpy=lambda a, b, c: np.einsum("ij,jk,kl->il", a, b, c, optimize=True),
    onnx=lambda g, a, b, c: g.node("Einsum", a, b, c, equation="ij,jk,kl->il"),
)


def _grouped_matmul(x: Array, weights: Array, groups: Array, out: Array) -> None:
    for group, matrix in enumerate(weights):
        rows, picks = np.nonzero(groups == group)
        out[rows, picks] = x[rows] @ matrix


timing(
    "grouped_matmul(x, weights, groups)",
    lambda n: {
        "x": normal(n, n),
        "weights": normal(8, n, n),
        "groups": uniform(0, 8, n, 2, dtype="int64"),
    },
    small=16,
    large=384,
    constants=("weights",),
    numpy=_grouped_matmul,
)
timing(
    "attention(q, k, v)",
    lambda n: {name: normal(1, 8, n, 64) for name in "qkv"},
    small=8,
    large=384,
    onnx=lambda g, q, k, v: g.node("Attention", q, k, v),
    opset=23,
)
timing(
    "attention(q, k, v, causal=True)",
    lambda n: {"q": normal(1, 8, n, 64), "k": normal(1, 2, n, 64), "v": normal(1, 2, n, 64)},
    small=8,
    large=384,
    onnx=lambda g, q, k, v: g.node("Attention", q, k, v, is_causal=1),
    opset=23,
)
timing(
    "attention(one, k, v)",
    lambda n: {"one": normal(1, 32, 1, 64), "k": normal(1, 8, n, 64), "v": normal(1, 8, n, 64)},
    small=8,
    large=2048,
    onnx=lambda g, one, k, v: g.node("Attention", one, k, v),
    opset=23,
)


def _rotary_embedding(interleaved: bool) -> None:
    timing(
        f"rotary_embedding(x, cos, sin, interleaved={interleaved})",
        lambda n: {"x": normal(1, 16, n, 128), "cos": normal(1, n, 64), "sin": normal(1, n, 64)},
        small=4,
        large=1024,
        onnx=lambda g, x, cos, sin: g.node(
            "RotaryEmbedding", x, cos, sin, interleaved=int(interleaved)
        ),
        opset=23,
    )


_rotary_embedding(False)
_rotary_embedding(True)
