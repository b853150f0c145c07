"""A worker process. It answers one request at a time, and dies with its parent."""

import gc
import json
import os
import resource
import shutil
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from multiprocessing.connection import Connection
from typing import NoReturn

from schedules.machine import Machine
from targets import cache
from targets.c.target import C
from targets.opencl.target import OpenCL
from te.errors import Error
from tensorc import driver
from tensorc.tuning.bench import Bench, compile_steps
from tensorc.tuning.jobs import Failure, Problem, Race, Setup
from tensorc.tuning.platforms import Platform, processor_name
from tensorc.tuning.workloads import Alone, Workload

_WATCH_SECONDS = 0.2


class Worker:
    """Its public methods are the requests."""

    def __init__(self, setup: Setup, scratch: str):
        self.setup, self.scratch = setup, scratch
        self.benches: dict[str, Bench] = {}

    @cached_property
    def target(self) -> C | OpenCL:
        C().prepare()  # the runtime comes from the user's cache, which no candidate goes into
        os.environ["TENSORC_CACHE_DIR"] = self.scratch
        if self.setup.language == "c":
            return C()
        return OpenCL(self.setup.device, family=self.setup.family)

    def describe(self) -> tuple[Platform, Machine]:
        return replace(Platform.here(self.target), processor=processor_name()), self.target.machine

    def compile(self, workload: Workload, steps: str) -> tuple[str, driver.Entry]:
        """A hash of the code, and what loads it."""
        with driver.rare_collections():
            entry = compile_steps(Alone(workload), self.target, steps)
        programs = [program["compiled"] for program in (entry["main"], entry["folding"]) if program]
        if isinstance(self.target, OpenCL):  # the driver keeps its work in a cache
            from targets.opencl.compiler import build_kernels

            for compiled in programs:
                build_kernels(compiled, self.target.queue.context, self.target.queue.device)
        parts = [(compiled["source"], compiled.get("launches")) for compiled in programs]
        return cache.key(json.dumps(parts))[:16], entry

    def open(self, problem: Problem, default: driver.Entry) -> int:
        """Returns the bytes that it holds."""
        self.benches[problem.key] = Bench(problem, self.target, default)
        return self.benches[problem.key].bytes

    def close(self, key: str) -> None:
        del self.benches[key]
        gc.collect()

    def trial(self, key: str, entry: driver.Entry | None) -> tuple[float, float]:
        return self.benches[key].trial(entry)

    def race(self, key: str, entries: Sequence[driver.Entry], seconds: float) -> Race:
        return self.benches[key].race(entries, seconds)


def main(descriptor: int, parent: int, scratch: str) -> NoReturn:
    threading.Thread(target=_watch, args=(parent, scratch), daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # crashes are expected here
    connection = Connection(descriptor)
    with suppress(EOFError, OSError):
        worker = Worker(connection.recv(), scratch)
        with suppress(Error):  # the first request will report it
            worker.describe()
            import tensorc.generation  # noqa: F401
        gc.freeze()
        while True:
            name, arguments = connection.recv()
            try:
                answer = getattr(worker, name)(*arguments)
            except Failure as failure:
                answer = failure
            except Exception as error:
                answer = Failure("failed", str(error) if isinstance(error, Error) else repr(error))
            connection.send(answer)
    _end(scratch)


def _watch(parent: int, scratch: str) -> None:
    """A kernel that hangs never comes back to see that its connection has closed."""
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    _end(scratch)


def _end(scratch: str) -> NoReturn:
    """The parent was killed, so it cannot clean up. The group holds this one's compilers too."""
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)
    raise SystemExit
