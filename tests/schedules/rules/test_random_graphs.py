"""The default schedule takes any declaration, on any machine. `tests/fuzz` runs the results."""

from dataclasses import replace

import numpy as np
import pytest

from schedules.rules import apply_defaults
from schedules.schedule import Schedule
from te import node
from te.signature import Signature
from tensorc import ops, te
from tensorc.generation import Programs
from tests.extent import IS_WHOLE
from tests.fuzz.backends import random_machine
from tests.fuzz.draws import Draws
from tests.fuzz.families import FAMILIES
from tests.fuzz.graphs import Graph
from tests.schedules.devices import gpu, small_gpu

SCALE = 50 if IS_WHOLE else 1
HUGE = 10**9

each_family = pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.__name__)


def order_of_sums(schedule):
    """For each reduction, its reduce loops with their lanes and levels."""
    return [
        [
            (str(loop.extent), stage.kinds.get(loop) == "vectorized", stage.subtotals.get(loop))
            for loop in stage.loop_vars
            if loop in stage.reducing
        ]
        for stage in schedule.stages
        if stage.is_reduction
    ]


@each_family
@pytest.mark.parametrize("seed", range(5 * SCALE))
def test_a_schedule_replays_from_its_json(family, seed):
    outputs = Graph.seeded(family, seed, HUGE).outputs
    schedule = apply_defaults(Schedule(outputs), random_machine(Draws(seed)))
    assert str(Schedule.from_json(schedule.to_json(), outputs)) == str(schedule)


@each_family
@pytest.mark.parametrize("seed", range(5 * SCALE))
def test_the_order_of_sums_does_not_depend_on_the_cores(family, seed):
    outputs = Graph.seeded(family, seed, 10**7).outputs
    machines = (replace(random_machine(Draws(seed)), cores=cores) for cores in (1, 2, 96))
    one, two, many = (order_of_sums(apply_defaults(Schedule(outputs), m)) for m in machines)
    assert one == two == many


@each_family
@pytest.mark.parametrize("seed", range(3 * SCALE))
def test_large_shapes_lower_for_any_machine(family, seed):
    graph, machine = Graph.seeded(family, seed, HUGE), random_machine(Draws(seed))
    schedule = apply_defaults(Schedule(graph.outputs), machine)
    source = Programs(Signature(graph.inputs, graph.outputs), schedule, machine).main()
    assert all(output.name in source.text for output in graph.outputs)


def gpu_source(inputs, outputs, machine):
    """This raises if the schedule asks for more than the device has."""
    schedule = apply_defaults(Schedule(outputs), machine)
    return Programs(Signature(inputs, outputs), schedule, machine).main()


@each_family
@pytest.mark.parametrize("seed", range(8 * SCALE))
def test_the_gpu_family_fits_small_devices_and_adds_no_float64(family, seed):
    graph = Graph.seeded(family, seed, HUGE)
    source = gpu_source(graph.inputs, graph.outputs, small_gpu(f"{family.__name__} {seed}"))
    parts = node.walk(*(stage.body for stage in Schedule(graph.outputs).stages))
    assert any(part.dtype == "float64" for part in parts) or not source.uses_float64


def many_reductions(x):
    for _ in range(8):
        x = x - ops.reshape(ops.argmax(x, 1), (-1, 1)).astype(x.dtype)
    return x


@pytest.mark.parametrize(
    ("shape", "dtype", "operator"),
    [
        (
            (2, 3, "h", "w"),
            "float32",
            lambda x: ops.conv(x, te.constant(np.ones((8, 3, 3, 3), "f"))),
        ),
        ((2, "n", 64), "float32", lambda x: ops.softmax(ops.sum(x, 2))),
        ((2, 9000, 64), "float32", lambda x: ops.softmax(ops.sum(x, 2))),
        ((512, 512), "float64", lambda x: x @ ops.relu(ops.transpose(x))),
        ((4, 4096), "float64", many_reductions),
    ],
)
def test_the_gpu_family_keeps_local_memory_small_and_fixed(shape, dtype, operator):
    x = te.placeholder([te.var(size) if isinstance(size, str) else size for size in shape], dtype)
    assert "barrier" in gpu_source([x], [operator(x)], gpu(256, 16 * 1024, cores=1)).text
