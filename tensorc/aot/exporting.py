"""`export` and `export_library`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from targets.opencl.target import OpenCL
from te.errors import ArgumentError, SettingError
from te.signature import Signature
from te.usage import explained
from tensorc.aot import folder as folders
from tensorc.aot import names, opencl
from tensorc.aot.cpu import Cpu
from tensorc.aot.library import Library, Progress
from tensorc.driver import Tensors
from tensorc.recipes import Recipe, is_function
from tensorc.tuning.records import Files

if TYPE_CHECKING:
    from schedules.schedule import Schedule
    from tensorc.tuning.winners import ScheduleFunction

type Scheduling = Schedule | ScheduleFunction | None
type Declaration = tuple[Tensors, Tensors] | tuple[Tensors, Tensors, Scheduling]
ExportTarget = str | Sequence[str] | OpenCL
WEIGHTS = ("binary", "text")


class Options(TypedDict, total=False):
    threads: str | None
    cores: int | None
    weights: str | None
    winograd: bool
    records: Files | None
    progress: Progress


@explained
def export(
    inputs: Tensors,
    outputs: Tensors,
    folder: str | os.PathLike[str],
    name: str = "net",
    target: ExportTarget = "c",
    *,
    schedule: Scheduling = None,
    **options: Unpack[Options],
) -> Path:
    """Write C for the function `name`, with a header, a Makefile and an example, and give `folder`.

    `target` is "c" for the host, "opencl", or a machine's name such as "x86-64" or "c99".
    `threads` is "pool", "host" or "none", and `cores` is how many the work is cut for.
    `weights` is "binary" or "text"; by default only small ones are text.
    `records` is the file, or the files, that `tune` has written on such a machine.
    `progress` is called with a line of text as each part of the work begins.
    """
    return _export({"": (inputs, outputs, schedule)}, folder, name, target, options)


def export_library(
    functions: Mapping[str, Declaration],
    folder: str | os.PathLike[str],
    name: str = "net",
    target: ExportTarget = "c",
    **options: Unpack[Options],
) -> Path:
    """As `export`, for several functions that share their weights and threads.

    Each is `(inputs, outputs)` or `(inputs, outputs, schedule)`, and is `name_key` in C.
    """
    if not isinstance(functions, Mapping) or not functions:
        raise ArgumentError("a library takes a dictionary of at least one (inputs, outputs)")
    for key, declaration in functions.items():
        names.check_spelling(key, "a function")
        if not isinstance(declaration, tuple | list) or len(declaration) not in (2, 3):
            raise ArgumentError(f"{key!r} must be (inputs, outputs) or (inputs, outputs, schedule)")
    if len({key.upper() for key in functions}) < len(functions):
        raise SettingError("the names of a library's functions must differ in more than case")
    return _export(functions, folder, name, target, options)


def _export(
    functions: Mapping[str, Sequence[Any]],
    folder: str | os.PathLike[str],
    name: str,
    target: ExportTarget,
    options: Options,
) -> Path:
    if unknown := options.keys() - Options.__optional_keys__:
        known = ", ".join(sorted(Options.__optional_keys__))
        raise ArgumentError(f"an export has no option {min(unknown)!r}; it has {known}")
    progress = options.get("progress") or (lambda _: None)
    if not callable(progress):
        raise ArgumentError(f"progress= takes a function such as print, but is {progress!r}")
    path = folders.as_path(folder)
    if (weights := options.get("weights")) not in (None, *WEIGHTS):
        raise SettingError(f"weights must be one of {WEIGHTS}, but is {weights!r}")
    names.check_library_name(name)
    threads, cores = options.get("threads"), options.get("cores")
    if target == "opencl" or isinstance(target, OpenCL):
        if threads is not None or cores is not None:
            raise SettingError("threads and cores are for C; an OpenCL device has its own")
        fill = partial(opencl.fill, target=target if isinstance(target, OpenCL) else OpenCL())
    else:
        fill = partial(Cpu(target, threads, cores).fill)
    folders.check_destination(path, name)  # before the long work too

    library = Library(name, {key: Signature(*x[:2]) for key, x in functions.items()}, weights)
    schedules = {key or name: x[2] if x[2:] else None for key, x in functions.items()}
    # Records are for those functions that have no fixed schedule, and there must be one.
    loosest = min(schedules.values(), key=lambda x: not (x is None or is_function(x)))
    shared = Recipe.of(loosest, options.get("winograd", True), options.get("records"))
    recipes = {key: replace(shared, schedule=schedule) for key, schedule in schedules.items()}
    description = fill(library, recipes=recipes, progress=progress)
    progress(f"Writing {path}")
    folders.write(path, library.files, description)
    return path
