"""Has the driver compile a program's kernels."""

from __future__ import annotations

import math
import threading
import warnings

import pyopencl as cl

from targets import cache
from targets.opencl.devices import label
from targets.target import Compiled
from te.errors import CompileError, DeviceError, GroupSizeError

_PARAMETER_BYTES = 8  # of a pointer or a size
_FILTERING_WARNINGS = threading.Lock()  # all threads share the filters


def build_kernels(compiled: Compiled, context: cl.Context, device: cl.Device) -> list[cl.Kernel]:
    """One for each launch, even of the same function, so that each keeps its arguments."""
    for launch in compiled["launches"]:
        if (size := _PARAMETER_BYTES * len(launch["arguments"])) > device.max_parameter_size:
            raise DeviceError(
                f"{launch['name']} takes {len(launch['arguments'])} arrays and sizes, or {size:,} "
                f"bytes, but {label(device)} allows {device.max_parameter_size:,}; "
                "compute its result in several steps that each read fewer"
            )
    program = _build(compiled["source"], context, device)
    kernels = []
    for launch in compiled["launches"]:
        kernels.append(cl.Kernel(program, launch["name"]))
        most = group_limit(kernels[-1], device)
        if math.prod(launch["items"]) > most:
            raise GroupSizeError(
                f"{launch['name']} cannot run in groups of {launch['items']} work-items: "
                f"{label(device)} allows it {most}; split the bound loops by smaller factors",
                most,
            )
    return kernels


def group_limit(kernel: cl.Kernel, device: cl.Device) -> int:
    """A kernel that needs many registers allows smaller groups than the device does."""
    return kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)


def _build(source: str, context: cl.Context, device: cl.Device) -> cl.Program:
    options = ["-cl-std=CL1.2", "-w"]
    if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    program = cl.Program(context, source)
    # Some drivers write a log even when all is well, and PyOpenCL warns of that.
    with _FILTERING_WARNINGS, warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        try:
            program.build(options, [device], cache_dir=str(cache.folder() / "opencl"))
        except cl.RuntimeError as error:
            raise CompileError(f"the OpenCL compiler failed: {str(error)[:4000]}") from None
    return program
