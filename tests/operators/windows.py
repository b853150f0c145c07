"""Oracles for sliding windows, as plain loops from the definitions. Images are channels first."""

import itertools
import math

import numpy as np


def each(value, rank):
    return list(value) if isinstance(value, tuple | list) else [value] * rank


def first(x):
    return np.moveaxis(x, -1, 1)


def last(x):
    return np.moveaxis(x, 1, -1)


def unpacked(x):
    return np.moveaxis(x, -1, 2).reshape(len(x), -1, *x.shape[2:-1])


def packed(x):
    return np.moveaxis(x.reshape(len(x), -1, 4, *x.shape[2:]), 2, -1)


def sides(padding, size, reach, stride):
    if not isinstance(padding, str):
        return each(padding, 2)
    total = max((math.ceil(size / stride) - 1) * stride + reach - size, 0)
    half = total // 2
    rules = {"valid": (0, 0), "same_lower": (total - half, half)}
    return rules.get(padding.lower(), (half, total - half))


def windows(shape, kernel, stride=1, padding=0, dilation=1, ceil_mode=False):
    """The output's extents, and each place's (tap, position) pairs and count with padding."""
    axes = []
    options = (each(option, len(shape)) for option in (kernel, stride, padding, dilation))
    for size, taps, step, pad, gap in zip(shape, *options, strict=True):
        reach = (taps - 1) * gap + 1
        before, after = sides(pad, size, reach, step)
        count = (math.ceil if ceil_mode else math.floor)((size + before + after - reach) / step) + 1
        starts = [place * step - before for place in range(count)]
        starts = [start for start in starts if start < size or not ceil_mode]
        axes.append(
            [[(t, s + t * gap) for t in range(taps) if s + t * gap < size + after] for s in starts]
        )
    found = {}
    for place in np.ndindex(*map(len, axes)):
        padded = [
            tuple(zip(*cell, strict=True))
            for cell in itertools.product(*(a[p] for a, p in zip(axes, place, strict=True)))
        ]
        cells = [
            (tap, at)
            for tap, at in padded
            if all(0 <= p < n for p, n in zip(at, shape, strict=True))
        ]
        found[place] = cells, len(padded)
    return tuple(map(len, axes)), found


def conv(x, weight, bias=None, groups=1, **options):
    counts, found = windows(x.shape[2:], weight.shape[2:], **options)
    y = np.zeros((len(x), len(weight), *counts), np.result_type(x, weight))
    inputs, outputs = weight.shape[1], len(weight) // groups
    for (place, (cells, _)), g in itertools.product(found.items(), range(groups)):
        channels, features = (
            slice(g * inputs, (g + 1) * inputs),
            slice(g * outputs, (g + 1) * outputs),
        )
        for tap, at in cells:
            y[:, features, *place] += x[:, channels, *at] @ weight[features, :, *tap].T
    return y if bias is None else y + bias.reshape(-1, *[1] * len(counts))


def conv_transpose(x, weight, bias=None, *, size, before=0, stride=1, dilation=1, groups=1):
    """Every input adds its product with every tap to an output of the spatial extents `size`."""
    before, stride, dilation = (np.array(each(v, len(size))) for v in (before, stride, dilation))
    inputs, outputs = len(weight) // groups, weight.shape[1]
    y = np.zeros((len(x), outputs * groups, *size), np.result_type(x, weight))
    for place, tap in itertools.product(np.ndindex(x.shape[2:]), np.ndindex(weight.shape[2:])):
        at = place * stride + tap * dilation - before
        for g in range(groups if ((at >= 0) & (at < size)).all() else 0):
            channels = slice(g * inputs, (g + 1) * inputs)
            y[:, g * outputs : (g + 1) * outputs, *at] += (
                x[:, channels, *place] @ weight[channels, :, *tap]
            )
    return y if bias is None else y + bias.reshape(-1, *[1] * len(size))


def pool(combine, x, kernel, dtype=None, **options):
    """`combine(values, positions, cells with the padding)` for each window; values run last."""
    counts, found = windows(x.shape[2:], kernel, **options)
    y = np.zeros((*x.shape[:2], *counts), dtype or x.dtype)
    for place, (cells, padded) in found.items():
        values = np.stack([x[..., *at] for _, at in cells], -1)
        y[..., *place] = combine(values, [at for _, at in cells], padded)
    return y


def im2col(x, kernel, order="CHW", **options):
    counts, found = windows(x.shape[2:], kernel, **options)
    kernel = each(kernel, len(counts))
    y = np.zeros((*x.shape[:2], *kernel, *counts), x.dtype)
    for place, (cells, _) in found.items():
        for tap, at in cells:
            y[..., *tap, *place] = x[..., *at]
    y = y if order == "CHW" else np.moveaxis(y, 1, 1 + len(kernel))
    return y.reshape(len(x), x.shape[1] * math.prod(kernel), *counts)


def col2im(columns, size, kernel, order="CHW", **options):
    """Adds each element to the pixel whose number `im2col` puts in its place; 0 is the padding."""
    shape = (len(columns), columns.shape[1] // math.prod(each(kernel, len(size))), *size)
    numbers = im2col(np.arange(1, math.prod(shape) + 1).reshape(shape), kernel, order, **options)
    y = np.zeros(math.prod(shape) + 1, columns.dtype)
    np.add.at(y, numbers.ravel(), columns.ravel())
    return y[1:].reshape(shape)
