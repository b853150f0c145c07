"""Reasoning about the values that an index can take. Every answer is safe; some are not tight."""

from collections.abc import Collection, Sequence

from te.index import ZERO, Atom, Index, Kind, Var, maximum, minimum, product, rebuild, remember

_MAX_ELIMINATIONS = 12  # a minimum or maximum doubles the work, so the search must stop somewhere


def proves(goal: Index, facts: Sequence[Index] = (), *, depth: int = 2) -> bool:
    """Whether `goal >= 0` is certain, given that each of `facts` is `>= 0`."""
    if goal in facts or _eliminate(goal, tuple(facts), _MAX_ELIMINATIONS):
        return True
    if depth == 0:
        return False
    useful = [(fact, scale) for fact in facts if (scale := _cancelling_scale(goal, fact))]
    return any(
        proves(goal - fact * scale, facts, depth=remaining)
        for remaining in range(depth)
        for fact, scale in useful
    )


def simplify(index: Index, facts: Sequence[Index] = ()) -> Index:
    """`index` without the minima and maxima that `facts` decide."""

    def replace(atom: Atom) -> Index:
        if isinstance(atom, Var) or not (facts or any(not var.is_size for var in atom.vars)):
            return atom.index  # a size must stay written one way, or its copies no longer cancel
        args = [simplify(arg, facts) for arg in atom.args]
        if atom.kind in (Kind.MIN, Kind.MAX):
            for low, high in (args, args[::-1]):
                if proves(high - low, facts, depth=1):
                    return low if atom.kind is Kind.MIN else high
        return rebuild(atom.kind, args)

    decidable = any(atom.kind in (Kind.MIN, Kind.MAX) for atom in index.atoms())
    return index.map(replace) if decidable else index


def span(index: Index, free: Collection[Var]) -> tuple[Index, Index]:
    """`(base, width)` such that `index` stays in `base..base + width` while `free` vary.

    The base holds none of the free variables, and the width holds only run-time sizes.
    """
    base, width = Index.of(index.const), ZERO
    for atom, scale in index.terms:
        low, reach = (atom.index, ZERO) if atom.vars.isdisjoint(free) else _span(atom, free)
        base += (low if scale > 0 else low + reach) * scale
        width += reach * abs(scale)
    return base, width


def solve(fact: Index, var: Var) -> tuple[Index | None, Index | None]:
    """`fact >= 0` as `(start, None)` or `(None, stop)` of `var`; both None if it is not linear."""
    slope = fact.slope(var)
    if slope is None or not slope.value:
        return None, None
    rest = fact - var.index * slope
    if slope.const > 0:
        return (-rest).ceildiv(slope), None
    return None, rest // -slope + 1


def _span(atom: Atom, free: Collection[Var]) -> tuple[Index, Index]:
    if isinstance(atom, Var):
        if atom.extent.is_size and atom.start.vars.isdisjoint(free):
            return atom.start, atom.extent - 1
        return Index.of(atom.lo), Index.of(atom.hi - atom.lo)
    (low, width), *others = (span(arg, free) for arg in atom.args)
    divisor = atom.args[1]
    if atom.kind is Kind.MOD and divisor.is_size:
        return ZERO, divisor - 1
    if atom.kind is Kind.DIV and divisor.is_size:
        exact = (low + width) // divisor - low // divisor
        return low // divisor, exact if exact.is_size else width.ceildiv(divisor)
    if atom.kind in (Kind.MIN, Kind.MAX):
        extreme = minimum if atom.kind is Kind.MIN else maximum
        return extreme(low, others[0][0]), maximum(width, others[0][1])
    if atom.kind is Kind.PRODUCT:
        varying = [arg for arg in atom.args if not (arg.is_size and arg.lo >= 0)]
        if len(varying) == 1:
            scale = product(arg for arg in atom.args if arg is not varying[0])
            low, width = span(varying[0], free)
            return low * scale, width * scale
    return Index.of(atom.lo), Index.of(atom.hi - atom.lo)


def _cancelling_scale(goal: Index, fact: Index) -> int:
    """A positive multiple of `fact` whose subtraction removes a term of `goal`, or 0."""
    scales = dict(goal.terms)
    for atom, scale in reversed(fact.terms):
        if scales.get(atom, 0) * scale > 0 and scales[atom] % scale == 0:
            return scales[atom] // scale
    return 0


@remember
def _eliminate(goal: Index, facts: Sequence[Index], budget: int) -> bool:
    """Prove `goal >= 0` by replacing one atom after another with its least favourable bound."""
    if goal.lo >= 0 or goal.hi < 0 or budget == 0:
        return goal.lo >= 0
    # Outer atoms before the ones inside them, and inner loops before the ones that bound them.
    atoms = [atom for atom in goal.atoms() if atom.kind is not Kind.PRODUCT]
    loops = sorted((var for var in goal.vars if not var.is_size), key=lambda var: var.key)
    compound = [atom for atom in atoms if not isinstance(atom, Var)]
    of_sizes = [atom for atom in compound if atom.index.is_size]
    for atom in reversed([*of_sizes, *loops, *(a for a in compound if a not in of_sizes)]):
        slope = goal.slope(atom)
        if slope is None or slope.lo < 0 < slope.hi:
            continue
        rest, rising = goal - atom.index * slope, slope.lo >= 0
        if atom.kind in (Kind.MIN, Kind.MAX):
            needs = all if rising == (atom.kind is Kind.MIN) else any
            return needs(
                _eliminate(case, facts, budget - 1) or any((case - fact).lo >= 0 for fact in facts)
                for case in (rest + slope * arg for arg in atom.args)
            )
        if isinstance(atom, Var):
            weaker = rest + slope * (atom.start if rising else atom.stop - 1)
        elif atom.kind is Kind.MOD:
            weaker = rest if rising else rest + slope * (atom.args[1] - 1)
        else:  # multiply through by the divisor; the goal is whole, so above -1 is enough
            dividend, divisor = atom.args
            least = dividend - divisor + 1 if rising else dividend
            weaker = rest * divisor + slope * least + divisor - 1
        return _eliminate(weaker, facts, budget - 1)
    return False
