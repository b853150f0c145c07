"""What `tune` returns."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from schedules.knobs import Value

if TYPE_CHECKING:
    from schedules.schedule import Schedule
    from tensorc.tuning.tasks import Program

_HEADINGS = "kernel", "shapes", "repeats", "trials", "default ms", "tuned ms", "gain"
_MOST_ROWS = 20


class TunedKernel(NamedTuple):
    """Its times and its work are those of all `repeats` together."""

    workload: str
    name: str
    about: str
    repeats: int
    trials: int
    default_seconds: float
    seconds: float
    knobs: dict[str, Value]  # the winner's, or none if the default stays
    changes: dict[str, Value]  # those of them that are not the default
    operations: float
    bytes: float

    @property
    def speedup(self) -> float:
        return self.default_seconds / self.seconds if self.seconds else 1.0


class Trial(NamedTuple):
    """The time of the whole program, as single trials suggest it."""

    status: str
    seconds: float | None  # with this candidate, and the best so far of each other kernel
    best_seconds: float


@dataclass(frozen=True, repr=False)
class Tuned:
    """The outcome of a run. It prints as a table."""

    target: str
    default_seconds: float  # 0 if time ran out before anything was timed
    seconds: float
    trials: int  # of this run
    resumed: int  # trials that were found in the records
    elapsed: float
    kernels: list[TunedKernel]  # slowest first
    history: list[Trial]  # with those that were resumed
    notes: list[str]
    _program: Program = field(compare=False)

    @property
    def speedup(self) -> float:
        return self.default_seconds / self.seconds if self.seconds else 1.0

    @cached_property
    def schedule(self) -> Schedule:
        return self._program.schedule({x.workload: x.knobs for x in self.kernels})

    def python(self) -> str:
        """The source of a function `schedule(inputs, outputs)` that makes the winner's steps."""
        from tensorc.tuning.pasting import as_python

        return as_python(self.schedule, self._program.signature.inputs)

    def summary(self) -> dict[str, Any]:
        """As JSON values."""
        names = ("target", "default_seconds", "seconds", "speedup", "trials", "resumed", "elapsed")
        kernels = [kernel._asdict() for kernel in self.kernels]
        return {x: getattr(self, x) for x in names} | {"kernels": kernels, "notes": self.notes}

    def __repr__(self) -> str:
        rows: list[tuple[str, ...]] = [_HEADINGS]
        rows += [
            (x.name[:40], x.about, str(x.repeats), str(x.trials), *_figures(x))
            for x in self.kernels[:_MOST_ROWS]
        ]
        if more := self.kernels[_MOST_ROWS:]:
            rows.append((f"and {len(more)} more", *[""] * 6))
        rows.append(("total", "", "", str(self.trials + self.resumed), *_figures(self)))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        forms = [f"{side}{width}" for side, width in zip("<<>>>>>", widths, strict=True)]
        lines = ["  ".join(map(format, row, forms, strict=True)).rstrip() for row in rows]
        resumed = f", after {self.resumed} earlier ones" * bool(self.resumed)
        lines.append(f"{self.trials} trials in {self.elapsed:.1f} s{resumed}, on {self.target}")
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


def _figures(row: Tuned | TunedKernel) -> tuple[str, str, str]:
    return f"{row.default_seconds * 1e3:.4f}", f"{row.seconds * 1e3:.4f}", f"{row.speedup:.2f}x"
