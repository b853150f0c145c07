"""Loading compiled programs into this process, with the runtime that threads and calls them."""

from __future__ import annotations

import ctypes
import math
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from schedules.machine import CACHE_LINE
from targets import cache
from targets.c import host
from targets.c.toolchain import Compiler
from te import dtypes
from te.dtypes import UINT8, Array, DType
from te.errors import AllocationError, CacheError

OUT_OF_MEMORY = -1  # a status of the runtime; a program's own are positive
Call = Callable[..., int | None]


class Runtime(NamedTuple):
    bind: Callable[[Any], Call]
    parallel_for: int  # its address
    threads: int


_runtimes: list[Runtime] = []  # at most one, so that all kernels share a pool of threads
_runtime_lock = threading.Lock()


def runtime(compiler: Compiler) -> Runtime:
    if not _runtimes:
        threads = host.num_threads()
        folder = Path(__file__).parent / "runtime"
        source = "".join((folder / name).read_text() for name in ("threads.c", "call.c"))
        # Python's own functions are found when the library is loaded.
        lookup = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
        library = _open(compiler.library([source], ["-pthread", *lookup]), ctypes.PyDLL)
        with _runtime_lock:
            if not _runtimes:
                library.tc_set_threads(threads)
                bind = library.tc_bind
                bind.argtypes, bind.restype = [ctypes.py_object], ctypes.py_object
                _runtimes.append(Runtime(bind, _address(library.tc_parallel_for), threads))
    return _runtimes[0]


def num_threads() -> int:
    """How many threads kernels run on. It is fixed when the first kernel is built."""
    return _runtimes[0].threads if _runtimes else host.num_threads()


class Library:
    """A loaded program with its constants. Its calls share one workspace, which only grows."""

    def __init__(self, name: str, runtime: Runtime, constants: Sequence[Array]):
        self.runtime, self.constants = runtime, list(constants)
        self.library = _open(name, ctypes.CDLL)
        self.library.tc_workspace_size.restype = ctypes.c_size_t
        self.workspace = _new_workspace(0)

    def plan(
        self, arrays: Sequence[tuple[DType, tuple[int, ...]]], inputs: int, sizes: Sequence[int]
    ) -> Call:
        """A function that runs the program on arrays of exactly these types and shapes."""
        given = (ctypes.c_int64 * len(sizes))(*sizes)
        size = self.library.tc_workspace_size(given, self.runtime.threads)
        workspace = self.workspace
        if CACHE_LINE + size > workspace.size:
            workspace = self.workspace = _new_workspace(size)
        fields = [
            _address(self.library.tc_run),
            self.runtime.parallel_for,
            workspace.ctypes.data,
            size,
        ]
        fields += [inputs, len(arrays) - inputs, len(self.constants), len(sizes)]
        fields += [*(array.ctypes.data for array in self.constants), *sizes]
        for dtype, shape in arrays:
            fields += [ord(dtype.kind), dtype.itemsize, len(shape), *shape]
        packed = struct.pack(f"{len(fields)}Q", *fields)
        return self.runtime.bind((packed, workspace, self.constants))


def as_buffer(array: Array) -> Array:
    """A view of a dense array in the form that a plan takes."""
    # bfloat16 has no buffer format. As raw bytes it cannot be mistaken for another type.
    return array.view("V2") if dtypes.is_bfloat16(array.dtype) else array


def aligned_empty(shape: tuple[int, ...], dtype: DType) -> Array:
    """An array that starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    try:
        memory = np.empty(size + CACHE_LINE, UINT8)
    except (MemoryError, ValueError, OverflowError):
        raise AllocationError(f"{size:,} bytes of memory cannot be allocated") from None
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def _new_workspace(size: int) -> Array:
    workspace = aligned_empty((CACHE_LINE + size,), UINT8)
    workspace[:CACHE_LINE] = 0  # not in use
    return workspace


def _open(name: str, kind: type[ctypes.CDLL]) -> ctypes.CDLL:
    try:
        return kind(str(cache.folder() / name))
    except OSError as error:
        raise CacheError(
            f"a compiled library cannot be loaded ({error}); if the cache folder does not allow "
            "running code, set TENSORC_CACHE_DIR to one that does"
        ) from error


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
