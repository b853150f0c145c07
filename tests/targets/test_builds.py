"""The cache, the compiler and the host, and what is said when they cannot be used."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import te.errors as errors
import tensorc
from targets import cache
from targets.c import host
from targets.c.toolchain import find_compiler
from tensorc import te


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORC_CACHE_DIR", str(tmp_path / "größe and 'space'"))
    return cache.folder()


def scaled(factor=2):
    x = te.placeholder(3)
    kernel = tensorc.build([x], x * te.constant(np.full(3, factor, "float32")))
    return kernel(np.ones(3, "float32")).tolist()


def entries(folder):
    return {path.name: path.stat().st_ino for path in folder.iterdir()}


def test_other_constants_share_code_but_not_values(folder):
    assert scaled(2) == [2, 2, 2]
    before = entries(folder)
    assert scaled(5) == [5, 5, 5]
    assert entries(folder) == before


def test_another_flag_or_machine_misses_the_cache(folder, monkeypatch):
    scaled()
    monkeypatch.setenv("CC", f"{find_compiler().command[0]} -DOTHER")
    scaled()
    other = host.INSTRUCTION_SETS["portable"]
    monkeypatch.setattr(host, "machine", lambda: other)
    scaled()
    assert len(list(folder.glob("*.json"))) == 3


def test_a_compiler_that_is_replaced_misses_the_cache(folder, monkeypatch, tmp_path):
    wrapper, real = tmp_path / "cc", find_compiler().command[0]
    monkeypatch.setenv("CC", str(wrapper))
    for count, comment in enumerate(("old", "upgraded"), 1):
        wrapper.write_text(f'#!/bin/sh\nexec {real} "$@"  # {comment}\n')
        wrapper.chmod(0o700)
        assert scaled() == [2, 2, 2]
        assert len(list(folder.glob("*.json"))) == count


def test_a_cache_that_cannot_be_written_says_how_to_move_it(folder):
    folder.parent.write_text("a file is in the way")
    with pytest.raises(tensorc.CacheError, match="set TENSORC_CACHE_DIR"):
        scaled()


@pytest.mark.parametrize(
    "environment", [{"CC": "no-such-cc"}, {"CC": "", "PATH": ""}, {"CC": "true"}, {"CC": "false"}]
)
def test_without_a_working_compiler_the_error_says_how_to_get_one(folder, monkeypatch, environment):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(tensorc.CompileError, match="apt install gcc"):
        scaled()


def test_the_compiler_may_have_spaces_in_its_path(folder, monkeypatch):
    wrapper = folder.parent / "my cc"
    folder.mkdir(parents=True)
    wrapper.write_text(f'#!/bin/sh\nexec {shutil.which("cc") or find_compiler().command[0]} "$@"\n')
    wrapper.chmod(0o700)
    monkeypatch.setenv("CC", str(wrapper))
    assert scaled() == [2, 2, 2]


@pytest.mark.parametrize("value", ["0", "-1", "two", "1.5", "99999"])
def test_a_bad_number_of_threads_is_refused(monkeypatch, value):
    monkeypatch.setenv("TENSORC_NUM_THREADS", value)
    with pytest.raises(tensorc.SettingError, match="TENSORC_NUM_THREADS"):
        host.num_threads()


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/a/b", {"a/b/cpu.max": "250000 100000", "a/cpu.max": "50000 100000"}, [3, 1]),
        ("0::/elsewhere", {"cpu.max": "200000 100000"}, [2]),
        ("4:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, [3]),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
        ("3:cpuset:/", {"cpu.max": "1 1"}, []),
    ],
)
def test_container_quotas(tmp_path, groups, files, expected):
    texts = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert host.container_quotas(tmp_path) == expected


@pytest.mark.parametrize("name", ["te.py", "schedules.py", "targets/__init__.py"])
def test_a_file_that_hides_a_package_is_named(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).touch()
    environment = os.environ | {"PYTHONPATH": str(tensorc.packages.ROOT)}
    command = [sys.executable, "-c", "import tensorc"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert f"ImportError: {tmp_path / name} hides" in done.stderr


def test_every_error_is_public_and_derives_from_a_built_in_too():
    kinds = [kind for kind in vars(errors).values() if isinstance(kind, type)]
    for kind in set(kinds) - {tensorc.Error}:
        assert getattr(tensorc, kind.__name__) is kind
        assert issubclass(kind, tensorc.Error)
        built_in = {base for base in kind.__mro__ if base.__module__ == "builtins"}
        assert built_in > set(Exception.__mro__)
