"""The confirmed winners among some records."""

import json
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from schedules.knobs import Knobs, Value
from tensorc.tuning.platforms import Platform, Wanted
from tensorc.tuning.records import Record

if TYPE_CHECKING:
    from schedules.schedule import Schedule

Choices = dict[str, dict[str, Value]]  # the knobs of each workload
ScheduleFunction = Callable[[Knobs], "Schedule"]


class Winners(NamedTuple):
    """The latest for each platform and workload."""

    platforms: dict[Platform, Choices]  # the one that was tuned last comes last
    wanted: Wanted

    @classmethod
    def among(cls, records: Iterable[Record], wanted: Wanted) -> Winners:
        platforms: dict[Platform, Choices] = {}
        for record in records:
            if record.kind == "winner":
                platforms[record.target] = own = platforms.pop(record.target, {})
                own[record.workload] = record.knobs
        return cls(platforms, wanted)

    def __str__(self) -> str:
        """All that a schedule can depend on."""
        known = [(repr(platform), choices) for platform, choices in self.platforms.items()]
        return json.dumps([repr(self.wanted), known], sort_keys=True)
