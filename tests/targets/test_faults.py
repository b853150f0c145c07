"""Builds and calls when the disk, the compiler or the memory lets them down."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tensorc
from targets import cache
from targets.c import target as c_target
from targets.c.toolchain import find_compiler
from targets.opencl import compiler as opencl_compiler
from tensorc import te
from tensorc.cli.commands import main

PRELUDE = """
import ctypes, os, resource, numpy as np, tensorc
from tensorc import ops, te

def attempt(function, *arguments):
    try:
        print(function(*arguments))
    except tensorc.Error as error:
        print(type(error).__name__, repr(str(error)))

def plus(n, target="c"):
    x = te.placeholder(3, "int32")
    return tensorc.build([x], x + n, target)(np.arange(3, dtype="int32"))
"""
# Root may write anywhere until it gives up its capabilities, which others do not have.
OBEY_MODES = "ctypes.CDLL(None).capset((ctypes.c_int * 2)(0x20080522, 0), (ctypes.c_int * 6)())\n"
MB = 2**20


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORC_CACHE_DIR", str(tmp_path / "größe and 'space'"))
    return cache.folder()


def start(script):
    command = [sys.executable, "-c", PRELUDE + script]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)


def lines(process):
    output = process.communicate(timeout=300)[0]
    assert process.returncode == 0
    return output.splitlines()


def plus(n, target="c"):
    x = te.placeholder(3, "int32")
    return tensorc.build([x], x + n, target)(np.arange(3, dtype="int32")).tolist()


def use_compiler(monkeypatch, script):
    monkeypatch.setenv("CC", shlex.join(["sh", "-c", script]))


def truncated(data):
    return data[: len(data) // 2]


def flipped(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


def damage(paths, how):
    """As new files, since this process may have loaded the old ones."""
    assert paths
    for path in paths:
        data = path.read_bytes()
        path.unlink()
        path.write_bytes(how(data))


def test_no_damage_to_an_entry_goes_unnoticed(folder):
    cache.write("entry", b"contents")
    whole = (folder / "entry").read_bytes()
    for n in range(len(whole)):
        for data in (whole[:n], whole[:n] + bytes([whole[n] ^ 4]) + whole[n + 1 :], whole + b"\0"):
            (folder / "entry").write_bytes(data)
            assert cache.read("entry") is None


def test_damaged_libraries_are_made_again_and_never_loaded(folder):
    for how in (truncated, flipped, None):
        assert lines(start("print(plus(1))")) == ["[1 2 3]"]
        assert [bool(cache.read(path.name)) for path in folder.glob("*.so")] == [True, True]
        if how:
            damage(list(folder.glob("*.so")), how)


@pytest.mark.parametrize("how", [truncated, flipped])
def test_damaged_object_files_are_made_again(folder, how):
    compiler, unit = find_compiler(), "int one(void) { return 1; }"
    code = compiler.object(unit, [])
    damage(list(folder.glob("*.o")), how)
    assert compiler.object(unit, []) == code


@pytest.mark.parametrize("how", [truncated, flipped])
def test_damaged_programs_are_made_again(folder, target, how):
    plus(1, target)
    damage(list(folder.glob("*.json")), how)
    assert plus(1, target) == [1, 2, 3]
    assert all(cache.read(path.name) for path in folder.glob("*.json"))


def test_binaries_are_kept_for_a_driver_that_keeps_none(folder, monkeypatch):
    monkeypatch.setattr(opencl_compiler, "has_src_build_cache", lambda device: None)
    assert plus(1, "opencl") == [1, 2, 3]
    (path,) = folder.glob("*.bin")
    first = path.stat().st_ino
    assert plus(1, "opencl") == [1, 2, 3]
    assert path.stat().st_ino == first
    damage([path], flipped)
    assert plus(1, "opencl") == [1, 2, 3]
    cache.write(path.name, b"what this driver cannot load")
    assert plus(1, "opencl") == [1, 2, 3]


def test_a_read_only_cache_serves_what_it_has_and_refuses_the_rest(folder):
    assert lines(start("print(plus(1), plus(1, 'opencl'))")) == ["[1 2 3] [1 2 3]"]
    folder.chmod(0o500)
    script = "for t in 'c', 'opencl': attempt(plus, 1, t); attempt(plus, 2, t)"
    found = lines(start(OBEY_MODES + script))
    folder.chmod(0o700)
    assert found[::2] == ["[1 2 3]"] * 2
    for line in found[1::2]:
        assert line.startswith("CacheError")
        assert "Permission denied" in line
        assert "TENSORC_CACHE_DIR" in line


FULL = """
plus(1), plus(1, "opencl")
most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
for n, target, room in (2, "c", 0), (2, "c", 10_000), (2, "opencl", 100):
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, most))
    attempt(plus, n, target)
resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
print(plus(2))
"""


def test_a_full_disk_is_reported_and_leaves_nothing_behind(folder):
    *failures, later = lines(start(FULL))
    assert [x.startswith("CacheError") and "cache --clear" in x for x in failures] == [True] * 3
    assert later == "[2 3 4]"
    assert not list(folder.glob("staging-*"))


def test_a_killed_build_does_no_harm_and_is_cleaned_up_later(folder, monkeypatch):
    with monkeypatch.context() as patch:
        use_compiler(patch, "echo half > result; kill -KILL 0")  # its own process group
        assert start("plus(1)").wait() == -signal.SIGKILL
    assert plus(1) == [1, 2, 3]
    cache.trim(0)
    left = list(folder.glob("staging-*"))
    assert left  # for all that anyone knows, they are in use
    for path in left:
        os.utime(path, (0, time.time() - 2 * 24 * 3600))
    cache.trim(0)
    assert not list(folder.glob("staging-*"))


@pytest.mark.parametrize(
    ("script", "error", "message"),
    [
        (r"printf 'b\344d code' >&2; exit 3", tensorc.CompileError, "(?s)status 3.*d code"),
        ("kill -KILL $$", tensorc.CompileError, "ended by signal 9"),
        ("read answer", tensorc.CompileError, "status 1"),
        ("echo No space left on device; false", tensorc.CacheError, "No space left"),
        ("echo text > result", tensorc.CacheError, "CC must compile for this machine"),
    ],
)
def test_a_compiler_that_fails_is_explained(monkeypatch, script, error, message):
    use_compiler(monkeypatch, script)
    with pytest.raises(error, match=message):
        plus(1)


def test_a_compiler_that_hangs_is_stopped_with_its_children(monkeypatch, tmp_path):
    use_compiler(monkeypatch, f"sleep 600 & echo $! > {shlex.quote(str(tmp_path))}/pid; wait")
    monkeypatch.setenv("TENSORC_COMPILE_SECONDS", "0.5")
    with pytest.raises(tensorc.CompileError, match="TENSORC_COMPILE_SECONDS"):
        plus(1)
    command = Path("/proc", (tmp_path / "pid").read_text().strip(), "cmdline")
    for _ in range(1000):
        if not os.path.exists(command) or not command.read_text():
            return
        time.sleep(0.01)
    pytest.fail("the compiler's child still runs")


SIXTEEN = """
import tensorc.generation, schedules.rules  # once, and not in each process
for n in range(16):
    if not os.fork():
        os._exit(plus(1, "c" if n % 4 else "opencl").tolist() != [1, 2, 3])
print([os.wait()[1] for _ in range(16)])
"""


def test_sixteen_processes_share_a_cold_cache(folder):
    assert lines(start(SIXTEEN)) == [str([0] * 16)]
    assert sorted(Path(x.path).suffix for x in cache.entries()) == [".json"] * 2 + [".so"] * 2


def test_threads_build_while_they_evict_each_others_entries(monkeypatch):
    monkeypatch.setenv("TENSORC_CACHE_MB", "0.001")
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(plus, range(8))) == [[n, n + 1, n + 2] for n in range(8)]


def test_a_library_may_vanish_just_before_it_is_loaded(monkeypatch):
    load = c_target.C.load
    monkeypatch.setattr(c_target.C, "load", lambda *given: cache.trim(0) or load(*given))
    assert plus(1) == [1, 2, 3]


def test_the_cache_keeps_to_its_bound_and_to_what_is_in_use(monkeypatch):
    monkeypatch.setenv("TENSORC_CACHE_MB", "1")
    trim, trims = cache.trim, []
    monkeypatch.setattr(cache, "trim", lambda size: trims.append(trim(size)))
    names = [f"{cache.key(str(n))}.o" for n in range(200)]
    for name in names:
        cache.write(name, bytes(16_000))
        assert cache.read(names[0])
        assert sum(os.path.getsize(x.path) for x in cache.entries()) <= MB
    assert [bool(cache.read(name)) for name in (names[1], names[-20])] == [False, True]
    assert len(trims) <= len(names) // 8


@pytest.mark.parametrize("variable", ["TENSORC_CACHE_MB", "TENSORC_COMPILE_SECONDS"])
@pytest.mark.parametrize("value", ["0", "1 GB", "nan", "inf"])
def test_a_bad_setting_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(tensorc.SettingError, match=variable):
        plus(1)


def test_the_cache_is_private_even_in_a_shared_folder(folder, monkeypatch):
    folder.parent.mkdir()
    folder.parent.chmod(0o777)
    cache.write("entry", b"contents")
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    cache.read("entry")
    assert (folder.stat().st_mode & 0o777, folder.parent.stat().st_mode & 0o777) == (0o700, 0o777)
    other = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: other)
    assert cache.read("entry") is None
    folder.rename(cache.folder())  # as if the first user had prepared it for the second
    with pytest.raises(tensorc.CacheError, match="belongs to another user"):
        plus(1)


def test_the_command_shows_the_cache_and_clears_only_that(folder):
    def shown(*options):
        return json.loads(CliRunner().invoke(main, ["cache", "--json", *options]).stdout)

    empty = {"folder": str(folder), "entries": 0, "bytes": 0, "limit": 1024 * MB}
    assert shown("--clear") == empty
    cache.write(f"{cache.key()}.so", bytes(5000))
    others = [folder.parent / f"{cache.key()}.so", folder.parent / "staging-1", folder / "notes"]
    for path in others:
        path.write_text("the user's")
        os.utime(path, (0, 0))
    assert shown() == empty | {"entries": 1, "bytes": 8192}
    assert shown("--clear") == empty
    assert all(path.exists() for path in others)


NO_MEMORY = """
n = te.var("n")
x = te.placeholder(n, "uint8")
square = te.compute((n, n), lambda i, j: x[i] + x[j])
diagonal = te.compute(n, lambda i: square[i, i])
small, large = np.ones(2, "uint8"), np.ones(30_000, "uint8")
strided = np.broadcast_to(np.uint8(1), 900_000_000)
calls = [
    (tensorc.build([x], y, target, schedule=tensorc.Schedule(y)), array)
    for target in ("c", "opencl")
    for y, array in ((square, large), (diagonal, large), (ops.max(x + x), strided))
]
for kernel, _ in calls:
    kernel(small)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
for kernel, array in calls:
    attempt(kernel, array)
    print(kernel(small).max())
"""


def test_memory_that_runs_out_is_reported_and_the_kernel_stays_usable():
    found = [line.split()[0] for line in lines(start(NO_MEMORY))]
    assert found == ["AllocationError", "2"] * 6
