"""The `tensorc` command, on files as people save them."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from click.testing import CliRunner

import tensorc
from tensorc.cli.commands import main
from tests.aot.support import contents, make

MODEL = """\
# Größen in Zeilen
from tensorc import Schedule, ops, te

print("what a script prints is no result")

def layer(width=3):
    x, b = te.placeholder((te.var("n"), width), name="x"), te.placeholder((width,), name="b")
    return [x, b], ops.relu(x + b)

def pair():
    x = te.placeholder((3,), "bfloat16", name="file")
    y = te.compute((3,), lambda i: x[i] + x[i], name="file")
    return {"both": ([x], [y, y], Schedule([y, y])), "layer": layer()}

def broken():
    return ops.reshape(te.placeholder((3,)), (2, 2))

def forgetful():
    ops.relu(te.placeholder((3,)))

def needy(width):
    return layer(width)

def flat():
    inputs, output = layer()
    return [*inputs, output]

def numbered():
    return {0: layer(), 1: layer()}

def blank():
    return {"": layer(), "other": layer()}

def rows():
    n = te.var("n")
    x, y = te.placeholder((n, 3), name="x"), te.placeholder((n, 1), name="y")
    return [x, y], x + y
"""
X, B = np.float32([[1, -2, 3], [4, 5, -6]]), np.float32([1, 1, 1])
Y = np.maximum(X + B, 0)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("model.py").write_text(MODEL, "utf-8")
    text = """<ir_version: 8, opset_import: ["": 17]>
        layer (float[batch, 3] x, float[3] b) => (float[batch, 3] y) {
            s = Add(x, b)
            y = Relu(s)
        }"""
    onnx.save(onnx.parser.parse_model(text), "my-model.onnx")
    np.save("x.npy", X), np.save("b.npy", B), np.save("wide.npy", X.astype("float64"))
    Path("rate=2").mkdir(), np.save("rate=2/x.npy", X)
    np.save("brain.npy", X.astype(ml_dtypes.bfloat16)), np.save("huge.npy", X * np.float64(1e300))
    np.savez("named.npz", b=B, x=X), np.savez_compressed("unnamed.npz", X, B)


def tensorc_(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout) if "--json" in line else result.stdout


@pytest.mark.parametrize(
    "line",
    [
        "model.py:layer x.npy b.npy",
        "model.py:layer b.npy x=x.npy",
        "model.py:layer rate=2/x.npy b.npy",
        "model.py:layer b.npy x=rate=2/x.npy",
        "model.py:layer brain.npy b.npy --cast",
        "model.py:layer named.npz",
        "model.py:layer unnamed.npz",
        "model.py:layer wide.npy b.npy --cast",
        "model.py:pair --function layer named.npz",
        "model.py:layer named.npz --target opencl",
        "my-model.onnx named.npz",
        "my-model.onnx named.npz --shape x=2x3",
    ],
)
def test_run(line):
    (output,) = tensorc_(f"run {line} -o y.npy --json")["outputs"]
    np.testing.assert_array_equal(np.load("y.npy"), Y)
    assert (output["shape"], output["max"], output["mean"]) == ([2, 3], 6, pytest.approx(Y.mean()))


@pytest.mark.parametrize(
    "line", ["x.npy b.npy -o x.npy", "b.npy x=x.npy -o link.npy", "named.npz -o ./named.npz"]
)
def test_run_never_replaces_an_input(line):
    Path("link.npy").symlink_to("x.npy")
    before = contents(Path())
    result = CliRunner().invoke(main, f"run model.py:layer {line}".split())
    assert result.exit_code == 1 and "would replace an input" in result.stderr
    assert contents(Path()) == before


def test_run_replaces_an_earlier_output_through_a_link():
    Path("y.npy").symlink_to("wide.npy")
    tensorc_("run model.py:layer named.npz -o y.npy")
    np.testing.assert_array_equal(np.load("wide.npy"), Y)


def test_run_keeps_every_name_and_type():
    np.save("h.npy", np.array([1, np.nan, 3], ml_dtypes.bfloat16))
    result = tensorc_("run model.py:pair --function both h.npy -o y.npz --json")
    assert [(x["max"], x["not_finite"]) for x in result["outputs"]] == [(6, 1)] * 2
    with np.load("y.npz") as saved:
        assert list(saved) == ["file", "file_1"]
        assert saved["file_1"].view(ml_dtypes.bfloat16)[2] == 6


@pytest.mark.parametrize(
    ("encoding", "newline", "first"),
    [("utf-8-sig", "\r\n", ""), ("cp1252", "\n", "# -*- coding: cp1252 -*-\n")],
)
def test_a_python_file_is_read_as_python_reads_it(encoding, newline, first):
    Path("sub").mkdir()
    Path("sub/beside_the_model.py").write_text("")
    Path("sub/Model.PY").write_text(
        f"{first}import beside_the_model\n{MODEL}", encoding, newline=newline
    )
    assert "relu  float32  [2, 3]" in tensorc_("run sub/Model.PY:layer named.npz")


@pytest.mark.parametrize("value", ["[3,2]", "shape.npy"])
def test_a_model_that_needs_constants_and_padding(value):
    text = """<ir_version: 8, opset_import: ["": 17]>
        find (float[2, 3] x, int64[2] shape) => (int64[2, found] places) {
            y = Reshape(x, shape)
            places = NonZero(y)
        }"""
    onnx.save(onnx.parser.parse_model(text), "find.onnx")
    np.save("shape.npy", [3, 2]), np.save("y.npy", Y)
    line = "run find.onnx y.npy -o found.npz"
    for option in (f"--value shape={value}", "--padded"):
        assert option.split()[0] in CliRunner().invoke(main, line.split()).stderr
        line += f" {option}"
    tensorc_(line)
    with np.load("found.npz") as saved:
        places, count = saved.values()
    np.testing.assert_array_equal(places[:, :count], np.nonzero(Y.reshape(3, 2)))


def test_compile_then_run_and_bench_the_export():
    result = tensorc_("compile my-model.onnx --shape batch=2 --threads none --json")
    assert (result["folder"], result["functions"]) == ("my_model", ["my_model"])
    assert {"my_model.h", "Makefile", "CMakeLists.txt", "main.c"} <= set(result["files"])
    (y,) = tensorc.load(make(Path("my_model"), "libmy_model.so"))(X, B)
    np.testing.assert_array_equal(y, Y)
    assert tensorc_("run my_model named.npz --json")["outputs"][0]["max"] == 6
    assert tensorc_("bench my_model --runs 2 --json")["steps"] is None


def test_compile_a_library_for_several_variants():
    text = tensorc_("compile model.py:pair -o out --name lib -t x86-64-sse2 -t x86-64-avx2")
    assert "make -C out" in text
    assert len(list(Path("out").glob("lib_*_kernels.c"))) == 4
    assert "int lib_both(" in Path("out/lib.h").read_text()


def test_a_name_that_the_terminal_cannot_show_is_escaped():
    result = CliRunner("cp1251").invoke(main, ["compile", "model.py:layer", "-o", "größe"])
    assert result.exit_code == 0 and "gr\\xf6\\xdfe/layer.h" in result.stdout


def test_bench():
    result = tensorc_("bench model.py:layer --shape n=10 --runs 4 --json")
    assert result["runs"] == 4 and 0 < result["min_seconds"] <= result["median_seconds"]
    assert [step["shape"] for step in result["steps"]] == [[10, 3]]
    text = tensorc_("bench my-model.onnx named.npz --seconds 0")
    assert "GFLOP/s" in text and "of 3 calls" in text
    result = tensorc_("bench model.py:rows --shape x=5,3 --runs 1 --json")
    assert result["steps"][0]["shape"] == [5, 3]


def test_show():
    assert "for " in tensorc_("show model.py:layer loops --arg width=40")
    assert "float" in tensorc_("show model.py:layer --json")["c"]
    assert "f32x16" in tensorc_("show model.py:layer c --arg width=40 --target x86-64-avx512")
    assert "get_group_id" in tensorc_("show my-model.onnx opencl --family gpu")


def test_devices():
    result = tensorc_("devices --json")
    assert result["opencl"] == tensorc.opencl_devices() and result["cpu"]["compiler"]
    assert result["cpu"]["threads"] == tensorc.num_threads()
    assert "riscv64" in tensorc_("devices")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("show nothing.onnx", "nothing.onnx does not exist"),
        ("show x.npy", "x.npy"),
        ("show model.py", "name the function too"),
        ("show model.py:other", "it has layer, pair, broken"),
        ("show model.py:broken", "model.py:16: DeclarationError: reshape"),
        ("show model.py:forgetful", "but returned None"),
        ("show model.py:flat loops", "but returned (Tensor, Tensor, Tensor)"),
        ("show model.py:numbered", "must be functions' names"),
        ("compile model.py:blank", "must be functions' names"),
        ("show model.py:layer --arg width={[]:1}", "model.py:7:"),
        ("show model.py:needy", "pass arguments as --arg"),
        ("show model.py:pair", "choose one with --function"),
        ("show model.py:layer --shape n=4", "with --arg"),
        ("show model.py:layer opencl -t riscv64", "the code of this target is c"),
        ("show syntax.py:layer", "syntax.py:2:"),
        ("show utf16.py:layer", "save it as UTF-8"),
        ("show my-model.onnx --shape y=1,3", "--shape names 'y'"),
        ("show my-model.onnx --shape x=1,-3", "is not a size"),
        ("show my-model.onnx --shape x", "is not NAME=VALUE"),
        ("show my-model.onnx --value c=1", "--value names 'c'"),
        ("show my-model.onnx --value b=one", "numbers such as"),
        ("show model.py:layer --padded", "are for ONNX"),
        ("show my-model.onnx --arg a=1", "--arg is for file.py"),
        ("show my-model.onnx --device nothing", "no OpenCL device has the name"),
        ("run model.py:layer x.npy", "the inputs are: x float32(n, 3), b float32(3,)"),
        ("run model.py:layer b.npy x.npy", "must have shape"),
        ("run model.py:layer z=x.npy b.npy", "there is no input 'z'"),
        ("run model.py:layer named.npz x=x.npy", "'x' is given twice"),
        ("run model.py:layer wide.npy b.npy", "pass --cast"),
        ("run model.py:layer gone.npy b.npy", "gone.npy cannot be read"),
        ("run model.py:layer model.py b.npy", "not a whole .npy"),
        ("run model.py:layer cut.npy b.npy", "not a whole .npy"),
        ("run model.py:layer header.npy b.npy", "not a whole .npy"),
        ("run model.py:layer rate=2/gone.npy b.npy", "rate=2/gone.npy cannot be read"),
        ("run model.py:layer x=gone.npy b.npy", "Error: gone.npy cannot be read"),
        ("run model.py:layer huge.npy b.npy --cast", "values that float32 cannot hold"),
        ("run model.py:layer named.npz -o y.txt", "must be a .npy or .npz"),
        ("run model.py:layer named.npz -o no/y.npy", "there is no folder no"),
        ("run . named.npz", "export to it first"),
        ("bench model.py:layer", "--shape n=1"),
        ("bench model.py:layer --shape m=1", "--shape names 'm'"),
        ("bench model.py:layer --shape n=2,3", "which is one size"),
        ("bench model.py:layer --shape n=5 --shape x=2,3", "both 5 and 2 for n"),
        ("compile model.py:layer --output=", "must be a path"),
        ("compile model.py:layer -t c -t opencl", "several variants of x86-64"),
        ("compile model.py:layer --name int", "means something else"),
        ("compile model.py:layer -o .", "main.c was not written by an export"),
        ("compile model.py:layer -t arm", "'aarch64'"),
        ("compile model.py:layer -t c99 --device 0", "are for --target opencl"),
    ],
)
def test_a_mistake_is_one_message(line, message):
    Path("syntax.py").write_text("x = 1\ndef (")
    Path("utf16.py").write_text(MODEL, "utf-16")
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-4])
    Path("header.npy").write_bytes(Path("x.npy").read_bytes().replace(b"3)", b"3,"))
    Path("main.c").write_text("mine")
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code != 0 and result.stdout == ""
    last = result.stderr.splitlines()[-1]
    assert last.startswith("Error: ") and message in last


def test_a_terminal_shows_progress_apart_from_the_result():
    terminal, its_other_end = pty.openpty()
    command = [sys.executable, "-m", "tensorc", "compile", "model.py:layer", "--json"]
    environment = os.environ | {
        "TERM": "xterm",
        "PYTHONPATH": str(Path(tensorc.__file__).parents[1]),
    }
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=its_other_end, env=environment
    ) as process:
        os.close(its_other_end)
        shown = b""
        with open(terminal, "rb", buffering=0) as screen, pytest.raises(OSError):  # at its end
            while part := screen.read(4096):
                shown += part
        assert json.load(process.stdout)["name"] == "layer"
    assert process.returncode == 0 and b"Generating layer for" in shown
