"""The operator library."""

from te.ops import *  # noqa: F403
from te.ops import __all__ as __all__
