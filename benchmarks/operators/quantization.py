"""Quantization, and products of 8-bit integers."""

from typing import Any

import numpy as np

from benchmarks.model import Array
from benchmarks.operators.table import Graph, normal, timing, uniform

_SCALE, _ZERO = np.float32(0.03125), np.uint8(120)
_SATURATES = "the peers' sums of 8-bit products can saturate"
_ONE_STEP = 1.01 / 255  # as a tolerance: the peer may round a near tie the other way


def _bytes(*shape: int) -> Array:
    return uniform(0, 256, *shape, dtype="uint8")


def _weights(*shape: int) -> Array:
    """Of 7 bits, since ONNX Runtime's sums saturate on AVX2 with more."""
    return uniform(-64, 64, *shape, dtype="int8")


def _quantize(x: Array, scale: Any = _SCALE, zero: Any = _ZERO) -> Array:
    return np.asarray(np.clip(np.rint(x / scale) + zero, 0, 255), "uint8")


def _dequantize(q: Array) -> Array:
    real: Array = (q.astype("float32") - _ZERO) * _SCALE
    return real


def _constants(g: Graph, *values: Any) -> list[str]:
    return [g.constant(value) for value in values]


timing(
    "quantize(x, 0.03125, 120)",
    lambda n: {"x": normal(n)},
    small=1024,
    large=1 << 22,
    numpy=_quantize,
    onnx=lambda g, x: g.node("QuantizeLinear", x, *_constants(g, _SCALE, _ZERO)),
)
timing(
    "quantize(x, scale, axis=1, block_size=32, dtype='int8')",
    lambda n: {"x": normal(n, 1024), "scale": uniform(0.02, 0.04, n, 32)},
    small=1,
    large=2048,
    onnx=lambda g, x, scale: g.node(
        "QuantizeLinear", x, scale, axis=1, block_size=32, output_dtype=3
    ),
    opset=21,
)
timing(
    "dequantize(q, 0.03125, 120)",
    lambda n: {"q": _bytes(n)},
    small=1024,
    large=1 << 22,
    numpy=_dequantize,
    onnx=lambda g, q: g.node("DequantizeLinear", q, *_constants(g, _SCALE, _ZERO)),
)


def _q4_0(count: int) -> dict[str, Any]:
    scales = normal(count, 1, dtype="float16").view("uint8")
    return {"data": np.hstack([scales, _bytes(count, 16)]).ravel(), "shape": (count, 32)}


def _decode_q4_0(data: Array, shape: tuple[int, int]) -> Any:
    blocks = data.reshape(shape[0], 18)
    q = np.hstack([blocks[:, 2:] & 15, blocks[:, 2:] >> 4]).view("int8") - 8
    return q * blocks[:, :2].view("float16").astype("float32")


timing("dequantize_gguf(data, 'q4_0', shape)", _q4_0, small=32, large=1 << 16, numpy=_decode_q4_0)
timing(
    "requantize(q, 0.03125, 120, 0.0625, 7)",
    lambda n: {"q": _bytes(n)},
    small=1024,
    large=1 << 22,
    numpy=lambda q: _quantize(_dequantize(q), 2 * _SCALE, 7),
    onnx=lambda g, q: g.node(
        "QuantizeLinear",
        g.node("DequantizeLinear", q, *_constants(g, _SCALE, _ZERO)),
        *_constants(g, 2 * _SCALE, np.uint8(7)),
    ),
)
timing(
    "dynamic_quantize(x)",
    lambda n: {"x": normal(n)},
    small=1024,
    large=1 << 22,
    onnx=lambda g, x: g.node("DynamicQuantizeLinear", x, outputs=3),
    tolerance=_ONE_STEP,
)
timing(
    "fake_quant(x, -4, 3.96875)",
    lambda n: {"x": normal(n)},
    small=1024,
    large=1 << 20,
    numpy=lambda x: np.floor(np.clip(x, -4, 3.96875) / _SCALE + 0.5) * _SCALE,
    tolerance=2 * _ONE_STEP,
)
timing(
    "quantized_matmul(a, b, zero_points=(120, 0))",
    lambda n: {"a": _bytes(n, n), "b": _weights(n, n)},
    small=32,
    large=768,
    onnx=lambda g, a, b: g.node("MatMulInteger", a, b, g.constant(_ZERO)),
    tolerance=0,
    note=_SATURATES,
)


def _layer(g: Graph, operator: str, x: str, w: str, **attributes: Any) -> Any:
    of_x, of_y = _constants(g, _SCALE, _ZERO), _constants(g, np.float32(4), _ZERO)
    return g.node(operator, x, *of_x, w, *_constants(g, _SCALE, np.int8(0)), *of_y, **attributes)


_OPTIONS = "zero_points=(120, 0), scales=(0.03125, 0.03125), output=(4, 120)"


def _dense(name: str, rows: int, inputs: int, outputs: int) -> None:
    timing(
        f"quantized_dense({name}, w, {_OPTIONS})",
        lambda size: {name: _bytes(*size[:2]), "w": _weights(size[2], size[1])},
        small=(min(rows, 8), 64, 64),
        large=(rows, inputs, outputs),
        onnx=lambda g, w, **x: _layer(g, "QLinearMatMul", x[name], g.node("Transpose", w)),
        constants=["w"],
        tolerance=_ONE_STEP,
        note=_SATURATES,
    )


def _conv(shape: tuple[int, ...], groups: int = 1) -> None:
    w, padding = "w" + "x".join(map(str, shape)), shape[-1] // 2
    timing(
        f"quantized_conv(x, {w}, padding={padding}, groups={groups}, {_OPTIONS})",
        lambda n: {"x": _bytes(1, shape[1] * groups, n, n), w: _weights(*shape)},
        small=7,
        large=56,
        onnx=lambda g, x, **named: _layer(
            g, "QLinearConv", x, named[w], pads=[padding] * 4, group=groups
        ),
        constants=[w],
        tolerance=_ONE_STEP,
        note=_SATURATES,
    )


_dense("x", 256, 768, 3072)
_dense("row", 1, 4096, 4096)
_conv((64, 64, 3, 3))
_conv((256, 64, 1, 1))
_conv((128, 1, 3, 3), groups=128)
