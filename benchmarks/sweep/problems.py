"""Calls on arrays of given shapes. Most borrow their spellings from the table of operators."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.model import Array
from benchmarks.operators import convolution, images
from benchmarks.operators.table import Graph, Spelling, normal, spelled, uniform

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Problem:
    spelling: Spelling
    operands: Callable[[], Mapping[str, Any]]
    sizes: str  # as the report shows them
    free_axes: Sequence[int] = ()  # those of the first operand that may be sized at run time

    def __str__(self) -> str:
        return f"{self.spelling.text} {self.sizes}"


def values(dtype: str, *shape: int) -> Array:
    """Integers are small, so that no side's sums or products of two wrap or saturate."""
    is_float = np.dtype(dtype).kind == "f"
    return normal(*shape, dtype=dtype) if is_float else uniform(-11, 12, *shape, dtype=dtype)


def problem(
    spelling: Spelling | str,
    dtype: str = "float32",
    free_axes: Sequence[int] = (0,),
    **shapes: Shape,
) -> Problem:
    """`spelling` may be the text of a row in the table."""
    shown = ("x".join(map(str, shape)) for shape in shapes.values())
    return Problem(
        spelled(spelling) if isinstance(spelling, str) else spelling,
        lambda: {name: values(dtype, *shape) for name, shape in shapes.items()},
        " ".join([*dict.fromkeys(shown), *[dtype] * (dtype != "float32")]),
        free_axes,
    )


def matmul(
    m: int, k: int, n: int, dtype: str = "float32", batch: Shape = (), constant: bool = False
) -> Problem:
    spelling = replace(spelled("matmul(a, b)"), constants=("b",) * constant)
    free_axes = (0,) * bool(batch or constant or m != k)  # or the rows of `b` would match it
    product = problem(spelling, dtype, free_axes, a=(*batch, m, k), b=(*batch, k, n))
    return replace(product, sizes=product.sizes + " constant" * constant)


def then(spelling: Spelling, activation: str) -> Spelling:
    """A call, followed by an operator that ONNX names alike."""
    return replace(
        spelling,
        text=f"{activation}({spelling.text})",
        onnx=lambda g, **names: g.node(activation.title(), spelling.onnx(g, **names)),
        numpy=None,
    )


def dense_gelu(m: int, k: int, n: int, dtype: str = "float32") -> Problem:
    spelling = then(spelled("dense(x, weight, bias)"), "gelu")
    return problem(spelling, dtype, x=(m, k), weight=(n, k), bias=(n,))


def image_call(
    spelling: Spelling | str, batch: int, channels: int, sides: Shape, last: bool, **fields: Any
) -> Problem:
    """A call on images, which have their channels first or `last`."""
    spelling = spelled(spelling) if isinstance(spelling, str) else spelling
    if last:
        spelling = convolution.channels_last(spelling, len(sides))
    shape = (batch, *sides, channels) if last else (batch, channels, *sides)
    return problem(spelling, x=shape, **fields)


def conv(
    kernel: int,
    channels: int,
    filters: int,
    sides: Shape,
    batch: int = 1,
    last: bool = False,
    dtype: str = "float32",
    name: str = "conv",
    **options: int,
) -> Problem:
    """With bias and relu, and padded to keep its size at stride 1."""
    groups, rank = options.get("groups", 1), len(sides)
    options = {key: value for key, value in options.items() if value != 1}
    if padding := options.get("dilation", 1) * ((kernel - 1) // 2):
        options["padding"] = padding
    pair = (filters, channels // groups) if name == "conv" else (channels, filters // groups)
    w = (*pair, *[kernel] * rank)
    spelling = convolution.layer(name, rank, **options)
    layer = image_call(spelling, batch, channels, sides, last, dtype=dtype, w=w, bias=(filters,))
    return replace(layer, spelling=then(layer.spelling, "relu"))


def attention(
    batch: int, heads: int, queries: int, keys: int, width: int, dtype: str = "float32"
) -> Problem:
    memory = (batch, heads, keys, width)
    shapes = {"q": (batch, heads, queries, width), "k": memory, "v": memory}
    return problem("attention(q, k, v)", dtype, (2,), **shapes)


def layer_norm(rows: int, columns: int, dtype: str = "float32") -> Problem:
    vectors = {"gamma": (columns,), "beta": (columns,)}
    return problem("layer_norm(x, gamma, beta)", dtype, x=(rows, columns), **vectors)


def chain(size: int, dtype: str = "float32") -> Problem:
    def onnx(g: Graph, a: str, b: str, c: str) -> Any:
        y = g.node("Add", g.node("Mul", a, b), c)
        return g.node("Mul", g.node("Tanh", g.node("Relu", y)), a)

    spelling = Spelling("tanh(relu(a * b + c)) * a", onnx=onnx)
    return problem(spelling, dtype, a=(size,), b=(size,), c=(size,))


def transpose(shape: Shape, order: Shape, dtype: str = "float32") -> Problem:
    spelling = Spelling(
        f"transpose(x, {order})",
        numpy=lambda x, out: np.copyto(out, x.transpose(order)),
        onnx=lambda g, x: g.node("Transpose", x, perm=order),
    )
    return problem(spelling, dtype, free_axes=range(len(shape)), x=shape)


def resize(scale: float, method: str) -> Spelling:
    onnx = images.resize_node(scale, mode=method, nearest_mode="round_prefer_ceil")
    # The peers find their places in float32, which is off by 1e-4 of a cell in a large image.
    return Spelling(f"resize(x, scale={scale}, method={method!r})", onnx=onnx, tolerance=1e-3)
