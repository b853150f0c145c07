"""A library whose kernels are C: each function's source for each variant, and the threads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from schedules.machine import Machine
from schedules.words import is_integer_product
from targets.c import host, named, toolchain
from targets.c.loader import runtime_source
from targets.c.named import GROUPS, VARIANTS, Variant
from targets.c.target import C
from te.errors import SettingError
from te.tensor import Compute
from tensorc import driver
from tensorc.aot.function import Function
from tensorc.aot.library import Library, Progress
from tensorc.recipes import Recipe

THREADS = ("pool", "host", "none")
_C99_FLAGS = ("-std=c99", *toolchain.CODE_FLAGS)
_C11_FLAGS = ("-std=c11", *toolchain.CODE_FLAGS)


class Program(NamedTuple):
    """One variant of one function."""

    symbol: str  # which the names of its own functions start with
    weights: list[int]  # the offset of each constant
    statuses: list[int]  # the library's, for each of its own
    workspace: int | None  # for one thread, if that is fixed


class Cpu:
    """The settings of such a library, checked."""

    def __init__(self, target: object, threads: str | None, cores: int | None):
        self.variants = _variants(target)
        given = target if isinstance(target, tuple | list) else [target]
        self.implied = {x for x in self.variants if x.name not in given and target != "c"}
        first = next(iter(self.variants))
        self.is_c99 = first.isa == "c99"
        self.threads = ("none" if self.is_c99 else "pool") if threads is None else threads
        if self.threads not in THREADS:
            raise SettingError(f"threads must be one of {THREADS}, but is {threads!r}")
        if self.is_c99 and self.threads == "pool":
            raise SettingError(
                "the pool of threads is not C99; choose the threads 'host' or 'none'"
            )
        if cores is not None and not (type(cores) is int and 1 <= cores <= host.MAX_THREADS):
            raise SettingError(f"cores must be from 1 to {host.MAX_THREADS}, but is {cores!r}")
        if self.threads == "none" and cores not in (None, 1):
            raise SettingError(f"a library with no threads runs on one core, not {cores}")
        if self.is_c99 and self.threads == "host":
            cores = cores or 2
        if cores := 1 if self.threads == "none" else cores:
            self.variants = {x: replace(own, cores=cores) for x, own in self.variants.items()}
        self.architecture, self.cores, self.is_host = first.architecture, cores, target == "c"

    def fill(
        self, library: Library, recipes: Mapping[str, Recipe], progress: Progress
    ) -> dict[str, Any]:
        if not any(map(_multiplies_integers, library.functions)):  # they would be mere copies
            for variant in self.implied:
                if variant.dot_product:
                    del self.variants[variant]
        programs: dict[Function, list[Program]] = {function: [] for function in library.functions}
        for function, own in programs.items():
            for variant in self.variants:
                progress(f"Generating {function.symbol} for {variant.name}")
                own.append(self._program(library, function, variant, recipes[function.key]))
        if self.threads == "pool":
            text = library.render("pool.c", runtime=runtime_source("threads.c", "cores.c"))
            library.add(f"{library.name}_threads.c", text, ())
        return library.finish(
            "cpu",
            programs=programs,
            variants=list(self.variants),
            description="; ".join(variant.description for variant in self.variants),
            features=toolchain.ISA_FEATURES,
            architecture=self.architecture,
            threads=self.threads,
            most_threads=host.MAX_THREADS,
            is_c99=self.is_c99,
            flags=_C99_FLAGS if self.is_c99 else _C11_FLAGS,
            libraries=["-lm", *["-pthread"] * (self.threads == "pool")],
        )

    def _program(
        self, library: Library, function: Function, variant: Variant, recipe: Recipe
    ) -> Program:
        machine = self.variants[variant]
        recipe = (
            recipe.on(C(), self.cores) if self.is_host else recipe.on_named(machine, self.cores)
        )
        printed, constants = driver.emit(function.signature, machine, recipe)
        stem = f"{function.symbol}_{variant.name.rpartition('-')[2]}"
        text = library.render(
            "kernels.c",
            function=function,
            variant=variant,
            symbol=f"tc_{stem}",
            features=toolchain.ISA_FEATURES.get(variant.isa, ()),
            source=printed["source"],
        )
        library.add(f"{stem}_kernels.c", text, toolchain.ISA_FLAGS[variant.isa])
        library.kernel_files.setdefault(function, f"{stem}_kernels.c")
        return Program(
            f"tc_{stem}",
            list(map(library.weights.add, constants)),
            list(map(library.statuses.for_index, printed["errors"])),
            printed["fixed_workspace"],
        )


def _multiplies_integers(function: Function) -> bool:
    operations = function.signature.operations
    return any(isinstance(op, Compute) and is_integer_product(op.body) for op in operations)


def _variants(target: object) -> dict[Variant, Machine]:
    """Best first."""
    if target == "c":
        machine = host.machine()
        return {named.host_variant(machine): machine}
    given: Sequence[Any] = (
        target if isinstance(target, Sequence) and not isinstance(target, str) else [target]
    )
    known = [*GROUPS, *VARIANTS]
    if not given or not all(name in known for name in given):
        raise SettingError(
            f"the target must be one of {('c', 'opencl', *known)}, a list of named ones or a "
            f"tensorc.OpenCL, but is {target!r}"
        )
    chosen = {member for name in given for member in GROUPS.get(name, [name])}
    variants = [variant for variant in VARIANTS.values() if variant.name in chosen]
    if len({variant.architecture for variant in variants}) > 1:
        raise SettingError(
            f"one library cannot be for all of {list(given)}: their architectures differ"
        )
    return {variant: variant.machine for variant in variants}
