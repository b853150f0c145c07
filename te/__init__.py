"""What to compute: tensors declared as expressions of their indices."""

from te.declare import checked, compute, constant, elementwise, placeholder, thread_axis, var
from te.evaluator import evaluate
from te.expr import Axis, Expr, power
from te.functions import (
    abs,
    acos,
    acosh,
    all,
    any,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    ceil,
    const,
    cos,
    cosh,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    floor,
    fma,
    fmod,
    if_then_else,
    isfinite,
    isinf,
    isnan,
    log,
    log1p,
    log2,
    log10,
    maximum,
    minimum,
    round,
    rsqrt,
    sigmoid,
    sin,
    sinh,
    sqrt,
    tan,
    tanh,
    trunc,
)
from te.programs import program, scan, scatter
from te.reduction import argmax, argmin, comm_reducer, max, min, prod, reduce_axis, sum
from te.sizes import size
from te.symbolic import from_sympy
from te.tensor import Tensor

__all__ = [
    "Axis", "Expr", "Tensor", "abs", "acos", "acosh", "all", "any", "argmax", "argmin", "asin",
    "asinh", "atan", "atan2", "atanh", "ceil", "checked", "comm_reducer", "compute", "const",
    "constant", "cos", "cosh", "elementwise", "erf", "erfc", "evaluate", "exp", "exp2", "expm1",
    "floor", "fma", "fmod", "from_sympy", "if_then_else", "isfinite", "isinf", "isnan", "log",
    "log1p", "log2", "log10", "max", "maximum", "min", "minimum", "placeholder", "power", "prod",
    "program", "reduce_axis", "round", "rsqrt", "scan", "scatter", "sigmoid", "sin", "sinh", "size",
    "sqrt", "sum", "tan", "tanh", "thread_axis", "trunc", "var",
]  # fmt: skip
