"""The operator library. Each operator is declared as tensor expressions, as a user's would be."""

from te.ops.arithmetic import (
    abs,
    add,
    astype,
    divide,
    erf,
    exp,
    log,
    maximum,
    minimum,
    multiply,
    negative,
    pow,
    relu,
    sigmoid,
    softplus,
    sqrt,
    subtract,
    tanh,
    where,
)
from te.ops.convolution import conv
from te.ops.linalg import dense, matmul
from te.ops.normalization import batch_norm, layer_norm, softmax
from te.ops.pooling import avg_pool, global_avg_pool, global_max_pool, max_pool
from te.ops.reductions import argmax, argmin, logsumexp, max, mean, min, sum
from te.ops.shapes import flatten, reshape, transpose

__all__ = [
    "abs", "add", "argmax", "argmin", "astype", "avg_pool", "batch_norm", "conv", "dense", "divide",
    "erf", "exp", "flatten", "global_avg_pool", "global_max_pool", "layer_norm", "log", "logsumexp",
    "matmul", "max", "max_pool", "maximum", "mean", "min", "minimum", "multiply", "negative", "pow",
    "relu", "reshape", "sigmoid", "softmax", "softplus", "sqrt", "subtract", "sum", "tanh",
    "transpose", "where",
]  # fmt: skip
