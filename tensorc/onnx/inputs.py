"""A graph's inputs as placeholders, with their dimensions fixed or left to each call."""

from collections.abc import Mapping, Sequence
from typing import Any

from onnx import GraphProto, TensorShapeProto, TypeProto, ValueInfoProto

from te.declare import placeholder, var
from te.dtypes import DType
from te.errors import ShapeError
from te.expr import Size, as_index, as_size
from te.tensor import Tensor
from tensorc.onnx.errors import MissingError
from tensorc.onnx.reading import as_dtype

type Shapes = Mapping[str, Size | Sequence[Size]]


def graph_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """The inputs that a call passes. Older exporters list the initializers among them too."""
    weights = {x.name for x in graph.initializer}
    weights.update(x.values.name for x in graph.sparse_initializer)
    return [x for x in graph.input if x.name not in weights]


def declare_inputs(infos: Sequence[ValueInfoProto], shapes: Shapes) -> dict[str, Tensor]:
    """`shapes` maps an input's name to its shape, or a dimension's name to its size.

    Inputs of unsupported types are left out, for the importer to list with what else it lacks.
    """
    by_name = {info.name: info for info in infos}
    dimensions = dict.fromkeys(d.dim_param for x in infos for d in _dimensions(x) if d.dim_param)
    named: dict[str, Size] = {}
    given: dict[str, list[Size]] = {}
    for key, value in shapes.items():
        if key in by_name and (isinstance(value, Sequence) or key not in dimensions):
            given[key] = _checked_shape(by_name[key], value)
            for dimension, size in zip(_dimensions(by_name[key]), given[key], strict=False):
                named.setdefault(dimension.dim_param, size)
        elif key in dimensions:
            named[key] = _checked_size(key, value)
        else:
            raise ShapeError(
                f"shapes= names {key!r}, but the inputs are {list(by_name)} and their named "
                f"dimensions are {list(dimensions)}"
            )

    def extent(name: str, axis: int, dimension: TensorShapeProto.Dimension) -> Size:
        if _is_fixed(dimension):
            return dimension.dim_value
        if dimension.dim_param in ("", "?"):
            return var(f"{name}_{axis}")
        return named.setdefault(dimension.dim_param, var(dimension.dim_param))

    tensors = {}
    for name, info in by_name.items():
        try:
            dtype = input_dtype(info)
        except MissingError:
            continue
        if name not in given and not _type(info).tensor_type.HasField("shape"):
            raise ShapeError(f"the model gives the input {name!r} no shape; give one in shapes=")
        declared = [extent(name, axis, d) for axis, d in enumerate(_dimensions(info))]
        tensors[name] = placeholder(given.get(name, declared), dtype, name)
    return tensors


def input_dtype(info: ValueInfoProto) -> DType:
    if not _type(info).HasField("tensor_type"):
        raise MissingError("it is not a tensor")
    return as_dtype(_type(info).tensor_type.elem_type)


def is_fixed(info: ValueInfoProto) -> bool:
    """Whether the model gives the input's whole shape."""
    return _type(info).tensor_type.HasField("shape") and all(map(_is_fixed, _dimensions(info)))


def _type(info: ValueInfoProto) -> TypeProto:
    """An optional input must be passed like any other."""
    is_optional = info.type.HasField("optional_type")
    declared: TypeProto = info.type.optional_type.elem_type if is_optional else info.type
    return declared


def _dimensions(info: ValueInfoProto) -> Sequence[TensorShapeProto.Dimension]:
    return list(_type(info).tensor_type.shape.dim)


def _is_fixed(dimension: TensorShapeProto.Dimension) -> bool:
    return dimension.HasField("dim_value") and dimension.dim_value >= 0


def _checked_size(name: str, value: Any) -> Size:
    index = as_index(value)
    if index is None or not index.is_size or index.hi < 0:
        raise ShapeError(
            f"{value!r}, given for {name!r}, is not a non-negative integer or a te.var"
        )
    return as_size(index)


def _checked_shape(info: ValueInfoProto, value: Any) -> list[Size]:
    if not isinstance(value, Sequence):
        raise ShapeError(f"the shape of {info.name!r} must be a tuple, but is {value!r}")
    shape, declared = [_checked_size(info.name, size) for size in value], _dimensions(info)
    if _type(info).tensor_type.HasField("shape") and (
        len(shape) != len(declared)
        or any(_is_fixed(d) and n != d.dim_value for n, d in zip(shape, declared, strict=True))
    ):
        shown = ", ".join(
            str(d.dim_value) if _is_fixed(d) else d.dim_param or "?" for d in declared
        )
        raise ShapeError(f"the input {info.name!r} must have shape ({shown}), not {tuple(shape)}")
    return shape
