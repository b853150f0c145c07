"""Choosing an OpenCL device, and describing it to the compiler."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any

import pyopencl as cl

from schedules.machine import Machine, WorkGroups
from targets.c import host
from te.errors import DeviceError, SettingError

FAMILIES = ("cpu", "gpu")
_POCL = "Portable Computing Language"
_INSTALL = (
    "install your GPU's OpenCL driver, or PoCL to run on the CPU: `pip install 'pyopencl[pocl]'`, "
    "or `apt install pocl-opencl-icd` on Debian and Ubuntu"
)


@cache
def all_devices() -> list[cl.Device]:
    """Every device of every platform. A device's index is its place in this list."""
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that there is no driver
        return []
    with _pinning_pocl_threads():
        devices = [device for own in platforms for device in own.get_devices()]
        for device in devices:
            if device.platform.name == _POCL and device.type & cl.device_type.CPU:
                cl.enqueue_marker(_shared_queue(device)).wait()  # its threads have now started
    return devices


@contextmanager
def _pinning_pocl_threads() -> Iterator[None]:
    """PoCL's threads sleep between kernels, and unpinned they often wake up on the same core.

    It pins them without regard to affinity, so child processes must not inherit the setting.
    """
    is_ours = "POCL_AFFINITY" not in os.environ and host.usable_cores() == os.cpu_count()
    if is_ours:
        os.environ["POCL_AFFINITY"] = "1"
    try:
        yield
    finally:
        if is_ours:
            del os.environ["POCL_AFFINITY"]


def find_queue(choice: Any) -> cl.CommandQueue:
    """The user's own queue, or the one that all kernels on the chosen device share."""
    if isinstance(choice, cl.CommandQueue):
        return choice
    if isinstance(choice, cl.Context):
        return cl.CommandQueue(choice)
    return _shared_queue(choice if isinstance(choice, cl.Device) else _find_device(choice))


def describe(device: cl.Device, family: str | None) -> Machine:
    is_cpu = not device.type & (cl.device_type.GPU | cl.device_type.ACCELERATOR)
    family = family or os.environ.get("TENSORC_OPENCL_FAMILY") or ("cpu" if is_cpu else "gpu")
    if family not in FAMILIES:
        raise SettingError(f"the OpenCL family must be one of {FAMILIES}, but is {family!r}")
    groups = WorkGroups(
        is_gpu=family == "gpu",
        items=device.max_work_group_size,
        extents=tuple(device.max_work_item_sizes[:3]),
        local_bytes=device.local_mem_size,
        has_float64=has_float64(device),
    )
    vector_bytes = min(max(device.native_vector_width_float * 4, 16), 64)
    # OpenCL does not tell the registers or the inner caches, but a CPU device is this computer's.
    has_more = vector_bytes == 64 or platform.machine() in ("aarch64", "arm64")
    base = host.machine() if is_cpu else Machine("opencl", vector_bytes, 16)
    return replace(
        base,
        isa="opencl",
        vector_bytes=vector_bytes,
        registers=32 if has_more else 16,
        cores=device.max_compute_units,
        groups=groups,
    )


def has_float64(device: cl.Device) -> bool:
    return "cl_khr_fp64" in device.extensions.split()


def label(device: cl.Device) -> str:
    return f"{device.name.strip()} ({device.platform.name.strip()} {device.driver_version.strip()})"


@cache
def _shared_queue(device: cl.Device) -> cl.CommandQueue:
    return cl.CommandQueue(cl.Context([device]))


def _find_device(choice: Any) -> cl.Device:
    devices = all_devices()
    if not devices:
        raise DeviceError(f"no OpenCL device was found; {_INSTALL}")
    listed = "; ".join(f"{number}: {label(device)}" for number, device in enumerate(devices))
    if choice is None and (given := os.environ.get("PYOPENCL_CTX")):
        try:
            return cl.choose_devices(interactive=False, answers=given.split(":"))[0]
        except (cl.Error, RuntimeError, IndexError) as error:
            raise DeviceError(f"PYOPENCL_CTX is {given!r}: {error}; there are {listed}") from None
    if choice is None:
        return next((d for d in devices if d.type & cl.device_type.GPU), devices[0])
    for number, device in enumerate(devices):
        if choice == number or (
            isinstance(choice, str) and choice.lower() in label(device).lower()
        ):
            return device
    raise DeviceError(f"no OpenCL device has the name or index {choice!r}; there are {listed}")
