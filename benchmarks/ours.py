"""The ways of building a case with tensorc."""

import os
import subprocess
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest import mock

import tensorc
from benchmarks.model import Buffers, Call, Case, Side
from te.digest import digest
from te.signature import Signature
from tensorc import te

EXPORTS = Path(__file__).parent.parent / "build" / "exports"
OPENCL: dict[str, Any] = {"device": None, "family": None}  # as the command line sets them


def default(case: Case, buffers: Buffers, target: str | tensorc.OpenCL = "c") -> Call:
    """No schedule and no tuning."""
    return _build(*declare(case, buffers), buffers, target=target)


@cache
def opencl_target() -> tensorc.OpenCL:
    return tensorc.OpenCL(OPENCL["device"], family=OPENCL["family"])


def on_opencl(case: Case, buffers: Buffers) -> Call:
    """With NumPy arrays in and out, so any copies to the device are timed too."""
    return default(case, buffers, opencl_target())


def compiled_with(compiler: str) -> Side:
    def side(case: Case, buffers: Buffers) -> Call:
        with mock.patch.dict(os.environ, CC=compiler):
            return default(case, buffers)

    return side


def matmul_of_any_size(case: Case, buffers: Buffers) -> Call:
    m, k, n = te.var("m"), te.var("k"), te.var("n")
    a = te.placeholder((m, k), "float32", name="a")
    b = te.placeholder((k, n), "float32", name="b")
    return _build([a, b], case.tensorc(a, b), buffers)


def matmul_scheduled_by_hand(case: Case, buffers: Buffers) -> Call:
    from examples.hand_schedule import schedule_matmul

    a, b = _placeholders(buffers)
    c = case.tensorc(a, b)
    return _build([a, b], c, buffers, schedule=schedule_matmul(a, b, c))


def make(folder: str | Path) -> None:
    subprocess.run(["make", "--silent", "-C", folder], check=True)


def exported(inputs: Sequence[te.Tensor], outputs: Any) -> tensorc.Kernel:
    """Its folder is kept, so that make has nothing to do the next time."""
    folder = tensorc.export(inputs, outputs, EXPORTS / digest(Signature(inputs, outputs))[:16])
    make(folder)
    return tensorc.load(folder)


def _placeholders(buffers: Buffers) -> list[te.Tensor]:
    return [
        te.placeholder(array.shape, array.dtype.name, name=f"x{index}")
        for index, array in enumerate(buffers.inputs)
    ]


def declare(case: Case, buffers: Buffers) -> tuple[list[te.Tensor], te.Tensor]:
    inputs = _placeholders(buffers)
    constants = (te.constant(array, name=f"w{i}") for i, array in enumerate(buffers.constants))
    return inputs, case.tensorc(*inputs, *constants)


def _build(inputs: list[te.Tensor], output: te.Tensor, buffers: Buffers, **options: Any) -> Call:
    return partial(tensorc.build(inputs, output, **options), *buffers.inputs, out=buffers.out)
