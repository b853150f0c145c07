"""The NumPy arrays that kernels run on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from schedules.machine import CACHE_LINE
from te import dtypes
from te.dtypes import UINT8, Array, DType
from te.errors import AllocationError


def as_buffer(array: Array) -> Array:
    """A view of a dense array in the form that a plan takes."""
    # bfloat16 has no buffer format. As raw bytes it cannot be mistaken for another type.
    return array.view("V2") if dtypes.is_bfloat16(array.dtype) else array


def overlaps(array: Array, others: Sequence[Array]) -> bool:
    return any(map(np.may_share_memory, repeat(array), others))


def aligned_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    try:
        memory = np.empty(size + CACHE_LINE, UINT8)
    except (MemoryError, ValueError, OverflowError):
        raise AllocationError(f"{size:,} bytes of memory cannot be allocated") from None
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)
