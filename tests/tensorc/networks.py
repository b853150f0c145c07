"""Whole networks with random weights. Each function gives the inputs and the output."""

import numpy as np

from tensorc import ops, te


def weights(seed=0):
    """A function that makes a constant of any shape, scaled to keep activations near one."""
    random = np.random.default_rng(seed)

    def make(*shape, name, around=0.0):
        spread = np.float32(np.prod(shape[1:]) ** -0.5 if shape[1:] else 0.1)
        return te.constant(random.standard_normal(shape, "float32") * spread + around, name=name)

    return make


def resnet(blocks=(3, 4, 6, 3), width=64, size=224, batch=1):
    """ResNet-50, by default."""
    make = weights()

    def conv(x, channels, taps, stride=1):
        kernel = make(channels, x.shape[1], taps, taps, name="weight")
        y = ops.conv(x, kernel, stride=stride, padding=taps // 2)
        starts = {"gamma": 1, "beta": 0, "mean": 0, "variance": 1}
        return ops.batch_norm(y, *(make(channels, name=k, around=v) for k, v in starts.items()))

    image = te.placeholder((batch, 3, size, size), name="image")
    x = ops.max_pool(ops.relu(conv(image, width, 7, 2)), 3, stride=2, padding=1)
    for level, count in enumerate(blocks):
        inner = width << level
        for block in range(count):
            stride = 2 if level and not block else 1
            y = ops.relu(conv(ops.relu(conv(x, inner, 1)), inner, 3, stride))
            x = ops.relu(conv(y, 4 * inner, 1) + (x if block else conv(x, 4 * inner, 1, stride)))
    features = ops.flatten(ops.global_avg_pool(x))
    return [image], ops.dense(features, make(1000, features.shape[1], name="classifier"))


def transformer(layers=6, batch=1, length=128, width=384, heads=12):
    """An encoder of MiniLM's shape, by default."""
    make = weights()

    def dense(x, units):
        return ops.dense(x, make(units, x.shape[-1], name="weight"), make(units, name="bias"))

    def norm(x):
        return ops.layer_norm(x, make(width, name="gamma", around=1), make(width, name="beta"))

    def gelu(x):
        return x * 0.5 * (1 + ops.erf(x * 0.5**0.5))

    def split(x, order):
        return ops.transpose(ops.reshape(x, (batch, length, heads, width // heads)), order)

    x = tokens = te.placeholder((batch, length, width), name="tokens")
    for _ in range(layers):
        queries, values = (split(dense(x, width), (0, 2, 1, 3)) for _ in range(2))
        scores = queries @ split(dense(x, width), (0, 2, 3, 1)) * (width // heads) ** -0.5
        mixed = ops.transpose(ops.softmax(scores) @ values, (0, 2, 1, 3))
        x = norm(x + dense(ops.reshape(mixed, (batch, length, width)), width))
        x = norm(x + dense(gelu(dense(x, 4 * width)), width))
    return [tokens], x
