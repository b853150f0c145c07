"""`build`: from declared tensors to a kernel, by way of the cache."""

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
from targets.kernel import Kernel
from targets.opencl.target import OpenCL
from targets.target import Compiled, Target, Translator
from te import functions
from te.declare import compute
from te.digest import digest
from te.dtypes import Array
from te.errors import GroupSizeError, SettingError
from te.interface import Interface
from te.signature import Signature, shape_of
from te.tensor import Constant, Tensor
from te.usage import annotated_in_text, explained
from tensorc.packages import PACKAGES, ROOT
from tensorc.recipes import Recipe

if TYPE_CHECKING:
    from codegen.source import Source
    from schedules.schedule import Schedule
    from tensorc.generation import OnUnit
    from tensorc.tuning.records import Files
    from tensorc.tuning.winners import ScheduleFunction

Tensors = Tensor | Sequence[Tensor]
TARGETS: dict[str, type[C | OpenCL]] = {"c": C, "opencl": OpenCL}
# What these declare shows in the digest, and the others only use what is compiled.
_APART = {ROOT / "te" / "ops", *(ROOT / "tensorc" / name for name in ("onnx", "aot", "cli"))}
_COLLECT_AFTER = 200_000  # new objects


class _Program(TypedDict):
    compiled: Compiled
    constants: list[int]  # positions among the declaration's operations


class Entry(TypedDict):
    """All that a later process needs to load a kernel without scheduling it again."""

    main: _Program
    folding: _Program | None
    folded: list[tuple[tuple[int, ...], str]]  # shapes and dtypes


@explained
@annotated_in_text
def build(
    inputs: Tensors,
    outputs: Tensors,
    target: str | OpenCL = "c",
    *,
    schedule: Schedule | ScheduleFunction | None = None,
    winograd: bool = True,
    records: Files | None = None,
) -> Kernel:
    """Compile a function from the placeholders `inputs` to `outputs`, for "c" or "opencl".

    Without a `schedule` the default one is used. `winograd=False` keeps it to direct convolutions.
    `records` is the file, or the files, that `tune` has written.
    """
    chosen = as_target(target)
    recipe = Recipe.of(schedule, winograd, records).on(chosen)
    return build_signature(Signature(inputs, outputs), chosen, recipe)


def build_signature(signature: Signature, target: Target, recipe: Recipe) -> Kernel:
    while True:
        try:
            return load_entry(signature, target, _entry(signature, target, target, recipe))
        except GroupSizeError as error:  # only the compiled kernel knows its limit
            assert target.machine.groups is not None
            if recipe.schedule is not None or error.most >= target.machine.groups.items:
                raise
            groups = replace(target.machine.groups, items=error.most)
            target = copy.copy(target)
            target.machine = replace(target.machine, groups=groups)


def emit(signature: Signature, machine: Machine, recipe: Recipe) -> tuple[Compiled, list[Array]]:
    """The C for any machine, not compiled, and the constants that it takes."""
    text = CText(machine)
    entry = _entry(signature, text, text.host, recipe)
    return entry["main"]["compiled"], _all_constants(signature, entry, text.host)


@annotated_in_text
def default_schedule(
    outputs: Tensors,
    target: str | OpenCL = "c",
    *,
    winograd: bool = True,
    records: Files | None = None,
) -> Schedule:
    """The schedule that `build` uses when it is given none. Print it, save it or change it."""
    return aimed(Recipe.of(None, winograd, records), target).by_default(outputs, machine(target))


def aimed(recipe: Recipe, target: str | OpenCL) -> Recipe:
    """With the records that serve a target, which may be a named machine."""
    if isinstance(target, str) and target in (*VARIANTS, *GROUPS):
        return recipe.on_named(machine(target))
    return recipe.on(as_target(target))


def machine(target: str | OpenCL = "c") -> Machine:
    """What the default schedules know of a target: its vectors, registers, caches and cores."""
    if isinstance(target, str) and target in VARIANTS:
        return VARIANTS[target].machine
    if isinstance(target, str) and target in GROUPS:
        raise SettingError(f"{target!r} is several machines; choose one of {GROUPS[target]}")
    return as_target(target).machine


def as_target(target: str | OpenCL) -> C | OpenCL:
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


def _entry(signature: Signature, target: Translator, folds_on: Target, recipe: Recipe) -> Entry:
    program = cache.key(own_code(), target.identity, repr(target.machine), digest(signature))
    with rare_collections():
        steps, schedule = recipe.resolve(signature, target.machine, program)
        name = f"{cache.key(program, steps)}.json"
        entry = _read_entry(name, target, folds_on)
        if entry is None:
            entry = compile_entry(signature, target, folds_on, schedule)
            cache.write(name, json.dumps(entry).encode())
    return entry


@remember
def own_code() -> str:
    """A hash of the compiler itself, since any change to it may change what it generates."""
    files = sorted(path for name in PACKAGES for path in (ROOT / name).rglob("*"))
    code = (path for path in files if path.suffix in (".py", ".jinja", ".c"))
    return cache.key(*(path.read_bytes() for path in code if _APART.isdisjoint(path.parents)))


@contextmanager
def rare_collections() -> Iterator[None]:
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


def _read_entry(name: str, target: Translator, folds_on: Translator) -> Entry | None:
    data = cache.read(name)
    if data is None:
        return None
    entry: Entry = json.loads(data)
    programs = ((target, entry["main"]), (folds_on, entry["folding"]))
    return entry if all(own.is_intact(x["compiled"]) for own, x in programs if x) else None


def compile_entry(
    signature: Signature, target: Translator, folds_on: Translator, schedule: Callable[[], Schedule]
) -> Entry:
    """`schedule` is called while the target gets ready."""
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

        programs = Programs(signature, schedule(), target.machine)
        main = start(programs.main, programs.constants, target)
        fold = partial(programs.folding, machine=folds_on.machine)
        folding = start(fold, programs.unfolded, folds_on) if programs.folded else None
        prepared.result()
        return Entry(
            main=main.result(),
            folding=folding.result() if folding else None,
            folded=[(shape_of(tensor, {}), tensor.dtype.name) for tensor in programs.folded],
        )
    finally:
        pool.shutdown(cancel_futures=True)


def load_entry(signature: Signature, target: Target, entry: Entry) -> Kernel:
    constants = _all_constants(signature, entry, target)
    return target.load(Interface(signature), entry["main"]["compiled"], constants)


def _all_constants(signature: Signature, entry: Entry, folds_on: Target) -> list[Array]:
    return _constants(signature, entry["main"]) + _fold(signature, entry, folds_on)


def _constants(signature: Signature, program: _Program) -> list[Array]:
    operations = (signature.operations[position] for position in program["constants"])
    return [op.array for op in operations if isinstance(op, Constant)]


def _fold(signature: Signature, entry: Entry, target: Target) -> list[Array]:
    """Run the stages that depend on constants alone."""
    folding = entry["folding"]
    if folding is None:
        return []
    # A kernel needs only the shapes and types of its outputs, so blank ones stand in.
    blanks = [compute(shape, lambda *_, t=t: functions.const(0, t)) for shape, t in entry["folded"]]
    interface = Interface(Signature([], blanks))
    kernel = target.load(interface, folding["compiled"], _constants(signature, folding))
    return list(kernel(out=tuple(aligned_empty(shape_of(x, {}), x.dtype) for x in blanks)))
