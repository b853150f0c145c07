"""The layers before a concat write straight into it."""

import numpy as np
import pytest

import tensorc
from tensorc import ops, te

random = np.random.default_rng(0)


def layer(x, filters, kernel=1):
    weights = random.standard_normal((filters, x.shape[1], kernel, kernel), "float32") / 4
    return ops.relu(ops.conv(x, te.constant(weights), padding="same"))


@pytest.mark.parametrize("batch", [2, te.var("n")], ids=["fixed", "sizes"])
def test_pieces_are_computed_in_place_even_when_they_are_read_again(batch, target):
    x = te.placeholder((batch, 8, 6, 7))
    first = layer(x, 5)
    inner = ops.concat([first, x, layer(first, 1)], axis=1)
    outer = ops.concat([layer(inner, 9, 3), inner, first], axis=1)
    outputs = [layer(outer, 6), ops.concat([layer(x, 3), first], axis=1)]
    schedule = tensorc.default_schedule(outputs, target)
    assert all(schedule[y].is_assembled for y in (inner, outer, outputs[1]))
    a = random.standard_normal((2, 8, 6, 7), "float32")
    results = tensorc.build([x], outputs, target)(a)
    for result, expected in zip(results, te.evaluate([x], outputs, a), strict=True):
        np.testing.assert_allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b, i: te.if_then_else(i < 3, a[i], b[i - 3] * 2),
        lambda a, b, i: te.if_then_else(i < 3, a[2 - i], b[i - 3]),
        lambda a, b, i: te.if_then_else(i < 2, a[i], b[te.maximum(i - 3, 0)]),
    ],
)
def test_only_a_concat_can_be_assembled(formula):
    a, b = te.placeholder((3,)), te.placeholder((4,))
    y = te.compute((7,), lambda i: formula(a, b, i))
    with pytest.raises(tensorc.ScheduleError, match="end to end"):
        tensorc.Schedule(y)[y].assemble()
