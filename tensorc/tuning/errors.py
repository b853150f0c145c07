"""What goes wrong in tuning."""

from te.errors import Error


class RecordsError(Error, ValueError):
    """A records file cannot be read or written."""


class TuningError(Error, RuntimeError):
    """Nothing can be measured: the default schedule fails, or no worker fits."""


class RecordsWarning(UserWarning):
    """Some records are not used: they are damaged, out of date, or for another machine."""
