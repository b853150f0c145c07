"""Quantization, and products of 8-bit integers."""

from typing import Any

from te import dtypes, ops
from te.dtypes import UINT8
from te.ops.common import result
from te.ops.gguf import FORMATS
from te.ops.pointwise import Operand
from te.ops.scales import Granularity
from te.tensor import Tensor
from tensorc.onnx.converters import Key, Node, converter
from tensorc.onnx.operators.windows import window_options


@converter("QuantizeLinear")
def _quantize_linear(node: Node) -> Tensor:
    x, scale, zero_point = node.input(0), node.input(1), node.optional(2)
    dtype = node.dtype("output_dtype", UINT8 if zero_point is None else zero_point.dtype)
    precision = node.dtype("precision", scale.dtype if dtypes.is_float(scale.dtype) else "float64")
    x, scale = (operand.astype(precision) for operand in (x, scale))
    if dtypes.is_half(precision):  # the quotient too is rounded to it, which `quantize` never does
        at = Granularity(node.operator, x.dims, **_granularity(node))
        x = result("steps", at.axes, at.element(x) / at.read(scale))
        return ops.quantize(x, 1, _zero(node, 2), dtype=dtype, **_granularity(node))
    return ops.quantize(x, scale, _zero(node, 2), dtype=dtype, **_granularity(node))


@converter("DequantizeLinear")
def _dequantize_linear(node: Node) -> Tensor:
    dtype = node.dtype("output_dtype", node.input(1).dtype)
    q, scale = node.input(0), node.input(1)
    return ops.dequantize(q, scale, _zero(node, 2), dtype=dtype, **_granularity(node))


@converter("DequantizePacked")
def _dequantize_packed(node: Node) -> Tensor:
    format = node.choice("format", {f"gguf:{name}": name for name in FORMATS})
    return ops.dequantize_gguf(
        node.input(0), format, node["shape"], dtype=node.dtype("output_dtype")
    )


@converter("DynamicQuantizeLinear")
def _dynamic_quantize_linear(node: Node) -> tuple[Tensor, Tensor, Tensor]:
    return ops.dynamic_quantize(node.input(0))


@converter("MatMulInteger")
def _matmul_integer(node: Node) -> Tensor:
    zero_points = _per_row(_zero(node, 2)), _zero(node, 3)
    return ops.quantized_matmul(node.input(0), node.input(1), zero_points=zero_points)


@converter("QLinearMatMul")
def _qlinear_matmul(node: Node) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, *output = map(node.input, range(8))
    zero_points, scales = (_per_row(a_zero), b_zero), (_per_row(a_scale), b_scale)
    return ops.quantized_matmul(a, b, zero_points=zero_points, scales=scales, output=output)


@converter("ConvInteger")
def _conv_integer(node: Node) -> Tensor:
    options = {"zero_points": (_zero(node, 2), _zero(node, 3)), "groups": node["group"]}
    return ops.quantized_conv(node.input(0), node.input(1), **options, **window_options(node))


@converter("QLinearConv")
def _qlinear_conv(node: Node) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, *output = map(node.input, range(8))
    return ops.quantized_conv(
        x, w, node.optional(8), zero_points=(x_zero, w_zero), scales=(x_scale, w_scale),
        output=output, groups=node["group"], **window_options(node),
    )  # fmt: skip


def _zero(node: Node, key: Key) -> Operand:
    return node.input(key) if node.has(key) else 0


def _per_row(parameter: Operand) -> Operand:
    if isinstance(parameter, Tensor) and parameter.ndim == 1:
        return ops.expand_dims(parameter, 1)
    return parameter


def _granularity(node: Node) -> dict[str, Any]:
    """One scale needs no axis, and the default axis may not exist."""
    if all(dim.value == 1 for dim in node.input(1).dims):
        return {"axis": None, "block_size": None}
    return {"axis": node.get("axis", 1), "block_size": node.get("block_size") or None}
