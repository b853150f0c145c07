"""Tables that keep one object for each key, so that equal objects are identical."""

import os
import threading
from weakref import ref

_FIRST_SWEEP = 4096  # entries
_LOCK = threading.RLock()
# A child must not inherit the lock from a thread that it does not have.
os.register_at_fork(
    before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
)


class Table[Key, Value]:
    """It keeps no value alive. Dead ones are swept out together, far quicker than one by one."""

    def __init__(self) -> None:
        self._entries: dict[Key, ref[Value]] = {}
        self._next_sweep = _FIRST_SWEEP

    def get(self, key: Key) -> Value | None:
        entry = self._entries.get(key)
        return None if entry is None else entry()

    def add(self, key: Key, new: Value) -> Value:
        """`new`, unless another thread has added its equal since the caller looked."""
        entry = ref(new)
        with _LOCK:
            if (known := self._entries.setdefault(key, entry)()) is not None:
                if len(self._entries) > self._next_sweep:
                    self._sweep()
                return known
            self._entries[key] = entry
            return new

    def _sweep(self) -> None:
        self._entries = {key: x for key, x in self._entries.items() if x() is not None}
        self._next_sweep = 2 * len(self._entries) + _FIRST_SWEEP
