"""What a case compiles: a declaration, the calls to try, and what they must give."""

import contextlib

import numpy as np

import tensorc
from te import dtypes, node
from te.node import Op
from te.tensor import Compute, Program, operations
from tensorc import te
from tests.schedules.support import fenced

# As a share of the largest value on the way to a result.
TOLERANCES = {"float64": 1e-10, "float32": 1e-4, "float16": 1e-2, "bfloat16": 8e-2}
_EXACT_FUNCTIONS = {"floor", "ceil", "trunc", "rint", "sqrt", "fmod"}


class RefusedError(Exception):
    """tensorc turned the case down, as it may, or no oracle can judge it."""


class Subject:
    """Its results are exactly the evaluator's, and an `oracle`'s too if there is one."""

    def __init__(self, inputs, outputs, calls, oracle=None):
        self.inputs, self.outputs, self.calls, self.oracle = inputs, outputs, calls, oracle

    def __str__(self):
        shapes = "; ".join(", ".join(str(x.shape) for x in call) for call in self.calls)
        formulas = tensorc.Schedule(self.outputs)
        return f"{self.inputs} -> {self.outputs}\ncalled with {shapes}\n\n{formulas}"

    def check(self, kernel):
        for arguments in self.calls:
            try:
                expected, allowance = self.evaluate(arguments)
            except tensorc.BoundsError:
                with contextlib.suppress(tensorc.BoundsError):  # no output may need that element
                    kernel(*map(fenced, arguments))
            except tensorc.ShapeError as refusal:
                with contextlib.suppress(tensorc.ShapeError):
                    kernel(*map(fenced, arguments))
                    raise AssertionError(f"only the evaluator says that {refusal}") from None
            else:
                results = _call_fenced(kernel, arguments, expected)
                self.compare(results, expected, allowance)

    def evaluate(self, arguments):
        """The results, and how far a rounded one may be from them."""
        expected = te.evaluate(self.inputs, self.outputs, *arguments)
        if self.oracle:
            self.compare(expected, self.oracle(*arguments), 0)
        return expected, 0

    def compare(self, results, expected, allowance):
        for output, actual, wanted in zip(self.outputs, results, expected, strict=True):
            assert (actual.shape, actual.dtype) == (wanted.shape, wanted.dtype), output.name
            if actual.dtype.name not in TOLERANCES:
                np.testing.assert_array_equal(actual, wanted, output.name)
                continue
            actual, wanted = actual.astype("float64"), wanted.astype("float64")
            allowed = allowance if allowance and is_rounded(output) else 0
            np.testing.assert_allclose(actual, wanted, 0, allowed, err_msg=output.name)


def _call_fenced(kernel, arguments, expected):
    """Call with a fence before each array, and then with one after it. The bits must agree."""
    runs = []
    for at_end in (False, True):
        results = [fenced(_unlike(x), at_end) for x in expected]
        kernel(*(fenced(x, at_end) for x in arguments), out=results)
        runs.append(results)
    for first, second in zip(*runs, strict=True):
        assert first.tobytes() == second.tobytes(), f"two runs differ: {first} and {second}"
    return results


def _unlike(array):
    """What an output holds before a call, so that any element that is left unwritten is wrong."""
    if array.dtype.name not in TOLERANCES:
        return ~array
    return np.where(array.astype("float64") > 0, -777, 777).astype(array.dtype)


def is_rounded(tensor):
    """Whether kernels may round it differently: it depends on a float sum or a math function."""
    for op in operations([tensor]):
        for part in node.walk(op.body) if isinstance(op, Compute | Program) else ():
            if dtypes.is_float(part.dtype) and _may_differ(part, op):
                return True
    return False


def _may_differ(part, op):
    if part.op is Op.REDUCE:
        return any(x.op in (Op.ADD, Op.MUL) for x in node.walk(*part.attr.reducer.merged))
    if part.op is Op.CALL:
        return part.attr not in _EXACT_FUNCTIONS
    return part.op is Op.FMA or (part.op in (Op.ADD, Op.MUL) and isinstance(op, Program))
