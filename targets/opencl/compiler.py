"""Has the driver compile a program's kernels."""

import math
import threading
import warnings
from contextlib import suppress

import pyopencl as cl
from pyopencl.characterize import has_src_build_cache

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
    if has_src_build_cache(device):
        return _compiled(cl.Program(context, source), options, device)
    name = f"{cache.key(label(device), device.platform.version, *options, source)}.bin"
    if binary := cache.read(name):
        with suppress(cl.Error, CompileError):  # a driver may refuse what an older one wrote
            return _compiled(cl.Program(context, [device], [binary]), options, device)
    program = _compiled(cl.Program(context, source), options, device)
    cache.write(name, bytes(program.binaries[program.devices.index(device)]))
    return program


def _compiled(program: cl.Program, options: list[str], device: cl.Device) -> cl.Program:
    # Some drivers write a log even when all is well, and PyOpenCL warns of that.
    with _FILTERING_WARNINGS, warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        try:
            # PyOpenCL's own cache has no bound, and a lock that outlives a killed process.
            program.build(options, [device], cache_dir=False)  # type: ignore[arg-type]
        except cl.RuntimeError as error:
            raise CompileError(f"the OpenCL compiler failed: {str(error)[:4000]}") from None
    return program
