"""The errors of importing a model."""

from collections.abc import Iterable

from te.errors import Error
from te.tensor import Tensor


class ModelError(Error, ValueError):
    """A model cannot be read, or breaks ONNX's rules."""


class UnsupportedError(Error, NotImplementedError):
    """A valid model needs an operator, an option or a type that tensorc lacks."""


class MissingError(UnsupportedError):
    """An operator, an opset or a type is lacking, whatever the shapes and values are."""


class UnknownValueError(UnsupportedError):
    """A value is needed at build time, but depends on run-time sizes or on the graph's `inputs`."""

    def __init__(self, message: str, inputs: Iterable[str] = ()):
        super().__init__(message)
        self.inputs = frozenset(inputs)


class DataSizeError(UnknownValueError):
    """`tensor` is to give sizes, but depends on data. An earlier kernel may compute it."""

    def __init__(self, cause: UnknownValueError, tensor: Tensor):
        super().__init__(str(cause), cause.inputs)
        self.tensor = tensor
