"""The packages that tensorc is made of. They are top-level, so a user's file can hide one."""

from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("te", "schedules", "codegen", "targets", "tensorc")


def check_none_hidden() -> None:
    for name in PACKAGES:
        spec = find_spec(name)
        found = spec and spec.origin
        if spec and not found and name == "te":
            # In an editable install a plain folder hides __init__.py, and only te's holds code.
            found = next(iter(spec.submodule_search_locations or ()), None)
        if found and Path(found).resolve().parent != ROOT / name:
            raise ImportError(
                f"{found} hides tensorc's own package {name!r}; rename it or move it away",
                name=name,
                path=found,
            )


check_none_hidden()
