"""The system's C compiler."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from schedules.machine import INSTRUCTION_SETS
from targets import cache
from te.errors import CompileError

CODE_FLAGS = (
    *("-O2", "-fno-math-errno"),
    # Multiply-adds are fused only where the code asks, so the optimizer cannot change results.
    "-ffp-contract=off",
    # The workspace holds one type after another.
    "-fno-strict-aliasing",
    # The code is vectorized and unrolled already. A second attempt takes time, and GCC's keeps
    # loaded values for later iterations, in registers that the accumulators need.
    *("-fno-tree-vectorize", "-fno-unroll-loops"),
)
FLAGS = ("-std=c11", *CODE_FLAGS, "-fPIC", "-pipe")
# What each of x86's instruction sets needs, best set first. Linux and compilers agree on the names.
ISA_FEATURES = {
    "avx512": ("avx512f", "avx512vl", "avx512bw", "avx512dq", "fma", "f16c"),
    "avx2": ("avx2", "fma", "f16c"),
}
# -march=native is no use: on virtual machines it can tune for half the vector width.
_TUNING = {
    "avx512": ("-mtune=skylake-avx512", "-mprefer-vector-width=512"),
    "avx2": ("-mtune=haswell",),
}
ISA_FLAGS = {
    isa: (*(f"-m{feature}" for feature in ISA_FEATURES.get(isa, ())), *_TUNING.get(isa, ()))
    for isa in INSTRUCTION_SETS
}
_INSTALL = (
    "install GCC or Clang (Debian and Ubuntu: `apt install gcc`; Fedora: `dnf install gcc`; "
    "macOS: `xcode-select --install`), or set CC to one"
)


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    identity: str  # changes when the compiler does, and costs no process to find

    def library(self, units: Sequence[str], flags: Sequence[str] = ()) -> str:
        """The name in the cache of the library made of these C files, compiled if need be."""
        # Named by content: a process that loaded a path once would never load it anew.
        name = f"{cache.key(self.identity, *FLAGS, *flags, *units)}.so"
        if cache.read(name) is not None:
            return name
        if units[1:]:
            files = {f"unit{n}.o": self.object(unit, flags) for n, unit in enumerate(units)}
        else:
            files = {"unit.c": units[0].encode()}
        cache.write(name, self._run([*FLAGS, *flags, "-shared", *files, "-lm"], files))
        return name

    def object(self, unit: str, flags: Sequence[str]) -> bytes:
        """The object code of one C file among several, compiled if need be."""
        name = f"{cache.key(self.identity, *FLAGS, *flags, unit)}.o"
        code = cache.read(name)
        if code is None:
            code = self._run([*FLAGS, *flags, "-c", "unit.c"], {"unit.c": unit.encode()})
            cache.write(name, code)
        return code

    def _run(self, arguments: Sequence[str], files: Mapping[str, bytes]) -> bytes:
        """What the compiler writes, when it is run in a folder that holds `files`."""
        import subprocess

        command = [*self.command, *arguments, "-o", "result"]
        with cache.staging() as folder:
            for name, contents in files.items():
                (folder / name).write_bytes(contents)
            try:
                done = subprocess.run(command, cwd=folder, capture_output=True, errors="replace")
            except OSError as error:
                raise CompileError(f"{command[0]} cannot be run ({error}); {_INSTALL}") from error
            if done.returncode:
                failure = f"the C compiler failed with status {done.returncode}"
                hint = f"If it cannot build other C programs either, {_INSTALL}"
                raise CompileError(f"{failure}: {shlex.join(command)}\n{done.stderr[:4000]}{hint}")
            if not (folder / "result").exists():
                raise CompileError(f"{command[0]} wrote no library; {_INSTALL}")
            return (folder / "result").read_bytes()


def find_compiler() -> Compiler:
    """The compiler that CC names, with any options given there, or else cc, gcc or clang."""
    given = os.environ.get("CC", "").strip()
    try:
        words = [given] if shutil.which(given) else shlex.split(given)
    except ValueError as error:
        raise CompileError(f"CC is {given!r}, which is not a command: {error}") from None
    path = next(filter(None, map(shutil.which, words[:1] or ("cc", "gcc", "clang"))), None)
    if path is None:
        missing = f"CC is {given!r}, which was not found" if given else "no C compiler was found"
        raise CompileError(f"{missing}; {_INSTALL}")
    command = (os.path.abspath(path), *words[1:])
    # A wrapper such as ccache names the real compiler in a later word.
    programs = [os.path.realpath(found) for word in command if (found := shutil.which(word))]
    stamps = [(name, os.stat(name).st_size, os.stat(name).st_mtime_ns) for name in programs]
    return Compiler(command, repr((command, stamps, os.uname().machine)))
