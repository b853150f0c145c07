"""Formulas that users bring as SymPy expressions."""

import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

from te import functions
from te.errors import DeclarationError
from te.expr import Expr, as_expr

_SAME_NAME = (
    *("exp", "log", "erf", "erfc", "floor", "sin", "cos", "tan", "asin", "acos", "atan", "atan2"),
    *("sinh", "cosh", "tanh", "asinh", "acosh", "atanh", "expm1", "log1p", "log2", "log10"),
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(functions, name) for name in _SAME_NAME},
    "Add": lambda *terms: reduce(operator.add, terms),
    "Max": lambda *values: reduce(functions.maximum, values),
    "Min": lambda *values: reduce(functions.minimum, values),
    "Abs": functions.abs,
    "ceiling": functions.ceil,
    "sign": lambda x: functions.if_then_else(x > 0, 1, functions.if_then_else(x < 0, -1, x)),
    "Mod": operator.mod,
    "And": functions.all,
    "Or": functions.any,
    "Not": operator.invert,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "BooleanTrue": lambda: True,
    "BooleanFalse": lambda: False,
}


def from_sympy(formula: Any, values: Mapping[Any, Any]) -> Expr:
    """A SymPy `formula` as an element's value. `values` maps its symbols, or their names."""
    named = {str(symbol): value for symbol, value in values.items()}
    if missing := sorted({str(symbol) for symbol in formula.free_symbols} - set(named)):
        raise DeclarationError(f"the formula {formula} has no value for {', '.join(missing)}")
    return as_expr(_convert(formula, named))


def as_function(formula: Any, arity: int) -> Callable[..., Expr]:
    """A function of the formula's symbols in alphabetical order, or of a Lambda's variables."""
    is_lambda = type(formula).__name__ == "Lambda"
    symbols = list(formula.variables) if is_lambda else sorted(formula.free_symbols, key=str)
    if len(symbols) != arity:
        raise DeclarationError(f"the formula {formula} takes {symbols}, but got {arity} operands")
    body = formula.expr if is_lambda else formula
    return lambda *values: from_sympy(body, dict(zip(symbols, values, strict=True)))


def _convert(formula: Any, values: Mapping[str, Any]) -> Any:
    kind = type(formula).__name__
    if formula.is_Symbol:
        return values[str(formula)]
    if getattr(formula, "is_number", False):
        if formula.is_extended_real is False:
            raise DeclarationError(f"the formula holds {formula}, which is not a real number")
        return int(formula) if formula.is_Integer else float(formula)
    if kind == "Piecewise":
        result: Any = float("nan")
        for value, condition in (pair.args for pair in reversed(formula.args)):
            chosen, test = _convert(value, values), _convert(condition, values)
            result = chosen if test is True else functions.if_then_else(test, chosen, result)
        return result
    if kind == "Mul":
        return _product(formula.args, values)
    if kind == "Pow":
        return _product([formula], values)
    if kind not in _FUNCTIONS:
        raise DeclarationError(f"SymPy's {kind} is not supported, in {formula}")
    return _FUNCTIONS[kind](*(_convert(arg, values) for arg in formula.args))


def _product(factors: Any, values: Mapping[str, Any]) -> Any:
    """SymPy writes `a / b` as `a * b**-1`; dividing rounds once, and works on integers."""
    above: list[Any] = []
    below: list[Any] = []
    for factor in factors:
        if not factor.is_Pow or factor.is_number:
            above.append(_convert(factor, values))
            continue
        inverted = factor.exp.is_number and factor.exp.is_negative
        base = _convert(factor.base, values)
        exponent = _convert(-factor.exp if inverted else factor.exp, values)
        roots = {1: lambda x: x, 0.5: functions.sqrt}
        is_root = isinstance(exponent, int | float) and exponent in roots
        (below if inverted else above).append(roots[exponent](base) if is_root else base**exponent)
    numerator = reduce(operator.mul, above) if above else 1
    return numerator / reduce(operator.mul, below) if below else numerator
