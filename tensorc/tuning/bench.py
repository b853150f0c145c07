"""Inside a worker: compiling candidates, checking their outputs and timing them in turns."""

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

import numpy as np

from schedules.cooperation import cooperate
from schedules.machine import CACHE_LINE
from targets.arrays import aligned_empty
from targets.c.target import C
from targets.kernel import Kernel
from targets.opencl.target import OpenCL
from targets.target import Target
from te.dtypes import UINT8, Array
from te.errors import BoundsError, ShapeError
from te.signature import shape_of
from te.tensor import Constant, Tensor
from tensorc import driver
from tensorc.tuning import scratch
from tensorc.tuning.jobs import Case, Failure, Problem, Race
from tensorc.tuning.workloads import Alone

_TURN_SECONDS = 0.001
_LONG_CALL = 0.002  # seconds; a shorter one runs untimed first, to get its data back into cache
_WAKING_SECONDS = 0.01  # for threads that have slept to find their cores
_TRIAL_ROUNDS = (1.6, 1.2, 1.1, 1.0, 1.0, 0.97, 0)  # each is the last if the ratio is above this
_TRIAL_SECONDS = 0.1
_FEWEST_ROUNDS = 9
_IDLE_SECONDS = 0.05


def compile_steps(alone: Alone, target: Target, steps: str) -> driver.Entry:
    schedule = alone.replayed(steps)
    if target.machine.groups:  # or that would be done on a copy, which knows of no layouts
        cooperate(schedule)
    return driver.compile_entry(alone.signature, target, target, lambda: schedule)


class _Data(NamedTuple):
    """The arrays of one case. All candidates share them, so that none has luckier addresses."""

    sources: dict[Tensor, Array]
    inputs: list[Array]
    outputs: tuple[Array, ...]
    expected: list[scratch.Expected]


class _Runnable(NamedTuple):
    """A checked candidate on one case."""

    time: Callable[[], float]  # runs it once
    kernel: Kernel
    data: _Data

    def turn(self) -> float:
        first = self.time()
        if first > _LONG_CALL:
            return first
        return median(self.time() for _ in range(1 + min(int(_TURN_SECONDS / first), 200)))


class Bench:
    def __init__(self, problem: Problem, target: Target, default: driver.Entry):
        self.problem, self.target, self.alone = problem, target, Alone(problem.workload)
        if problem.is_network:
            reference = target, default
        else:
            host, plain = C(), partial(scratch.plain_schedule, self.alone, problem.layouts)
            reference = host, driver.compile_entry(self.alone.signature, host, host, plain)
        self.data = [self._valid_data(case, *reference) for case in problem.cases]
        self.default = self._checked(default)
        self._last_used = -math.inf

    @property
    def bytes(self) -> int:
        arrays = (x for data in self.data for x in (*data.sources.values(), *data.outputs))
        return 3 * sum(array.nbytes for array in arrays)

    def trial(self, entry: driver.Entry | None) -> tuple[float, float]:
        """The seconds of a candidate and of the default. Slow ones get fewer rounds."""
        sides = [self.default, self._checked(entry)] if entry else [self.default]
        self._wake()
        rounds, start = list[Array](), time.perf_counter()
        for limit in _TRIAL_ROUNDS:
            rounds.append(np.exp(np.log(_round(sides, len(rounds))).mean(axis=1)))
            ratio = median(times[-1] / times[0] for times in rounds)
            if ratio > limit or (rounds[2:] and time.perf_counter() - start > _TRIAL_SECONDS):
                break
        usual = float(median(times[0] for times in rounds))
        self._last_used = time.perf_counter()
        return float(ratio * usual), usual

    def race(self, entries: Sequence[driver.Entry], seconds: float) -> Race:
        end = time.perf_counter() + seconds
        sides = [self.default, *map(self._checked, entries)]
        self._wake()
        rounds, profiles = list[Array](), list[list[dict[int, float]]]()
        while len(rounds) < (_FEWEST_ROUNDS if entries else 1) or time.perf_counter() < end:
            rounds.append(_round(sides, len(rounds)))
            if self.problem.is_network:
                profiles.append([_stage_seconds(side) for side in sides])
        stages = [
            {stage: np.array([each[stage] for each in side]) for stage in side[0]}
            for side in zip(*profiles, strict=True)
        ]
        return Race(np.stack(rounds, axis=1), stages)

    def _wake(self) -> None:
        start = time.perf_counter()
        if start - self._last_used > _IDLE_SECONDS:
            while time.perf_counter() - start < _WAKING_SECONDS:
                self.default[0].time()

    def _valid_data(self, case: Case, target: Target, reference: driver.Entry) -> _Data:
        """The first that gives finite results, since NaN would hide a wrong one."""
        sizes = dict(zip(self.alone.sizes, case.sizes, strict=True))
        rulers = [np.empty(size, UINT8) for size in case.sizes]
        outputs = tuple(aligned_empty(shape_of(x, sizes), x.dtype) for x in self.alone.outputs)
        precision, is_network = scratch.precision(self.alone), self.problem.is_network
        valid, cause = None, None
        for sources in scratch.attempts(self.alone, case, is_network):
            inputs = [*rulers, *(sources[tensor] for tensor in self.alone.inputs)]
            try:
                self._load(target, reference, sources)(*inputs, out=outputs)
            except (BoundsError, ShapeError) as error:
                cause = error
                continue
            expected = [scratch.Expected(array, precision, is_network) for array in outputs]
            if all(output.is_finite for output in expected):
                return _Data(sources, inputs, outputs, expected)
            valid = valid or _Data(sources, inputs, outputs, expected)
        if valid is None:
            raise Failure("failed", f"no made-up inputs are valid ({cause}); give valid samples")
        return valid

    def _load(self, target: Target, entry: driver.Entry, sources: dict[Tensor, Array]) -> Kernel:
        for tensor, array in sources.items():
            if isinstance(tensor.op, Constant):
                tensor.op.array = array
        return driver.load_entry(self.alone.signature, target, entry)

    def _checked(self, entry: driver.Entry) -> list[_Runnable]:
        runnables = []
        for data in self.data:
            kernel = self._load(self.target, entry, data.sources)
            call = partial(kernel, *data.inputs, out=data.outputs)
            call()  # now it has a workspace, in memory that may hold an earlier right result
            if isinstance(workspace := kernel._library.workspace, np.ndarray):
                workspace[CACHE_LINE:] = 0xFF
            for array, expected in zip(data.outputs, data.expected, strict=True):
                array[...] = expected.poison
            call()
            for array, expected in zip(data.outputs, data.expected, strict=True):
                if fault := expected.fault(array):
                    raise Failure("wrong", fault)
            runnables.append(_Runnable(self._timer(kernel, call, data), kernel, data))
        return runnables

    def _timer(
        self, kernel: Kernel, call: Callable[[], object], data: _Data
    ) -> Callable[[], float]:
        def on_the_clock() -> float:
            start = time.perf_counter()
            call()
            return time.perf_counter() - start

        if isinstance(self.target, OpenCL):
            from targets.opencl.devices import shares_memory

            if not shares_memory(self.target.queue.device):  # copying would be most of a call
                sizes = [len(ruler) for ruler in data.inputs[: len(self.alone.sizes)]]
                run = kernel._library.timer([*data.inputs, *data.outputs], len(data.inputs), sizes)
                return lambda: max(sum(run()), 1e-9)
        return on_the_clock


def _round(sides: Sequence[Sequence[_Runnable]], number: int) -> Array:
    """Seconds by side and case. Every other round runs backwards, so that drift favours none."""
    seconds = np.empty((len(sides), len(sides[0])))
    for case in range(len(sides[0])):
        for side in range(len(sides))[:: -1 if number % 2 else 1]:
            seconds[side, case] = sides[side][case].turn()
    return seconds


def _stage_seconds(side: Sequence[_Runnable]) -> dict[int, float]:
    """A mean over the cases."""
    seconds: dict[int, float] = {}
    for _, kernel, data in side:
        for row in kernel.profile(*data.inputs, runs=2):
            stage = int(row.holds[-1][1:])
            seconds[stage] = seconds.get(stage, 0) + row.seconds / len(side)
    return seconds
