"""A program built for one OpenCL queue: its launches, over buffers that it keeps between calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from targets.arrays import as_buffer, overlaps
from targets.opencl import devices
from targets.opencl.compiler import build_kernels
from targets.opencl.queue import Buffer, Queue
from targets.target import Compiled
from te.dtypes import INT32, Array, DType
from te.encoding import decode
from te.index import Index


class _Launch(NamedTuple):
    kernel: cl.Kernel
    arguments: list[int]  # places among the buffers, the sizes, the workspace and the status
    work_items: tuple[int, ...]
    group: tuple[int, ...]


class Library:
    """Its callers take turns, in `with library.queue`, since they share arguments and buffers."""

    def __init__(self, compiled: Compiled, queue: Queue, constants: Sequence[Array]):
        self.queue, self._compiled = queue, compiled
        self.workspace: Buffer = None
        self._shares_memory = devices.shares_memory(queue.device)
        self._staging: dict[int, Buffer] = {}  # for each argument, if it has had to be copied
        with queue:
            self._kernels = build_kernels(compiled, queue.context, queue.device)
            self._constants = [queue.upload(array) for array in constants]
            self._status = queue.allocate(INT32.itemsize) if compiled["errors"] else None

    def plan(
        self, arrays: Sequence[tuple[DType, tuple[int, ...]]], inputs: int, sizes: Sequence[int]
    ) -> Plan:
        def value(index: dict[str, Any]) -> int:
            return decode(index, lambda number: Index.of(sizes[number])).const

        launches = []
        for kernel, launch in zip(self._kernels, self._compiled["launches"], strict=True):
            group = tuple(launch["items"])
            counts = tuple(value(n) * size for n, size in zip(launch["groups"], group, strict=True))
            if min(counts) > 0 and all(value(gap) >= 0 for gap in launch["when"]):
                launches.append(_Launch(kernel, launch["arguments"], counts, group))
        needed = max(map(value, self._compiled["workspace"]), default=0)
        with self.queue:
            self.workspace = self.queue.at_least(needed, self.workspace)
        forms = [(as_buffer(np.empty(0, dtype)).dtype, shape) for dtype, shape in arrays]
        return Plan(self, launches, [np.int64(size) for size in sizes], forms, inputs)

    def launch(self, plan: Plan, buffers: Sequence[Buffer]) -> int:
        """Start the kernels and give their status. This waits only if they check anything."""
        inputs, outputs = buffers[: plan.inputs], buffers[plan.inputs :]
        values: list[Any] = [*inputs, *self._constants, *outputs, *plan.sizes]
        values += [self.workspace, self._status]
        if self._status is not None:
            self.queue.write(self._status, np.zeros(1, INT32))
        for kernel, arguments, work_items, group in plan.launches:
            for position, place in enumerate(arguments):
                kernel.set_arg(position, values[place])
            self.queue.order()
            cl.enqueue_nd_range_kernel(self.queue.commands, kernel, work_items, group)
        self.queue.order()
        return self._read_status()

    def _read_status(self) -> int:
        if self._status is None:
            return 0
        status = np.empty(1, INT32)
        self.queue.read(self._status, status)
        return int(status[0])

    def run(self, plan: Plan, arrays: Sequence[Array]) -> int:
        """Run on the host's arrays, and wait."""
        with self.queue:
            buffers = [self._buffer(arrays, n, n >= plan.inputs) for n in range(len(arrays))]
            status = self.launch(plan, buffers)
            for position in range(plan.inputs, len(arrays)):
                self.queue.read(buffers[position], arrays[position])
            if not arrays[-1].size:  # so reading it has not waited
                self.queue.commands.finish()
            return status

    def stage(self, position: int, array: Array, *, is_written: bool = False) -> Buffer:
        """The device's own memory for an argument. It holds a copy, if that is an input."""
        buffer = self.queue.at_least(array.nbytes, self._staging.get(position))
        self._staging[position] = buffer
        if not is_written:
            self.queue.write(buffer, array)
        return buffer

    def _buffer(self, arrays: Sequence[Array], position: int, is_written: bool) -> Buffer:
        array = arrays[position]
        # OpenCL leaves undefined what two buffers over the same memory do.
        if self._shares_memory and (is_written or not overlaps(array, arrays[:position])):
            return self.queue.share(array, is_written=is_written)
        return self.stage(position, array, is_written=is_written)


@dataclass(slots=True)
class Plan:
    """What to run for one set of run-time sizes. It is called as a `targets.target.Call`."""

    library: Library
    launches: list[_Launch]
    sizes: list[np.int64]
    forms: list[tuple[DType, tuple[int, ...]]]  # of the inputs and the outputs
    inputs: int

    def __call__(self, *arrays: Any) -> int | None:
        return self.library.run(self, arrays) if self._fits(arrays) else None

    def _fits(self, arrays: Sequence[Any]) -> bool:
        if len(arrays) != len(self.forms):
            return False
        for position, (array, form) in enumerate(zip(arrays, self.forms, strict=True)):
            if type(array) is not np.ndarray or (array.dtype, array.shape) != form:
                return False
            flags, is_output = array.flags, position >= self.inputs
            if not (flags.c_contiguous and flags.aligned):
                return False
            if is_output and (not flags.writeable or overlaps(array, arrays[:position])):
                return False
        return True
