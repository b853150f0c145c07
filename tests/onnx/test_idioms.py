"""Layer norm and GELU as exporters spell them, and graphs that only resemble those."""

import numpy as np
import pytest

from te.tensor import operations
from tests.onnx.test_loading import check_loaded, floats, parse

NUMBERS = {"half": 0.5, "one": 1.0, "two": 2.0, "four": 4.0, "root": 1.4142135, "tiny": 0.001}
NORM = """m = ReduceMean<axes = [-1]>(x)  d = Sub(x, m)  p = Pow(d, two)
    v = ReduceMean<axes = [1]>(p)  e = Add(v, tiny)  s = Sqrt(e)  y = Div(d, s)"""
GATE = "d = Div(x, root)  e = Erf(d)  g = Add(e, one)  "
GELU = GATE + "m = Mul(x, g)  y = Mul(m, half)"


def stage_names(body):
    constants = ", ".join(f"float {name} = {{{value}}}" for name, value in NUMBERS.items())
    body += "  r = Neg(y)"  # since the last stage takes the output's name
    model = parse(f"g (float[7, 7] x, float[7, 7] z) => (float[] r) <{constants}> {{ {body} }}", 11)
    outputs = check_loaded(model, [floats(7, 7), np.abs(floats(7, 7))])
    return {op.name for op in operations(outputs)}


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("layer_norm", NORM),
        ("gelu", GELU),
        ("gelu", GATE + "m = Mul(x, half)  y = Mul(m, g)"),
        ("gelu", GATE + "m = Mul(half, g)  y = Mul(x, m)"),
    ],
)
def test_idioms_are_declared_whole(name, body):
    assert name in stage_names(body)


@pytest.mark.parametrize(
    ("body", "old", "new"),
    [
        (NORM, "[-1]", "[0]"),
        (NORM, "[1]", "[1], keepdims = 0"),
        (NORM, "Sub(x", "Sub(z"),
        (NORM, "Pow(d", "Pow(x"),
        (NORM, "two", "four"),
        (NORM, "tiny", "z"),
        (GELU, "root", "two"),
        (GELU, "one", "two"),
        (GELU, "half", "four"),
        (GELU, "Mul(x", "Mul(z"),
    ],
)
def test_near_misses_keep_their_meaning(body, old, new):
    assert not stage_names(body.replace(old, new)) & {"layer_norm", "gelu"}
