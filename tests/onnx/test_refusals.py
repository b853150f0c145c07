"""Bad and unsupported models get errors that say what is wrong, and where."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.helper import make_node

import tensorc
from tensorc.onnx import ModelError, UnsupportedError, load
from tests.onnx.support import make_model
from tests.onnx.test_loading import TWO_INPUTS, floats, parse

X = {"x": floats(3)}


def weighted():
    return make_model([make_node("Add", ["x", "w"], ["y"])], X, ["y"], {"w": floats(100, 3)})


def test_every_unsupported_operator_is_listed_with_a_node():
    nodes = [
        make_node("Fused", ["x"], ["a"], "first", domain="vendor"),
        make_node("Relu", ["a"], ["b"]),
        make_node("Fused", ["b"], ["c"], "second", domain="vendor"),
        make_node("SequenceConstruct", ["c"], ["y"], "third"),
        make_node("Cast", ["x"], ["z"], "fourth", to=TensorProto.FLOAT8E5M2),
    ]
    with pytest.raises(UnsupportedError) as raised:
        load(make_model(nodes, X, ["y", "z"], opset=19))
    assert str(raised.value).splitlines()[1:] == [
        "  vendor.Fused node 'first' and 1 more: the operator is not supported",
        "  SequenceConstruct node 'third': the operator is not supported",
        "  Cast node 'fourth': the type FLOAT8E5M2 is not supported",
    ]


def test_inputs_and_the_bodies_of_loops_are_listed_too():
    model = parse("""g (string[1] text, int64 n) => (float[] y) {
        x = own.Tokenize(text)
        y = Loop(n, "", x)<body = b (int64 i, bool c, float[] a) => (bool d, float[] z) {
            d = Identity(c)
            z = own.Step(a)
        }>
    }""")
    with pytest.raises(UnsupportedError) as raised:
        load(model)
    assert [line.partition(":")[0].strip() for line in str(raised.value).splitlines()[1:]] == [
        "the input 'text'",
        "own.Tokenize node 'x'",
        "Loop node 'y'",
        "own.Step node 'z' in Loop node 'y'",
    ]


@pytest.mark.parametrize(("opset", "message"), [(6, "too old"), (10**6, "newer than")])
def test_opsets_out_of_range(opset, message):
    with pytest.raises(UnsupportedError, match=message):
        load(make_model([make_node("Add", ["x", "x"], ["y"])], X, ["y"], opset=opset))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a = Neg(y)  y = Add(a, x)", "cycle through Add node 'y'"),
        ("y = Neg(y)", "cycle"),
        ("y = Neg(x)  y = Abs(x)", "'y' is written twice"),
        ("y = Neg(nothing)", "Neg node 'y': 'nothing' is not an input"),
        ("z = Neg(x)", "'y' is not an input"),
        ("y = Neg(x, x)", "has 2 inputs, but takes at most 1"),
        ('y = Add(x, "")', "the input 'B' is missing"),
        ("y = Neg<alpha = 1.0>(x)", "no attribute 'alpha'"),
        ("y = Softmax<axis = 1.5>(x)", "'axis' must be of type INT"),
        ("y = Cast(x)", "the attribute 'to' is missing"),
        ("y = Cast<to = 999>(x)", "999 is not one of ONNX's element types"),
        ("y = Cast<to = 7>(x)", "the output 'y'.* not of its declared type"),
        ("n = Size(x)  y = Add(x, n)", "must have the same type"),
        ("y = Softmax<axis = 3>(x)", "Softmax node 'y': .*axis 3 does not exist"),
        ("s = Constant<value_ints = [1125899906842624]>()  y = ConstantOfShape(s)", "limits"),
    ],
)
def test_malformed_graphs(body, message):
    with pytest.raises(tensorc.Error, match=message):
        load(parse(f"g (float[3] x) => (float[3] y) {{ {body} }}"))


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"c": (1,)}, r"names 'c', but the inputs are \['b', 'a', 'unused'\]"),
        ({"a": (2, 4)}, r"'a' must have shape \(n, 3\), not \(2, 4\)"),
        ({"a": (2,)}, "must have shape"),
        ({"a": 2}, "must be a tuple"),
        ({"a": (-1, 3)}, "not a non-negative integer"),
        ({"n": 2.5}, "not a non-negative integer"),
        ({"b": (2**30, 2**30)}, "limits"),
        ([(2, 3)], "dictionaries"),
    ],
)
def test_wrong_shapes(shapes, message):
    with pytest.raises(tensorc.Error, match=message):
        load(TWO_INPUTS, shapes)


@pytest.mark.parametrize(
    ("kind", "message"),
    [("string[3]", "STRING"), ("seq(float[3])", "not a tensor"), ("float[]", "no shape")],
)
def test_unusable_inputs(kind, message):
    with pytest.raises(tensorc.Error, match=f"'x'.*{message}"):
        load(parse(f"g ({kind} x) => ({kind} y) {{ y = Identity(x) }}"))


def test_files_that_are_cut_short_or_absent(tmp_path):
    data, path = weighted().SerializeToString(), tmp_path / "model.onnx"
    with pytest.raises(ModelError, match="cannot be read"):
        load(path)
    for length in range(len(data)):
        with pytest.raises(ModelError, match="truncated"):
            load(data[:length])
    path.write_text("not a model")
    with pytest.raises(ModelError, match=r"model\.onnx is truncated"):
        load(path)
    with pytest.raises(tensorc.ArgumentError, match="must be a path"):
        load(3)


def test_damaged_bytes_give_only_our_errors():
    data, random = TWO_INPUTS.SerializeToString(), np.random.default_rng(0)
    refused = 0
    for _ in range(1500):
        damaged = bytearray(data)
        damaged[random.integers(len(data))] = random.integers(256)
        try:
            load(bytes(damaged))
        except tensorc.Error:
            refused += 1
    assert refused > 750


@pytest.mark.parametrize(
    ("dims", "message"),
    [([101, 3], "cannot be read"), ([-100, 3], "negative"), ([2**62], "limits")],
)
def test_weights_whose_shape_belies_their_data(dims, message):
    model = weighted()
    model.graph.initializer[0].dims[:] = dims
    with pytest.raises(tensorc.Error, match=message):
        load(model)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, "'gone.bin' of 'w' is missing"),
        ({"location": "../outside.bin"}, "outside the model's folder"),
        ({"location": "{parent}/outside.bin"}, "outside the model's folder"),
        ({"location": "link.bin"}, "outside the model's folder"),
        ({"location": "inside.bin", "offset": "4"}, "truncated"),
        ({"location": "inside.bin", "offset": "-4"}, "truncated"),
        ({"location": "inside.bin", "offset": "far"}, "cannot be read"),
        ({"location": "inside.bin", "length": "8"}, "needs 1200"),
    ],
)
def test_bad_weight_files(tmp_path, entries, message):
    model, folder = weighted(), tmp_path / "model"
    weight = model.graph.initializer[0]
    folder.mkdir()
    for path in (folder / "inside.bin", tmp_path / "outside.bin"):
        path.write_bytes(weight.raw_data)
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    weight.ClearField("raw_data")
    weight.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        weight.external_data.add(key=key, value=value.format(parent=tmp_path))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(ModelError, match=message):
        load(folder / "model.onnx")
    with pytest.raises(ModelError, match="given by its path"):
        load(onnx.load(folder / "model.onnx", load_external_data=False))


@pytest.mark.parametrize(("callees", "message"), [([0], "recurse"), (range(1, 31), "expands to")])
def test_functions_that_expand_without_end(callees, message):
    def call(number, x, y):
        return make_node(f"F{number}", [x], [y], domain="own")

    functions = [
        helper.make_function(
            "own", f"F{n}", ["x"], ["y"], [call(m, "x", "a"), call(m, "a", "y")], []
        )
        for n, m in enumerate(callees)
    ]
    with pytest.raises(ModelError, match=message):
        load(make_model([call(0, "x", "y")], X, ["y"], functions=functions))


def test_subgraphs_nested_too_deeply():
    model = make_model([make_node("If", ["x"], ["y"])], X, ["y"])
    node = model.graph.node[0]
    for _ in range(2000):
        node = node.attribute.add(name="then_branch").g.node.add(op_type="If")
    with pytest.raises(ModelError, match="nest more than 32 deep"):
        load(model)
