"""Folding a batch normalization into the weights of the layer before it."""

from dataclasses import replace

import numpy as np

from te.declare import constant
from te.dtypes import FLOAT32, FLOAT64
from tensorc.onnx.converters import Node

_LAYERS = ("Conv", "ConvTranspose", "Gemm")


def with_norm(layer: Node, norm: Node) -> Node | None:
    """The layer with weights that give what `norm` gives, if those are known and as accurate."""
    x = norm.input(0)
    is_inference = len(norm.outputs) == 1 and not norm.get("training_mode")
    if layer.operator not in _LAYERS or not is_inference or x.dtype not in (FLOAT32, FLOAT64):
        return None
    weight, bias = layer.known(1), layer.known(2) if layer.has(2) else np.zeros(())
    parts = [part for position in range(1, 5) if (part := norm.known(position)) is not None]
    if weight is None or bias is None or [part.shape for part in parts] != [x.shape[1:2]] * 4:
        return None
    gamma, beta, mean, variance = (part.astype(FLOAT64) for part in parts)
    with np.errstate(all="ignore"):
        scale = gamma / np.sqrt(variance + norm["epsilon"])
        shift = (bias * layer.get("beta", 1.0) - mean) * scale + beta
        if layer.operator == "ConvTranspose":  # its weight is (channels, filters / groups, ...)
            scale = np.repeat(scale.reshape(layer["group"], -1), len(weight) // layer["group"], 0)
        elif layer.operator == "Gemm" and not layer["transB"]:
            scale = scale[None]
        scaled = weight * scale.astype(x.dtype).reshape(scale.shape + (1,) * (x.ndim - scale.ndim))
    if not (np.isfinite(scaled).all() and np.isfinite(shift).all()):
        return None
    name = layer.input(1).name
    slots = [layer.input(0), constant(scaled, name=name), constant(shift, x.dtype, f"{name}_bias")]
    attributes = {**layer.attributes, "beta": 1.0} if layer.has("beta") else layer.attributes
    return replace(layer, slots=slots, attributes=attributes)
