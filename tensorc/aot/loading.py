"""`load`: a built export as a kernel. It calls the functions of the header, as C would."""

import ctypes
import os
import shlex
import struct
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from targets.arrays import address_of, aligned_empty, buffer_forms, fit_forms
from targets.kernel import Kernel
from targets.target import Call
from te import node
from te.dtypes import UINT8, Array, DType, as_dtype
from te.encoding import decode
from te.errors import ArgumentError
from te.index import Var
from te.interface import Interface
from te.signature import Signature
from te.sizes import GivenSize
from te.tensor import Placeholder, Tensor
from tensorc.aot.errors import ExportError
from tensorc.aot.folder import MANIFEST, as_path, read_manifest
from tensorc.aot.statuses import error_type

_Pointer, _Size = ctypes.c_void_p, ctypes.c_int64
_ELF_HEADER, _ELF_64_LITTLE = struct.Struct("<6s34xQ10xHH"), b"\x7fELF\x02\x01"


def load(folder: str | os.PathLike[str], function: str | None = None) -> Kernel:
    """A function of the export in `folder`, which `make` has built. No compiler is needed."""
    path = as_path(folder)
    if not path.is_dir():
        raise ExportError(f"{path} cannot be loaded, since it is not a folder")
    manifest = read_manifest(path)
    if manifest is None or "functions" not in manifest:
        problem = "is unfinished" if manifest else f"has no {MANIFEST} that this tensorc wrote"
        raise ExportError(f"{path} cannot be loaded, since it {problem}; export to it first")
    functions = manifest["functions"]
    if function is None and len(functions) == 1:
        (function,) = functions
    if function not in functions:
        wrong = "" if function is None else f", and not {function!r}"
        raise ArgumentError(f"name one of the functions {list(functions)} of {path}{wrong}")
    description = functions[function]
    exported = _Exported(_open(path, manifest), manifest["name"], description)
    source = ""
    with suppress(OSError):  # a folder may be shipped without its sources
        source = (path / description["source"]).read_text("utf-8", "replace")
    return Kernel(_Interface(description, exported), exported, {"source": source, "steps": []})


def _open(folder: Path, manifest: Mapping[str, Any]) -> ctypes.CDLL:
    file, make = folder / f"lib{manifest['name']}.so", f"`make -C {shlex.quote(str(folder))}`"
    if not file.exists():
        raise ExportError(f"{file} has not been built; run {make}")
    if _is_cut_short(file):
        raise ExportError(f"{file} is cut short; copy it again, or remove it and run {make}")
    # A path that was loaded before would give the old code, even if the file has been built anew.
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch, file.name)
        link.symlink_to(file.absolute())
        try:
            library = ctypes.CDLL(str(link))
            identity = library[f"{manifest['name']}_id"]
        except (OSError, AttributeError) as error:
            reason = str(error).removeprefix(f"{link}: ")
            raise ExportError(f"{file} is not for this machine, or is damaged ({reason})") from None
    identity.restype = ctypes.c_char_p
    if identity().decode() != manifest["id"]:
        raise ExportError(f"{file} was built from an earlier export; run {make}")
    return library


def _is_cut_short(file: Path) -> bool:
    """Loading such a file ends the process. A whole ELF file ends with its table of sections."""
    with file.open("rb") as stream:
        header = stream.read(_ELF_HEADER.size).ljust(_ELF_HEADER.size, b"\0")
    kind, table, entry_bytes, entries = _ELF_HEADER.unpack(header)
    return bool(kind == _ELF_64_LITTLE and file.stat().st_size < table + entry_bytes * entries)


class _Exported:
    """A `targets.target.Library` for one function."""

    workspace = None  # its plans hold on to none

    def __init__(self, library: ctypes.CDLL, name: str, description: Mapping[str, Any]):
        self._library, self._symbol = library, description["symbol"]
        self._status_text = library[f"{name}_status_text"]
        self._status_text.restype = ctypes.c_char_p
        self._given = len(description["given_sizes"])
        self._spare: list[Array] = []  # workspaces that no call is using

    def given_sizes(self, operands: Sequence[Array], sizes: Sequence[int]) -> list[int]:
        found = [_Size() for _ in range(self._given)]
        pointers = (_Pointer(array.ctypes.data) for array in operands)
        find = self._library[f"{self._symbol}_sizes"]
        self._check(find(*pointers, *map(_Size, sizes), *map(ctypes.byref, found)))
        return [size.value for size in found]

    def check_sizes(self, sizes: Sequence[int], outputs: int) -> None:
        """`outputs` is how many of them have a shape that depends on the sizes."""
        if sizes:
            shapes = self._library[f"{self._symbol}_shapes"]
            self._check(shapes(*map(_Size, sizes), *[None] * outputs))

    def plan(
        self, arrays: Sequence[tuple[DType, tuple[int, ...]]], inputs: int, sizes: Sequence[int]
    ) -> Call:
        forms, run = buffer_forms(arrays), self._library[self._symbol]
        run.argtypes = [*[_Pointer] * len(arrays), *[_Size] * len(sizes), _Pointer]
        measure = self._library[f"{self._symbol}_workspace_size"]
        measure.restype = ctypes.c_size_t
        size = measure(*map(_Size, sizes))

        def call(*given: Any) -> int | None:
            if not fit_forms(given, forms, inputs):
                return None
            workspace = self._workspace(size)
            status = run(*map(address_of, given), *sizes, address_of(workspace))
            self._spare.append(workspace)
            self._check(status)
            return 0

        return call

    def timer(self, arrays: Any, inputs: int, sizes: Any) -> Callable[[], list[float]]:
        raise ArgumentError("an export cannot be profiled; profile the kernel that `build` gives")

    def _workspace(self, size: int) -> Array:
        try:  # quicker than `suppress`
            if (workspace := self._spare.pop()).size >= size:
                return workspace
        except IndexError:
            pass
        return aligned_empty((size or 1,), UINT8)

    def _check(self, status: int) -> None:
        if status:
            raise error_type(status)(self._status_text(status).decode(errors="replace"))


class _LibrarySize(GivenSize):
    """A size that the library works out from the values of inputs."""

    __slots__ = ("_interface",)

    def __init__(self, name: str, interface: _Interface):
        super().__init__(name, node.index(0), node.TRUE, "")
        self._interface = interface

    @property
    def operands(self) -> tuple[Tensor, ...]:
        return tuple(self._interface.inputs[n] for n in self._interface.size_operands)

    def evaluate(self, sizes: Mapping[Var, int], inputs: Mapping[Tensor, Array]) -> int:
        interface = self._interface
        dense = [np.require(inputs[x], x.dtype, ("C", "A")) for x in self.operands]
        found = interface.exported.given_sizes(dense, [sizes[size] for size in interface.free])
        return found[interface.sizes.index(self) - len(interface.free)]


class _Interface(Interface):
    """The inputs and outputs that a manifest describes. The library checks the sizes."""

    def __init__(self, description: Mapping[str, Any], exported: _Exported):
        self.exported, self.free = exported, list(map(Var, description["sizes"]))
        given: list[GivenSize] = [_LibrarySize(name, self) for name in description["given_sizes"]]
        sizes = [*self.free, *given]

        def tensor(name: str, dtype: str, shape: Sequence[Any]) -> Tensor:
            dims = [decode(extent, lambda number: sizes[number].index) for extent in shape]
            return Placeholder(name, dims, [as_dtype(dtype)]).outputs[0]

        self.inputs = tuple(tensor(**x) for x in description["inputs"])
        self.size_operands = description["size_operands"]
        outputs = tuple(tensor(**x) for x in description["outputs"])
        # A signature of the inputs alone finds which of their extents gives each size.
        stand_in = Placeholder("", (), [UINT8]).outputs[0]
        super().__init__(Signature([*self.inputs, stand_in], stand_in))
        self.inputs, self.outputs, self.sizes, self._given = self.inputs[:-1], outputs, sizes, given
        self.size_operands = description["size_operands"]
        self.returns_tuple = description["returns_tuple"]

    def solve(self, arrays: Sequence[Array]) -> dict[Var, int]:
        sizes = super().solve(arrays)
        shaped = sum(any(extent.terms for extent in x.dims) for x in self.outputs)
        self.exported.check_sizes(list(sizes.values()), shaped)
        return sizes
