"""Where a build gets its schedule: from the user, or from the default rules and any records."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeGuard

from schedules.machine import Machine
from targets import cache
from te.errors import ArgumentError, ScheduleError
from te.signature import Signature, as_tensors
from te.tensor import Tensor
from te.text import show_kind

if TYPE_CHECKING:
    from schedules.schedule import Schedule
    from targets.target import Target
    from tensorc.tuning.applying import Applied
    from tensorc.tuning.records import Files, Record
    from tensorc.tuning.winners import ScheduleFunction, Winners


@dataclass(frozen=True)
class Recipe:
    """Its `records` count only once `on` or `on_named` has said which machine they must serve."""

    schedule: Schedule | ScheduleFunction | None = None
    winograd: bool = True
    records: Sequence[Record] | None = None
    winners: Winners | None = None

    @classmethod
    def of(
        cls, schedule: Schedule | ScheduleFunction | None, winograd: bool, files: Files | None
    ) -> Recipe:
        if files is None:
            return cls(schedule, bool(winograd))
        if schedule is not None and not is_function(schedule):
            raise ArgumentError(
                "records cannot change a schedule that is given; leave out one of the two, or give "
                "the function of knobs that was tuned"
            )
        from tensorc.tuning.records import read

        return cls(schedule, bool(winograd), read(files, with_trials=False))

    def on(self, target: Target, threads: int | None = None) -> Recipe:
        """For this very machine or device."""
        if self.records is None:
            return self
        from tensorc.tuning.platforms import Platform, Wanted
        from tensorc.tuning.winners import Winners

        platform = Platform.here(target)
        wanted = Wanted(replace(platform, threads=threads or platform.threads))
        return replace(self, winners=Winners.among(self.records, wanted))

    def on_named(self, machine: Machine, threads: int | None = None) -> Recipe:
        """For any machine with this instruction set."""
        if self.records is None:
            return self
        from tensorc.tuning.platforms import Platform, Wanted
        from tensorc.tuning.winners import Winners

        platform = Platform.of(machine, threads or machine.cores)
        wanted = Wanted(platform, is_named=True, has_threads=threads is not None)
        return replace(self, winners=Winners.among(self.records, wanted))

    def resolve(
        self, signature: Signature, machine: Machine, program: str
    ) -> tuple[str, Callable[[], Schedule]]:
        """What tells its schedule from others of the cache key `program`, and what makes that."""
        if self.schedule is not None:
            own = self.for_signature(signature, machine)
            return own.to_json(), lambda: own
        usual = f"default, winograd={self.winograd}"
        if self.winners is None:
            return usual, lambda: self.by_default(signature.outputs, machine)

        # Finding what applies takes a scheduling, so that has an entry of its own. New winners of
        # other programs then cost no compiling, and new trials cost nothing.
        name = f"{cache.key(program, usual, str(self.winners))}.json"
        made = None
        if (stored := cache.read(name)) is None:
            made, is_tuned, notices = self._applied(signature.outputs, machine)
            stored = json.dumps(
                [cache.key(made.to_json()) if is_tuned else usual, notices]
            ).encode()
            cache.write(name, stored)
        steps, notices = json.loads(stored)
        _report(notices)
        return steps, lambda: made or self._applied(signature.outputs, machine).schedule

    def for_signature(self, signature: Signature, machine: Machine) -> Schedule:
        if self.schedule is None:
            return self.by_default(signature.outputs, machine)
        if not is_function(self.schedule):
            return checked(self.schedule, signature, "schedule= takes")
        from schedules.knobs import Knobs
        from tensorc.tuning.applying import apply_to_function, call

        if self.winners is None:
            return call(self.schedule, Knobs(), signature)
        schedule, _, notices = apply_to_function(self.winners, signature, machine, self.schedule)
        _report(notices)
        return schedule

    def by_default(self, outputs: Tensor | Sequence[Tensor], machine: Machine) -> Schedule:
        if self.winners is not None:
            schedule, _, notices = self._applied(as_tensors(outputs, "outputs"), machine)
            _report(notices)
            return schedule
        from schedules.rules import apply_defaults
        from schedules.schedule import Schedule

        return apply_defaults(Schedule(outputs), machine, winograd=self.winograd)

    def _applied(self, outputs: Sequence[Tensor], machine: Machine) -> Applied:
        from tensorc.tuning.applying import apply_winners

        assert self.winners is not None
        return apply_winners(self.winners, outputs, machine, self.winograd)


def is_function(schedule: object) -> TypeGuard[ScheduleFunction]:
    """Tensors and classes can be called too, and are likely mistakes."""
    return callable(schedule) and not isinstance(schedule, Tensor | type)


def checked(schedule: object, signature: Signature, demand: str) -> Schedule:
    from schedules.schedule import Schedule

    if not isinstance(schedule, Schedule):
        hint = "; replay JSON with Schedule.from_json" * isinstance(schedule, str | bytes)
        raise ArgumentError(f"{demand} a tensorc.Schedule, and not {show_kind(schedule)}{hint}")
    if schedule.outputs != signature.outputs:
        raise ScheduleError(
            f"the schedule is for {list(schedule.outputs)}, but the outputs are "
            f"{list(signature.outputs)}; make it from these very tensors, in the same order"
        )
    return schedule


def _report(notices: Sequence[str]) -> None:
    from tensorc.tuning.records import warn

    for notice in notices:
        warn(notice)
