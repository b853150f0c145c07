"""`tune`: survey, search, confirm, record."""

import os
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from schedules.trace import is_integer
from targets.opencl.target import OpenCL
from te.errors import ArgumentError, SettingError
from te.signature import Signature
from te.usage import explained
from tensorc.driver import Tensors
from tensorc.extras import require
from tensorc.recipes import is_function
from tensorc.tuning import records as files
from tensorc.tuning import runners
from tensorc.tuning.budget import Budget
from tensorc.tuning.cases import Sizes, calls_of
from tensorc.tuning.confirming import Judge, Verdict
from tensorc.tuning.errors import TuningError
from tensorc.tuning.exploring import Explorer
from tensorc.tuning.jobs import Failure, OutOfTime
from tensorc.tuning.platforms import Platform
from tensorc.tuning.progress import Show, progress_bar
from tensorc.tuning.records import Record
from tensorc.tuning.results import Trial, Tuned, TunedKernel
from tensorc.tuning.search import SEARCHES
from tensorc.tuning.tasks import Program, Task
from tensorc.tuning.winners import ScheduleFunction


@explained
def tune(
    inputs: Tensors,
    outputs: Tensors,
    target: str | OpenCL = "c",
    *,
    seconds: float | None = None,
    trials: int | None = None,
    records: str | os.PathLike[str] = "tuning.jsonl",
    schedule: ScheduleFunction | None = None,
    sizes: Sizes | None = None,
    samples: Any = None,
    winograd: bool = True,
    search: str = "guided",
    seed: int | None = None,
    timeout: float | None = None,
    scheduler: str | None = None,
    report: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Tuned:
    """Search for faster schedules, and append what is found to `records`, for `build` to use.

    The budget is `seconds`, `trials`, the first of the two to run out, or else a minute.
    `schedule` is a function from `Knobs` to a `Schedule`, to tune instead of the default rules.
    `sizes` names run-time sizes, as {"n": 128} or a list of those. `samples` are valid inputs.
    `scheduler` is the address of a Dask cluster to measure on, and `report` an HTML file to write.
    """
    budget = Budget(seconds, trials, timeout)
    signature, path = Signature(inputs, outputs), files.as_path(records)
    calls = calls_of(signature, sizes, samples)
    _check_options(schedule, search, seed)
    page = None if report is None else _report_path(report, path)
    earlier = files.read(path) if path.exists() else []

    runner, platform, machine = runners.start(target, scheduler, budget.limits())
    with closing(runner), progress_bar(progress) as show:
        start = time.monotonic()
        program = Program(signature, machine, calls, winograd, schedule)
        scheduling_seconds = time.monotonic() - start
        files.append(path, [])
        random = Random(None if seed is None else int(seed))
        explorer = Explorer(program.tasks, platform, path, earlier, SEARCHES[search], random)
        judge = Judge(program, runner, budget)
        shown = partial(_show_best, show, judge)
        try:
            show("Timing the default", budget.share_used)
            judge.survey(scheduling_seconds / 2)  # the rest went to the kernels on their own
        except OutOfTime:
            judge.notes.append("time ran out before the default was built; give it more seconds")
        except Failure as failure:
            raise TuningError(f"the default schedule cannot be run: {failure.message}") from None
        else:
            explorer.run(runner, budget, judge.reserve, shown)
            if not program.network and (failed := [x.note for x in program.tasks if x.note]):
                raise TuningError(f"{program.tasks[0].name!r} cannot be tuned: {failed[0]}")
            shown("; confirming")
            judge.confirm()
            files.append(path, _winners(judge, platform))
        result = _result(judge, explorer)
        if page:
            from tensorc.tuning.report import write_report

            show("Writing the report", 1)
            write_report(page, result, runner, machine)
    return result


def _check_options(schedule: object, search: object, seed: object) -> None:
    if schedule is not None and not is_function(schedule):
        raise ArgumentError(
            "tune's schedule= takes a function from tensorc.Knobs to a tensorc.Schedule, "
            f"and not a {type(schedule).__name__}"
        )
    if not isinstance(search, str) or search not in SEARCHES:
        raise SettingError(f"search must be one of {tuple(SEARCHES)}, but is {search!r}")
    if seed is not None and not is_integer(seed):
        raise SettingError(f"the seed must be an integer, but is {seed!r}")
    if search == "guided":
        require("sklearn", "tune", "the guided search")


def _report_path(report: object, records: Path) -> Path:
    """Checked before the long work."""
    if not isinstance(report, str | os.PathLike) or "\0" in str(report):
        raise ArgumentError(f"report= takes the path of a file, and not {report!r}")
    path = Path(report).expanduser().absolute()
    is_records = path.resolve() == records.resolve()
    with suppress(OSError):
        is_records = is_records or path.samefile(records)
    if is_records:
        raise SettingError(f"the report {path} would replace the records; give it another name")
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise SettingError(
            f"the report {path} cannot be written; give a file in a folder that exists"
        )
    return path


def _show_best(show: Show, judge: Judge, more: str = "") -> None:
    tasks, budget = judge.program.tasks, judge.budget
    usual = judge.default_seconds or sum(task.seconds for task in tasks)
    best = usual - sum(task.seconds * (1 - task.best) for task in tasks)
    found = f", best so far {best * 1e3:.4g} ms ({usual / best:.2f}x)" if best > 0 else ""
    show(f"{budget.spent} trials{found}{more}", budget.share_used)


def _winners(judge: Judge, platform: Platform) -> list[Record]:
    """With no knobs, a winner says that the default stays."""
    return [
        Record(
            "winner",
            task.key,
            platform,
            point.values if point else {},
            seconds=task.seconds / task.count * ratio or None,
            default_seconds=task.seconds / task.count or None,
            sizes=task.sizes,
            about=task.about,
        )
        for task, (point, ratio) in judge.verdicts.items()
    ]


def _result(judge: Judge, explorer: Explorer) -> Tuned:
    program, budget = judge.program, judge.budget
    kernels = [_kernel(task, judge.verdicts.get(task)) for task in program.tasks]
    notes = [f"{task.name!r} is not tuned: {task.note}" for task in program.tasks if task.note]
    if not any(task.space.has_choices for task in program.tasks):
        notes.append("there is nothing to tune: no kernel has a knob")
    usual = judge.default_seconds or sum(task.seconds for task in program.tasks)
    return Tuned(
        target=str(explorer.platform),
        default_seconds=usual,
        seconds=usual * judge.ratio,
        trials=budget.spent,
        resumed=explorer.resumed,
        elapsed=budget.elapsed,
        kernels=sorted(kernels, key=lambda kernel: -kernel.default_seconds),
        history=_history(program.tasks, usual),
        notes=notes + judge.notes,
        _program=program,
    )


def _kernel(task: Task, verdict: Verdict | None) -> TunedKernel:
    if verdict is None and task.winner and task.winner.knobs:  # it stands
        point = task.space.near(task.winner.knobs)
        if point and task.winner.knobs.items() <= point.values.items():
            verdict = Verdict(point, min(task.winner.ratio, 1))
    point, ratio = verdict or Verdict()
    knobs = (point.values, point.changes) if point else ({}, {})
    times = task.seconds, task.seconds * ratio
    work = task.operations * task.count, task.bytes * task.count
    labels = task.key, task.name, task.about
    return TunedKernel(*labels, task.count, len(task.trials), *times, *knobs, *work)


def _history(tasks: Sequence[Task], usual: float) -> list[Trial]:
    trials = sorted(((x, task) for task in tasks for x in task.trials), key=lambda x: x[0].time)
    best, total, history = dict.fromkeys(tasks, 1.0), usual, []
    for trial, task in trials:
        seconds = None
        if trial.status == "ok":
            seconds = total + task.seconds * (trial.ratio - best[task])
            total, best[task] = min(total, seconds), min(best[task], trial.ratio)
        history.append(Trial(trial.status, seconds, total))
    return history
