"""The ways to compile a case, each on a random description of a machine."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple
from unittest.mock import patch

import tensorc
from schedules.machine import INSTRUCTION_SETS
from targets.c import host
from tests.aot.support import CC


def _compiler(name, flags):
    """A value for CC whose `flags` come after tensorc's own, and so overrule them."""
    return f"""sh -c 'exec "$0" "$@" {flags}' {name}"""


# Linking the C library takes a third of a small build, and this process has loaded it already.
_QUICK = "-nostdlib"
# Unoptimized, a copy of a helper at each of its calls can take twenty times as long to compile.
_PLAIN = "-O0 -Dalways_inline=unused"
_ANY_UNOPTIMIZED = _compiler(CC, _PLAIN)
_SANITIZE = f"{_PLAIN} -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


class Backend(NamedTuple):
    share: float  # of the cases; the cheap ones get more
    tool: str = ""  # a program that it needs
    compiler: str = ""  # for CC
    family: str = ""  # of OpenCL's default schedules
    process: str = "plain"  # the kind of worker that can run it

    @property
    def is_installed(self):
        return not self.tool or shutil.which(self.tool)


BACKENDS = {
    "cc": Backend(0),  # whichever there is, for the tests
    "cc-O0": Backend(0, compiler=_ANY_UNOPTIMIZED),
    "readers": Backend(0, compiler=_ANY_UNOPTIMIZED, process="readers"),
    "gcc": Backend(16, "gcc", _compiler("gcc", _QUICK)),
    "gcc-O0": Backend(41, "gcc", _compiler("gcc", f"{_PLAIN} {_QUICK}")),
    "clang": Backend(6, "clang", _compiler("clang", _QUICK)),
    "tcc": Backend(26, "tcc", "tcc"),
    "opencl-cpu": Backend(2, family="cpu"),
    "opencl-gpu": Backend(2, family="gpu"),
    "sanitizers": Backend(3, "gcc", _compiler("gcc", _SANITIZE), process="sanitizers"),
    "oclgrind": Backend(4, "oclgrind", family="gpu", process="oclgrind"),
}


def random_machine(random):
    """Any processor, whether or not this one can run its code."""
    return _resized(random, random.choice(list(INSTRUCTION_SETS.values())))


def _resized(random, machine):
    return replace(
        machine,
        cores=random.choice((1, 2, 3, 16, 96)),
        l1_bytes=random.choice((32, 16, 48, 128, 1)) * 1024,  # tiny caches block tiny tensors
        l2_bytes=random.choice((512, 16, 256, 2048, 4)) * 1024,
        handover_cycles=random.choice((machine.handover_cycles, 100, 5)),  # and thread them
    )


@contextmanager
def random_target(random, backend):
    """A target for `tensorc.build`, whose machine may be an imagined one that runs here."""
    if backend.family:
        target = tensorc.OpenCL(random.choice(_devices(backend)), family=backend.family)
        if random.chance():
            target.machine = _random_device(random, target.machine)
        yield target
        return
    machine = _random_host(random, backend)
    with (
        patch.object(host, "machine", lambda: machine),
        patch.dict(os.environ, {"CC": backend.compiler} if backend.compiler else {}),
    ):
        yield "c"


def _devices(backend):
    return [None] if backend.tool else range(len(tensorc.opencl_devices()))


def _random_host(random, backend):
    if backend.tool == "tcc":  # which has no vectors
        return _resized(random, INSTRUCTION_SETS["c99"])
    own = host.machine()
    if not random.chance(0.6):
        return own
    if random.chance():  # any width of vector runs anywhere in portable code
        other = random_machine(random)
        return other if other.isa == "c99" else replace(other, isa="portable", dot_product="")
    other = INSTRUCTION_SETS[random.choice(host.instruction_sets())]
    return replace(_resized(random, other), registers=random.choice((16, 32)))


def _random_device(random, machine):
    """One that has no more than the real one."""
    groups = machine.groups
    items = min(random.choice((256, 64, 100, 16, 1)), groups.items)
    extents = random.choice(((items,) * 3, (items, 1, 1), (min(items, 16),) * 3))
    return replace(
        _resized(random, machine),
        vector_bytes=random.choice((16, 32, 64)),
        registers=random.choice((16, 32)),
        groups=replace(
            groups, items=items, extents=extents, local_bytes=min(16 * 1024, groups.local_bytes)
        ),
    )
