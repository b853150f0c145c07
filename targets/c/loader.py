"""Loading compiled programs into this process, with the runtime that threads and calls them."""

import ctypes
import struct
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from schedules.machine import CACHE_LINE
from targets import cache
from targets.arrays import aligned_empty
from targets.c import host
from targets.c.toolchain import Compiler
from targets.target import Call
from te.dtypes import UINT8, Array, DType
from te.errors import CacheError


class Runtime(NamedTuple):
    bind: Callable[[Any], Call]
    parallel_for: int  # its address
    threads: int


_runtimes: list[Runtime] = []  # at most one, so that all kernels share a pool of threads
_runtime_lock = threading.Lock()


def runtime_source(*files: str) -> str:
    return "".join((Path(__file__).parent / "runtime" / name).read_text() for name in files)


def runtime(compiler: Compiler) -> Runtime:
    if not _runtimes:
        threads = host.num_threads()
        source = runtime_source("threads.c", "call.c")
        # Python's own functions are found when the library is loaded.
        lookup = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
        flags = ["-pthread", *lookup]
        remake = partial(compiler.link, [source], flags)
        library = open_library(compiler.library([source], flags), remake, ctypes.PyDLL)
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

    def __init__(self, code: ctypes.CDLL, runtime: Runtime, constants: Sequence[Array], steps: int):
        self.runtime, self.constants, self.steps = runtime, list(constants), steps
        self.library = code
        self.library.tc_workspace_size.restype = ctypes.c_size_t
        self.workspace = _new_workspace(0)

    def plan(
        self, arrays: Sequence[tuple[DType, tuple[int, ...]]], inputs: int, sizes: Sequence[int]
    ) -> Call:
        size = self._workspace_size(sizes)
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

    def timer(
        self, arrays: Sequence[Array], inputs: int, sizes: Sequence[int]
    ) -> Callable[[], list[float]]:
        # It has a workspace of its own, since calls may go on meanwhile.
        workspace = aligned_empty((self._workspace_size(sizes),), UINT8)
        buffers = [*arrays[:inputs], *self.constants, *arrays[inputs:]]
        run_step = self.library.tc_run_step

        def run() -> list[float]:
            pointers = (ctypes.c_void_p * len(buffers))(*(array.ctypes.data for array in buffers))
            memory, threads = map(
                ctypes.c_void_p, (workspace.ctypes.data, self.runtime.parallel_for)
            )
            given, clock = _integers(sizes), [time.perf_counter()]
            for step in range(self.steps):
                run_step(step, pointers, given, memory, threads)
                clock.append(time.perf_counter())
            return [stop - start for start, stop in pairwise(clock)]

        return run

    def _workspace_size(self, sizes: Sequence[int]) -> int:
        return int(self.library.tc_workspace_size(_integers(sizes), self.runtime.threads))


def _integers(values: Sequence[int]) -> ctypes.Array[ctypes.c_int64]:
    return (ctypes.c_int64 * len(values))(*values)


def _new_workspace(size: int) -> Array:
    workspace = aligned_empty((CACHE_LINE + size,), UINT8)
    workspace[:CACHE_LINE] = 0  # not in use
    return workspace


def open_library(name: str, remake: Callable[[], bytes], kind: type[ctypes.CDLL]) -> ctypes.CDLL:
    """The library `name` of the cache. Another process may just have deleted it from there."""
    with suppress(OSError):
        return kind(str(cache.folder() / name))
    with cache.staging() as folder:
        (folder / name).write_bytes(remake())
        try:
            return kind(str(folder / name))
        except OSError as error:
            raise CacheError(
                f"a compiled library cannot be loaded ({error}); CC must compile for this "
                "machine, and TENSORC_CACHE_DIR must name a folder that allows running code"
            ) from error


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0
