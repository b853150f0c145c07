"""The records file: JSON Lines that are only ever appended to. docs/tuning.md gives the format."""

import fcntl
import json
import math
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from schedules.knobs import Value
from targets.c.host import MAX_THREADS
from te.errors import ArgumentError
from tensorc.tuning.errors import RecordsError, RecordsWarning
from tensorc.tuning.platforms import Platform

FORMAT = 1
File = str | os.PathLike[str]
Files = File | Sequence[File]

_START = '{"format":'
_TRIAL = f'{_START} {FORMAT}, "kind": "trial"'
_BEFORE_START = re.compile(r'(?=\{\s*"format"\s*:)')  # which no string holds unescaped
_BLANK = " \t\r\ufeff\0"  # a crash of the machine can leave zeros
_PART_OF_A_VALUE = re.compile(r"[-+.\w]{0,5}")
_CACHE_BYTES = range(1024, 2**30)


@dataclass(frozen=True)
class Record:
    kind: str  # "trial" or "winner"
    workload: str
    target: Platform
    knobs: dict[str, Value]
    time: datetime = field(default_factory=lambda: datetime.now(UTC))
    status: str = "ok"
    seconds: float | None = None
    default_seconds: float | None = None  # timed in turns with it
    sizes: list[list[int]] = field(default_factory=list)
    code: str = ""
    is_default: bool = False
    about: str = ""
    error: str = ""

    @property
    def ratio(self) -> float:
        """Its time as a share of the default's."""
        if self.status == "ok" and self.seconds and self.default_seconds:
            return self.seconds / self.default_seconds
        return math.inf

    def to_line(self) -> str:
        given: dict[str, Any] = {"format": FORMAT} | asdict(self) | {"time": self.time.isoformat()}
        given["target"] = {name: x for name, x in given["target"].items() if x}
        return json.dumps({name: x for name, x in given.items() if x or name == "knobs"}) + "\n"


def as_path(file: object) -> Path:
    if not isinstance(file, str | os.PathLike) or "\0" in str(file):
        raise ArgumentError(f"records= takes the path of a file, and not {file!r}")
    return Path(file).expanduser().absolute()


def read(files: Files, *, with_trials: bool = True) -> list[Record]:
    """Oldest first, whatever the order of the lines."""
    paths = map(as_path, files if isinstance(files, list | tuple) else [files])
    found = [record for path in paths for record in _read(path, with_trials)]
    return sorted(found, key=lambda record: record.time)


def append(path: Path, records: Iterable[Record]) -> None:
    """Add `records` in one write. Given none, it just makes sure that the file can take some."""
    text = "".join(record.to_line() for record in records)
    try:
        with path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if text and (size := file.seek(0, os.SEEK_END)):
                file.seek(size - 1)
                text = text if file.read(1) == b"\n" else "\n" + text
            file.write(text.encode())
    except OSError as error:
        raise RecordsError(f"the records {path} cannot be written: {error.strerror}") from error


def warn(message: str) -> None:
    warnings.warn(message, RecordsWarning, stacklevel=2)


def _read(path: Path, with_trials: bool) -> list[Record]:
    try:
        text = path.read_text("utf-8")
    except OSError as error:
        raise RecordsError(f"the records {path} cannot be read: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise RecordsError(f"{path} is not UTF-8 text, as records must be: {error}") from None
    records, damaged, later, whole = [], [], [], 0
    for number, piece in _pieces(text):
        if not with_trials and piece.startswith(_TRIAL):  # nearly all, and a build needs none
            whole += 1
            continue
        try:
            data = json.loads(piece)
            if _typed(data["format"], int, "format") > FORMAT:
                later.append(data["format"])
            elif data["kind"] == "winner" or (data["kind"] == "trial" and with_trials):
                records.append(_parse(data))
            whole += 1
        except (LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
            if not _is_torn(piece, error):
                cause = f"it has no {error}" if isinstance(error, KeyError) else error
                damaged.append(f"line {number}: {getattr(error, 'msg', cause)}")
    if damaged and not whole:
        raise RecordsError(f"{path} holds no records, a JSON object to a line; {damaged[0]}")
    if damaged:
        warn(f"{path} has {len(damaged)} damaged record(s), which are skipped; {damaged[0]}")
    if later:
        skipped = f"{len(later)} record(s) of format {max(later)}, which are skipped"
        warn(f"{path} has {skipped}; this release reads format {FORMAT}")
    return records


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    """Joining files can leave a byte-order mark or a torn record before one that is whole."""
    for number, line in enumerate(text.split("\n"), 1):
        for piece in _BEFORE_START.split(line) if '"format"' in line[2:] else [line]:
            if piece := piece.strip(_BLANK):
                yield number, piece


def _is_torn(piece: str, error: Exception) -> bool:
    """Whether it is just the beginning of a record, as a killed writer leaves."""
    if not isinstance(error, json.JSONDecodeError) or piece[: len(_START)] != _START[: len(piece)]:
        return False
    ends_early = error.msg != "Extra data" and _PART_OF_A_VALUE.fullmatch(piece, error.pos)
    return error.msg.startswith("Unterminated") or bool(ends_early)


def _parse(data: dict[str, Any]) -> Record:
    """Fields that this release does not know are left out."""
    given = _typed(data["target"], dict, "target")
    known = (x for x in fields(Platform) if x.name in given or not isinstance(x.default, str))
    kinds = {x.name: int if x.type is int else str for x in known}
    target = Platform(**{name: _typed(given[name], kind, name) for name, kind in kinds.items()})
    caches_fit = target.l1_bytes in _CACHE_BYTES and target.l2_bytes in _CACHE_BYTES
    if not caches_fit or not all(0 < n <= MAX_THREADS for n in (target.cores, target.threads)):
        raise ValueError("no machine has the target's caches or cores")
    knobs = {
        name: _typed(x, Value, name) for name, x in _typed(data["knobs"], dict, "knobs").items()
    }
    time = datetime.fromisoformat(data["time"])
    present = (name for name in _OPTIONAL if data.get(name) is not None)
    optional = {name: _typed(data[name], _OPTIONAL[name], name) for name in present}
    if not all(0 < optional.get(name, 1) < math.inf for name in ("seconds", "default_seconds")):
        raise ValueError("its times must be positive")
    workload = _typed(data["workload"], str, "workload")
    time = time if time.tzinfo else time.replace(tzinfo=UTC)
    return Record(data["kind"], workload, target, knobs, time, **optional)


_OPTIONAL: dict[str, Any] = {
    **dict.fromkeys(("status", "code", "about", "error"), str),
    **dict.fromkeys(("seconds", "default_seconds"), int | float),
    "sizes": list,
    "is_default": bool,
}


def _typed(value: Any, kind: Any, name: str) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"{name!r} cannot be {str(value)[:40]!r}")
    return value
