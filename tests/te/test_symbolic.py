"""SymPy formulas against SymPy's own numerical evaluation."""

import numpy as np
import pytest
import sympy
from sympy.abc import x, y

import te
from te.errors import DeclarationError

XS, YS = np.array([-1.5, 0, 0.25, 2]), np.array([0.5, 3, 0.25, 1.75])


@pytest.mark.parametrize(
    "formula",
    [
        x - y / 3,
        x**3 / y**2 + 1 / sympy.sqrt(y),
        2**x * y**x,
        sympy.diff(x * (1 + sympy.erf(x / sympy.sqrt(2))) * y, x),
        sympy.Max(x, y, 1) * sympy.sign(x) + sympy.Mod(x, y),
        sympy.Piecewise((x, (x > 0) & (y < 1)), (sympy.pi, sympy.Eq(x, 0)), (-y, True)),
        sympy.atan2(x, y) + sympy.ceiling(x) * sympy.log(y),
    ],
    ids=str,
)
def test_formula(formula):
    inputs = [te.placeholder(4, "float64") for _ in "xy"]
    actual = te.evaluate(inputs, te.elementwise(formula, *inputs), XS, YS)
    expected = [float(formula.subs({x: a, y: b})) for a, b in zip(XS, YS, strict=True)]
    np.testing.assert_allclose(actual, expected, rtol=1e-12)


def test_numbers_do_not_widen_float32():
    assert te.elementwise(sympy.pi * x / 3 + sympy.sqrt(2), te.placeholder(4)).dtype == "float32"


def test_a_lambda_orders_its_operands():
    assert te.evaluate([], te.elementwise(sympy.Lambda((y, x), y - x), 5.0, 3.0)) == 2


@pytest.mark.parametrize(
    ("formula", "message"),
    [(sympy.gamma(x), "not supported"), (sympy.I * x, "not a real"), (x + y, "no value for y")],
)
def test_bad_formulas(formula, message):
    with pytest.raises(DeclarationError, match=message):
        te.from_sympy(formula, {x: te.placeholder(())[()]})
