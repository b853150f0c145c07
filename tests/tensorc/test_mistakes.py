"""What a user from NumPy, PyTorch or TVM gets wrong first, and what the message must then say.

Each row is a mistake, and the parts of its message: what it concerns, and what to do.
"""

import importlib
import inspect
import math
import shlex
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from click.testing import CliRunner

import tensorc
from tensorc import ops, te
from tensorc.cli.commands import main

DECLARING = [
    ("te.placeholder((None, 3), name='x')", "'x'", "te.var"),
    ("te.placeholder((-1, 3), name='x')", "'x'", "non-negative"),
    ("te.placeholder(3, 4)", "placeholder(shape, dtype, name)"),
    ("te.placeholder((3, 4), 'x')", "placeholder(shape, dtype, name)", "float32"),
    ("te.placeholder(3, 'complex64', 'x')", "'x'", "complex64", "use one of"),
    ("te.placeholder(A)", "a NumPy array", ".shape"),
    ("te.var('n', dtype='int32')", "no argument 'dtype'", "var(name='n')"),
    ("te.constant([[1, 2], [3]], name='w')", "'w'", "equal lengths"),
    ("te.constant('w.npy', name='w')", "'w'", "array of numbers", "a str"),
    ("te.constant(a, name='w')", "'w'", "array of numbers", "a Tensor"),
    ("te.reduce_axis(0, 4)", "reduce_axis((0, 4))"),
    ("te.reduce_axis(range(4), 'r')", "'r'", "(start, stop)"),
    ("te.compute(a, lambda i, j: a[i, j], 'y')", "'y'", ".shape"),
    ("te.compute(4, a, 'y')", "'y'", "needs a function"),
    ("te.compute(4, fcompute=lambda i: i)", "'fcompute'", "try 'function'"),
    ("y(lambda i, j: a[i, j])", "'y'", "(i, j)", "one index for each axis"),
    ("y(lambda i: None)", "'y'", "return the element's value"),
    ("y(lambda i: a)", "Tensor('a'", "a[i, j]"),
    ("y(lambda i: a[i][0])", "Tensor('a'", "takes 2 indices", "a[i, j]"),
    ("y(lambda i: a[i, k])", "'y'", "'k'", "te.sum(..., axis=k)"),
    ("y(lambda i: a[i / 2, 0])", "'a'", "use //"),
    ("y(lambda i: te.sum(a[i, :]))", "Tensor('a'", "te.reduce_axis"),
    ("y(lambda i: te.sum(a[i, k]))", "'axis'", "sum(value, axis, where=True)"),
    ("y(lambda i: te.sum(a[i, k], axis=1))", "te.reduce_axis"),
    ("y(lambda i: te.max(a[i, 0], 0))", "te.maximum"),
    ("y(lambda i: te.exp(a[i, 0], 2))", "exp: too many", "exp(x)"),
    ("y(lambda i: sum(a[i, k]))", "a[i, k]", "te.sum"),
    ("y(lambda i: np.sum(a[i, k]))", "a[i, k]", "functions of te"),
    ("y(lambda i: a[i, k].sum())", "a[i, k]", "te.sum"),
    ("y(lambda i: ops.sum(a[i, k], k))", "te.sum"),
    ("y(lambda i: max(a[i, 0], 0))", "a[i, 0]", "te.maximum"),
    ("y(lambda i: a[i, 0] if i > 0 else 0)", "i >= 1", "te.if_then_else"),
    ("y(lambda i: math.exp(a[i, 0]))", "a[i, 0]", "te.exp"),
    ("y(lambda i: np.exp(a[i, 0]))", "a[i, 0]", "functions of te"),
    ("y(lambda i: round(a[i, 0]))", "a[i, 0]", "te.round"),
    ("y(lambda i: A[i, 0])", "`i`", "te.constant"),
    ("y(lambda i: a[i, 0] * A)", "NumPy array", "te.constant"),
    ("build(a, y(lambda i: a[i, -1]))", "'y' reads a[i, -1]", "never wrap"),
    ("build(a, y(lambda i: a[i + 1, 0]))", "at i = 3", "te.if_then_else"),
    ("te.sum(a, axis=1)", "Tensor('a'", "tensorc.ops"),
    ("te.elementwise(a, abs)", "a function and then its operands"),
    ("te.create_schedule(c.op)", "tensorc.Schedule"),
    ("te.matmul(a, b)", "ops.matmul"),
    ("tensorc.placeholder(3)", "te.placeholder"),
    ("tensorc.lower(s)", "kernel.source"),
]
PROGRAMS = [
    ("te.program(4, lambda i: a[i, 0], 'y')", "'y'", "the first is not an index"),
    ("te.program(4, lambda p, i: [j for j in p.range(3)])", "with p.range"),
    ("te.program(4, lambda p, i: p.variable(0, name='v') + 1)", "'v'", ".value"),
    ("te.program(4, lambda p, i: i + p.variable(0, name='v'))", "'v'", ".value"),
    ("te.program(4, lambda p, i: p.variable(0, name='v') == 0)", "'v'", ".value"),
    ("te.program(4, lambda p, i: p.assign([a[i, 0]], [1]), 'y')", "'y'", "its arrays"),
    ("te.scan(a.shape, lambda s, i, t: s, 0.0, axis=2, name='y')", "'y'", "axis 2 of 2"),
    ("te.scatter(a, 4, lambda i: a[i, 0], name='y')", "'y'", "(index, value"),
]
WHOLE_TENSORS = [
    ("a[:, 0]", "Tensor('a'", "ops.strided_slice"),
    ("a[a > 0]", "Tensor('a'", "ops.compress"),
    ("a.__setitem__((0, 0), 1)", "Tensor('a'", "te.scatter"),
    ("a.reshape(32)", "Tensor('a'", "ops.reshape"),
    ("a.to('float16')", "Tensor('a'", ".astype"),
    ("a.numpy()", "Tensor('a'", "tensorc.build"),
    ("np.exp(a)", "Tensor('a'", "te and ops"),
    ("np.concatenate([a, a])", "Tensor('a'", "te and ops"),
    ("A + a", "Tensor('a'", "te.constant"),
    ("a + b", "Tensor('a'", "Tensor('b'", "do not broadcast"),
    ("a & a", "Tensor('a'", ".astype"),
    ("a @ a", "columns of Tensor('a'", "rows of"),
    ("v + te.placeholder((te.var('n'), 8))", "Tensor('v'", "makes a new size"),
    ("ops.relu(A)", "a NumPy array", "te.constant"),
    ("ops.conv2d(a, b)", "ops.conv?"),
    ("ops.cat([a, a])", "ops.concat"),
    ("ops.softmax(a, dim=1)", "'dim'", "try 'axis'"),
    ("ops.sum(a, 1, keepdim=True)", "try 'keepdims'"),
    ("ops.sum(a, axis=2)", "Tensor('a'", "axis 2 does not exist"),
    ("ops.reshape(a, 2, 16)", "reshape(x, shape"),
    ("ops.reshape(a, (5, 5))", "32 elements of Tensor('a'"),
]
BUILDING = [
    ("build(s, [a, b, c])", "schedule=s"),
    ("build([a, b, c])", "'outputs'", "build(inputs, outputs"),
    ("build([a, b, c], c)", "'c'", "only placeholders"),
    ("build([a], c)", "'b'", "add it"),
    ("build([a, te.placeholder(b.shape, name='b')], c)", "'b'", "another placeholder"),
    ("build([A, B], c)", "NumPy array", "te.placeholder"),
    ("build([v.shape[0], v], -v)", "leave sizes out"),
    ("build([a, b], c[0, 0])", "te.compute"),
    ("build([a, b], c, target='llvm')", "'llvm'", "'c' runs on this CPU"),
    ("build([a, b], c, target='aarch64')", "only an export"),
    ("build([a, b], -c, schedule=s)", "Tensor('c'", "these very tensors"),
    ("build([a, b], c, schedule=s.to_json())", "Schedule.from_json"),
]
SCHEDULING = [
    ("s[a]", "Tensor('a'", "cache_read"),
    ("s['c']", "the very tensors ['c']"),
    ("s.split(i, 4)", "s[tensor].split"),
    ("s[c].rfactor(k)", "s.rfactor"),
    ("s[c].axis", "s[tensor].axes"),
    ("c.axes", "Tensor('c'", "s[tensor].axes"),
    ("s[c].split('i', 4)", "stage 'c'", "one of [i, j, k]"),
    ("s[c].split(i)", "'i'", "factor or nparts"),
    ("s[c].split(i, factors=[None, 2])", "try 'factor'"),
    ("s[c].split(i, 2), s[c].parallel(i)", "'i'", "has been split", "i_outer"),
    ("s[c].tile(i, j, (2, 2))", "tile(x, y, x_factor, y_factor)"),
    ("s[c].vectorize(j, 8)", "vectorize(axis)"),
    ("s[c].fuse(j, i)", "'j', 'i'", "reorder them"),
    ("s[c].parallel(k)", "'k'", "rfactor"),
    ("s[c].compute_inline()", "stage 'c'", "cache_write"),
    ("s[c].bind(i, 'blockIdx')", "'i'", "'group.x'"),
    ("s.cache_read(a).compute_at(s[c], i)", "a_copy", "s[tensor].compute_at"),
    ("tensorc.Schedule.from_json('schedule.json', c)", "the text that to_json gave"),
]
CALLING = [
    ("kernel([A, B])", "(a, b)", "each array by itself"),
    ("kernel(A, B, A @ B)", "(a, b)", "out="),
    ("kernel(A.astype(float), B)", "'a'", "float64", ".astype('float32')"),
    ("kernel(A.tolist(), B)", "'a'", "np.asarray"),
    ("kernel(a, b)", "'a'", "pass the data"),
    ("kernel(B, A)", "'a'", "(4, 8)", "(8, 6)"),
    ("kernel(A, B, out=np.zeros((4, 6)))", "'c'", "np.empty(shape, 'float32')"),
    ("kernel(A, B, out=A)", "the output 'c'", "(4, 6)"),
]
MODELS = [
    ("load('missing.onnx')", "missing.onnx", "No such file"),
    ("load('model.pt')", "model.pt", "torch.onnx.export"),
    ("load('model.onnx', shapes=(1, 3))", "dictionaries", "['x']"),
    ("load('model.onnx', shapes={'input': (1, 3)})", "'input'", "['x']", "['batch']"),
    ("load('model.onnx', shapes={'x': (-1, 3)})", "'x'", "te.var"),
    ("load('model.onnx', shapes={'x': (1, 4)})", "'x'", "(batch, 3)"),
    ("load('model.onnx', shape={'x': (1, 3)})", "try 'shapes'"),
    ("load('model.onnx', values={'x': [[1, 2, 1e99]]})", "'x'", "float32 cannot hold"),
    ("load('model.onnx', values={'x': [[1, 2, 3], [4]]})", "'x'", "equal lengths"),
    ("build(load('model.onnx'))", "build(inputs, outputs"),
    ("tensorc.onnx.backend.prepare('model.onnx', 'CUDA')", "'CUDA'", "'OPENCL'"),
]
EXPORTING = [
    ("export(kernel, 'out')", "export(inputs, outputs, folder"),
    ("export([a, b], c, 'model.onnx')", "model.onnx is not a folder"),
    ("export([a, b], c, 'out', name='my-net')", "'my-net'", "underscores"),
    ("export([a, b], c, 'out', target='arm64')", "'arm64'", "'aarch64'"),
    ("export([a, b], c, 'out', threads=4)", "threads", "'pool'"),
    ("export([a, b], c, 'out', num_threads=4)", "'num_threads'", "cores"),
    ("export([a, b], c, 'out', progress=True)", "progress=", "print"),
    ("tensorc.load(export([a, b], c, 'out'))", "libnet.so", "make -C out"),
]
COMMANDS = [
    ("tensorc export model.onnx", "'export'", "compile, run"),
    ("tensorc run x.npy model.onnx", "x.npy", "model or function first"),
    ("tensorc run model.onnx", "x float32(batch, 3)"),
    ("tensorc run model.onnx x.npy", "'x' must have shape (batch, 3), but has (3,)"),
    ("tensorc run model.onnx model.pt", "model.pt", "np.save"),
    ("tensorc bench model.onnx", "'x'", "--shape batch=1"),
    ("tensorc compile model.onnx --target llvm", "'llvm'", "'aarch64'"),
    ("tensorc compile layers.py", "layers.py:declare"),
    ("tensorc compile layers.py:x", "no function 'x'", "it has negated"),
    ("tensorc compile layers.py:negated", "(inputs, outputs)", "a Tensor"),
]
CALLS = DECLARING + PROGRAMS + WHOLE_TENSORS + BUILDING + SCHEDULING + CALLING + MODELS + EXPORTING

MODEL = """<ir_version: 10, opset_import: ["": 18]>
net (float[batch, 3] x) => (float[batch, 3] y) { y = Relu(x) }"""
LAYERS = "from tensorc import te\nx = te.placeholder(3)\ndef negated(): return -x\n"


@pytest.fixture(scope="module")
def names():
    a, b = te.placeholder((4, 8), name="a"), te.placeholder((8, 6), name="b")
    k = te.reduce_axis(8, name="k")
    c = te.compute((4, 6), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")
    return {
        **{"a": a, "b": b, "c": c, "k": k, "v": te.placeholder((te.var("n"), 8), name="v")},
        **{"A": np.ones((4, 8), np.float32), "B": np.ones((8, 6), np.float32)},
        **{"math": math, "np": np, "tensorc": tensorc, "ops": ops, "te": te},
        **{"build": tensorc.build, "export": tensorc.export, "load": tensorc.onnx.load},
        "kernel": tensorc.build([a, b], c),
        "y": lambda function: te.compute((4,), function, name="y"),
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mistakes")
    onnx.save(onnx.parser.parse_model(MODEL), folder / "model.onnx")
    np.save(folder / "x.npy", np.ones(3, np.float32))
    Path(folder / "layers.py").write_text(LAYERS)
    with zipfile.ZipFile(folder / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", "")
    return folder


@pytest.mark.parametrize("row", CALLS + COMMANDS, ids=lambda row: row[0])
def test_the_message_says_what_is_wrong_and_what_to_do(row, names, folder, monkeypatch):
    monkeypatch.chdir(folder)
    mistake, *parts = row
    if row in COMMANDS:
        result = CliRunner().invoke(main, shlex.split(mistake)[1:], catch_exceptions=False)
        assert result.exit_code != 0
        message = result.stderr
    else:
        s = tensorc.Schedule(names["c"])
        i, j = s[names["c"]].axes
        with pytest.raises(tensorc.Error) as refusal:
            eval(mistake, names | {"s": s, "i": i, "j": j})
        message = str(refusal.value)
    assert all(part in message for part in parts), message


@pytest.mark.parametrize(
    ("package", "call", "extra"),
    [
        ("onnx", "importlib.reload(tensorc.onnx)", "onnx"),
        ("sklearn", "tensorc.tune([a, b], c, trials=1)", "tune"),
        ("distributed", "tensorc.tune([a, b], c, search='random', scheduler='unused')", "cluster"),
    ],
)
def test_a_missing_extra_says_which_to_install(package, call, extra, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(tensorc.Error, match=rf'pip install "\.\[{extra}\]"') as refusal:
        eval(call, names | {"importlib": importlib})
    assert isinstance(refusal.value, ImportError)


@pytest.mark.parametrize("module", [tensorc, te, ops, tensorc.onnx])
def test_other_tools_can_read_the_signature_of_every_function(module):
    for name in module.__all__:
        if inspect.isfunction(function := getattr(module, name)):
            assert str(inspect.signature(function)).startswith("(")
    assert [*inspect.signature(tensorc.build).parameters][:3] == ["inputs", "outputs", "target"]


def test_numpys_scalars_and_sizes_in_numpy_are_no_mistake():
    x = te.placeholder((te.var("n"), 2), name="x")
    count = np.prod(x.shape)
    scaled = te.compute(x.shape, lambda i, j: np.float32(3) * x[np.int64(0) + i, j] / count)
    result = te.evaluate([x], np.float32(1) < np.float32(2) * scaled, np.float32([[1, 0.25]]))
    assert result.tolist() == [[True, False]]


def test_a_list_of_values_takes_the_type_of_its_input():
    inputs, (y,) = tensorc.onnx.load(onnx.parser.parse_model(MODEL), values={"x": [[-1, 2, 0.5]]})
    result = te.evaluate(inputs, y)
    assert result.dtype == np.float32 and result.tolist() == [[0, 2, 0.5]]
