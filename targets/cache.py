"""The disk cache. Entries are named by content and appear whole, so sharing it takes no locks.

Any entry may vanish at any moment, and whoever needs it then makes it again.
"""

import hashlib
import math
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from targets.settings import positive_number
from te.errors import CacheError

_ENTRY = re.compile(r"[0-9a-f]{40}\.\w+")
_STAGING = "staging-"
_ABANDONED_SECONDS = 24 * 3600  # a staging folder this old is that of a process that was killed
_BLOCK = 4096  # bytes that a small file takes on disk
_SLACK = 1 / 8  # of the limit; this much is written between two looks at the whole cache
_ELSEWHERE = "set TENSORC_CACHE_DIR to another folder"


class Entry(NamedTuple):
    last_used: float
    size: int  # on disk
    path: str


def folder() -> Path:
    """It is a folder of its own, since the one that is named may hold other files or be shared."""
    given = os.environ.get("TENSORC_CACHE_DIR")
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tensorc")
    try:
        return Path(given or usual).expanduser().absolute() / f"tensorc-user-{os.geteuid()}"
    except (RuntimeError, OSError) as error:  # there is no home folder, or no current one
        raise CacheError(f"{given or usual} cannot be found ({error}); {_ELSEWHERE}") from None


def limit() -> int:
    """The most bytes that the entries take."""
    return int(positive_number("TENSORC_CACHE_MB", 1024) * 2**20)


def key(*parts: str | bytes) -> str:
    digest = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="backslashreplace") if isinstance(part, str) else part
        digest.update(b"%d:%b" % (len(data), data))
    return digest.hexdigest()[:40]


def read(name: str) -> bytes | None:
    """An entry's contents, or None if it is missing or damaged."""
    path = _private_folder() / name
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    with suppress(OSError):  # the cache may be read-only
        os.utime(path)
    data, checksum = stored[:-32], stored[-32:]
    return data if hashlib.sha256(data).digest() == checksum else None


def write(name: str, data: bytes) -> None:
    # The checksum goes last, where the loader of a shared library ignores it.
    stored = data + hashlib.sha256(data).digest()
    with staging() as scratch:
        _make_room(len(stored))
        (scratch / name).write_bytes(stored)
        os.replace(scratch / name, scratch.parent / name)


@contextmanager
def staging() -> Iterator[Path]:
    """An empty folder inside the cache, which is removed afterwards."""
    import tempfile

    own = folder()
    try:
        own.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A forked child that exits would remove a TemporaryDirectory.
        scratch = tempfile.mkdtemp(dir=_private_folder(), prefix=_STAGING)
        try:
            yield Path(scratch)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    except CacheError:
        raise
    except OSError as error:
        raise CacheError(
            f"the cache folder {own} cannot be written ({error}); if the disk is full, "
            f"run `tensorc cache --clear`, or else {_ELSEWHERE}"
        ) from error


def entries() -> list[Entry]:
    """All of them, starting with the one that has been unused for longest."""
    return sorted(
        Entry(status.st_mtime, _on_disk(status.st_size), item.path)
        for item, status in _listing()
        if _ENTRY.fullmatch(item.name)
    )


def trim(size: float) -> None:
    """Delete entries until at most `size` bytes are left, and what killed processes left behind."""
    found = entries()
    total = sum(entry.size for entry in found)
    for entry in found:
        if total > size:
            Path(entry.path).unlink(missing_ok=True)
            total -= entry.size
    for item, status in _listing():
        if item.name.startswith(_STAGING) and status.st_mtime < time.time() - _ABANDONED_SECONDS:
            shutil.rmtree(item.path, ignore_errors=True)


def _make_room(size: int) -> None:
    # The length of this file counts the blocks written since the last trim. Appending is atomic.
    with (folder() / "written").open("ab", buffering=0) as tally:
        tally.write(bytes(_on_disk(size) // _BLOCK))
        if tally.tell() * _BLOCK > limit() * _SLACK:
            tally.truncate(0)
            trim(limit() * (1 - _SLACK) - _on_disk(size))


def _on_disk(size: int) -> int:
    return math.ceil(size / _BLOCK) * _BLOCK


def _listing() -> Iterator[tuple[os.DirEntry[str], os.stat_result]]:
    with suppress(FileNotFoundError), os.scandir(_private_folder()) as items:
        for item in items:
            with suppress(FileNotFoundError):
                yield item, item.stat(follow_symlinks=False)


def _private_folder() -> Path:
    """Whoever can write to the cache can run code in this process."""
    own = folder()
    try:
        status = own.lstat()
    except OSError:
        return own
    if status.st_uid != os.geteuid():
        raise CacheError(f"the cache folder {own} belongs to another user; {_ELSEWHERE}")
    if status.st_mode & 0o077 and own.is_dir():
        with suppress(OSError):  # some file systems have no modes
            own.chmod(status.st_mode & 0o700)
    return own
