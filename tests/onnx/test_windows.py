"""Convolution and pooling in older opsets and with rarer attributes, against ONNX Runtime."""

import numpy as np
import pytest

from tensorc.onnx.errors import ModelError
from tests.onnx.support import check_node, run_node

RULES = ["VALID", "SAME_UPPER", "SAME_LOWER"]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("opset", [7, 11, 22])
@pytest.mark.parametrize(
    "padding",
    [{"pads": [2, 0, 1, 1], "dilations": [2, 1]}, *({"auto_pad": rule} for rule in RULES)],
    ids=str,
)
def test_conv(opset, padding):
    inputs = [normal(2, 4, 8, 7), normal(6, 2, 3, 2), normal(6)]
    check_node(
        "Conv",
        inputs,
        opset=opset,
        group=2,
        strides=[2, 3],
        shapes={0: ("n", 4, "h", "w")},
        **padding,
    )


@pytest.mark.parametrize("opset", [7, 11, 22])
@pytest.mark.parametrize(
    "options",
    [
        {"pads": [2, 0, 1, 1], "output_padding": [1, 0], "dilations": [1, 2]},
        {"output_shape": [8, 9]},
        {"output_shape": [8, 9], "output_padding": [1, 1]},
        {"output_shape": [8, 9], "auto_pad": "SAME_UPPER"},
        {"output_shape": [10, 13]},
        *({"auto_pad": rule} for rule in RULES),
    ],
    ids=str,
)
def test_conv_transpose(opset, options):
    inputs = [normal(2, 4, 4, 5), normal(4, 3, 3, 4), normal(6)]
    check_node("ConvTranspose", inputs, opset=opset, group=2, strides=[2, 2], **options)


@pytest.mark.parametrize(
    "padding", [{"pads": [2, 0, 1, 1]}, *({"auto_pad": rule} for rule in RULES)], ids=str
)
@pytest.mark.parametrize(
    ("operator", "opset", "options"),
    [
        ("MaxPool", 7, {}),
        ("MaxPool", 8, {"outputs": 2}),
        ("MaxPool", 12, {"outputs": 2, "storage_order": 1, "ceil_mode": 1}),
        ("AveragePool", 7, {"count_include_pad": 1}),
        ("AveragePool", 10, {"ceil_mode": 1}),
        ("AveragePool", 19, {"ceil_mode": 1, "count_include_pad": 1}),
        ("LpPool", 7, {"p": 3}),
        ("LpPool", 18, {"ceil_mode": 1}),
    ],
    ids=str,
)
def test_pools(operator, opset, options, padding):
    window = {"kernel_shape": [3, 2], "strides": [2, 2]}
    check_node(operator, [normal(2, 3, 8, 7)], opset=opset, **window, **options, **padding)


@pytest.mark.parametrize(
    ("operator", "options"),
    [("GlobalAveragePool", {}), ("GlobalMaxPool", {}), ("GlobalLpPool", {"p": 3})],
)
def test_global_pools(operator, options):
    check_node(operator, [normal(2, 3, 4, 5)], opset=7, shapes={0: ("n", 3, "h", "w")}, **options)


@pytest.mark.parametrize("shape", [[], [np.array([2, 3, 7, 8])]], ids=["inferred", "given"])
def test_max_unpool(shape):
    indices = np.random.default_rng(0).permutation(180)[:72].reshape(2, 3, 3, 4)
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1, 0, 0, 1]}
    check_node("MaxUnpool", [normal(2, 3, 3, 4), indices, *shape], opset=9, **window)


def test_a_kernel_shape_that_is_not_the_weights_is_refused():
    with pytest.raises(ModelError, match="kernel_shape"):
        run_node("Conv", [normal(1, 1, 5), normal(1, 1, 3)], opset=11, kernel_shape=[2])
