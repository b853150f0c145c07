"""Choosing a device, and what happens when there is none, or it lacks something."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorc
from targets.opencl import compiler, devices
from tensorc import OpenCL, generation, ops, te


def python(program, **environment):
    command = [sys.executable, "-W", "error", "-c", program]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )


def test_a_device_is_chosen_by_index_name_or_object():
    for number, name in enumerate(tensorc.opencl_devices()):
        device = devices.all_devices()[number]
        context = cl.Context([device])
        queue = cl.CommandQueue(context)
        for choice in (number, np.int64(number), name.upper(), device, context, queue):
            assert OpenCL(choice).queue.device == device
        assert OpenCL(context).queue.context == context
        assert OpenCL(queue).queue is queue


@pytest.mark.parametrize("choice", [99, -1, "no such device", False, 0.0, np.zeros(2)], ids=repr)
def test_a_bad_choice_lists_the_devices(choice):
    with pytest.raises(tensorc.DeviceError, match="the devices are 0: "):
        OpenCL(choice)


def test_a_bad_family_is_refused():
    with pytest.raises(tensorc.SettingError, match="'tpu'"):
        OpenCL(family="tpu")


def test_the_default_is_a_gpu_if_there_is_one(monkeypatch):
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    cpu, gpu = SimpleNamespace(type=cl.device_type.CPU), SimpleNamespace(type=cl.device_type.GPU)
    monkeypatch.setattr(devices, "_shared_queue", lambda device: device)
    for found, expected in (([cpu, gpu], gpu), ([cpu], cpu)):
        monkeypatch.setattr(devices, "all_devices", found.copy)
        assert devices.find_queue(None) is expected


def test_pyopencl_ctx_is_followed(monkeypatch):
    for number, platform in enumerate(cl.get_platforms()):
        monkeypatch.setenv("PYOPENCL_CTX", f"{number}:0")
        assert OpenCL().queue.device == platform.get_devices()[0]
    for bad in ("nowhere", "0:99", "0:0:0"):
        monkeypatch.setenv("PYOPENCL_CTX", bad)
        with pytest.raises(tensorc.DeviceError, match="PYOPENCL_CTX"):
            OpenCL()


@pytest.mark.parametrize("has_driver", [False, True])
def test_without_a_device_the_error_says_what_to_install(has_driver, monkeypatch):
    def fail():
        raise cl.LogicError("not found")

    platforms = [SimpleNamespace(get_devices=fail)].copy if has_driver else fail
    monkeypatch.setattr(cl, "get_platforms", platforms)
    monkeypatch.setattr(devices, "_start_drivers", devices._start_drivers.__wrapped__)
    assert tensorc.opencl_devices() == []
    with pytest.raises(tensorc.DeviceError, match=r"pip install 'pyopencl\[pocl\]'"):
        OpenCL()


def test_every_device_runs_a_kernel_in_silence(capfd, recwarn):
    a = np.random.default_rng(0).standard_normal((19, 37), "float32")
    x = te.placeholder(a.shape)
    y = ops.tanh(x @ ops.transpose(x))
    for number in range(len(tensorc.opencl_devices())):
        for family in devices.FAMILIES:
            kernel = tensorc.build([x], y, OpenCL(number, family=family))
            assert_allclose(kernel(a), np.tanh(a @ a.T), atol=1e-5)
    assert capfd.readouterr() == ("", "")
    assert not recwarn


def test_float64_is_refused_on_a_device_that_lacks_it(monkeypatch):
    monkeypatch.setattr(devices, "has_float64", lambda _: False)
    x = te.placeholder(4, "float64")
    with pytest.raises(tensorc.DeviceError, match="has no float64"):
        tensorc.build([x], x + 1, "opencl")
    x = te.placeholder(te.var("n"))
    with pytest.raises(tensorc.DeviceError, match="family='gpu'"):
        tensorc.build([x], ops.sum(x), OpenCL(family="cpu"))


def test_a_cached_build_generates_nothing(monkeypatch):
    x = te.placeholder(3)
    y = x + te.constant(np.ones(3, "float32")) * 2
    tensorc.build([x], y, "opencl")
    monkeypatch.delattr(generation, "Programs")
    assert_array_equal(tensorc.build([x], y, "opencl")(np.ones(3, "float32")), [3, 3, 3])


@pytest.mark.parametrize("limit", [1, 24])
def test_the_default_schedule_shrinks_to_the_limit_of_a_kernel(limit, monkeypatch):
    monkeypatch.setattr(compiler, "group_limit", lambda *_: limit)
    a = np.random.default_rng(0).integers(0, 9, (70, 300)).astype("float32")
    x = te.placeholder(a.shape)
    outputs = [x @ ops.transpose(x), ops.sum(x, 1), ops.transpose(x)]
    results = tensorc.build([x], outputs, OpenCL(family="gpu"))(a)
    for result, expected in zip(results, (a @ a.T, a.sum(1), a.T), strict=True):
        assert_array_equal(result, expected)


def test_a_hand_schedule_past_the_limit_of_a_kernel_is_refused(monkeypatch):
    monkeypatch.setattr(compiler, "group_limit", lambda *_: 24)
    x = te.placeholder(64)
    schedule = tensorc.Schedule(y := x + 1)
    schedule[y].bind(schedule[y].axes[0], "item.x")
    with pytest.raises(tensorc.ScheduleError, match="allows it 24"):
        tensorc.build([x], y, "opencl", schedule=schedule)


FORK = """
import os, signal, sys, numpy as np, tensorc
from tensorc import te
assert "pyopencl" not in sys.modules
x, a = te.placeholder(3), np.ones(3, "float32")

def in_child(function):
    if not os.fork():
        signal.alarm(60)
        try:
            print(function(), flush=True)
        except tensorc.DeviceError as error:
            print("spawn" in str(error), flush=True)
        os._exit(0)
    os.wait()

def build():
    return tensorc.build([x], x + 1, "opencl")

in_child(lambda: build()(a))
kernel = build()
kernel(a)
in_child(lambda: kernel(a))
in_child(build)
print(kernel(a))
"""


def test_opencl_starts_on_first_use_and_a_child_forked_after_that_is_refused():
    result = python("import warnings; warnings.filterwarnings('ignore', '.*fork')" + FORK)
    assert result.stderr == ""
    assert result.stdout.splitlines() == ["[2. 2. 2.]", "True", "True", "[2. 2. 2.]"]
