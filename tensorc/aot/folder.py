"""An export's folder. Its manifest has a checksum of each file, so only those are ever replaced.

A new folder appears whole, by one rename. In an existing one all files are first written aside,
and then renamed into place: an error undoes that, and after a crash the next export completes it.
"""

import fcntl
import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from te.errors import ArgumentError
from tensorc.aot.errors import ExportError

MANIFEST = "tensorc.json"
_FORMAT = "tensorc export 1"

Contents = Sequence[bytes | memoryview]  # in parts, since weights are too large to copy


def as_path(folder: object) -> Path:
    """An empty one is likelier an unset variable than a wish for the current folder."""
    if not isinstance(folder, str | os.PathLike) or folder == "":
        raise ArgumentError(f"the folder of an export must be a path, but is {folder!r}")
    return Path(folder)


def checksum(contents: Contents) -> str:
    digest = hashlib.sha256()
    for part in contents:
        digest.update(part)
    return digest.hexdigest()


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """None if the folder has none that an export wrote."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except OSError, ValueError:
        return None
    if not isinstance(manifest, dict) or manifest.get("format") != _FORMAT:
        return None
    files = manifest.get("files")
    is_sound = isinstance(files, dict) and all(
        Path(name).name == name and isinstance(sums, list) for name, sums in files.items()
    )
    return manifest if is_sound and "name" in manifest else None


def check_destination(folder: Path, name: str) -> dict[str, list[str]]:
    """The checksums that the files of an earlier export may have."""
    if os.path.lexists(folder) and not folder.is_dir():
        raise ExportError(f"{folder} is not a folder")
    manifest = read_manifest(folder)
    if manifest is None and os.path.lexists(folder / MANIFEST):
        raise _in_the_way(folder / MANIFEST, "is not the manifest of an export")
    if manifest and manifest["name"] != name:
        raise ExportError(
            f"{folder} holds the export {manifest['name']!r}, and a folder can hold only one; "
            f"export {name!r} to another"
        )
    return dict(manifest["files"]) if manifest else {}


def write(folder: Path, files: Mapping[str, Contents], description: Mapping[str, Any]) -> None:
    sums = {name: [checksum(files[name])] for name in sorted(files)}
    manifest = {"format": _FORMAT, **description, "files": sums}
    try:
        if os.path.lexists(folder) or not _create(folder, files, manifest):
            check_destination(folder, manifest["name"])
            with _locked(folder):
                _update(folder, files, manifest)
    except ExportError:
        raise
    except OSError as error:
        raise ExportError(f"{folder} cannot be written: {error.strerror or error}") from error


def _create(folder: Path, files: Mapping[str, Contents], manifest: dict[str, Any]) -> bool:
    """False if another process has made the folder meanwhile."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with _staging(folder.parent / f".tensorc-{secrets.token_hex(6)}") as staging:
        _fill(staging, {**files, MANIFEST: _encoded(manifest)})
        try:
            staging.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise
            return False
    return True


def _update(folder: Path, files: Mapping[str, Contents], manifest: dict[str, Any]) -> None:
    before, after = check_destination(folder, manifest["name"]), manifest["files"]
    found = {name: _checksum_of(folder / name) for name in {*before, *after}}
    # An unchanged file keeps its time, so make does not build it again.
    changed = [name for name in after if found[name] not in after[name]]
    for name in changed:
        if found[name] is not None and found[name] not in before.get(name, ()):
            reason = "has been edited" if name in before else "was not written by an export"
            raise _in_the_way(folder / name, reason)
    obsolete = [name for name in before if name not in after and found[name] in before[name]]
    either = {name: before.get(name, []) + after.get(name, []) for name in sorted(found)}
    unfinished = {"format": _FORMAT, "name": manifest["name"], "files": either}
    with _staging(folder / ".tensorc-new") as new, _staging(folder / ".tensorc-old") as old:
        _fill(new, {name: files[name] for name in changed})
        _fill(new, {MANIFEST: _encoded(manifest), ".unfinished": _encoded(unfinished)})
        had_manifest = (folder / MANIFEST).exists()
        if had_manifest:
            shutil.copy2(folder / MANIFEST, old)
        moves = [(folder / x, old / x) for x in changed + obsolete if found[x] is not None]
        moves += [(new / name, folder / name) for name in changed]
        try:
            os.replace(new / ".unfinished", folder / MANIFEST)
            with _undone_on_error(moves):
                os.replace(new / MANIFEST, folder / MANIFEST)
        except BaseException:
            if had_manifest:
                os.replace(old / MANIFEST, folder / MANIFEST)
            else:
                (folder / MANIFEST).unlink(missing_ok=True)
            raise


@contextmanager
def _undone_on_error(moves: Sequence[tuple[Path, Path]]) -> Iterator[None]:
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))  # first, since Ctrl-C can come right after the move
            os.replace(source, target)
        yield
    except BaseException:
        for source, target in reversed(begun):
            if not os.path.lexists(source):
                os.replace(target, source)
        raise


def _checksum_of(path: Path) -> str | None:
    """None if nothing is there. A link or a folder matches no checksum."""
    if path.is_symlink() or not path.is_file():
        return "" if os.path.lexists(path) else None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _in_the_way(path: Path, reason: str) -> ExportError:
    return ExportError(
        f"{path} {reason}, so nothing was written; move it away, or export to another folder"
    )


def _encoded(manifest: Mapping[str, Any]) -> Contents:
    return [json.dumps(manifest, indent=1).encode(), b"\n"]


def _fill(folder: Path, files: Mapping[str, Contents]) -> None:
    for name, contents in files.items():
        with (folder / name).open("wb") as file:
            file.writelines(contents)


@contextmanager
def _staging(staging: Path) -> Iterator[Path]:
    """Unlike a temporary folder it has the usual permissions, since it may become the export."""
    shutil.rmtree(staging, ignore_errors=True)  # what an export that was killed has left
    staging.mkdir()
    try:
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
