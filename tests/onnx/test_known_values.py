"""Values that other implementations are known to get wrong, so they are written out here."""

import numpy as np
import pytest
from onnx.helper import make_node

from tests.onnx.support import make_model, prepare

ARRAYS = {
    "five": np.float32([[[1, 2, 3, 4, 5]]]),
    "three": np.float32([[[1, 2, 3]]]),
    "ramp": np.float32([0, 1, 2]),
    "zeros": np.zeros((1, 2, 2), "float32"),
    "tens": np.float32([10, 20, 30]),
    "places": np.int64([-1, 0]),
    "holed": np.float32([1, np.nan, 2]),
    "minus_7": np.int32([-7]),
    "3": np.int32([3]),
    "2": np.int32([2]),
}
POOL = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1}
CASES = [
    ("AveragePool", ["five"], POOL | {"count_include_pad": 1}, [1.5, 3.5, 5]),
    ("MaxPool", ["three"], POOL | {"pads": [1, 1]}, [1, 3]),
    ("Resize", ["ramp", "no_roi", "scale"], {"mode": "linear"}, [0, 0.1, 0.5, 0.9, 1.3, 1.7, 2]),
    ("Softmax", ["zeros"], {"axis": 1}, [0.25] * 4),
    ("Gather", ["tens", "places"], {}, [30, 10]),
    ("Mod", ["minus_7", "3"], {}, [2]),
    ("Mod", ["minus_7", "3"], {"fmod": 1}, [-1]),
    ("Div", ["minus_7", "2"], {}, [-3]),
    ("ReduceMax", ["holed"], {}, [np.nan]),
    ("MaxPool", ["holed_line"], {"kernel_shape": [2]}, [np.nan, np.nan]),
]


@pytest.mark.parametrize("is_folded", [False, True])
@pytest.mark.parametrize("target", ["evaluator", "c", "opencl-cpu", "opencl-gpu"])
def test_known_values(target, is_folded):
    arrays = ARRAYS | {"holed_line": ARRAYS["holed"].reshape(1, 1, 3)}
    constants = {"no_roi": np.float32([]), "scale": np.float32([2.5])}
    inputs, constants = ({}, constants | arrays) if is_folded else (arrays, constants)
    names = [f"y{n}" for n in range(len(CASES))]
    nodes = [
        make_node(operator, operands, [name], **attributes)
        for name, (operator, operands, attributes, _) in zip(names, CASES, strict=True)
    ]
    results = prepare(make_model(nodes, inputs, names, constants, opset=12), target).run(inputs)
    for result, (operator, *_, expected) in zip(results, CASES, strict=True):
        np.testing.assert_allclose(result.ravel(), expected, rtol=1e-6, err_msg=operator)
