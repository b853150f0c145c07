"""A kernel's access to a command queue: buffers, copies, their order, and errors."""

import threading
from contextlib import suppress
from types import TracebackType

import pyopencl as cl

from targets.arrays import as_buffer
from targets.opencl import devices
from te.dtypes import Array
from te.errors import AllocationError, DeviceError

# OpenCL has no empty buffers. A null pointer stands for one, and is never followed.
Buffer = cl.Buffer | None

_COPIED = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
_SHARED_INPUT = cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR
_SHARED_OUTPUT = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR


class Queue:
    """Use it in a `with` block, which admits one thread and turns OpenCL's errors into ours."""

    def __init__(self, commands: cl.CommandQueue):
        self.commands, self.context, self.device = commands, commands.context, commands.device
        self.last_call: cl.Event | None = None  # the end of the last one on device arrays
        self._max_bytes = self.device.max_mem_alloc_size
        # PoCL otherwise allocates at the first launch, and aborts if that fails.
        is_host = self.device.type & cl.device_type.CPU
        self._flags = cl.mem_flags.READ_WRITE | (cl.mem_flags.ALLOC_HOST_PTR if is_host else 0)
        out_of_order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self._is_ordered = not commands.properties & out_of_order
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        devices.check_process()
        self._lock.acquire()

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is not None:
                with suppress(cl.Error):
                    self.commands.finish()  # kernels may be using arrays about to be freed
        finally:
            self._lock.release()
        if isinstance(error, cl.Error):
            is_memory = isinstance(error, cl.MemoryError) or "OUT_OF_HOST_MEMORY" in str(error)
            ours = AllocationError if is_memory else DeviceError
            raise ours(f"{devices.label(self.device)} failed: {error}") from error

    def order(self) -> None:
        """Make what is enqueued next wait for all that has been."""
        if not self._is_ordered:
            cl.enqueue_barrier(self.commands)

    def allocate(self, size: int) -> Buffer:
        self._check_size(size)
        return cl.Buffer(self.context, self._flags, size) if size else None

    def at_least(self, size: int, buffer: Buffer) -> Buffer:
        """`buffer`, or a new one if that is too small."""
        return buffer if buffer is not None and buffer.size >= size else self.allocate(size)

    def upload(self, array: Array) -> Buffer:
        """A copy, which running kernels keep alive. They would not do that for the array."""
        return self._buffer_of(array, _COPIED)

    def share(self, array: Array, *, is_written: bool) -> Buffer:
        """A buffer over the array's own memory."""
        return self._buffer_of(array, _SHARED_OUTPUT if is_written else _SHARED_INPUT)

    def write(self, buffer: Buffer, array: Array) -> None:
        if buffer is not None and array.size:
            cl.enqueue_copy(self.commands, buffer, as_buffer(array))

    def read(self, buffer: Buffer, array: Array) -> None:
        """If the buffer shares the array's memory this copies nothing, and only waits."""
        if buffer is not None and array.size:
            cl.enqueue_copy(self.commands, as_buffer(array), buffer)

    def copy(self, to: Buffer, to_offset: int, of: Buffer, of_offset: int, size: int) -> None:
        """Copy bytes between buffers, after all that is enqueued so far."""
        if to is not None and of is not None and size:
            self.order()
            cl.enqueue_copy(
                self.commands, to, of, byte_count=size, src_offset=of_offset, dst_offset=to_offset
            )

    def _buffer_of(self, array: Array, flags: int) -> Buffer:
        self._check_size(array.nbytes)
        return cl.Buffer(self.context, flags, hostbuf=as_buffer(array)) if array.size else None

    def _check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise AllocationError(
                f"{devices.label(self.device)} allows buffers of {self._max_bytes:,} bytes, "
                f"not {size:,}"
            )
