"""What a converter is given, what it returns, and how it is registered."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from onnx import GraphProto
from onnx.defs import OpSchema

from te import dtypes
from te.dtypes import Array, DType
from te.expr import Size
from te.tensor import Tensor
from tensorc.onnx.errors import DataSizeError, ModelError, UnknownValueError, UnsupportedError
from tensorc.onnx.folding import Folder
from tensorc.onnx.reading import as_dtype

OLDEST, NEWEST = 7, 29  # the opsets that the converters are written for

type Key = int | str


@dataclass(frozen=True)
class Padded:
    """An output whose size depends on data: the first `count` places of `tensor` along `axis`.

    `count` is an integer tensor of one element. Outputs of equal size share one `count`.
    """

    tensor: Tensor
    count: Tensor
    axis: int = 0


type Results = Tensor | Padded | Sequence[Tensor | Padded | None]
type Converter = Callable[[Node], Results]


class Context(Protocol):
    """Where a node stands in its model."""

    def subgraph(self, graph: GraphProto) -> Sequence[Tensor | None]:
        """The outputs of one of the node's graphs."""

    def expand(self) -> Sequence[Tensor | None]:
        """The node's outputs by way of the function body that ONNX defines for its operator."""


@dataclass(frozen=True)
class Node:
    """One use of an operator.

    A key is an input's position, or the name that ONNX gives an input or an attribute. So
    `ints("axes")` serves both the versions where `axes` is an attribute and those where it is not.
    """

    schema: OpSchema
    slots: Sequence[Tensor | None]  # the inputs, with None for those left out
    attributes: Mapping[str, Any]  # with the schema's defaults
    outputs: Sequence[str]  # their names, with "" for those left out
    folder: Folder
    context: Context

    @property
    def operator(self) -> str:
        return self.schema.name

    @property
    def version(self) -> int:
        """The opset in which this form of the operator appeared."""
        return self.schema.since_version

    @property
    def inputs(self) -> list[Tensor]:
        return [x for x in self.slots if x is not None]

    def input(self, key: Key) -> Tensor:
        if (x := self.optional(key)) is None:
            raise ModelError(f"the input {self._name(key)} is missing")
        return x

    def optional(self, key: Key) -> Tensor | None:
        if isinstance(key, str):
            names = [formal.name for formal in self.schema.inputs]
            key = names.index(key) if key in names else len(self.slots)
        return self.slots[key] if key < len(self.slots) else None

    def __getitem__(self, name: str) -> Any:
        """An attribute, or its default. Text is a `str`, and a tensor is an array."""
        if name not in self.attributes:
            raise ModelError(f"the attribute {name!r} is missing")
        return self.attributes[name]

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute that may have no default, or may not exist in this version."""
        return self.attributes.get(name, default)

    def has(self, key: Key) -> bool:
        return key in self.attributes or self.optional(key) is not None

    def wants(self, position: int) -> bool:
        """Whether the node has this optional output."""
        return position < len(self.outputs) and bool(self.outputs[position])

    def dtype(self, name: str, default: Any = None) -> DType:
        """The type that an attribute stands for, or `default` if it is absent or 0."""
        if default is not None and not self.get(name):
            return dtypes.as_dtype(default)
        return as_dtype(self[name])

    def choice[Choice](self, name: str, options: Mapping[Any, Choice]) -> Choice:
        """What `options` holds for the attribute's value. Any other value is refused."""
        if self[name] not in options:
            raise UnsupportedError(f"{name}={self[name]!r} is not one of {tuple(options)}")
        return options[self[name]]

    def known(self, key: Key) -> Array | None:
        """The value, if it is present and known at build time. For shortcuts that can be missed."""
        if key in self.attributes:
            return np.asarray(self[str(key)])
        x = self.optional(key)
        return None if x is None else self.folder.array(x)

    def array(self, key: Key) -> Array:
        """A value that must be known at build time."""
        if (value := self.known(key)) is None:
            raise self._unknown(key)
        return value

    def number(self, key: Key, default: Any = None) -> Any:
        """A known value of one element, as a Python number."""
        if default is not None and not self.has(key):
            return default
        value = self.array(key)
        if value.size != 1:
            raise ModelError(f"{self._name(key)} must be one number, but has shape {value.shape}")
        return float(value.item()) if dtypes.is_float(value.dtype) else value.item()

    def ints(self, key: Key, default: Sequence[int] | None = None) -> list[int]:
        """Known integers, flattened."""
        if default is not None and not self.has(key):
            return list(default)
        return [int(value) for value in self.array(key).flat]

    def sizes(self, key: Key, default: Sequence[Size] | None = None) -> list[Size]:
        """Like `ints`, but each may also be an expression of run-time sizes."""
        if default is not None and not self.has(key):
            return list(default)
        x = self.optional(key)
        elements = None if x is None else self.folder.elements(x)
        if elements is not None and any(element.vars for element in elements):
            return list(map(self.folder.size, elements))
        if x is not None and self.folder.inputs(x):
            raise DataSizeError(self._unknown(key), x)
        return list(self.ints(key))

    def _name(self, key: Key) -> str:
        formals = self.schema.inputs
        return repr(formals[key].name if isinstance(key, int) and key < len(formals) else key)

    def _unknown(self, key: Key) -> UnknownValueError:
        inputs = sorted(x.name for x in self.folder.inputs(self.input(key)))
        cause = (
            f"the data of {', '.join(map(repr, inputs))}; fix it with values="
            if inputs
            else "run-time sizes; fix them with shapes="
        )
        return UnknownValueError(
            f"{self._name(key)} must be known at build time, but depends on {cause}, "
            "or use tensorc.onnx.backend",
            inputs,
        )


_CONVERTERS: dict[str, dict[int, Converter]] = {}


def converter(*operators: str, since: int = 1) -> Callable[[Converter], Converter]:
    """Register a function for these operators, from the version `since` to the next registered."""

    def register(function: Converter) -> Converter:
        for operator in operators:
            versions = _CONVERTERS.setdefault(operator, {})
            assert since not in versions, f"{operator} has two converters since version {since}"
            versions[since] = function
        return function

    return register


def find_converter(schema: OpSchema) -> Converter | None:
    versions = {} if schema.domain else _CONVERTERS.get(schema.name, {})
    earlier = [since for since in versions if since <= schema.since_version <= NEWEST]
    return versions[max(earlier)] if earlier else None
