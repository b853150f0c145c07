"""Choosing an OpenCL device, and describing it to the compiler."""

import os
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from numbers import Integral

import pyopencl as cl

from schedules.machine import Machine, WorkGroups
from targets.c import host
from te.errors import DeviceError, SettingError

FAMILIES = ("cpu", "gpu")
_POCL = "Portable Computing Language"
# NVIDIA's and AMD's GPUs give a work-item up to 256 registers of 4 bytes.
_MANY_REGISTERS = {"cl_nv_device_attribute_query", "cl_amd_device_attribute_query"}
_INSTALL = (
    "install your GPU's OpenCL driver, or PoCL to run on the CPU: tensorc's extra 'pocl' "
    "(`pip install 'pyopencl[pocl]'`), or `apt install pocl-opencl-icd` on Debian and Ubuntu"
)
_PROCESS = os.getpid()  # this module is imported when OpenCL is first used
_STARTING = threading.RLock()
# PoCL 7.2 otherwise puts barriers of its own into every loop, and then miscompiles some loops that
# lie under a condition. It reads this whenever a kernel first runs, so the setting has to stay.
os.environ.setdefault("POCL_FORCE_PARALLEL_OUTER_LOOP", "0")


def check_process() -> None:
    """A driver's threads do not survive a fork, so the child would wait for them for ever."""
    if os.getpid() != _PROCESS:
        raise DeviceError(
            "OpenCL cannot be used in a process that was forked after its first use; "
            "start processes with multiprocessing's 'spawn' or 'forkserver' method"
        )


def all_devices() -> list[cl.Device]:
    """Every device of every platform. A device's index is its place in this list."""
    check_process()
    with _STARTING:
        return _start_drivers()


def find_queue(choice: object) -> cl.CommandQueue:
    """The user's own queue, or the one that all kernels on the chosen device share."""
    check_process()
    if isinstance(choice, cl.CommandQueue):
        return choice
    with _STARTING:
        try:
            if isinstance(choice, cl.Context):
                return cl.CommandQueue(choice, choice.devices[0])
            return _shared_queue(choice if isinstance(choice, cl.Device) else _find_device(choice))
        except cl.Error as error:
            raise DeviceError(f"the OpenCL device cannot be opened: {error}") from error


def describe(device: cl.Device, family: str | None) -> Machine:
    is_cpu = not device.type & (cl.device_type.GPU | cl.device_type.ACCELERATOR)
    # The CPU family keeps the totals of long sums in float64.
    default = "cpu" if is_cpu and has_float64(device) else "gpu"
    family = family or os.environ.get("TENSORC_OPENCL_FAMILY") or default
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
    has_32_registers = vector_bytes == 64 or platform.machine() in ("aarch64", "arm64")
    registers = 32 if has_32_registers else 16
    if groups.is_gpu and not _MANY_REGISTERS.isdisjoint(device.extensions.split()):
        registers = 1024 // vector_bytes
    return replace(
        host.machine() if is_cpu else Machine("opencl", vector_bytes, 16),
        isa="opencl",
        vector_bytes=vector_bytes,
        registers=registers,
        cores=device.max_compute_units,
        groups=groups,
    )


def has_float64(device: cl.Device) -> bool:
    return "cl_khr_fp64" in device.extensions.split()


def shares_memory(device: cl.Device) -> bool:
    """Whether its kernels can work on the host's arrays where they are."""
    return bool(device.type & cl.device_type.CPU or device.host_unified_memory)


def label(device: cl.Device) -> str:
    return f"{device.name.strip()} ({device.platform.name.strip()} {device.driver_version.strip()})"


@cache
def _start_drivers() -> list[cl.Device]:
    devices: list[cl.Device] = []
    with _pinning_pocl_threads():
        try:
            platforms = cl.get_platforms()
        except cl.Error:  # how the loader says that there is no driver
            return []
        for driver in platforms:
            with suppress(cl.Error):  # one whose hardware is missing must not hide the others
                devices += driver.get_devices()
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


@cache
def _shared_queue(device: cl.Device) -> cl.CommandQueue:
    return cl.CommandQueue(cl.Context([device]))


def _find_device(choice: object) -> cl.Device:
    devices = all_devices()
    if not devices:
        raise DeviceError(f"no OpenCL device was found; {_INSTALL}")
    if choice is None:
        return _default_device(devices)
    is_index = isinstance(choice, Integral) and not isinstance(choice, bool)
    for number, device in enumerate(devices):
        is_named = isinstance(choice, str) and choice.lower() in label(device).lower()
        if is_named or (is_index and choice == number):
            return device
    raise DeviceError(f"no OpenCL device has the name or index {choice!r}; {_listed(devices)}")


def _default_device(devices: list[cl.Device]) -> cl.Device:
    given = os.environ.get("PYOPENCL_CTX")
    if not given:
        return next((device for device in devices if device.type & cl.device_type.GPU), devices[0])
    try:
        return cl.choose_devices(interactive=False, answers=given.split(":"))[0]
    except (cl.Error, RuntimeError, IndexError) as error:
        raise DeviceError(f"PYOPENCL_CTX is {given!r}: {error}; {_listed(devices)}") from None


def _listed(devices: list[cl.Device]) -> str:
    return "the devices are " + "; ".join(
        f"{n}: {label(device)}" for n, device in enumerate(devices)
    )
