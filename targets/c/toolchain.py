"""The system's C compiler."""

import errno
import os
import shlex
import shutil
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from schedules.machine import INSTRUCTION_SETS
from targets import cache
from targets.settings import positive_number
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
    "avx2": ("-mtune=skylake",),
}
ISA_FLAGS = {
    name: (*(f"-m{feature}" for feature in ISA_FEATURES.get(x.isa, ())), *_TUNING.get(x.isa, ()))
    for name, x in INSTRUCTION_SETS.items()
}
_INSTALL = (
    "install GCC or Clang (Debian and Ubuntu: `apt install gcc`; Fedora: `dnf install gcc`; "
    "macOS: `xcode-select --install`), or set CC to one"
)
_NO_ROOM = (
    *map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)),
    str(signal.strsignal(signal.SIGXFSZ)),
)


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    identity: str  # changes when the compiler does, and costs no process to find

    def library(self, units: Sequence[str], flags: Sequence[str] = ()) -> str:
        """The name in the cache of the library made of these C files, compiled if need be."""
        # Named by content: a process that loaded a path once would never load it anew.
        name = f"{cache.key(self.identity, *FLAGS, *flags, *units)}.so"
        if cache.read(name) is None:
            cache.write(name, self.link(units, flags))
        return name

    def link(self, units: Sequence[str], flags: Sequence[str]) -> bytes:
        """The library made of these C files."""
        if units[1:]:
            files = {f"unit{n}.o": self.object(unit, flags) for n, unit in enumerate(units)}
        else:
            files = {"unit.c": units[0].encode()}
        return self._run([*FLAGS, *flags, "-shared", *files, "-lm"], files)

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
        command = [*self.command, *arguments, "-o", "result"]
        with cache.staging() as folder:
            for name, contents in files.items():
                (folder / name).write_bytes(contents)
            _execute(command, folder)
            if not (folder / "result").exists():
                raise CompileError(f"{command[0]} wrote no library; {_INSTALL}")
            return (folder / "result").read_bytes()


def _execute(command: Sequence[str], folder: Path) -> None:
    from subprocess import DEVNULL, PIPE, STDOUT, Popen, TimeoutExpired

    seconds = positive_number("TENSORC_COMPILE_SECONDS", 1800)
    # Its temporary files go where they are cleaned up, and its messages are read below.
    environment = os.environ | {"TMPDIR": str(folder), "LC_ALL": "C"}
    try:
        process = Popen(
            command, cwd=folder, env=environment, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT
        )
    except OSError as error:
        raise CompileError(f"{command[0]} cannot be run ({error}); {_INSTALL}") from error
    with process:
        try:
            output = process.communicate(timeout=seconds)[0].decode(errors="replace")
        except TimeoutExpired:
            raise CompileError(
                f"the C compiler did not finish in {seconds:g} seconds: {shlex.join(command)}\n"
                "If it needs longer, set TENSORC_COMPILE_SECONDS"
            ) from None
        finally:
            if process.poll() is None:
                _kill_with_children(process.pid)
    if not (status := process.returncode):
        return
    for reason in _NO_ROOM:
        if reason in output:
            raise OSError(reason)  # for the cache to explain
    how = f"failed with status {status}" if status > 0 else f"was ended by signal {-status}"
    hint = f"If it cannot build other C programs either, {_INSTALL}"
    raise CompileError(f"the C compiler {how}: {shlex.join(command)}\n{output[:4000]}{hint}")


def _kill_with_children(pid: int) -> None:
    """A process group of its own would be simpler, but would keep Ctrl-C from the compiler."""
    with suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            _kill_with_children(int(child))
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)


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
