"""What this computer is: its instruction set, caches and usable cores."""

import math
import os
import platform
from dataclasses import replace
from functools import cache
from pathlib import Path

from schedules.machine import INSTRUCTION_SETS, Machine
from targets.c.toolchain import ISA_FEATURES
from te.errors import SettingError

MAX_THREADS = 1024
_DOT_PRODUCT_FLAGS = {"avx512vnni": "avx512_vnni", "avxvnni": "avx_vnni", "dotprod": "asimddp"}


def machine() -> Machine:
    """The host, with the instruction set that TENSORC_ISA names or else the best that it has."""
    isa = os.environ.get("TENSORC_ISA") or instruction_sets()[0]
    if isa not in instruction_sets():
        raise SettingError(f"TENSORC_ISA is {isa!r}, but this CPU runs only {instruction_sets()}")
    usual, caches = INSTRUCTION_SETS[isa], _cache_bytes()
    l1, l2 = caches.get(1, usual.l1_bytes), caches.get(2, usual.l2_bytes)
    return replace(usual, cores=usable_cores(), l1_bytes=l1, l2_bytes=l2)


def num_threads() -> int:
    """How many threads a kernel runs on: TENSORC_NUM_THREADS, or else every usable core."""
    given = os.environ.get("TENSORC_NUM_THREADS", "").strip()
    if given and not (given.isdecimal() and 1 <= int(given) <= MAX_THREADS):
        raise SettingError(f"TENSORC_NUM_THREADS must be from 1 to {MAX_THREADS}, but is {given!r}")
    return int(given) if given else usable_cores()


@cache
def instruction_sets() -> list[str]:
    return supported(platform.machine(), _read(Path("/proc/cpuinfo")))


def supported(architecture: str, cpuinfo: str) -> list[str]:
    """The instruction sets that every core of such a computer runs, best first."""
    lines = (line for line in cpuinfo.splitlines() if line.startswith(("flags", "Features")))
    cores = [set(line.split()) for line in lines]
    flags = set.intersection(*cores) if cores else set()
    bases = [isa for isa, needed in ISA_FEATURES.items() if flags.issuperset(needed)]
    bases += ["neon"] * (architecture in ("aarch64", "arm64"))
    return [
        name
        for name, x in INSTRUCTION_SETS.items()
        if x.isa in bases and (not x.dot_product or _DOT_PRODUCT_FLAGS[x.dot_product] in flags)
    ] + ["portable"]


@cache
def usable_cores() -> int:
    return max(1, min(os.process_cpu_count() or 1, MAX_THREADS, *container_quotas(Path("/"))))


def container_quotas(root: Path) -> list[int]:
    """The CPU limits, in cores, of this process's control groups and of those above them."""
    quotas = []
    groups = root / "sys/fs/cgroup"
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            if not controllers:
                limit = _read(groups / group / "cpu.max").split()
            elif "cpu" in controllers.split(","):
                files = (f"cpu.cfs_{part}_us" for part in ("quota", "period"))
                limit = [_read(groups / "cpu" / group / name).strip() for name in files]
            else:
                continue
            if len(limit) == 2 and all(part.isdecimal() for part in limit):
                quotas.append(math.ceil(int(limit[0]) / int(limit[1])))
    return quotas


@cache
def _cache_bytes() -> dict[int, int]:
    """The size of the data cache at each level that the system reports."""
    sizes = {}
    for entry in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        level, kind, size = (_read(entry / name).strip() for name in ("level", "type", "size"))
        if level in ("1", "2") and kind != "Instruction" and size[:-1].isdecimal():
            # Some virtual machines report caches that no core has to itself.
            sizes[int(level)] = min(max(int(size[:-1]), 16), 2048) * 1024
    return sizes


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
