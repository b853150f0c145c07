"""The disk cache. Entries are named by content and appear whole, so sharing it takes no locks."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from te.errors import CacheError


def folder() -> Path:
    if given := os.environ.get("TENSORC_CACHE_DIR"):
        return Path(given).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tensorc"


def key(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="backslashreplace") if isinstance(part, str) else part
        digest.update(b"%d:%b" % (len(data), data))
    return digest.hexdigest()[:40]


def read(name: str) -> bytes | None:
    """An entry's contents, or None if it is missing or damaged."""
    try:
        stored = (folder() / name).read_bytes()
    except OSError:
        return None
    data, checksum = stored[:-32], stored[-32:]
    return data if hashlib.sha256(data).digest() == checksum else None


def write(name: str, data: bytes) -> None:
    # The checksum goes last, where the loader of a shared library ignores it.
    with staging() as scratch:
        (scratch / name).write_bytes(data + hashlib.sha256(data).digest())
        os.replace(scratch / name, folder() / name)


@contextmanager
def staging() -> Iterator[Path]:
    """An empty folder inside the cache, which is removed afterwards."""
    import tempfile

    try:
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder(), prefix="staging-") as scratch:
            yield Path(scratch)
    except OSError as error:
        raise CacheError(
            f"the cache folder {folder()} cannot be written ({error}); "
            "set TENSORC_CACHE_DIR to one that can"
        ) from error
