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
    _print_line(group.name, [*group.columns, "GFLOP/s", "ratio"])


def print_row(group: Group, name: str, result: Result) -> None:
    times = [_duration(result.seconds.get(column)) for column in group.columns]
    gflops = "-" if result.gflops is None else f"{result.gflops:.1f}"
    note = ""
    if result.failures:
        note = "FAILED: " + "; ".join(result.failures)
    elif (goal := group.goal) and goal.statistic == "minimum" and (result.ratio or 0) < goal.ratio:
        note = "below goal"
    if not result.steady:
        note = f"{note} (unsteady)".lstrip()
    _print_line(f"  {name}", [*times, gflops, _ratio(result.ratio)], note)


def print_summary(results: Results) -> None:
    print()
    _print_line("summary", ["cases", "minimum", "geomean"], "goal")
    for group, rows in results.items():
        statistics = _statistics(rows)
        cells = [f"{len(rows)}/{len(group.benchmarks)}", *map(_ratio, statistics.values())]
        goal = f"{group.goal.statistic} {group.goal.ratio:g}x" if group.goal else "none"
        _print_line(f"  {group.name}", cells, f"{goal:<14} {_verdict(group, rows)}")


def write_json(path: Path, results: Results, **options: object) -> None:
    groups = {
        group.name: {
            "goal": asdict(group.goal) if group.goal else None,
            "verdict": _verdict(group, rows),
            **_statistics(rows),
            "cases": {name: asdict(result) for name, result in rows.items()},
        }
        for group, rows in results.items()
    }
    path.write_text(json.dumps({"setup": _setup(), **options, "groups": groups}, indent=2) + "\n")


def _statistics(rows: Mapping[str, Result]) -> dict[str, float | None]:
    ratios = [row.ratio for row in rows.values() if row.ratio is not None]
    return {
        "minimum": min(ratios, default=None),
        "geomean": geometric_mean(ratios) if ratios else None,
    }


def _verdict(group: Group, rows: Mapping[str, Result]) -> str:
    if any(row.failures for row in rows.values()):
        return "FAILED"
    if group.goal is None:
        return ""
    reached = _statistics(rows)[group.goal.statistic] or 0
    return "met" if reached >= group.goal.ratio else "missed"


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
    line = f"{label[:44]:<44}" + "".join(f"{cell:>13}" for cell in cells) + f"  {note}"
    print(line.rstrip(), flush=True)


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    value, unit = (seconds * 1e6, "us") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:.{2 if value < 100 else 1}f} {unit}"


def _ratio(ratio: float | None) -> str:
    return "-" if ratio is None else f"{ratio:.2f}x"
