"""A printed program, with what a target must know to run it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2

from codegen import intrinsics
from codegen.wrapping import wrap
from te.index import Index, Var


class Copy(NamedTuple):
    """An array that a kernel with too many parameters finds in the workspace instead."""

    array: int  # these three are places, as in a launch
    offset: int
    size: int  # in bytes
    is_written: bool


class Launch(NamedTuple):
    """One run of an OpenCL kernel."""

    name: str
    arguments: list[int]  # places among the inputs, outputs, sizes, workspace, status and offsets
    groups: list[Index]  # along x, y and z
    items: list[int]
    when: list[Index]  # it runs if all of these are >= 0
    copies: list[Copy]


class Work(NamedTuple):
    """What one step of a program does, for its profile."""

    holds: list[str]  # the names of the declared tensors that it computes
    shape: Sequence[Index]  # of its result
    operations: Index
    bytes: Index
    when: list[Index]  # it runs if all of these are >= 0


@dataclass
class Source:
    text: str
    errors: list[str]  # the message for status 1, 2, ...
    sizes: Sequence[Var] = ()
    functions: Sequence[str] = ()  # the one that each step runs
    work: Sequence[Work] = ()  # of each step
    # For C: the same code as one or more files, to be compiled side by side.
    units: Sequence[str] = ()
    # For OpenCL, where the host runs the kernels.
    launches: Sequence[Launch] = ()
    offsets: Sequence[Index] = ()
    workspace: Sequence[Index] = ()  # it needs as many bytes as the largest of these
    uses_float64: bool = False


def render(name: str, /, **values: object) -> str:
    return wrap(_templates().get_template(f"{name}.c.jinja").render(values))


def templates_beside(module_file: str) -> jinja2.Environment:
    """Those in the folder `templates` next to a module."""
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(module_file).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


@cache
def _templates() -> jinja2.Environment:
    templates = templates_beside(__file__)
    templates.globals["intrinsics"] = intrinsics
    return templates
