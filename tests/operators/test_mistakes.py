"""Every operator, with one argument of a good call replaced by a typical mistake."""

import re

import numpy as np
import pytest

import tensorc
from te.usage import signature_of
from tensorc import ops, te
from tests.operators.table import all_cases

CASES = {name: [] for name in ops.__all__}
for case in all_cases():
    for name in () if case.fails else case.operators:
        CASES[name].append(case)

AXES = ("axis", "axes", "batch_axis")
# Integers that may be negative, and integers that may be floats.
SIGNED = {
    "seed", "k", "offset", "pad_width", "paddings", "pre_nms", "top_k", "sampling_ratio", "begin",
    "end", "strides",
}  # fmt: skip
NUMBERS = {
    "start", "stop", "step", "fill_value", "constant_values", "on_value", "off_value", "mask_value",
}  # fmt: skip


def good_call(name, monkeypatch):
    """All the arguments of the operator, in its case with the longest text."""
    operator, calls = getattr(ops, name), []

    def record(*arguments, **keywords):
        calls.append(signature_of(operator).bind(*arguments, **keywords))
        return operator(*arguments, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(ops, name, record)
        max(CASES[name], key=lambda case: len(case.text)).declare()
    calls[0].apply_defaults()
    return calls[0]


def mistakes(parameter, value):
    """Values for a parameter, and whether each must be refused. The others may make sense."""
    what, kinds = parameter.name, parameter.annotation.split(" | ")
    yield "bogus", what != "name"
    yield {}, what != "name"
    yield None, not ({"None", "Axes", "Any"} & {*kinds} or what == "name")
    yield from ((other, False) for other in (-7, 0, 1.5, [], [1.5, -7], np.ones((2, 2), "float32")))
    if isinstance(value, te.Tensor):
        yield np.ones((2,) * max(value.ndim, 1), "float32"), kinds in (["Tensor"], ["Operand"])
        for shape in ((), value.shape[1:], (*value.shape, 2), (0,) * value.ndim):
            yield te.placeholder(shape, value.dtype), False
        for dtype in ("bool", "int32", "float32"):
            yield te.placeholder(value.shape, dtype), False
    else:
        yield te.placeholder((2, 3)), kinds[0] in ("int", "bool", "str")
    if what in AXES and kinds != ["Tensor"]:
        yield from ((axis, True) for axis in (40, -40, 0.5, True))
    elif type(value) is int and not {"float", "Operand"} & {*kinds} and what not in NUMBERS:
        yield value + 0.5, True
        yield -7, what not in SIGNED and not what.endswith("_mask") and kinds != ["bool"]


@pytest.mark.parametrize("name", ops.__all__)
def test_mistakes_are_refused_by_name(name, monkeypatch):
    call, faults = good_call(name, monkeypatch), []
    for what, value in list(call.arguments.items()):
        parameter = call.signature.parameters[what]
        is_rest = parameter.kind is parameter.VAR_POSITIONAL
        for mistake, is_wrong in mistakes(parameter, value[0] if is_rest else value):
            call.arguments[what] = (mistake, *value[1:]) if is_rest else mistake
            try:
                getattr(ops, name)(*call.args, **call.kwargs)
                fault = is_wrong and "accepted"
            except Exception as error:
                is_ours = isinstance(error, tensorc.Error) and re.match(rf"{name}\b", str(error))
                fault = not is_ours and repr(error)
            if fault:
                faults.append(f"{name}({what}={mistake!r}): {fault}")
        call.arguments[what] = value
    assert not faults, "\n".join(faults)


def test_numpy_numbers_as_options_keep_the_type():
    x = te.placeholder((1, 2, 4, 4))
    assert ops.thresholded_relu(x, np.float64(1)).op.body.dtype == x.dtype
    assert ops.max_pool(x, np.array([2, 2]), stride=np.int64(2)).shape == (1, 2, 2, 2)
    assert ops.sum(x, np.array([0, 1]), keepdims=np.True_).shape == (1, 1, 4, 4)
