"""Finding sizes from shapes, and refusing bad calls."""

import numpy as np
import pytest

import te
from te.errors import ArgumentError, DeclarationError, DTypeError, ShapeError
from te.signature import Signature


def test_sizes_are_solved_in_any_order():
    n, m = te.var("n"), te.var("m")
    a, b = te.placeholder(n + m, name="a"), te.placeholder(2 * n + 1, name="b")
    signature = Signature([a, b], a)
    assert {v.name: x for v, x in signature.solve([np.empty(10), np.empty(7)]).items()} == {
        "n": 3,
        "m": 7,
    }
    for shapes in ([(10,), (8,)], [(2,), (7,)], [(10,), ()], [(10, 1), (7,)]):
        with pytest.raises(ShapeError, match="must have shape"):
            signature.solve([np.empty(shape) for shape in shapes])


def test_bad_declarations():
    x = te.placeholder(2, name="x")
    for inputs, outputs, message in [
        ([], x + 1, "not among the inputs"),
        ([x, x], x, "listed twice"),
        ([x + 1], x, "not a placeholder"),
        ([x], [], "at least one output"),
        ([x], te.compute(te.var("n"), lambda i: i), "'n' cannot be found"),
    ]:
        with pytest.raises(DeclarationError, match=message):
            Signature(inputs, outputs)


@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        ([], ArgumentError, "expected the inputs"),
        ([[1.0, 2.0]], ArgumentError, "np.asarray"),
        ([np.zeros(2)], DTypeError, "must be float32"),
        ([np.zeros(0, "float32")], ShapeError, "is negative"),
    ],
)
def test_bad_calls(values, error, message):
    n = te.var("n")
    x = te.placeholder(n)
    with pytest.raises(error, match=message):
        te.evaluate(x, te.compute(n - 1, lambda i: x[i + 1] - x[i]), *values)
