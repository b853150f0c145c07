"""Importing ONNX models."""

# ruff: noqa: E402
from importlib.util import find_spec

from te.errors import Error


class MissingExtraError(Error, ModuleNotFoundError):
    """The `onnx` package is not installed."""


if find_spec("onnx") is None:
    raise MissingExtraError(
        'tensorc.onnx needs the onnx package; in a clone of tensorc, run: pip install ".[onnx]"',
        name="onnx",
    )

from tensorc.onnx import backend
from tensorc.onnx.errors import ModelError, UnknownValueError, UnsupportedError
from tensorc.onnx.loading import load

__all__ = ["ModelError", "UnknownValueError", "UnsupportedError", "backend", "load"]
