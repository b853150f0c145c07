"""The choices that a schedule leaves open, for a tuner to vary.

A rule asks for each as it gets there, so a knob's options may depend on the choices before it.
"""

import copy
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, Self, cast

from te.errors import KnobError

Value = bool | int | float | str


class Knob(NamedTuple):
    name: str
    options: tuple[Value, ...]  # numbers are sorted, so neighbours are alike
    default: Value
    value: Value


class Knobs:
    """Gives each knob its value in `chosen`, or else its default, and notes it in `asked`."""

    def __init__(self, chosen: Mapping[str, Value] | None = None):
        self.chosen = dict(chosen or {})
        self.asked: dict[str, Knob] = {}
        self._prefix = ""

    def choose[V: Value](self, name: str, options: Iterable[V], default: V | None = None) -> V:
        """One of `options`. The default is the first, unless another is given."""
        name = self._prefix + name
        values = list(dict.fromkeys([*options, *([] if default is None else [default])]))
        if not values or not all(isinstance(value, Value) for value in values):
            raise KnobError(
                f"the knob {name!r} needs options that are Python numbers, bools or strings, "
                f"but has {values}"
            )
        usual = values[0] if default is None else default
        if not any(isinstance(value, str) for value in values):
            values.sort()
        knob = Knob(name, tuple(values), usual, usual)
        if name not in self.asked:
            self.asked[name] = knob._replace(value=self.pick(knob))
        elif self.asked[name].options != knob.options:
            raise KnobError(f"two different knobs are named {name!r}; give each its own name")
        return cast(V, self.asked[name].value)

    def flag(self, name: str, default: bool) -> bool:
        return self.choose(name, (False, True), bool(default))

    def size(
        self, name: str, default: int, least: int = 1, most: float = math.inf, steps: int = 2
    ) -> int:
        """`default`, halved or doubled up to `steps` times, within the limits."""
        sizes = (int(default * 2.0**step) for step in range(-steps, steps + 1))
        return self.choose(name, (size for size in sizes if least <= size <= most), default)

    def within(self, part: str) -> Self:
        """The same knobs, for a part of the schedule whose names may occur in another part."""
        inner = copy.copy(self)
        inner._prefix = f"{self._prefix}{part}."
        return inner

    def pick(self, knob: Knob) -> Value:
        """The knob's value. A search overrides this."""
        value = self.chosen.get(knob.name, knob.default)
        if value not in knob.options:
            raise KnobError(f"the knob {knob.name!r} is one of {knob.options}, and not {value!r}")
        return knob.options[knob.options.index(value)]
