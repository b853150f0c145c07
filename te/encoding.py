"""Indices as JSON values."""

from collections.abc import Callable
from typing import Any

from te.index import Atom, Index, Kind, Var, rebuild


def encode(index: Index, name: Callable[[Var], Any]) -> dict[str, Any]:
    """`name` gives the JSON value that stands for a variable."""

    def part(atom: Atom) -> Any:
        if isinstance(atom, Var):
            return name(atom)
        return {"kind": atom.kind.name.lower(), "of": [encode(arg, name) for arg in atom.args]}

    return {"sum": [[part(atom), scale] for atom, scale in index.terms], "plus": index.const}


def decode(data: dict[str, Any], find: Callable[[Any], Index]) -> Index:
    """`find` gives the variable that a name stands for, or a value to put in its place."""
    total = Index.of(int(data["plus"]))
    for part, scale in data["sum"]:
        if isinstance(part, dict) and "kind" in part:
            term = rebuild(Kind[part["kind"].upper()], (decode(arg, find) for arg in part["of"]))
        else:
            term = find(part)
        total += term * int(scale)
    return total
