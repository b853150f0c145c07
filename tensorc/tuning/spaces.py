"""Search spaces. A point is found by running a schedule function, which asks for its knobs."""

import math
from collections.abc import Callable, Mapping, Sequence
from random import Random
from typing import NamedTuple

from schedules.knobs import Knob, Knobs, Value
from schedules.machine import Machine
from schedules.rules import apply_defaults
from schedules.schedule import Schedule
from te.errors import KnobError, ScheduleError
from te.tensor import Tensor
from tensorc.tuning.workloads import nameless_steps


class Point(NamedTuple):
    knobs: dict[str, Knob]
    steps: str  # the schedule's JSON

    @property
    def values(self) -> dict[str, Value]:
        return {name: knob.value for name, knob in self.knobs.items()}

    @property
    def changes(self) -> dict[str, Value]:
        """The values that are not the default, given those before them."""
        return {name: x.value for name, x in self.knobs.items() if x.value != x.default}


class Wishes(Knobs):
    """A wish that is not an option gets the nearest number, or else the default."""

    def pick(self, knob: Knob) -> Value:
        wish = self.chosen.get(knob.name, knob.default)
        if wish in knob.options:
            return knob.options[knob.options.index(wish)]
        if not all(map(is_number, (wish, *knob.options))):
            return knob.default
        return min(knob.options, key=lambda option: abs(magnitude(option) - magnitude(wish)))


class RandomKnobs(Knobs):
    """Each knob is drawn with the given chance, and otherwise keeps its default."""

    def __init__(self, random: Random, chance: float = 1.0):
        super().__init__()
        self.random, self.chance = random, chance

    def pick(self, knob: Knob) -> Value:
        is_drawn = self.random.random() < self.chance
        return self.random.choice(knob.options) if is_drawn else knob.default


def random_schedule(
    outputs: Tensor | Sequence[Tensor], machine: Machine, random: Random, *, winograd: bool = True
) -> Schedule:
    """The default rules at a random point of each kernel's space."""
    chance = random.choice((0.2, 0.5, 1.0))
    return apply_defaults(
        Schedule(outputs),
        machine,
        winograd=winograd,
        knobs_for=lambda _: RandomKnobs(random, chance),
    )


def is_number(value: Value) -> bool:
    return not isinstance(value, bool | str)


def magnitude(value: Value) -> float:
    """Sizes are alike when their ratio is small."""
    return math.copysign(math.log2(1 + abs(float(value))), float(value))


class Space:
    def __init__(self, function: Callable[[Knobs], Schedule]):
        self.function = function
        self.usual = function(knobs := Knobs())
        self.default = Point(knobs.asked, nameless_steps(self.usual))

    @property
    def has_choices(self) -> bool:
        return any(knob.options[1:] for knob in self.default.knobs.values())

    def near(self, wishes: Mapping[str, Value]) -> Point | None:
        return self.point(Wishes(wishes))

    def point(self, knobs: Knobs) -> Point | None:
        """None if a step is refused, or if the kernels after this one would have to change."""
        try:
            schedule = self.function(knobs)
        except KnobError:
            raise
        except ScheduleError:
            return None
        is_alike = layouts_of(schedule) == layouts_of(self.usual)
        return Point(knobs.asked, nameless_steps(schedule)) if is_alike else None


def layouts_of(schedule: Schedule) -> list[list[int]]:
    """How each result is stored."""
    return [list(schedule.storage_order(tensor)) for tensor in schedule.results]
