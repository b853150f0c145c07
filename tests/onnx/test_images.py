"""Versions and options of the image operators that ONNX's node tests leave out."""

import numpy as np
import pytest

from tests.onnx.support import check_node

random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, np.float32)


def floats(*values):
    return np.array(values, np.float32)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_before_opset_11(mode):
    x = normal(1, 2, 10, 5)
    check_node("Upsample", [x], opset=7, mode=mode, scales=[1.0, 1.0, 1.5, 3.0])
    check_node("Upsample", [x, floats(1, 1, 2, 2.5)], opset=9, mode=mode)
    check_node("Resize", [x, floats(1, 1, 0.6, 1.7)], opset=10, mode=mode)


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "asymmetric", "align_corners", "tf_half_pixel_for_nn"]
)
def test_nearest_resize_with_empty_inputs(coordinates, rounding):
    inputs = [normal(2, 3, 8, 5), floats(), floats(), np.array([2, 3, 4, 10])]
    options = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    check_node("Resize", inputs, opset=11, **options)


@pytest.mark.parametrize("scale", [0.7, 1 / 3, 1.1, 2.3, 53 / 30])
def test_an_extent_is_a_float32_product(scale):
    inputs = [normal(1, 1, 10, 30), None, floats(1, 1, scale, scale)]
    check_node("Resize", inputs, opset=13, mode="linear")


def test_resize_of_run_time_sizes():
    inputs = [normal(2, 3, 5, 10), None, floats(1, 1, 2, 0.7)]
    shapes = {0: ("n", 3, "h", "w")}
    check_node("Resize", inputs, opset=13, mode="cubic", constants=[2], shapes=shapes)


@pytest.mark.parametrize("mode", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("align_corners", [0, 1])
def test_grid_sample_in_opset_16(mode, padding, align_corners):
    options = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    check_node("GridSample", [normal(2, 2, 4, 5), normal(2, 6, 7, 2)], opset=16, **options)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align_shifts_only_from_opset_16(opset, mode):
    rois = floats([0, 1, 7, 6], [-5, 2, 3, 14], [2, 2, 2.5, 2.25])
    inputs = [normal(2, 3, 6, 5), rois, np.array([1, 0, 1])]
    options = {"mode": mode, "output_height": 2, "output_width": 3, "spatial_scale": 0.75}
    check_node("RoiAlign", inputs, opset=opset, **options)


def test_max_roi_pool():
    rois = floats([1, 0, 1, 7, 6], [0, -5, 3, 3, 14], [0, 0, 0, 112, 5], [1, 200, 0, 300, 4])
    ramp = np.arange(60, dtype=np.float32)
    inputs = [normal(2, 2, 4, 60) / 9 + ramp, rois]
    check_node("MaxRoiPool", inputs, opset=7, pooled_shape=[2, 7], spatial_scale=0.5)


def test_deform_conv_with_every_option():
    inputs = [normal(2, 4, 5, 6), normal(6, 2, 2, 3), normal(2, 24, 3, 3), normal(6)]
    options = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    inputs.append(normal(2, 12, 3, 3))
    check_node("DeformConv", inputs, opset=19, group=2, offset_group=2, **options)
