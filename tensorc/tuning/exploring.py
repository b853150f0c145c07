"""The search over a whole program: who gets the next trials, and what is written of them."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random

from tensorc.tuning import records
from tensorc.tuning.budget import Budget
from tensorc.tuning.jobs import Batch, Failure, Outcome, Runner
from tensorc.tuning.model import Sample
from tensorc.tuning.platforms import Platform
from tensorc.tuning.records import Record
from tensorc.tuning.search import RandomSearch
from tensorc.tuning.spaces import Point
from tensorc.tuning.tasks import Task

_BATCH = 8
_MOST_OTHERS = 300  # samples of other workloads that the model sees
_LONGEST_ERROR = 300


class Explorer:
    def __init__(
        self,
        tasks: Sequence[Task],
        platform: Platform,
        path: Path,
        earlier: Sequence[Record],
        search: type[RandomSearch],
        random: Random,
    ):
        self.tasks, self.platform, self.path = tasks, platform, path
        self.searches = {task: search(task.space, random) for task in tasks}
        self._open = [task for task in tasks if task.space.has_choices]
        self._timed: set[Task] = set()  # whose default has been timed in this run
        self._trials: dict[object, list[Record]] = defaultdict(list)  # of any workload
        by_key = {task.key: task for task in tasks}
        for record in earlier:
            task = by_key.get(record.workload) if record.target == platform else None
            if record.kind == "winner" and task:
                task.winner = record
            elif record.kind == "trial":
                self._learn(record, task if task and record.sizes == task.sizes else None)
        self.resumed = sum(len(task.trials) for task in tasks)

    def run(
        self,
        runner: Runner,
        budget: Budget,
        reserve: Callable[[], float],
        shown: Callable[[], None],
    ) -> None:
        """Search until only `reserve()` seconds are left."""
        while self._open and budget.spent < budget.trials and budget.limits(reserve()).seconds > 0:
            start, spent = time.monotonic(), budget.spent
            plans = self._plans(runner.slots, budget, max(budget.limits(reserve()).seconds, 0))
            batches = [
                Batch(task.problem, [point.steps for point in points], list(task.codes))
                for task, points in plans
            ]
            for number, place, outcome in runner.measure(batches, budget.limits(reserve())):
                task, points = plans[number]
                if isinstance(outcome, Failure):
                    task.note = f"its default schedule cannot be measured: {outcome.message}"
                    self._close(task)
                elif place is not None:
                    budget.spent += self._record(task, points[place], outcome)
                shown()
            for task, points in plans:
                task.trial_seconds = (time.monotonic() - start) / max(len(points), _BATCH / 2)
                if budget.spent == spent:  # there is no time left for one of its candidates
                    self._close(task)

    def _plans(self, slots: int, budget: Budget, seconds: float) -> list[tuple[Task, list[Point]]]:
        plans: list[tuple[Task, list[Point]]] = []
        planned: dict[Task, int] = defaultdict(int)
        while self._open and len(plans) < slots:
            if (trials := budget.trials - budget.spent - sum(planned.values())) <= 0:
                break
            task = max(self._open, key=lambda task: self._promise(task, planned[task]))
            fitting = seconds / task.trial_seconds + 1
            count = int(min(max(_BATCH, min(self.platform.cores, 16)), trials, fitting))
            if points := self.searches[task].propose(count, self._others(task)):
                is_first = task not in self._timed and not planned[task]
                planned[task] += len(points)
                plans.append((task, [task.space.default] * is_first + points))
            else:
                self._close(task)
        return plans

    def _promise(self, task: Task, planned: int) -> float:
        """The seconds that more trials may save: less near the peak, and after fruitless ones."""
        peak = max((x.operations * x.count / x.seconds for x in self.tasks if x.seconds), default=0)
        seconds = task.seconds * task.best
        rate = task.operations * task.count / seconds / peak if seconds and peak else 0
        before = min([1.0, *(trial.ratio for trial in task.trials[: -2 * _BATCH])])
        hope = max(1 - rate, 0.25) * _BATCH / (_BATCH + len(task.trials) + planned)
        return seconds * (hope + before - task.best)

    def _close(self, task: Task) -> None:
        self._open = [other for other in self._open if other is not task]

    def _record(self, task: Task, point: Point, outcome: Outcome) -> bool:
        """Returns whether it counts as a trial."""
        is_default = point is task.space.default
        record = Record(
            "trial",
            task.key,
            self.platform,
            point.values,
            status=outcome.status,
            seconds=outcome.seconds,
            default_seconds=outcome.default_seconds,
            sizes=task.sizes,
            code=outcome.code,
            is_default=is_default,
            error=outcome.error[:_LONGEST_ERROR],
        )
        records.append(self.path, [record])
        self._learn(record, task)
        self._timed.add(task)
        task.seconds = task.seconds or (outcome.default_seconds or 0) * task.count
        return not is_default

    def _learn(self, record: Record, task: Task | None) -> None:
        self._trials[task or (record.workload, record.target, str(record.sizes))].append(record)
        if task:
            ratio = task.add(record)
            if not record.is_default:
                self.searches[task].tell(record.knobs, ratio)

    def _others(self, task: Task) -> list[Sample]:
        """Trials of other workloads with like knobs, and above all its own on other machines."""
        names, groups = task.space.default.knobs.keys(), []
        for owner, trials in self._trials.items():
            default = next((trial for trial in reversed(trials) if trial.is_default), None)
            if default and owner is not task and names & default.knobs.keys():
                likeness = len(names & default.knobs.keys()) / len(names | default.knobs.keys())
                groups.append(((default.workload == task.key, likeness), default, trials))
        groups.sort(key=lambda group: group[0])
        samples = [
            Sample(trial.knobs, default.knobs, trial.ratio, is_own=False)
            for _, default, trials in groups
            for trial in trials[-_MOST_OTHERS // 3 :]
            if trial.status == "ok"
        ]
        return samples[-_MOST_OTHERS:]
