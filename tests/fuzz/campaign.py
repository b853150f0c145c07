"""Which cases a seed stands for, what came of them, and shrinking those that fail."""

import itertools
import os
import random
from collections import Counter

from tests.fuzz.backends import BACKENDS
from tests.fuzz.draws import shrink
from tests.fuzz.workers import Job

COMPILED = {"program": 32, "chain": 38, "family": 15, "body": 2, "indices": 9, "operator": 4}
READERS = {"schedule": 4, "records": 1, "onnx": 8}
KINDS = COMPILED | READERS  # with their shares


def jobs(seed, start=0, kinds=(), backends=()):
    """Each depends on the seed and its position alone, given the same tools."""
    kinds = {name: KINDS[name] for name in kinds or KINDS}
    shares = {name: x.share for name, x in BACKENDS.items() if x.is_installed}
    backends = dict.fromkeys(backends, 1) or shares
    for position in itertools.count(start):
        pick = random.Random(f"job {seed} {position}").choices
        (kind,), (backend,) = (pick(list(x), list(x.values())) for x in (kinds, backends))
        yield Job(kind, "readers" if kind in READERS else backend, f"{seed} {position}")


def shrunk(workers, job, outcome, tries):
    """A simpler job that fails in the same way, and its outcome."""
    job = job._replace(is_explained=True)
    explained = workers.run(job)
    if explained[:2] != outcome[:2]:  # it does not fail every time
        return job, outcome._replace(details=f"{explained.details}\n\n{outcome.details}")
    simplest = job, explained

    def still_fails(tape):
        nonlocal simplest
        attempt = job._replace(tape=tape)
        if (result := workers.run(attempt))[:2] == outcome[:2]:
            simplest = attempt, result
        return simplest[0] is attempt

    if explained.tape and outcome.cause != "hang":  # each try would take its whole time
        shrink(explained.tape, still_fails, tries)
    return simplest


class Tally:
    def __init__(self):
        self.counts, self.causes = Counter(), Counter()
        self.compiled = self.read = 0

    def add(self, job, outcome):
        self.counts[job.kind, outcome.verdict] += 1
        if outcome.verdict == "failed":
            self.causes[outcome.cause] += 1
        if job.kind in READERS:
            self.read += 1
        else:
            self.counts[job.backend, outcome.verdict] += 1
            self.compiled += outcome.verdict != "refused"

    def summary(self):
        return f"{self.compiled} compiled, {self.read} read, {self.causes.total()} failed"

    def __str__(self):
        verdicts = ("passed", "refused", "failed")
        rows = [("", *verdicts)]
        for name in (*COMPILED, *BACKENDS, *READERS):
            if any(counts := [self.counts[name, verdict] for verdict in verdicts]):
                rows.append((name, *counts))
        lines = ["{:12}{:>9}{:>9}{:>9}".format(*row) for row in rows]
        lines += [f"{count} failed with {cause}" for cause, count in self.causes.most_common()]
        return "\n".join([*lines, f"{sum(os.times()[:4]):.0f} s of CPU time"])
