"""Scheduling a program with the knobs that records give, and saying which do not apply."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from schedules.knobs import Knob, Knobs, Value
from schedules.machine import Machine
from schedules.rules import apply_defaults
from schedules.rules.fusion import Group
from schedules.schedule import Schedule
from te.errors import ScheduleError
from te.signature import Signature
from te.tensor import Tensor
from tensorc.recipes import checked
from tensorc.tuning.winners import Choices, ScheduleFunction, Winners
from tensorc.tuning.workloads import Cut, cut_kernel, cut_whole

_MOST_LISTED = 3


class Applied(NamedTuple):
    schedule: Schedule
    is_tuned: bool  # it may differ from the default
    notices: list[str]


class Found(NamedTuple):
    """One kernel of a program."""

    groups: Sequence[Group]
    cut: Cut | None

    @property
    def key(self) -> str:
        return self.cut.workload.key if self.cut else ""


class Scheduled(NamedTuple):
    schedule: Schedule
    kernels: list[Found]
    stale: dict[str, str]  # the workloads whose choices were left out, and why

    def workloads_by_stage(self) -> dict[int, str]:
        """By its place in the schedule. A stage that a rule has added serves one kernel."""
        keys = {s: x.key for x in self.kernels for group in x.groups for s in group.stages}
        stages = self.schedule.stages
        for stage in reversed(stages):
            users = [stage.variant_of] if stage.variant_of else stage.readers
            keys.setdefault(stage, next((keys[user] for user in users if user in keys), ""))
        return {number: keys[stage] for number, stage in enumerate(stages)}


class _Recorded(Knobs):
    """Notes what does not fit, so that one pass over a network finds all that is out of date."""

    def __init__(self, chosen: dict[str, Value]):
        super().__init__(chosen)
        self.misfits: list[str] = []

    def pick(self, knob: Knob) -> Value:
        if (value := self.chosen.get(knob.name, knob.default)) in knob.options:
            return super().pick(knob)
        self.misfits.append(f"the knob {knob.name!r} can no longer be {value!r}")
        return knob.default

    @property
    def problem(self) -> str:
        gone = (f"there is no knob {name!r} now" for name in self.chosen if name not in self.asked)
        return next(iter((*self.misfits, *gone)), "")


def with_choices(
    outputs: Sequence[Tensor], machine: Machine, winograd: bool, choices: Choices
) -> Scheduled:
    """A kernel takes all of its choices, or none of them."""
    stale: dict[str, str] = {}
    met: list[tuple[Found, _Recorded]] = []
    current: _Recorded

    def knobs_for(groups: Sequence[Group]) -> Knobs:
        nonlocal current
        current = _Recorded({})
        kernel = Found(groups, cut_kernel(groups, machine, winograd))
        if kernel.cut and kernel.key not in stale:
            current = _Recorded(choices.get(kernel.key, {}))
        met.append((kernel, current))
        return current

    while True:
        met.clear()
        current = _Recorded({})
        schedule = Schedule(outputs)
        try:
            apply_defaults(schedule, machine, winograd=winograd, knobs_for=knobs_for)
        except Exception as error:  # a rule may meet a mix of values that no search could reach
            if not current.chosen:
                raise
            current.misfits.append(str(error) or repr(error))
        found = {kernel.key: knobs.problem for kernel, knobs in met if knobs.problem}
        if not found:
            return Scheduled(schedule, [kernel for kernel, _ in met], stale)
        stale |= found


def apply_winners(
    winners: Winners, outputs: Sequence[Tensor], machine: Machine, winograd: bool
) -> Applied:
    def attempt(own: Machine, choices: Choices) -> _Attempt:
        schedule, kernels, stale = with_choices(outputs, own, winograd, choices)
        return _Attempt(schedule, {x.key: x.groups[-1].result.name for x in kernels}, stale)

    return _apply(winners, machine, attempt)


def apply_to_function(
    winners: Winners, signature: Signature, machine: Machine, function: ScheduleFunction
) -> Applied:
    usual = call(function, Knobs(), signature)
    key = cut_whole(signature, usual).workload.key

    def attempt(_: Machine, choices: Choices) -> _Attempt:
        knobs, names = _Recorded(choices.get(key, {})), {key: signature.outputs[0].name}
        try:
            schedule = call(function, knobs, signature) if knobs.chosen else usual
        except ScheduleError as error:
            return _Attempt(usual, names, {key: str(error)})
        if knobs.problem:
            return _Attempt(usual, names, {key: knobs.problem})
        return _Attempt(schedule, names, {})

    return _apply(winners, machine, attempt)


def call(function: ScheduleFunction, knobs: Knobs, signature: Signature) -> Schedule:
    return checked(function(knobs), signature, "a schedule function must return")


class _Attempt(NamedTuple):
    schedule: Schedule
    names: dict[str, str]  # of the workloads that were met
    stale: dict[str, str]


def _apply(
    winners: Winners, machine: Machine, attempt: Callable[[Machine, Choices], _Attempt]
) -> Applied:
    """Use the winners of one platform: the latest that fits, and knows any of the kernels."""
    wanted, notices = winners.wanted, list[str]()
    fitting = [platform for platform in reversed(winners.platforms) if wanted.fits(platform)]
    for platform in fitting:
        choices = winners.platforms[platform]
        schedule, names, stale = attempt(platform.adopted_by(machine), choices)
        causes = [f"{names.get(key, key)!r}: {why}" for key, why in stale.items()]
        if causes:
            notices.append(
                f"{len(causes)} tuned kernel(s) keep their default schedule, since their records "
                f"are out of date; tune again ({'; '.join(causes[:_MOST_LISTED])})"
            )
        if used := {key: choices[key] for key in names if key in choices and key not in stale}:
            others = [x for x in fitting if x != platform and used.keys() & winners.platforms[x]]
            if others:
                notices.append(
                    f"the records of several machines fit {wanted}; those of the latest are used "
                    f"({platform}), and not those of {others[0]}"
                )
            is_tuned = any(used.values()) or platform.adopted_by(machine) != machine
            return Applied(schedule, is_tuned, notices)

    schedule, names, _ = attempt(machine, {})
    elsewhere = [x for x, own in winners.platforms.items() if names.keys() & own]
    if elsewhere and not notices:
        notices.append(
            f"the records are not used: they are for {' and '.join(map(str, elsewhere))}, "
            f"but the target is {wanted}"
        )
    elif not notices:
        notices.append(
            "the records are not used: they have no confirmed winner for any of these kernels, "
            "with these shapes and types"
        )
    return Applied(schedule, False, notices)
