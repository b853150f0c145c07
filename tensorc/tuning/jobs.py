"""What the tuner asks of those that measure, and what they answer. All of it is plain data."""

import math
import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from te.dtypes import Array
from tensorc.tuning.workloads import Workload


class Case(NamedTuple):
    """One set of run-time sizes."""

    sizes: list[int]
    arrays: dict[int, Array]  # samples and constants, by their rows in the form


@dataclass(frozen=True)
class Problem:
    key: str  # tells it from the others of any run
    workload: Workload
    default: str  # the steps of the schedule that all others are compared with
    layouts: list[list[int]]  # how that stores the outputs
    cases: list[Case]
    is_network: bool = False  # its kernels are checked already, and are timed one by one too


class Setup(NamedTuple):
    """How a worker finds the target."""

    language: str  # "c" or "opencl"
    device: int | str | None = None
    family: str | None = None
    environment: tuple[tuple[str, str], ...] = ()


class Limits(NamedTuple):
    seconds: float = math.inf  # for all of a job
    timeout: float | None = None  # to compile or to run one candidate
    spare: float = 0.0  # seconds more, only to finish what has begun

    def deadline(self) -> float:
        return time.monotonic() + self.seconds + self.spare


class Outcome(NamedTuple):
    """Of one trial. A candidate whose code has been measured before is a "repeat"."""

    status: str
    code: str = ""
    seconds: float | None = None
    default_seconds: float | None = None
    error: str = ""


class Race(NamedTuple):
    """Candidates that took turns. The default is the first."""

    seconds: Array  # by candidate, round and case
    stages: list[dict[int, Array]]  # of a network: each root stage's seconds in each round


class Failure(Exception):  # noqa: N818
    """A candidate "failed" to compile, "crashed", ran into a "timeout", or was "wrong"."""

    def __init__(self, status: str, message: str):
        super().__init__(status, message)
        self.status, self.message = status, message


class OutOfTime(Exception):  # noqa: N818
    """The budget ended first, which says nothing of the candidate."""


class Batch(NamedTuple):
    problem: Problem
    candidates: Sequence[str]
    known: Collection[str]  # the hashes of code that has been measured


class Runner(Protocol):
    """A `Failure` that its methods raise is the default's, or in a race any candidate's."""

    @property
    def slots(self) -> int:
        """How many batches it takes at a time."""

    def measure(
        self, batches: Sequence[Batch], limits: Limits
    ) -> Iterator[tuple[int, int, Outcome] | tuple[int, None, Failure]]:
        """Each outcome after the places of its batch and its candidate, until time is up."""

    def race(self, problem: Problem, others: Sequence[str], seconds: float, limits: Limits) -> Race:
        """Have the default and `others` take turns for about that long."""

    def close(self) -> None: ...
