"""`build`: from declared tensors to a kernel, by way of the cache."""

from __future__ import annotations

import json
from collections.abc import Sequence
from functools import cache as remember
from typing import TYPE_CHECKING, TypedDict

from schedules.machine import Machine
from targets import cache
from targets.c import host, loader
from targets.c.kernel import Kernel
from targets.c.loader import Library, Runtime
from targets.c.toolchain import ISA_FLAGS, Compiler, find_compiler
from te import dtypes
from te.digest import digest
from te.dtypes import Array
from te.errors import ArgumentError, BoundsError, ScheduleError, SettingError
from te.signature import Signature, shape_of
from te.tensor import Constant, Tensor
from tensorc.packages import PACKAGES, ROOT

if TYPE_CHECKING:
    from schedules.schedule import Schedule

Tensors = Tensor | Sequence[Tensor]
TARGETS = ("c",)


class _Compiled(TypedDict):
    library: str  # its name in the cache
    errors: list[str]
    constants: list[int]  # positions among the declaration's operations


class _Entry(TypedDict):
    """All that a later process needs to load a kernel without scheduling it again."""

    source: str
    main: _Compiled
    folding: _Compiled | None
    folded: list[tuple[tuple[int, ...], str]]  # shapes and dtypes


def build(
    inputs: Tensors,
    outputs: Tensors,
    target: str = "c",
    *,
    schedule: Schedule | None = None,
    winograd: bool = True,
) -> Kernel:
    """Compile a function from the placeholders `inputs` to `outputs`.

    Without a `schedule` the default one is used. `winograd=False` keeps it to direct convolutions.
    """
    described, signature = machine(target), Signature(inputs, outputs)
    if schedule is not None:
        _check_schedule(schedule, signature)
    compiler = find_compiler()
    steps = schedule.to_json() if schedule else f"default, winograd={bool(winograd)}"
    name = (
        cache.key(_own_code(), compiler.identity, repr(described), digest(signature), steps)
        + ".json"
    )
    entry = _read_entry(name)
    if entry is None:
        entry = _compile(signature, schedule, winograd, described, compiler)
        cache.write(name, json.dumps(entry).encode())
    runtime = loader.runtime(compiler)
    constants = _constants(signature, entry["main"]) + _fold(signature, entry, runtime)
    library = Library(entry["main"]["library"], runtime, constants)
    return Kernel(signature, library, entry["source"], entry["main"]["errors"])


def default_schedule(outputs: Tensors, target: str = "c", *, winograd: bool = True) -> Schedule:
    """The schedule that `build` uses when it is given none. Print it, save it or change it."""
    from schedules.rules import apply_defaults
    from schedules.schedule import Schedule

    return apply_defaults(Schedule(outputs), machine(target), winograd=winograd)


def machine(target: str = "c") -> Machine:
    """What the default schedules know of a target: its vectors, registers, caches and cores."""
    if not isinstance(target, str) or target not in TARGETS:
        raise SettingError(f"the target must be one of {TARGETS}, but is {target!r}")
    return host.machine()


def _check_schedule(schedule: Schedule, signature: Signature) -> None:
    from schedules.schedule import Schedule

    if not isinstance(schedule, Schedule):
        raise ArgumentError(f"schedule= takes a tensorc.Schedule, and not {schedule!r}")
    if schedule.outputs != signature.outputs:
        raise ScheduleError(
            f"the schedule is for {list(schedule.outputs)}, but the outputs are "
            f"{list(signature.outputs)}; make it from the same tensors, in the same order"
        )


@remember
def _own_code() -> str:
    """A hash of the compiler itself, since any change to it may change what it generates."""
    files = (path for name in PACKAGES for path in (ROOT / name).rglob("*"))
    return cache.key(
        *(p.read_bytes() for p in sorted(files) if p.suffix in (".py", ".jinja", ".c"))
    )


def _read_entry(name: str) -> _Entry | None:
    data = cache.read(name)
    if data is None:
        return None
    entry: _Entry = json.loads(data)
    programs = filter(None, (entry["main"], entry["folding"]))
    return entry if all(cache.read(program["library"]) for program in programs) else None


def _compile(
    signature: Signature,
    schedule: Schedule | None,
    winograd: bool,
    machine: Machine,
    compiler: Compiler,
) -> _Entry:
    from concurrent.futures import ThreadPoolExecutor

    # The C compiler works on one file while Python generates the next.
    with ThreadPoolExecutor() as pool:
        runtime = pool.submit(loader.runtime, compiler)
        from tensorc.generation import Programs

        schedule = schedule or default_schedule(signature.outputs, winograd=winograd)
        programs = Programs(signature, schedule, machine)
        main = programs.main()
        main_library = pool.submit(compiler.library, main.units, ISA_FLAGS[machine.isa])
        positions = {op: position for position, op in enumerate(signature.operations)}
        folding = None
        if programs.folded:
            source = programs.folding()
            library = compiler.library(source.units, ISA_FLAGS[machine.isa])
            constants = [positions[tensor.op] for tensor in programs.unfolded]
            folding = _Compiled(library=library, errors=source.errors, constants=constants)
        runtime.result()
        constants = [positions[tensor.op] for tensor in programs.constants]
        return _Entry(
            source=main.text,
            main=_Compiled(library=main_library.result(), errors=main.errors, constants=constants),
            folding=folding,
            folded=[(shape_of(tensor, {}), tensor.dtype.name) for tensor in programs.folded],
        )


def _constants(signature: Signature, program: _Compiled) -> list[Array]:
    operations = (signature.operations[position] for position in program["constants"])
    return [op.array for op in operations if isinstance(op, Constant)]


def _fold(signature: Signature, entry: _Entry, runtime: Runtime) -> list[Array]:
    """Run the stages that depend on constants alone."""
    folding = entry["folding"]
    if folding is None:
        return []
    results = [loader.aligned_empty(tuple(s), dtypes.as_dtype(t)) for s, t in entry["folded"]]
    library = Library(folding["library"], runtime, _constants(signature, folding))
    call = library.plan([(array.dtype, array.shape) for array in results], 0, [])
    if status := call(*map(loader.as_buffer, results)):
        raise BoundsError(folding["errors"][status - 1])
    return results
