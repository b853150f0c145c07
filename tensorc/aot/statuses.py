"""What a library's functions return."""

from enum import IntEnum

from te.errors import (
    AllocationError,
    ArgumentError,
    BoundsError,
    DeviceError,
    Error,
    SettingError,
    ShapeError,
)

FIRST_SHAPE_ERROR, FIRST_INDEX_ERROR = 100, 1_000_000


class Status(IntEnum):
    """Those that every library has. OpenCL's own errors are negative, and are passed on."""

    OK = 0
    NO_MACHINE = 1
    BAD_SIZE = 2
    WRONG_SIZE = 3
    TOO_LARGE = 4
    BAD_POINTER = 5
    OVERLAP = 6
    BAD_THREADS = 7


_MEANINGS: dict[int, tuple[type[Error], str]] = {
    Status.OK: (Error, "success"),
    Status.NO_MACHINE: (DeviceError, "this machine lacks the instructions or device that it needs"),
    Status.BAD_SIZE: (ShapeError, "a size is negative, or is 2^48 or more"),
    Status.WRONG_SIZE: (ShapeError, "a size is not the one that the values of the inputs give"),
    Status.TOO_LARGE: (AllocationError, "an array or the workspace would be too large"),
    Status.BAD_POINTER: (ArgumentError, "a pointer is null, or is not aligned as it must be"),
    Status.OVERLAP: (ArgumentError, "an output or the workspace overlaps another array"),
    Status.BAD_THREADS: (
        SettingError,
        "the number of threads is out of range, or is fixed already",
    ),
}


class Statuses:
    """Numbers the messages of one library."""

    def __init__(self) -> None:
        self._shapes: dict[str, int] = {}
        self._indices: dict[str, int] = {}

    def for_shape(self, message: str) -> int:
        return self._shapes.setdefault(message, FIRST_SHAPE_ERROR + len(self._shapes))

    def for_index(self, message: str) -> int:
        return self._indices.setdefault(message, FIRST_INDEX_ERROR + len(self._indices))

    @property
    def common(self) -> list[tuple[Status, str]]:
        return [(status, _MEANINGS[status][1]) for status in Status]

    @property
    def own(self) -> list[tuple[int, str]]:
        return [(code, text) for own in (self._shapes, self._indices) for text, code in own.items()]


def error_type(status: int) -> type[Error]:
    """What the same failure raises in Python."""
    if status < 0:
        return DeviceError
    if status >= FIRST_SHAPE_ERROR:
        return BoundsError if status >= FIRST_INDEX_ERROR else ShapeError
    return _MEANINGS[status][0]
