"""PyOpenCL's arrays as arguments. Kernels take dense ones that start where their buffers do."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import pyopencl as cl
from pyopencl.array import Array as DeviceArray

from targets.arrays import Form
from targets.opencl.queue import Buffer, Queue
from te.dtypes import UINT8, Array, DType
from te.errors import ArgumentError


def stand_in(value: Any) -> Any:
    """For a device array, a NumPy array with no memory behind it, to go through the same checks."""
    if isinstance(value, tuple | list):
        return [stand_in(item) for item in value]
    if not isinstance(value, DeviceArray):
        return value
    element = np.empty(value.dtype.itemsize, UINT8)
    return np.ndarray(value.shape, value.dtype, element, strides=(0,) * value.ndim)


def buffer_of(array: DeviceArray) -> Buffer:
    if isinstance(array.base_data, cl.SVMPointer):
        raise ArgumentError("a PyOpenCL array must be in a buffer, not in shared virtual memory")
    return cast(Buffer, array.base_data)


def empty(queue: Queue, shape: tuple[int, ...], dtype: DType) -> DeviceArray:
    buffer = queue.allocate(math.prod(shape) * dtype.itemsize)
    return DeviceArray(queue.commands, shape, dtype, data=buffer)


def fit_forms(queue: Queue, values: Sequence[Any], forms: Sequence[Form], inputs: int) -> bool:
    """Whether a program can run on these inputs and outputs just as they are."""
    if len(values) != len(forms):
        return False
    for array, form in zip(values, forms, strict=True):
        if type(array) is not DeviceArray or (array.dtype, array.shape) != form or array.offset:
            return False
        if type(array.base_data) is not cl.Buffer or not array.flags.c_contiguous:
            return False
        if array.context != queue.context:
            return False
    allocations = [_allocation(array.base_data) for array in values]
    return all(allocations.count(own) == 1 for own in allocations[inputs:])


def can_write_directly(target: object, others: Sequence[Buffer]) -> bool:
    if not isinstance(target, DeviceArray) or not _is_dense(target) or target.offset:
        return False
    return _allocation(buffer_of(target)) not in map(_allocation, others)


def as_input(queue: Queue, array: DeviceArray) -> Buffer:
    """The array's buffer, or a copy if a kernel cannot take that."""
    if not array.size or (_is_dense(array) and not array.offset):
        return buffer_of(array)
    if not _is_dense(array):  # OpenCL has no copy for arbitrary strides
        _, view = _download(queue, array)
        return queue.upload(view.astype(array.dtype.newbyteorder("="), order="C"))
    copy = empty(queue, array.shape, array.dtype)
    _copy(queue, copy, array)
    return buffer_of(copy)


def assign(queue: Queue, target: DeviceArray | Array, result: DeviceArray) -> None:
    if not result.size:
        return
    if not isinstance(target, DeviceArray):
        target[...] = _download(queue, result)[1]
    elif _is_dense(target):
        _copy(queue, target, result)
    else:
        memory, view = _download(queue, target)
        view[...] = _download(queue, result)[1]
        queue.write(buffer_of(target), memory)
    queue.order()


@contextmanager
def in_turn(queue: Queue, arrays: list[DeviceArray]) -> Iterator[None]:
    """Puts what is enqueued inside after the work on these arrays so far, and before later work.

    That is known by their events and by their queues. Arrays may be added to the list meanwhile.
    """
    others = {x.queue for x in arrays if x.queue is not None and x.queue != queue.commands}
    events = [event for array in arrays for event in array.events if event is not queue.last_call]
    for other in others:
        events.append(cl.enqueue_marker(other))
        other.flush()  # or an event may never come to pass
    if events:
        cl.enqueue_barrier(queue.commands, wait_for=events)
    queue.order()
    yield
    done = queue.last_call = cl.enqueue_marker(queue.commands)
    queue.commands.flush()
    for other in others:
        cl.enqueue_barrier(other, wait_for=[done])
    for array in arrays:
        if any(type(event) is not cl.Event for event in array.events):
            array.add_event(done)  # the others keep the host's memory alive
        else:
            array.events[:] = [done]  # it stands for them all, and a long list is waited for


def _is_dense(array: DeviceArray) -> bool:
    return bool(array.flags.c_contiguous and array.dtype.isnative)


def _allocation(buffer: Buffer) -> int | None:
    """The same for all sub-buffers of one buffer."""
    if buffer is None:
        return None
    parent = cast(Buffer, buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT))
    return (parent or buffer).int_ptr


def _copy(queue: Queue, target: DeviceArray, source: DeviceArray) -> None:
    queue.copy(buffer_of(target), target.offset, buffer_of(source), source.offset, source.nbytes)


def _download(queue: Queue, array: DeviceArray) -> tuple[Array, Array]:
    """The bytes of the array's buffer up to its last element, and the array as a view of them."""
    steps = zip(array.shape, array.strides, strict=True)
    last = array.offset + sum(max((extent - 1) * stride, 0) for extent, stride in steps)
    memory = np.empty(last + array.dtype.itemsize, UINT8)
    queue.read(buffer_of(array), memory)
    return memory, np.ndarray(array.shape, array.dtype, memory, array.offset, array.strides)
