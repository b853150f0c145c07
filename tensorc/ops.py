"""The operator library."""

from typing import TYPE_CHECKING

from te.ops import *  # noqa: F403
from te.usage import unknown_name

if not TYPE_CHECKING:  # where it would make any name pass
    from te.ops import __all__ as __all__

    def __getattr__(name):
        raise unknown_name("tensorc.ops", name, ("ops.", __all__))
