"""Equal layers share their code, and layers that differ in any way do not."""

import re

import numpy as np
import pytest

import tensorc
from codegen import c_file, file_printer
from tensorc import Schedule, te

N = te.var("n")
VALUES = np.arange(40, dtype="int32").reshape(5, 8)


def functions(kernel):
    return len(re.findall(r"^(?:TC_KERNEL )?void compute_", kernel.source, re.MULTILINE))


def layer(x, weights, name="layer"):
    w, rows = te.constant(weights, name=f"{name}_weights"), x.shape[0]
    return te.compute(x.shape, lambda i, j: x[rows - 1 - i, j] * w[j] + x[0, 0], name=name)


def stack(rows, depth):
    """The input and the output of `depth` equal layers, and what they give for VALUES."""
    x = y = te.placeholder((rows, 8), "int32", name="x")
    expected = VALUES
    for number in range(depth):
        weights = np.arange(number, number + 8, dtype="int32")
        y = layer(y, weights, f"layer{number}")
        expected = expected[::-1] * weights + expected[0, 0]
    return x, y, expected


@pytest.mark.parametrize("rows", [5, N], ids=str)
def test_equal_layers_are_optimized_and_printed_once(rows, target, monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORC_CACHE_DIR", str(tmp_path))
    optimized, optimize = [], file_printer.optimize_kernel
    monkeypatch.setattr(
        file_printer, "optimize_kernel", lambda *given: optimized.append(1) or optimize(*given)
    )
    x, y, expected = stack(rows, 5)
    kernel = tensorc.build([x], y, target, schedule=Schedule(y))
    assert functions(kernel) == len(optimized) == 1
    np.testing.assert_array_equal(kernel(VALUES), expected)
    np.testing.assert_array_equal(kernel(VALUES * 0), expected * 0)


def test_layers_that_nearly_match_stay_apart(target):
    m = te.var("m")
    a, b = te.placeholder(N, "int32", name="a"), te.placeholder(m, "int32", name="b")
    c, d = te.placeholder(N, "int32", name="c"), te.placeholder(N, "uint32", name="d")
    outputs = [
        te.compute(N, lambda i: a[i] * c[i] - a[i]),
        te.compute(N, lambda i: c[i] * a[i] - c[i]),  # the one that is like the first
        te.compute(N, lambda i: a[i] * c[i] - c[i]),
        te.compute(N, lambda i: a[i] * a[i] - a[i]),
        te.compute(N, lambda i: a[i] * c[i] - a[N - 1 - i]),
        te.compute(N, lambda i: a[i] // 2),
        te.compute(N, lambda i: a[i] // 3),
        te.compute(N, lambda i: d[i] // 3),
        te.compute(m, lambda i: b[i] // 3),
    ]
    kernel = tensorc.build([a, b, c, d], outputs, target, schedule=Schedule(outputs))
    assert functions(kernel) == len(outputs) - 1
    p, q, r = VALUES[0] - 4, VALUES[1:].ravel(), VALUES[2] * 3
    s = p.astype("uint32")
    products = [p * r - p, r * p - r, p * r - r, p * p - p, p * r - p[::-1]]
    expected = [*products, p // 2, p // 3, s // 3, q // 3]
    for result, value in zip(kernel(p, q, r, s), expected, strict=True):
        np.testing.assert_array_equal(result, value)


def test_each_layer_reports_its_own_bad_index(target):
    keys = te.placeholder(1, "int32", name="keys")
    first, second = (te.placeholder(4, "int32", name=name) for name in ("first", "second"))
    inner = te.compute(1, lambda i: first[keys[i]])
    y = te.compute(1, lambda i: second[inner[i]])
    kernel = tensorc.build([keys, first, second], y, target, schedule=Schedule(y))
    table = np.array([1, 9, 0, 0], "int32")
    for key, name in ((7, "first"), (1, "second")):
        with pytest.raises(tensorc.BoundsError, match=name):
            kernel(np.array([key], "int32"), table, table)


def test_a_program_in_several_units_gives_the_same_results(monkeypatch, tmp_path):
    monkeypatch.setenv("TENSORC_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CC", "cc -Wall -Wextra -Werror")
    monkeypatch.setattr(c_file, "_UNIT_CHARACTERS", 1)
    x, y, expected = stack(5, 2)
    picked = te.compute(5, lambda i: y[i, x[0, i]])
    z = te.compute(5, lambda i: picked[4 - i] + 1)
    kernel = tensorc.build([x], z, schedule=Schedule(z))
    assert len(list(tmp_path.rglob("*.o"))) == 3
    np.testing.assert_array_equal(kernel(VALUES), expected.diagonal()[::-1] + 1)
