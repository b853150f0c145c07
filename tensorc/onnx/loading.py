"""`load`: a model as ordinary tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

from te import dtypes
from te.declare import as_numbers, constant, elementwise
from te.errors import ArgumentError
from te.signature import as_array
from te.tensor import Placeholder, Tensor
from te.usage import explained
from tensorc.onnx.errors import UnsupportedError
from tensorc.onnx.importer import Importer
from tensorc.onnx.inputs import Shapes, declare_inputs, graph_inputs
from tensorc.onnx.reading import Reader, Source
from tensorc.onnx.stages import parts_of


@explained
def load(
    path_or_model: Source,
    shapes: Shapes | None = None,
    *,
    values: Mapping[str, Any] | None = None,
    padded: bool = False,
) -> tuple[list[Tensor], list[Tensor]]:
    """The model's inputs and outputs, with the graph's names and order, ready for `tensorc.build`.

    `shapes` maps an input's name to its shape, or a dimension's name to its size. Dimensions that
    stay open are run-time sizes. `values` turns the inputs that it names into these constants;
    Python's numbers and lists take the input's type.

    An output whose size depends on data is refused unless `padded` is true. It then has its
    largest size, and for each such output a count of its filled places follows the graph's outputs.
    """
    reader = Reader(path_or_model)
    inputs, imported = convert(reader, shapes or {}, values or {})
    stages, results, counts = imported.stages, list[Tensor](), list[Tensor]()
    problem = f"a size depends on data, at {next((x.name for x in stages.origins), '')!r}"
    for x, info in zip(imported.outputs, reader.model.graph.output, strict=True):
        result, *count = parts_of(stages.origins.get(x, x))
        if any(map(stages.of, (result, *count))):
            raise UnsupportedError(
                f"{problem}, so one kernel cannot use it; use tensorc.onnx.backend"
            )
        results.append(_named(info.name, result, taken=results))
        counts += count
    if counts and not padded:
        raise UnsupportedError(
            f"{problem}; use tensorc.onnx.backend, or pass padded=True to get it with a count"
        )
    return inputs, results + counts


def _named(name: str, x: Tensor, taken: Sequence[Tensor]) -> Tensor:
    """`x` under an output's name, or a copy of it if it must keep its own."""
    if x.name == name:
        return x
    if x in taken or isinstance(x.op, Placeholder) or len(x.op.outputs) > 1:
        return elementwise(lambda element: element, x, name=name)
    x.op.name = name
    return x


def convert(
    reader: Reader, shapes: Shapes, values: Mapping[str, Any]
) -> tuple[list[Tensor], Importer]:
    """The placeholders for the inputs that `values` leaves open, and the imported graph."""
    infos = graph_inputs(reader.model.graph)
    names = [info.name for info in infos]
    if not isinstance(shapes, Mapping) or not isinstance(values, Mapping):
        raise ArgumentError(f"shapes= and values= take dictionaries with keys among {names}")
    if unknown := [name for name in values if name not in names]:
        raise ArgumentError(f"values= names {unknown[0]!r}, but the inputs are {names}")
    literals = {n: as_numbers(x, n) for n, x in values.items() if not hasattr(x, "shape")}
    arrays = {**values, **literals}
    inputs = declare_inputs(infos, {**shapes, **{n: x.shape for n, x in arrays.items()}})
    for name in literals.keys() & inputs.keys():
        arrays[name] = dtypes.convert_safely(literals[name], inputs[name].dtype, name)
    fixed = {n: constant(as_array(arrays[n], x), name=n) for n, x in inputs.items() if n in arrays}
    return [x for name, x in inputs.items() if name not in fixed], Importer(reader, inputs | fixed)
