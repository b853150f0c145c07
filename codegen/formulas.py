"""The definitions of calls, written once for every vector width and every target."""

from collections.abc import Callable, Sequence

import numpy as np

from codegen import math
from codegen.passes.operations import call, expand
from te import dtypes, functions, node
from te.dtypes import BOOL, FLOAT32, FLOAT64, INT32, UINT16, DType
from te.expr import Expr
from te.functions import if_then_else, isnan, reinterpret
from te.node import Node, Op

Formula = Callable[..., Expr]
_MENDED = "mended_"


def define(name: str, dtype: DType, parameters: Sequence[Node]) -> Node | None:
    """The body of the function `name` that returns `dtype`, or None if it is a primitive."""
    operands = [Expr(parameter) for parameter in parameters]
    source = operands[0].dtype
    family = _FLOAT if dtypes.is_float(source) else _INTEGER
    if name in _CONVERSIONS:
        result = _CONVERSIONS[name](operands[0], dtype)
    elif name.startswith(_MENDED):
        result = _mend(name.removeprefix(_MENDED), *operands)
    elif formula := family.get(name) or math.definition(name, source):
        result = formula(*operands)
        if name in math.OUT_OF_REACH:  # in a function of its own, which keeps the branch whole
            result = _primitive(_MENDED + name, result, *operands)
    else:
        return None
    return node.rewrite(result.node, expand)


def _primitive(name: str, *operands: Expr, dtype: DType | None = None) -> Expr:
    return Expr(call(name, *(x.node for x in operands), dtype=dtype))


def _mend(name: str, usual: Expr, *operands: Expr) -> Expr:
    """`usual`, but with the library's value in the rare lanes that its formula does not reach."""
    is_rare = math.OUT_OF_REACH[name](*operands)
    mended = if_then_else(is_rare, _primitive(f"library_{name}", *operands), usual)
    if usual.node.lanes == 1:
        return mended
    # A select on one condition for all lanes computes only the side that it takes.
    return if_then_else(Expr(node.make(Op.ANY, BOOL, (is_rare.node,), lanes=1)), mended, usual)


def _like(x: Expr, value: float) -> Expr:
    return functions.const(value, x.dtype)


def _bits(x: Expr) -> Expr:
    return reinterpret(x, dtypes.integer(x.dtype.itemsize, signed=True))


def _sign_bit(x: Expr) -> Expr:
    return _bits(_like(x, -0.0))


def _copysign(magnitude: Expr, sign: Expr) -> Expr:
    """`magnitude`, which is not negative, with the sign of `sign`."""
    return reinterpret(_bits(magnitude) | (_bits(sign) & _sign_bit(sign)), magnitude.dtype)


def _float_extreme(plain: str) -> Formula:
    # The plain comparison gives `b` if either is NaN. Setting all bits makes a NaN of the rest.
    def formula(a: Expr, b: Expr) -> Expr:
        ones = if_then_else(isnan(a), _like(_bits(a), -1), 0)
        return reinterpret(_bits(_primitive(plain, a, b)) | ones, a.dtype)

    return formula


def _float_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """As Python and NumPy do it, from the exact remainder."""
    rest = functions.fmod(a, b)
    crosses = (rest != 0) & ((b < 0) != (rest < 0))
    exact = (a - rest) / b
    quotient = if_then_else(crosses, exact - 1, exact)
    floor = functions.floor(quotient)
    whole = if_then_else(quotient - floor > 0.5, floor + 1, floor)
    whole = if_then_else(quotient == 0, _copysign(_like(a, 0), a / b), whole)
    remainder = if_then_else(crosses, rest + b, rest)
    return if_then_else(b == 0, a / b, whole), if_then_else(
        rest == 0, _copysign(_like(a, 0), b), remainder
    )


def _integer_divmod(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    is_signed = a.dtype.kind == "i"
    # The hardware traps on a divisor of 0, and on -1 under the lowest integer.
    traps = (b == 0) | (b == -1) if is_signed else b == 0
    divisor = if_then_else(traps, 1, b)
    quotient = _primitive("quotient", a, divisor)
    rest = a - quotient * divisor
    if is_signed:
        crosses = (rest != 0) & ((rest < 0) != (b < 0))
        quotient = if_then_else(crosses, quotient - 1, quotient)
        rest = if_then_else(crosses, rest + b, rest)
    return if_then_else(traps, a * b, quotient), rest


def _shift(op: Op) -> Formula:
    def formula(a: Expr, count: Expr) -> Expr:
        width = a.dtype.itemsize * 8
        fits = (count >= 0) & (count < width)
        shifted = _primitive(f"plain_{op}", a, if_then_else(fits, count, width - 1))
        keeps_sign = op is Op.SHR and a.dtype.kind == "i"
        return shifted if keeps_sign else if_then_else(fits, shifted, 0)

    return formula


def _truncate(x: Expr, dtype: DType) -> Expr:
    """A float that is in the range of an integer type, in that type."""
    direct = dtype if dtype.itemsize >= 4 else INT32  # no machine converts to less
    whole: Expr = _primitive("truncate", x, dtype=direct).astype(dtype)
    return whole


def _quotient(a: Expr, b: Expr) -> Expr:
    """Vectors divide only floats. With this many bits to spare, none rounds up to an integer."""
    real = FLOAT32 if a.dtype.itemsize < 4 else FLOAT64
    return _truncate(a.astype(real) / b.astype(real), a.dtype)


def _saturate(x: Expr, dtype: DType) -> Expr:
    low, high = dtypes.limits(dtype)
    # `high + 1` is a power of two, so unlike `high` it is exact as a float.
    top = float(np.nextafter(x.dtype.type(high + 1), x.dtype.type(0)))
    inside = functions.minimum(functions.maximum(if_then_else(isnan(x), 0, x), float(low)), top)
    whole = _truncate(inside, dtype)
    return whole if top >= high else if_then_else(x > top, high, whole)


_FLOAT: dict[str, Formula] = {
    Op.ABS: lambda x: reinterpret(_bits(x) & ~_sign_bit(x), x.dtype),
    Op.MAX: _float_extreme("larger"),
    Op.MIN: _float_extreme("smaller"),
    Op.FLOORDIV: lambda a, b: _float_divmod(a, b)[0],
    Op.MOD: lambda a, b: _float_divmod(a, b)[1],
}
_INTEGER: dict[str, Formula] = {
    Op.ABS: lambda x: if_then_else(x < 0, -x, x),
    Op.FLOORDIV: lambda a, b: _integer_divmod(a, b)[0],
    Op.MOD: lambda a, b: _integer_divmod(a, b)[1],
    Op.SHL: _shift(Op.SHL),
    Op.SHR: _shift(Op.SHR),
    "quotient": _quotient,
}
_CONVERSIONS: dict[str, Callable[[Expr, DType], Expr]] = {
    "saturate": _saturate,
    "widen": lambda x, _: math.widen_half(reinterpret(x, UINT16), x.dtype),
    "narrow": lambda x, dtype: reinterpret(math.narrow_half(x, dtype), dtype),
    "round_to_odd": lambda x, _: math.round_to_odd(x),
}
