"""Resizing, warping and regions."""

from typing import Any

from te import ops
from te.tensor import Tensor
from tensorc.onnx.converters import Node, converter
from tensorc.onnx.operators.windows import conv_operands, window_options

_METHODS = {name: name for name in ("nearest", "linear", "cubic")}
_ROUNDINGS = {
    "round_prefer_floor": "half_down",
    "round_prefer_ceil": "half_up",
    "floor": "floor",
    "ceil": "ceil",
}


@converter("Upsample", since=7)
@converter("Resize", since=10)
def _upsample(node: Node) -> Tensor:
    x = node.input(0)
    return ops.resize(
        x,
        scale=_scales(node),
        axes=range(x.ndim),
        method=node.choice("mode", {"nearest": "nearest", "linear": "linear"}),
        coordinates="asymmetric",
        rounding="ceil_if_shrinking",
    )


@converter("Resize", since=11)
def _resize(node: Node) -> Tensor:
    x, mode = node.input(0), node["coordinate_transformation_mode"]
    options: dict[str, Any] = {}
    if _holds_values(node, "scales"):
        options["scale"] = _scales(node)
    if _holds_values(node, "sizes"):
        options["size"] = node.sizes("sizes")
        options["aspect"] = node.get("keep_aspect_ratio_policy", "stretch")
    if mode == "tf_crop_and_resize":
        known = node.known("roi")
        options["crop"] = node.input("roi") if known is None else list(known.flat)
    else:
        options["coordinates"] = "tf_half_pixel" if mode == "tf_half_pixel_for_nn" else mode
    return ops.resize(
        x,
        axes=node.get("axes") or range(x.ndim),
        method=node.choice("mode", _METHODS),
        rounding=node.choice("nearest_mode", _ROUNDINGS),
        cubic_coefficient=node["cubic_coeff_a"],
        antialias=bool(node.get("antialias")),
        exclude_outside=bool(node["exclude_outside"]),
        fill_value=node["extrapolation_value"],
        **options,
    )


@converter("GridSample")
def _grid_sample(node: Node) -> Tensor:
    old_names = {"nearest": "nearest", "bilinear": "linear", "bicubic": "cubic"}
    return ops.grid_sample(
        *node.inputs,
        method=node.choice("mode", old_names if node.version < 20 else _METHODS),
        padding=node["padding_mode"],
        align_corners=bool(node["align_corners"]),
    )


@converter("AffineGrid")
def _affine_grid(node: Node) -> Tensor:
    size = node.sizes("size")[2:]
    return ops.affine_grid(node.input(0), size, align_corners=bool(node["align_corners"]))


@converter("DeformConv")
def _deform_conv(node: Node) -> Tensor:
    return ops.deform_conv(
        node.input("X"),
        conv_operands(node)[1],
        node.input("offset"),
        node.optional("B"),
        node.optional("mask"),
        groups=node["group"],
        offset_groups=node["offset_group"],
        **window_options(node),
    )


@converter("RoiAlign")
def _roi_align(node: Node) -> Tensor:
    shifts = {"half_pixel": True, "output_half_pixel": False}
    return ops.roi_align(
        node.input("X"),
        node.input("rois"),
        (node["output_height"], node["output_width"]),
        spatial_scale=node["spatial_scale"],
        sampling_ratio=node["sampling_ratio"],
        aligned=node.version >= 16 and node.choice("coordinate_transformation_mode", shifts),
        mode=node.choice("mode", {"avg": "avg", "max": "max_term"}),
        image_index=node.input("batch_indices"),
    )


@converter("MaxRoiPool")
def _max_roi_pool(node: Node) -> Tensor:
    x, rois = node.inputs
    size, scale = node["pooled_shape"], node["spatial_scale"]
    return ops.roi_pool(x, rois, size, spatial_scale=scale, exact_bins=False)


def _scales(node: Node) -> list[Any]:
    """They stay float32, whose rounding decides the new extents."""
    return list(node.array("scales").astype("float32").flat)


def _holds_values(node: Node, name: str) -> bool:
    """An empty tensor stands for an input that is left out."""
    x = node.optional(name)
    return x is not None and all(dim.value != 0 for dim in x.dims)
