"""A worker process, as its parent sees it."""

import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Pipe, wait
from typing import Any

from tensorc.packages import ROOT
from tensorc.tuning.jobs import Failure, OutOfTime, Setup

# Not multiprocessing's own start, which would run the user's script again.
_PROGRAM = """
import json, sys
sys.path[:], *arguments = json.loads(sys.argv[1])
from tensorc.tuning.worker import main
main(*arguments)
"""
_STARTING_SECONDS = 60
_LONGEST_WAIT = 1.0
_LAST_WORDS = 300  # bytes of a crash's own message


class Process:
    """It is started again after it has been stopped, and has then forgotten everything."""

    def __init__(self, setup: Setup, scratch: str):
        self.setup, self.scratch = setup, scratch
        self.benches: dict[str, int] = {}  # the bytes of each, least recently used first
        self._start()

    def ask(self, name: str, *arguments: Any, timeout: float = math.inf) -> None:
        if self._child.poll() is not None:
            self.stop()
            self._start()
        self.asked_at = time.monotonic()
        self.requests += 1
        self.limit(timeout)
        with suppress(OSError):  # it has died, which the answer shows
            self.connection.send((name, arguments))

    def limit(self, timeout: float) -> None:
        """The seconds that the present request may take."""
        self._timeout = timeout
        self.expires = self.asked_at + timeout + _STARTING_SECONDS * (self.requests == 1)

    def answer(self) -> Any:
        """Call it once `first_ready` has given this process."""
        if not self.connection.poll():
            self.stop()
            raise Failure("timeout", f"it took more than {self._timeout:.3g} s")
        try:
            answer = self.connection.recv()
        except EOFError, OSError:
            self._errors.seek(0)
            words = self._errors.read()[-_LAST_WORDS:].decode(errors="replace").strip()
            self.stop()
            status = self._child.returncode
            cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            raise Failure("crashed", f"{cause}: {words}" if words else str(cause)) from None
        if isinstance(answer, Failure):
            raise answer
        return answer

    def call(self, name: str, *arguments: Any, deadline: float, timeout: float = math.inf) -> Any:
        self.ask(name, *arguments, timeout=timeout)
        return first_ready([self], deadline).answer()

    def stop(self) -> None:
        if self._child.returncode is None:
            with suppress(ProcessLookupError, PermissionError):  # it has just ended
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
        self.connection.close()
        self._errors.close()
        self.benches.clear()

    def _start(self) -> None:
        self.connection, theirs = Pipe()
        self._errors = tempfile.TemporaryFile(dir=self.scratch)  # noqa: SIM115
        paths = [*map(os.path.abspath, sys.path), str(ROOT)]
        arguments = json.dumps([paths, theirs.fileno(), os.getpid(), self.scratch])
        quiet = {"OPENBLAS_NUM_THREADS": "1", "PYOPENCL_NO_CACHE": "1"}
        caches = dict.fromkeys(("POCL_CACHE_DIR", "CUDA_CACHE_PATH", "TMPDIR"), self.scratch)
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", _PROGRAM, arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=self._errors,
                pass_fds=[theirs.fileno()],
                env=os.environ | quiet | caches | dict(self.setup.environment),
                start_new_session=True,  # Ctrl-C is for the tuner, and a kill for its compilers too
            )
        self.connection.send(self.setup)
        self.requests = 0


def first_ready(busy: Sequence[Process], deadline: float) -> Process:
    """One that has answered, died or taken too long. At the deadline all are stopped."""
    while True:
        now = time.monotonic()
        soonest = min(busy, key=lambda process: process.expires)
        seconds = min(soonest.expires - now, deadline - now, _LONGEST_WAIT)
        ready = wait([process.connection for process in busy], max(seconds, 0))
        if ready:
            return next(process for process in busy if process.connection in ready)
        if soonest.expires <= now:
            return soonest
        if deadline <= now:
            for process in busy:
                process.stop()
            raise OutOfTime
