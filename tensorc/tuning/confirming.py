"""Turning lucky trials into winners: fresh timings in turns with the default."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from te.dtypes import Array
from tensorc.tuning.applying import Scheduled, with_choices
from tensorc.tuning.budget import Budget
from tensorc.tuning.jobs import Failure, OutOfTime, Problem, Race, Runner
from tensorc.tuning.records import Record
from tensorc.tuning.spaces import Point
from tensorc.tuning.tasks import Program, Task
from tensorc.tuning.workloads import nameless_steps

_FINALISTS = 5
_WORTHWHILE = 0.99  # the greatest ratio that is a gain
_TOLERATED = 1.02  # at any one of several sizes
_KERNEL_RACE = 0.1  # seconds, among the finalists of one of a network's kernels
_CALLS_IN_RACE = 30  # of each side, at least


class Gain(NamedTuple):
    ratio: float
    is_sure: bool

    @classmethod
    def of(cls, seconds: Array, default: Array) -> Gain:
        """Both are by round and case. A sign test asks for two standard deviations of wins."""
        logs = np.log(np.maximum(seconds, 1e-12) / np.maximum(default, 1e-12))
        rounds = logs.mean(axis=1)
        ratio = math.exp(np.median(rounds))
        is_steady = np.count_nonzero(rounds < 0) >= len(rounds) / 2 + math.sqrt(len(rounds))
        is_even = math.exp(np.median(logs, axis=0).max()) <= _TOLERATED
        return cls(ratio, bool(is_steady and is_even and ratio < _WORTHWHILE))


class Verdict(NamedTuple):
    point: Point | None = None  # None for the default
    ratio: float = 1.0


class Judge:
    """A task that has no entry in `verdicts` is undecided."""

    def __init__(self, program: Program, runner: Runner, budget: Budget):
        self.program, self.runner, self.budget = program, runner, budget
        self.verdicts: dict[Task, Verdict] = {}
        self.default_seconds = 0.0  # of the whole program
        self.ratio, self._start = 1.0, datetime.now(UTC)
        self.notes: list[str] = []
        self._network_seconds = 0.0  # that it takes to schedule, build and check

    def survey(self, scheduling_seconds: float) -> None:
        """Find the time of each kernel of a network, in its place there."""
        if network := self.program.network:
            start = time.monotonic()
            race = self._race(network, [], _KERNEL_RACE)
            self._network_seconds = time.monotonic() - start + scheduling_seconds
            self._note_default(race)

    def reserve(self) -> float:
        """The seconds that `confirm` would need now."""
        if not self.program.network:
            return sum(
                self._cost(task, 2 * self.budget.race_seconds) for task in self.program.tasks
            )
        hopeful = (task for task in self.program.tasks if task.best < _WORTHWHILE)
        finals = sum(self._cost(task, _KERNEL_RACE) for task in hopeful)
        return min(finals, self.budget.seconds / 4) + 2 * self._network_cost

    def confirm(self) -> None:
        try:
            if self.program.network:
                self._confirm_network(self.program.network)
            else:
                for task in self.program.tasks:
                    self._confirm_alone(task)
        except OutOfTime:
            self.notes.append("time ran out before the winners were confirmed; tune again to go on")

    @property
    def _network_cost(self) -> float:
        calls = 2 * _CALLS_IN_RACE * 2 * self.default_seconds * len(self.program.calls)
        return 1.2 * self._network_seconds + max(self.budget.race_seconds, calls)

    def _cost(self, task: Task, seconds: float) -> float:
        calls = (_FINALISTS + 3) * _CALLS_IN_RACE / 2 * len(task.problem.cases)
        # Finalists of earlier runs must be compiled again, and so may a stopped worker's default.
        rebuilt = sum(record.time < self._start for record in self._leaders(task))
        compiling = (rebuilt + 2 * (not self.program.network)) * task.trial_seconds
        return seconds * 1.5 + calls * task.seconds / task.count + compiling

    def _race(self, problem: Problem, steps: Sequence[str], seconds: float) -> Race:
        return self.runner.race(problem, steps, seconds, self.budget.limits())

    def _leaders(self, task: Task) -> list[Record]:
        """The best trials, after any earlier winner."""
        ranked = sorted((x for x in task.trials if x.ratio < _WORTHWHILE), key=lambda x: x.ratio)
        return [*([task.winner] if task.winner and task.winner.knobs else []), *ranked[:_FINALISTS]]

    def _finalists(self, task: Task) -> list[Point]:
        points = filter(None, (task.space.near(record.knobs) for record in self._leaders(task)))
        return [x for x in {x.steps: x for x in points}.values() if x.steps != task.problem.default]

    def _fastest(self, task: Task, points: Sequence[Point], seconds: float) -> Point | None:
        """A finalist that fails now, as one with a data race may, is out."""
        if len(points) < 2:
            return next(iter(points), None)
        try:
            times = self._race(task.problem, [point.steps for point in points], seconds).seconds
        except Failure:
            sound = []
            for point in points:
                with suppress(Failure):
                    times = self._race(task.problem, [point.steps], 0).seconds
                    sound.append((Gain.of(times[1], times[0]).ratio, point))
            return min(sound, key=lambda pair: pair[0])[1] if sound else None
        gains = [Gain.of(own, times[0]) for own in times[1:]]
        return points[min(range(len(points)), key=lambda n: (not gains[n].is_sure, gains[n].ratio))]

    def _confirm_alone(self, task: Task) -> None:
        """The best of several has had luck on its side, so it must win a second time."""
        if task.note:
            return
        point = self._fastest(task, self._finalists(task), self.budget.race_seconds)
        steps, seconds = ([point.steps], self.budget.race_seconds) if point else ([], 0)
        try:
            race = self._race(task.problem, steps, seconds)
        except Failure as failure:
            self.notes.append(f"the last comparison failed: {failure.message}")
            self.verdicts[task] = Verdict()
            return
        self.default_seconds = task.seconds = _typical(race.seconds[0])
        self._decide(task, point, Gain.of(race.seconds[-1], race.seconds[0]))
        self.ratio = self.verdicts[task].ratio

    def _decide(self, task: Task, point: Point | None, gain: Gain) -> None:
        keeps = gain.is_sure or (_has_won_before(task, point) and gain.ratio < 1)
        self.verdicts[task] = Verdict(point, gain.ratio) if point and keeps else Verdict()

    def _confirm_network(self, network: Problem) -> None:
        """A kernel may win alone, with its weights in cache, and lose among the others."""
        chosen: dict[Task, Point] = {}
        for task in sorted(self.program.tasks, key=lambda task: task.seconds * (task.best - 1)):
            points = [] if task.note else self._finalists(task)
            if self.budget.limits(2 * self._network_cost).seconds < 0:
                del points[1:]
            if point := self._fastest(task, points, _KERNEL_RACE):
                chosen[task] = point
        tried = [task for task in self.program.tasks if task.trials or task in chosen]
        try:
            gains, whole = self._race_network(network, chosen) if chosen else ({}, Gain(1, False))
            for task in tried:
                self._decide(task, chosen.get(task), gains.get(task, Gain(1, False)))
            kept = {task: x.point for task, x in self.verdicts.items() if x.point}
            verdicts, self.verdicts = self.verdicts, {}
            if kept and len(kept) < len(chosen):
                whole = self._race_network(network, kept)[1]
        except Failure as failure:
            self.notes.append(f"the tuned network is not kept: {failure.message}")
            return
        if kept and not whole.is_sure:
            self.notes.append("the gains of the kernels did not show in the whole network")
            verdicts = {
                task: x if _has_won_before(task, x.point) else Verdict()
                for task, x in verdicts.items()
            }
        self.verdicts = verdicts
        self.ratio = whole.ratio if any(x.point for x in verdicts.values()) else 1.0

    def _race_network(
        self, network: Problem, chosen: dict[Task, Point]
    ) -> tuple[dict[Task, Gain], Gain]:
        program, choices = self.program, {task.key: point.values for task, point in chosen.items()}
        tuned = with_choices(program.signature.outputs, program.machine, program.winograd, choices)
        race = self._race(network, [nameless_steps(tuned.schedule)], self.budget.race_seconds)
        before, after = self._note_default(race), _by_workload(tuned, race.stages[1])
        gains = {
            task: Gain.of(after[task.key][:, None], before[task.key][:, None])
            for task in chosen
            if task.key in before and task.key in after and task.key not in tuned.stale
        }
        return gains, Gain.of(race.seconds[1], race.seconds[0])

    def _note_default(self, race: Race) -> dict[str, Array]:
        self.default_seconds = _typical(race.seconds[0])
        rounds = _by_workload(self.program.default, race.stages[0])
        # A profile adds a little to each step, and runs at another moment.
        scale = self.default_seconds / (sum(map(np.median, rounds.values())) or 1)
        for task in self.program.tasks:
            task.seconds = float(np.median(rounds.get(task.key, 0)) * scale)
        return rounds


def _has_won_before(task: Task, point: Point | None) -> bool:
    return bool(point and task.winner and task.winner.knobs == point.values)


def _by_workload(scheduled: Scheduled, stages: dict[int, Array]) -> dict[str, Array]:
    keys, totals = scheduled.workloads_by_stage(), dict[str, Array]()
    for stage, seconds in stages.items():
        totals[keys[stage]] = totals.get(keys[stage], 0) + seconds
    return totals


def _typical(seconds: Array) -> float:
    return math.exp(np.median(np.log(seconds).mean(axis=1)))
