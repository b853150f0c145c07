"""The packages that tensorc is made of. They are top-level, so a user's file can hide one."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("te", "schedules", "codegen", "targets", "tensorc")


def check_none_hidden() -> None:
    for name in PACKAGES:
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve().parent != ROOT / name:
            raise ImportError(
                f"{spec.origin} hides tensorc's own package {name!r}; rename it or move it away",
                name=name,
                path=spec.origin,
            )


check_none_hidden()
