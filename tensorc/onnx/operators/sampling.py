"""Random operators. A kernel is a pure function, so every run of a model draws the same numbers."""

import secrets

import numpy as np

from te import ops
from te.tensor import Tensor
from tensorc.onnx.converters import Node, Results, converter


def _seed(node: Node) -> int:
    """The bits of the node's seed. Without one, each import makes up another."""
    seed = node.get("seed")
    if seed is None:
        return secrets.randbits(64)
    return seed if isinstance(seed, int) else int(np.float32(seed).view(np.uint32))


@converter("RandomUniform", "RandomUniformLike", "RandomNormal", "RandomNormalLike")
def _random(node: Node) -> Tensor:
    like = node.optional(0)
    shape = node.ints("shape") if like is None else like.shape
    dtype = node.dtype("dtype", None if like is None else like.dtype)
    if "Normal" in node.operator:
        return ops.random_normal(shape, node["mean"], node["scale"], seed=_seed(node), dtype=dtype)
    if node["low"] == node["high"]:
        return ops.full(shape, node["low"], dtype)
    return ops.random_uniform(shape, node["low"], node["high"], seed=_seed(node), dtype=dtype)


@converter("Bernoulli")
def _bernoulli(node: Node) -> Tensor:
    p = node.input(0)
    return ops.bernoulli(p, seed=_seed(node), dtype=node.dtype("dtype", p.dtype))


@converter("Multinomial")
def _multinomial(node: Node) -> Tensor:
    logits, count = node.input(0), node["sample_size"]
    return ops.multinomial(logits, count, seed=_seed(node), dtype=node.dtype("dtype"))


@converter("Dropout")
def _dropout(node: Node) -> Results:
    x, training = node.input(0), node.optional("training_mode")
    known = node.known("training_mode")
    if training is None or (known is not None and not known.any()):
        return x, ops.ones_like(x, "bool" if node.version >= 10 else None)
    ratio = node.optional("ratio")
    rate = ops.where(training, 0.5 if ratio is None else ratio, np.float32(0))
    dropped: Results = ops.dropout(x, rate, training=True, seed=_seed(node), return_mask=True)
    return dropped
