"""A library whose kernels are OpenCL C, with tables that tell a C host how to launch them."""

from collections.abc import Mapping
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import targets.opencl
from targets.opencl.target import OpenCL
from te.encoding import decode
from te.index import ZERO, Index, minimum
from tensorc import driver
from tensorc.aot.function import Function
from tensorc.aot.library import Library, Progress
from tensorc.recipes import Recipe

_HOST = Path(targets.opencl.__file__).parent / "runtime" / "host.c"


class Launch(NamedTuple):
    """As `tc_launch` in the host. What depends on sizes is a place among the call's values."""

    name: str
    arguments: list[tuple[str, int]]  # what kind of thing each is, and which one
    groups: list[int]
    items: list[int]
    when: int
    copies: list[tuple[tuple[str, int], int, int, bool]]


class Program(NamedTuple):
    launches: list[Launch]
    constants: list[tuple[int, int]]  # offsets and bytes
    workspace: list[int]
    statuses: list[int]


def fill(
    library: Library, target: OpenCL, recipes: Mapping[str, Recipe], progress: Progress
) -> dict[str, Any]:
    programs = {}
    for function in library.functions:
        progress(f"Generating {function.symbol} for {target.identity}")
        programs[function] = _program(library, function, target, recipes[function.key])
    return library.finish(
        "opencl",
        programs=programs,
        description=f"OpenCL, scheduled for {target.identity}",
        device=target.queue.device.name.strip(),
        host=_HOST.read_text(),
        architecture=None,
        threads="none",
        is_c99=False,
        flags=("-std=c11", "-O2"),
        libraries=["-lOpenCL", "-lm", "-pthread"],
    )


def _program(library: Library, function: Function, target: OpenCL, recipe: Recipe) -> Program:
    from targets.opencl.kernel import DeviceKernel

    # It is really built, since only the device knows which work-groups its kernels allow.
    kernel = driver.build_signature(function.signature, target, recipe.on(target))
    assert isinstance(kernel, DeviceKernel)
    compiled, constants = kernel.parts()
    file = library.kernel_files[function] = f"{function.symbol}_kernels.cl"
    library.add(file, compiled["source"])
    library.embedded[f"tc_{function.symbol}_source"] = file

    sizes, place = function.signature.sizes, library.values[function].place

    def index(encoded: dict[str, Any]) -> Index:
        return decode(encoded, lambda number: sizes[number].index)

    arrays = [("TC_ARRAY", number) for number in range(len(function.arguments))]
    passed = [
        *arrays[: len(function.inputs)],
        *(("TC_CONSTANT", number) for number in range(len(constants))),
        *arrays[len(function.inputs) :],
        *(("TC_VALUE", place(size.index)) for size in sizes),
        ("TC_WORKSPACE", 0),
        ("TC_STATUS", 0),
        *(("TC_VALUE", place(index(offset))) for offset in compiled["offsets"]),
    ]
    launches = [
        Launch(
            launch["name"],
            [passed[argument] for argument in launch["arguments"]],
            [place(index(count)) for count in launch["groups"]],
            launch["items"],
            place(reduce(minimum, map(index, launch["when"]), ZERO)),
            [(passed[x], passed[at][1], passed[n][1], out) for x, at, n, out in launch["copies"]],
        )
        for launch in compiled["launches"]
    ]
    return Program(
        launches,
        [(library.weights.add(array), array.nbytes) for array in constants],
        [place(index(size)) for size in compiled["workspace"]],
        list(map(library.statuses.for_index, compiled["errors"])),
    )
