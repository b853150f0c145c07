"""The compilers and machines that generated code is tested with."""

import itertools
import os
from typing import NamedTuple

import pytest

import tensorc
from schedules.machine import Machine
from targets.c import host
from tests.extent import IS_WHOLE

WARNINGS = "-Wall -Wextra -Werror -Wno-psabi"
# The sanitizer reports on stderr and carries on, so that the test can show the report.
CHECKS = f"{WARNINGS} -fsanitize=undefined,float-cast-overflow"
WIDE = Machine("portable", vector_bytes=64, registers=32, cores=2)


class Setting(NamedTuple):
    name: str
    compiler: str = ""  # the default one
    isa: str = ""  # the best that the host has; "wide" has AVX-512's shape on any host
    is_scalar: bool = False
    family: str = ""  # of OpenCL's default schedules; without one the target is C

    def apply(self, monkeypatch):
        if self.compiler:
            monkeypatch.setenv("CC", self.compiler)
        if self.isa == "wide":
            monkeypatch.setattr(host, "machine", lambda: WIDE)
        elif self.isa:
            monkeypatch.setenv("TENSORC_ISA", self.isa)

    def build(self, inputs, outputs):
        schedule = tensorc.Schedule(outputs) if self.is_scalar else None
        target = tensorc.OpenCL(family=self.family) if self.family else "c"
        return tensorc.build(inputs, outputs, target, schedule=schedule)


_CC = os.environ.get("CC") or "cc"
ONE_COMPILER = [
    Setting("vectors", f"{_CC} {WARNINGS}"),
    Setting("scalars", f"{_CC} {WARNINGS}", is_scalar=True),
    Setting("portable", isa="portable"),
    Setting("wide", isa="wide"),
]
MORE_TOOLS = [
    Setting("clang", f"clang {WARNINGS}"),
    Setting("clang-scalars", f"clang {WARNINGS}", is_scalar=True),
    Setting("clang-portable", f"clang {WARNINGS}", "portable"),
    Setting("clang-wide", f"clang {WARNINGS}", "wide"),
    Setting("sanitized", f"gcc {CHECKS}"),
    Setting("sanitized-scalars", f"gcc {CHECKS}", is_scalar=True),
]
OPENCL = [Setting("opencl-cpu", family="cpu"), Setting("opencl-gpu", family="gpu")]


def table(rows, *, everywhere=1, on_opencl=(), is_wide_slow=False):
    """Parameters for `setting, row`. `make test-all` takes every pair.

    Otherwise every row meets the first `everywhere` settings, and they take turns at the others.
    The rows in `on_opencl` take turns at its families too, whose builds are much slower.
    With `is_wide_slow`, no turn falls to vectors that the compiler has to cut into pieces.
    """
    others = (ONE_COMPILER + MORE_TOOLS)[everywhere:]
    if is_wide_slow and not IS_WHOLE:
        others = [setting for setting in others if setting.isa != "wide"]
    pairs = [
        (setting, row)
        for number, row in enumerate(rows)
        for setting in ONE_COMPILER[:everywhere]
        + (others if IS_WHOLE else [others[number % len(others)]])
    ]
    if IS_WHOLE and on_opencl:
        pairs += itertools.product(OPENCL, rows)
    else:
        pairs += zip(itertools.cycle(OPENCL), on_opencl)
    return [
        pytest.param(
            setting,
            row,
            id=f"{setting.name}-{getattr(row, '__name__', row)}",
            marks=[pytest.mark.system_tools] if setting in MORE_TOOLS else [],
        )
        for setting, row in pairs
    ]
