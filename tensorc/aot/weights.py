"""A library's constants, as one block of bytes in which equal arrays are stored once."""

import hashlib
from collections.abc import Iterator

import numpy as np

from schedules.machine import CACHE_LINE
from te.dtypes import UINT8, Array

_BYTES_PER_LINE = 24


class Weights:
    def __init__(self) -> None:
        self.parts: list[memoryview] = []
        self.size = 0
        self._offsets: dict[bytes, int] = {}

    def add(self, array: Array) -> int:
        """The offset of its bytes, which is on a cache line."""
        data = np.ascontiguousarray(array).reshape(-1).view(UINT8).data
        key = hashlib.sha256(data).digest()
        if key not in self._offsets:
            self._offsets[key] = self.size
            padding = bytes(-len(data) % CACHE_LINE if data else CACHE_LINE)
            self.parts += [data, memoryview(padding)]
            self.size += len(data) + len(padding)
        return self._offsets[key]

    def lines(self) -> Iterator[str]:
        """The bytes as the rows of a C initializer."""
        data = b"".join(self.parts)
        for start in range(0, len(data), _BYTES_PER_LINE):
            yield "".join(f"{byte}," for byte in data[start : start + _BYTES_PER_LINE])
