"""The C target."""

import ctypes
import os
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

from schedules.machine import Machine
from targets import cache
from targets.c import host, loader
from targets.c.toolchain import ISA_FLAGS, Compiler, find_compiler
from targets.kernel import Kernel
from targets.target import Compiled, describe
from te.dtypes import Array
from te.interface import Interface

if TYPE_CHECKING:
    from codegen.source import Source


class C:
    def __init__(self) -> None:
        self.machine = host.machine()

    @cached_property
    def compiler(self) -> Compiler:
        return find_compiler()

    @property
    def identity(self) -> str:
        return self.compiler.identity

    def prepare(self) -> None:
        loader.runtime(self.compiler)

    def precompile(self, unit: str) -> None:
        self.compiler.object(unit, ISA_FLAGS[self.machine.isa])

    def compile(self, source: Source) -> Compiled:
        library = self.compiler.library(source.units, ISA_FLAGS[self.machine.isa])
        return describe(source) | {"library": library}

    def is_intact(self, compiled: Compiled) -> bool:
        return cache.read(compiled["library"]) is not None

    def load(self, signature: Interface, compiled: Compiled, constants: Sequence[Array]) -> Kernel:
        runtime, steps = loader.runtime(self.compiler), len(compiled["steps"])
        remake = partial(self.compiler.link, [compiled["source"]], ISA_FLAGS[self.machine.isa])
        code = loader.open_library(compiled["library"], remake, ctypes.CDLL)
        return Kernel(signature, loader.Library(code, runtime, constants, steps), compiled)


class CText:
    """C that is only printed, for any machine. Its constants are folded here, on the host."""

    def __init__(self, machine: Machine):
        self.machine, self.host = machine, C()
        self.identity = f"text, folded on {os.uname().machine} {self.host.machine}"

    def prepare(self) -> None:
        pass

    def precompile(self, unit: str) -> None:
        pass

    def compile(self, source: Source) -> Compiled:
        (workspace,) = source.workspace
        return describe(source) | {"fixed_workspace": workspace.value}

    def is_intact(self, compiled: Compiled) -> bool:
        return True
