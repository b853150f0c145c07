"""How records reach builds and exports."""

import subprocess

import numpy as np
import pytest

import tensorc
from tensorc.tuning.platforms import Platform
from tests.aot.support import make, run_example
from tests.tuning.support import arrays_for, here, layers, matmul, start_python, tasks_of, write

pytestmark = pytest.mark.filterwarnings("error")
BOARD = Platform("neon", 16, 32, 64 * 1024, 1024 * 1024, cores=6, threads=6, processor="board")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tuning.jsonl"


def win(path, platform=None, rows=3, **options):
    """Gives the schedule that the winner has."""
    platform = platform or here()
    machine = platform.adopted_by(tensorc.machine("aarch64" if platform.isa == "neon" else "c"))
    (task,) = tasks_of(*matmul(), machine)
    point = task.space.near({"tile_vectors": 1, "tile_rows": rows})
    write(path, task, point.values, platform, **options)
    return point.steps


def rows_of_tile(schedule):
    stage = schedule.stages[-1]
    unrolled = (loop for loop, kind in stage.kinds.items() if "unroll" in str(kind))
    return [loop.extent.value for loop in unrolled if loop not in stage.reducing]


def test_the_latest_winner_is_applied_whatever_the_names(path, tmp_path):
    win(path, rows=3)
    win(later := tmp_path / "later.jsonl", rows=2)
    win(later, rows=1, kind="trial")
    inputs, output = matmul(names="xyz")
    assert rows_of_tile(tensorc.default_schedule(output, records=path)) == [3]
    schedule = tensorc.default_schedule(output, records=[later, path])
    assert rows_of_tile(schedule) == [2]
    kernel = tensorc.build(inputs, output, records=[later, path])
    assert kernel.source == tensorc.build(inputs, output, schedule=schedule).source
    a, b = arrays_for(inputs)
    np.testing.assert_allclose(kernel(a, b), a @ b, atol=1e-4)


def is_default(path, cause):
    for _ in range(2):  # a cached build says so too
        with pytest.warns(tensorc.RecordsWarning, match=cause):
            source = tensorc.build(*matmul(), records=path).source
    return source == tensorc.build(*matmul()).source


def test_a_trial_is_never_applied(path):
    win(path, kind="trial")
    assert is_default(path, "no confirmed winner")


@pytest.mark.parametrize("change", [{"threads": 77}, {"l2_bytes": 77 * 1024}, {"isa": "other"}])
def test_a_winner_for_another_target_is_reported(path, change):
    win(path, here(**change))
    assert is_default(path, "they are for .*(77|other).* but the target is")


@pytest.mark.parametrize(
    ("knobs", "cause"),
    [
        ({"tile_vectors": 1, "gone": 1}, "there is no knob 'gone'"),
        ({"tile_vectors": 1, "tile_rows": 999}, "'tile_rows' can no longer be 999"),
    ],
)
def test_a_stale_winner_is_reported_and_no_part_of_it_is_used(path, knobs, cause):
    write(path, tasks_of(*matmul())[0], knobs)
    assert is_default(path, cause)


def test_one_stale_winner_leaves_the_others(path, tmp_path):
    inputs, output = layers()
    first, middle, _ = tasks_of(inputs, output)
    for file in (path, tmp_path / "sound.jsonl"):
        write(file, middle, middle.space.near({"task_cycles": 10**9}).values)
    write(path, first, {"algorithm": "fourier"})
    with pytest.warns(tensorc.RecordsWarning, match="1 tuned kernel.* keep their default"):
        schedule = str(tensorc.default_schedule(output, records=path))
    assert schedule == str(tensorc.default_schedule(output, records=tmp_path / "sound.jsonl"))
    assert schedule != str(tensorc.default_schedule(output))


def test_a_cached_build_schedules_nothing_however_many_trials_follow(path):
    win(path)
    source = tensorc.build(*matmul(), records=path).source
    win(path, rows=1, kind="trial")
    script = (
        "import sys, tensorc; from tensorc import te;"
        "a, b = te.placeholder((24, 40), name='a'), te.placeholder((40, 56), name='b');"
        "r = te.reduce_axis(40, name='c');"
        "c = te.compute((24, 56), lambda i, j: te.sum(a[i, r] * b[r, j], axis=r), name='c');"
        "print(tensorc.build([a, b], c, records=sys.argv[1]).source, end='');"
        "assert 'schedules.schedule' not in sys.modules"
    )
    with start_python("-c", script, path, stdout=subprocess.PIPE, text=True) as child:
        assert (child.stdout.read(), child.wait()) == (source, 0)


def test_records_cannot_change_a_fixed_schedule(path):
    inputs, output = matmul()
    with pytest.raises(tensorc.ArgumentError, match="leave out one"):
        tensorc.build(inputs, output, schedule=tensorc.Schedule(output), records=path)


def exported(folder, target, schedule=None, **options):
    inputs, output = matmul()
    schedule = schedule and tensorc.Schedule.from_json(schedule, output)
    tensorc.export(inputs, output, folder, target=target, schedule=schedule, **options)
    (file,) = folder.glob("*_kernels.c")
    return file.read_text()


def test_a_cross_export_applies_the_records_of_its_target(path, tmp_path):
    steps = win(path, BOARD)
    if here().isa != "neon":
        own = win(path, rows=2)
        assert exported(tmp_path / "a", "c", records=path) == exported(tmp_path / "b", "c", own)
    tuned = exported(tmp_path / "arm", "aarch64", records=path)
    assert tuned == exported(tmp_path / "arm", "aarch64", steps)
    assert tuned == exported(tmp_path / "arm", "aarch64", records=path, cores=6)
    assert tuned != exported(tmp_path / "arm", "aarch64")
    for target, options in (("aarch64", {"cores": 3}), ("riscv64", {})):
        with pytest.warns(tensorc.RecordsWarning, match="they are for board: neon, 6 threads"):
            ignored = exported(tmp_path / target, target, records=path, **options)
        assert ignored == exported(tmp_path / target, target, **options)


def test_of_several_boards_the_latest_is_used_and_named(path):
    win(path, BOARD)
    win(path, Platform("neon", 16, 32, 32768, 262144, 2, 2, processor="small"), rows=2)
    with pytest.warns(tensorc.RecordsWarning, match=r"are used \(small: .* not those of board"):
        schedule = tensorc.default_schedule(matmul()[1], "aarch64", records=path)
    assert rows_of_tile(schedule) == [2]


@pytest.mark.system_tools
def test_a_tuned_cross_export_runs(path, tmp_path):
    win(path, BOARD)
    exported(folder := tmp_path / "arm", "aarch64", records=path)
    make(folder, "net_example", LDFLAGS="-static")
    inputs, output = matmul()
    a, b = arrays_for(inputs)
    (c,) = run_example(["qemu-aarch64", folder / "net_example"], inputs, output, [a, b], tmp_path)
    np.testing.assert_allclose(c, a @ b, atol=1e-4)
