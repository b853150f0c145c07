"""Made-up arrays to run candidates on, and the independent result that they must match."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from schedules.rules.steps import arrange
from schedules.schedule import Schedule
from schedules.stage import Stage
from targets.arrays import aligned_empty
from te import dtypes, node
from te.dtypes import BOOL, Array, DType
from te.index import Var
from te.node import Op
from te.signature import shape_of
from te.tensor import Compute, Constant, Placeholder, Tensor, reduce_axes
from tensorc.tuning.jobs import Case
from tensorc.tuning.workloads import Alone

_GRID = 64  # steps in a standard deviation
_LANES = 16
# As shares of the largest output. Winograd's form may be off by 2e-5 before an epilogue.
_TOLERANCES = {"float64": 1e-11, "float32": 5e-5, "float16": 2e-3, "bfloat16": 1.6e-2}
_NETWORK_TOLERANCE = 0.05  # a rounding error can move a quantized value to the next level


def attempts(alone: Alone, case: Case, is_network: bool) -> Iterator[dict[Tensor, Array]]:
    """Arrays for the inputs and constants, from the most telling to the most likely to be valid."""
    sizes = dict(zip(alone.sizes, case.sizes, strict=True))
    operations = alone.signature.operations
    sources = [op.outputs[0] for op in operations if isinstance(op, Placeholder | Constant)]
    known = {alone.things[row]: array for row, array in case.arrays.items()}
    computes = [op for op in operations if isinstance(op, Compute)]
    limit = _index_limit(computes, sizes)
    # Products of two then sum to about 1, where an activation neither saturates nor vanishes.
    terms = max([_length(reduce_axes(op.body), sizes) for op in computes], default=1)
    scale = 1.0 if is_network else 2.0 ** -round(math.log2(max(terms, 1)) / 4)

    random = np.random.default_rng(0)
    for attempt, bound in enumerate((limit, limit or 100, 2, 1)):
        arrays = {}
        for tensor in dict.fromkeys((*alone.inputs, *sources)):
            shape, is_float = shape_of(tensor, sizes), dtypes.is_float(tensor.dtype)
            if tensor in known and (is_network or attempt == 3 or (limit and not is_float)):
                values = known[tensor]
            elif is_float:
                # On a grid, sums are exact in any order, so a tie is one for every candidate.
                steps = np.rint(random.standard_normal(shape, np.float32) * _GRID)
                values = (np.abs(steps) % _GRID + 1 if attempt else steps) * (scale / _GRID)
            else:
                values = _integers(random, shape, tensor.dtype, bound)
            arrays[tensor] = aligned_empty(shape, tensor.dtype)
            arrays[tensor][...] = values
        yield arrays


def _integers(
    random: np.random.Generator, shape: tuple[int, ...], dtype: DType, bound: int | None
) -> Array:
    if dtype == BOOL:
        return np.asarray(random.random(shape) < 0.75)
    least, most = dtypes.limits(dtype)
    low, high = (0, bound - 1) if bound else (-128, 255)
    return np.asarray(random.integers(max(low, int(least)), min(high, int(most)) + 1, shape))


def _index_limit(computes: Sequence[Compute], sizes: dict[Var, int]) -> int | None:
    """A bound on valid integers, if any is used as an index or is checked."""
    extents = []
    for part in node.walk(*(op.body for op in computes)):
        if part.op is Op.LOAD:
            pairs = zip(part.args[1:], part.attr.dims, strict=True)
            extents += [n.evaluate(sizes) for x, n in pairs if x.op is not Op.INDEX and n.is_size]
        elif part.op is Op.CHECK:
            extents.append(2**15)
    return max(min(extents), 1) if extents else None


def _length(axes: Sequence[Var], sizes: dict[Var, int]) -> int:
    return math.prod(axis.extent.evaluate(sizes) for axis in axes)


def plain_schedule(alone: Alone, layouts: Sequence[Sequence[int]]) -> Schedule:
    """The formulas as they are declared, with sums in float64. It shares nothing with the rules."""
    with alone.scheduling() as schedule:
        for tensor, order in zip(alone.outputs, layouts, strict=True):
            if alone.workload.is_free:
                schedule[tensor].reorder_storage(*(schedule[tensor].axes[dim] for dim in order))
        for stage in schedule.stages:
            if not stage.is_program:
                _schedule_plainly(stage)
    return schedule


def _schedule_plainly(stage: Stage) -> None:
    """Threads and vectors, so that a large workload does not spend its budget here."""
    terms = stage.reduce_axes
    if terms and stage.body.attr.reducer.is_float_sum:
        stage.subtotal(terms[-1], wide=True)
    stored = (stage.axes[dim] for dim in stage.schedule.storage_order(stage.tensor))
    if terms and (axes := [axis for axis in stored if axis.var.extent.value != 1]):
        blocks, lanes = stage.split(axes[-1], _LANES)
        arrange(stage, [blocks, *axes[:-1], *terms, lanes])
        stage.vectorize(lanes)
        stage.parallel(stage.fuse(blocks, *axes[:-1]))


class Expected:
    """One output. Its bounds are worked out once, since every trial is checked against them."""

    def __init__(self, array: Array, precision: DType | None, is_rough: bool):
        self.array, self.is_rough = array.copy(), is_rough
        self.is_float = dtypes.is_float(array.dtype)
        self.values: Array = array.astype(np.float64 if array.itemsize > 4 else np.float32)
        finite = np.isfinite(self.values)
        self.is_finite = bool(finite.all())
        self.allowed = 0.0
        if self.is_float and precision is not None:
            share = _NETWORK_TOLERANCE if is_rough else _TOLERANCES[precision.name]
            self.allowed = share * float(np.abs(self.values[finite]).max(initial=0))
        # What no right result has, so that an element that is never written shows.
        nan = np.where(np.isnan(self.values), 0, np.nan)
        self.poison = np.asarray(nan.astype(array.dtype) if self.is_float else ~array)

    def fault(self, result: Array) -> str:
        if self.is_float:
            values = result.astype(self.values.dtype, copy=False)
            with np.errstate(all="ignore"):
                right = np.abs(values - self.values) <= self.allowed
            if not self.is_finite:
                right |= (values == self.values) | (np.isnan(values) & np.isnan(self.values))
        else:
            right = result == self.array
        wrong = result.size - np.count_nonzero(right)
        if wrong <= (self.is_rough and not self.is_float) * _NETWORK_TOLERANCE * result.size:
            return ""
        place = int(np.argmin(right))
        first = f"element {place} is {result.flat[place]}, and not {self.array.flat[place]}"
        return f"{wrong} of {result.size} elements are wrong; {first}"


def precision(alone: Alone) -> DType | None:
    """The narrowest float type that anything is rounded to."""
    bodies = [op.body for op in alone.signature.operations if isinstance(op, Compute)]
    types = {tensor.dtype for tensor in alone.outputs}
    types |= {part.dtype for part in node.walk(*bodies) if part.op not in (Op.LOAD, Op.CONST)}
    return max(filter(dtypes.is_float, types), key=lambda x: _TOLERANCES[x.name], default=None)
