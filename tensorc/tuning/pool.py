"""Measuring on this machine: all workers compile, and then one times while the others rest."""

import fcntl
import math
import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

from schedules.machine import Machine
from targets import cache
from targets.c import host
from tensorc.driver import Entry
from tensorc.tuning.jobs import Batch, Failure, Limits, Outcome, OutOfTime, Problem, Race, Setup
from tensorc.tuning.platforms import Platform
from tensorc.tuning.processes import Process, first_ready

MOST_WORKERS = 8
_LEAST_TIMEOUT, _PATIENCE = 4.0, 8  # seconds, and times what the default takes
_LONGEST_DEFAULT = 3600.0
_BENCH_BYTES = 2**30
_MOST_REQUESTS = 2000  # since a process can never unload a library


class _Built(NamedTuple):
    code: str
    entry: Entry
    seconds: float


class Pool:
    slots = 1

    def __init__(self, setup: Setup):
        self._closing = ExitStack()
        self._scratch = str(self._closing.enter_context(cache.staging()))
        count = min(host.usable_cores(), MOST_WORKERS)
        self._workers = [Process(setup, self._scratch) for _ in range(count)]
        self._timer = self._workers[0]
        self._built: dict[tuple[str, str], _Built | Failure] = {}
        self._run_seconds: dict[str, float] = {}  # of a trial of each default

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()
        self._closing.close()

    def describe(self, limits: Limits) -> tuple[Platform, Machine]:
        platform, machine = self._timer.call("describe", deadline=limits.deadline(), timeout=60)
        return platform, machine

    def measure(
        self, batches: Sequence[Batch], limits: Limits
    ) -> Iterator[tuple[int, int, Outcome] | tuple[int, None, Failure]]:
        deadline = limits.deadline()
        with suppress(OutOfTime), _machine_to_itself(deadline - limits.spare):
            for number, batch in enumerate(batches):
                try:
                    for place, outcome in self._measure(batch, limits, deadline):
                        yield number, place, outcome
                except Failure as failure:
                    yield number, None, failure

    def race(self, problem: Problem, others: Sequence[str], seconds: float, limits: Limits) -> Race:
        deadline = limits.deadline()
        with _machine_to_itself(deadline):
            self._compile(problem, others, _LONGEST_DEFAULT, deadline)
            entries = [self._entry(problem, steps).entry for steps in others]
            self._open(problem, deadline)
            seconds = min(seconds, (deadline - time.monotonic()) / 2)
            timeout = seconds + self._timeout(problem, limits.timeout) * 10 * (len(others) + 1)
            race: Race = self._time(
                "race", problem.key, entries, seconds, limits=(deadline, timeout)
            )
            return race

    def _measure(
        self, batch: Batch, limits: Limits, deadline: float
    ) -> Iterator[tuple[int, Outcome]]:
        problem, known, timeout = batch.problem, set(batch.known), limits.timeout
        self._compile(problem, batch.candidates, timeout, deadline, deadline - limits.spare)
        for place, steps in enumerate(batch.candidates):
            self._open(problem, deadline)
            if (problem.key, steps) not in self._built:
                return
            code, is_default = "", steps == problem.default
            try:
                code, entry, _ = self._entry(problem, steps)
                if not is_default and code in (*known, self._entry(problem, problem.default).code):
                    outcome = Outcome("repeat", code)
                else:
                    bounds = deadline, self._timeout(problem, timeout)
                    given = None if is_default else entry
                    times = self._time("trial", problem.key, given, limits=bounds)
                    outcome = Outcome("ok", code, *times)
            except Failure as failure:
                outcome = Outcome(failure.status, code, error=failure.message)
            known.add(code)
            yield place, outcome

    def _compile(
        self,
        problem: Problem,
        candidates: Sequence[str],
        timeout: float | None,
        deadline: float,
        soft_deadline: float = math.inf,
    ) -> None:
        """None is begun that is unlikely to be done by the soft deadline."""
        wanted = dict.fromkeys((problem.default, *candidates))
        pending = [steps for steps in wanted if (problem.key, steps) not in self._built]
        busy: dict[Process, str] = {}
        while pending or busy:
            usual = self._built.get((problem.key, problem.default))
            if isinstance(usual, Failure) or (
                usual and time.monotonic() + usual.seconds > soft_deadline
            ):
                pending.clear()
            for worker in [worker for worker in self._workers if worker not in busy]:
                if pending:
                    busy[worker] = pending.pop(0)
                    worker.ask("compile", problem.workload, busy[worker], timeout=_LONGEST_DEFAULT)
            if isinstance(usual, _Built):  # until then, no limit is known to be enough
                limit = timeout or max(_LEAST_TIMEOUT, _PATIENCE * usual.seconds)
                for worker in busy:
                    worker.limit(limit)
            if busy:
                worker = first_ready(list(busy), deadline)
                key, seconds = (problem.key, busy.pop(worker)), time.monotonic() - worker.asked_at
                try:
                    self._built[key] = _Built(*worker.answer(), seconds=seconds)  # type: ignore[misc]
                except Failure as failure:
                    self._built[key] = failure

    def _entry(self, problem: Problem, steps: str) -> _Built:
        built = self._built[problem.key, steps]
        if isinstance(built, Failure):
            raise built
        return built

    def _open(self, problem: Problem, deadline: float) -> None:
        """Have the timer hold the problem's arrays, and its checked default."""
        timer, key = self._timer, problem.key
        if time.monotonic() > deadline:
            raise OutOfTime
        os.utime(self._scratch)  # the cache removes such a folder once it looks abandoned
        if timer.requests > _MOST_REQUESTS:
            timer.stop()
        if key not in timer.benches:
            while sum(timer.benches.values()) > _BENCH_BYTES:
                del timer.benches[oldest := next(iter(timer.benches))]
                timer.call("close", oldest, deadline=deadline)
            default, start = self._entry(problem, problem.default).entry, time.monotonic()
            size = self._time("open", problem, default, limits=(deadline, _LONGEST_DEFAULT))
            timer.benches[key] = size
            self._run_seconds.setdefault(key, time.monotonic() - start)
        timer.benches[key] = timer.benches.pop(key)

    def _timeout(self, problem: Problem, given: float | None) -> float:
        return given or max(_LEAST_TIMEOUT, _PATIENCE * self._run_seconds[problem.key])

    def _time(self, name: str, *arguments: Any, limits: tuple[float, float]) -> Any:
        try:
            return self._timer.call(name, *arguments, deadline=limits[0], timeout=limits[1])
        except Failure:
            self._timer.stop()  # what gave a wrong result may have damaged its memory too
            raise


@contextmanager
def _machine_to_itself(deadline: float) -> Iterator[None]:
    """Tuners that share a machine and a cache take turns, or each would spoil the other's times."""
    name = f"tuning-{cache.key(socket.gethostname())[:8]}.lock"
    with (cache.folder() / name).open("a") as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise OutOfTime
            time.sleep(0.005)
        yield
