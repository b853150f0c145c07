"""Element types. They are NumPy's own dtypes, with bfloat16 from ml_dtypes."""

from typing import Any

import numpy as np

from te.errors import DTypeError

type DType = np.dtype[Any]
type Array = np.ndarray[Any, Any]

BOOL: DType = np.dtype("bool")
UINT8: DType = np.dtype("uint8")
UINT16: DType = np.dtype("uint16")
INT32: DType = np.dtype("int32")
UINT32: DType = np.dtype("uint32")
INT64: DType = np.dtype("int64")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")

NAMES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64"),
)


def as_dtype(spec: Any) -> DType:
    """The dtype that a name, a scalar type or a dtype stands for."""
    if isinstance(spec, str) and spec == "bfloat16":
        import ml_dtypes

        spec = ml_dtypes.bfloat16
    try:
        dtype: DType | None = np.dtype(spec)
    except TypeError, ValueError, SyntaxError:
        dtype = None
    if dtype is None or spec is None or dtype.name not in NAMES:
        raise DTypeError(f"dtype {spec!r} is not supported; use one of {', '.join(NAMES)}")
    return dtype if is_bfloat16(dtype) else np.dtype(dtype.name)  # native byte order


def is_bfloat16(dtype: DType) -> bool:
    return dtype.kind == "V"


def is_float(dtype: DType) -> bool:
    return dtype.kind in "fV"


def is_half(dtype: DType) -> bool:
    return is_float(dtype) and dtype.itemsize == 2


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def integer(itemsize: int, *, signed: bool) -> DType:
    return np.dtype(f"{'i' if signed else 'u'}{itemsize}")


def accumulator(dtype: DType) -> DType:
    """The type in which many values of `dtype` are combined."""
    return FLOAT32 if is_half(dtype) else dtype


def limits(dtype: DType) -> tuple[float, float]:
    """The lowest and the highest value, which are the identities of max and min."""
    if is_float(dtype):
        return -np.inf, np.inf
    if dtype == BOOL:
        return False, True
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def convert_safely(array: Array, dtype: DType, name: str) -> Array:
    """`astype` for data that a user gives. It may round to a float, but loses nothing else."""
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    kept = np.isfinite if is_float(dtype) else np.asarray
    if not np.array_equal(kept(converted), kept(array)):
        raise DTypeError(f"{name!r} has values that {dtype} cannot hold")
    return converted


def convert(values: Any, dtype: DType) -> Array:
    """`astype`, except that a float saturates on its way to an integer and NaN becomes 0."""
    array = np.asarray(values)
    with np.errstate(all="ignore"):
        if not (is_float(array.dtype) and is_integer(dtype)):
            return array.astype(dtype)
        low, high = limits(dtype)
        wide = array.astype(FLOAT64)
        inside = np.where((wide > low) & (wide < high + 1), wide, 0).astype(dtype)
        saturated = np.where(wide >= high + 1, dtype.type(high), inside)
        return np.where(wide <= low, dtype.type(low), saturated)
