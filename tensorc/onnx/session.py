"""Running a model on arrays, with kernels made for whatever only a call can tell."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from onnx.backend.base import BackendRep, namedtupledict

from te.dtypes import Array
from te.errors import ArgumentError, DeclarationError, DTypeError, ShapeError
from te.tensor import Tensor
from tensorc.onnx.errors import MissingError, ModelError, UnknownValueError, UnsupportedError
from tensorc.onnx.importer import Importer
from tensorc.onnx.inputs import graph_inputs, is_fixed
from tensorc.onnx.loading import convert, is_ready
from tensorc.onnx.reading import Reader, Source

Build: TypeAlias = "Callable[[list[Tensor], list[Tensor]], Callable[..., Any]]"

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
        self._outputs = namedtupledict("Outputs", self.output_names)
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
        while True:
            if plan := self._plan(arrays):
                try:
                    return self._outputs(*plan.run(arrays))
                except ShapeError:  # perhaps only because an open size is 1, and must broadcast
                    if self._fixes_shapes or not self._has_open_sizes:
                        raise
                    self._fix_shapes(arrays)

    def _fix_shapes(self, arrays: Mapping[str, Array]) -> None:
        """Go over to fixed shapes, unless the model does not take these at all."""
        values = {name: x for name, x in arrays.items() if name in self._fixed}
        convert(self._reader, {name: x.shape for name, x in arrays.items()}, values)
        self._fixes_shapes = True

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
    """Kernels that run in turn. Each result of data-dependent size ends one, and is trimmed."""

    def __init__(self, inputs: list[Tensor], imported: Importer, build: Build):
        self.inputs, self.outputs, self.trimmed = inputs, imported.outputs, imported.trimmed
        self.steps: list[tuple[Callable[..., Any], list[Tensor], list[Tensor]]] = []
        ready, waiting = list(inputs), list(self.trimmed)
        results = [x for x in self.outputs if x not in self.trimmed]
        while waiting or results:
            now = [x for x in waiting if is_ready(self._parts(x), ready)] or waiting
            wanted = [part for x in now for part in self._parts(x)]
            if not now or is_ready(results, ready):
                wanted, results = wanted + results, []
            wanted = list(dict.fromkeys(wanted))
            self.steps.append((build(ready, wanted), ready, wanted))
            ready, waiting = ready + now, [x for x in waiting if x not in now]

    def _parts(self, x: Tensor) -> list[Tensor]:
        return [self.trimmed[x].tensor, self.trimmed[x].count]

    def run(self, arrays: Mapping[str, Array]) -> list[Array]:
        values = {x: arrays[x.name] for x in self.inputs}
        for kernel, inputs, outputs in self.steps:
            values.update(zip(outputs, kernel(*(values[x] for x in inputs)), strict=True))
            for x, result in self.trimmed.items():
                if x not in values and result.tensor in values and result.count in values:
                    filled = np.arange(values[result.count].item())
                    values[x] = values[result.tensor].take(filled, result.axis)
        return [values[x] for x in self.outputs]
