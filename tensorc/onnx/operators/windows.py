"""Convolution, pooling and patches."""

from typing import Any

from te import ops
from te.tensor import Tensor
from tensorc.onnx.converters import Node, converter
from tensorc.onnx.errors import ModelError, UnsupportedError

_PADDINGS = {
    "": None,
    "NOTSET": None,
    "VALID": "valid",
    "SAME_UPPER": "same_upper",
    "SAME_LOWER": "same_lower",
}


@converter("Conv")
def _conv(node: Node) -> Tensor:
    return ops.conv(*conv_operands(node), groups=node["group"], **window_options(node))


@converter("ConvTranspose")
def _conv_transpose(node: Node) -> Tensor:
    options = window_options(node) | {"output_padding": node.get("output_padding", 0)}
    if size := node.get("output_shape"):
        # Some exporters give the batch and the channels too.
        options["output_size"] = size[2:] if len(size) == node.input(0).ndim else size
        options["padding"] = "same_upper" if node["auto_pad"] == "SAME_UPPER" else "same_lower"
    return ops.conv_transpose(*conv_operands(node), groups=node["group"], **options)


@converter("MaxPool")
def _max_pool(node: Node) -> Tensor | tuple[Tensor, Tensor]:
    if not node.wants(1):
        return ops.max_pool(node.input(0), **_pool(node))
    order = node.choice("storage_order", {0: "C", 1: "F"})
    return ops.max_pool_with_argmax(node.input(0), **_pool(node), flat=True, order=order)


@converter("MaxUnpool")
def _max_unpool(node: Node) -> Tensor:
    x = node.input(0)
    if node.has("output_shape"):
        shape = node.sizes("output_shape")
        if tuple(shape[:2]) != x.shape[:2]:
            raise UnsupportedError(f"output_shape={shape} changes the batch or channels of {x!r}")
        size = shape[2:]
    else:
        rank = x.ndim - 2
        strides, pads = node.ints("strides", [1] * rank), _pads(node) or [(0, 0)] * rank
        axes = zip(x.shape[2:], node["kernel_shape"], strides, pads, strict=True)
        size = [(count - 1) * stride + taps - sum(pad) for count, taps, stride, pad in axes]
    return ops.max_unpool(x, node.input(1), size, flat=True, mode="raise")


@converter("AveragePool")
def _average_pool(node: Node) -> Tensor:
    counted = bool(node.get("count_include_pad"))
    return ops.avg_pool(node.input(0), **_pool(node), count_include_pad=counted)


@converter("LpPool")
def _lp_pool(node: Node) -> Tensor:
    return ops.lp_pool(node.input(0), **_pool(node), p=node["p"])


@converter("GlobalAveragePool")
def _global_average_pool(node: Node) -> Tensor:
    return ops.global_avg_pool(node.input(0))


@converter("GlobalMaxPool")
def _global_max_pool(node: Node) -> Tensor:
    return ops.global_max_pool(node.input(0))


@converter("GlobalLpPool")
def _global_lp_pool(node: Node) -> Tensor:
    return ops.global_lp_pool(node.input(0), p=node["p"])


@converter("Col2Im")
def _col2im(node: Node) -> Tensor:
    size, kernel = node.sizes("image_shape"), node.ints("block_shape")
    return ops.col2im(node.input(0), size, kernel, **window_options(node))


def conv_operands(node: Node) -> tuple[Tensor, Tensor, Tensor | None]:
    weight, kernel = node.input(1), node.get("kernel_shape")
    taps = [dim.value for dim in weight.dims[2:]]
    if kernel and None not in taps and list(kernel) != taps:
        raise ModelError(f"kernel_shape={kernel} is not that of {weight!r}")
    return node.input(0), weight, node.optional(2)


def _pool(node: Node) -> dict[str, Any]:
    options = {"kernel": node["kernel_shape"], "ceil_mode": bool(node.get("ceil_mode"))}
    return window_options(node) | options


def window_options(node: Node) -> dict[str, Any]:
    rule = node.choice("auto_pad", _PADDINGS) if node.has("auto_pad") else None
    return {
        "stride": node.get("strides") or 1,
        "dilation": node.get("dilations") or 1,
        "padding": rule or _pads(node) or 0,
    }


def _pads(node: Node) -> list[tuple[int, int]]:
    """ONNX lists what is before each axis, and then what is after each."""
    pads = node.ints("pads", ())
    if len(pads) % 2:
        raise ModelError(f"pads={pads} needs two values for each axis")
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))
