"""The command line: picks benchmarks, runs them, and fails if any gave a wrong result."""

import argparse
import shlex
import sys
import traceback
from pathlib import Path

from threadpoolctl import threadpool_limits

import tensorc
from benchmarks import ours, report
from benchmarks.groups import all_groups
from benchmarks.model import Benchmark, Group, Result
from benchmarks.sweep.groups import ROWS


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Time tensorc beside its peers, on the same threads, and check every result.",
        epilog="groups: " + ", ".join(group.name for group in all_groups()),
    )
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="PATTERN",
        help="a group's name, or any part of 'group/case', such as matmul/512x (default: all)",
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--seed", type=int, metavar="N", help="draw the random shapes from it")
    parser.add_argument("--rows", type=int, default=ROWS, metavar="N", help="of the sweep")
    parser.add_argument(
        "--rounds",
        type=int,
        default=5,
        metavar="N",
        help="turns for each side; 0 only builds and checks, which fills the cache",
    )
    parser.add_argument(
        "--device",
        type=lambda text: int(text) if text.isdecimal() else text,
        help=f"an OpenCL device, by index or part of its name: {tensorc.opencl_devices()}",
    )
    parser.add_argument("--family", choices=["cpu", "gpu"], help="force these OpenCL schedules")
    arguments = parser.parse_args()
    if arguments.rounds < 0 or arguments.rows < 1:
        parser.error("--rounds must be at least 0, and --rows at least 1")
    return arguments


def select(groups: list[Group], patterns: list[str]) -> dict[Group, list[str]]:
    """The names of the benchmarks asked for. A group's exact name means that group alone."""
    fragments = set(patterns) - {group.name for group in groups}

    def wanted(group: Group, name: str) -> bool:
        path = f"{group.name}/{name}"
        return not patterns or group.name in patterns or any(part in path for part in fragments)

    chosen = {group: [n for n in group.benchmarks if wanted(group, n)] for group in groups}
    return {group: names for group, names in chosen.items() if names}


def run(benchmark: Benchmark, rounds: int) -> Result:
    try:
        return benchmark(rounds)
    except Exception as error:  # One broken case should not cost the rest of a long run.
        traceback.print_exc()
        return Result(failures=[f"raised {type(error).__name__}"])


def main() -> int:
    arguments = parse_arguments()
    selection = select(all_groups(arguments.seed, arguments.rows), arguments.patterns)
    if not selection:
        print(f"no benchmark matches {' or '.join(arguments.patterns)}", file=sys.stderr)
        return 2

    ours.OPENCL.update(device=arguments.device, family=arguments.family)
    return run_all(selection, arguments.rounds, arguments.json, "benchmarks")


def run_all(selection: dict[Group, list[str]], rounds: int, file: Path | None, module: str) -> int:
    threadpool_limits(tensorc.num_threads())
    report.print_setup()
    results: dict[Group, dict[str, Result]] = {}
    for group, names in selection.items():
        if missing := group.missing_programs():
            print(f"\n{group.name}: skipped, since {' and '.join(missing)} cannot be found")
            continue
        report.print_heading(group)
        rows = results[group] = {}
        for name in names:
            rows[name] = run(group.benchmarks[name], rounds)
            report.print_row(group, name, rows[name])

    report.print_summary(results)
    if file:
        command = shlex.join(["python", "-m", module, *sys.argv[1:]])
        report.write_json(file, results, command=command)
    return int(any(result.failures for rows in results.values() for result in rows.values()))
