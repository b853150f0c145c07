"""The files that every export has, whatever runs its kernels."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2

from codegen.names import Names
from codegen.source import templates_beside
from codegen.wrapping import wrap
from te.index import MAX_SIZE, Index
from te.signature import Signature
from tensorc.aot import names, statuses
from tensorc.aot.folder import Contents, checksum
from tensorc.aot.function import SUFFIXES, Function
from tensorc.aot.sizes import SizeCode, SizePrinter
from tensorc.aot.statuses import Statuses
from tensorc.aot.weights import Weights

Progress = Callable[[str], object]
_MOST_TEXT_BYTES = 32 * 1024  # of weights that are written as C
_OWN_SUFFIXES = (
    *("_status_text", "_id", "_variant", "_set_threads", "_num_threads", "_task", "_parallel_for"),
    *("_session", "_open", "_open_queue", "_close"),
)


class Source(NamedTuple):
    """A file to compile."""

    name: str
    flags: Sequence[str] = ()


class Values:
    """The integers that a call works out from its sizes. The bytes of its arrays come first."""

    def __init__(self, function: Function):
        self.indices = [argument.bytes for argument in function.arguments]
        self._places: dict[Index, int] = {}
        self.extents = [[self.place(n) for n in x.tensor.dims] for x in function.shaped]

    def place(self, index: Index) -> int:
        if index not in self._places:
            self._places[index] = len(self.indices)
            self.indices.append(index)
        return self._places[index]


class Library:
    """A backend adds its kernels and settings, and then calls `finish`."""

    def __init__(self, name: str, signatures: Mapping[str, Signature], weights_as: str | None):
        """The key "" is for a function that has the library's own name."""
        self.name, self.prefix, self._weights_as = name, names.constant_prefix(name), weights_as
        symbols = {key: f"{name}_{key}" if key else name for key in signatures}
        public = [symbol + suffix for symbol in symbols.values() for suffix in SUFFIXES]
        public += [name + suffix for suffix in _OWN_SUFFIXES]
        names.check_symbols(public)
        taken = names.parameter_names(public)
        self.functions = [
            Function(key or name, symbols[key], signature, Names(taken))
            for key, signature in signatures.items()
        ]
        self.values = {function: Values(function) for function in self.functions}
        self.statuses, self.weights = Statuses(), Weights()
        self.files: dict[str, Contents] = {}
        self.sources = [Source(f"{name}.c")]
        self.embedded: dict[str, str] = {}  # the file that is linked in under each symbol
        self.kernel_files: dict[Function, str] = {}  # the best variant's

    def add(self, name: str, text: str, flags: Sequence[str] | None = None) -> None:
        """A file with `flags` is compiled into the library."""
        self.files[name] = [text.encode()]
        if flags is not None:
            self.sources.append(Source(name, flags))

    def render(self, template: str, /, **values: Any) -> str:
        shared = {"library": self, "name": self.name, "NAME": self.prefix}
        return _templates().get_template(f"{template}.jinja").render(shared | values)

    def finish(self, backend: str, **settings: Any) -> dict[str, Any]:
        """Adds the remaining files, and gives what `load` needs to know of them."""
        printer = SizePrinter(self.prefix, self.statuses, self.weights)
        code: dict[Function, SizeCode] = {
            function: printer.code(function, values.indices)
            for function, values in self.values.items()
        }
        self._add_weights(is_c99=settings["is_c99"])
        settings |= {"backend": backend, "code": code, "printer": printer}
        for file, template in (
            (f"{self.name}.h", "header.h"),
            ("main.c", "main.c"),
            ("Makefile", "Makefile"),
            ("CMakeLists.txt", "CMakeLists.txt"),
            (f"{self.name}.c", f"{backend}.c"),
        ):
            self.add(file, self.render(template, **settings))
        functions = {
            function.key: function.to_json() | {"source": self.kernel_files[function]}
            for function in self.functions
        }
        # The built library carries this, so that `load` can tell one that is out of date.
        parts = [json.dumps(functions), *map(checksum, self.files.values())]
        identity = checksum([part.encode() for part in parts])[:32]
        ending = f'\nconst char *{self.name}_id(void) {{ return "{identity}"; }}\n'
        self.files[f"{self.name}.c"] = [*self.files[f"{self.name}.c"], ending.encode()]
        return {"name": self.name, "id": identity, "functions": functions}

    def _add_weights(self, *, is_c99: bool) -> None:
        file, size = f"{self.name}_weights", self.weights.size
        form = self._weights_as or ("text" if size <= _MOST_TEXT_BYTES else "binary")
        if size and form == "text":
            self.add(f"{file}.c", self.render("weights.c", is_c99=is_c99), ())
        elif size:
            self.files[f"{file}.bin"] = self.weights.parts
            self.embedded[f"tc_{file}"] = f"{file}.bin"
        if self.embedded:
            self.add(f"{self.name}_data.S", self.render("data.S"), ())


@cache
def _templates() -> jinja2.Environment:
    templates = templates_beside(__file__)
    templates.filters |= {"as_string": names.as_string, "comment": names.as_comment, "wrap": wrap}
    templates.globals |= {
        "MAX_SIZE": MAX_SIZE,
        "Status": statuses.Status,
        "FIRST_SHAPE_ERROR": statuses.FIRST_SHAPE_ERROR,
        "FIRST_INDEX_ERROR": statuses.FIRST_INDEX_ERROR,
    }
    return templates
