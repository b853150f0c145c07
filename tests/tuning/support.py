"""Small programs to tune, and records that are written without tuning."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import tensorc
from targets.c.target import C
from te.signature import Signature
from tensorc import ops, te
from tensorc.tuning import records
from tensorc.tuning.cases import Call
from tensorc.tuning.platforms import Platform
from tensorc.tuning.tasks import Program

ROOT = Path(__file__).parents[2]


def matmul(m=24, k=40, n=56, names="abc"):
    a, b = te.placeholder((m, k), name=names[0]), te.placeholder((k, n), name=names[1])
    r = te.reduce_axis(k, name=names[2])
    return [a, b], te.compute((m, n), lambda i, j: te.sum(a[i, r] * b[r, j], axis=r), name=names[2])


def layers(count=3, channels=16, size=12):
    """Equal convolutions after a first one, and a depthwise one."""
    random = np.random.default_rng(0)
    x = y = te.placeholder((1, channels, size, size), name="x")
    for _ in range(count):
        w = te.constant(random.standard_normal((channels, channels, 3, 3), np.float32) / 12)
        y = ops.relu(ops.conv(y, w, padding=1))
    w = te.constant(random.standard_normal((channels, 1, 3, 3), np.float32) / 3)
    return [x], ops.conv(y, w, groups=channels)


def arrays_for(inputs):
    random = np.random.default_rng(1)
    return [random.standard_normal(x.shape, np.float32) for x in inputs]


def tasks_of(inputs, outputs, machine=None, **options):
    calls = [Call({}, {})]
    return Program(Signature(inputs, outputs), machine or tensorc.machine(), calls, **options).tasks


def here(**changes):
    return replace(Platform.here(C()), **changes)


def write(path, task, knobs, platform=None, kind="winner"):
    record = records.Record(kind, task.key, platform or here(), knobs, seconds=1, default_seconds=2)
    records.append(path, [record])


def lines(path, kind="trial"):
    """The whole ones, apart from the timings of defaults."""
    whole = path.read_text().split("\n")[:-1] if path.exists() else []
    found = (json.loads(line) for line in whole if line.endswith("}"))
    return [x for x in found if x["kind"] == kind and not x.get("is_default")]


def start_python(*arguments, **options):
    return subprocess.Popen([sys.executable, *map(str, arguments)], cwd=ROOT, **options)


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
