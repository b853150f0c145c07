"""A tensor-expression compiler that emits fast, readable C and OpenCL."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import tensorc.packages  # noqa: F401  # isort: skip  (it checks the names that are imported below)

from targets.c.loader import num_threads
from targets.kernel import Kernel
from targets.opencl.target import OpenCL, opencl_devices
from te.errors import (
    AllocationError,
    ArgumentError,
    BoundsError,
    CacheError,
    CompileError,
    DeclarationError,
    DeviceError,
    DTypeError,
    Error,
    GroupSizeError,
    ScheduleError,
    SettingError,
    ShapeError,
)
from tensorc import ops, te
from tensorc.driver import build, default_schedule, machine

if TYPE_CHECKING:
    from schedules.schedule import Schedule
    from schedules.stage import Stage
    from tensorc import onnx as onnx


def __getattr__(name: str) -> Any:
    """These load on first use: ONNX is an extra, and cached kernels need no schedules."""
    if name == "onnx":
        return import_module("tensorc.onnx")
    if name not in ("Schedule", "Stage"):
        raise AttributeError(f"module 'tensorc' has no attribute {name!r}")
    from schedules import schedule, stage

    return schedule.Schedule if name == "Schedule" else stage.Stage


__version__ = "0.1.0"
__all__ = [
    "AllocationError",
    "ArgumentError",
    "BoundsError",
    "CacheError",
    "CompileError",
    "DTypeError",
    "DeclarationError",
    "DeviceError",
    "Error",
    "GroupSizeError",
    "Kernel",
    "OpenCL",
    "Schedule",
    "ScheduleError",
    "SettingError",
    "ShapeError",
    "Stage",
    "build",
    "default_schedule",
    "machine",
    "num_threads",
    "opencl_devices",
    "ops",
    "te",
]
