"""Unsigned integers that are ordered as the values that they stand for. NaN is the largest."""

import numpy as np

import te
from te import dtypes
from te.dtypes import BOOL, DType
from te.expr import Expr
from te.functions import reinterpret


def key_type(dtype: DType) -> DType:
    return dtypes.integer(dtype.itemsize, signed=False)


def encode(value: Expr, descending: bool) -> Expr:
    """A key from which `decode` recovers every bit of `value`."""
    dtype = value.dtype
    key: Expr = value.astype(key_type(dtype))
    if dtype.kind == "i":
        key = key ^ _sign_bit(dtype)
    elif dtypes.is_float(dtype):
        bits = reinterpret(value, key_type(dtype))
        # Negative NaNs would come first, so the keys are rotated until those wrap to the end.
        key = (bits ^ (_spread_sign(bits) | _sign_bit(dtype))) - _nans(dtype)
    return ~key if descending else key


def decode(key: Expr, dtype: DType, descending: bool) -> Expr:
    key = ~key if descending else key
    if dtypes.is_float(dtype):
        key = key + _nans(dtype)
        return reinterpret(key ^ (_spread_sign(~key) | _sign_bit(dtype)), dtype)
    value: Expr = (key ^ _sign_bit(dtype) if dtype.kind == "i" else key).astype(dtype)
    return value


def rank(value: Expr, descending: bool) -> Expr:
    """A key that is the same for both zeros, and for all NaNs."""
    dtype = value.dtype
    if dtype == BOOL or dtypes.is_integer(dtype):
        return encode(value, descending)
    bits = reinterpret(value, key_type(dtype))
    magnitude, sign = bits & (_sign_bit(dtype) - 1), _spread_sign(bits)
    signed = ((magnitude ^ sign) - sign) ^ _sign_bit(dtype)
    infinity = _sign_bit(dtype) - 1 - _nans(dtype)
    key = te.if_then_else(magnitude > infinity, 2 * _sign_bit(dtype) - 1, signed)
    ranked: Expr = ~key if descending else key
    return ranked


def _sign_bit(dtype: DType) -> int:
    return 1 << (8 * dtype.itemsize - 1)


def _nans(dtype: DType) -> int:
    """How many NaNs there are of each sign."""
    return _sign_bit(dtype) - 1 - int(np.array(np.inf, dtype).view(key_type(dtype)))


def _spread_sign(bits: Expr) -> Expr:
    """All ones if the top bit is set, and else zero."""
    signed = bits.astype(dtypes.integer(bits.dtype.itemsize, signed=True))
    spread: Expr = (signed >> (8 * bits.dtype.itemsize - 1)).astype(bits.dtype)
    return spread
