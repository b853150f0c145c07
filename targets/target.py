"""What the driver needs of a target, and what a kernel needs of a loaded program."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from schedules.machine import Machine
from targets.profile import describe_steps
from te.dtypes import Array, DType
from te.interface import Interface

if TYPE_CHECKING:
    from codegen.source import Source
    from targets.kernel import Kernel

OUT_OF_MEMORY = -1  # a status of the runtime; a program's own are positive

# Runs on the inputs and outputs, and returns a status: None if they do not fit, and 0 for success.
Call = Callable[..., int | None]
Compiled = dict[str, Any]  # what is kept in the cache, as JSON


def describe(source: Source) -> Compiled:
    """The part of `Compiled` that is the same for all targets."""
    return {"source": source.text, "errors": source.errors, "steps": describe_steps(source)}


class Library(Protocol):
    """A loaded program with its constants."""

    workspace: Any  # replaced when it has to grow

    def plan(
        self, arrays: Sequence[tuple[DType, tuple[int, ...]]], inputs: int, sizes: Sequence[int]
    ) -> Call:
        """A function that runs the program on arrays of exactly these types and shapes."""

    def timer(
        self, arrays: Sequence[Array], inputs: int, sizes: Sequence[int]
    ) -> Callable[[], list[float]]:
        """A function that runs the program on these dense arrays, and gives each step's seconds."""


class Translator(Protocol):
    """Turns source text into what is cached."""

    machine: Machine

    @property
    def identity(self) -> str:
        """Changes when the same source might compile to something else."""

    def prepare(self) -> None:
        """Do ahead what loading needs, while the source is being generated."""

    def precompile(self, unit: str) -> None:
        """Do ahead the part of `compile` that needs just this one of the source's units."""

    def compile(self, source: Source) -> Compiled: ...

    def is_intact(self, compiled: Compiled) -> bool:
        """Whether all that it refers to is still in the cache."""


class Target(Translator, Protocol):
    def load(
        self, signature: Interface, compiled: Compiled, constants: Sequence[Array]
    ) -> Kernel: ...
