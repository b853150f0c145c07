"""A tensor-expression compiler that emits fast, readable C."""

import tensorc.packages  # noqa: F401  # isort: skip  (it checks the names that are imported below)

from schedules.schedule import Schedule
from schedules.stage import Stage
from targets.c.kernel import Kernel
from targets.c.loader import num_threads
from te.errors import (
    AllocationError,
    ArgumentError,
    BoundsError,
    CacheError,
    CompileError,
    DeclarationError,
    DTypeError,
    Error,
    ScheduleError,
    SettingError,
    ShapeError,
)
from tensorc import ops, te
from tensorc.driver import build, default_schedule

__version__ = "0.1.0"
__all__ = [
    "AllocationError",
    "ArgumentError",
    "BoundsError",
    "CacheError",
    "CompileError",
    "DTypeError",
    "DeclarationError",
    "Error",
    "Kernel",
    "Schedule",
    "ScheduleError",
    "SettingError",
    "ShapeError",
    "Stage",
    "build",
    "default_schedule",
    "num_threads",
    "ops",
    "te",
]
