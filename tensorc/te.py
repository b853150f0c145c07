"""Declaring tensors: placeholders, constants, computes, reductions and scalar functions."""

from te import *  # noqa: F403
from te import __all__ as __all__
