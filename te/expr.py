"""The scalar expressions that users write, with Python's operators and NumPy's promotion."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from te import dtypes, narrowing, node
from te.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, UINT64, DType
from te.errors import DeclarationError, DTypeError
from te.exact import operate_on_indices
from te.index import Index, Var
from te.node import Node, Op
from te.text import show, show_kind
from te.usage import unknown_name

type Value = Expr | bool | int | float | np.generic
type Size = Expr | int


def _operator(op: Op, *, swapped: bool = False) -> Callable[..., Any]:
    def method(self: Operators, *others: Any) -> Any:
        operands = (*others, self) if swapped else (self, *others)
        return self._lift(op.value, lambda *values: operate(op, *values), operands)

    return method


class Operators:
    """Python's operators, for expressions and for whole tensors."""

    __array_priority__ = 100  # makes NumPy's arrays and scalars defer to the reflected operators

    def __array__(self, *args: Any, **keywords: Any) -> Any:
        raise DTypeError(
            f"NumPy cannot use `{self}`, which has no value until a kernel runs; use the functions "
            "of te and ops, and wrap an array in te.constant to index it"
        )

    if not TYPE_CHECKING:  # where it would make any name pass

        def __getattr__(self, name):
            from te import __all__ as functions
            from te.ops import __all__ as operators

            scopes = [("te.", functions)] * isinstance(self, Expr) + [("ops.", operators)]
            owner = type(self).__name__ if name.startswith("_") else f"`{self}`"
            raise unknown_name(owner, name, (".", dir(self)), *scopes)

    def _lift(self, name: str, function: Callable[..., Expr], operands: Sequence[Any]) -> Any:
        raise NotImplementedError

    def as_element(self) -> Expr:
        """What it stands for in the formula of one element."""
        raise NotImplementedError

    __add__, __radd__ = _operator(Op.ADD), _operator(Op.ADD, swapped=True)
    __sub__, __rsub__ = _operator(Op.SUB), _operator(Op.SUB, swapped=True)
    __mul__, __rmul__ = _operator(Op.MUL), _operator(Op.MUL, swapped=True)
    __truediv__, __rtruediv__ = _operator(Op.DIV), _operator(Op.DIV, swapped=True)
    __floordiv__, __rfloordiv__ = _operator(Op.FLOORDIV), _operator(Op.FLOORDIV, swapped=True)
    __mod__, __rmod__ = _operator(Op.MOD), _operator(Op.MOD, swapped=True)
    __and__, __rand__ = _operator(Op.AND), _operator(Op.AND, swapped=True)
    __or__, __ror__ = _operator(Op.OR), _operator(Op.OR, swapped=True)
    __xor__, __rxor__ = _operator(Op.XOR), _operator(Op.XOR, swapped=True)
    __lshift__, __rlshift__ = _operator(Op.SHL), _operator(Op.SHL, swapped=True)
    __rshift__, __rrshift__ = _operator(Op.SHR), _operator(Op.SHR, swapped=True)
    __lt__, __gt__ = _operator(Op.LT), _operator(Op.LT, swapped=True)
    __le__, __ge__ = _operator(Op.LE), _operator(Op.LE, swapped=True)
    __neg__, __abs__, __invert__ = _operator(Op.NEG), _operator(Op.ABS), _operator(Op.NOT)

    def __pos__(self) -> Self:
        return self

    def __pow__(self, exponent: Any) -> Any:
        return self._lift("pow", power, (self, exponent))

    def __rpow__(self, base: Any) -> Any:
        return self._lift("pow", power, (base, self))

    def astype(self, dtype: Any) -> Any:
        """Convert. A float becomes an integer by truncating and saturating, and NaN becomes 0."""
        target = dtypes.as_dtype(dtype)
        return self._lift("astype", lambda x: Expr(narrowing.cast(x.node, target)), (self,))


class Expr(Operators):
    """One element's value.

    A weak expression is made of indices and Python numbers alone. Like a Python number, it takes
    the type of the floats that it meets.
    """

    def __init__(self, value: Node, *, weak: bool = False):
        self.node = value
        self.weak = weak or value.op is Op.INDEX

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def is_of_axes(self) -> bool:
        """Whether it varies with an axis, and so stands inside a compute."""
        return any(not var.is_size for var in self.node.vars)

    def _lift(self, name: str, function: Callable[..., Expr], operands: Sequence[Any]) -> Any:
        if any(isinstance(x, Operators) and not isinstance(x, Expr) for x in operands):
            if not self.is_of_axes:
                return NotImplemented  # a size with a tensor gives a tensor
            operands = [x if type(x) is int else as_expr(x) for x in operands]
        return function(*operands)

    __eq__, __ne__ = _operator(Op.EQ), _operator(Op.NE)

    def __hash__(self) -> int:
        return hash(self.node)

    def __bool__(self) -> bool:
        if self.node.value is not None:
            return bool(self.node.value)
        raise DTypeError(
            f"`{self}` is not known until the kernel runs, so Python cannot branch on it; use "
            "te.if_then_else(condition, a, b), te.maximum or te.minimum, and & | ~ for and, or, not"
        )

    def __index__(self) -> int:
        if self.node.op is Op.INDEX and self.node.value is not None:
            return int(self.node.value)
        raise DTypeError(
            f"`{self}` is not known until the kernel runs, so it cannot be used as a Python "
            "number; use te's functions (te.exp, te.sum, ...), and te.constant to index an array"
        )

    def __round__(self, digits: int | None = None) -> NoReturn:
        raise DTypeError(f"Python cannot round `{self}`; use te.round")

    def __iter__(self) -> NoReturn:
        raise DTypeError(
            f"`{self}` is one value, which Python cannot loop over; to reduce it along "
            "k = te.reduce_axis(extent), use te.sum(..., axis=k) or its kin"
        )

    def __repr__(self) -> str:
        return show(self.node)


class SizeExpr(Expr):
    """An integer expression of run-time sizes. Two are equal when they are written alike."""

    def __eq__(self, other: object) -> Any:
        return _SizeTest.of(Op.EQ, self, other)

    def __ne__(self, other: object) -> Any:
        return _SizeTest.of(Op.NE, self, other)

    __hash__ = Expr.__hash__

    def __array__(self, *args: Any, **keywords: Any) -> Any:
        return np.fromiter([self], object).reshape(())  # so that np.prod(x.shape) works


class _SizeTest(Expr):
    """`n == m`: a run-time condition that also lets Python compare shapes."""

    answer: bool

    @classmethod
    def of(cls, op: Op, size: SizeExpr, other: Any) -> Any:
        if not isinstance(other, SizeExpr | int):
            return operate(op, size, other) if isinstance(other, Expr) else NotImplemented
        test = cls(operate(op, size, other).node)
        test.answer = (as_index(size) is as_index(other)) == (op is Op.EQ)
        return test

    def __bool__(self) -> bool:
        return self.answer


class Axis(Expr):
    """A loop variable: an axis of a compute, a reduce axis, or a loop of a schedule."""

    def __init__(self, var: Var):
        super().__init__(node.index(var.index))
        self.var = var

    @property
    def name(self) -> str:
        return self.var.name

    @property
    def extent(self) -> Size:
        return as_size(self.var.extent)

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Axis) and other.var is self.var:
            return Expr(node.TRUE)
        return super().__eq__(other)

    def __hash__(self) -> int:
        return hash(self.var)

    def __repr__(self) -> str:
        return self.name


def from_index(value: Index) -> Expr:
    return (SizeExpr if value.terms and value.is_size else Expr)(node.index(value))


def as_size(value: Index) -> Size:
    return value.const if value.value is not None else from_index(value)


def as_index(value: Any) -> Index | None:
    """`value` in the index algebra, if it is an integer or an index expression."""
    if isinstance(value, Expr):
        return value.node.attr if value.node.op is Op.INDEX else None
    is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
    return Index.of(int(value)) if is_integer else None


def as_expr(value: Any) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        return Expr(node.const(value, dtypes.as_dtype(value.dtype)))
    if isinstance(value, bool):
        return Expr(node.const(value, BOOL))
    if isinstance(value, int):
        fits = -(2**63) <= value < 2**63
        return Expr(node.index(value)) if fits else Expr(_literal(value, UINT64), weak=True)
    if isinstance(value, float):
        return Expr(node.const(value, FLOAT64), weak=True)
    if isinstance(value, Operators):
        return value.as_element()
    hint = "use a number, or an element such as x[i]"
    if isinstance(value, np.ndarray | list):
        hint = "wrap it in te.constant, and index that"
    raise DTypeError(f"expected one element's value, but got {show_kind(value)}; {hint}")


def as_condition(value: Any) -> Node:
    """Whether `value` is nonzero."""
    return node.cast(as_expr(value).node, BOOL)


def promote(name: str, operands: Sequence[Any]) -> list[Node]:
    """The operands, converted to the types in which NumPy's function `name` takes them."""
    values = [x if type(x) is int else as_expr(x) for x in operands]
    strong = [x.dtype for x in values if isinstance(x, Expr) and not x.weak]
    # NumPy has no rules of its own for bfloat16, so it follows float16's. The two meet in float32.
    bfloat16 = next(filter(dtypes.is_bfloat16, strong), None)
    stand_in = FLOAT32 if FLOAT16 in strong else FLOAT16

    def kind(x: Expr | int) -> Any:
        if isinstance(x, int):
            return int if strong else INT64
        if x.weak and any(map(dtypes.is_float, strong)):
            return float if dtypes.is_float(x.dtype) else int
        return stand_in if dtypes.is_bfloat16(x.dtype) else x.dtype

    try:
        types = getattr(np, name).resolve_dtypes((*map(kind, values), None))[:-1]
    except TypeError:
        given = " and ".join(str(as_expr(x).dtype) for x in values)
        raise DTypeError(f"{name} is not defined on {given}; convert with .astype") from None
    types = [bfloat16 if bfloat16 is not None and t == FLOAT16 else t for t in types]
    return [
        _literal(x, t) if isinstance(x, int) else narrowing.cast(x.node, t)
        for x, t in zip(values, types, strict=True)
    ]


def operate(op: Op, *operands: Any) -> Expr:
    indices = [index for x in operands if (index := as_index(x)) is not None]
    if len(indices) == len(operands) and (exact := operate_on_indices(op, indices)) is not None:
        return from_index(exact) if isinstance(exact, Index) else Expr(exact)
    if op in node.COMPARISONS:
        return Expr(_compare(op, operands))
    args = promote(op.value, operands)
    if dtypes.is_half(args[0].dtype) and any(
        isinstance(x, Expr) and x.weak and x.node.vars for x in operands
    ):
        # A size or an index is too large for 16 bits long before a mean over it is.
        wide = (x if all_weak([x]) else as_expr(x).astype(FLOAT32) for x in operands)
        return Expr(node.cast(operate(op, *wide).node, args[0].dtype))
    if args[0].dtype == BOOL:
        if op is Op.ABS:
            return Expr(args[0])
        op = {Op.ADD: Op.OR, Op.MAX: Op.OR, Op.MUL: Op.AND, Op.MIN: Op.AND}.get(op, op)
    return Expr(node.apply(op, *args), weak=all_weak(operands))


def all_weak(operands: Sequence[Any]) -> bool:
    return all(type(x) is int or as_expr(x).weak for x in operands)


def call(name: str, *operands: Any, like: str | None = None) -> Expr:
    """The math function `name`, typed as NumPy's function of that name or the one it is `like`."""
    args = promote(like or name, operands)
    return Expr(node.make(Op.CALL, args[0].dtype, args, name), weak=all_weak(operands))


def power(base: Value, exponent: Value) -> Expr:
    """`base ** exponent`. A negative power of an integer is truncated, as `1 / base**n` is."""
    x, y = promote("power", (base, exponent))
    value = Expr(x, weak=all_weak((base, exponent)))
    shortcuts = _POWERS | (_FLOAT_POWERS if dtypes.is_float(x.dtype) else {})
    if y.value is not None and float(y.value) in shortcuts:
        return shortcuts[float(y.value)](value)
    return call("power", base, exponent)


_POWERS: dict[float, Callable[[Expr], Expr]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    4: lambda x: (x * x) * (x * x),
}
# NumPy's `**` takes these shortcuts too, and they differ from pow at -0 and -inf.
_FLOAT_POWERS: dict[float, Callable[[Expr], Expr]] = {
    -1: lambda x: 1 / x,
    0.5: lambda x: call("sqrt", x),
}


def _literal(value: int, dtype: DType) -> Node:
    low, high = dtypes.limits(dtype)
    if not low <= value <= high:
        raise DeclarationError(f"the integer {value} does not fit {dtype}; convert with .astype")
    return node.const(float(value) if dtypes.is_float(dtype) else value, dtype)


def _compare(op: Op, operands: Sequence[Any]) -> Node:
    """Compare by value, even where neither integer type holds the other operand."""
    for position, x in enumerate(operands):
        other = operands[1 - position]
        if type(x) is int and isinstance(other, Expr) and dtypes.is_integer(other.dtype):
            low, high = dtypes.limits(other.dtype)
            if not low <= x <= high:
                values = [np.sign(x), 0] if position == 0 else [0, np.sign(x)]
                return node.const(getattr(np, op)(*values), BOOL)
    a, b = promote(op.value, operands)
    if a.dtype == b.dtype:
        return narrowing.compare(op, a, b)
    signed = a if a.dtype == INT64 else b
    if_negative = getattr(np, op)(*((-1, 0) if signed is a else (0, -1)))
    return node.select(
        node.apply(Op.LT, signed, node.const(0, INT64)),
        node.const(if_negative, BOOL),
        node.apply(op, node.cast(a, UINT64), node.cast(b, UINT64)),
    )
