"""From ONNX's files and messages to arrays, types and attribute values."""

import io
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import AttributeProto, ModelProto, SparseTensorProto, TensorProto, numpy_helper

from te import dtypes
from te.declare import as_dims
from te.dtypes import Array, DType
from te.errors import ArgumentError
from tensorc.onnx.errors import MissingError, ModelError

type Source = ModelProto | bytes | str | os.PathLike[str] | io.BufferedIOBase


def as_dtype(code: int) -> DType:
    """The dtype for one of ONNX's numbers for element types."""
    if not code or code not in TensorProto.DataType.values():
        raise ModelError(f"{code!r} is not one of ONNX's element types")
    dtype = onnx.helper.tensor_dtype_to_np_dtype(code)
    if dtype.name not in dtypes.NAMES:
        raise MissingError(f"the type {TensorProto.DataType.Name(code)} is not supported")
    return dtype


class Reader:
    """A model, and the folder that its external weights must lie in."""

    def __init__(self, source: Source):
        self.folder: Path | None = None
        self._stores: list[Path] = []
        name = "the model"
        if isinstance(source, str | os.PathLike):
            path = Path(source)
            self.folder, name = path.absolute().parent, str(path)
            try:
                source = path.read_bytes()
                # In a download cache, a model and its weights are links into one other folder.
                self._stores = [self.folder.resolve(), path.resolve().parent]
            except (OSError, ValueError) as error:
                raise ModelError(f"{name} cannot be read: {error}") from None
        if isinstance(source, io.BufferedIOBase):
            source = source.read()
        if isinstance(source, bytes):
            try:
                source = ModelProto.FromString(source)
            except DecodeError:
                is_zip = source.startswith(b"PK")
                raise ModelError(
                    f"{name} is truncated, nested too deeply, or not ONNX"
                    + "; it is a ZIP file, as PyTorch saves: use torch.onnx.export" * is_zip
                ) from None
        if not isinstance(source, ModelProto):
            raise ArgumentError(
                f"a model must be a path, a binary file, bytes or an onnx.ModelProto, "
                f"not {type(source).__name__}"
            )
        if not source.graph.output or not source.opset_import:
            raise ModelError(f"{name} has no outputs or no opset, so it is truncated or not ONNX")
        self.model = source

    def array(self, tensor: TensorProto | SparseTensorProto) -> Array:
        shape = tuple(tensor.dims)
        name = tensor.name if isinstance(tensor, TensorProto) else tensor.values.name
        if min(shape, default=0) < 0:
            raise ModelError(f"the tensor {name!r} has the negative shape {shape}")
        as_dims(shape, name)
        try:
            if isinstance(tensor, SparseTensorProto):
                return self._dense(tensor)
            dtype = as_dtype(tensor.data_type)
            if tensor.data_location == TensorProto.EXTERNAL:
                return self._external(tensor, dtype).reshape(shape)
            return numpy_helper.to_array(tensor)
        except ModelError:
            raise
        except (ValueError, TypeError, OSError, MemoryError) as error:
            raise ModelError(
                f"the data of the tensor {name!r} of shape {shape} cannot be read: {error}"
            ) from None

    def attribute(self, attribute: AttributeProto) -> Any:
        """The attribute's value, with text decoded and tensors as arrays."""
        value = onnx.helper.get_attribute_value(attribute)
        return list(map(self._plain, value)) if isinstance(value, list) else self._plain(value)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, TensorProto | SparseTensorProto):
            return self.array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _dense(self, tensor: SparseTensorProto) -> Array:
        values, indices = self.array(tensor.values), self.array(tensor.indices)
        dense = np.zeros(tuple(tensor.dims), values.dtype)
        places = tuple(indices.T) if indices.ndim == 2 else np.unravel_index(indices, dense.shape)
        dense.flat[np.ravel_multi_index(places, dense.shape)] = values
        return dense

    def _external(self, tensor: TensorProto, dtype: DType) -> Array:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        what = f"the weight file {location!r} of {tensor.name!r}"
        if self.folder is None:
            raise ModelError(f"{what} can be found only if the model is given by its path")
        path = (self.folder / location).resolve()
        is_named_inside = not Path(location).is_absolute() and ".." not in Path(location).parts
        folder, store = self._stores
        if not (path.is_relative_to(folder) or (is_named_inside and path.is_relative_to(store))):
            raise ModelError(f"{what} leads to {path}, outside the model's folder {self.folder}")
        if not path.is_file():
            raise ModelError(f"{what} is missing from {self.folder}")
        count, offset = math.prod(tensor.dims), int(entries.get("offset", 0))
        length = count * dtype.itemsize
        if int(entries.get("length", length)) != length:
            raise ModelError(f"{what} gives it {entries['length']} bytes, but it needs {length}")
        if not 0 <= offset <= path.stat().st_size - length:
            raise ModelError(f"{what} is truncated: it lacks bytes {offset} to {offset + length}")
        return np.fromfile(path, dtype, count, offset=offset)
