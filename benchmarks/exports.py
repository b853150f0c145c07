"""Exported libraries, built with make, against the same code built from Python."""

import tempfile
import time
from collections.abc import Sequence
from functools import partial

import tensorc
from benchmarks import cases, ours
from benchmarks.compare import compare, first_against_fastest
from benchmarks.model import Buffers, Call, Case, Goal, Group, Result
from benchmarks.models import cases as models
from benchmarks.models.files import model_path
from tensorc import te

BUILD_SECONDS = 60  # the most that make may take


def _exported(inputs: Sequence[te.Tensor], output: te.Tensor, buffers: Buffers) -> Call:
    return partial(ours.exported(inputs, output), *buffers.inputs, out=buffers.out)


def _case(case: Case, buffers: Buffers) -> Call:
    inputs = [te.placeholder(x.shape, x.dtype, f"x{n}") for n, x in enumerate(buffers.inputs)]
    return _exported(inputs, case.tensorc(*inputs), buffers)


def _model(model: models.Model, buffers: Buffers) -> Call:
    inputs, (output,) = tensorc.onnx.load(models.with_fixed_shapes(model, buffers))
    return _exported(inputs, output, buffers)


def _model_in_python(model: models.Model, buffers: Buffers) -> Call:
    inputs, (output,) = tensorc.onnx.load(models.with_fixed_shapes(model, buffers))
    return partial(tensorc.build(inputs, output), *buffers.inputs, out=buffers.out)


def _build_time(model: models.Model, rounds: int) -> Result:
    """Once, with one job. The export is quicker if the cache has it."""
    names = [x.name for x in tensorc.onnx.load(model_path(model.file))[0]]
    shapes = {name: array.shape for name, array in zip(names, model.inputs(), strict=True)}
    declaration = tensorc.onnx.load(model_path(model.file), shapes)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        tensorc.export(*declaration, folder)
        written = time.perf_counter()
        ours.make(folder)
        seconds = {"export": written - start, "make": time.perf_counter() - written}
    return Result(seconds, ratio=BUILD_SECONDS / seconds["make"])


_CASE_SIDES = {"exported": _case, "Python": ours.default}
_MODEL_SIDES = {"exported": _model, "Python": _model_in_python}
_MATMULS = [cases.matmul(size, size, size) for size in (256, 512, 1024)]
GROUPS = [
    Group(
        "export",
        list(_CASE_SIDES),
        {
            f"matmul {x.name}": partial(compare, x, _CASE_SIDES, first_against_fastest)
            for x in _MATMULS
        }
        | {
            name: partial(models.run, models.MODELS[name], _MODEL_SIDES)
            for name in ("resnet18", "minilm 16 tokens", "minilm 128 tokens")
        },
        Goal("minimum", 0.95),
        programs=["make"],
    ),
    Group(
        "export_build",
        ["export", "make"],
        {
            name: partial(_build_time, models.MODELS[name])
            for name in ("resnet18", "resnet50", "minilm 128 tokens")
        },
        Goal("minimum", 1),
        programs=["make"],
    ),
]
