"""`load`: a model as ordinary tensors."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from te.declare import constant
from te.errors import ArgumentError
from te.signature import as_array
from te.tensor import Tensor, operations
from tensorc.onnx.errors import UnsupportedError
from tensorc.onnx.importer import Importer
from tensorc.onnx.inputs import Shapes, declare_inputs, graph_inputs
from tensorc.onnx.reading import Reader, Source


def load(
    path_or_model: Source,
    shapes: Shapes | None = None,
    *,
    values: Mapping[str, Any] | None = None,
    padded: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """The model's inputs and outputs, in the graph's order, ready for `tensorc.build`.

    `shapes` maps an input's name to its shape, or a dimension's name to its size. Dimensions that
    stay open are run-time sizes. `values` turns the inputs that it names into these constants.

    An output whose size depends on data is refused unless `padded` is true. It then has its
    largest size, and for each such output a count of its filled places follows the graph's outputs.
    """
    inputs, imported = convert(Reader(path_or_model), shapes or {}, values or {})
    trimmed = imported.trimmed
    results = [trimmed[x].tensor if x in trimmed else x for x in imported.outputs]
    counts = [trimmed[x].count for x in imported.outputs if x in trimmed]
    if trimmed:
        needed = operations(results + counts)
        sizes = {size for op in needed for extent in op.dims for size in extent.vars}
        for x, result in trimmed.items():
            is_read = x.op in needed or not sizes.isdisjoint(x.dims[result.axis].vars)
            if is_read or (x in imported.outputs and not padded):
                way = "" if is_read else ", or pass padded=True to get it padded, with a count"
                raise UnsupportedError(
                    f"the size of {x.name!r} depends on data, so one kernel cannot "
                    f"{'use' if is_read else 'return'} it; use tensorc.onnx.backend{way}"
                )
    return inputs, results + counts


def convert(
    reader: Reader, shapes: Shapes, values: Mapping[str, Any]
) -> tuple[list[Tensor], Importer]:
    """The placeholders for the inputs that `values` leaves open, and the imported graph."""
    if not isinstance(shapes, Mapping) or not isinstance(values, Mapping):
        raise ArgumentError("shapes= and values= take dictionaries whose keys are inputs' names")
    infos = graph_inputs(reader.model.graph)
    names = [info.name for info in infos]
    if unknown := [name for name in values if name not in names]:
        raise ArgumentError(f"values= names {unknown[0]!r}, but the inputs are {names}")
    implied = {name: value.shape for name, value in values.items() if hasattr(value, "shape")}
    inputs = declare_inputs(infos, {**shapes, **implied})
    fixed = {name: constant(as_array(x, inputs[name]), name=name) for name, x in values.items()}
    return [x for name, x in inputs.items() if name not in fixed], Importer(reader, inputs | fixed)
