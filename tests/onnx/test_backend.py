"""ONNX's Backend interface, and when it compiles again."""

from functools import partial

import numpy as np
import pytest
from onnx.helper import make_node

import tensorc
from te.tensor import Compute, operations
from tensorc import te
from tensorc.onnx import UnsupportedError, backend
from tensorc.onnx.session import Session
from tests.onnx.support import assert_close, check_model, runtime_outputs
from tests.onnx.test_loading import BRANCH, HEADS, floats, parse


def plans_made(model, *calls):
    """Check each call against ONNX Runtime, and count the kernels that they took."""
    built = []

    def build(inputs, outputs):
        built.append(outputs)
        return partial(te.evaluate, inputs, outputs)

    session = Session(model, build)
    for arrays in calls:
        named = dict(zip(session.input_names, arrays, strict=True))
        assert_close(session.run(arrays), runtime_outputs(model, named))
    return len(built)


@pytest.mark.parametrize("device", ["CPU", "OPENCL"])
def test_the_interface(device):
    model = parse("g (float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }")
    a, b = floats(4), floats(4)
    assert backend.supports_device(device) and backend.is_compatible(model, device)
    session = backend.prepare(model, device)
    assert_close([session.run({"b": b, "a": a})["y"], session.run([a, b]).y], [a - b] * 2)
    assert_close(backend.run_model(model, [a, b], device), [a - b])
    assert_close(backend.run_node(make_node("Mul", ["a", "a"], ["y"]), [a, a], device), [a * a])


def test_wrong_calls():
    model = parse("g (float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }")
    session, a = backend.evaluated(model), floats(4)
    for inputs, error in (
        ([a], tensorc.ArgumentError),
        ({"a": a, "c": a}, tensorc.ArgumentError),
        ([a, a.astype("float64")], tensorc.DTypeError),
        ([a, floats(2, 2)], tensorc.ShapeError),
        ([a, floats(3)], tensorc.Error),
    ):
        with pytest.raises(error):
            session.run(inputs)
    with pytest.raises(tensorc.SettingError, match="CUDA"):
        backend.prepare(model, "CUDA")
    assert not backend.supports_device("CUDA")


def test_an_unsupported_model_is_refused_when_it_is_prepared():
    model = parse("g (float[n] x) => (float[n] y) { y = own.Fused(x) }")
    assert not backend.is_compatible(model)
    with pytest.raises(UnsupportedError, match="Fused"):
        backend.prepare(model)


def test_one_kernel_serves_every_size():
    assert plans_made(parse(HEADS), *([floats(2, n, 12), floats(16, 12)] for n in (1, 5, 9))) == 1


def test_a_kernel_is_kept_for_each_value_that_fixes_a_shape():
    model = parse("g (float[n] x, int64[2] s) => (float[] y) { y = Reshape(x, s) }")
    calls = [(6, [2, -1]), (6, [-1, 2]), (8, [2, -1]), (4, [-1, 2])]
    assert plans_made(model, *([floats(n), np.array(s)] for n, s in calls)) == 2


def test_a_kernel_is_kept_for_each_shape_where_one_cannot_serve():
    assert plans_made(parse(BRANCH % 3), *([floats(n)] for n in (2, 5, 2, 5))) == 2
    ranks = parse("g (float[] x) => (float[] y) { y = Neg(x) }")
    assert plans_made(ranks, [floats(2)], [floats(2, 3)], [floats(2)]) == 2


def test_an_open_size_of_one_broadcasts():
    model = parse("g (float[n] a, float[m] b) => (float[] y) { y = Sub(a, b) }")
    assert plans_made(model, [floats(3), floats(3)], [floats(4), floats(4)]) == 1
    plans_made(model, [floats(3), floats(1)], [floats(1), floats(2)])


def test_results_of_data_dependent_size_are_trimmed_and_used(target):
    model = parse("""g (float[n, 3] x) => (int64[] places, float[] y, float[] z) {
        places = NonZero(x)
        rows = Transpose(places)
        values = GatherND(x, rows)
        zero = Constant<value_float = 0.0>()
        is_positive = Greater(values, zero)
        y = Compress(values, is_positive)
        z = Neg(x)
    }""")
    for x in (np.float32([[0, 2, -1], [3, 0, 0]]), np.zeros((1, 3), np.float32)):
        check_model(model, {"x": x}, target=target)


# The length of a text's speech, as a synthesizer works it out and uses it.
LENGTHS = """g (float[n, 3] x) => (int64[] steps, float[] tail, float[] rows)
    <int64 zero = {0}, int64 one = {1}, int64[1] first = {0}, int64[1] rest = {-1},
     int64[1] end = {9999}> {
    y = Exp(x)
    whole = Cast<to = 7>(x)
    total = ReduceMax<keepdims = 0>(whole)
    steps = Range(zero, total, one)
    length = Unsqueeze(total, first)
    back = Neg(length)
    tail = Slice(y, back, end)
    shape = Concat<axis = 0>(rest, length)
    rows = Reshape(y, shape)
}"""


def peaking(rows, peak):
    x = floats(rows, 3) / 10 + np.float32(min(peak, 0))
    x[0, 0] = peak
    return x


def test_sizes_computed_from_data_take_two_kernels_for_all_calls(target):
    calls = [[peaking(rows, peak)] for rows, peak in ((4, 2), (2000, 5), (6, 9))]
    assert plans_made(parse(LENGTHS), *calls) == 2
    check_model(parse(LENGTHS), {"x": peaking(4, 3)}, target=target)
    with pytest.raises(UnsupportedError, match="one kernel cannot use it"):
        tensorc.onnx.load(parse(LENGTHS))


def test_a_later_kernel_repeats_no_work_and_outlives_a_bad_call():
    built = []

    def build(inputs, outputs):
        built.append([op.name for op in operations(outputs) if isinstance(op, Compute)])
        return partial(te.evaluate, inputs, outputs)

    session = Session(parse(LENGTHS), build)
    assert ["exp" in names for names in built] == [True, False]
    with pytest.raises(tensorc.ShapeError, match=r"computes from data.*is negative"):
        session.run([peaking(4, -2)])
    built.clear()
    assert session.run([peaking(2, 3)]).rows.shape == (2, 3) and not built
