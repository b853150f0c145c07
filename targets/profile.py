"""Where the time of a call goes: one row for each step of a kernel."""

import json
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from te.encoding import decode, encode
from te.index import Index

if TYPE_CHECKING:
    from codegen.source import Source

_SECONDS, _FEWEST_RUNS, _MOST_RUNS = 0.2, 3, 200  # unless the number of runs is given
_HOLDS_WIDTH = 60


class Row(NamedTuple):
    step: int  # its place in the generated code
    name: str  # of its function there, which equal layers share
    holds: tuple[str, ...]  # the tensors that it computes
    shape: tuple[int, ...]  # of its result
    seconds: float
    share: float  # of the time of all steps
    gflops: float  # a second
    gbytes: float  # a second
    operations: int
    bytes: int


class Profile(tuple[Row, ...]):
    """The steps that ran, in order. It prints as a table, and so does `Profile(some_rows)`."""

    @property
    def seconds(self) -> float:
        return sum(row.seconds for row in self)

    def to_json(self) -> str:
        return json.dumps([row._asdict() for row in self])

    def __repr__(self) -> str:
        operations, size = sum(row.operations for row in self), sum(row.bytes for row in self)
        rates = _rate(operations, self.seconds), _rate(size, self.seconds)
        lines = [("step", "name", "shape", "ms", "share", "GFLOP/s", "GB/s", "holds")]
        for row in self:
            shape, holds = "x".join(map(str, row.shape)), _shortened(", ".join(row.holds))
            figures = _figures(row.seconds, row.share, row.gflops, row.gbytes)
            lines.append((str(row.step), row.name, shape, *figures, holds))
        share = sum(row.share for row in self)
        lines.append(("", "total", "", *_figures(self.seconds, share, *rates), ""))
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        forms = [f"{side}{width}" for side, width in zip("><<>>>><", widths, strict=True)]
        return "\n".join(
            "  ".join(map(format, line, forms, strict=True)).rstrip() for line in lines
        )


def describe_steps(source: Source) -> list[dict[str, Any]]:
    """What a profile needs to know of each step, as JSON for the cache."""
    encoded = partial(encode, name=source.sizes.index)
    return [
        {
            "name": name,
            "holds": work.holds,
            "shape": list(map(encoded, work.shape)),
            "counts": [encoded(work.operations), encoded(work.bytes)],
            "when": list(map(encoded, work.when)),
        }
        for name, work in zip(source.functions, source.work, strict=False)  # folding has none
    ]


def value_at(sizes: Sequence[int], index: dict[str, Any]) -> int:
    """The value of an encoded index."""
    return decode(index, lambda number: Index.of(sizes[number])).const


def measure(
    steps: Sequence[dict[str, Any]],
    sizes: Sequence[int],
    run: Callable[[], Sequence[float]],
    runs: int | None,
) -> Profile:
    """`run` gives the seconds of each step. They run in turn, so caches are as in a real call."""
    start = time.perf_counter()
    run()  # this one pays for fresh memory
    fitting = int(_SECONDS / (time.perf_counter() - start))
    samples = [run() for _ in range(runs or min(max(fitting, _FEWEST_RUNS), _MOST_RUNS))]
    value = partial(value_at, sizes)
    times = {
        number: statistics.median(sample[number] for sample in samples)
        for number, step in enumerate(steps)
        if all(value(gap) >= 0 for gap in step["when"])
    }
    total, rows = sum(times.values()), []
    for number, seconds in times.items():
        step = steps[number]
        operations, size = map(value, step["counts"])
        labels = step["name"], tuple(step["holds"]), tuple(map(value, step["shape"]))
        rates = seconds / (total or 1), _rate(operations, seconds), _rate(size, seconds)
        rows.append(Row(number, *labels, seconds, *rates, operations, size))
    return Profile(rows)


def _rate(count: int, seconds: float) -> float:
    return count / seconds / 1e9 if seconds else 0.0


def _figures(
    seconds: float, share: float, gflops: float, gbytes: float
) -> tuple[str, str, str, str]:
    return f"{seconds * 1e3:.4f}", f"{share:.1%}", f"{gflops:.1f}", f"{gbytes:.1f}"


def _shortened(text: str) -> str:
    half = _HOLDS_WIDTH // 2
    return text if len(text) <= _HOLDS_WIDTH else f"{text[: half - 3]} ... {text[2 - half :]}"
