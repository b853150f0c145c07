"""Identifiers for generated code. Users' names stay recognisable, and can never be more than names."""

from __future__ import annotations

import re
import unicodedata

_MAX_LENGTH = 48
_KEYWORDS = frozenset(
    """
    alignas alignof asm auto bool break case char const constant constexpr continue default do
    double else enum extern false float for global goto half if inline int kernel linux local long
    main nullptr private register restrict return short signed sizeof static static_assert struct
    switch thread_local true typedef typeof typeof_unqual union unix unsigned void volatile while
    offsetof unreachable i386
    arguments begin buffers closure context end parallel_for run scratch sizes thread threads
    workspace workspace_size
    """.split()  # noqa: SIM905
)
# Macros, the C library's types, and the types and helpers of the prelude.
_RESERVED = re.compile(r"[A-Z][A-Z0-9_]{2,}|.*_t|tc_.*|(.*_)?(bf|[fiu])\d+(x\d+)?|index_.*")


class Names:
    """Hands out distinct identifiers. Those of `outer` are never hidden."""

    def __init__(self, outer: Names | None = None):
        self._outer = outer
        self._taken: set[str] = set()
        self._counts: dict[str, int] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._taken or (self._outer is not None and name in self._outer)

    def fresh(self, wish: str) -> str:
        name = base = identifier(wish)
        while name in self:
            self._counts[base] = self._counts.get(base, 0) + 1
            name = identifier(f"{base[: _MAX_LENGTH - 8].rstrip('_')}_{self._counts[base]}")
        self._taken.add(name)
        return name


def identifier(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9]+", "_", letters).strip("_")[:_MAX_LENGTH] or "unnamed"
    if name[0].isdigit() or name.startswith(("tc_", "index_")):
        name = f"n_{name}"
    if name in _KEYWORDS or _RESERVED.fullmatch(name):
        return f"{name}_" if name[0].islower() else f"{name}_v"
    return name
