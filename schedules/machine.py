"""What the default rules and the code generator know about a machine."""

from __future__ import annotations

from dataclasses import dataclass

from te.dtypes import DType

CACHE_LINE = 64


@dataclass(frozen=True)
class Machine:
    isa: str  # a key of INSTRUCTION_SETS
    vector_bytes: int
    registers: int  # vector registers
    l1_bytes: int = 32 * 1024  # data caches, for each core
    l2_bytes: int = 512 * 1024
    cores: int = 1

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize


INSTRUCTION_SETS = {
    machine.isa: machine
    for machine in (
        Machine("avx512", vector_bytes=64, registers=32),
        Machine("avx2", vector_bytes=32, registers=16),
        Machine("neon", vector_bytes=16, registers=32),
        Machine("portable", vector_bytes=16, registers=16),
    )
}
