"""The main job, as a user's script. `check_install` runs it, and mypy on it, outside the clone."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import assert_type

import numpy as np

import tensorc
from tensorc import ops, te

COMMAND = str(Path(sys.executable).with_name("tensorc"))
WEIGHTS = np.arange(24, dtype=np.float32).reshape(8, 3) - 12
DATA = np.arange(40, dtype=np.float32).reshape(5, 8) % 7
EXPECTED = np.maximum(DATA @ WEIGHTS, 0)


def layer() -> tuple[list[te.Tensor], te.Tensor]:
    x = te.placeholder((te.var("n"), 8), name="x")
    assert_type(x, te.Tensor)
    return [x], assert_type(ops.relu(x @ te.constant(WEIGHTS)), te.Tensor)


def never_called(s: tensorc.Schedule, x: te.Tensor) -> None:
    """Strict mypy objects to each of these comments unless it finds the mistake."""
    assert_type(s[x], tensorc.Stage)
    tensorc.build([x], x, winograd="no")  # type: ignore[arg-type]
    tensorc.export([x], x, "out", core=2)  # type: ignore[call-arg]
    tensorc.onnx.load("model.onnx", padded="no")  # type: ignore[arg-type]
    tensorc.lower(s)  # type: ignore[attr-defined]
    te.placeholder()  # type: ignore[call-arg]
    ops.conv2d(x, x)  # type: ignore[attr-defined]


def failure(*command: str, **variables: str) -> str:
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode, f"{command} should have failed"
    return done.stderr


def build_and_export() -> None:
    kernel = assert_type(tensorc.build(*layer()), tensorc.Kernel)
    np.testing.assert_array_equal(kernel(DATA), EXPECTED)
    subprocess.run([COMMAND, "compile", "job.py:layer", "-o", "out"], check=True)
    subprocess.run(["make", "-s", "-C", "out"], check=True)
    np.testing.assert_array_equal(tensorc.load("out")(DATA), EXPECTED)


def without_extras() -> None:
    Path("model.onnx").touch()
    assert 'pip install ".[onnx]"' in failure(COMMAND, "show", "model.onnx")
    assert 'pip install ".[tune]"' in failure(COMMAND, "tune", "job.py:layer", "--size", "n=5")
    Path("no-drivers").mkdir()
    on_opencl = (COMMAND, "show", "job.py:layer", "--target", "opencl")
    assert "extra 'pocl'" in failure(*on_opencl, OCL_ICD_VENDORS=str(Path("no-drivers").resolve()))


def with_extras() -> None:
    import onnx.parser

    np.testing.assert_array_equal(tensorc.build(*layer(), "opencl")(DATA), EXPECTED)
    assert (tensorc.export(*layer(), "device", target="opencl") / "net_kernels.cl").exists()
    text = '<ir_version: 10, opset_import: ["": 18]> g (float[n, 8] x) => (y) { y = Neg(x) }'
    (y,) = tensorc.build(*tensorc.onnx.load(onnx.parser.parse_model(text)))(DATA)
    np.testing.assert_array_equal(y, -DATA)
    tensorc.tune(*layer(), trials=2, sizes={"n": 5}, records="tuning.jsonl", report="report.html")
    np.testing.assert_array_equal(tensorc.build(*layer(), records="tuning.jsonl")(DATA), EXPECTED)


def with_a_file_in_the_way() -> None:
    for name in ("te.py", "schedules.py", "codegen.py", "targets.py"):
        folder = Path(f"beside-{name}").resolve()
        folder.mkdir()
        (folder / name).touch()
        (folder / "script.py").write_text("import tensorc")
        assert f"{folder / name} hides" in failure(sys.executable, str(folder / "script.py"))


if __name__ == "__main__":
    assert Path(tensorc.__file__).is_relative_to(sys.prefix), "this is not the installed copy"
    build_and_export()
    with_extras() if find_spec("onnx") else without_extras()
    with_a_file_in_the_way()
