"""Tables that keep one object for each key, so that equal objects are identical."""

from __future__ import annotations

import os
import threading
from typing import TypeVar
from weakref import WeakValueDictionary

Key = TypeVar("Key")
Value = TypeVar("Value")

_LOCK = threading.RLock()
# A child must not inherit the lock from a thread that it does not have.
os.register_at_fork(
    before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
)


def intern(table: WeakValueDictionary[Key, Value], key: Key, new: Value) -> Value:
    """`new`, unless another thread has added its equal since the caller looked, with no lock."""
    with _LOCK:  # a weak dictionary's `setdefault` is not atomic
        return table.setdefault(key, new)
