"""What a command works on: an ONNX model, a Python function that declares tensors, or an export."""

import ast
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

from click import ClickException

import tensorc
from te.signature import as_tensors
from te.text import show_kind
from tensorc.packages import PACKAGES
from tensorc.recipes import is_function

if TYPE_CHECKING:
    from schedules.schedule import Schedule
    from tensorc.tuning.winners import ScheduleFunction

Shape = int | tuple[int, ...]
_RETURNS = "(inputs, outputs), (inputs, outputs, schedule), or a dictionary of those"
_ONNX_OPTIONS = {"shapes=": "--shape", "values=": "--value", "padded=True": "--padded"}


class Declaration(NamedTuple):
    inputs: Any
    outputs: Any
    schedule: Schedule | ScheduleFunction | None = None


@dataclass(frozen=True)
class Source:
    """The command's first argument, with the options that say how to read it."""

    text: str
    shapes: Mapping[str, Shape]
    values: Mapping[str, Any]
    padded: bool
    keywords: Mapping[str, Any]
    function: str | None

    def __post_init__(self) -> None:
        if self.keywords and not self.is_python:
            raise ClickException(f"--arg is for file.py:function, and not for {self.text}")
        if (self.values or self.padded) and not self.is_model:
            raise ClickException(f"--value and --padded are for ONNX, and not for {self.text}")

    @property
    def path(self) -> Path:
        return Path(self._parts[0])

    @property
    def is_python(self) -> bool:
        return self.path.suffix.lower() == ".py"

    @property
    def is_export(self) -> bool:
        return self.path.is_dir()

    @property
    def is_model(self) -> bool:
        return not self.is_python and not self.is_export

    @property
    def name(self) -> str:
        return self._parts[1] or self.path.stem

    @property
    def _parts(self) -> tuple[str, str]:
        file, _, function = self.text.rpartition(":")
        return (file, function) if file.lower().endswith(".py") else (self.text, "")

    def declarations(self) -> dict[str, Declaration]:
        """A lone function has the key ""."""
        if self.is_export:
            raise ClickException(f"{self.path} is a folder; give model.onnx or file.py:function")
        if not self.path.exists():
            raise ClickException(f"{self.path} does not exist; give model.onnx or file.py:function")
        found = self._from_python() if self.is_python else {"": self._from_onnx()}
        if self.function is None:
            return found
        if self.function not in found:
            choice = "declares only one" if "" in found else f"has {', '.join(found)}"
            raise ClickException(f"--function is {self.function!r}, but {self.text} {choice}")
        return {self.function: found[self.function]}

    def declaration(self) -> Declaration:
        found = self.declarations()
        if len(found) > 1:
            raise ClickException(f"{self.text} has {', '.join(found)}; choose one with --function")
        return next(iter(found.values()))

    def refuse_shapes(self) -> None:
        """For a command that runs nothing on sizes of its own choice."""
        if self.shapes and not self.is_model:
            raise ClickException(
                "--shape fixes the shapes of an ONNX model; pass a function its sizes with --arg"
            )

    def _from_onnx(self) -> Declaration:
        if self.path.suffix.lower() in (".npy", ".npz"):
            raise ClickException(f"{self.path} holds arrays; give the model or function first")
        try:
            return Declaration(
                *tensorc.onnx.load(self.path, self.shapes, values=self.values, padded=self.padded)
            )
        except tensorc.Error as error:
            message = str(error)
            for keyword, option in _ONNX_OPTIONS.items():
                message = message.replace(keyword, option)
            raise ClickException(message) from None

    def _from_python(self) -> dict[str, Declaration]:
        if not self._parts[1]:
            raise ClickException(f"name the function too, as in {self.path}:declare")
        with _users_code(self.path):
            module = _run_file(self.path)
            function = getattr(module, self.name, None)
            if not callable(function) or isinstance(function, tensorc.te.Tensor):
                own = (name for name, x in vars(module).items() if _is_defined_in(x, module))
                listed = ", ".join(own) or "none"
                raise ClickException(f"{self.path} has no function {self.name!r}; it has {listed}")
            result = function(**self.keywords)
        if not isinstance(result, Mapping) or not result:
            return {"": self._as_declaration(result)}
        if not all(isinstance(key, str) and key for key in result):
            raise ClickException(f"the keys {list(result)} of {self.text} must be functions' names")
        return {key: self._as_declaration(value) for key, value in result.items()}

    def _as_declaration(self, result: Any) -> Declaration:
        if isinstance(result, tuple | list) and len(result) in (2, 3):
            declaration = Declaration(*result)
            schedule = declaration.schedule
            if isinstance(schedule, tensorc.Schedule | None) or is_function(schedule):
                as_tensors(declaration.inputs, "inputs"), as_tensors(declaration.outputs, "outputs")
                return declaration
        raise ClickException(f"{self.text} must return {_RETURNS}, but returned {_outline(result)}")


def parse_shape(text: str) -> Shape:
    """`4` is a size. `1,3,224`, `1x3x224`, `(4,)`, `[4]` and `()` are shapes."""
    inner = text.strip().strip("()[]")
    parts = inner.replace(",", " ").replace("x", " ").replace("×", " ").split()
    if not all(part.isdecimal() for part in parts) or not text.strip():
        raise ValueError(f"{text!r} is not a size such as 4, or a shape such as 1,3,224,224")
    is_size = text.strip().isdecimal()
    return int(text) if is_size else tuple(map(int, parts))


def parse_value(text: str) -> Any:
    """A Python literal, or else the text itself."""
    try:
        return ast.literal_eval(text)
    except SyntaxError, TypeError, ValueError:
        return {"true": True, "false": False}.get(text, text)


def by_name(pairs: Sequence[tuple[str, Any]], what: str) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, value in pairs:
        if name in named:
            raise ClickException(f"{what} {name!r} is given twice")
        named[name] = value
    return named


def _outline(value: object) -> str:
    """Its type, or for a sequence those of its items, as in `(list, Tensor)`."""
    if isinstance(value, tuple | list):
        return f"({', '.join(type(item).__name__ for item in value)})"
    return show_kind(value)


def _is_defined_in(value: object, module: ModuleType) -> bool:
    return callable(value) and getattr(value, "__module__", None) == module.__name__


def _run_file(path: Path) -> ModuleType:
    """It can import the modules beside it, as a script can, but they cannot hide tensorc's."""
    for package in PACKAGES:
        import_module(package)
    sys.path.insert(0, str(path.resolve().parent))
    module = sys.modules["__tensorc_source__"] = ModuleType("__tensorc_source__")
    module.__file__ = str(path)
    exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), vars(module))
    return module


@contextmanager
def _users_code(path: Path) -> Iterator[None]:
    """What it prints stays out of the results, and what it raises is one line with its place."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except ClickException:
        raise
    except SyntaxError as error:
        place = f"{error.filename or path}" + f":{error.lineno}" * bool(error.lineno)
        hint = "; save it as UTF-8" if "null bytes" in error.msg or "decode" in error.msg else ""
        raise ClickException(f"{place}: {error.msg}{hint}") from None
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(path)]
        problem = f"{type(error).__name__}: {error}"
        hint = "; pass arguments as --arg NAME=VALUE" * (type(error) is TypeError and not lines)
        raise ClickException(f"{path}{''.join(lines[-1:])}: {problem}{hint}") from None
