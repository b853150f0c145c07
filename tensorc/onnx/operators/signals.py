"""Fourier transforms and mel filters. The windows are left to their function bodies."""

import numpy as np

import te
from te.ops import expand_dims, signals, squeeze
from te.ops.common import check_axis
from te.tensor import Tensor
from tensorc.onnx.converters import Node, converter
from tensorc.onnx.errors import ModelError


@converter("DFT")
def _dft(node: Node) -> Tensor:
    x, n = node.input(0), node.number(1) if node.has(1) else None
    axis = check_axis("DFT", node.number("axis", -2), x.ndim)
    if not node["onesided"]:
        return (signals.ifft if node["inverse"] else signals.fft)(x, n, axis)
    if node["inverse"]:
        return expand_dims(signals.irfft(x, n, axis), -1)
    return signals.rfft(squeeze(x, -1), n, axis)


@converter("STFT")
def _stft(node: Node) -> Tensor:
    x, window = node.input(0), node.optional(2)
    if x.ndim == 2:  # PyTorch leaves out the last axis
        x = expand_dims(x, -1)
    if x.ndim != 3 or (node["onesided"] and x.shape[2] != 1):
        raise ModelError(f"{x!r} must be (batch, samples, 1), or may end in 2 if not onesided")
    length = node.number(3, x.shape[1] if window is None else window.shape[0])
    return signals.stft(x, length, node.number(1), window, onesided=bool(node["onesided"]))


@converter("MelWeightMatrix")
def _mel_weight_matrix(node: Node) -> Tensor:
    bands, length, rate, lowest, highest = map(node.number, range(5))
    if min(bands, length, lowest) < 0 or not lowest <= highest <= rate / 2 or rate == 0:
        raise ModelError(f"{bands} bands of {lowest} to {highest} Hz do not suit a rate of {rate}")
    mels = np.linspace(np.log1p(lowest / 700), np.log1p(highest / 700), bands + 2, endpoint=False)
    corners = te.constant((length + 1) * 700 * np.expm1(mels) // rate, "float32", "corners")

    def weight(frequency: te.Expr, band: te.Expr) -> te.Expr:
        low, peak, high = (corners[band + k] for k in range(3))
        rising, falling = (frequency - low) / (peak - low), (high - frequency) / (high - peak)
        slope = te.maximum(te.if_then_else(frequency < peak, rising, falling), 0)
        return te.if_then_else(frequency == peak, 1, slope)

    weights = te.compute((length // 2 + 1, bands), weight, "mel_weights")
    converted: Tensor = weights.astype(node.dtype("output_datatype"))
    return converted
