"""The memory plan: what shares space, and what stays off the stack."""

import pytest

from codegen.memory import place_scratch, plan_memory
from tensorc import Schedule, te
from tests.codegen.loops import MACHINE, program
from tests.schedules.support import assert_keeps_meaning


def chain(size, length):
    """Stages that each need all of the one before."""
    tensors = [te.placeholder((size,), "int32")]
    for _ in range(length):
        tensors.append(te.compute((size,), lambda i: tensors[-1][size - 1 - i] + tensors[-1][0]))
    return tensors


def plan(a, schedule):
    optimized = program([a], schedule)
    memory = plan_memory(optimized)
    for kernel in optimized.kernels:
        place_scratch(memory, kernel, MACHINE.stack_bytes)
    return memory


@pytest.mark.parametrize("size", [1024, te.var("n")], ids=str)
def test_a_chain_needs_two_buffers_however_long_it_is(size):
    a, *_, c = chain(size, 6)
    s = Schedule(c)
    offsets = list(plan(a, s).shared.values())
    assert (len(offsets), len(set(offsets))) == (5, 2)
    assert_keeps_meaning([a], s, n=37)


def test_a_buffer_keeps_its_place_until_its_last_read():
    a, first, *_, last = chain(1024, 4)
    s = Schedule(first + last)
    assert plan(a, s).shared_bytes.value == 3 * 4096
    assert_keeps_meaning([a], s)


@pytest.mark.parametrize(("size", "scratch_bytes"), [(2**11, 0), (2**22, 2**24)])
def test_only_a_small_temporary_is_on_the_stack(size, scratch_bytes):
    a, p = chain(size, 1)
    c = te.compute((2, size), lambda i, j: p[j] + i.astype("int32"))
    s = Schedule(c)
    s[c].parallel(s[c].axes[0])
    s[p].compute_at(s[c], s[c].axes[0])
    assert plan(a, s).scratch_bytes.value == scratch_bytes
    assert_keeps_meaning([a], s)
