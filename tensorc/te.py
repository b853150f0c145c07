"""Declaring tensors: placeholders, constants, computes, reductions and scalar functions."""

from types import FunctionType
from typing import TYPE_CHECKING

from te import *  # noqa: F403
from te import __all__ as __all__
from te import ops as _ops
from te.usage import explained, unknown_name

globals().update(
    {
        name: explained(value, name)
        for name, value in globals().items()
        if name in __all__ and isinstance(value, FunctionType)
    }
)

if not TYPE_CHECKING:  # where it would make any name pass

    def __getattr__(name):
        raise unknown_name("tensorc.te", name, ("te.", __all__), ("ops.", _ops.__all__))
