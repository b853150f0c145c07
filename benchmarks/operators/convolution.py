"""Convolutions, and images as patches."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.model import Array
from benchmarks.operators.table import Graph, Spelling, normal, timing

# An option of ours, and its attribute in ONNX with how often a spatial axis appears there.
_ATTRIBUTES = {"stride": ("strides", 1), "padding": ("pads", 2), "dilation": ("dilations", 1)}


def window_attributes(rank: int, options: dict[str, int]) -> dict[str, Any]:
    found = ((_ATTRIBUTES[key], value) for key, value in options.items() if key in _ATTRIBUTES)
    return {name: [value] * times * rank for (name, times), value in found}


def keywords(options: dict[str, int]) -> str:
    return "".join(f", {key}={value}" for key, value in options.items())


def channels_last(spelling: Spelling, rank: int = 2) -> Spelling:
    """The same call on `x` with its channels last. ONNX needs a transpose on each side."""
    channels_first: Callable[..., Any] = spelling.onnx

    def onnx(g: Graph, x: str, **others: str) -> Any:
        first = g.node("Transpose", x, perm=[0, rank + 1, *range(1, rank + 1)])
        y = channels_first(g, x=first, **others)
        return g.node("Transpose", y, perm=[0, *range(2, rank + 2), 1])

    text = f"{spelling.text[:-1]}, layout='N{'DHW'[-rank:]}C')"
    return replace(spelling, text=text, onnx=onnx, numpy=None)


def layer(name: str, rank: int, w: str = "w", **options: int) -> Spelling:
    """`conv` or `conv_transpose`, with a constant bias and constant weights named `w`."""

    def onnx(g: Graph, x: str, bias: str, **weights: str) -> Any:
        operator = "Conv" if name == "conv" else "ConvTranspose"
        attributes = window_attributes(rank, options)
        return g.node(operator, x, weights[w], bias, group=options.get("groups", 1), **attributes)

    return Spelling(f"{name}(x, {w}, bias{keywords(options)})", onnx=onnx, constants=(w, "bias"))


def _layer(name: str, weight: tuple[int, ...], large: int, **options: int) -> None:
    """`weight` is its shape, and `large` the side of the large image."""
    groups, rank = options.get("groups", 1), len(weight) - 2
    channels, outputs = weight[0], weight[1] * groups
    if name == "conv":
        channels, outputs = outputs, channels
    w = "w" + "x".join(map(str, weight))
    timing(
        layer(name, rank, w, **options),
        lambda n: {
            "x": normal(1, channels, *[n] * rank),
            w: normal(*weight),
            "bias": normal(outputs),
        },
        small=4,
        large=large,
    )


_layer("conv", (64, 64, 3, 3), 56, padding=1)
_layer("conv", (64, 4, 3, 3), 56, padding=1, groups=16)
_layer("conv", (96, 1, 3, 3), 112, padding=1, groups=96)
_layer("conv", (128, 128, 5), 1024, padding=4, dilation=2)
_layer("conv", (32, 16, 3, 3, 3), 16, padding=1)
_layer("conv_transpose", (128, 64, 2, 2), 56, stride=2)
_layer("conv_transpose", (128, 64, 3, 3), 32, stride=2, padding=1)
_layer("conv_transpose", (128, 64, 4, 4), 32, stride=2, padding=1)
_layer("conv_transpose", (64, 3, 4, 4), 128, stride=2, padding=1)
_layer("conv_transpose", (64, 64, 3, 3), 56, padding=1)
_layer("conv_transpose", (32, 1, 4, 4), 64, stride=2, padding=1, groups=32)
_layer("conv_transpose", (128, 64, 16), 512, stride=8, padding=4)
timing(
    "conv(x, w, stride=2, padding=1, layout='NHWC', weight_layout='HWIO')",
    lambda n: {"x": normal(1, n, n, 64), "w": normal(3, 3, 64, 128)},
    small=4,
    large=56,
    constants=("w",),
    onnx=lambda g, x, w: g.node(
        "Transpose",
        g.node(
            "Conv",
            g.node("Transpose", x, perm=[0, 3, 1, 2]),
            g.node("Transpose", w, perm=[3, 2, 0, 1]),
            strides=[2, 2],
            pads=[1] * 4,
        ),
        perm=[0, 2, 3, 1],
    ),
)


def _im2col(x: Array, out: Array) -> None:
    patches = sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), (2, 3))
    np.copyto(out.reshape(*x.shape[:2], 3, 3, *x.shape[2:]), patches.transpose(0, 1, 4, 5, 2, 3))


def _im2col_channels_last(x: Array, out: Array) -> None:
    patches = sliding_window_view(x, (3, 3), (1, 2))[:, ::2, ::2]
    np.copyto(out.reshape(*out.shape[:3], 3, 3, -1), patches.transpose(0, 1, 2, 4, 5, 3))


def _col2im(stride: int) -> None:
    timing(
        f"col2im(x, (n, n), 3, stride={stride}, padding=1)",
        lambda n: {"x": normal(1, 32 * 9, (n // stride) ** 2), "n": n},
        small=4,
        large=64 * stride,
        onnx=lambda g, x, n: g.node(
            "Col2Im", x, g.constant([n, n]), g.constant([3, 3]), strides=[stride] * 2, pads=[1] * 4
        ),
    )


timing(
    "im2col(x, 3, padding=1)",
    lambda n: {"x": normal(1, 32, n, n)},
    small=4,
    large=64,
    numpy=_im2col,
)
timing(
    "im2col(x, 3, stride=2, layout='NHWC')",
    lambda n: {"x": normal(1, n, n, 32)},
    small=4,
    large=128,
    numpy=_im2col_channels_last,
)
_col2im(1)
_col2im(2)
