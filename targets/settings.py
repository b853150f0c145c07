"""Numbers that are set in the environment."""

import os
from contextlib import suppress

from te.errors import SettingError

_LARGEST = 10**6


def positive_number(variable: str, default: float) -> float:
    given = os.environ.get(variable, "").strip()
    with suppress(ValueError):
        if 0 < (number := float(given or default)) <= _LARGEST:
            return number
    raise SettingError(f"{variable} must be a number above 0, up to {_LARGEST}, but is {given!r}")
