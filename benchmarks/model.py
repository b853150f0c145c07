"""The vocabulary that the other modules share."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from tensorc import te

Array = NDArray[Any]
Call = Callable[[], object]

Operand = Callable[[np.random.Generator], Array]
"""Makes an array when its case runs, so that listing the cases costs nothing."""


def holding(arrays: Sequence[Array], call: partial[object]) -> Call:
    """A call that keeps alive the arrays that it knows only by their addresses."""
    vars(call)["arrays"] = arrays
    return call


class Graph(Protocol):
    """Something that ONNX operators can be applied to: a model being built, or an evaluator."""

    def constant(self, array: Array) -> Any: ...

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> Any: ...


@dataclass(frozen=True)
class Case:
    """One computation, spelled for each side. A spelling takes the inputs, then the constants."""

    name: str
    inputs: Sequence[Operand]
    tensorc: Callable[..., te.Tensor]
    onnx: Callable[..., Any]  # Takes a Graph first. It also defines the right answer.
    numpy: Callable[..., object] | None = None  # Takes `out=`.
    constants: Sequence[Operand] = ()
    flops: int | None = None
    tolerance: float = 2e-5  # As a share of the largest output.


@dataclass(frozen=True)
class Buffers:
    """A case's arrays. All sides share them, so that none gains from a lucky address."""

    inputs: list[Array]
    constants: list[Array]
    out: Array


Side = Callable[[Case, Buffers], Call | None]
"""Compiles a case into a call that fills `out`, or gives None if it has no way to."""


@dataclass(frozen=True)
class Result:
    seconds: dict[str, float] = field(default_factory=dict)
    ratio: float | None = None  # Higher is better.
    gflops: float | None = None
    steady: bool = True
    errors: dict[str, float] = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)
    peer: str | None = None  # The one that the ratio is against.
    limit: str | None = None  # "FMA peak" or "bandwidth"
    share: float | None = None  # Of that limit.
    notes: list[str] = field(default_factory=list)


Benchmark = Callable[[int], Result]
"""Measures one row of the report, given the number of rounds."""


@dataclass(frozen=True)
class Goal:
    statistic: Literal["minimum", "geomean"]
    ratio: float
    floor: float = 0  # Beside a mean, the least for any one row.
    from_seconds: float = 0  # Rows that take the peer less time do not count.

    def __str__(self) -> str:
        return f"{self.statistic} {self.ratio:g}x" + f", minimum {self.floor:g}x" * (self.floor > 0)

    def counts(self, result: Result) -> bool:
        return result.peer is None or result.seconds[result.peer] > self.from_seconds

    def is_missed_by(self, result: Result) -> bool:
        least = self.ratio if self.statistic == "minimum" else self.floor
        return result.ratio is not None and result.ratio < least and self.counts(result)


@dataclass(frozen=True, eq=False)
class Group:
    """One table of the report."""

    name: str
    columns: Sequence[str]
    benchmarks: Mapping[str, Benchmark]
    goal: Goal | None = None
    programs: Sequence[str] = ()  # The group is skipped unless these are on the PATH.

    def missing_programs(self) -> list[str]:
        return [program for program in self.programs if shutil.which(program) is None]
