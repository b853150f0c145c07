"""Runs one case on several sides: builds, times and checks each."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from benchmarks import reference, timing
from benchmarks.model import Array, Buffers, Call, Case, Result, Side
from targets.arrays import aligned_empty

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
    if not (rounds and case.flops):
        return result
    return replace(result, gflops=case.flops / next(iter(result.seconds.values())) / 1e9)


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

    seconds = timing.medians(turns) if rounds else {}
    return Result(
        seconds,
        ratio=score(list(seconds.values())) if rounds else None,
        steady=not rounds or timing.are_steady(turns),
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
    copy = aligned_empty(array.shape, np.dtype(dtype))
    copy[...] = array
    return copy
