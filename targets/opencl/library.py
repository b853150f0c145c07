"""A program built for one OpenCL queue: its launches, over buffers that it keeps between calls."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from targets import cache
from targets.arrays import as_buffer
from targets.opencl.devices import label
from targets.target import Call, Compiled
from te.dtypes import INT32, Array, DType
from te.encoding import decode
from te.errors import AllocationError, CompileError, DeviceError, GroupSizeError
from te.index import Index

_FLAGS = cl.mem_flags


class _Launch(NamedTuple):
    kernel: cl.Kernel
    arguments: list[int]  # places among the buffers, the sizes, the workspace and the status
    work_items: tuple[int, ...]
    group: tuple[int, ...]


class Steps(NamedTuple):
    """What to run for one set of run-time sizes."""

    launches: list[_Launch]
    last_arguments: list[Any]  # the sizes, the workspace and the status


class _Exclusive:
    """One caller at a time, as they share arguments and the workspace. Errors become our own."""

    def __init__(self, queue: cl.CommandQueue):
        self.queue, self.lock = queue, threading.RLock()

    def __enter__(self) -> None:
        self.lock.acquire()

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        try:
            if isinstance(error, cl.Error):
                ours = AllocationError if isinstance(error, cl.MemoryError) else DeviceError
                raise ours(f"{label(self.queue.device)} failed: {error}") from error
            if error is not None:
                self.queue.finish()  # kernels may still be writing to arrays about to be freed
        finally:
            self.lock.release()


class Library:
    def __init__(self, compiled: Compiled, queue: cl.CommandQueue, constants: Sequence[Array]):
        self.compiled, self.queue, self.device = compiled, queue, queue.device
        self.shares_memory = (
            bool(self.device.type & cl.device_type.CPU) or self.device.host_unified_memory
        )
        self.is_ordered = (
            not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        )
        self.exclusive = _Exclusive(queue)
        self.workspace: cl.Buffer | None = None
        with self.exclusive:
            program = self._build()
            self.kernels = [self._kernel(program, launch) for launch in compiled["launches"]]
            self.constants = [self.upload(array) for array in constants]
            self.status = self.allocate(INT32.itemsize * bool(compiled["errors"]))

    def plan(
        self, arrays: Sequence[tuple[DType, tuple[int, ...]]], inputs: int, sizes: Sequence[int]
    ) -> Call:
        steps = self.steps(sizes)
        forms = [(as_buffer(np.empty(0, dtype)).dtype, shape) for dtype, shape in arrays]
        copies: list[cl.Buffer | None] = []  # on a device with memory of its own

        def call(*given: Any) -> int | None:
            if not _fit(given, forms, inputs):
                return None
            with self.exclusive:
                if self.shares_memory:
                    buffers = self._share(given, inputs)
                else:
                    copies[:] = buffers = copies or [self.allocate(x.nbytes) for x in given]
                    for buffer, array in zip(buffers[:inputs], given, strict=False):
                        self._copy(buffer, array)
                self.enqueue(steps, buffers[:inputs], buffers[inputs:])
                # Where the memory is shared this copies nothing, and only waits.
                for buffer, array in zip(buffers[inputs:], given[inputs:], strict=True):
                    self._copy(array, buffer)
                return self.status_of_launches()

        return call

    def steps(self, sizes: Sequence[int]) -> Steps:
        def value(index: dict[str, Any]) -> int:
            return decode(index, lambda number: Index.of(sizes[number])).const

        launches = []
        for kernel, launch in zip(self.kernels, self.compiled["launches"], strict=True):
            group = tuple(launch["items"])
            counts = tuple(value(n) * size for n, size in zip(launch["groups"], group, strict=True))
            if min(counts) > 0 and all(value(gap) >= 0 for gap in launch["when"]):
                launches.append(_Launch(kernel, launch["arguments"], counts, group))
        needed = max(map(value, self.compiled["workspace"]), default=0)
        with self.exclusive:
            if needed > (self.workspace.size if self.workspace else 0):
                self.workspace = self.allocate(needed)
            return Steps(launches, [*map(np.int64, sizes), self.workspace, self.status])

    def enqueue(self, steps: Steps, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Start the launches. The caller is inside `exclusive`."""
        values = [*inputs, *self.constants, *outputs, *steps.last_arguments]
        if self.status is not None:
            self._copy(self.status, np.zeros(1, INT32))
        for kernel, arguments, work_items, group in steps.launches:
            for position, place in enumerate(arguments):
                kernel.set_arg(position, values[place])
            self.order()
            cl.enqueue_nd_range_kernel(self.queue, kernel, work_items, group)
        self.order()

    def status_of_launches(self) -> int:
        """This waits for them, but only if they check anything."""
        if self.status is None:
            return 0
        status = np.zeros(1, INT32)
        self._copy(status, self.status)
        return int(status[0])

    def order(self) -> None:
        """Make what is enqueued next wait for all that has been."""
        if not self.is_ordered:
            cl.enqueue_barrier(self.queue)

    def allocate(self, size: int) -> cl.Buffer | None:
        """OpenCL has no empty buffers. A null pointer stands for one, and is never followed."""
        self._check_size(size)
        return cl.Buffer(self.queue.context, _FLAGS.READ_WRITE, size) if size else None

    def upload(self, array: Array, access: int = _FLAGS.READ_ONLY) -> cl.Buffer | None:
        self._check_size(array.nbytes)
        flags = access | (_FLAGS.USE_HOST_PTR if self.shares_memory else _FLAGS.COPY_HOST_PTR)
        return (
            cl.Buffer(self.queue.context, flags, hostbuf=as_buffer(array)) if array.size else None
        )

    def _share(self, arrays: Sequence[Array], inputs: int) -> list[cl.Buffer | None]:
        buffers = []
        for position, array in enumerate(arrays):
            # OpenCL leaves undefined what two buffers over the same memory do.
            if position < inputs and _overlaps(array, arrays[:position]):
                array = array.copy()
            buffers.append(
                self.upload(array, _FLAGS.READ_ONLY if position < inputs else _FLAGS.READ_WRITE)
            )
        return buffers

    def _copy(self, target: Any, source: Any) -> None:
        if target is not None and source is not None:
            cl.enqueue_copy(self.queue, target, source)

    def _check_size(self, size: int) -> None:
        if size > 2**24 and size > (most := self.device.max_mem_alloc_size):
            raise AllocationError(
                f"{label(self.device)} allows buffers of {most:,} bytes, not {size:,}"
            )

    def _build(self) -> cl.Program:
        options = ["-cl-std=CL1.2", "-w"]
        if self.device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        program = cl.Program(self.queue.context, self.compiled["source"])
        try:
            return program.build(options, [self.device], cache_dir=str(cache.folder() / "opencl"))
        except cl.RuntimeError as error:
            raise CompileError(f"the OpenCL compiler failed: {str(error)[:4000]}") from None

    def _kernel(self, program: cl.Program, launch: dict[str, Any]) -> cl.Kernel:
        kernel = cl.Kernel(program, launch["name"])
        # A kernel that needs many registers allows smaller groups than the device does.
        most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self.device)
        if np.prod(launch["items"]) > most:
            raise GroupSizeError(
                f"{launch['name']} cannot run in groups of {launch['items']} work-items: "
                f"{label(self.device)} allows it {most}; split the bound loops by smaller factors",
                most,
            )
        return kernel


def _fit(given: Sequence[Any], forms: Sequence[tuple[DType, tuple[int, ...]]], inputs: int) -> bool:
    if len(given) != len(forms):
        return False
    for position, (array, form) in enumerate(zip(given, forms, strict=True)):
        if type(array) is not np.ndarray or (array.dtype, array.shape) != form:
            return False
        flags = array.flags
        if not (flags.c_contiguous and flags.aligned):
            return False
        if position >= inputs and (not flags.writeable or _overlaps(array, given[:position])):
            return False
    return True


def _overlaps(array: Array, others: Sequence[Array]) -> bool:
    return any(np.may_share_memory(array, other) for other in others)
