"""The operator library on the evaluator."""

import numpy as np
import pytest

import te
from te import ops
from te.errors import DeclarationError, DTypeError, ShapeError
from tests.te.operator_cases import CASES


@pytest.mark.parametrize("case", CASES, ids=str)
def test_operator(case):
    case.check(te.evaluate(*case.declare(), *case.arrays))


def test_every_operator_has_cases():
    assert {case.operator for case in CASES} == set(ops.__all__)


def tensor(*shape):
    return te.placeholder(shape)


@pytest.mark.parametrize(
    ("declare", "error", "message"),
    [
        (lambda: tensor(2, 3) + tensor(2), DeclarationError, "do not broadcast"),
        (lambda: tensor(te.var()) + tensor(te.var()), DeclarationError, "one te.var"),
        (lambda: np.ones(2) + tensor(2), DTypeError, "te.constant"),
        (lambda: tensor(2, 3) @ tensor(2, 3), DeclarationError, "columns"),
        (lambda: ops.sum(tensor(2), axis=1), DeclarationError, "does not exist"),
        (lambda: ops.sum(tensor(2), axis=(0, -1)), DeclarationError, "repeat"),
        (lambda: ops.max(tensor(0)), DeclarationError, "at least one element"),
        (lambda: ops.reshape(tensor(6), (4, -1)), DeclarationError, "do not fill"),
        (lambda: ops.transpose(tensor(2, 3), [0]), DeclarationError, "every axis"),
        (lambda: ops.softmax(te.placeholder(2, "int8")), DTypeError, "needs floats"),
        (lambda: ops.conv(tensor(1, 2, 5), tensor(1, 3, 3)), DeclarationError, "needs a weight"),
        (lambda: ops.max_pool(tensor(1, 1, 2), 3), DeclarationError, "does not fit"),
        (lambda: ops.max_pool(tensor(1, 1, 4), 2, stride=0), DeclarationError, "stride"),
        (lambda: ops.max_pool(tensor(1, 1, 4), 2, padding="full"), DeclarationError, "same"),
    ],
)
def test_bad_declarations_are_explained(declare, error, message):
    with pytest.raises(error, match=message):
        declare()


def test_the_maximum_of_nothing_is_refused_at_the_call():
    x = tensor(te.var("n"))
    with pytest.raises(ShapeError, match="at least one element"):
        te.evaluate(x, ops.max(x), np.zeros(0, "float32"))


def test_the_mean_of_a_window_of_padding_alone_is_nan():
    x = tensor(1, 1, 1)
    y = ops.avg_pool(x, 1, stride=3, padding=1)
    assert np.isnan(te.evaluate(x, y, np.ones((1, 1, 1), "float32"))).all()
