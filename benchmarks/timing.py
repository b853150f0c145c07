"""Times several calls by letting them take turns, so that drift in the machine hits all alike."""

import os
import time
from collections.abc import Mapping, Sequence
from statistics import median

from benchmarks.model import Call

TURN_SECONDS = 0.04  # After half as long for warming up.
BATCH_SECONDS = 1e-4  # Long enough for the cost of reading the clock to vanish.
NAP_SECONDS = 0.011  # Over one scheduler tick, when the kernel updates other threads' CPU time.
LONGEST_PAUSE_SECONDS = 1.0
STEADY_SLOWDOWN = 1.2

Turns = Mapping[str, Sequence[float]]
"""Each side's seconds per call, in each of its turns."""


def take_turns(calls: Mapping[str, Call], rounds: int, seconds: float = TURN_SECONDS) -> Turns:
    turns: dict[str, list[float]] = {side: [] for side in calls}
    processors = _allowed_processors()
    for _ in range(rounds):
        for side, call in calls.items():
            _wait_until_idle()
            turns[side].append(_turn(call, seconds))
            if _allowed_processors() != processors:
                raise RuntimeError(f"{side} pinned the main thread, which would slow the others")
    return turns


def medians(turns: Turns) -> dict[str, float]:
    return {side: median(seconds) for side, seconds in turns.items()}


def are_steady(turns: Turns) -> bool:
    """Whether each side's usual turn is near its best. A shared host can halve speed at times."""
    return all(median(seconds) <= STEADY_SLOWDOWN * min(seconds) for seconds in turns.values())


def _turn(call: Call, seconds: float) -> float:
    # The pause put the workers to sleep, and the previous side evicted the caches.
    estimate = median(_sample(call, seconds / 2, batch=1))
    return median(_sample(call, seconds, batch=max(1, int(BATCH_SECONDS / estimate))))


def _sample(call: Call, duration: float, batch: int) -> list[float]:
    """Seconds per call in each batch that starts within `duration`. There is always one."""
    samples: list[float] = []
    deadline = time.perf_counter() + duration
    while (start := time.perf_counter()) < deadline or not samples:
        for _ in range(batch):
            call()
        samples.append((time.perf_counter() - start) / batch)
    return samples


def _wait_until_idle() -> None:
    """Outwaits the last side's workers, which spin for more work: some for a tenth of a second."""
    deadline = time.perf_counter() + LONGEST_PAUSE_SECONDS
    while time.perf_counter() < deadline:
        spent = time.process_time()
        time.sleep(NAP_SECONDS)
        if time.process_time() - spent < NAP_SECONDS / 10:
            return


def _allowed_processors() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
