"""A program built for one OpenCL queue: its launches, over buffers that it keeps between calls."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from targets.arrays import Form, buffer_forms, fit_forms, overlaps
from targets.opencl import devices
from targets.opencl.compiler import build_kernels
from targets.opencl.queue import Buffer, Queue
from targets.profile import value_at
from targets.target import Compiled
from te.dtypes import INT32, UINT8, Array, DType


class _Launch(NamedTuple):
    step: int
    kernel: cl.Kernel
    arguments: list[int]  # places among the buffers, sizes, workspace, status and offsets
    arrays: list[tuple[int, int]]  # the parameters that take a call's arrays, and which ones
    copies: list[tuple[int, int, int, bool]]  # as in `codegen.source.Copy`
    work_items: tuple[int, ...]
    group: tuple[int, ...]


class Library:
    """Its callers take turns, in `with library.queue`, since they share arguments and buffers."""

    def __init__(self, compiled: Compiled, queue: Queue, constants: Sequence[Array]):
        self.queue, self._compiled = queue, compiled
        self.workspace: Buffer = None
        self._ready: list[_Launch] | None = None  # those whose kernels hold their arguments
        self._shares_memory = devices.shares_memory(queue.device)
        self._staging: dict[int, Buffer] = {}  # for each argument, if it has had to be copied
        with queue:
            self._kernels = build_kernels(compiled, queue.context, queue.device)
            self._constants = [queue.upload(array) for array in constants]
            self._status = queue.allocate(INT32.itemsize) if compiled["errors"] else None

    def plan(
        self, arrays: Sequence[tuple[DType, tuple[int, ...]]], inputs: int, sizes: Sequence[int]
    ) -> Plan:
        value = partial(value_at, sizes)
        first_output = inputs + len(self._constants)
        places = [*range(inputs), *range(first_output, len(arrays) + len(self._constants))]
        given = {place: number for number, place in enumerate(places)}
        launches = []
        for step, launch in enumerate(self._compiled["launches"]):
            group, arguments = tuple(launch["items"]), launch["arguments"]
            counts = tuple(value(n) * size for n, size in zip(launch["groups"], group, strict=True))
            if min(counts) > 0 and all(value(gap) >= 0 for gap in launch["when"]):
                varying = [(n, given[place]) for n, place in enumerate(arguments) if place in given]
                kernel, copies = self._kernels[step], launch["copies"]
                launches.append(_Launch(step, kernel, arguments, varying, copies, counts, group))
        needed = max(map(value, self._compiled["workspace"]), default=0)
        with self.queue:
            self.workspace, self._ready = self.queue.at_least(needed, self.workspace), None
        offsets = [np.int64(value(offset)) for offset in self._compiled["offsets"]]
        numbers = [np.int64(size) for size in sizes]
        return Plan(self, launches, numbers, offsets, list(arrays), buffer_forms(arrays), inputs)

    def timer(
        self, arrays: Sequence[Array], inputs: int, sizes: Sequence[int]
    ) -> Callable[[], list[float]]:
        """The times are the device's own, which leave out the gaps between launches."""
        plan = self.plan([(array.dtype, array.shape) for array in arrays], inputs, sizes)
        timed = cl.command_queue_properties.PROFILING_ENABLE
        with self.queue:
            queue = Queue(cl.CommandQueue(self.queue.context, self.queue.device, timed))
            buffers = [queue.upload(array) for array in arrays[:inputs]]
            buffers += [queue.allocate(array.nbytes) for array in arrays[inputs:]]

        def run() -> list[float]:
            seconds = [0.0] * len(self._kernels)
            with self.queue, queue:
                self.queue.commands.finish()
                events = self._enqueue(queue, plan, buffers)
                queue.commands.finish()
                for launch, event in zip(plan.launches, events, strict=True):
                    seconds[launch.step] = (event.profile.end - event.profile.start) * 1e-9
            return seconds

        return run

    def download_constants(self) -> list[Array]:
        """Their bytes. The host keeps no copy, since weights can fill much of its memory."""
        arrays = [np.empty(buffer.size if buffer else 0, UINT8) for buffer in self._constants]
        for buffer, array in zip(self._constants, arrays, strict=True):
            self.queue.read(buffer, array)
        return arrays

    def launch(self, plan: Plan, buffers: Sequence[Buffer]) -> int:
        """Start the kernels and give their status. This waits only if they check anything."""
        if self._status is not None:
            self.queue.write(self._status, np.zeros(1, INT32))
        self._enqueue(self.queue, plan, buffers)
        self.queue.order()
        return self._read_status()

    def _enqueue(self, queue: Queue, plan: Plan, buffers: Sequence[Buffer]) -> list[cl.Event]:
        inputs, outputs = buffers[: plan.inputs], buffers[plan.inputs :]
        values: list[Any] = [*inputs, *self._constants, *outputs, *plan.sizes]
        values += [self.workspace, self._status, *plan.offsets]
        if self._ready is not plan.launches:
            self._ready = None
            for launch in plan.launches:
                for position, place in enumerate(launch.arguments):
                    launch.kernel.set_arg(position, values[place])
            self._ready = plan.launches
        events = []
        for _, kernel, _, arrays, copies, work_items, group in plan.launches:
            for position, number in arrays:
                kernel.set_arg(position, buffers[number])
            for array, offset, size, _ in copies:
                queue.copy(self.workspace, values[offset], values[array], 0, values[size])
            queue.order()
            events.append(cl.enqueue_nd_range_kernel(queue.commands, kernel, work_items, group))
            for array, offset, size, is_written in copies:
                if is_written:
                    queue.copy(values[array], 0, self.workspace, values[offset], values[size])
        return events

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
    offsets: list[np.int64]
    forms: list[Form]  # of the inputs and the outputs
    buffer_forms: list[Form]
    inputs: int

    def __call__(self, *arrays: Any) -> int | None:
        fit = fit_forms(arrays, self.buffer_forms, self.inputs)
        return self.library.run(self, arrays) if fit else None
