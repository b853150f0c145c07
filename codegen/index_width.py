"""How many bits the arithmetic on indices needs."""

from collections.abc import Iterable

from codegen import ir
from codegen.ir import For, Kernel
from te.index import Index


def fits_32_bits(kernels: Iterable[Kernel], others: Iterable[Index]) -> bool:
    """Whether every index, and every partial sum on the way to it, is a 32-bit integer."""
    indices = list(others)
    for kernel in kernels:
        indices += [part.attr for part in ir.nodes(kernel.body) if isinstance(part.attr, Index)]
        loops = (s for s in ir.statements(kernel.body) if isinstance(s, For))
        indices += [bound for loop in loops for bound in (loop.start, loop.stop)]
    indices += [arg for index in indices for atom in index.atoms() for arg in atom.args]
    return all(magnitude(index) < 2**31 for index in indices)


def magnitude(index: Index) -> int:
    """More than the size of any sum of its terms."""
    terms = (abs(scale) * max(-atom.lo, atom.hi, 1) for atom, scale in index.terms)
    return abs(index.const) + sum(terms) + 1
