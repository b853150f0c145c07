"""Every error that tensorc raises. Each also derives from the built-in that fits it."""


class Error(Exception):
    """The base of all tensorc errors."""


class DeclarationError(Error, ValueError):
    """A tensor or an operator was declared with a bad shape, axis or option."""


class DTypeError(Error, TypeError):
    """A value has a type that the operation does not take."""


class BoundsError(Error, IndexError):
    """An access lies outside its tensor."""


class ScheduleError(Error, ValueError):
    """A schedule step would change the result, or cannot be made."""


class GroupSizeError(ScheduleError):
    """A compiled kernel allows fewer work-items in a group than its schedule has."""

    def __init__(self, message: str, most: int = 1):
        super().__init__(message)
        self.most = most


class KnobError(ScheduleError):
    """A knob is declared wrongly, or is given a value that it does not have."""


class ShapeError(Error, ValueError):
    """An array passed to a kernel does not have the declared shape."""


class ArgumentError(Error, TypeError):
    """A call has the wrong number or kind of arguments."""


class UnknownNameError(Error, AttributeError):
    """A module, a tensor or a schedule has no such function or attribute."""


class SettingError(Error, ValueError):
    """A target name or an environment variable has a value that cannot be used."""


class CompileError(Error, RuntimeError):
    """The compiler is missing, or failed."""


class DeviceError(Error, RuntimeError):
    """There is no such OpenCL device, it lacks something that is needed, or it failed."""


class CacheError(Error, OSError):
    """The cache folder cannot be used."""


class AllocationError(Error, MemoryError):
    """There is not enough memory for a kernel's outputs or workspace."""
