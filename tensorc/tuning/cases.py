"""The run-time sizes and the sample inputs that a program is tuned at."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from schedules.trace import is_integer
from te import dtypes
from te.dtypes import Array
from te.errors import ArgumentError, SettingError
from te.index import MAX_SIZE, Var
from te.interface import Interface
from te.signature import Signature, check_requirements, shape_of
from te.tensor import Constant, Tensor
from tensorc.tuning.jobs import Case
from tensorc.tuning.workloads import Cut

Sizes = Mapping[str, int] | Sequence[Mapping[str, int]]


class Call(NamedTuple):
    """What is known of one call of the whole program."""

    sizes: dict[Var, int]
    samples: dict[Tensor, Array]

    def case(self, cut: Cut, *, with_weights: bool = False) -> Case:
        """Float constants can be made up, which spares sending them."""
        arrays = {}
        for row, tensor in cut.sources.items():
            if tensor in self.samples:
                arrays[row] = self.samples[tensor]
            elif isinstance(tensor.op, Constant) and (
                with_weights or not dtypes.is_float(tensor.dtype)
            ):
                arrays[row] = tensor.op.array
        return Case([self.sizes[size] for size in cut.writer.sizes], arrays)


def calls_of(signature: Signature, sizes: Sizes | None, samples: Any) -> list[Call]:
    interface, arrays = Interface(signature), {}
    if samples is not None:
        given = samples if isinstance(samples, list | tuple) else [samples]
        arrays = dict(zip(signature.inputs, map(np.array, signature.arrays(given)), strict=True))
    shown = interface.solve(list(arrays.values())) if arrays else {}
    listed = sizes if isinstance(sizes, list | tuple) and sizes else [sizes or {}]
    calls = []
    for named in listed:
        values = shown | _named(signature, named)
        if missing := [size.name for size in signature.sizes if size not in values]:
            raise SettingError(
                f"say what the run-time sizes {missing} are to be tuned at, as in "
                f"sizes={dict.fromkeys(missing, 128)}, or give samples"
            )
        check_requirements(interface.requirements.values(), values)
        fitting = {x: array for x, array in arrays.items() if array.shape == shape_of(x, values)}
        calls.append(Call(values, fitting))
    return calls


def _named(signature: Signature, named: object) -> dict[Var, int]:
    if not isinstance(named, Mapping):
        raise ArgumentError(f"sizes= takes a dictionary by name, or a list of those, not {named!r}")
    names = list(dict.fromkeys(size.name for size in signature.sizes))
    for name, value in named.items():
        if not isinstance(name, str) or name not in names:
            there = f"the run-time sizes are {names}" if names else "all sizes are fixed"
            raise SettingError(f"sizes= names {name!r}, but {there}")
        if not is_integer(value) or not 0 < value < MAX_SIZE:
            raise SettingError(f"the size {name!r} must be a positive integer, but is {value!r}")
    return {size: int(named[size.name]) for size in signature.sizes if size.name in named}
