"""Uses of non-maximum suppression that ONNX's node tests leave out."""

import numpy as np
import pytest

from tests.onnx.support import check_node

random = np.random.default_rng(0)
BOXES = random.uniform(0, 4, (2, 17, 4)).astype(np.float32)
SCORES = random.standard_normal((2, 3, 17), np.float32).round(1)


@pytest.mark.parametrize("opset", [10, 11])
@pytest.mark.parametrize("center_point_box", [0, 1])
def test_several_images_and_classes(opset, center_point_box):
    inputs = [BOXES, SCORES, np.array([5]), np.float32([0.2]), np.float32([0.1])]
    check_node("NonMaxSuppression", inputs, opset=opset, center_point_box=center_point_box)


@pytest.mark.parametrize("limit", [None, np.array(-1), np.array(2**63 - 1)])
def test_limits_with_no_thresholds(limit):
    check_node("NonMaxSuppression", [BOXES, SCORES, limit], opset=11)


def test_run_time_sizes():
    inputs = [BOXES, SCORES, np.array(4), np.float32(0.3)]
    shapes = {0: ("b", "n", 4), 1: ("b", 3, "n")}
    check_node("NonMaxSuppression", inputs, opset=11, constants=[2, 3], shapes=shapes)
