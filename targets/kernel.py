"""A compiled kernel, as the function that users call."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np

from targets.arrays import Recycler, aligned_empty, as_buffer, as_dense, overlaps
from targets.profile import Profile, measure
from targets.target import OUT_OF_MEMORY, Call, Compiled, Library
from te.dtypes import Array, DType
from te.errors import AllocationError, ArgumentError, BoundsError
from te.index import Var
from te.interface import Interface
from te.signature import as_array, check_shape, shape_of

_MAX_PLANS = 256
_ALIGNED_FROM = 32 * 1024  # bytes; below this, aligning an output costs more than it gains
# Bytes of an output that malloc would return to the system, and that is not too large to keep.
_RECYCLED = range(2**23, 2**28 + 1)

Allocator = Callable[[tuple[int, ...], DType], Array]


class _Plan(NamedTuple):
    """How to run for one set of input shapes."""

    call: Call
    sizes: dict[Var, int]
    outputs: list[tuple[Allocator, tuple[int, ...], DType]]


class Kernel:
    """Call it with one array for each input. `source` is its code, and `out=` takes the outputs."""

    def __init__(self, signature: Interface, library: Library, compiled: Compiled):
        self.inputs, self.outputs = signature.inputs, signature.outputs
        self.source: str = compiled["source"]
        self._signature, self._library, self._compiled = signature, library, compiled
        self._is_single = not signature.returns_tuple
        self._count = len(self.inputs)
        self._plans: dict[tuple[Any, ...], _Plan] = {}
        self._last: _Plan | None = None
        self._recycler = Recycler(len(self.outputs))

    def __call__(self, *arrays: Any, out: Any = None) -> Any:
        # Most calls pass dense arrays shaped as in the last one, which a plan checks quickly.
        plan = self._last
        if plan is not None and len(arrays) == self._count:
            if out is None:
                results = [allocate(shape, dtype) for allocate, shape, dtype in plan.outputs]
                status = plan.call(*arrays, *results)
                if status == 0:
                    return results[0] if self._is_single else tuple(results)
            elif self._is_single:
                if plan.call(*arrays, out) == 0:
                    return out
            elif type(out) is tuple and plan.call(*arrays, *out) == 0:
                return out
        return self._call_checked(arrays, out)

    def profile(self, *values: Any, runs: int | None = None) -> Profile:
        """The median time of each step over `runs` calls, or over about 0.2 s of them."""
        if runs is not None and not (isinstance(runs, int) and runs > 0):
            raise ArgumentError(f"runs= must be a positive integer, but is {runs!r}")
        self(*values)  # which raises for bad arguments and bad indices
        arrays = self._signature.arrays(values)
        plan = self._plan(arrays)
        results = [aligned_empty(shape, dtype) for _, shape, dtype in plan.outputs]
        sizes = list(plan.sizes.values())
        run = self._library.timer([*self._dense(arrays), *results], self._count, sizes)
        return measure(self._compiled["steps"], sizes, run, runs)

    def __repr__(self) -> str:
        return f"Kernel({list(self.inputs)} -> {list(self.outputs)})"

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(
            "a kernel cannot be pickled; build it in the other process, from the cache"
        )

    def _call_checked(self, values: Sequence[Any], out: Any) -> Any:
        arrays = self._signature.arrays(values)
        plan = self._plan(arrays)
        given = self._as_outputs(out, plan)
        dense = self._dense(arrays)
        results: list[Array] = []
        for position, (allocate, shape, dtype) in enumerate(plan.outputs):
            is_direct = given and _can_write_directly(given[position], [*dense, *results])
            results.append(given[position] if is_direct else allocate(shape, dtype))
        status = plan.call(*map(as_buffer, (*dense, *results)))
        assert status is not None, "the arrays were made to fit the plan"
        if status == OUT_OF_MEMORY:
            raise AllocationError("there is no memory for the workspace of a concurrent call")
        if status:
            raise BoundsError(self._compiled["errors"][status - 1])
        self._last = plan  # not before, since the next call allocates its outputs unchecked
        if operands := {n: dense[n].tobytes() for n in self._signature.size_operands}:
            self._last = plan._replace(call=partial(_call_with_values, plan.call, operands))
        for target, result in zip(given, results, strict=False):
            if result is not target:
                target[...] = result
        return self._returned(results, out)

    def _dense(self, arrays: Sequence[Array]) -> list[Array]:
        pairs = zip(arrays, self.inputs, strict=True)
        return [as_dense(array, tensor.dtype) for array, tensor in pairs]

    def _returned(self, results: Sequence[Any], out: Any) -> Any:
        if out is not None:
            results = out if isinstance(out, tuple | list) else [out]
        return results[0] if self._is_single else tuple(results)

    def _as_outputs(self, out: Any, plan: _Plan) -> list[Array]:
        if out is None:
            return []
        values = [out] if self._is_single and not isinstance(out, tuple) else out
        if not isinstance(values, tuple | list) or len(values) != len(self.outputs):
            raise ArgumentError(
                f"out= must be a tuple of {len(self.outputs)} arrays, one an output"
            )
        pairs = zip(values, self.outputs, strict=True)
        arrays = [as_array(value, tensor, is_output=True) for value, tensor in pairs]
        for value, array, tensor in zip(values, arrays, self.outputs, strict=True):
            check_shape(tensor, array.shape, plan.sizes, "output")
            if not array.flags.writeable or isinstance(value, np.generic):
                raise ArgumentError(f"the array for the output {tensor.name!r} is read-only")
        return arrays

    def _plan(self, inputs: Sequence[Array]) -> _Plan:
        operands = ((inputs[n].dtype, inputs[n].tobytes()) for n in self._signature.size_operands)
        key = (*(array.shape for array in inputs), *operands)
        if plan := self._plans.get(key):
            return plan
        sizes = self._signature.solve(inputs)
        tensors = (*self.inputs, *self.outputs)
        arrays = [(tensor.dtype, shape_of(tensor, sizes)) for tensor in tensors]
        workspace = self._library.workspace
        call = self._library.plan(arrays, self._count, list(sizes.values()))
        if len(self._plans) >= _MAX_PLANS or self._library.workspace is not workspace:
            self._plans = {}  # they hold on to the old workspace
        outputs = [(self._allocator(shape, t), shape, t) for t, shape in arrays[self._count :]]
        plan = self._plans[key] = _Plan(call, sizes, outputs)
        return plan

    def _allocator(self, shape: tuple[int, ...], dtype: DType) -> Allocator:
        size = math.prod(shape) * dtype.itemsize
        if size in _RECYCLED:
            return self._recycler.empty
        return np.empty if size < _ALIGNED_FROM else aligned_empty


def _call_with_values(call: Call, operands: dict[int, bytes], *arrays: Any) -> int | None:
    """A plan fits only if the inputs that decide sizes are as they were."""
    for position, values in operands.items():
        if type(arrays[position]) is not np.ndarray or arrays[position].tobytes() != values:
            return None
    return call(*arrays)


def _can_write_directly(target: Array, others: Sequence[Array]) -> bool:
    is_dense = target.flags.carray and target.dtype.isnative
    return is_dense and not overlaps(target, others)
