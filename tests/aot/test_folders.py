"""What an export writes, and what it refuses."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensorc
from tensorc import ops, te
from tests.aot.support import contents, run

ROOT = Path(__file__).parents[2]


def export(folder, scale=2, **options):
    x = te.placeholder((4,), name="x")
    return tensorc.export([x], x * scale, folder, **options)


def test_other_processes_write_the_same_bytes(tmp_path):
    script = (
        "import sys, tensorc; from tests.aot import samples;"
        "functions = samples.checked_functions() | {'network': samples.network()[:2]};"
        "tensorc.export_library(functions, sys.argv[1])"
    )
    for seed in "12":
        settings = {"PYTHONHASHSEED": seed, "TENSORC_CACHE_DIR": str(tmp_path / f"cache{seed}")}
        run(sys.executable, "-c", script, tmp_path / seed, cwd=ROOT, **settings)
    assert contents(tmp_path / "1") == contents(tmp_path / "2")
    assert not any(str(tmp_path).encode() in data for data in contents(tmp_path / "1").values())


def test_exporting_again_touches_only_what_changes(tmp_path):
    export(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    for file in tmp_path.iterdir():
        os.utime(file, (0, 0))
    export(tmp_path, scale=3, threads="none")
    kept = {file.name for file in tmp_path.iterdir() if file.stat().st_mtime == 0}
    assert kept == {"notes.txt", "main.c"}
    fresh = contents(export(tmp_path / "fresh", scale=3, threads="none"))
    assert contents(tmp_path) == fresh | {"notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["Makefile", "main.c", "net.h", "tensorc.json"])
def test_a_users_file_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(tensorc.ExportError, match=name):
        export(tmp_path)
    assert contents(tmp_path) == {name: b"mine"}
    assert len(list(tmp_path.iterdir())) == 1


def test_nothing_is_written_through_a_link(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "net.h").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(tensorc.ExportError, match="not written by an export"):
        export(tmp_path / "out")
    assert not (tmp_path / "elsewhere").exists()


def test_an_edited_file_is_neither_replaced_nor_deleted(tmp_path):
    export(tmp_path)
    (tmp_path / "net_threads.c").write_text("edited")
    before = contents(tmp_path)
    with pytest.raises(tensorc.ExportError, match=r"net_threads\.c has been edited"):
        export(tmp_path, scale=3)
    assert contents(tmp_path) == before
    export(tmp_path, threads="none")  # which has no such file
    assert (tmp_path / "net_threads.c").read_text() == "edited"


def test_a_manifest_cannot_name_files_outside_its_folder(tmp_path):
    first, second = export(tmp_path / "first"), export(tmp_path / "second")
    manifest = json.loads((second / "tensorc.json").read_text())
    manifest["files"]["../first/net.h"] = manifest["files"]["net.h"]
    (second / "tensorc.json").write_text(json.dumps(manifest))
    with pytest.raises(tensorc.ExportError, match="not the manifest"):
        export(second)
    assert (first / "net.h").exists()


def failing_rename(monkeypatch, after, forever):
    real, calls = os.replace, []

    def replace(source, target):
        calls.append(target)
        if len(calls) == after + 1 or (forever and len(calls) > after):
            raise OSError(28, "No space left on device")
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)


@pytest.mark.parametrize("after", range(12))
def test_a_failure_is_undone_and_a_crash_is_repaired(tmp_path, monkeypatch, after):
    wanted = contents(export(tmp_path / "wanted", scale=3, threads="none"))
    folder = export(tmp_path / "out")
    before = contents(folder)
    for is_crash in (False, True):
        with monkeypatch.context() as patch:
            failing_rename(patch, after, forever=is_crash)
            with pytest.raises(tensorc.ExportError, match="No space left"):
                export(folder, scale=3, threads="none")
        assert is_crash or contents(folder) == before
    assert contents(export(folder, scale=3, threads="none")) == wanted
    assert len(list(folder.iterdir())) == len(wanted)


@pytest.mark.parametrize("after", [2, 8])
def test_an_interrupt_is_undone_and_what_a_kill_leaves_is_removed(tmp_path, monkeypatch, after):
    before = contents(export(tmp_path))
    real, calls = os.replace, []

    def replace(source, target):
        real(source, target)
        calls.append(target)
        if len(calls) == after:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", replace)
        patch.setattr(shutil, "rmtree", lambda *_, **__: None)  # as if it were killed there
        export(tmp_path, scale=3, threads="none")
    assert contents(tmp_path) == before and len(os.listdir(tmp_path)) > len(before)
    assert sorted(os.listdir(export(tmp_path))) == list(before)


def test_a_failed_export_makes_no_folder(tmp_path):
    x, other = te.placeholder((4,), name="x"), te.placeholder((4,), name="other")
    with pytest.raises(tensorc.DeclarationError):
        tensorc.export([x], other + 1, tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_exports_at_the_same_time_leave_one_of_them(tmp_path):
    wanted = [contents(export(tmp_path / str(scale), scale)) for scale in (2, 3)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda scale: export(tmp_path / "out", scale), [2, 3] * 4))
    assert contents(tmp_path / "out") in wanted


def test_a_folder_holds_one_export(tmp_path):
    export(tmp_path)
    with pytest.raises(tensorc.ExportError, match="holds the export 'net'"):
        export(tmp_path, name="other")
    with pytest.raises(tensorc.ExportError, match="is not a folder"):
        export(tmp_path / "net.h")
    with pytest.raises(tensorc.ExportError, match="cannot be written"):
        export(tmp_path / "net.h" / "inner")


BAD_NAMES = ["", "my net", "2d", "a-b", "../up", "größe", "a__b", "x" * 65, "net\n", None, "int"]
BAD_NAMES += ["class", "main", "tanh", "free", "stdio", "m", "tc_run", "size_t", "all", "errno"]
BAD_NAMES += ["isfinite", "uint", "index_min"]


@pytest.mark.parametrize("name", BAD_NAMES)
def test_a_name_that_c_cannot_have_is_refused(tmp_path, name):
    with pytest.raises(tensorc.SettingError, match="name"):
        export(tmp_path / "out", name=name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("keys", [["id"], ["a", "a_sizes"], ["a", "A"], ["a b"], [""]])
def test_functions_whose_names_clash_are_refused(tmp_path, keys):
    x = te.placeholder((4,), name="x")
    with pytest.raises(tensorc.SettingError, match="name"):
        tensorc.export_library(dict.fromkeys(keys, ([x], -x)), tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "arm"}, "aarch64"),
        ({"target": []}, "must be one of"),
        ({"target": ["aarch64", "x86-64"]}, "architectures differ"),
        ({"threads": 4}, "threads must be one of"),
        ({"target": "c99", "threads": "pool"}, "not C99"),
        ({"cores": 0}, "cores must be from 1"),
        ({"cores": 2, "threads": "none"}, "one core"),
        ({"target": "opencl", "threads": "none"}, "are for C"),
        ({"weights": "hex"}, "weights must be"),
        ({"thread": "none"}, "no option 'thread'"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, message):
    with pytest.raises(tensorc.Error, match=message):
        export(tmp_path / "out", **options)


def test_functions_share_equal_weights(tmp_path):
    x, w = te.placeholder((20_000,), name="x"), te.constant(np.arange(20_000, dtype="float32"))
    tensorc.export_library({"add": ([x], x + w), "scale": ([x], x * w)}, tmp_path)
    assert (tmp_path / "net_weights.bin").stat().st_size == 80_000


def test_a_named_target_takes_a_schedule_of_its_own(tmp_path):
    x = te.placeholder((64,), name="x")
    y = ops.relu(x)
    schedule = tensorc.Schedule(y)
    schedule[y].vectorize(
        schedule[y].split(y.op.axis[0], tensorc.machine("aarch64").lanes(y.dtype))[1]
    )
    tensorc.export([x], y, tmp_path, target="aarch64", schedule=schedule)
    assert "store_f32x4(" in (tmp_path / "net_aarch64_kernels.c").read_text()
    with pytest.raises(tensorc.SettingError, match="only an export"):
        tensorc.build([x], y, "aarch64")
