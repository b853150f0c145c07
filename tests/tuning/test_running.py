"""Real runs, with worker processes."""

import json
import os
import re
import signal
import subprocess
import time
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import tensorc
from targets import cache
from tensorc import ops, te
from tensorc.cli.commands import main
from tests.aot.support import CC
from tests.extent import IS_WHOLE
from tests.tuning.support import arrays_for, layers, lines, matmul, start_python, wait_until

# A compiler that plants a fault in any code that has the number for it.
SABOTEUR = f"""#!/bin/sh
has() {{ grep -qs "$1" unit.c; }}
has 1013 && set -- "-D__builtin_prefetch(...)=return" "$@"
has 1019 && set -- "-D__builtin_prefetch(...)=*(volatile int *)0 = 0" "$@"
has 1021 && set -- "-D__builtin_prefetch(...)=for (volatile int forever = 1; forever;)" "$@"
has 1031 && sed s/40009/40008/g unit.c > cut.c && mv cut.c unit.c
has 1033 && exit 1
exec {CC} "$@"
"""
FAULTS = {"quits": 1013, "crashes": 1019, "hangs": 1021, "skips one": 1031, "refused": 1033}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tuning.jsonl"


@pytest.fixture
def saboteur(tmp_path, monkeypatch):
    (tmp_path / "saboteur").write_text(SABOTEUR)
    (tmp_path / "saboteur").chmod(0o755)
    monkeypatch.setenv("CC", str(tmp_path / "saboteur"))


def planted(kinds):
    x = te.placeholder((40009,), name="<script>x")
    y = te.compute(x.shape, lambda i: te.exp(x[i]), name="<script>y")

    def schedule(knobs):
        s, kind = tensorc.Schedule(y), knobs.choose("kind", ["scalar", *kinds])
        if kind in FAULTS:
            outer, _ = s[y].split(s[y].axes[0], FAULTS[kind])
            s[y].prefetch(x, outer)
        elif kind != "scalar":
            outer, inner = s[y].split(s[y].axes[0], 16)
            s[y].vectorize(inner)
            if kind == "the same":
                s[y].reorder(outer, inner)
        return s

    return x, y, schedule


def test_each_fault_costs_one_trial_and_the_sound_candidate_wins(path, tmp_path, saboteur):
    x, y, schedule = planted([*FAULTS, "vectors", "the same"])
    page = tmp_path / "report.html"
    result = tensorc.tune(x, y, schedule=schedule, trials=50, timeout=3, records=path, report=page)

    statuses = {trial["knobs"]["kind"]: trial["status"] for trial in lines(path)}
    assert {statuses.pop("vectors"), statuses.pop("the same")} == {"ok", "repeat"}
    assert statuses == {
        "quits": "wrong",
        "skips one": "wrong",
        "crashes": "crashed",
        "hangs": "timeout",
        "refused": "failed",
    }
    assert result.trials == len(lines(path)) == 7
    (winner,) = lines(path, "winner")
    assert winner["knobs"]["kind"] in ("vectors", "the same")
    assert result.speedup > 1

    kernel = tensorc.build(x, y, schedule=schedule, records=path)
    assert kernel.source != tensorc.build(x, y, schedule=schedule).source
    (data,) = arrays_for([x])
    np.testing.assert_allclose(kernel(data), np.exp(data), rtol=1e-6)

    html, pasted = page.read_text(), {}
    assert "&lt;script&gt;y" in html
    assert not re.search(r"<script|<link|src=|href=|url\(|@import", html)
    assert html.count("<svg") == 2 and "GB/s" in html
    exec(unescape(re.search("<pre>(.*)</pre>", html, re.DOTALL)[1]), pasted)
    assert tensorc.build(x, y, schedule=pasted["schedule"]([x], y)).source == kernel.source


def workers_of(pid):
    """By their command lines, which name their parent and outlast it."""
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            command = file.read_bytes()
        except OSError:
            continue
        if b"tuning.worker" in command and re.search(rb'\], \d+, %d, "' % pid, command):
            found.append(int(file.parent.name))
    return found


def test_the_budget_is_kept_while_a_candidate_hangs(path, saboteur):
    x, y, schedule = planted(["hangs"])
    start = time.monotonic()
    tensorc.tune(x, y, schedule=schedule, seconds=4, timeout=60, records=path, search="random")
    assert time.monotonic() - start < (4.5 if IS_WHOLE else 30)  # the machine may be busy
    assert not lines(path), "a candidate that the budget cut off has not failed"
    assert not workers_of(os.getpid())


# It has no guard for its main code.
SCRIPT = """
import sys, tensorc
from tests.tuning.support import matmul
tensorc.tune(*matmul(), records=sys.argv[1], trials=1000, search="random", seed=int(sys.argv[2]))
"""


def test_two_tuners_share_a_file_and_a_third_goes_on_after_they_are_killed(path, tmp_path):
    (script := tmp_path / "script.py").write_text(f"import sys; sys.path.append('.')\n{SCRIPT}")
    environment = os.environ | {"TENSORC_CACHE_DIR": str(tmp_path / "cache")}
    tuners = []
    try:
        for arguments in (["-c", SCRIPT, path, 1], [script, path, 2]):
            tuners.append(start_python(*arguments, env=environment, stderr=subprocess.PIPE))
        wait_until(lambda: len(lines(path)) > 2 and sum(1 for _ in defaults(path)) == 2)
        assert all(workers_of(tuner.pid) for tuner in tuners)
    finally:
        for tuner, number in zip(tuners, (signal.SIGINT, signal.SIGKILL), strict=False):
            tuner.send_signal(number)
    assert tuners[0].communicate()[1].endswith(b"KeyboardInterrupt\n")
    tuners[1].communicate()
    wait_until(lambda: not any(workers_of(tuner.pid) for tuner in tuners))
    assert len(list((tmp_path / "cache").rglob("*.so"))) == 1, "the runtime alone is kept"

    before = lines(path)
    result = tensorc.tune(*matmul(), records=path, trials=2, search="random", seed=1)
    assert (result.resumed, result.trials) == (len(before), 2)
    assert lines(path)[:-2] == before
    assert not any(new["knobs"] == old["knobs"] for new in lines(path)[-2:] for old in before)
    assert len(lines(path, "winner")) == 1


def defaults(path):
    return (line for line in path.read_text().split("\n") if '"is_default"' in line)


def test_a_network_with_indices_and_run_time_sizes(path):
    ids = te.placeholder((te.var("n"),), "int32", name="ids")
    table, w = (te.constant(x) for x in arrays_for(matmul(5, 32, 32)[0]))
    y = ops.take(table, ids, axis=0)
    for _ in range(3):
        y = ops.tanh(y @ w)
    sample, entries = np.arange(8, dtype=np.int32) % 5, len(cache.entries())
    result = tensorc.tune(ids, y, trials=3, records=path, samples=[sample], sizes=[{}, {"n": 40}])

    assert list(sample) == [0, 1, 2, 3, 4, 0, 1, 2]
    assert not [note for note in result.notes if "did not show" not in note]
    assert all(kernel.default_seconds for kernel in result.kernels)
    assert [trial["sizes"] for trial in lines(path)] == [[[8], [40]]] * 3
    assert {trial["status"] for trial in lines(path)} <= {"ok", "repeat"}
    assert str(result.schedule) == str(tensorc.default_schedule(y, records=path))
    assert "PYTEST_XDIST_WORKER" in os.environ or len(cache.entries()) <= entries + 1


def test_opencl(path):
    inputs, output = layers(1, channels=4, size=6)
    target = tensorc.OpenCL(family="gpu")
    result = tensorc.tune(inputs, output, target, trials=1, records=path, timeout=120)
    (trial,) = lines(path)
    assert (trial["status"], trial["target"]["family"]) in (("ok", "gpu"), ("repeat", "gpu"))
    assert str(result.schedule) == str(tensorc.default_schedule(output, target, records=path))
    with pytest.warns(tensorc.RecordsWarning, match="not used"):
        tensorc.default_schedule(output, records=path)


def test_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model.py").write_text(
        "from tensorc import Schedule, te\n"
        "def net():\n"
        "    x = te.placeholder((te.var('n'),), name='x')\n"
        "    y = te.compute(x.shape, lambda i: te.exp(x[i]), name='y')\n"
        "    def schedule(knobs):\n"
        "        s = Schedule(y)\n"
        "        if knobs.flag('vectors', False):\n"
        "            s[y].vectorize(s[y].split(s[y].axes[0], 16)[1])\n"
        "        return s\n"
        "    return x, y, schedule\n"
    )

    def run(words):
        return CliRunner().invoke(main, words.split(), catch_exceptions=False)

    assert "as in --size NAME=128" in run("tune model.py:net").stderr
    result = json.loads(run("tune model.py:net --size n=4096,9999 --trials 9 --json").stdout)
    assert (result["trials"], result["kernels"][0]["knobs"]) == (1, {"vectors": True})
    assert "vector" not in run("show model.py:net loops").stdout
    assert "vector" in run("show model.py:net loops --records tuning.jsonl").stdout
    assert run("bench model.py:net --shape n=9 --runs 1 --records tuning.jsonl").stderr == ""
    done = run("compile model.py:net --target riscv64 --records tuning.jsonl")
    assert done.exit_code == 0
    assert done.stderr.startswith("Warning: the records are not used")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"seconds": 0}, "seconds must be a positive number"),
        ({"seconds": "1m"}, "seconds must be a positive number"),
        ({"trials": 2.5}, "trials must be an integer"),
        ({"search": "grid"}, "search must be one of"),
        ({"sizes": {"n": 4}}, "all sizes are fixed"),
        ({"sizes": 4}, "takes a dictionary"),
        ({"samples": [np.ones(3, np.float32)] * 2}, "must have shape"),
        ({"schedule": "fast"}, "takes a function"),
        ({"records": None}, "takes the path of a file"),
        ({"report": "tuning.jsonl"}, "would replace the records"),
        ({"report": "no/folder.html"}, "cannot be written"),
        ({"target": "c99"}, "cannot run 'c99'"),
        ({"budget": 5}, "no argument 'budget'"),
    ],
)
def test_mistakes(tmp_path, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tensorc.Error, match=cause):
        tensorc.tune(*matmul(), **options)
    assert not list(tmp_path.iterdir())
