"""The index algebra: exact integer expressions of loop variables and run-time sizes.

An `Index` is a constant plus integer multiples of atoms. An atom is a variable, or a floor
division, modulus, minimum, maximum or product of indices. Indices simplify as they are built and
are interned, so `is` compares them, and each knows a lowest and a highest value.
A divisor must be positive wherever it is evaluated.
"""

import itertools
import math
import operator
from collections.abc import Callable, Collection, Iterable, Mapping
from enum import IntEnum
from functools import lru_cache, reduce
from typing import Any

from te.interning import Table
from te.limits import MAX_SIZE as MAX_SIZE

NO_VARS: frozenset[Var] = frozenset()

# Loop nests do the same arithmetic over and over. This also keeps recent indices interned.
remember = lru_cache(maxsize=8192)


class Kind(IntEnum):
    VAR = 0
    PRODUCT = 1
    DIV = 2
    MOD = 3
    MIN = 4
    MAX = 5


class Atom:
    """A part of an index that cannot be written as a sum."""

    __slots__ = ("__weakref__", "args", "depth", "hi", "key", "kind", "lo", "vars", "weight")
    kind: Kind
    args: tuple[Index, ...]
    lo: int
    hi: int
    vars: frozenset[Var]
    depth: int
    weight: int
    key: tuple[Any, ...]  # orders terms by structure, so generated code is reproducible

    @property
    def index(self) -> Index:
        return Index.of(self.lo) if self.lo == self.hi else _intern(((self, 1),), 0)


class Var(Atom):
    """A variable in `range(start, stop)`, or a run-time size if no `stop` is given."""

    __slots__ = ("_index", "is_size", "name", "start", "stop")
    _serials = itertools.count()

    def __init__(self, name: str, stop: Index | int | None = None, start: Index | int = 0):
        self.name, self.is_size = name, stop is None
        self.start, self.stop = Index.of(start), Index.of(MAX_SIZE if stop is None else stop)
        self.kind, self.args, self.vars = Kind.VAR, (), frozenset((self,))
        self.depth = self.weight = 0
        self.lo = self.start.lo
        self.hi = max(self.lo, self.stop.hi - 1)
        self.key = (Kind.VAR, next(self._serials))
        self._index: Index | None = None

    @property
    def extent(self) -> Index:
        return self.stop - self.start

    @property
    def index(self) -> Index:
        if self._index is None:
            # The variable of an empty loop stays a variable: no value of it is ever read.
            self._index = self.start if self.extent is ONE else _intern(((self, 1),), 0)
        return self._index

    def __repr__(self) -> str:
        return self.name


Terms = tuple[tuple[Atom, int], ...]


class Index:
    """`const + sum(coefficient * atom for atom, coefficient in terms)`, within `lo..hi`."""

    __slots__ = ("__weakref__", "const", "depth", "hi", "key", "lo", "terms", "vars", "weight")
    terms: Terms
    const: int
    lo: int
    hi: int
    vars: frozenset[Var]
    depth: int  # of the atoms inside each other, apart from variables
    weight: int  # how many of those there are when it is written out
    key: tuple[Any, ...]

    @staticmethod
    def of(value: Index | int) -> Index:
        return value if isinstance(value, Index) else _intern((), value)

    @property
    def value(self) -> int | None:
        """The integer that this index is, if it is a constant."""
        return None if self.terms else self.const

    @property
    def is_size(self) -> bool:
        """Whether this is known once the run-time sizes are."""
        return all(var.is_size for var in self.vars)

    @remember
    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return _intern(self.terms, self.const + other)
        return _sum(self.terms + other.terms, self.const + other.const)

    @remember
    def __mul__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            terms = tuple((atom, scale * other) for atom, scale in self.terms) if other else ()
            return _intern(terms, self.const * other)
        products = [(_product(a, b), p * q) for a, p in self.terms for b, q in other.terms]
        scaled = (self * other.const).terms + (other * self.const).terms
        return _sum((*products, *scaled), self.const * other.const)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Index:
        return self * -1

    @remember
    def __sub__(self, other: Index | int) -> Index:
        return self + -other

    def __rsub__(self, other: int) -> Index:
        return -self + other

    def __floordiv__(self, divisor: Index | int) -> Index:
        return _divide(self, Index.of(divisor))[0]

    def __mod__(self, divisor: Index | int) -> Index:
        return _divide(self, Index.of(divisor))[1]

    def ceildiv(self, divisor: Index | int) -> Index:
        return (self + divisor - 1) // divisor

    @remember
    def atoms(self) -> Collection[Atom]:
        """Every atom at any depth, once, inner ones first."""
        found: dict[Atom, None] = {}
        for atom, _ in self.terms:
            for arg in atom.args:
                found.update(dict.fromkeys(arg.atoms()))
            found[atom] = None
        return found.keys()

    @remember
    def slope(self, atom: Atom) -> Index | None:
        """`s` such that this is `s * atom + rest`, or None if it is not linear in `atom`."""
        slope = ZERO
        for term, scale in self.terms:
            factors = _factors(term)
            others = [factor for factor in factors if factor is not atom]
            nested = any(atom in arg.atoms() for other in others for arg in other.args)
            if nested or len(factors) - len(others) > 1:
                return None
            if len(others) < len(factors):
                slope += product(other.index for other in others) * scale
        return slope

    def moves_only_with(self, var: Var) -> bool:
        """Whether it is a nonzero multiple of `var`, plus a size."""
        slope = self.slope(var)
        return slope is not None and bool(slope.value) and (self - var.index * slope).is_size

    def map(self, replace: Callable[[Atom], Index]) -> Index:
        """This index with each of its own atoms replaced."""
        terms, const = [], self.const
        for atom, scale in self.terms:
            part = replace(atom)
            terms += [(inner, times * scale) for inner, times in part.terms]
            const += part.const * scale
        return _sum(terms, const)

    def substitute(self, values: Mapping[Var, Index]) -> Index:
        if self.vars.isdisjoint(values):
            return self

        def replace(atom: Atom) -> Index:
            if isinstance(atom, Var):
                return values.get(atom) or atom.index
            if atom.vars.isdisjoint(values):
                return atom.index
            return rebuild(atom.kind, [arg.substitute(values) for arg in atom.args])

        return self.map(replace)

    def evaluate(self, values: Mapping[Var, Any]) -> Any:
        """The value for the given integers or integer arrays."""
        total: Any = self.const
        for atom, scale in self.terms:
            if isinstance(atom, Var):
                value = values[atom]
            else:
                value = reduce(_EVALUATE[atom.kind], (arg.evaluate(values) for arg in atom.args))
            total = total + scale * value
        return total

    def format(self, show: Callable[[Atom], str]) -> str:
        """Infix text. `show` gives an atom's text, which must bind as tightly as a product."""
        parts = []
        for atom, scale in sorted(self.terms, key=lambda term: (term[1] < 0, -abs(term[1]))):
            text = show(atom) if abs(scale) == 1 else f"{show(atom)} * {abs(scale)}"
            parts.append(f"{'-' if scale < 0 else '+'} {text}")
        if self.const or not parts:
            constant = f"{'-' if self.const < 0 else '+'} {abs(self.const)}"
            leads = self.const > 0 and all(scale < 0 for _, scale in self.terms)
            parts.insert(0 if leads else len(parts), constant)
        text = " ".join(parts)
        return text[2:] if text[0] == "+" else f"-{text[2:]}"

    def __repr__(self) -> str:
        return self.format(_show)


def minimum(a: Index | int, b: Index | int) -> Index:
    return _extreme(Kind.MIN, Index.of(a), Index.of(b))


def maximum(a: Index | int, b: Index | int) -> Index:
    return _extreme(Kind.MAX, Index.of(a), Index.of(b))


def extreme(kind: Kind, indices: Iterable[Index]) -> Index:
    """The minimum or maximum of many, nested evenly. A chain would be too deep to print."""
    level = list(dict.fromkeys(indices))
    while level[1:]:
        level = [rebuild(kind, level[n : n + 2]) for n in range(0, len(level), 2)]
    return level[0]


def product(factors: Iterable[Index]) -> Index:
    return reduce(operator.mul, factors, ONE)


def rebuild(kind: Kind, args: Iterable[Index]) -> Index:
    """The simplified index for an atom of `kind` with new arguments."""
    return reduce(_BUILD[kind], args)


def row_major(position: Iterable[Index], shape: Iterable[Index]) -> Index:
    """The offset of `position` in a dense array."""
    offset = ZERO
    for index, extent in zip(position, shape, strict=True):
        offset = offset * extent + index  # Horner's form lets `x // n * n + x % n` collapse
    return offset


def unravel(offset: Index, shape: Iterable[Index]) -> list[Index]:
    """The inverse of `row_major`."""
    position = []
    extents = list(shape)
    for extent in reversed(extents[1:]):
        offset, index = _divide(offset, extent)
        position.append(index)
    return [offset, *reversed(position)] if extents else []


_INDICES = Table[tuple[Terms, int], Index]()
_ATOMS = Table[tuple[Kind, tuple[Index, ...]], Atom]()


def _intern(terms: Terms, const: int) -> Index:
    index = _INDICES.get((terms, const))
    if index is None:
        index = Index()
        index.terms, index.const, index.vars = terms, const, NO_VARS
        index.depth = index.weight = 0
        index.lo = index.hi = const
        for atom, scale in terms:
            index.lo += scale * (atom.lo if scale > 0 else atom.hi)
            index.hi += scale * (atom.hi if scale > 0 else atom.lo)
            index.vars |= atom.vars
            if atom.args:
                index.depth, index.weight = max(index.depth, atom.depth), index.weight + atom.weight
        index.key = (tuple((atom.key, scale) for atom, scale in terms), const)
        index = _INDICES.add((terms, const), index)
    return index


def _atom(kind: Kind, args: tuple[Index, ...], lo: int, hi: int) -> Atom:
    atom = _ATOMS.get((kind, args))
    if atom is None:
        atom = Atom()
        atom.kind, atom.args, atom.lo, atom.hi = kind, args, lo, hi
        atom.vars = frozenset().union(*(arg.vars for arg in args))
        atom.depth = 1 + max(arg.depth for arg in args)
        atom.weight = len(args) - 1 + sum(arg.weight for arg in args)
        atom.key = (kind, *(arg.key for arg in args))
        atom = _ATOMS.add((kind, args), atom)
    return atom


def _sum(terms: Iterable[tuple[Atom, int]], const: int) -> Index:
    scales: dict[Atom, int] = {}
    for atom, scale in terms:
        scales[atom] = scales.get(atom, 0) + scale
    for atom, scale in scales.items() if len(scales) > 1 else ():
        if scale and atom.kind in (Kind.MOD, Kind.PRODUCT) and (change := _rejoined(atom, scales)):
            return _sum((*scales.items(), *change[0]), const + change[1])
    kept = sorted((term for term in scales.items() if term[1]), key=lambda term: term[0].key)
    return _intern(tuple(kept), const)


def _rejoined(atom: Atom, scales: Mapping[Atom, int]) -> tuple[Terms, int] | None:
    """What to add to a sum to turn `(x % d + x // d * d) * m` in it into `x * m`, if it can."""
    factors = _factors(atom)
    remainder = next((factor for factor in factors if factor.kind is Kind.MOD), None)
    if remainder is None:
        return None
    factors.remove(remainder)
    if not all(factor.index.is_size for factor in factors):
        return None
    (dividend, divisor), times = remainder.args, product(x.index for x in factors) * scales[atom]
    rounded = dividend // divisor * divisor * times
    divisions = [x for x in rounded.terms if any(f.kind is Kind.DIV for f in _factors(x[0]))]
    if not divisions or any(scales.get(term) != scale for term, scale in divisions):
        return None
    whole = dividend * times
    terms = (*whole.terms, *(-rounded).terms, (atom, -scales[atom]))
    return terms, whole.const - rounded.const


def _factors(atom: Atom) -> list[Atom]:
    return [arg.terms[0][0] for arg in atom.args] if atom.kind is Kind.PRODUCT else [atom]


def _product(a: Atom, b: Atom) -> Atom:
    factors = sorted(_factors(a) + _factors(b), key=lambda atom: atom.key)
    lo = hi = 1
    for factor in factors:
        corners = (lo * factor.lo, lo * factor.hi, hi * factor.lo, hi * factor.hi)
        lo, hi = min(corners), max(corners)
    return _atom(Kind.PRODUCT, tuple(_intern(((f, 1),), 0) for f in factors), lo, hi)


@remember
def _divide(dividend: Index, divisor: Index) -> tuple[Index, Index]:
    """The floor quotient and the remainder."""
    if divisor.hi <= 0:  # only in an empty loop
        return ZERO, ZERO
    if divisor.terms:
        return _divide_by_size(dividend, divisor)
    d = divisor.const
    whole = _intern(
        tuple((a, s // d) for a, s in dividend.terms if s % d == 0), dividend.const // d
    )
    rest = dividend - whole * d
    if rest.lo // d == rest.hi // d:
        return whole + rest.lo // d, rest - rest.lo // d * d
    for common in sorted({math.gcd(scale, d) for _, scale in rest.terms} - {1}, reverse=True):
        # (4 * x + y) // 8 is x // 2 when y is in 0..3.
        coarse, fine = _divide(rest, Index.of(common))
        if not any(atom.kind is Kind.MOD and atom not in rest.atoms() for atom, _ in fine.terms):
            quotient, remainder = _divide(coarse, Index.of(d // common))
            return whole + quotient, remainder * common + fine
    quotient = _atom(Kind.DIV, (rest, divisor), rest.lo // d, rest.hi // d).index
    remainder = _atom(Kind.MOD, (rest, divisor), 0, d - 1).index
    if len(rest.terms) == 1 and rest.terms[0][1] == 1:
        inner = rest.terms[0][0]
        if inner.kind is Kind.DIV and (first := inner.args[1].value):
            quotient = (inner.args[0] + rest.const * first) // (first * d)
    return whole + quotient, remainder


def _divide_by_size(dividend: Index, divisor: Index) -> tuple[Index, Index]:
    # The multiple of the divisor inside the dividend shows in the terms of the divisor's last atom.
    leading, unit = divisor.terms[-1]
    needed = _factors(leading)
    whole = ZERO
    for atom, scale in dividend.terms:
        factors = _factors(atom)
        if scale % unit == 0 and all(factors.count(f) >= needed.count(f) for f in needed):
            for factor in needed:
                factors.remove(factor)
            whole += product(factor.index for factor in factors) * (scale // unit)
    rest = dividend - whole * divisor
    if len(rest.terms) > len(dividend.terms):
        whole, rest = ZERO, dividend
    limits = {atom: atom.stop - 1 for atom in rest.vars if not atom.is_size}
    rising = all(scale > 0 and isinstance(atom, Var) for atom, scale in rest.terms)
    below = rest.hi < max(divisor.lo, 1) or (rising and (divisor - rest.substitute(limits)).lo > 0)
    if rest.lo >= 0 and below:
        return whole, rest
    args = (rest, divisor)
    quotient = _atom(Kind.DIV, args, min(rest.lo, 0), max(rest.hi, 0))
    remainder = _atom(Kind.MOD, args, 0, divisor.hi - 1)
    return whole + quotient.index, remainder.index


@remember
def _extreme(kind: Kind, a: Index, b: Index) -> Index:
    pick = min if kind is Kind.MIN else max
    for low, high in ((a, b), (b, a)):
        if low.hi <= high.lo or (high - low).lo >= 0:
            return low if kind is Kind.MIN else high
    args = (a, b) if a.key < b.key else (b, a)
    return _atom(kind, args, pick(a.lo, b.lo), pick(a.hi, b.hi)).index


def _show(atom: Atom) -> str:
    if isinstance(atom, Var):
        return atom.name
    if atom.kind in (Kind.MIN, Kind.MAX):
        return f"{atom.kind.name.lower()}({atom.args[0]}, {atom.args[1]})"
    symbol = {Kind.PRODUCT: " * ", Kind.DIV: " // ", Kind.MOD: " % "}[atom.kind]
    text = symbol.join(f"({arg})" if " " in arg else arg for arg in map(str, atom.args))
    return text if atom.kind is Kind.PRODUCT else f"({text})"


ZERO, ONE = Index.of(0), Index.of(1)

_BUILD: dict[Kind, Callable[[Index, Index], Index]] = {
    Kind.PRODUCT: operator.mul,
    Kind.DIV: operator.floordiv,
    Kind.MOD: operator.mod,
    Kind.MIN: minimum,
    Kind.MAX: maximum,
}
# Written with arithmetic alone, so that Python's integers and NumPy's arrays both work.
_EVALUATE: dict[Kind, Callable[[Any, Any], Any]] = {
    Kind.PRODUCT: operator.mul,
    Kind.DIV: lambda a, b: a // (b + (b == 0)),
    Kind.MOD: lambda a, b: a % (b + (b == 0)),
    Kind.MIN: lambda a, b: a + (b - a) * (b < a),
    Kind.MAX: lambda a, b: a + (b - a) * (b > a),
}
