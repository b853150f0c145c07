"""Measuring on the workers of a Dask cluster. Each runs a pool of its own, so a crash spares it."""

import pickle
import threading
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

from schedules.machine import Machine
from te.errors import ArgumentError
from tensorc import driver
from tensorc.extras import require
from tensorc.tuning.errors import TuningError
from tensorc.tuning.jobs import Batch, Failure, Limits, Outcome, OutOfTime, Problem, Race, Setup
from tensorc.tuning.platforms import Platform
from tensorc.tuning.pool import Pool

_CONNECTING_SECONDS = 10
_WAITING_SECONDS = 30  # for a worker that fits, when there is none
_POLL_SECONDS = 0.02
_GRACE = 0.5  # seconds past the deadline, for answers that are on their way
_MOST_LOSSES = 3  # of one request, before it is taken to be what kills the workers

_pools: dict[Setup, Pool] = {}  # in a Dask worker
_serving = threading.Lock()


def _serve(request: bytes) -> Any:
    """Runs in a Dask worker. The request is bytes, or Dask would search all of it for futures."""
    code, setup, name, arguments = pickle.loads(request)
    with _serving:
        if name == "close":
            return _pools.pop(setup).close() if setup in _pools else None
        if code != driver.own_code():
            return Failure("failed", "it has another version of tensorc")
        if setup not in _pools:
            _pools[setup] = Pool(setup)
        try:
            answer = getattr(_pools[setup], name)(*arguments)
            return list(answer) if name == "measure" else answer
        except (Failure, OutOfTime) as error:
            return error


class Cluster:
    """It uses the workers of one kind of machine: `wanted`, or else the most common one."""

    def __init__(self, address: str, setup: Setup, wanted: Platform | None, limits: Limits):
        if not isinstance(address, str):
            raise ArgumentError(f"scheduler= takes an address such as tcp://host:8786: {address!r}")
        require("distributed", "cluster", "measuring on a cluster")
        self._dask: Any = import_module("distributed")  # which has no types
        try:
            timeout = max(min(_CONNECTING_SECONDS, limits.seconds), 1)
            self._client = self._dask.Client(address, timeout=timeout, set_as_default=False)
        except (OSError, TypeError, ValueError) as error:
            raise TuningError(f"the scheduler {address} cannot be reached: {error}") from None
        self._address, self._setup, self._wanted = address, setup, wanted
        self._asked: dict[str, Any] = {}  # each worker's future description
        self._kind: str | None = None
        try:
            self._choose(limits.deadline())
        except BaseException:
            self.close()
            raise

    @property
    def slots(self) -> int:
        return max(len(self._fitting()), 1)

    def measure(
        self, batches: Sequence[Batch], limits: Limits
    ) -> Iterator[tuple[int, int, Outcome] | tuple[int, None, Failure]]:
        with suppress(OutOfTime):
            for number, answer in self._run("measure", [([batch],) for batch in batches], limits):
                yield from ((number, *rest) for _, *rest in answer)  # type: ignore[misc]

    def race(self, problem: Problem, others: Sequence[str], seconds: float, limits: Limits) -> Race:
        ((_, answer),) = self._run("race", [(problem, others, seconds)], limits)
        if isinstance(answer, Exception):
            raise answer
        race: Race = answer
        return race

    def close(self) -> None:
        with suppress(Exception):  # the scheduler may be gone
            live = self._client.nthreads()
            self._dask.fire_and_forget([self._submit(x, "close") for x in self._asked if x in live])
            self._client.nthreads()  # by its answer, those have been sent
        self._client.close()

    def _submit(self, worker: str, name: str, *arguments: Any) -> Any:
        request = pickle.dumps((driver.own_code(), self._setup, name, arguments))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # a network's weights
            return self._client.submit(_serve, request, workers=[worker], pure=False)

    def _descriptions(self) -> dict[str, tuple[Platform, Machine] | str | None]:
        """For each live worker: its machine, why it is of no use, or None until it has answered."""
        try:
            live = self._client.nthreads()
        except Exception as error:
            raise TuningError(f"the scheduler {self._address} is lost: {error}") from None
        found: dict[str, tuple[Platform, Machine] | str | None] = {}
        for worker in live:
            if worker not in self._asked:
                self._asked[worker] = self._submit(worker, "describe", Limits())
            elif not isinstance(asked := self._asked[worker], tuple | str) and asked.done():
                try:
                    answer = asked.result()
                    self._asked[worker] = answer.message if isinstance(answer, Failure) else answer
                except Exception as error:  # it may have no tensorc at all
                    self._asked[worker] = repr(error)
            known = self._asked[worker]
            found[worker] = known if isinstance(known, tuple | str) else None
        return found

    def _choose(self, deadline: float) -> None:
        end = min(time.monotonic() + _WAITING_SECONDS, deadline)
        while not (found := self._descriptions()) or None in found.values():
            if time.monotonic() > end:
                break
            time.sleep(_POLL_SECONDS)
        described = [x for x in found.values() if isinstance(x, tuple)]
        fitting = [x for x in described if self._wanted in (None, x[0])]
        if not fitting:
            kinds = {x[0] if isinstance(x, tuple) else x or "no answer" for x in found.values()}
            listed = "; ".join(map(str, kinds)) or "none"
            hint = "; for other machines, name the target, as in 'aarch64' or 'opencl'"
            raise TuningError(
                f"no worker of {self._address} fits {self._wanted or 'the target'} (there are: "
                f"{listed})" + hint * bool(self._wanted and described)
            )
        self._kind = Counter(repr(platform) for platform, _ in fitting).most_common(1)[0][0]
        self.platform, self.machine = next(x for x in fitting if repr(x[0]) == self._kind)

    def _fitting(self) -> list[str]:
        """Those with the same processor too, which a platform's `==` leaves out."""
        found = self._descriptions().items()
        return [worker for worker, x in found if isinstance(x, tuple) and repr(x[0]) == self._kind]

    def _run(
        self, name: str, requests: Sequence[tuple[Any, ...]], limits: Limits
    ) -> Iterator[tuple[int, Any]]:
        """One request to a worker at a time. That of a worker that is lost goes to another."""
        deadline, waiting = limits.deadline(), list(range(len(requests)))
        running: dict[str, tuple[int, Any]] = {}
        losses, last_seen = Counter[int](), time.monotonic()
        while waiting or running:
            workers, now = self._fitting(), time.monotonic()
            last_seen = now if workers else last_seen
            for worker, (number, future) in list(running.items()):
                if future.status == "error":
                    raise TuningError(f"the worker {worker} failed: {future.exception()!r}")
                if worker not in workers or future.status in ("cancelled", "lost"):
                    future.cancel()
                    waiting.append(running.pop(worker)[0])
                    losses[number] += 1
                elif future.status == "finished":
                    with suppress(TimeoutError):  # it may have died with the answer
                        answer = future.result(timeout=1)
                        yield running.pop(worker)[0], answer
            if now > deadline + _GRACE and (waiting or running):
                raise OutOfTime
            if now - last_seen > _WAITING_SECONDS or max(losses.values(), default=0) > _MOST_LOSSES:
                raise TuningError(f"the workers of {self._address} are lost; the trials are kept")
            for worker in workers:
                if waiting and worker not in running:
                    number, left = (
                        waiting.pop(0),
                        limits._replace(seconds=deadline - now - limits.spare),
                    )
                    running[worker] = number, self._submit(worker, name, *requests[number], left)
            time.sleep(_POLL_SECONDS if running or waiting else 0)
