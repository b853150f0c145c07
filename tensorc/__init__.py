"""A tensor-expression compiler that emits fast, readable C and OpenCL."""

from importlib import import_module
from typing import TYPE_CHECKING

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
    KnobError,
    ScheduleError,
    SettingError,
    ShapeError,
    UnknownNameError,
)
from te.usage import unknown_name
from tensorc import ops, te
from tensorc.aot.errors import ExportError
from tensorc.driver import build, default_schedule, machine
from tensorc.tuning.errors import RecordsError, RecordsWarning, TuningError

if TYPE_CHECKING:
    from schedules.knobs import Knobs
    from schedules.schedule import Schedule
    from schedules.stage import Stage
    from tensorc import onnx as onnx
    from tensorc.aot.exporting import export, export_library
    from tensorc.aot.loading import load
    from tensorc.tuning.results import Tuned
    from tensorc.tuning.tuner import tune

_LAZY = {
    "Knobs": "schedules.knobs",
    "Schedule": "schedules.schedule",
    "Stage": "schedules.stage",
    "Tuned": "tensorc.tuning.results",
    "export": "tensorc.aot.exporting",
    "export_library": "tensorc.aot.exporting",
    "load": "tensorc.aot.loading",
    "tune": "tensorc.tuning.tuner",
}

if not TYPE_CHECKING:  # where it would make any name pass

    def __getattr__(name):
        """These load on first use: ONNX is an extra, and cached kernels need no schedules."""
        if name == "onnx":
            return import_module("tensorc.onnx")
        if name not in _LAZY:
            scopes = ("tensorc.", __all__), ("te.", te.__all__), ("ops.", ops.__all__)
            raise unknown_name("tensorc", name, *scopes)
        return getattr(import_module(_LAZY[name]), name)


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
    "ExportError",
    "GroupSizeError",
    "Kernel",
    "KnobError",
    "Knobs",
    "OpenCL",
    "RecordsError",
    "RecordsWarning",
    "Schedule",
    "ScheduleError",
    "SettingError",
    "ShapeError",
    "Stage",
    "Tuned",
    "TuningError",
    "UnknownNameError",
    "build",
    "default_schedule",
    "export",
    "export_library",
    "load",
    "machine",
    "num_threads",
    "opencl_devices",
    "ops",
    "te",
    "tune",
]
