"""Runs one case on several sides: builds, times and checks each."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from benchmarks import reference, timing
from benchmarks.model import Array, Buffers, Call, Case, Result, Side

CACHE_LINE_BYTES = 64

Score = Callable[[Sequence[float]], float]
"""Turns the sides' times, in order, into a ratio."""


def first_against_fastest(seconds: Sequence[float]) -> float:
    return min(seconds[1:]) / seconds[0]


def slowest_against_fastest(seconds: Sequence[float]) -> float:
    return min(seconds) / max(seconds)


def compare(case: Case, sides: Mapping[str, Side], score: Score, rounds: int) -> Result:
    random = np.random.default_rng(0)
    inputs = [aligned(operand(random)) for operand in case.inputs]
    constants = [aligned(operand(random)) for operand in case.constants]
    expected = reference.evaluate(case, [*inputs, *constants])
    buffers = Buffers(inputs, constants, out=aligned(expected))

    calls = {name: call for name, side in sides.items() if (call := side(case, buffers))}
    result = measure(calls, buffers.out, expected, case.tolerance, score, rounds)
    seconds = next(iter(result.seconds.values()))
    return replace(result, gflops=case.flops / seconds / 1e9 if case.flops else None)


def measure(
    calls: Mapping[str, Call],
    out: Array,
    expected: Array,
    tolerance: float,
    score: Score,
    rounds: int,
) -> Result:
    """Times calls that each fill `out`, and checks what they leave there."""
    turns = timing.take_turns(calls, rounds)
    # Checking last also catches a side that damages its inputs or goes wrong on repeated calls.
    errors = {name: _error(call, out, expected) for name, call in calls.items()}

    seconds = timing.medians(turns)
    return Result(
        seconds,
        ratio=score(list(seconds.values())),
        steady=timing.are_steady(turns),
        errors=errors,
        failures=[f"{name} is off by {e:.1e}" for name, e in errors.items() if e > tolerance],
    )


def _error(call: Call, out: Array, expected: Array) -> float:
    """The worst error as a share of the largest output: infinite if any was left unwritten."""
    out.fill(np.nan)
    call()
    error = float(np.abs(out - expected).max() / np.abs(expected).max())
    return math.inf if math.isnan(error) else error


def aligned(array: Array, dtype: DTypeLike = np.float32) -> Array:
    """A copy that starts on a cache line, so that times do not depend on the allocator."""
    size = array.size * np.dtype(dtype).itemsize
    storage = np.empty(size + CACHE_LINE_BYTES, np.uint8)
    start = -storage.ctypes.data % CACHE_LINE_BYTES
    copy = storage[start : start + size].view(dtype).reshape(array.shape)
    copy[...] = array
    return copy
