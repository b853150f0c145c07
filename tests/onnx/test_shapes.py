"""Shape, slicing and indexing operators in the versions and corners that ONNX's tests leave out."""

import numpy as np
import pytest
from onnx import helper

import tensorc
from tests.onnx.support import check_model, check_node, make_model, run_node

X = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
IMAGE = np.arange(192, dtype=np.float32).reshape(1, 8, 4, 6)
END = 2**63 - 1


def ints(*values):
    return np.array(values, np.int64)


NODES = [
    ("Slice", 9, [X], {"starts": [1, -9], "ends": [END, -1], "axes": [0, 2]}),
    ("Slice", 9, [X], {"starts": [2], "ends": [1]}),
    ("Slice", 10, [X, ints(-9), ints(-END), ints(1), ints(-1)], {}),
    ("Slice", 11, [X, *map(np.int32, ([9, 0], [0, 2**31 - 1], [-1, 0], [-2, 2]))], {}),
    ("Pad", 10, [X], {"pads": [0, 1, -1, 1, 0, 2], "value": 1.5}),
    ("Pad", 10, [X], {"pads": [0, 2, 1, 0, 1, 3], "mode": "reflect"}),
    ("Pad", 11, [X, ints(0, -1, 2, 0, 2, -2)], {"mode": "edge"}),
    ("Pad", 13, [X, ints(0, 0, 1, 0, 0, 1), np.float32([7])], {}),
    ("Pad", 19, [X, ints(2, 3), None, ints(-1)], {"mode": "wrap"}),
    ("Split", 10, [X], {"axis": 2, "split": [1, 0, 4], "outputs": 3}),
    ("Split", 11, [X], {"axis": -2, "outputs": 2}),
    ("Split", 18, [X], {"axis": 2, "num_outputs": 3, "outputs": 3}),
    ("Squeeze", 10, [X[:1, :, :1]], {}),
    ("Squeeze", 11, [X[:1, :, :1]], {"axes": [-1]}),
    ("Unsqueeze", 10, [X], {"axes": [4, 0]}),
    ("Flatten", 8, [X], {"axis": 3}),
    ("Reshape", 7, [X, ints(0, -1, 2)], {}),
    ("Reshape", 14, [X[:0], ints(7, 0)], {"allowzero": 1}),
    ("Concat", 7, [X, X[:, :0], X], {"axis": 1}),
    ("Expand", 8, [X[:, :1], ints(2, 1, 0, 1)], {}),
    ("Tile", 7, [X, ints(2, 1, 3)], {}),
    ("DepthToSpace", 10, [IMAGE], {"blocksize": 2}),
    ("SpaceToDepth", 10, [IMAGE], {"blocksize": 2}),
    ("ConstantOfShape", 9, [ints()], {}),
    ("EyeLike", 9, [X[0]], {"k": -1, "dtype": 7}),
    ("Range", 11, [*map(np.float32, (0, 0.3, 0.1))], {}),
    ("Range", 11, [*map(np.int16, (9, -9, -4))], {}),
    ("Trilu", 14, [X, np.int64(-END)], {}),
    ("Trilu", 14, [X, np.int64(1)], {"upper": 0}),
    ("Gather", 7, [np.float32([10, 20, 30]), ints(-1, 0)], {}),
    ("Gather", 11, [X, np.int32(-2)], {"axis": -1}),
    ("GatherElements", 11, [X, ints(3, -4).reshape(1, 2, 1)], {"axis": 1}),
    ("GatherND", 11, [X, ints(2, -1, 0, 3).reshape(2, 2)], {}),
    ("Scatter", 9, [X, ints(2, 0).reshape(1, 2, 1), -X[:1, :2, :1] - 1], {}),
    ("ScatterND", 11, [X, ints(-1, 0).reshape(2, 1), -X[:2]], {}),
    ("OneHot", 11, [np.float32([1.5, -1, 3, -4]), np.float32(3), np.float32([2, 5])], {"axis": 0}),
]


@pytest.mark.parametrize("shapes", [None, "named"])
@pytest.mark.parametrize(("operator", "opset", "inputs", "options"), NODES)
def test_node(operator, opset, inputs, options, shapes):
    constants = [k for k, x in enumerate(inputs) if k and x is not None]
    named = shapes and {0: [f"n{axis}" for axis in range(np.ndim(inputs[0]))]}
    check_node(operator, inputs, opset=opset, constants=constants, shapes=named, **options)


def test_one_hot_counts_from_the_end_only_since_version_11():
    # ONNX Runtime counts from the end in version 9 too, against that version's text.
    inputs = [ints(-1, 1), np.int64(2), ints(0, 1)]
    assert run_node("OneHot", inputs, opset=9)[0].tolist() == [[0, 0], [0, 1]]
    assert run_node("OneHot", inputs, opset=11)[0].tolist() == [[0, 1], [0, 1]]


def test_sizes_pass_through_shape_arithmetic_unchanged():
    node = helper.make_node
    nodes = [
        node("Shape", ["x"], ["lead"], end=2),
        node("Concat", ["lead", "heads"], ["to"], axis=0),
        node("Reshape", ["x", "to"], ["split"]),
        node("Gather", ["lead", "one"], ["length"]),
        node("Slice", ["table", "zero", "length", "one"], ["positions"]),
        node("Expand", ["positions", "lead"], ["spread"]),
        node("Slice", ["x", "zero", "one", "one"], ["first"]),
        node("Slice", ["x", "one", "end", "one"], ["rest"]),
        node("Concat", ["rest", "first"], ["rolled"], axis=1),
    ]
    constants = {"heads": ints(-1, 5), "zero": ints(0), "one": ints(1), "end": ints(END)}
    constants["table"] = np.arange(512)[None]
    names, shapes = ["split", "spread", "rolled"], {"x": ("batch", "length", 5)}
    model = make_model(nodes, {"x": X}, names, constants, shapes=shapes)
    (x,), outputs = tensorc.onnx.load(model)
    assert [y.shape for y in outputs] == [(*x.shape[:2], 1, 5), x.shape[:2], x.shape]
    check_model(model, {"x": X})


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message"),
    [
        ("Reshape", [X, ints(-3, 5)], {}, "below -1"),
        ("Tile", [X, ints(2)], {}, "each axis"),
        ("Pad", [X, ints(1, 1)], {}, "two entries"),
        ("Slice", [X, ints(0, 0), ints(1)], {}, "one length"),
        ("Split", [X, ints(1, 2)], {"outputs": 3}, "do not match"),
    ],
)
def test_malformed_node_is_refused(operator, inputs, options, message):
    with pytest.raises(tensorc.Error, match=message):
        run_node(operator, inputs, opset=18, **options)
