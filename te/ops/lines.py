"""Seeing a tensor as a matrix whose rows run along one of its axes."""

from typing import Any, NamedTuple

from te import dtypes
from te.dtypes import DType
from te.errors import DTypeError
from te.expr import Size, as_size
from te.index import product
from te.ops.common import check_axis, check_tensors
from te.ops.shapes import reshape, transpose
from te.tensor import Tensor


class Lines(NamedTuple):
    """`matrix` has a row for each line of a tensor along `axis`."""

    matrix: Tensor
    axis: int
    others: tuple[Size, ...]  # the extents of the other axes

    @classmethod
    def of(cls, name: str, x: Tensor, axis: int | None) -> Lines:
        x, along = flat_unless(name, x, axis)
        others = [a for a in range(x.ndim) if a != along]
        count = as_size(product(x.dims[a] for a in others))
        matrix = reshape(transpose(x, [*others, along]), (count, x.shape[along]))
        return cls(matrix, along, tuple(x.shape[a] for a in others))

    def restore(self, matrix: Tensor) -> Tensor:
        """The tensor whose lines are the rows of `matrix`, which may have another length."""
        order = list(range(len(self.others)))
        order.insert(self.axis, len(self.others))
        return transpose(reshape(matrix, (*self.others, matrix.shape[1])), order)


def flat_unless(name: str, x: Tensor, axis: int | None) -> tuple[Tensor, int]:
    """`x` and `axis` counted from the front. Without an axis, `x` is flattened."""
    check_tensors(name, x)
    if axis is None:
        return x if x.ndim == 1 else reshape(x, as_size(product(x.dims))), 0
    return x, check_axis(name, axis, x.ndim)


def index_type(name: str, dtype: Any, extent: Size) -> DType:
    """`dtype`, which must hold every position along `extent`."""
    target = dtypes.as_dtype(dtype)
    if target not in (dtypes.INT32, dtypes.INT64):
        raise DTypeError(f"{name}: positions are int32 or int64, and not {target}")
    if isinstance(extent, int) and extent - 1 > dtypes.limits(target)[1]:
        raise DTypeError(f"{name}: {target} cannot hold the positions of {extent} elements")
    return target
