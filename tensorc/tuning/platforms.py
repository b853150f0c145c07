"""What a record was measured on, and which targets it serves."""

import platform
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from schedules.machine import Machine
from targets.c.loader import num_threads
from targets.opencl.target import OpenCL

if TYPE_CHECKING:
    from targets.target import Target


@dataclass(frozen=True)
class Platform:
    """The `target` of a record. Its fields are a part of the format."""

    isa: str
    vector_bytes: int
    registers: int
    l1_bytes: int
    l2_bytes: int
    cores: int
    threads: int
    device: str = ""  # for OpenCL
    family: str = ""
    processor: str = field(default="", compare=False)  # for people, and to tell workers apart

    @classmethod
    def of(cls, machine: Machine, threads: int, device: str = "") -> Platform:
        family = ("gpu" if machine.is_gpu else "cpu") if machine.groups else ""
        sizes = machine.vector_bytes, machine.registers, machine.l1_bytes, machine.l2_bytes
        return cls(machine.name, *sizes, machine.cores, threads, device, family)

    @classmethod
    def here(cls, target: Target) -> Platform:
        if isinstance(target, OpenCL):
            return cls.of(target.machine, target.machine.cores, target.queue.device.name.strip())
        return cls.of(target.machine, num_threads())

    def adopted_by(self, machine: Machine) -> Machine:
        """A machine with the same instruction set, and this one's caches and cores."""
        return replace(machine, l1_bytes=self.l1_bytes, l2_bytes=self.l2_bytes, cores=self.cores)

    def __str__(self) -> str:
        if self.device:
            return f"OpenCL on {self.device} ({self.family} schedules, {self.cores} units)"
        caches = f"caches of {self.l1_bytes // 1024} and {self.l2_bytes // 1024} KiB"
        name = f"{self.processor}: " if self.processor else ""
        return f"{name}{self.isa}, {self.threads} threads, {self.cores} cores, {caches}"


@dataclass(frozen=True)
class Wanted:
    """The target that is being compiled for."""

    platform: Platform
    is_named: bool = False  # it stands for any machine with its instruction set
    has_threads: bool = True  # their number is known

    def fits(self, other: Platform) -> bool:
        own = self.platform
        if not self.is_named:
            return other == own
        vectors = ((x.isa, x.vector_bytes, x.registers) for x in (own, other))
        return len(set(vectors)) == 1 and (other.threads == own.threads or not self.has_threads)

    def __str__(self) -> str:
        if not self.is_named:
            return str(self.platform)
        return self.platform.isa + f", {self.platform.threads} threads" * self.has_threads


@cache
def processor_name() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    # Arm has no model name, and several kinds of core may show.
    fields = (line.partition(":") for line in lines if line.startswith(("model name", "CPU part")))
    return " ".join(dict.fromkeys(value.strip() for _, _, value in fields)) or platform.machine()
