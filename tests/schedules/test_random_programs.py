"""No schedule changes what a program means, or touches memory outside its arrays."""

import random
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from targets.c import host
from tests.schedules.random_programs import check


@pytest.mark.parametrize("vector_bytes", [None, 16, 64], ids=["host", "narrow", "wide"])
@settings(max_examples=settings().max_examples // 3)
@given(seed=st.integers(0, 2**32))
def test_a_random_schedule_keeps_the_meaning(vector_bytes, seed):
    with pytest.MonkeyPatch.context() as patch:
        if vector_bytes:
            other = replace(host.machine(), isa="portable", vector_bytes=vector_bytes, registers=32)
            patch.setattr(host, "machine", lambda: other)
        check(random.Random(seed))
