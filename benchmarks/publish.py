"""Writes the tables and the chart of the performance page from the benchmark's JSON files.

    python -m benchmarks twenty twenty_opencl sweep --seed 7 --json results.json
    python -m benchmarks.publish results.json

The page asks for a table with a pair of comments, and what lies between them is replaced:

    <!-- benchmark: rows twenty -->
    <!-- end -->

The first word is a key of `TABLES`, and the others are groups. Tables of absent groups are kept.
"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks import chart
from benchmarks.model import Goal, Result
from benchmarks.report import duration, share

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
_BLOCK = re.compile(r"(<!-- benchmark: ([^>]*) -->\n).*?(<!-- end -->)", re.DOTALL)


@dataclass(frozen=True)
class Measured:
    name: str
    goal: Goal | None
    rows: dict[str, Result]
    command: str
    setup: Mapping[str, object]

    def counted(self) -> dict[str, Result]:
        timed = {name: row for name, row in self.rows.items() if row.ratio}
        return {name: row for name, row in timed.items() if not self.goal or self.goal.counts(row)}

    def by_family(self) -> dict[str, list[float]]:
        families = defaultdict(list)
        for name, row in self.counted().items():
            families[re.sub(r"^#\d+ ", "", _parts(name)[0])].append(row.ratio)
        return families


def read(paths: Iterable[Path]) -> dict[str, Measured]:
    """A group may come in several files. Of two timings of one row, the later file's is kept."""
    groups: dict[str, Measured] = {}
    for path in paths:
        run = json.loads(path.read_text())
        for name, group in run["groups"].items():
            rows = {row: Result(**fields) for row, fields in group["cases"].items()}
            goal = group["goal"] and Goal(**group["goal"])
            first = groups.setdefault(name, Measured(name, goal, {}, run["command"], run["setup"]))
            first.rows.update(rows)
    return groups


def rows(group: Measured) -> str:
    return _rows(group.rows)


def losses(group: Measured) -> str:
    """The rows that count and are slower than their peer, worst first, and any that failed."""
    lost = {name: row for name, row in group.counted().items() if row.ratio < 1}
    failed = {name: row for name, row in group.rows.items() if row.failures}
    return _rows(failed | dict(sorted(lost.items(), key=lambda item: item[1].ratio)))


def families(group: Measured) -> str:
    lines = [[name, *_statistics(ratios)] for name, ratios in group.by_family().items()]
    return _table(["Family", *_STATISTICS], lines)


def summary(*groups: Measured) -> str:
    lines = [
        [f"`{x.name}`", *_statistics([row.ratio for row in x.counted().values()]), x.goal or ""]
        for x in groups
    ]
    return _table(["Group", *_STATISTICS, "Goal"], lines)


def method(*groups: Measured) -> str:
    commands = dict.fromkeys(f"`{group.command}`" for group in groups)
    return _table(["", ""], [*(["command", x] for x in commands), *groups[0].setup.items()])


TABLES = {table.__name__: table for table in (rows, losses, families, summary, method)}
_STATISTICS = ["Rows", "Geometric mean", "Worst", "Best", "Rows below 1"]


def _statistics(ratios: Sequence[float]) -> list[object]:
    figures = (geometric_mean(ratios), min(ratios), max(ratios))
    return [len(ratios), *(f"{x:.2f}" for x in figures), sum(x < 1 for x in ratios)]


def _rows(results: Mapping[str, Result]) -> str:
    def cells(name: str, row: Result) -> list[object]:
        kind, call = _parts(name)
        label = f"{kind} `{call}`" if call else kind
        if row.ratio is None:
            return [label, "", "", "", "; ".join(row.failures)]
        own, *others = row.seconds
        peer = row.peer or min(others, key=row.seconds.get)
        times = [duration(row.seconds[own]), f"{peer}, {duration(row.seconds[peer])}"]
        ratio = f"{row.ratio:.2f}" if row.ratio >= 1 else f"**{row.ratio:.2f}**"
        return ["; ".join([label, *row.notes]), *times, share(row), ratio]

    headings = ["Case", "tensorc", "Fastest peer", "Share of the limit", "Ratio"]
    return _table(headings, [cells(*item) for item in results.items()])


def _parts(name: str) -> tuple[str, str]:
    kind, _, call = name.partition(": ")
    return kind, call


def _table(headings: Sequence[str], lines: Iterable[Sequence[object]]) -> str:
    head, *body = ("| " + " | ".join(map(str, line)) + " |\n" for line in (headings, *lines))
    return "".join([head, "|---" * len(headings) + "|\n", *body])


def filled(page: str, groups: Mapping[str, Measured]) -> str:
    def fill(block: re.Match[str]) -> str:
        table, *names = block[2].split()
        if not groups.keys() >= set(names):
            return block[0]
        return block[1] + TABLES[table](*(groups[name] for name in names)) + block[3]

    return _BLOCK.sub(fill, page)


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.publish",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("results", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("--page", type=Path, default=PAGE, help="the chart goes beside it, as .svg")
    arguments = parser.parse_args()
    groups, page = read(arguments.results), arguments.page
    page.write_text(filled(page.read_text("utf-8"), groups), "utf-8")
    if groups.keys() >= chart.TITLES.keys():
        chart.draw(
            {name: groups[name].by_family() for name in chart.TITLES}, page.with_suffix(".svg")
        )


if __name__ == "__main__":
    main()
