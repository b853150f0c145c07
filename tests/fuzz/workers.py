"""Cases run in processes of their own, so that the fuzzer outlives crashes and hangs.

A worker reads one job a line, and answers in lines of JSON: notes, and then the outcome.
"""

import contextlib
import faulthandler
import gc
import json
import os
import re
import resource
import select
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

from targets.c.target import C
from tests.fuzz import cases, documents
from tests.fuzz.backends import BACKENDS
from tests.fuzz.draws import Draws, ExhaustedError
from tests.fuzz.subjects import RefusedError

# Hangs are judged by the CPU's time, and by seconds that were seen to pass one by one. So neither
# a busy machine nor a suspended run looks like one.
CPU_SECONDS = 40
SILENT_SECONDS = 900
READER_BYTES = 2 * 2**30
JOBS_PER_PROCESS = 1000  # libraries are never unloaded
# Optimized code would hide accesses, and uses intrinsics that Oclgrind lacks.
OCLGRIND_CHECKS = ("--data-races", "--uniform-writes", "--build-options", "-cl-opt-disable")
ROOT = Path(__file__).parents[2]


class Job(NamedTuple):
    kind: str
    backend: str
    seed: str
    tape: list | None = None  # which is replayed instead
    is_explained: bool = False  # its outcome then tells what the case is


class Outcome(NamedTuple):
    verdict: str  # "passed", "refused" or "failed"
    cause: str = ""  # the same for cases that fail alike
    details: str = ""
    tape: list | None = None


class Workers:
    """Runs one job at a time, in a process that suits its back end and first runs `prelude`."""

    def __init__(self, prelude="pass"):
        self.prelude, self.running = prelude, {}

    def run(self, job):
        kind = BACKENDS[job.backend].process
        worker = self.running.pop(kind, None) or _Worker(kind, self.prelude)
        try:
            outcome = worker.run(job)
        except BaseException:
            worker.close()
            raise
        if worker.process.poll() is None and worker.jobs < JOBS_PER_PROCESS:
            self.running[kind] = worker
        else:
            worker.close()
        return outcome

    def close(self):
        while self.running:
            self.running.popitem()[1].close()


class _Worker:
    def __init__(self, kind, prelude):
        self.folder, self.jobs = tempfile.TemporaryDirectory(prefix="tensorc-fuzz-"), 0
        self.log = Path(self.folder.name) / "stderr"
        command = [sys.executable, "-c", f"{prelude}; import {__name__} as w; w.serve({kind!r})"]
        environment = os.environ | {
            "TENSORC_CACHE_DIR": self.folder.name,
            "POCL_CACHE_DIR": f"{self.folder.name}/pocl",
            "TENSORC_NUM_THREADS": "3",
            "OPENBLAS_NUM_THREADS": "1",
            "MALLOC_PERTURB_": "1",  # fresh memory is not zero
        }
        if kind == "sanitizers":
            library = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True)
            environment |= {"LD_PRELOAD": library.strip(), "ASAN_OPTIONS": "detect_leaks=0"}
        if kind == "oclgrind":
            command[:0] = ("oclgrind", *OCLGRIND_CHECKS)
            environment.pop("PYOPENCL_CTX", None)
        with self.log.open("ab") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.process = subprocess.Popen(command, 0, cwd=ROOT, env=environment, **pipes)

    def run(self, job):
        self.jobs += 1
        self.log.write_bytes(b"")
        with contextlib.suppress(BrokenPipeError):
            self.process.stdin.write(json.dumps(job).encode() + b"\n")
        messages = [json.loads(line) for line in self._answer().splitlines()]
        notes = [message["note"] for message in messages if "note" in message]
        tape = messages[-1]["tape"] if messages else None
        # PoCL warns of vectors that are wider than the processor's, as a random machine's may be.
        log = re.sub(r"\d+ warnings? generated\.\n", "", self.log.read_text(errors="replace"))[
            :4000
        ]
        if messages and "verdict" in messages[-1]:
            verdict, cause, details = (messages[-1][key] for key in ("verdict", "cause", "details"))
            if log and verdict != "failed":  # Oclgrind reports, and carries on
                verdict, cause = "failed", _without_numbers(log.strip().splitlines()[0])
        else:
            status = self.process.wait()
            is_hang = status in (-signal.SIGXCPU, -signal.SIGKILL)
            verdict, cause, details = "failed", "hang" if is_hang else f"exit status {status}", ""
            if is_hang and job.backend == "oclgrind" and "Invalid" not in log and "race" not in log:
                verdict, cause = "refused", "too much work for the simulator"
        return Outcome(verdict, cause, "\n\n".join(filter(None, (*notes, details, log))), tape)

    def _answer(self):
        """The whole lines up to the empty one that ends an answer, or up to the worker's death."""
        answer, silent = b"", 0
        while not answer.endswith(b"\n\n"):
            if select.select([self.process.stdout], [], [], 1)[0]:
                if not (more := self.process.stdout.read(2**16)):
                    break
                answer += more
            elif (silent := silent + 1) > SILENT_SECONDS:
                self.process.kill()
        return answer.rpartition(b"\n")[0].strip()

    def close(self):
        self.process.kill()
        self.process.communicate()
        self.folder.cleanup()


def _without_numbers(text):
    return re.sub(r"0x\w+|\d+", "N", text)


def serve(kind):
    for name in ("LD_PRELOAD", "MALLOC_PERTURB_"):  # which would only slow the compilers
        os.environ.pop(name, None)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    faulthandler.enable()
    faulthandler.register(signal.SIGXCPU, chain=True)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if kind == "readers":  # a damaged file can ask for any amount
        resource.setrlimit(resource.RLIMIT_AS, (READER_BYTES, READER_BYTES))
    warnings.simplefilter("error")
    gc.set_threshold(200_000)
    C().prepare()  # the runtime, with the usual compiler
    if kind == "readers":
        os.environ["CC"] = BACKENDS[kind].compiler
    for line in sys.stdin:
        _, hard = resource.getrlimit(resource.RLIMIT_CPU)
        resource.setrlimit(resource.RLIMIT_CPU, (int(time.process_time()) + CPU_SECONDS, hard))
        _answer(Job(*json.loads(line)), answers)


def _answer(job, answers):
    random = Draws(job.seed, job.tape)

    def say(**message):
        print(json.dumps(message | {"tape": random.tape}), file=answers, flush=True)

    try:
        note = (lambda text: say(note=text)) if job.is_explained else None
        _check(job, random, note)
        say(verdict="passed", cause="", details="")
    except (RefusedError, ExhaustedError) as refusal:
        say(verdict="refused", cause=_without_numbers(str(refusal)), details="")
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        cause = f"{type(error).__name__} in {place.name}"
        say(verdict="failed", cause=cause, details=traceback.format_exc(-12)[-4000:])
    print(file=answers, flush=True)


def _check(job, random, note):
    if job.kind == "onnx":
        from tests.fuzz import models  # ONNX is slow to import

        models.check_model(random, note)
    elif job.kind == "schedule":
        documents.check_schedule(random, note)
    elif job.kind == "records":
        documents.check_records(random, note)
    else:
        cases.check(job.kind, job.backend, random, note)
