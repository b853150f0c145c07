"""Running a model on arrays, with kernels made for whatever only a call can tell."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx.backend.base import BackendRep, namedtupledict

from te.dtypes import Array
from te.errors import ArgumentError, DeclarationError, DTypeError, Error, ShapeError
from te.tensor import Tensor
from tensorc.onnx.converters import Padded
from tensorc.onnx.errors import MissingError, ModelError, UnknownValueError, UnsupportedError
from tensorc.onnx.importer import Importer
from tensorc.onnx.inputs import graph_inputs, is_fixed
from tensorc.onnx.loading import convert
from tensorc.onnx.reading import Reader, Source
from tensorc.onnx.stages import parts_of

type Build = Callable[[list[Tensor], list[Tensor]], Callable[..., Any]]

_MOST_PLANS = 32
_MOST_FIXED = 4096  # elements of an input that a plan is made for. A larger one is data


class Session(BackendRep):
    """A prepared model. One plan serves every call if it can.

    Otherwise there is a plan for each value of the inputs that fix a shape or an axis, and if need
    be for each set of input shapes. The most recent plans are kept.
    """

    def __init__(self, model: Source, build: Build):
        self._reader, self._build = Reader(model), build
        graph = self._reader.model.graph
        infos = graph_inputs(graph)
        self.input_names = [info.name for info in infos]
        self.output_names = [info.name for info in graph.output]
        self._outputs: Callable[..., tuple[Any, ...]] = namedtupledict("Outputs", self.output_names)
        self._has_open_sizes, self._fixes_shapes = not all(map(is_fixed, infos)), False
        self._fixed: frozenset[str] = frozenset()
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._plan(None)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """The outputs, by position or by name, for a list of arrays or a dictionary of them."""
        if not isinstance(inputs, Mapping):
            listed = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(self.input_names):
                raise ArgumentError(
                    f"expected the inputs {self.input_names}, but got {len(listed)} arrays"
                )
            inputs = dict(zip(self.input_names, listed, strict=True))
        if set(inputs) != set(self.input_names):
            raise ArgumentError(f"expected the inputs {self.input_names}, but got {list(inputs)}")
        arrays = {name: np.asarray(inputs[name]) for name in self.input_names}
        while (plan := self._plan(arrays)) is None:
            pass
        try:
            return self._outputs(*plan.run(arrays))
        except ShapeError:
            if self._fixes_shapes or not self._has_open_sizes:
                raise
        # Perhaps an open size is 1, and must broadcast. If not, the open sizes stay in use.
        self._fixes_shapes = True
        try:
            return self.run(arrays)
        except Error:
            self._fixes_shapes = False
            raise

    def _plan(self, arrays: Mapping[str, Array] | None) -> _Plan | None:
        """The plan for these arrays, or None on learning that more of them must be fixed."""
        fixed, fixes_shapes = self._fixed, self._fixes_shapes
        values = {name: x for name, x in (arrays or {}).items() if name in fixed}
        shapes = {name: x.shape for name, x in (arrays or {}).items() if fixes_shapes}
        if large := [name for name, x in values.items() if x.size > _MOST_FIXED]:
            raise UnsupportedError(f"a shape or an option is computed from the data {large[0]!r}")
        key = (*shapes.values(), *((n, x.dtype, x.shape, x.tobytes()) for n, x in values.items()))
        plan = self._plans.pop(key, None)
        try:
            plan = plan or _Plan(*convert(self._reader, shapes, values), self._build)
        except MissingError:
            raise
        except (UnsupportedError, DeclarationError, DTypeError, ModelError, ShapeError) as error:
            needed = error.inputs if isinstance(error, UnknownValueError) else frozenset()
            if more := needed.intersection(self.input_names) - fixed:
                self._fixed |= more
            elif self._has_open_sizes and not fixes_shapes:
                self._fixes_shapes = True
            else:
                raise
            return None
        self._plans[key] = plan
        for oldest in list(self._plans)[:-_MOST_PLANS]:
            self._plans.pop(oldest, None)
        return plan


class _Plan:
    """A kernel for each stage of the model."""

    def __init__(self, inputs: list[Tensor], imported: Importer, build: Build):
        stages = imported.stages
        self.inputs, self.outputs, self.origins = inputs, imported.outputs, stages.origins
        self.steps: list[tuple[Callable[..., Any], list[Tensor], list[Tensor]]] = []
        wanted: defaultdict[int, dict[Tensor, None]] = defaultdict(dict)
        for x in (*self.origins, *self.outputs):
            parts = parts_of(self.origins.get(x, x))
            wanted[max(map(stages.of, parts))].update(dict.fromkeys(parts))
        for stage in sorted(wanted):
            results = list(wanted[stage])
            taken = inputs + stages.needed(stage, results)
            self.steps.append((build(taken, results), taken, results))

    def run(self, arrays: Mapping[str, Array]) -> list[Array]:
        values = {x: arrays[x.name] for x in self.inputs}

        def value(x: Tensor) -> Array:
            origin = self.origins.get(x, x)
            if isinstance(origin, Padded):
                filled = np.arange(values[origin.count].item())
                return values[origin.tensor].take(filled, origin.axis)
            return values[origin]

        for kernel, inputs, outputs in self.steps:
            values.update(zip(outputs, kernel(*map(value, inputs)), strict=True))
        return list(map(value, self.outputs))
