"""The source is plain OpenCL C 1.2, for compilers other than PoCL's and devices with no float64."""

import contextlib
import os
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import tensorc
from codegen.names import identifier
from schedules.rules import apply_defaults
from targets.opencl import devices
from te import dtypes
from te.signature import Signature
from tensorc import ops, te
from tensorc.generation import Programs
from tests.codegen import test_operations
from tests.codegen.test_operations import EXACT, FUNCTIONS
from tests.operators.test_table import WORKING, chosen, declare

CLANG = "clang -x cl -cl-std=CL1.2 -Xclang -finclude-default-header -target spir64"
BUILT_IN = """
    kernel local global constant private half half4 float4 uchar16 bool2 image2d_t sampler_t
    M_PI M_E MAXFLOAT NAN FLT_MAX CLK_LOCAL_MEM_FENCE CLK_sRGB cl_khr_fp64 cles_khr_int64
    kernel_exec vec_step dot select barrier min max abs exp fma mad step length any all shuffle
    printf prefetch vload8 as_int convert_int8 atomic_max atom_max get_local_id status p n mask
"""

families = pytest.mark.parametrize("family", ["cpu", "gpu"])


def source(inputs, outputs, family, *, has_float64):
    machine = tensorc.machine(tensorc.OpenCL(family=family))
    machine = replace(machine, groups=replace(machine.groups, has_float64=has_float64))
    schedule = apply_defaults(tensorc.Schedule(outputs), machine, winograd=True)
    return Programs(Signature(inputs, outputs), schedule, machine).main()


def check_with_clang(source):
    command = f"{CLANG} -fsyntax-only -pedantic -Werror -"
    command += " -Xclang -cl-ext=-cl_khr_fp16" + ",-cl_khr_fp64" * (not source.uses_float64)
    result = subprocess.run(command.split(), input=source.text, capture_output=True, text=True)
    assert (result.returncode, result.stderr[:3000]) == (0, "")


def float32_program():
    n, m = te.var("n"), te.var("m")
    x, image, long = te.placeholder((n, m)), te.placeholder((n, 3, m, m)), te.placeholder(2**26)
    row = te.placeholder(100)
    return [x, image, long, row], [
        *(ops.mean(x), ops.mean(x, 0), ops.sum(x, 1), ops.sum(long), x @ ops.transpose(x)),
        *(ops.layer_norm(x), ops.softmax(x), ops.global_avg_pool(image), ops.softplus(x)),
        ops.avg_pool(image, 3, stride=2, padding=1, ceil_mode=True),
        te.compute((n, m), lambda i, j: x[i, j] * i / m + te.if_then_else(j <= i, 0.0, -np.inf)),
        te.compute(100, lambda i: row[i] * ((i + 0.5) * 0.25 - 0.5) + i / 7),
    ]


def test_a_float32_program_needs_no_float64(monkeypatch):
    monkeypatch.delenv("TENSORC_OPENCL_FAMILY", raising=False)
    monkeypatch.setattr(devices, "has_float64", lambda _: False)
    text = source(*float32_program(), None, has_float64=False).text
    assert re.findall(".*double.*", text) == []


@pytest.mark.system_tools
@families
@pytest.mark.parametrize("first", range(0, len(chosen(WORKING, 40)), 40))
def test_clang_accepts_the_operators(first, family):
    inputs, outputs = declare(chosen(WORKING, 40)[first : first + 40])
    check_with_clang(source(inputs, sum(outputs, ()), family, has_float64=True))


@pytest.mark.system_tools
@pytest.mark.parametrize("dtype", dtypes.NAMES)
def test_clang_accepts_every_operation_and_cast(dtype):
    a, b = inputs = [te.placeholder(67, dtype) for _ in range(2)]
    is_float = dtypes.is_float(a.dtype)
    outputs = [a.astype(to) for to in dtypes.NAMES]
    for function, _ in (EXACT | FUNCTIONS if is_float else EXACT).values():
        with contextlib.suppress(tensorc.DTypeError):
            outputs.append(te.elementwise(function, a, b))
    if dtype != "float64":
        outputs = [y for y in outputs if y.dtype != dtypes.FLOAT64]
    program = source(inputs, outputs, "cpu", has_float64=dtype == "float64")
    assert program.uses_float64 == (dtype == "float64")
    check_with_clang(program)


@pytest.mark.system_tools
def test_no_name_is_one_of_the_macros():
    text = subprocess.check_output([*CLANG.split(), "-dM", "-E", "-"], input="", text=True)
    macros = set(re.findall(r"#define (\w+)", text))
    assert "M_PI" in macros
    assert macros & set(map(identifier, macros)) == set()


@families
def test_the_names_of_built_ins_work(family):
    inputs = [te.placeholder(37, name=name) for name in BUILT_IN.split()]
    y = te.compute(37, lambda i: te.sqrt(te.maximum(sum(x[i] for x in inputs), 0)), name="sqrt")
    kernel = tensorc.build(inputs, y, tensorc.OpenCL(family=family))
    result = kernel(*(np.full(37, len(inputs), "float32") for _ in inputs))
    assert result.tolist() == [len(inputs)] * 37


@pytest.mark.system_tools
def test_the_portable_helpers_give_the_right_values_in_oclgrind():
    # Oclgrind rounds an int64 twice on its way to a float32, and it misreads optimized masks.
    selection = "opencl and not (casts and int64)"
    command = ["oclgrind", "--build-options", "-cl-opt-disable", sys.executable, "-m", "pytest"]
    command += ["-qs", "-p", "no:cacheprovider", test_operations.__file__, "-k", selection]
    environment = os.environ | {"PYOPENCL_NO_CACHE": "1", "PYOPENCL_CTX": ""}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout[-3000:]
