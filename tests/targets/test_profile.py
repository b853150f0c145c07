"""The profile of a built kernel."""

import json

import numpy as np
import pytest

import tensorc
from tensorc import Schedule, te


def layers(rows):
    """A product with an inlined epilogue, a sum of its rows, and the same sum again."""
    a, b = te.placeholder((rows, 96), name="a"), te.placeholder((96, 64), name="b")
    k, j = te.reduce_axis(96), te.reduce_axis(64)
    c = te.compute((rows, 64), lambda i, n: te.sum(a[i, k] * b[k, n], axis=k), name="product")
    scaled = te.compute(c.shape, lambda i, n: c[i, n] * 2, name="scaled")
    d = te.compute(c.shape, lambda i, n: scaled[i, n] + b[0, n], name="shifted")
    e = te.compute(rows, lambda i: te.sum(d[i, j], axis=j), name="total")
    f = te.compute(rows, lambda i: te.sum(c[i, j], axis=j), name="other")
    schedule = Schedule([e, f])
    schedule[scaled].compute_inline()
    return [a, b], [e, f], schedule


def arrays(rows):
    return np.ones((rows, 96), "float32"), np.ones((96, 64), "float32")


@pytest.mark.parametrize("rows", [200, te.var("rows")], ids=str)
def test_each_step_has_its_time_its_arithmetic_and_its_bytes(rows, target):
    inputs, outputs, schedule = layers(rows)
    kernel = tensorc.build(inputs, outputs, target, schedule=schedule)
    profile = kernel.profile(*arrays(200), runs=3)
    size = 200 * 64
    assert [(row.name, row.holds, row.shape, row.operations, row.bytes) for row in profile] == [
        ("compute_product", ("product",), (200, 64), 2 * 96 * size, 4 * (264 * 96 + size)),
        ("compute_shifted", ("scaled", "shifted"), (200, 64), 2 * size, 4 * (2 * size + 64)),
        ("compute_total", ("total",), (200,), size, 4 * (size + 200)),
        ("compute_total", ("other",), (200,), size, 4 * (size + 200)),
    ]
    assert sum(row.share for row in profile) == pytest.approx(1)
    for row in profile:
        assert row.gflops * row.seconds == pytest.approx(row.operations / 1e9)
        assert row.gbytes * row.seconds == pytest.approx(row.bytes / 1e9)
    assert [row["step"] for row in json.loads(profile.to_json())] == [0, 1, 2, 3]
    table = str(profile).splitlines()
    assert "GFLOP/s" in table[0]
    assert table[2].endswith("scaled, shifted")
    assert kernel(*arrays(200))[0].tolist() == [64 * 193] * 200


def test_only_the_variant_that_runs_is_listed(target):
    x = te.placeholder(te.var("n"), name="x")
    y = x + 1
    schedule = Schedule(y)
    schedule.specialize([y], schedule[y].axes[0], 4)
    kernel = tensorc.build([x], y, target, schedule=schedule)
    profiles = [kernel.profile(np.ones(n, "float32"), runs=1) for n in (0, 3, 9)]
    assert [[(row.step, row.operations) for row in p] for p in profiles] == [
        [(0, 0)],
        [(0, 3)],
        [(1, 9)],
    ]


def test_a_profile_refuses_what_a_call_refuses(target):
    keys, table = te.placeholder(2, "int32", name="keys"), te.constant(np.ones(1000, "float32"))
    kernel = tensorc.build([keys], te.compute(2, lambda i: table[keys[i]]), target)
    good = np.array([0, 0, 5, 0], "int32")[::2]
    assert kernel.profile(good, runs=1)[0].bytes == 3 * 8  # and not the whole table
    with pytest.raises(tensorc.BoundsError):
        kernel.profile(good - 1)
    with pytest.raises(tensorc.ShapeError):
        kernel.profile(good[:1])
    with pytest.raises(tensorc.ArgumentError, match="runs"):
        kernel.profile(good, runs=0)
