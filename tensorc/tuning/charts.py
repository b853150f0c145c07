"""The geometry of the report's charts. The template draws them as SVG."""

import math
from collections.abc import Iterable
from typing import NamedTuple

WIDTH, HEIGHT = 880, 340
LEFT, RIGHT, TOP, BOTTOM = 64, WIDTH - 16, 14, HEIGHT - 46
_MOST_TICKS = 8


class Scale(NamedTuple):
    """From values to pixels."""

    low: float
    high: float
    first: float
    last: float
    is_log: bool

    @classmethod
    def across(cls, values: Iterable[float], *, is_log: bool = False) -> Scale:
        return cls(*_span(list(values), is_log), LEFT, RIGHT, is_log)

    @classmethod
    def up(cls, values: Iterable[float], *, is_log: bool = False) -> Scale:
        return cls(*_span(list(values), is_log), BOTTOM, TOP, is_log)

    def __call__(self, value: float) -> float:
        low, high, at = (math.log(x) if self.is_log else x for x in (self.low, self.high, value))
        share = min(max((at - low) / (high - low), 0), 1)
        return round(self.first + share * (self.last - self.first), 1)

    @property
    def ticks(self) -> list[float]:
        """Round numbers."""
        if self.is_log:
            decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
            digits = (1, 2, 5) if len(decades) <= 5 else (1,)
            ticks = [digit * 10.0**decade for decade in decades for digit in digits]
        else:
            least = (self.high - self.low) / _MOST_TICKS
            unit = 10.0 ** math.floor(math.log10(least))
            step = next(unit * digit for digit in (1, 2, 5, 10) if unit * digit >= least)
            ticks = [n * step for n in range(int(self.low / step), int(self.high / step) + 1)]
        return [tick for tick in ticks if self.low <= tick <= self.high]


def _span(values: list[float], is_log: bool) -> tuple[float, float]:
    low, high = min(values), max(values)
    if is_log:
        return low / 1.8, high * 1.8
    margin = (high - low) * 0.04 or abs(high) * 0.04 or 1
    return max(low - margin, 0), high + margin
