"""The machines that an export can be for, apart from the host."""

from dataclasses import replace
from typing import NamedTuple

from schedules.machine import INSTRUCTION_SETS, Machine

_USUAL_CORES = 4  # the work is cut for this many, and runs on any number


class Architecture(NamedTuple):
    macro: str  # which its compilers define
    names: str  # what `uname -m` may print there
    cross_compiler: str  # Debian's


X86_64 = Architecture("__x86_64__", "x86_64 amd64", "x86_64-linux-gnu-gcc")
AARCH64 = Architecture("__aarch64__", "aarch64 arm64", "aarch64-linux-gnu-gcc")
RISCV64 = Architecture("__riscv", "riscv64", "riscv64-linux-gnu-gcc")


class Variant(NamedTuple):
    """One instruction set of a library."""

    name: str
    isa: str
    architecture: Architecture | None  # None if any will do
    description: str
    dot_product: str = ""

    @property
    def machine(self) -> Machine:
        cores = _USUAL_CORES if self.architecture else 1
        return replace(INSTRUCTION_SETS[self.dot_product or self.isa], cores=cores)


VARIANTS = {  # the best of an architecture comes first
    variant.name: variant
    for variant in (
        Variant("x86-64-avx512vnni", "avx512", X86_64, "x86-64 with AVX-512 VNNI", "avx512vnni"),
        Variant("x86-64-avx512", "avx512", X86_64, "x86-64 with AVX-512 (F, VL, BW and DQ)"),
        Variant("x86-64-avxvnni", "avx2", X86_64, "x86-64 with AVX-VNNI", "avxvnni"),
        Variant("x86-64-avx2", "avx2", X86_64, "x86-64 with AVX2, FMA and F16C"),
        Variant("x86-64-sse2", "portable", X86_64, "any x86-64"),
        Variant("aarch64-dotprod", "neon", AARCH64, "64-bit Arm with dot products", "dotprod"),
        Variant("aarch64", "neon", AARCH64, "64-bit Arm with NEON"),
        Variant("riscv64", "riscv64", RISCV64, "64-bit RISC-V (RV64GC)"),
        Variant("c99", "c99", None, "portable C99, for any compiler or microcontroller"),
    )
}
GROUPS = {"x86-64": [name for name, x in VARIANTS.items() if x.architecture is X86_64]}


def host_variant(machine: Machine) -> Variant:
    """The one that has the host's instruction set."""
    if machine.isa == "portable":
        return Variant("portable", machine.isa, None, "any CPU that GCC or Clang compiles for")
    return next(variant for variant in VARIANTS.values() if variant.machine.name == machine.name)
