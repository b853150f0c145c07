"""No schedule changes what a program means, or touches memory outside its arrays."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import tensorc
from targets.c import host
from tests.schedules.devices import assert_barriers_are_uniform, gpu, lowered
from tests.schedules.random_programs import check, random_program, random_schedule


@pytest.mark.parametrize("vector_bytes", [None, 16, 64], ids=["host", "narrow", "wide"])
@settings(max_examples=settings().max_examples // 3)
@given(seed=st.integers(0, 2**32))
def test_a_random_schedule_keeps_the_meaning(vector_bytes, seed):
    with pytest.MonkeyPatch.context() as patch:
        if vector_bytes:
            other = replace(host.machine(), isa="portable", vector_bytes=vector_bytes, registers=32)
            patch.setattr(host, "machine", lambda: other)
        check(random.Random(seed))


@pytest.mark.parametrize("family", [None, "cpu", "gpu"], ids=["c", "opencl-cpu", "opencl-gpu"])
@settings(max_examples=settings().max_examples // 12)
@given(seed=st.integers(0, 2**32))
def test_a_random_schedule_with_bindings_keeps_the_meaning(family, seed):
    try:
        check(random.Random(seed), tensorc.OpenCL(family=family) if family else "c", bound=True)
    except tensorc.ScheduleError:
        assert family  # only a device has limits
        reject()


@settings(max_examples=settings().max_examples // 2)
@given(seed=st.integers(0, 2**32))
def test_no_barrier_is_conditional(seed):
    draw = random.Random(seed)
    program = random_program(draw)
    try:
        result = lowered(program.inputs, random_schedule(draw, program, bound=True), gpu())
    except tensorc.ScheduleError:
        reject()
    assert_barriers_are_uniform(result)
