"""What the default rules and the code generator know about a machine."""

from dataclasses import dataclass

from te.dtypes import DType

CACHE_LINE = 64
_OPENCL_LANES = 16  # its longest vector type


@dataclass(frozen=True)
class WorkGroups:
    """The limits of an OpenCL device."""

    is_gpu: bool  # which family of default schedules it gets
    items: int  # in a work-group
    extents: tuple[int, ...]  # along x, y and z
    local_bytes: int
    has_float64: bool


@dataclass(frozen=True)
class Machine:
    isa: str  # that of one of INSTRUCTION_SETS, or "opencl"
    vector_bytes: int
    registers: int  # vector registers
    l1_bytes: int = 32 * 1024  # data caches, for each core
    l2_bytes: int = 512 * 1024
    cores: int = 1
    groups: WorkGroups | None = None
    has_vectors: bool = True  # without them, the registers each hold one number
    stack_bytes: int = 24 * 1024  # for all of a kernel's buffers, since a thread may have little
    handover_cycles: int = 8000  # less work costs more to hand to another thread than that saves
    dot_product: str = ""  # the extension of `isa` that sums four products of bytes in each lane

    @property
    def name(self) -> str:
        """Its key in INSTRUCTION_SETS."""
        return self.dot_product or self.isa

    @property
    def has_fma(self) -> bool:
        """Whether a multiply-add that rounds once is an instruction."""
        return self.isa not in ("portable", "c99")

    @property
    def is_gpu(self) -> bool:
        return self.groups is not None and self.groups.is_gpu

    def lanes(self, dtype: DType) -> int:
        lanes = self.vector_bytes // dtype.itemsize if self.has_vectors else 1
        return min(lanes, _OPENCL_LANES) if self.groups else lanes


INSTRUCTION_SETS = {
    machine.name: machine
    for machine in (
        Machine("avx512", vector_bytes=64, registers=32, dot_product="avx512vnni"),
        Machine("avx512", vector_bytes=64, registers=32),
        Machine("avx2", vector_bytes=32, registers=16, dot_product="avxvnni"),
        Machine("avx2", vector_bytes=32, registers=16),
        Machine("neon", vector_bytes=16, registers=32, dot_product="dotprod"),
        Machine("neon", vector_bytes=16, registers=32),
        Machine("portable", vector_bytes=16, registers=16),
        Machine("riscv64", vector_bytes=8, registers=32, has_vectors=False),
        # A microcontroller has little memory, so its blocks are small.
        Machine(
            "c99",
            vector_bytes=8,
            registers=16,
            l1_bytes=16 * 1024,
            l2_bytes=64 * 1024,
            has_vectors=False,
            stack_bytes=256,
        ),
    )
}
