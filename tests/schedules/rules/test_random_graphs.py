"""The default schedule takes any declaration, on any machine, and keeps its meaning."""

import os
from dataclasses import replace

import pytest

import tensorc
from schedules.rules import apply_defaults
from schedules.schedule import Schedule
from targets.c import host
from te.signature import Signature
from tensorc.generation import Programs
from tests.schedules.rules.random_graphs import FAMILIES, Graph, random_machine

SCALE = 50 if os.environ.get("TENSORC_TEST_ALL") == "1" else 1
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
    outputs = Graph(family, seed, HUGE).outputs
    schedule = apply_defaults(Schedule(outputs), random_machine(seed))
    assert str(Schedule.from_json(schedule.to_json(), outputs)) == str(schedule)


@each_family
@pytest.mark.parametrize("seed", range(5 * SCALE))
def test_the_order_of_sums_does_not_depend_on_the_cores(family, seed):
    outputs = Graph(family, seed, 10**7).outputs
    machines = (replace(random_machine(seed), cores=cores) for cores in (1, 2, 96))
    one, two, many = (order_of_sums(apply_defaults(Schedule(outputs), m)) for m in machines)
    assert one == two == many


@each_family
@pytest.mark.parametrize("seed", range(3 * SCALE))
def test_large_shapes_lower_for_any_machine(family, seed):
    graph, machine = Graph(family, seed, HUGE), random_machine(seed)
    schedule = apply_defaults(Schedule(graph.outputs), machine)
    source = Programs(Signature(graph.inputs, graph.outputs), schedule, machine).main()
    assert all(output.name in source.text for output in graph.outputs)


@each_family
@pytest.mark.parametrize("seed", range(3 * SCALE))
def test_kernels_agree_with_the_evaluator(family, seed, monkeypatch):
    if seed % 2:  # any width of vector runs anywhere in portable code
        machine = replace(random_machine(seed), isa="portable")
        monkeypatch.setattr(host, "machine", lambda: machine)
    graph = Graph(family, seed)
    graph.check(tensorc.build(graph.inputs, graph.outputs))
