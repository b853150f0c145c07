"""How long a run may take, and how many trials."""

import math
import time
from numbers import Real

from schedules.trace import is_integer
from te.errors import SettingError
from tensorc.tuning.jobs import Limits

_USUAL_SECONDS = 60.0
_CLOSING_SECONDS = 0.1  # to stop the workers


class Budget:
    """Given both seconds and trials, it ends with the first."""

    def __init__(self, seconds: float | None, trials: int | None, timeout: float | None):
        self._start = time.monotonic()
        for name, value in (("seconds", seconds), ("timeout", timeout)):
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if value is not None and not (is_number and 0 < value < math.inf):
                raise SettingError(f"{name} must be a positive number, but is {value!r}")
        if trials is not None and not (is_integer(trials) and trials >= 0):
            raise SettingError(f"trials must be an integer of 0 or more, but is {trials!r}")
        self.seconds = float(seconds or (_USUAL_SECONDS if trials is None else math.inf))
        self.trials = math.inf if trials is None else int(trials)
        self.timeout = timeout
        self.spent = 0  # trials

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    @property
    def share_used(self) -> float:
        return min(max(self.elapsed / self.seconds, self.spent / max(self.trials, 1)), 1.0)

    @property
    def race_seconds(self) -> float:
        """How long each of the last comparisons takes."""
        return min(max(0.02 * min(self.seconds, 2 * self.elapsed), 0.2), 3.0)

    def limits(self, reserve: float = 0.0) -> Limits:
        left = self.seconds - self.elapsed - _CLOSING_SECONDS
        return Limits(left - reserve, self.timeout, spare=reserve / 3)
