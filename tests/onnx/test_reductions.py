"""Reductions in older opsets, and in forms that ONNX's node tests leave out."""

import numpy as np
import pytest

from tests.onnx.support import check_node, run_node

X = np.random.default_rng(0).uniform(0.5, 2, (3, 4, 5)).astype(np.float32)
KINDS = ("Sum", "Prod", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("opset", "attributes"), [(7, {}), (7, {"axes": [0, 2]}), (11, {"axes": [-2], "keepdims": 0})]
)
def test_axes_as_an_attribute(kind, opset, attributes):
    check_node(f"Reduce{kind}", [X], opset=opset, shapes={0: ("n", "m", 5)}, **attributes)


@pytest.mark.parametrize("kind", KINDS[:8])
def test_integers_keep_their_type(kind):
    check_node(
        f"Reduce{kind}", [np.int32([[-7, 2, 1], [3, 4, 6]])], opset=13 - (kind == "Sum"), axes=[1]
    )


def test_reducing_no_axes_still_takes_the_other_steps():
    for kind, expected in (("SumSquare", X * X), ("LogSum", np.log(X)), ("Mean", X)):
        (y,) = run_node(f"Reduce{kind}", [X], opset=18, noop_with_empty_axes=1)
        np.testing.assert_allclose(y, expected, rtol=1e-6, strict=True)


def test_float16_is_rounded_only_at_the_end():
    x = np.float16([60000, 60000])
    assert run_node("ReduceLogSum", [x], opset=13)[0] == np.float16(np.log(120000))
    assert run_node("ReduceL2", [np.float16([300, 400])], opset=13)[0] == 500


@pytest.mark.parametrize("operator", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize(
    ("opset", "attributes"), [(7, {}), (11, {"axis": -1}), (12, {"select_last_index": 1})]
)
def test_positions_among_ties(operator, opset, attributes):
    check_node(operator, [X.round()], opset=opset, **attributes)
