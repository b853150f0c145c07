"""Quantization in each opset, against ONNX Runtime. GGUF's formats, against ONNX's reference."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator

import tensorc
from te.ops.gguf import FORMATS
from tests.onnx.support import check_node, node_model, prepare, run_node

random = np.random.default_rng(0)


def whole(dtype, *shape):
    """Signed values keep to 7 bits, since ONNX Runtime's sums saturate on AVX2 with more."""
    low, high = (-64, 64) if dtype == "int8" else (0, 256)
    return np.asarray(random.integers(low, high, shape), dtype)


def scale(*shape):
    return np.asarray(2.0 ** random.integers(-7, -3, shape), "float32")


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize(
    ("opset", "shape", "attributes"),
    [
        (10, (), {}),
        (10, (1,), {}),
        (13, (5,), {}),
        (13, (7,), {"axis": -1}),
        (19, (3,), {"axis": 0}),
        (21, (3, 3, 7), {"axis": 1, "block_size": 2}),
    ],
)
def test_quantize_and_dequantize(opset, shape, attributes, dtype):
    x, parameters = (
        random.standard_normal((3, 5, 7), "float32"),
        [scale(*shape), whole(dtype, *shape)],
    )
    check_node("QuantizeLinear", [4 * x, *parameters], opset=opset, **attributes)
    check_node("DequantizeLinear", [whole(dtype, 3, 5, 7), *parameters], opset=opset, **attributes)


def test_a_vector_needs_no_axis_and_no_zero_point():
    check_node("QuantizeLinear", [np.linspace(-1, 9, 7, dtype="float32"), scale()], opset=13)
    check_node("DequantizeLinear", [np.array([-(2**31), 5, 2**30], "int32"), scale()], opset=10)


def test_division_has_the_precision_of_the_scale():
    """1001 / 0.1 is 10012.4 from float16 operands, which float16 rounds to 10016."""
    inputs = [np.array([1001], "float16"), np.float16(0.1), np.int16(0)]
    assert run_node("QuantizeLinear", inputs, opset=23)[0] == 10016
    assert run_node("QuantizeLinear", inputs, opset=23, precision=TensorProto.FLOAT)[0] == 10012


@pytest.mark.parametrize("x", [random.standard_normal((4, 9)), np.zeros(3), np.arange(1.0, 6)])
def test_dynamic_quantize(x):
    check_node("DynamicQuantizeLinear", [x.astype("float32")], opset=11, outputs=3)


@pytest.mark.parametrize(("left", "right"), [("uint8", "uint8"), ("uint8", "int8"), ("int8",) * 2])
@pytest.mark.parametrize("columns", [(), (6,)])
def test_products(left, right, columns):
    a, b = whole(left, 2, 5, 9), whole(right, 9, 6)
    za, zb = whole(left), whole(right, *columns)
    check_node("MatMulInteger", [a, b, za, zb], opset=10)
    inputs = [a, scale(), za, b, scale(*columns), zb, np.float32(0.25), whole(left)]
    check_node("QLinearMatMul", inputs, opset=10)


def test_a_vector_of_zero_points_goes_with_the_rows_of_a():
    a, b, zeros = whole("uint8", 4, 4), whole("uint8", 4, 4), whole("uint8", 4)
    (product,) = run_node("MatMulInteger", [a, b, zeros], opset=10)
    np.testing.assert_array_equal(product, (a.astype(int) - zeros[:, None]) @ b)


@pytest.mark.parametrize(
    "attributes",
    [{"pads": [1, 0, 2, 1], "dilations": [2, 1]}, {"auto_pad": "SAME_LOWER", "strides": [2, 2]}],
)
def test_convolutions(attributes):
    x, w, zero = whole("uint8", 2, 6, 7, 8), whole("uint8", 4, 3, 3, 2), whole("uint8")
    check_node("ConvInteger", [x, w, zero, whole("uint8")], opset=10, group=2, **attributes)
    bias = random.integers(-999, 999, 4, "int32")
    of_weight = [whole("int8", 4, 3, 3, 2), scale(4), np.zeros(4, "int8")]
    inputs = [x, scale(), zero, *of_weight, np.float32(0.25), whole("uint8"), bias]
    check_node("QLinearConv", inputs, opset=10, group=2, **attributes)


@pytest.mark.parametrize("runs_on", ["evaluator", "c"])
@pytest.mark.parametrize("format", FORMATS)
def test_packed_blocks(format, runs_on):
    elements, size, _ = FORMATS[format]
    data = whole("uint8", 3 * 100 * size)
    options = {"shape": [100, 3 * elements], "output_dtype": TensorProto.FLOAT}
    model, arrays = node_model(
        "DequantizePacked", [data], opset=29, format=f"gguf:{format}", **options
    )
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, arrays)
    np.testing.assert_array_equal(prepare(model, runs_on).run(arrays)[0], expected, strict=True)


def test_formats_with_large_codebooks_are_refused():
    options = {"format": "gguf:iq2_xxs", "shape": [256], "output_dtype": TensorProto.FLOAT}
    with pytest.raises(tensorc.onnx.UnsupportedError, match="iq2_xxs"):
        run_node("DequantizePacked", [whole("uint8", 66)], opset=29, **options)
