"""The machine's limits, as calls that take turns with a case: speed drifts too much to keep."""

import ctypes
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tensorc
from benchmarks.compare import aligned
from benchmarks.model import Call, holding
from targets.c import loader, toolchain
from targets.cache import folder

CHAINS = 12  # of multiply-adds, in limits.c
PIECES = 16  # for each thread
FLOPS_PER_BYTE = 4  # Above this, arithmetic takes longer than moving the operands.
THREADED_BYTES = 64 * 1024


class Limit(NamedTuple):
    name: str
    call: Call
    scale: float  # the case's work, over the call's


def of(flops: float, read: int, written: int) -> Limit:
    """The least time for so many float32 operations, or for moving so many bytes."""
    vector_bytes, pieces = tensorc.machine().vector_bytes, PIECES * tensorc.num_threads()
    if flops > FLOPS_PER_BYTE * (read + written):
        step = pieces * CHAINS * vector_bytes // 2
        steps = max(int(flops / step), 2**12)  # long enough for the call's cost to vanish
        return Limit("FMA peak", _task("multiply_add", pieces, steps), flops / (steps * step))
    pieces = pieces if read + written >= THREADED_BYTES else 1
    step = pieces * 2 * vector_bytes
    reads, writes = -(-read // step), -(-written // step)
    source, target = (aligned(np.ones(count * step // 4, np.float32)) for count in (reads, writes))
    task = _task("stream", pieces, source.ctypes.data, target.ctypes.data, reads, writes)
    task = holding([source, target], task)
    return Limit("bandwidth", task, (read + written) / ((reads + writes) * step))


def _task(name: str, pieces: int, *fields: int) -> partial[object]:
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    address = loader.runtime(toolchain.find_compiler()).parallel_for
    parallel_for = ctypes.CFUNCTYPE(None, pointer, pointer, number, number)(address)
    function, closure = ctypes.cast(_library()[name], pointer), (number * len(fields))(*fields)
    return partial(parallel_for, function, closure, 0, pieces)


@cache
def _library() -> ctypes.CDLL:
    machine = tensorc.machine()
    flags = [*toolchain.ISA_FLAGS[machine.isa], f"-DVECTOR_BYTES={machine.vector_bytes}"]
    source = Path(__file__).with_suffix(".c").read_text()
    name = toolchain.find_compiler().library([source], [*flags, "-ffp-contract=fast"])
    return ctypes.CDLL(str(folder() / name))
