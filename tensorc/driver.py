"""`build`: from declared tensors to a kernel, by way of the cache."""

from __future__ import annotations

import copy
import gc
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache as remember
from functools import partial
from typing import TYPE_CHECKING, TypedDict

from schedules.machine import Machine
from targets import cache
from targets.arrays import aligned_empty
from targets.c import host
from targets.c.named import GROUPS, VARIANTS
from targets.c.target import C, CText
from targets.interface import Interface
from targets.kernel import Kernel
from targets.opencl.target import OpenCL
from targets.target import Compiled, Target, Translator
from te import functions
from te.declare import compute
from te.digest import digest
from te.dtypes import Array
from te.errors import ArgumentError, GroupSizeError, ScheduleError, SettingError
from te.signature import Signature, shape_of
from te.tensor import Constant, Tensor
from te.text import show_kind
from te.usage import explained
from tensorc.packages import PACKAGES, ROOT

if TYPE_CHECKING:
    from codegen.source import Source
    from schedules.schedule import Schedule
    from tensorc.generation import OnUnit

Tensors = Tensor | Sequence[Tensor]
TARGETS: dict[str, type[C | OpenCL]] = {"c": C, "opencl": OpenCL}
# What these declare shows in the digest, and the others only use what is compiled.
_APART = {ROOT / "te" / "ops", *(ROOT / "tensorc" / name for name in ("onnx", "aot", "cli"))}
_COLLECT_AFTER = 200_000  # new objects


class _Program(TypedDict):
    compiled: Compiled
    constants: list[int]  # positions among the declaration's operations


class _Entry(TypedDict):
    """All that a later process needs to load a kernel without scheduling it again."""

    main: _Program
    folding: _Program | None
    folded: list[tuple[tuple[int, ...], str]]  # shapes and dtypes


@explained
def build(
    inputs: Tensors,
    outputs: Tensors,
    target: str | OpenCL = "c",
    *,
    schedule: Schedule | None = None,
    winograd: bool = True,
) -> Kernel:
    """Compile a function from the placeholders `inputs` to `outputs`, for "c" or "opencl".

    Without a `schedule` the default one is used. `winograd=False` keeps it to direct convolutions.
    """
    chosen = _as_target(target)
    return build_signature(Signature(inputs, outputs), chosen, schedule, winograd)


def build_signature(
    signature: Signature, target: Target, schedule: Schedule | None, winograd: bool
) -> Kernel:
    while True:
        try:
            compiled, constants = _prepare(signature, target, target, schedule, winograd)
            return target.load(Interface(signature), compiled, constants)
        except GroupSizeError as error:  # only the compiled kernel knows its limit
            assert target.machine.groups is not None
            if schedule is not None or error.most >= target.machine.groups.items:
                raise
            groups = replace(target.machine.groups, items=error.most)
            target = copy.copy(target)
            target.machine = replace(target.machine, groups=groups)


def emit(
    signature: Signature, machine: Machine, schedule: Schedule | None, winograd: bool
) -> tuple[Compiled, list[Array]]:
    """The C for any machine, not compiled, and the constants that it takes."""
    text = CText(machine)
    return _prepare(signature, text, text.host, schedule, winograd)


def default_schedule(
    outputs: Tensors, target: str | OpenCL = "c", *, winograd: bool = True
) -> Schedule:
    """The schedule that `build` uses when it is given none. Print it, save it or change it."""
    return _default_schedule(outputs, machine(target), winograd)


def machine(target: str | OpenCL = "c") -> Machine:
    """What the default schedules know of a target: its vectors, registers, caches and cores."""
    if isinstance(target, str) and target in VARIANTS:
        return VARIANTS[target].machine
    if isinstance(target, str) and target in GROUPS:
        raise SettingError(f"{target!r} is several machines; choose one of {GROUPS[target]}")
    return _as_target(target).machine


def _as_target(target: str | OpenCL) -> Target:
    if isinstance(target, OpenCL):
        return target
    if not isinstance(target, str) or target not in TARGETS:
        is_named = isinstance(target, str) and target in (*VARIANTS, *GROUPS)
        raise SettingError(
            f"the target must be one of {tuple(TARGETS)} or a tensorc.OpenCL, but is {target!r}"
            + ", which only an export can be for" * is_named
            + "; 'c' runs on this CPU, and 'opencl' on a GPU" * (not is_named)
        )
    return TARGETS[target]()


def _default_schedule(outputs: Tensors, machine: Machine, winograd: bool) -> Schedule:
    from schedules.rules import apply_defaults
    from schedules.schedule import Schedule

    return apply_defaults(Schedule(outputs), machine, winograd=winograd)


def _check_schedule(schedule: Schedule, signature: Signature) -> None:
    from schedules.schedule import Schedule

    if not isinstance(schedule, Schedule):
        hint = "; replay JSON with Schedule.from_json" * isinstance(schedule, str | bytes)
        raise ArgumentError(
            f"schedule= takes a tensorc.Schedule, and not {show_kind(schedule)}{hint}"
        )
    if schedule.outputs != signature.outputs:
        raise ScheduleError(
            f"the schedule is for {list(schedule.outputs)}, but the outputs are "
            f"{list(signature.outputs)}; make it from these very tensors, in the same order"
        )


def _prepare(
    signature: Signature,
    target: Translator,
    folds_on: Target,
    schedule: Schedule | None,
    winograd: bool,
) -> tuple[Compiled, list[Array]]:
    """The main program and its constants."""
    if schedule is not None:
        _check_schedule(schedule, signature)
    steps = schedule.to_json() if schedule else f"default, winograd={bool(winograd)}"
    key = cache.key(_own_code(), target.identity, repr(target.machine), digest(signature), steps)
    entry = _read_entry(f"{key}.json", target, folds_on)
    if entry is None:
        with _rare_collections():
            entry = _compile(signature, target, folds_on, schedule, winograd)
        cache.write(f"{key}.json", json.dumps(entry).encode())
    constants = _constants(signature, entry["main"]) + _fold(signature, entry, folds_on)
    return entry["main"]["compiled"], constants


@remember
def _own_code() -> str:
    """A hash of the compiler itself, since any change to it may change what it generates."""
    files = sorted(path for name in PACKAGES for path in (ROOT / name).rglob("*"))
    code = (path for path in files if path.suffix in (".py", ".jinja", ".c"))
    return cache.key(*(path.read_bytes() for path in code if _APART.isdisjoint(path.parents)))


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Compiling makes millions of objects that last, and scanning them took up to a third of it."""
    usual = gc.get_threshold()
    if not 0 < usual[0] < _COLLECT_AFTER:  # the user's choice, or that of another thread's build
        yield
        return
    gc.set_threshold(_COLLECT_AFTER, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _read_entry(name: str, target: Translator, folds_on: Translator) -> _Entry | None:
    data = cache.read(name)
    if data is None:
        return None
    entry: _Entry = json.loads(data)
    programs = ((target, entry["main"]), (folds_on, entry["folding"]))
    return entry if all(own.is_intact(x["compiled"]) for own, x in programs if x) else None


def _compile(
    signature: Signature,
    target: Translator,
    folds_on: Translator,
    schedule: Schedule | None,
    winograd: bool,
) -> _Entry:
    from concurrent.futures import Future, ThreadPoolExecutor

    positions = {op: position for position, op in enumerate(signature.operations)}

    def start(
        generate: Callable[[OnUnit], Source], constants: list[Tensor], target: Translator
    ) -> Future[_Program]:
        """The target's compiler works on each unit while Python generates the next."""
        units: list[Future[None]] = []
        source = generate(lambda unit: units.append(pool.submit(target.precompile, unit)))

        def finish() -> _Program:
            for unit in units:  # all have started, since the pool takes its jobs in order
                unit.result()
            compiled = target.compile(source)
            return _Program(compiled=compiled, constants=[positions[x.op] for x in constants])

        return pool.submit(finish)

    pool = ThreadPoolExecutor(host.usable_cores())
    try:
        prepared = pool.submit(target.prepare)
        from tensorc.generation import Programs

        schedule = schedule or _default_schedule(signature.outputs, target.machine, winograd)
        programs = Programs(signature, schedule, target.machine)
        main = start(programs.main, programs.constants, target)
        fold = partial(programs.folding, machine=folds_on.machine)
        folding = start(fold, programs.unfolded, folds_on) if programs.folded else None
        prepared.result()
        return _Entry(
            main=main.result(),
            folding=folding.result() if folding else None,
            folded=[(shape_of(tensor, {}), tensor.dtype.name) for tensor in programs.folded],
        )
    finally:
        pool.shutdown(cancel_futures=True)


def _constants(signature: Signature, program: _Program) -> list[Array]:
    operations = (signature.operations[position] for position in program["constants"])
    return [op.array for op in operations if isinstance(op, Constant)]


def _fold(signature: Signature, entry: _Entry, target: Target) -> list[Array]:
    """Run the stages that depend on constants alone."""
    folding = entry["folding"]
    if folding is None:
        return []
    # A kernel needs only the shapes and types of its outputs, so blank ones stand in.
    blanks = [compute(shape, lambda *_, t=t: functions.const(0, t)) for shape, t in entry["folded"]]
    interface = Interface(Signature([], blanks))
    kernel = target.load(interface, folding["compiled"], _constants(signature, folding))
    return list(kernel(out=tuple(aligned_empty(shape_of(x, {}), x.dtype) for x in blanks)))
