"""The groups `twenty` and `sweep`, on C and on OpenCL."""

import itertools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from random import Random
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from benchmarks.model import Goal, Group, Result
from benchmarks.sweep import twenty
from benchmarks.sweep.families import FAMILIES, Draw
from benchmarks.trials import COLUMNS, Trial, run

ROWS = 200
ROWS_FOR_ONE_ON_OPENCL = 8
TURN_SECONDS = 0.012  # The sweep has many rows, and their mean needs no long turns.
WAYS = [*[""] * 11, *["run-time sizes"] * 3, *["one thread"] * 3, *["fresh outputs"] * 2, "export"]

_TURNS = [(name, family) for name, family, rows in FAMILIES for _ in range(rows)]


class Row(NamedTuple):
    name: str
    trial: Trial
    has_one_thread: bool


def row(seed: int, number: int, on_opencl: bool = False) -> Row:
    """A row depends on the seed and its number alone, so a longer sweep only adds to a shorter."""
    draw = Draw(f"sweep {seed} {number} {on_opencl}")
    family, drawn = _TURNS[number % len(_TURNS)]
    problem, way = drawn(draw), "OpenCL" if on_opencl else draw.choice(WAYS)
    axes = ()
    if way == "run-time sizes":
        axes = tuple(problem.free_axes[: draw.choice([1, None])])
        way = f"run-time axes {','.join(map(str, axes))}" if axes else ""
    interface = way if way in ("fresh outputs", "export", "OpenCL") else "Python"
    spelling, operands = problem.spelling, problem.operands
    trial = Trial(spelling, operands, interface, axes, turn_seconds=TURN_SECONDS)
    name = f"#{number} {family}: {problem}" + f", {way}" * (way not in ("", "OpenCL"))
    return Row(name, trial, way == "one thread")


def groups(seed: int, rows: int) -> list[Group]:
    def kernels(name: str, interface: str, goal: Goal) -> Group:
        drawn = twenty.draw(Random(f"twenty {seed}"))
        trials = {
            f"{kind}: {x}": partial(run, Trial(x.spelling, x.operands, interface))
            for kind, x in drawn.items()
        }
        return Group(name, COLUMNS, trials, goal)

    def sweep(name: str, count: int, on_opencl: bool, goal: Goal | None) -> Group:
        numbers = itertools.product([seed], range(count), [on_opencl])
        return Group(name, COLUMNS, {row(*x).name: partial(_measure, x) for x in numbers}, goal)

    return [
        kernels("twenty", "Python", Goal("geomean", 1.6, floor=0.95)),
        kernels("twenty_opencl", "OpenCL", Goal("geomean", 0.6, floor=0.2)),
        sweep("sweep", rows, False, Goal("minimum", 0.8, from_seconds=10e-6)),
        sweep("sweep_opencl", -(-rows // ROWS_FOR_ONE_ON_OPENCL), True, None),
    ]


def _measure(key: tuple[int, int, bool], rounds: int) -> Result:
    if row(*key).has_one_thread:
        return _process_with_one_thread().submit(_run, key, rounds).result()
    return _run(key, rounds)


def _run(key: tuple[int, int, bool], rounds: int) -> Result:
    return run(row(*key).trial, rounds)


@cache
def _process_with_one_thread() -> ProcessPoolExecutor:
    """A process keeps the number of threads that it started with."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _keep_to_one_thread)


def _keep_to_one_thread() -> None:
    os.environ["TENSORC_NUM_THREADS"] = "1"
    threadpool_limits(1)
