"""The families of computations. Each function spells one for tensorc, ONNX and NumPy."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.model import Array, Case, Graph, Operand
from tensorc import ops, te


def normal(*shape: int) -> Operand:
    return lambda random: random.standard_normal(shape, np.float32)


def matmul(m: int, k: int, n: int) -> Case:
    return Case(
        f"{m}x{k}x{n}",
        inputs=[normal(m, k), normal(k, n)],
        tensorc=ops.matmul,
        onnx=lambda graph, a, b: graph.node("MatMul", a, b),
        numpy=np.matmul,
        flops=2 * m * k * n,
    )


def matmul_by_constant(m: int, k: int, n: int) -> Case:
    case = matmul(m, k, n)
    a, b = case.inputs
    return replace(case, name=f"{case.name} constant", inputs=[a], constants=[b])


def matmul_as_formula(m: int, k: int, n: int) -> Case:
    """A matmul as a user would write it with `te.compute`."""

    def declare(a: te.Tensor, b: te.Tensor) -> te.Tensor:
        r = te.reduce_axis(k, name="k")
        c: te.Tensor = te.compute((m, n), lambda i, j: te.sum(a[i, r] * b[r, j], axis=r), name="c")
        return c

    return replace(matmul(m, k, n), tensorc=declare)


def conv(
    kernel: int,
    channels: int,
    filters: int,
    size: int,
    *,
    stride: int = 1,
    dilation: int = 1,
    groups: int = 1,
) -> Case:
    """Convolution, bias and relu on one square image, padded to keep its size at stride 1."""
    padding = dilation * (kernel // 2)
    out_size = (size - 1) // stride + 1

    def declare(x: te.Tensor, w: te.Tensor, bias: te.Tensor) -> te.Tensor:
        y = ops.conv(x, w, bias, stride=stride, padding=padding, dilation=dilation, groups=groups)
        return ops.relu(y)

    def onnx(graph: Graph, *operands: Any) -> Any:
        window = {"strides": [stride] * 2, "pads": [padding] * 4, "dilations": [dilation] * 2}
        return graph.node("Relu", graph.node("Conv", *operands, group=groups, **window))

    name = f"{kernel}x{kernel}" + (f"/{stride}" if stride > 1 else "")
    name += f" {channels}->{filters} @{size}"
    if dilation > 1:
        name += f" dilation {dilation}"
    if groups > 1:
        name += " depthwise" if groups == channels else f" {groups} groups"
    return Case(
        name,
        inputs=[normal(1, channels, size, size)],
        constants=[normal(filters, channels // groups, kernel, kernel), normal(filters)],
        tensorc=declare,
        onnx=onnx,
        # The direct form's count, so a Winograd kernel can show more than the machine's peak.
        flops=2 * filters * out_size**2 * (channels // groups) * kernel**2,
    )


def depthwise(kernel: int, channels: int, size: int, *, stride: int = 1) -> Case:
    return conv(kernel, channels, channels, size, stride=stride, groups=channels)


def softmax(rows: int, columns: int) -> Case:
    def numpy(x: Array, out: Array) -> None:
        np.subtract(x, x.max(-1, keepdims=True), out=out)
        np.exp(out, out=out)
        out *= 1 / out.sum(-1, keepdims=True)

    return Case(
        f"softmax {rows}x{columns}",
        inputs=[normal(rows, columns)],
        tensorc=ops.softmax,
        onnx=lambda graph, x: graph.node("Softmax", x),
        numpy=numpy,
    )


def layer_norm(rows: int, columns: int) -> Case:
    def numpy(x: Array, gamma: Array, beta: Array, out: Array) -> None:
        np.subtract(x, x.mean(-1, keepdims=True), out=out)
        variance = np.einsum("ij,ij->i", out, out)[:, None] / columns
        out *= 1 / np.sqrt(variance + 1e-5)
        out *= gamma
        out += beta

    return Case(
        f"layer_norm {rows}x{columns}",
        inputs=[normal(rows, columns)],
        constants=[normal(columns), normal(columns)],
        tensorc=ops.layer_norm,
        onnx=lambda graph, *operands: graph.node("LayerNormalization", *operands),
        numpy=numpy,
    )


def tanh_chain(size: int) -> Case:
    def onnx(graph: Graph, a: Any, b: Any, c: Any) -> Any:
        y = graph.node("Add", graph.node("Mul", a, b), c)
        return graph.node("Mul", graph.node("Tanh", graph.node("Relu", y)), a)

    def numpy(a: Array, b: Array, c: Array, out: Array) -> None:
        np.multiply(a, b, out=out)
        out += c
        np.maximum(out, _zeros(size), out=out)
        np.tanh(out, out=out)
        out *= a

    return Case(
        f"tanh(relu(a*b+c))*a {size}",
        inputs=[normal(size)] * 3,
        tensorc=lambda a, b, c: ops.tanh(ops.relu(a * b + c)) * a,
        onnx=onnx,
        numpy=numpy,
    )


def arithmetic_chain(size: int) -> Case:
    def onnx(graph: Graph, a: Any, b: Any, c: Any) -> Any:
        y = graph.node("Mul", graph.node("Add", a, b), c)
        return graph.node("Mul", graph.node("Relu", graph.node("Sub", y, a)), b)

    def numpy(a: Array, b: Array, c: Array, out: Array) -> None:
        np.add(a, b, out=out)
        out *= c
        out -= a
        np.maximum(out, _zeros(size), out=out)
        out *= b

    return Case(
        f"relu((a+b)*c-a)*b {size}",
        inputs=[normal(size)] * 3,
        tensorc=lambda a, b, c: ops.relu((a + b) * c - a) * b,
        onnx=onnx,
        numpy=numpy,
    )


@cache
def _zeros(size: int) -> Array:
    """For NumPy's relu: `maximum` is vectorized against an array, but not against a scalar."""
    return np.zeros(size, np.float32)


def max_pool(kernel: int, channels: int, size: int, *, stride: int) -> Case:
    return _pool(ops.max_pool, "MaxPool", kernel, channels, size, stride, (kernel - 1) // 2)


def avg_pool(kernel: int, channels: int, size: int) -> Case:
    return _pool(ops.avg_pool, "AveragePool", kernel, channels, size, stride=kernel, padding=0)


def _pool(
    declare: Callable[..., te.Tensor],
    operator: str,
    kernel: int,
    channels: int,
    size: int,
    stride: int,
    padding: int,
) -> Case:
    window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [padding] * 4}
    return Case(
        f"{declare.__name__} {kernel}x{kernel}/{stride} {channels} @{size}",
        inputs=[normal(1, channels, size, size)],
        tensorc=lambda x: declare(x, kernel, stride=stride, padding=padding),
        onnx=lambda graph, x: graph.node(operator, x, **window),
    )


def sum_along(axis: int, rows: int, columns: int) -> Case:
    axes = np.array([axis], np.int64)
    return Case(
        f"{'row' if axis else 'column'} sum {rows}x{columns}",
        inputs=[normal(rows, columns)],
        tensorc=partial(ops.sum, axis=axis),
        onnx=lambda graph, x: graph.node("ReduceSum", x, graph.constant(axes), keepdims=0),
        numpy=partial(np.add.reduce, axis=axis),
    )


def transpose(rows: int, columns: int) -> Case:
    return Case(
        f"transpose {rows}x{columns}",
        inputs=[normal(rows, columns)],
        tensorc=lambda x: ops.transpose(x, (1, 0)),
        onnx=lambda graph, x: graph.node("Transpose", x),
        numpy=lambda x, out: np.copyto(out, x.T),
    )
