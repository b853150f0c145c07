"""What tuning costs and gains. It takes long, so it runs apart: `python -m benchmarks.tuning`."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import tensorc
from benchmarks import cli, ours, peers
from benchmarks.cases import conv, depthwise, matmul, matmul_by_constant
from benchmarks.compare import compare
from benchmarks.model import Buffers, Call, Case, Goal, Group, Result, Side
from benchmarks.models import cases as models
from tensorc import te

ROUNDS = 9
SEEDS = (1, 2, 3)
TRIALS, TRIAL_GOAL = 64, 0.3  # in the run that a trial's cost is the mean of, and seconds
AWKWARD = [
    matmul(7, 1500, 333),
    matmul(1000, 700, 9),
    matmul(24, 5000, 24),
    matmul_by_constant(13, 768, 3072),
    conv(3, 35, 67, 29),
    conv(1, 91, 53, 23),
    conv(5, 13, 27, 38, stride=2),
    depthwise(7, 96, 28),
    depthwise(13, 128, 14),
    depthwise(31, 64, 32),
]
SEARCHED = [  # They compile quickly, since each is tuned six times.
    matmul(7, 1500, 333),
    matmul(1000, 700, 9),
    matmul(200, 37, 1001),
    matmul(2000, 19, 35),
    matmul(40, 300, 2001),
    matmul(509, 64, 61),
    conv(1, 91, 53, 23),
    conv(1, 24, 88, 28),
    conv(1, 40, 240, 14),
    matmul(24, 5000, 24),
]


@dataclass(frozen=True)
class Tuning:
    """The sides that tune. Each run has a records file of its own, so none learns from another."""

    folder: Path
    seconds: float | None
    trials: int

    def side(self, notes: list[str], target: Any = "c", **options: Any) -> Side:
        def tuned(case: Case, buffers: Buffers) -> Call:
            inputs, output = ours.declare(case, buffers)
            return self._tuned(inputs, output, buffers, notes, target, **options)

        return tuned

    def _tuned(
        self,
        inputs: Sequence[te.Tensor],
        output: te.Tensor,
        buffers: Buffers,
        notes: list[str],
        target: Any = "c",
        **options: Any,
    ) -> Call:
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".jsonl", delete=False) as file:
            result = tensorc.tune(inputs, output, target, records=file.name, **options)
        changes = [kernel.changes for kernel in result.kernels if kernel.changes]
        found = f"{len(changes)} kernels changed" if changes[1:] else "".join(map(str, changes))
        notes += [f"{result.trials} trials: {found or 'the default stays'}", *result.notes]
        kernel = tensorc.build(inputs, output, target, records=file.name)
        return partial(kernel, *buffers.inputs, out=buffers.out)

    def trial_cost(self, rounds: int) -> Result:
        """From the call to its return: workers, imports, the search and the last comparisons."""
        a, b = (te.placeholder((512, 512)) for _ in range(2))
        records, start = Path(tempfile.mkdtemp(dir=self.folder), "cost.jsonl"), time.perf_counter()
        result = tensorc.tune([a, b], a @ b, trials=TRIALS, records=records)
        seconds = (time.perf_counter() - start) / result.trials
        return Result({"a trial": seconds}, TRIAL_GOAL / seconds, notes=[f"{result.trials} trials"])

    def searches(self, case: Case, rounds: int) -> Result:
        """The winners are timed afresh, in turns. A search's time is a mean over its seeds."""
        runs = {
            f"{search} {seed}": self.side([], search=search, seed=seed, trials=self.trials)
            for seed in SEEDS
            for search in ("guided", "random")
        }
        result = compare(case, runs | {"default": ours.default}, lambda _: 1, rounds)
        times = {x: [result.seconds[f"{x} {seed}"] for seed in SEEDS] for x in ("guided", "random")}
        means = {search: geometric_mean(seconds) for search, seconds in times.items()}
        each = " ".join(f"{b / a:.2f}x" for a, b in zip(*times.values(), strict=True))
        ratio, notes = means["random"] / means["guided"], [f"by seed {each}"]
        return replace(result, seconds=result.seconds | means, ratio=ratio, notes=notes)

    def shape(self, case: Case, is_opencl: bool, rounds: int) -> Result:
        notes: list[str] = []
        target = ours.opencl_target() if is_opencl else "c"
        sides = {
            "tuned": self.side(notes, target, seconds=self.seconds or 30),
            "default": partial(ours.default, target=target),
            **(
                {}
                if is_opencl
                else {"ONNX Runtime": peers.onnx_runtime, "OpenVINO": peers.openvino}
            ),
        }
        return _with_gain(compare(case, sides, _against_peers, rounds), notes)

    def network(self, name: str, rounds: int) -> Result:
        notes: list[str] = []

        def tuned(source: bytes, buffers: Buffers) -> Call:
            inputs, (output,) = tensorc.onnx.load(source)
            options = {"seconds": self.seconds or 300, "report": self.folder / f"{name}.html"}
            return self._tuned(inputs, output, buffers, notes, samples=buffers.inputs, **options)

        sides = {
            "tuned": models.fixed(tuned),
            "default": models.fixed(models.built),
            **models.PEERS,
        }
        result = models.run(models.MODELS[name], sides, rounds)
        return _with_gain(replace(result, ratio=_against_peers([*result.seconds.values()])), notes)

    def groups(self) -> list[Group]:
        def rows(cases: list[Case], run: Callable[..., Result], *arguments: Any) -> dict[str, Any]:
            return {case.name: partial(run, case, *arguments) for case in cases}

        sides = ["tuned", "default", *models.PEERS]
        return [
            Group(
                "trial", ["a trial"], {"matmul 512x512x512": self.trial_cost}, Goal("minimum", 1)
            ),
            Group(
                "search",
                ["guided", "random", "default"],
                rows(SEARCHED, self.searches),
                Goal("geomean", 1),
            ),
            Group("shapes", sides, rows(AWKWARD, self.shape, False), Goal("geomean", 1.5)),
            Group("opencl", sides[:2], rows(AWKWARD, self.shape, True)),
            Group("network", sides, {"mobilenetv3": partial(self.network, "mobilenetv3")}),
        ]


def _against_peers(seconds: Sequence[float]) -> float:
    """Or against the default, if there are none."""
    return min(seconds[2:] or seconds[1:]) / seconds[0]


def _with_gain(result: Result, notes: list[str]) -> Result:
    gain = result.seconds["default"] / result.seconds["tuned"]
    return replace(result, notes=[f"{gain:.2f}x the default", *notes])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tuning", description=__doc__)
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="PATTERN",
        help="trial, search, shapes, opencl or network, or any part of 'group/case' (default: all)",
    )
    parser.add_argument("--seconds", type=float, help="instead of 30 a shape and 300 a network")
    parser.add_argument("--trials", type=int, default=32, help="of each run in search")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the records and reports")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        groups = Tuning(folder, arguments.seconds, arguments.trials).groups()
        if not (selection := cli.select(groups, arguments.patterns)):
            parser.error(f"no benchmark matches {' or '.join(arguments.patterns)}")
        return cli.run_all(selection, ROUNDS, arguments.json, "benchmarks.tuning")


if __name__ == "__main__":
    sys.exit(main())
