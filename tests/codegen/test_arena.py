"""The arena: blocks that are alive together never overlap, and little of it is wasted."""

import random
from itertools import combinations

import pytest

from codegen import ir
from codegen.arena import pack
from codegen.lowering import lower
from codegen.memory import plan_memory
from schedules.rules import apply_defaults
from te.index import Index, Var
from te.node import Op
from te.signature import Signature
from tensorc import Schedule, te
from tensorc.generation import Programs
from tests.codegen.loops import MACHINE
from tests.tensorc.networks import resnet, transformer


def waste(offsets, total, sizes, lifetimes, point):
    """The arena over the most that is alive at once. It must hold the blocks apart."""
    starts, sizes = ([x.evaluate(point) for x in indices] for indices in (offsets, sizes))
    most = 1
    for step in range(max(life.stop for life in lifetimes)):
        alive = [(a, a + n) for a, n, life in zip(starts, sizes, lifetimes) if step in life]  # noqa: B905
        assert all(a[1] <= b[0] or b[1] <= a[0] for a, b in combinations(alive, 2))
        assert all(0 <= start <= stop <= total.evaluate(point) for start, stop in alive)
        most = max(most, sum(stop - start for start, stop in alive))
    return total.evaluate(point) / most


def random_lifetimes(pick):
    return [range(step, step + pick.choice((2, 2, 2, 3, 5, 12))) for step in range(60)]


@pytest.mark.parametrize("seed", range(30))
def test_random_blocks_waste_under_a_quarter(seed):
    pick = random.Random(seed)
    lifetimes = random_lifetimes(pick)
    sizes = [Index.of(pick.randint(0, 1 << pick.randint(6, 10))) for _ in lifetimes]
    assert waste(*pack(sizes, lifetimes), sizes, lifetimes, {}) <= 1.25


@pytest.mark.parametrize("seed", range(5))
def test_blocks_stay_apart_at_any_run_time_size(seed):
    pick, m, n = random.Random(seed), Var("m"), Var("n")
    forms = [Index.of(100), m.index, n.index, m.index * n.index, n.index.ceildiv(7), n.index % 5]
    lifetimes = random_lifetimes(pick)
    sizes = [pick.choice(forms) * pick.randint(1, 4) for _ in lifetimes]
    layout = pack(sizes, lifetimes)
    for values in ((0, 0), (1, 500), (500, 1), (3, 4), (64, 64)):
        assert waste(*layout, sizes, lifetimes, dict(zip((m, n), values, strict=True))) <= 2.5


def test_many_sizes_that_cannot_be_compared_give_a_formula_that_can_be_printed():
    n = te.var("n").node.attr
    sizes = [n * k + (600 - k) ** 2 for k in range(1, 600)]
    _, total = pack(sizes, [range(k, k + 1) for k in range(len(sizes))])
    assert total.evaluate(dict.fromkeys(n.vars, 700)) == max(
        700 * k + (600 - k) ** 2 for k in range(1, 600)
    )
    assert str(total).count("max") == len(sizes) - 1


@pytest.mark.parametrize(
    ("declare", "points"),
    [
        (lambda: resnet((2, 2, 2, 2), width=16), [()]),
        (lambda: transformer(2), [()]),
        (lambda: transformer(2, te.var("b"), te.var("n")), [(1, 16), (1, 128), (8, 50), (2, 512)]),
    ],
    ids=["resnet", "transformer", "run-time sizes"],
)
def test_networks_waste_under_a_quarter(declare, points):
    inputs, output = declare()
    signature, schedule = Signature(inputs, output), apply_defaults(Schedule(output), MACHINE)
    programs = Programs(signature, schedule, MACHINE)
    read = [*inputs, *programs.constants, *programs.folded]
    program = lower(schedule, programs.late, read, [output], signature.sizes, MACHINE)
    plan = plan_memory(program)
    used = [{x.attr for x in ir.nodes(k.body) if x.op is Op.LOAD} for k in program.kernels]
    steps = [[n for n, buffers in enumerate(used) if buffer in buffers] for buffer in plan.shared]
    blocks = [buffer.bytes for buffer in plan.shared], [range(x[0], x[-1] + 1) for x in steps]
    for values in points:
        point = dict(zip(signature.sizes, values, strict=True))
        assert waste(plan.shared.values(), plan.shared_bytes, *blocks, point) <= 1.25
