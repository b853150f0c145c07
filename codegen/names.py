"""Identifiers for generated code. Users' names stay recognisable, and are never more than names."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

_MAX_LENGTH = 48
_KEYWORDS = frozenset(
    """
    alignas alignof asm auto bool break case char const constant constexpr continue default do
    double else enum extern false float for global goto half if inline int kernel linux local long
    main nullptr private register restrict return short signed sizeof static static_assert struct
    switch thread_local true typedef typeof typeof_unqual union unix unsigned void volatile while
    offsetof unreachable i386
    arguments begin buffers closure context end parallel_for scratch sizes step thread
    threads workspace
    barrier complex generic imaginary pipe read_only read_write status uniform vec_step write_only
    kernel_exec
    """.split()  # noqa: SIM905
)
# Macros, the C library's types, and the types and helpers of the prelude.
_RESERVED = re.compile(
    r"[A-Z][A-Z0-9_]{2,}|.*_t|tc_.*|(.*_)?(bf|[fiu])(8|16|32|64)(x\d+)?|index_.*"
    # OpenCL's types, macros, and the functions that kernels call.
    r"|(u?(char|short|int|long)|bool|half|float|double|quad)[\dx]*"
    r"|(as|atomic|convert|get)_.*|v(load|store)\d*"
)


class Names:
    """Hands out the identifiers of a block. None hides another, but sibling blocks share them."""

    def __init__(self, outer: Names | None = None):
        self._outer = outer
        self._taken: set[str] = set()
        self._inner: set[str] = set()  # taken by blocks inside this one
        self._counts: dict[str, int] = dict(outer._counts) if outer else {}

    def fresh(self, wish: str, *, is_hoisted: bool = False) -> str:
        """A hoisted name is defined at the start of the block, before what is printed already."""
        taken = [names._taken for names in self._chain()] + [self._inner] * is_hoisted
        name = base = identifier(wish)
        while any(name in names for names in taken):
            self._counts[base] = self._counts.get(base, 0) + 1
            name = identifier(f"{base[: _MAX_LENGTH - 8].rstrip('_')}_{self._counts[base]}")
        self._taken.add(name)
        for names in self._chain():
            names._inner.add(name)
        return name

    def _chain(self) -> Iterator[Names]:
        names: Names | None = self
        while names:
            yield names
            names = names._outer


@lru_cache(maxsize=4096)
def identifier(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")[:_MAX_LENGTH] or "unnamed"
    if name[0].isdigit() or name.startswith(("tc_", "index_", "CL_", "CLK_", "cl_", "cles_")):
        name = f"n_{name}"
    if name in _KEYWORDS or _RESERVED.fullmatch(name):
        return f"{name}_" if name[0].islower() else f"{name}_v"
    return name
