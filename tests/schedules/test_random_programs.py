"""What holds of any random schedule without running it. `tests/fuzz` runs them."""

from hypothesis import given, reject, settings
from hypothesis import strategies as st

import tensorc
from tests.fuzz.draws import Draws
from tests.fuzz.programs import random_program
from tests.fuzz.steps import take_steps
from tests.schedules.devices import assert_barriers_are_uniform, gpu, lowered


@settings(max_examples=settings().max_examples // 2)
@given(seed=st.integers(0, 2**32))
def test_no_barrier_is_conditional(seed):
    random = Draws(seed)
    program = random_program(random)
    schedule = take_steps(random, tensorc.Schedule(program.outputs), bound=True)
    try:
        result = lowered(program.inputs, schedule, gpu())
    except tensorc.ScheduleError:
        reject()
    assert_barriers_are_uniform(result)
