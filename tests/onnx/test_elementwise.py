"""Elementwise operators in older opsets, and in forms that ONNX's node tests leave out."""

import numpy as np
import pytest
from onnx import helper

import tensorc
from tests.onnx.support import check_model, check_node, make_model, run_node

_random = np.random.default_rng(0)
X, ROW = _random.standard_normal((3, 5), np.float32), _random.standard_normal(5, np.float32)


@pytest.mark.parametrize(
    "operator",
    [
        "Abs", "Acos", "Asin", "Atan", "Ceil", "Cos", "Elu", "Exp", "Floor", "HardSigmoid",
        "LeakyRelu", "Log", "Neg", "Reciprocal", "Relu", "Selu", "Sigmoid", "Sin", "Softplus",
        "Softsign", "Sqrt", "Tan", "Tanh",
    ],
)  # fmt: skip
def test_functions_with_the_defaults_of_opset_7(operator):
    check_node(operator, [X], opset=7)


@pytest.mark.parametrize(
    "operator",
    ["Add", "Sub", "Mul", "Div", "Greater", "Less", "PRelu", "Max", "Min", "Sum", "Mean"],
)
def test_broadcasting_in_opset_8(operator):
    check_node(operator, [X, ROW], opset=8, shapes={0: ("n", 5)})


@pytest.mark.parametrize("bounds", [{}, {"min": -0.5}, {"max": 0.25}, {"min": 0.0, "max": 0.5}])
def test_clip_takes_attributes_before_opset_11(bounds):
    check_node("Clip", [np.append(X, np.float32([np.inf, -np.inf]))], opset=10, **bounds)


def test_clip_with_only_an_upper_bound():
    check_node("Clip", [X, None, np.float32(0.5)], opset=11, constants=[2])


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("constants", [(), (0, 1)])
def test_integer_division_and_moduli(dtype, constants):
    a, b = np.array([-7, -7, 7, -6], dtype), np.array([3, 2, 2, 3], dtype)
    options = {"opset": 13, "constants": constants}
    assert run_node("Div", [a, b], **options)[0].tolist() == [-2, -3, 3, -2]
    assert run_node("Div", [a, -b], **options)[0].tolist() == [2, 3, -3, 2]
    assert run_node("Mod", [a, b], **options)[0].tolist() == [2, 1, 1, 0]
    assert run_node("Mod", [a, b], fmod=1, **options)[0].tolist() == [-1, -1, 1, 0]
    lowest = np.array([np.iinfo(dtype).min], dtype)
    assert run_node("Div", [lowest, b[1:2]], **options)[0].tolist() == [int(lowest[0]) // 2]


@pytest.mark.parametrize("length", [2, 7, 12])
def test_arithmetic_on_sizes_gives_a_shape(length):
    nodes = [
        helper.make_node("Shape", ["x"], ["n"]),
        helper.make_node("Sub", ["n", "five"], ["less"]),
        helper.make_node("Div", ["less", "two"], ["half"]),
        helper.make_node("Mod", ["n", "two"], ["odd"]),
        helper.make_node("Add", ["half", "odd"], ["total"]),
        helper.make_node("Add", ["total", "five"], ["shape"]),
        helper.make_node("ConstantOfShape", ["shape"], ["y"]),
    ]
    arrays = {"x": np.zeros(length, np.float32)}
    model = make_model(nodes, arrays, ["y"], {"five": [5], "two": [2]}, shapes={"x": ("n",)})
    check_model(model, arrays)
    assert not isinstance(tensorc.onnx.load(model)[1][0].shape[0], int)


@pytest.mark.parametrize(
    "exponent", [np.int64(3), np.float32(0.3), np.int32([[2]]), np.int64([5] * 5)]
)
@pytest.mark.parametrize("constants", [(), (1,)])
def test_pow_keeps_the_type_of_its_base(exponent, constants):
    check_node("Pow", [ROW, exponent], opset=12, constants=constants)


def test_the_exponent_of_a_float16_is_not_rounded():
    (y,) = run_node("Pow", [np.float16([-1]), np.int32(2049)], opset=12, constants=[1])
    np.testing.assert_array_equal(y, np.float16([-1]), strict=True)


def test_the_mean_of_float16_does_not_overflow():
    assert run_node("Mean", [np.float16([60000])] * 2, opset=8)[0].tolist() == [60000]


def test_shrink_of_integers():
    check_node("Shrink", [np.arange(-5, 6, dtype=np.int8)], opset=9, lambd=1.5, bias=2.0)


@pytest.mark.parametrize(
    ("operator", "inputs", "attributes", "message"),
    [
        ("PRelu", [ROW, X], {}, "must broadcast"),
        ("Mod", [X, X], {"fmod": 2}, "fmod=2"),
        ("Gelu", [X], {"approximate": "fast"}, "approximate"),
        ("BitShift", [np.uint8([1])] * 2, {"direction": "UP"}, "direction"),
    ],
)
def test_bad_nodes_are_refused(operator, inputs, attributes, message):
    with pytest.raises(tensorc.Error, match=message):
        run_node(operator, inputs, opset=20, **attributes)
