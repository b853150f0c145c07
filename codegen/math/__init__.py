"""Math functions and 16-bit float conversions, as branch-free expressions for any vector width.

Each function is within 4 ULP, whether or not the machine fuses its multiply-adds.
"""

from collections.abc import Callable

from codegen.math import integers
from codegen.math.error_function import erf, erfc
from codegen.math.exact import emulated_fma
from codegen.math.exponentials import cosh, exp, exp2, exp_nonpositive, expm1, sigmoid, sinh, tanh
from codegen.math.halves import narrow_half, round_to_odd, widen_half
from codegen.math.logarithms import arccosh, arcsinh, arctanh, log, log1p, log2, log10
from codegen.math.powers import power
from codegen.math.remainders import fmod, is_long_division
from codegen.math.rounding import ceil, floor, rint, trunc
from codegen.math.trigonometry import arccos, arcsin, arctan, arctan2, cos, is_huge_angle, sin, tan
from te.dtypes import FLOAT32, FLOAT64, DType, is_integer
from te.expr import Expr

__all__ = ["OUT_OF_REACH", "definition", "narrow_half", "round_to_odd", "widen_half"]

Formula = Callable[..., Expr]

# The rare operands for which a formula is wrong, and the target's library must be called.
OUT_OF_REACH: dict[str, Formula] = {
    "sin": is_huge_angle,
    "cos": is_huge_angle,
    "tan": is_huge_angle,
    "fmod": is_long_division,
}


def _by_name(*formulas: Formula) -> dict[str, Formula]:
    return {formula.__name__: formula for formula in formulas}


_OF_INTEGERS = {"dot_small_bytes": integers.dot_mixed_bytes} | _by_name(
    integers.power, integers.dot_pairs, integers.dot_mixed_bytes, integers.dot_signed_bytes
)
_OF_FLOATS = {"exact_fma": emulated_fma} | _by_name(
    *(exp, exp_nonpositive, exp2, expm1, sigmoid, sinh, cosh, tanh, erf, erfc),
    *(log, log2, log10, log1p, arcsinh, arccosh, arctanh, power),
    *(sin, cos, tan, arcsin, arccos, arctan, arctan2),
    *(floor, ceil, trunc, rint, fmod),
)


def definition(name: str, dtype: DType) -> Formula | None:
    """The formula for the function that a CALL node names, or None if there is none."""
    if is_integer(dtype):
        return _OF_INTEGERS.get(name)
    return _OF_FLOATS.get(name) if dtype in (FLOAT32, FLOAT64) else None
