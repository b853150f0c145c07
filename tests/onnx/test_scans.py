"""Scans, selection, recurrent layers and random operators, in versions that node tests lack."""

import numpy as np
import pytest
from onnx import TensorProto
from scipy import stats

import tensorc
from tests.onnx.support import assert_close, check_node, run_node

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape, "float32")


def ties(*shape):
    return random.integers(-2, 3, shape).astype("float32")


def test_cumsum_keeps_its_integer_type():
    x = np.arange(12, dtype="int32").reshape(3, 4)
    check_node("CumSum", [x, np.int32(-2)], opset=11, exclusive=1, reverse=1)


def test_top_k():
    check_node("TopK", [ties(3, 40)], opset=9, outputs=2, k=2)
    check_node("TopK", [ties(5, 3), np.array([4])], opset=10, outputs=2, axis=0)
    check_node("TopK", [ties(2, 70), np.array([3])], opset=11, outputs=2, largest=0)


def test_selection():
    check_node("Compress", [normal(3, 4), np.array([True, False, True])], opset=9, axis=1)
    check_node("Compress", [normal(3, 4), np.zeros(2, bool)], opset=11, axis=-2)
    check_node("NonZero", [ties(3, 2, 4)], opset=9, shapes={0: ("n", 2, 4)})
    for options in ({}, {"axis": -2}):
        check_node("Unique", [np.sign(ties(9, 2))], opset=11, outputs=4, sorted=0, **options)


def test_reverse_sequence_is_time_first():
    check_node("ReverseSequence", [normal(4, 3, 2), np.array([4, 0, 2])], opset=10)


def layer_inputs(operator, directions):
    rows = GATES[operator] * 3
    weights = [normal(directions, *shape) / 2 for shape in ((rows, 2), (rows, 3), (2 * rows,))]
    inputs = [normal(3, 2, 2), *weights, np.array([2, 3], "int32"), normal(directions, 2, 3)]
    if operator == "LSTM":
        inputs += [2 * normal(directions, 2, 3), normal(directions, 9)]
    return inputs


@pytest.mark.parametrize(
    ("operator", "options"),
    [
        *((name, {"direction": "reverse", "clip": 0.7}) for name in GATES),
        *((name, {"direction": "bidirectional"}) for name in GATES),
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"input_forget": 1}),
        ("RNN", {"direction": "bidirectional", "activations": ["Relu", "Softsign"]}),
        ("GRU", {"activations": ["HardSigmoid", "Softplus"]}),
        (
            "LSTM",
            {
                "direction": "bidirectional",
                "activations": ["Sigmoid", "LeakyRelu", "ScaledTanh", "Affine", "Elu", "Tanh"],
                "activation_alpha": [0.1, 1.5, 0.3, 0.8],
                "activation_beta": [0.6, 0.2],
            },
        ),
    ],
    ids=str,
)
def test_recurrent_layers(operator, options):
    inputs = layer_inputs(operator, 2 if options.get("direction") == "bidirectional" else 1)
    outputs, shapes = 3 if operator == "LSTM" else 2, {0: ("steps", 2, 2)}
    check_node(operator, inputs, opset=7, outputs=outputs, shapes=shapes, hidden_size=3, **options)


def test_an_unknown_activation_is_refused():
    with pytest.raises(tensorc.Error, match="'Gelu' is not supported"):
        run_node("RNN", layer_inputs("RNN", 1), opset=14, hidden_size=3, activations=["Gelu"])


@pytest.mark.parametrize(("opset", "mask"), [(7, "float32"), (10, "bool")])
def test_dropout_keeps_everything_at_inference(opset, mask):
    x = normal(5)
    assert_close(run_node("Dropout", [x], opset=opset, outputs=2), [x, np.ones(5, mask)])


@pytest.mark.parametrize("training", [False, True])
def test_dropout_takes_its_mode_at_the_call(training):
    x, rate = normal(2000), 0.25 * training
    y, mask = run_node(
        "Dropout", [x, np.float32(0.25), np.bool_(training)], opset=13, outputs=2, seed=1
    )
    assert_close([y], [x * mask / np.float32(1 - rate)])
    assert stats.binomtest((~mask).sum(), x.size, rate).pvalue > 1e-3


@pytest.mark.parametrize(
    ("operator", "options", "distribution"),
    [
        ("RandomNormal", {"mean": 1.0, "scale": 2.0}, stats.norm(1, 2)),
        ("RandomUniform", {"low": -1.0, "high": 3.0}, stats.uniform(-1, 4)),
    ],
)
def test_random_tensors(operator, options, distribution):
    (plain,) = run_node(operator, [], opset=7, shape=[40, 50], seed=0.5, **options)
    (like,) = run_node(f"{operator}Like", [np.zeros((40, 50))], opset=22, seed=0.25, **options)
    for y, dtype in ((plain, "float32"), (like, "float64")):
        assert (y.shape, y.dtype) == ((40, 50), dtype)
        assert stats.kstest(y.ravel(), distribution.cdf).pvalue > 1e-3
    assert abs(np.corrcoef(plain.ravel(), like.ravel())[0, 1]) < 0.1


def test_only_a_seed_repeats_a_stream():
    def draw(**options):
        return run_node("RandomUniform", [], opset=7, shape=[8], **options)[0].tolist()

    assert draw(seed=3.0) == draw(seed=3.0)
    assert draw() != draw()


def test_bernoulli_and_multinomial():
    p = np.full(2000, 0.2, "float32")
    (ones,) = run_node("Bernoulli", [p], opset=15, seed=1.0, dtype=TensorProto.INT32)
    logits = np.log(np.array([[0.8, 0.2]], "float32"))
    (classes,) = run_node("Multinomial", [logits], opset=7, seed=1.0, sample_size=500)
    for y in (ones, classes):
        assert y.dtype == "int32"
        assert stats.binomtest(y.sum(), y.size, 0.2).pvalue > 1e-3
