"""The NumPy arrays that kernels run on."""

import ctypes
import math
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

import numpy as np

from schedules.machine import CACHE_LINE
from te import dtypes
from te.dtypes import UINT8, Array, DType
from te.errors import AllocationError

Form = tuple[DType, tuple[int, ...]]
_NO_BYTES = ctypes.c_char * 0


def address_of(array: Array) -> int:
    """Where a dense array starts. Asking its buffer is several times quicker than asking NumPy."""
    try:
        return ctypes.addressof(_NO_BYTES.from_buffer(array))
    except TypeError:  # it is read-only
        return array.ctypes.data


def as_buffer(array: Array) -> Array:
    """A view of a dense array in the form that a plan takes."""
    # bfloat16 has no buffer format. As raw bytes it cannot be mistaken for another type.
    return array.view("V2") if dtypes.is_bfloat16(array.dtype) else array


def overlaps(array: Array, others: Sequence[Array]) -> bool:
    return any(map(np.may_share_memory, repeat(array), others))


def buffer_forms(forms: Sequence[Form]) -> list[Form]:
    """The same types and shapes, as `as_buffer` shows them."""
    return [(as_buffer(np.empty(0, dtype)).dtype, shape) for dtype, shape in forms]


def fit_forms(arrays: Sequence[Any], forms: Sequence[Form], inputs: int) -> bool:
    """Whether a program can run on these inputs and outputs just as they are."""
    if len(arrays) != len(forms):
        return False
    for position, (array, form) in enumerate(zip(arrays, forms, strict=True)):
        if type(array) is not np.ndarray or (array.dtype, array.shape) != form:
            return False
        flags = array.flags
        if not (flags.c_contiguous and flags.aligned):
            return False
        if position >= inputs and (not flags.writeable or overlaps(array, arrays[:position])):
            return False
    return True


def as_dense(array: Array, dtype: DType) -> Array:
    """`array`, or a copy if it is strided, misaligned or byte-swapped."""
    try:
        return np.require(array, dtype, ("C", "A"))
    except MemoryError:
        raise AllocationError(f"{array.nbytes:,} bytes for a copy cannot be allocated") from None


def aligned_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    try:
        memory = np.empty(size + CACHE_LINE, UINT8)
    except MemoryError, ValueError, OverflowError:
        raise AllocationError(f"{size:,} bytes of memory cannot be allocated") from None
    start = -address_of(memory) % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


class Recycler:
    """Allocates arrays in the memory of those that have died, which saves their page faults."""

    def __init__(self, count: int):
        self._spares: deque[Array] = deque(maxlen=count)

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        size = math.prod(shape) * dtype.itemsize
        memory = self._take(size)
        return np.asarray(_Loan(memory, self._spares)).view(dtype).reshape(shape)

    def _take(self, size: int) -> Array:
        with suppress(IndexError):  # another thread has taken the last one
            for _ in range(len(self._spares)):
                if (memory := self._spares.popleft()).size == size:
                    return memory
                self._spares.append(memory)
        return aligned_empty((size,), UINT8)


class _Loan:
    """The base of an array and of all its views, so it dies with the last of them."""

    def __init__(self, memory: Array, spares: deque[Array]):
        self.__array_interface__ = memory.__array_interface__
        self._memory, self._spares = memory, spares

    def __del__(self) -> None:
        self._spares.append(self._memory)
