"""Importing ONNX models."""

# ruff: noqa: E402
from tensorc.extras import require

require("onnx", extra="onnx", feature="reading an ONNX model")

from tensorc.onnx import backend
from tensorc.onnx.errors import ModelError, UnknownValueError, UnsupportedError
from tensorc.onnx.loading import load

__all__ = ["ModelError", "UnknownValueError", "UnsupportedError", "backend", "load"]
