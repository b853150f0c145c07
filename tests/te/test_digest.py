"""The digest follows whatever generated code depends on, and nothing else."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import te
from te import ops
from te.digest import digest
from te.signature import Signature


def digest_of(
    *, rows=None, dtype="float32", name="x", weight=1, scale=0.0, start=0, stride=1,
    reducer=te.sum, function=te.exp, position=0, swap=False,
):  # fmt: skip
    x = te.placeholder((rows or te.var("n"), 8), dtype, name)
    other = te.placeholder(x.shape, dtype, name)
    w, k = te.constant(np.full(8, weight, "float32")), te.reduce_axis((start, 4))
    y = te.compute(x.shape[0], lambda i: reducer(function(x[i, k * stride]) * w[k] * scale, k))
    outputs = [y, ops.softmax(other)]
    return digest(Signature([other, x] if swap else [x, other], outputs[position:]))


@pytest.mark.parametrize(
    "change",
    [
        {"rows": 3},
        {"dtype": "bfloat16"},
        {"name": "y"},
        {"scale": -0.0},
        {"start": 1},
        {"stride": 2},
        {"reducer": te.max},
        {"reducer": te.comm_reducer(lambda a, b: a + b, 1, "sum")},
        {"function": te.log},
        {"position": 1},
        {"swap": True},
    ],
)
def test_changes_with_the_declaration(change):
    assert digest_of(**change) != digest_of()


def test_ignores_the_values_of_constants():
    assert digest_of(weight=2) == digest_of()


def test_is_the_same_in_another_process():
    script = "from tests.te.test_digest import digest_of; print(digest_of())"
    output = subprocess.check_output(
        [sys.executable, "-c", script],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "PYTHONHASHSEED": "1"},
        text=True,
    )
    assert output.strip() == digest_of()
