"""Transforms and mel filters at usual sizes, against ONNX Runtime."""

import numpy as np
import pytest

from tests.onnx.support import check_node
from tests.onnx.test_loading import floats


@pytest.mark.parametrize("attributes", [{}, {"axis": -2, "inverse": 1}, {"axis": 2, "onesided": 1}])
def test_dft_with_its_axis_as_an_attribute(attributes):
    check_node("DFT", [floats(2, 6, 5, 1), np.int64(8)], opset=17, tolerance=1e-4, **attributes)


@pytest.mark.parametrize("last", [(1,), ()])
def test_stft_of_any_length(last):
    inputs = [floats(2, 300, *last), np.int64(24), floats(64)]
    options = {"constants": [1, 2], "shapes": {0: ("batch", "samples", *last)}}
    check_node("STFT", inputs, opset=17, tolerance=1e-4, **options)


@pytest.mark.parametrize(("bands", "length", "lowest"), [(80, 400, 0), (40, 512, 20), (8, 15, 300)])
def test_mel_weight_matrix(bands, length, lowest):
    inputs = [*np.int64([bands, length, 16000]), *np.float32([lowest, 7600])]
    check_node("MelWeightMatrix", inputs, opset=17)
