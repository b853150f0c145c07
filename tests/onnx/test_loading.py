"""What `load` makes of a graph: its inputs, its folding, and its functions."""

import io
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, parser
from onnx.helper import make_node

import tensorc
from te.tensor import Constant, operations
from tensorc import te
from tensorc.onnx import UnknownValueError, UnsupportedError, load
from tests.onnx.support import assert_close, check_model, make_model, runtime_outputs

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def parse(text, opset=18):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {text}')


def check_loaded(model, *calls, target=None, **options):
    """One declaration must serve each list of arrays."""
    inputs, outputs = load(model, **options)
    kernel = target and tensorc.build(inputs, outputs, target)
    for arrays in calls:
        results = kernel(*arrays) if kernel else te.evaluate(inputs, outputs, *arrays)
        named = {x.name: array for x, array in zip(inputs, arrays, strict=True)}
        assert_close(results, runtime_outputs(model, named))
    return outputs


def test_onnx_is_imported_on_first_use_and_its_absence_is_explained():
    program = """
import sys, tensorc
assert "onnx" not in sys.modules
sys.modules["onnx"] = None
try:
    tensorc.onnx
except tensorc.Error as error:
    print(error)
"""
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert 'pip install ".[onnx]"' in printed


TWO_INPUTS = parse("""g (float[n, m] b, float[n, 3] a, float[?] unused, float[3] w)
    => (float[n, m] y, float[n, 3] x) <float[3] w = {1, 2, 3}> { x = Mul(a, w)  y = Neg(b) }""")


def test_inputs_and_outputs_keep_their_order_and_share_named_sizes():
    (b, a, unused), (y, x) = load(TWO_INPUTS)
    assert [b.name, a.name, unused.name] == ["b", "a", "unused"]
    assert a.shape == (b.shape[0], 3) == x.shape and y.shape == b.shape
    assert not isinstance(a.shape[0], int)


@pytest.mark.parametrize("shapes", [{"b": (5, 2)}, {"n": 5, "m": 2}, {"a": [5, 3], "m": 2}])
def test_fixing_a_dimension_fixes_it_everywhere(shapes):
    _, outputs = load(TWO_INPUTS, shapes)
    assert [y.shape for y in outputs] == [(5, 2), (5, 3)]


def test_outputs_may_be_inputs_constants_or_repeats(target):
    x = floats(3)
    nodes = [make_node("Neg", ["x"], ["a"]), make_node("Neg", ["x"], ["b"])]
    constants = {"w": floats(2, 20), "one": np.float32(1)}
    check_model(
        make_model(nodes, {"x": x}, ["x", "w", "one", "a", "b"], constants), {"x": x}, target=target
    )


HEADS = """g (float[batch, length, 12] x, float[16, 12] table) => (float[] y) {
    shape = Shape(x)
    zero = Constant<value_int = 0>()
    first = Constant<value_ints = [0]>()
    batch = Gather(shape, zero)
    batches = Unsqueeze(batch, first)
    length = Shape<start = 1, end = 2>(x)
    positions = Slice(table, first, length)
    placed = Add(x, positions)
    narrow = Cast<to = 6>(shape)
    wide = Cast<to = 7>(narrow)
    count = ReduceProd(wide)
    rows = Mul(batches, length)
    three = Constant<value_ints = [3]>()
    width = Div(count, rows)
    depth = Div(width, three)
    wanted = Concat<axis = 0>(batches, length, three, depth)
    heads = Reshape(placed, wanted)
    open = Constant<value_ints = [2, -1, -1, -1, -1]>()
    rank = Shape(open)
    ones = ConstantOfShape<value = int64[1] {1}>(rank)
    negative = Neg(ones)
    is_open = Equal(open, negative)
    extents = Where(is_open, ones, open)
    y = Expand(heads, extents)
}"""


def test_shape_arithmetic_is_folded_over_run_time_sizes(target):
    calls = [[floats(batch, length, 12), floats(16, 12)] for batch, length in ((1, 16), (3, 5))]
    (y,) = check_loaded(parse(HEADS), *calls, target=target)
    assert str(y.shape) == "(2, batch, length, 3, 4)"
    assert not any(x.dtype.kind in "ib" for op in operations([y]) for x in op.outputs)


@pytest.mark.parametrize("node", ["Add(a, b)", "MatMul(a, b)", "Concat<axis = -2>(a, b)"])
def test_extents_that_must_agree_are_checked_at_each_call(node):
    model = parse(f"g (float[i, j, k] a, float[?, ?, 3] b) => (float[] y) {{ y = {node} }}")
    check_loaded(model, [floats(2, 3, 3), floats(2, 3, 3)])
    with pytest.raises(tensorc.ShapeError, match=r"that gives 'y' needs \w+ to equal"):
        te.evaluate(*load(model), floats(2, 3, 3), floats(4, 3, 3))


def test_a_size_may_pass_through_floats(target):
    model = parse("""g (float[n] x) => (float[] y, float[] z) {
        shape = Shape(x)
        n = Cast<to = 1>(shape)
        root = Sqrt(n)
        side = Cast<to = 7>(root)
        y = ConstantOfShape<value = float[1] {2}>(side)
        z = Div(x, root)
    }""")
    check_loaded(model, [floats(10)], [floats(16)], target=target)


@pytest.mark.parametrize("operator", ["Add", "Mul", "Div", "Mod", "Max", "Less"])
@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint64"])
def test_folding_gives_what_a_kernel_gives(operator, dtype):
    limits = np.iinfo(dtype)
    a = np.array([-7, 7, limits.max, limits.max // 2 + 1, limits.min], object)
    b = np.array([2, -2, 3, 2, 5], object)
    arrays = {
        name: np.array(abs(x) if dtype == "uint64" else x, dtype)
        for name, x in zip("ab", (a, b), strict=True)
    }
    nodes = [make_node(operator, ["a", "b"], ["y"])]
    _, folded = load(make_model(nodes, {}, ["y"], arrays))
    assert len(operations(folded)) == 1
    computed = te.evaluate(*load(make_model(nodes, arrays, ["y"])), *arrays.values())
    assert_close(te.evaluate([], folded), computed)


def test_scalars_become_literals_and_repeats_are_merged():
    model = parse("""g (float[4] x) => (float[4] y) {
        two = Constant<value_float = 2.0>()
        again = Constant<value_float = 2.0>()
        a = Pow(x, two)
        b = Pow(x, again)
        unused = own.Unknown(a)
        y = Add(a, b)
    }""")
    inputs, outputs = load(model)
    assert len(operations(outputs)) == 3
    assert te.evaluate(inputs, outputs[0], np.float32([1, 2, 3, -4])).tolist() == [2, 8, 18, 32]


def test_a_long_shuffled_chain_needs_no_recursion():
    count = 3000
    nodes = [make_node("Neg", [f"x{n}"], [f"x{n + 1}"]) for n in reversed(range(count))]
    x = floats(2)
    inputs, outputs = load(make_model(nodes, {"x0": x}, [f"x{count}"]))
    assert_close(te.evaluate(inputs, outputs, x), [x])


BRANCH = """g (float[n] x) => (float[n] y) {
    size = Size(x)
    limit = Constant<value_int = %d>()
    is_long = Greater(size, limit)
    doubled = Add(x, x)
    y = If(is_long) <
        then_branch = a () => (float[n] t) { t = Neg(doubled) },
        else_branch = b () => (float[n] e) <float k = {3}> { e = Mul(x, k) }>
}"""


def test_if_takes_the_branch_that_sizes_decide():
    check_loaded(parse(BRANCH % -1), [floats(2)])
    for n in (2, 5):
        check_loaded(parse(BRANCH % 3), [floats(n)], shapes={"n": n})
    with pytest.raises(UnknownValueError, match=r"If node 'y': 'cond' must be known.*shapes="):
        load(parse(BRANCH % 3))


def test_a_models_own_functions_take_attributes_and_optional_inputs():
    model = parse("""g (float[5] x) => (float[5] y) {
        top = Constant<value_float = 0.5>()
        a = own.Outer<slope = 0.3>(x)
        b = own.Outer(x, top)
        y = Sub(a, b)
    }
    <domain: "own", opset_import: ["": 18, "own": 1]>
    Outer <slope: float = 0.7> (x, top) => (y) {
        a = own.Inner<alpha: float = @slope>(x)
        y = Clip(a, "", top)
    }
    <domain: "own", opset_import: ["": 18]>
    Inner <alpha> (x) => (y) { y = LeakyRelu<alpha: float = @alpha>(x) }""")
    x = np.float32([-2, -1, 0, 1, 2])
    assert_close(te.evaluate(*load(model), x), [np.float32([0.8, 0.4, 0, 0.5, 1.5])])


def test_values_fix_an_input_that_gives_a_shape():
    model = parse("g (float[6] x, int64[2] s) => (float[] y) { y = Reshape(x, s) }")
    with pytest.raises(UnknownValueError, match=r"Reshape node 'y': 'shape'.*data of 's'"):
        load(model)
    (x,), (y,) = load(model, values={"s": np.array([3, -1])})
    assert (x.name, y.shape) == ("x", (3, 2))


def test_a_size_that_depends_on_data_is_never_silently_padded():
    model = parse("g (float[4] x) => (int64[1, ?] y) { y = NonZero(x) }")
    with pytest.raises(UnsupportedError, match=r"size depends on data, at 'y'.*padded=True"):
        load(model)
    y, count = te.evaluate(*load(model, padded=True), np.float32([0, 3, 0, 1]))
    assert y.shape == (1, 4) and y[:, : count.item()].tolist() == [[1, 3]]
    for reader in ("Neg", "Shape"):
        model = parse(f"g (float[4] x) => (int64[] z) {{ y = NonZero(x)  z = {reader}(y) }}")
        with pytest.raises(UnsupportedError, match="one kernel cannot use it"):
            load(model, padded=True)


def test_outputs_have_their_names_even_if_they_repeat_a_tensor():
    model = parse("""g (float[4] x) => (float[] a, float[] b, float[] c, float[] d, int64[] e)
        <int64[1] k = {2}> { a = Neg(x)  b = Neg(x)  c = Identity(x)  d, e = TopK(x, k) }""")
    inputs, outputs = load(io.BytesIO(model.SerializeToString()))
    assert [x.name for x in (*inputs, *outputs)] == list("xabcde")
    check_loaded(model, [floats(4)])


def test_a_data_dependent_size_of_constants_is_folded():
    model = parse("""g (float[3] x) => (float[] y) <bool[3] keep = {1, 0, 1}> {
        places = NonZero(keep)
        y = Gather(x, places)
    }""")
    check_loaded(model, [floats(3)])


def test_a_range_of_floats_up_to_a_run_time_size():
    text = """g (float[n] x) => (float[] y) <float start = {%s}, float step = {2}> {
        size = Size(x)
        limit = Cast<to = 1>(size)
        y = Range(start, limit, step)
    }"""
    check_loaded(parse(text % 3), *([floats(n)] for n in (1, 7, 8)))
    with pytest.raises(UnknownValueError, match="run-time sizes"):
        load(parse(text % 0.5))


def test_a_model_and_weights_that_are_links_into_a_download_cache(tmp_path):
    x, blobs, snapshot = floats(2, 40), tmp_path / "blobs", tmp_path / "snapshot"
    model = make_model([make_node("Add", ["x", "w"], ["y"])], {"x": x}, ["y"], {"w": x})
    blobs.mkdir()
    snapshot.mkdir()
    onnx.save(model, blobs / "m.onnx", save_as_external_data=True, location="w", size_threshold=0)
    for name, digest in (("m.onnx", "1f"), ("w", "2e")):
        (snapshot / name).symlink_to((blobs / name).rename(blobs / digest))
    assert_close(te.evaluate(*load(snapshot / "m.onnx"), x), [x + x])


def test_external_and_sparse_weights(tmp_path):
    x, w = floats(2, 40), floats(40, 3)
    nodes = [make_node("MatMul", ["x", "w"], ["a"]), make_node("Add", ["a", "b"], ["y"])]
    model = make_model(nodes, {"x": x}, ["y"], {"unused": floats(50), "w": w})
    values = helper.make_tensor("b", TensorProto.FLOAT, [2], [5, 7])
    places = helper.make_tensor("places", TensorProto.INT64, [2], [1, 5])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [2, 3]))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=100)
    expected = x @ w + np.float32([[0, 5, 0], [0, 0, 7]])
    assert_close(te.evaluate(*load(tmp_path / "m.onnx"), x), [expected])


def normalised(operator, x, weights, channels, outputs=("y",), **attributes):
    statistics = {name: floats(channels) for name in "gbm"} | {"v": floats(channels) ** 2 + 0.1}
    named = {f"w{position}": w for position, w in enumerate(weights)}
    nodes = [
        make_node(operator, ["x", *named], ["a"], **attributes),
        make_node("BatchNormalization", ["a", *statistics], ["y"], epsilon=0.01),
    ]
    return make_model(nodes, {"x": x}, outputs, named | statistics)


@pytest.mark.parametrize(
    ("operator", "shapes", "attributes"),
    [
        ("Conv", [(1, 4, 5, 5), (12, 2, 3, 3)], {"group": 2}),
        ("Conv", [(2, 4, 5), (12, 4, 2), (12,)], {}),
        ("ConvTranspose", [(1, 4, 3, 3), (4, 6, 2, 2), (12,)], {"group": 2}),
        ("Gemm", [(3, 12), (12, 12), (3, 1)], {"alpha": 0.5, "beta": 2.0}),
        ("Gemm", [(3, 5), (12, 5)], {"transB": 1}),
    ],
)
def test_batch_norm_is_folded_into_weights(operator, shapes, attributes):
    x, *weights = (floats(*shape) for shape in shapes)
    outputs = check_loaded(normalised(operator, x, weights, 12, **attributes), [x])
    assert len([op for op in operations(outputs) if isinstance(op, Constant)]) == 2


def test_a_layer_with_two_readers_is_computed_once():
    x = floats(1, 4, 5, 5)
    y, a = check_loaded(normalised("Conv", x, [floats(12, 4, 3, 3)], 12, ["y", "a"]), [x])
    assert a.op in operations([y])
