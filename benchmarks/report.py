"""Prints the tables and writes the JSON."""

import json
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

from threadpoolctl import threadpool_info

import tensorc
from benchmarks import ours
from benchmarks.model import Group, Result

Results = Mapping[Group, Mapping[str, Result]]
"""By group, then by the benchmark's name."""


def print_setup() -> None:
    print(", ".join(f"{key} {value}" for key, value in _setup().items()))
    print("Times are medians. Ratios are speed-ups, so higher is better.")


def print_heading(group: Group) -> None:
    print()
    _print_line(group.name, [*group.columns, "GFLOP/s", "of limit", "ratio"])


def print_row(group: Group, name: str, result: Result) -> None:
    times = [duration(result.seconds.get(column)) for column in group.columns]
    gflops = "-" if result.gflops is None else f"{result.gflops:.1f}"
    notes = [f"FAILED: {failure}" for failure in result.failures]
    if group.goal and group.goal.is_missed_by(result):
        notes.append("below goal")
    notes += ["unsteady"] * (not result.steady) + result.notes
    cells = [*times, gflops, share(result), _ratio(result.ratio)]
    _print_line(f"  {name}", cells, "; ".join(notes))


def print_summary(results: Results) -> None:
    print()
    _print_line("summary", ["cases", "minimum", "geomean"])
    for group, rows in results.items():
        statistics = _statistics(group, rows)
        cells = [f"{len(rows)}/{len(group.benchmarks)}", *map(_ratio, statistics.values())]
        goal = f"goal: {group.goal}" if group.goal else ""
        _print_line(
            f"  {group.name}", cells, "; ".join(filter(None, [goal, _verdict(group, rows)]))
        )


def write_json(path: Path, results: Results, **options: object) -> None:
    groups = {
        group.name: {
            "goal": asdict(group.goal) if group.goal else None,
            "verdict": _verdict(group, rows),
            **_statistics(group, rows),
            "cases": {name: asdict(result) for name, result in rows.items()},
        }
        for group, rows in results.items()
    }
    path.write_text(json.dumps({"setup": _setup(), **options, "groups": groups}, indent=2) + "\n")


def _statistics(group: Group, rows: Mapping[str, Result]) -> dict[str, float | None]:
    counted = filter(group.goal and group.goal.counts, rows.values())
    ratios = [row.ratio for row in counted if row.ratio is not None]
    return {
        "minimum": min(ratios, default=None),
        "geomean": geometric_mean(ratios) if ratios else None,
    }


def _verdict(group: Group, rows: Mapping[str, Result]) -> str:
    if any(row.failures for row in rows.values()):
        return "FAILED"
    reached = group.goal and _statistics(group, rows)[group.goal.statistic]
    if not (group.goal and reached):
        return ""
    is_met = reached >= group.goal.ratio and not any(map(group.goal.is_missed_by, rows.values()))
    return "met" if is_met else "missed"


def _setup() -> dict[str, object]:
    kernels = (pool["architecture"] for pool in threadpool_info() if "architecture" in pool)
    return {
        "processor": _processor(),
        "threads": tensorc.num_threads(),
        **{package: version(package) for package in ("onnxruntime", "openvino", "numpy")},
        "BLAS kernel": next(kernels, "unknown"),
        "OpenCL device": ours.opencl_target().identity,
        "OpenCL family": "gpu" if ours.opencl_target().machine.is_gpu else "cpu",
    }


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def _print_line(label: str, cells: Sequence[str], note: str = "") -> None:
    """The label follows the cells, since some are long."""
    line = "".join(f"{cell:>13}" for cell in cells) + f"  {label}" + f"  [{note}]" * bool(note)
    print(line.rstrip(), flush=True)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    value, unit = (seconds * 1e6, "us") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:.{2 if value < 100 else 1}f} {unit}"


def share(result: Result) -> str:
    unit = "FMA" if result.limit == "FMA peak" else "memory"
    return "-" if result.share is None else f"{result.share:.0%} {unit}"


def _ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"
