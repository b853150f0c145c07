"""Math functions and 16-bit float conversions, as branch-free expressions for any vector width.

Each function is within 4 ULP, whether or not the machine fuses its multiply-adds.
"""

from __future__ import annotations

from collections.abc import Callable

from codegen.math.error_function import erf
from codegen.math.exponentials import cosh, exp, exp2, exp_nonpositive, expm1, sigmoid, sinh, tanh
from codegen.math.halves import narrow_half, round_to_odd, widen_half
from codegen.math.integers import power
from codegen.math.logarithms import log, log1p, log2, log10
from codegen.math.rounding import ceil, floor, rint, trunc
from te.dtypes import FLOAT32, FLOAT64, DType, is_integer
from te.expr import Expr

__all__ = ["definition", "narrow_half", "round_to_odd", "widen_half"]

_IN_BOTH_PRECISIONS = (
    *(exp, exp_nonpositive, exp2, expm1, sigmoid, sinh, cosh, tanh),
    *(log, log2, log10, log1p),
    *(floor, ceil, trunc, rint),
)
_FLOAT_FORMULAS = {FLOAT32: (*_IN_BOTH_PRECISIONS, erf), FLOAT64: _IN_BOTH_PRECISIONS}


def definition(name: str, dtype: DType) -> Callable[..., Expr] | None:
    """The formula for the function that a CALL node names, or None if there is none."""
    formulas = (power,) if is_integer(dtype) else _FLOAT_FORMULAS.get(dtype, ())
    return next((formula for formula in formulas if formula.__name__ == name), None)
