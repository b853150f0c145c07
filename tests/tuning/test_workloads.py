"""Cutting kernels out of programs, and declaring them again."""

import json
from random import Random

import numpy as np
import pytest

import tensorc
from te.signature import Signature
from tensorc import ops, te
from tensorc.tuning.applying import with_choices
from tensorc.tuning.forms import Declared, Form, whole_form
from tensorc.tuning.pasting import as_python
from tensorc.tuning.spaces import RandomKnobs, Space, random_schedule
from tensorc.tuning.workloads import Alone
from tests.extent import long
from tests.operators.table import all_cases
from tests.tuning.support import arrays_for, layers, matmul, tasks_of

CASES = [case for case in all_cases() if not case.fails]
SLICES = [pytest.param(CASES[::97], id="some"), pytest.param(CASES, id="all", marks=long)]


def keys(inputs, outputs, **options):
    return [task.key for task in tasks_of(inputs, outputs, **options)]


def test_names_do_not_count():
    a, b = matmul()[0]
    assert keys(*matmul(names="xyz")) == keys(*matmul()) == keys([b, a], ops.matmul(a, b))


def test_all_else_counts():
    (a, b), c = matmul()
    halves = [te.placeholder(x.shape, "float16") for x in (a, b)]
    turned = te.placeholder((56, 40))
    programs = [
        ([a, b], c),
        matmul(m=25),
        ([a, b], ops.relu(c)),
        ([a], a @ te.constant(np.ones((40, 56), np.float32))),
        ([a, turned], a @ turned.T),
        (halves, ops.matmul(*halves)),
        ([a, b], c @ te.constant(np.ones((56, 8), np.float32))),  # its layout is free
    ]
    assert len({keys(*program)[0] for program in programs}) == len(programs)


def test_equal_layers_are_one_task_in_any_network():
    assert [task.count for task in tasks_of(*layers(4))] == [1, 3, 1]
    assert keys(*layers(4)) == keys(*layers(2))


def test_only_convolutions_depend_on_whether_winograd_is_allowed():
    pairs = zip(keys(*layers(2)), keys(*layers(2), winograd=False), strict=True)
    assert [a == b for a, b in pairs] == [False, False, True]


@pytest.mark.parametrize("cases", SLICES)
def test_a_form_means_what_its_declaration_does(cases):
    for case in cases:
        inputs, outputs = case.declare()
        signature = Signature(inputs, outputs)
        form, writer = whole_form(signature)
        twin = Declared(Form(*json.loads(json.dumps(form))))
        for thing, row in writer.numbers.items():
            if form.rows[row][0] == "constant":
                twin.things[row].op.array = thing.op.array
        sizes = signature.solve(case.arrays)
        rulers = [np.empty(sizes[size], np.uint8) for size in writer.sizes]
        found = te.evaluate(twin.signature.inputs, twin.outputs, *rulers, *case.arrays)
        for ours, theirs in zip(found, te.evaluate(inputs, outputs, *case.arrays), strict=True):
            assert ours.tobytes() == theirs.tobytes(), case.text


def attention():
    q, k, v = (te.placeholder((2, 48, 16)) for _ in range(3))
    return [q, k, v], ops.softmax(q @ ops.transpose(k, (0, 2, 1))) @ v


@pytest.mark.parametrize("cases", SLICES)
def test_a_kernel_has_the_same_knobs_alone_as_in_its_place(cases):
    machine, random = tensorc.machine("x86-64-avx2"), Random(0)
    for _, outputs in (layers(), attention(), *(case.declare() for case in cases)):
        choices = {}
        for kernel in with_choices(outputs, machine, True, {}).kernels:
            if kernel.cut:
                alone = Alone(kernel.cut.workload)
                space = Space(lambda knobs, alone=alone: alone.by_the_rules(machine, knobs))
                choices[kernel.key] = (space.point(RandomKnobs(random)) or space.default).values
        tuned = with_choices(outputs, machine, True, choices)
        assert not tuned.stale, outputs
        assert {kernel.key for kernel in tuned.kernels if kernel.cut} == choices.keys()


def test_a_random_schedule_is_right():
    inputs, output = layers(2)
    schedule = random_schedule(output, tensorc.machine(), Random(3))
    assert schedule.to_json() != tensorc.default_schedule(output).to_json()
    found = tensorc.build(inputs, output, schedule=schedule)(*arrays_for(inputs))
    np.testing.assert_allclose(found, te.evaluate(inputs, output, *arrays_for(inputs)), atol=1e-5)


@pytest.mark.parametrize("cases", SLICES)
def test_the_python_of_a_schedule_makes_the_same_steps(cases):
    a, b = te.placeholder((te.var("m"), 2 * te.var("k"))), te.placeholder((te.var("k"), 9))
    programs = [layers(2), attention(), matmul(names=("s", "</pre>\n'", "for"))]
    programs += [([a], a @ a.T), ([a, b], b.T @ b), *(case.declare() for case in cases)]
    for seed, (inputs, outputs) in enumerate(programs):
        schedule, pasted = random_schedule(outputs, tensorc.machine(), Random(seed)), {}
        exec(as_python(schedule, inputs), pasted)
        assert str(pasted["schedule"](inputs, outputs)) == str(schedule)
