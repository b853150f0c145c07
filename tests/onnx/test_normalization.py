"""Normalisation in older opsets, and in forms that ONNX's node tests leave out."""

import numpy as np
import pytest

import tensorc
from tests.onnx.support import check_node, run_node

_random = np.random.default_rng(0)
X = _random.standard_normal((2, 4, 3, 5), np.float32)


def vectors(count, *shape):
    return list(_random.uniform(0.5, 2, (count, *shape)).astype(np.float32))


@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize(
    ("opset", "attributes"), [(7, {}), (7, {"axis": 0}), (11, {"axis": -2}), (13, {"axis": 1})]
)
def test_softmax_flattens_before_opset_13(operator, opset, attributes):
    check_node(operator, [X], opset=opset, shapes={0: ("n", 4, "h", 5)}, **attributes)


def test_softmax_of_zeros_in_opset_11():
    (y,) = run_node("Softmax", [np.zeros((1, 2, 2), np.float32)], opset=11, axis=1)
    assert y.tolist() == [[[0.25, 0.25], [0.25, 0.25]]]


@pytest.mark.parametrize("opset", [7, 9, 14])
def test_batch_normalization(opset):
    check_node("BatchNormalization", [X, *vectors(4, 4)], opset=opset, epsilon=0.1)


def test_batch_normalization_of_each_element():
    check_node("BatchNormalization", [X, *vectors(4, 4, 3, 5)], opset=7, spatial=0)


def test_batch_normalization_of_a_vector():
    x, one = np.float32([1, 3]), np.float32([1])
    (y,) = run_node("BatchNormalization", [x, 2 * one, one, one, 4 * one], opset=15, epsilon=0.0)
    assert y.tolist() == [1, 3]


def test_the_saved_variance_of_old_training_is_refused():
    """ONNX does not say what it is, and runtimes give its inverse root."""
    with pytest.raises(tensorc.Error, match="not supported"):
        run_node("BatchNormalization", [X, *vectors(4, 4)], opset=9, outputs=5)


def test_group_normalization_of_opset_18_scales_each_group():
    check_node("GroupNormalization", [X, *vectors(2, 2)], opset=18, num_groups=2, tolerance=1e-4)


def test_layer_normalization_of_float16_gives_float32_statistics():
    inputs = [x.astype(np.float16) for x in (X, *vectors(2, 3, 5))]
    check_node("LayerNormalization", inputs, opset=17, axis=2, outputs=3, tolerance=2e-3)


@pytest.mark.parametrize(
    ("operator", "parameters", "opset", "attributes"),
    [
        ("InstanceNormalization", 2, 7, {}),
        ("LpNormalization", 0, 7, {"axis": 1, "p": 1}),
        ("LRN", 0, 7, {"size": 3, "alpha": 0.5}),
        ("MeanVarianceNormalization", 0, 9, {}),
    ],
)
def test_first_versions(operator, parameters, opset, attributes):
    check_node(operator, [X, *vectors(parameters, 4)], opset=opset, **attributes)
