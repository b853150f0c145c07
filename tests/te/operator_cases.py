"""Cases for every operator, each with an oracle that shares no code with tensorc.

case.check(run(*case.declare(), *case.arrays))
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import ml_dtypes
import numpy as np

import te
from te import ops

NAN, INF = math.nan, math.inf
TOLERANCES = {"float64": 1e-12, "float32": 2e-5, "float16": 2e-3, "bfloat16": 1.6e-2}


@dataclass(frozen=True)
class Case:
    operator: str
    name: str
    operands: tuple[np.ndarray, ...]
    options: dict
    oracle: Callable  # takes the operands, with floats in float64, and the options
    dtype: np.dtype  # of the result
    sizes: tuple[str, ...]  # for each operand, a letter for each run-time extent, as in "n.m"
    constants: tuple[int, ...]  # the operands that are known at build time

    @property
    def arrays(self):
        """The arguments of a call."""
        return [x for position, x in enumerate(self.operands) if position not in self.constants]

    def declare(self):
        """The list of placeholders, and the result."""
        sizes = {letter: te.var(letter) for letter in "".join(self.sizes) if letter != "."}
        tensors, inputs = [], []
        for position, (x, letters) in enumerate(itertools.zip_longest(self.operands, self.sizes)):
            if position in self.constants:
                tensors.append(te.constant(x, name=f"w{position}"))
                continue
            shape = [sizes.get(c, n) for n, c in itertools.zip_longest(x.shape, letters or "")]
            inputs.append(te.placeholder(shape, x.dtype, f"x{position}"))
            tensors.append(inputs[-1])
        return inputs, getattr(ops, self.operator)(*tensors, **self.options)

    def check(self, actual):
        """Integers are exact. Floats are within a tolerance of the largest finite result."""
        wide = [x.astype("float64") if x.dtype.name in TOLERANCES else x for x in self.operands]
        with np.errstate(all="ignore"):
            expected = np.asarray(self.oracle(*wide, **self.options))
        assert (actual.shape, actual.dtype) == (expected.shape, self.dtype)
        if tolerance := TOLERANCES.get(self.dtype.name):
            scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
            np.testing.assert_allclose(actual.astype("float64"), expected, 0, tolerance * scale)
        else:
            np.testing.assert_array_equal(actual, expected)

    def __str__(self):
        return f"{self.operator}-{self.name}"


CASES: list[Case] = []
_random = np.random.default_rng(0)


def _add(operator, oracle, name, *operands, gives=None, sizes="", constants=(), **options):
    dtype = _dtype(gives or operands[0].dtype)
    CASES.append(
        Case(operator, name, operands, options, oracle, dtype, tuple(sizes.split()), constants)
    )


def _dtype(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def _data(*shape, dtype="float32"):
    if dtype in TOLERANCES:
        return np.asarray(_random.standard_normal(shape)).astype(_dtype(dtype))
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(_random.integers(low, high, shape, dtype, endpoint=True))


def _floats(*values):
    return np.array(values, "float32")


def _known(*values):
    """An oracle for a result that was worked out beforehand."""
    return lambda *_, **__: np.array(values, "float64")


def _unary_cases():
    oracles = {
        **{name: getattr(np, name) for name in ("abs", "negative", "sqrt", "exp", "log", "tanh")},
        "erf": np.vectorize(math.erf, otypes=["float64"]),
        "relu": lambda x: np.maximum(x, 0),
        "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
        "softplus": lambda x: np.logaddexp(x, 0),
    }
    for operator, oracle in oracles.items():
        add = partial(_add, operator, oracle)
        for dtype in TOLERANCES:
            add(dtype, _data(3, 37, dtype=dtype))
        add("special", _floats(NAN, INF, -INF, 0, -0.0, 1, -1))
        add("scalar", _data())
        add("empty", _data(2, 0))
        add("sizes", _data(5, 19), sizes="nm")
    for operator in ("abs", "negative", "relu"):
        _add(operator, oracles[operator], "int8", np.array([-128, -1, 0, 127], "int8"))
    for operator in ("sigmoid", "softplus", "tanh"):
        _add(operator, oracles[operator], "large", _floats(-1000, -100, 100))
    softplus = partial(_add, "softplus", oracles["softplus"], gives="float32")
    softplus("uint16", np.array([0, 1, 5], "uint16"))
    softplus("int16", np.array([-32768, 1], "int16"))


def _binary_cases():
    special = _floats(NAN, INF, -INF, 0, 1, -2)
    for operator in ("add", "subtract", "multiply", "divide", "maximum", "minimum", "pow"):
        add = partial(_add, operator, getattr(np, operator))
        for dtype in TOLERANCES:
            add(dtype, abs(_data(3, 17, dtype=dtype)), _data(3, 17, dtype=dtype))
        add("special", special[:, None], special)
        add("broadcast", abs(_data(5, 1, 7)), _data(3, 1), constants=(1,))
        add("scalar", abs(_data()), _data())
        add("empty", _data(0, 3), _data(1, 3))
        add("sizes", abs(_data(5, 19)), _data(19), sizes="nm m")
        if operator != "pow":
            gives = "float64" if operator == "divide" else "int16"
            add("mixed", _data(33, dtype="int8"), _data(33, dtype="uint8"), gives=gives)
        if operator not in ("pow", "divide"):
            add("wraps", _data(33, dtype="int32"), _data(33, dtype="int32"))
    _add("pow", np.pow, "int32", np.arange(-9, 9, dtype="int32"), np.arange(18, dtype="int32"))
    _add("add", np.add, "bool", _data(19, dtype="bool"), _data(19, dtype="bool"))

    where = partial(_add, "where", np.where, gives="float32")
    where("broadcast", _data(5, 1, dtype="bool"), _data(5, 7), _data(7))
    where("nonzero", _floats(NAN, 0.5, -0.0, 256), _data(4), _data())
    where("sizes", _data(19, dtype="bool"), _data(19), _data(19), sizes="n n n")
    where("empty", _data(0, dtype="bool"), _data(0), _data(1))


def _cast_cases():
    def saturate(x, dtype):
        info = np.iinfo(dtype)
        clipped = [0 if v != v else int(min(max(v, info.min), info.max)) for v in x.tolist()]
        return np.array(clipped, dtype)

    def plain(x, dtype):
        return x.astype(dtype)

    edges = _floats(NAN, INF, -INF, -0.9, 2.9, -129, 256, 2**31, -(2**31), 2**63, 2**64, 1e30)
    for dtype in ("int8", "uint8", "int32", "uint32", "int64", "uint64"):
        _add("astype", saturate, dtype, edges, gives=dtype, dtype=dtype)
    _add("astype", plain, "bool", _floats(NAN, 0.5, -0.0, 256), gives="bool", dtype="bool")
    _add("astype", plain, "float16", _data(19), gives="float16", dtype="float16")
    _add("astype", plain, "wraps", _data(19, dtype="int64"), gives="uint8", dtype="uint8")


def _logsumexp(x, axis=None, keepdims=False):
    return np.logaddexp.reduce(x, axis=axis, keepdims=keepdims)


def _reduction_cases():
    for operator in ("sum", "mean", "max", "min", "argmax", "argmin", "logsumexp"):
        is_position = operator.startswith("arg")
        oracle = _logsumexp if operator == "logsumexp" else getattr(np, operator)
        add = partial(_add, operator, oracle, gives="int64" if is_position else None)
        for dtype in TOLERANCES:
            add(dtype, _data(5, 67, dtype=dtype), axis=-1)
        add("all", _data(3, 5, 7) + 1)
        add("first", _data(13, 19), axis=0, keepdims=True)
        add("unit", _data(3, 1, 5), axis=-2)
        add("scalar", _data())
        add("no-rows", _data(0, 3), axis=1)
        add("sizes", _data(5, 37), axis=1, sizes="nm")
        rows = [[2, NAN, 7], [3, 7, 7], [-INF] * 3, [-3, -2, -1], [1, INF, 1], [NAN, 0, NAN]]
        add("special", _floats(*rows), axis=1)
        if not is_position:
            add("two-axes", _data(3, 5, 7), axis=(-1, 0), keepdims=True)
            add("no-axes", _data(3, 5), axis=())
        if operator != "logsumexp":
            for dtype, total in (("int8", "int64"), ("uint8", "uint64"), ("bool", "int64")):
                gives = "int64" if is_position else {"sum": total, "mean": "float64"}.get(operator)
                add(dtype, _data(3, 301, dtype=dtype), axis=1, gives=gives)
    _add("sum", np.sum, "empty", _data(3, 0), axis=1)
    _add("sum", np.sum, "empty-size", _data(3, 0), axis=1, sizes=".n")
    _add("sum", np.sum, "long", np.full(100_003, 0.1, "float32"))
    _add("sum", np.sum, "long-float16", np.ones(4096, "float16"))
    _add("sum", np.sum, "as-int8", _data(301, dtype="int8"), dtype="int8")
    _add("sum", np.sum, "as-bool", np.eye(3, 4, dtype="bool"), axis=0, dtype="bool")
    _add("mean", _known(NAN, NAN), "empty", _data(2, 0), axis=1)
    _add("logsumexp", _logsumexp, "large", _floats(100, 100))
    _add("logsumexp", _logsumexp, "empty", _data(2, 0), axis=1)


def _shape_cases():
    reshape = partial(_add, "reshape", lambda x, shape: x.reshape(shape))
    reshape("regroup", _data(4, 3, 5), shape=(2, 5, 6))
    reshape("inferred", _data(4, 3, 5, dtype="int16"), shape=(-1, 2))
    reshape("to-scalar", _data(1, 1), shape=())
    reshape("from-scalar", _data(), shape=(1, 1))
    reshape("empty", _data(3, 0, 2), shape=(0, 7))
    reshape("sizes", _data(5, 3, 4), shape=(2, -1), sizes="nm.")
    reshape("empty-size", _data(5, 0, 4), shape=-1, sizes="nm.")
    flatten = partial(_add, "flatten", lambda x, axis: x.reshape(math.prod(x.shape[:axis]), -1))
    for axis in (0, 1, -1, 3):
        flatten(f"axis{axis}", _data(2, 3, 5), axis=axis)
    flatten("sizes", _data(2, 3, 5), axis=1, sizes="nmk")
    transpose = partial(_add, "transpose", np.transpose)
    transpose("matrix", _data(37, 19))
    transpose("order", _data(2, 3, 5, 7, dtype="uint8"), axes=(0, -1, 1, 2))
    transpose("scalar", _data())
    transpose("empty", _data(0, 3))
    transpose("sizes", _data(11, 17), sizes="nm")


def _product_cases():
    matmul = partial(_add, "matmul", np.matmul)
    for dtype in (*TOLERANCES, "int8", "int32"):
        matmul(dtype, _data(7, 13, dtype=dtype), _data(13, 19, dtype=dtype))
    matmul("bool", _data(7, 3, dtype="bool"), _data(3, 19, dtype="bool"))
    matmul("mixed", _data(3, 5, dtype="uint8"), _data(5, 7, dtype="int8"), gives="int16")
    matmul("constant", _data(37, 67), _data(67, 53), constants=(1,))
    matmul("vectors", _data(13), _data(13))
    matmul("vector-matrix", _data(13), _data(2, 13, 5))
    matmul("matrix-vector", _data(2, 5, 13), _data(13))
    matmul("batches", _data(2, 1, 5, 7), _data(3, 7, 11))
    matmul("unit", _data(1, 1), _data(1, 1))
    matmul("no-terms", _data(2, 0), _data(0, 2))
    matmul("no-rows", _data(0, 3), _data(3, 2))
    matmul("special", _floats([0, 1], [1, 1]), _floats([INF, 1], [1, 2]))
    matmul("sizes", _data(7, 13), _data(13, 19), sizes="nk km")
    dense = partial(_add, "dense", lambda x, weight, bias=0: x @ weight.T + bias)
    for dtype in TOLERANCES:
        dense(dtype, *(_data(*shape, dtype=dtype) for shape in ((5, 13), (19, 13), (19,))))
    dense("vector", _data(13), _data(7, 13))
    dense("constant", _data(2, 3, 13), _data(37, 13), _data(37), constants=(1, 2), sizes="nm.")


def _windows(shape, kernel, stride=1, padding=0, dilation=1, ceil_mode=False):
    """The output's shape, and for each output the (tap, cell) pairs within the padded input."""

    def along(axis):
        size, taps, step, pads, gap = (
            x if isinstance(x, int | str) else x[axis]
            for x in (shape, kernel, stride, padding, dilation)
        )
        reach = (taps - 1) * gap + 1
        if pads == "same":
            total = max((math.ceil(size / step) - 1) * step + reach - size, 0)
            pads = (total // 2, total - total // 2)
        before, after = (0, 0) if pads == "valid" else np.broadcast_to(pads, 2)
        end = size + after
        last = min(end - reach + step - 1, size - 1) if ceil_mode else end - reach
        return [
            [(tap, start + tap * gap) for tap in range(taps) if start + tap * gap < end]
            for start in range(-before, last + 1, step)
        ]

    axes = [along(axis) for axis in range(len(shape))]
    counts = tuple(map(len, axes))
    return counts, {
        place: [
            tuple(zip(*pairs, strict=True))
            for pairs in itertools.product(*(a[p] for a, p in zip(axes, place, strict=True)))
        ]
        for place in np.ndindex(counts)
    }


def _is_inside(cell, x):
    return all(0 <= c < n for c, n in zip(cell, x.shape[2:], strict=True))


def _conv(x, weight, bias=0, groups=1, **options):
    counts, windows = _windows(x.shape[2:], weight.shape[2:], **options)
    y = np.zeros((len(x), len(weight), *counts))
    channels, outputs = weight.shape[1], len(weight) // groups
    for place, window in windows.items():
        for (tap, cell), group in itertools.product(window, range(groups)):
            if _is_inside(cell, x):
                c, o = (slice(group * n, (group + 1) * n) for n in (channels, outputs))
                y[:, o, *place] += x[:, c, *cell] @ weight[o, :, *tap].T
        y[:, :, *place] += bias
    return y


def _pool(combine, x, kernel, count_include_pad=False, **options):
    counts, windows = _windows(x.shape[2:], kernel, **options)
    y = np.zeros((*x.shape[:2], *counts), x.dtype)
    for place, window in windows.items():
        cells = [x[:, :, *cell] for _, cell in window if _is_inside(cell, x)]
        zeros = [np.zeros(x.shape[:2])] * (len(window) - len(cells)) if count_include_pad else []
        y[:, :, *place] = combine(cells + zeros, axis=0)
    return y


def _convolution_cases():
    conv = partial(_add, "conv", _conv)
    for dtype in TOLERANCES:
        shapes = ((2, 3, 7, 5), (5, 3, 3, 3), (5,))
        conv(dtype, *(_data(*shape, dtype=dtype) for shape in shapes), padding=1)
    conv("1d", _data(2, 3, 17), _data(5, 3, 4), stride=2, padding=[(2, 1)], dilation=2)
    conv("3d", _data(1, 2, 5, 4, 5), _data(3, 2, 2, 3, 1), stride=(2, 1, 2), padding=(0, 1, 1))
    conv("same", _data(1, 3, 8, 7), _data(4, 3, 3, 4), stride=2, padding="same")
    conv("valid", _data(1, 3, 3, 3), _data(4, 3, 3, 3), padding="valid")
    conv("pointwise", _data(1, 19, 5, 7), _data(37, 19, 1, 1), constants=(1,))
    conv(
        "constant",
        _data(1, 16, 11, 13),
        _data(32, 16, 3, 3),
        _data(32),
        padding=1,
        constants=(1, 2),
    )
    conv("groups", _data(2, 6, 5, 5), _data(9, 2, 3, 3), _data(9), groups=3, padding=1)
    conv("depthwise", _data(1, 19, 7, 7), _data(19, 1, 3, 3), groups=19, stride=2, padding=1)
    conv("wide-padding", _data(1, 1, 2, 2), _data(1, 1, 2, 2), padding=3)
    conv("no-batch", _data(0, 2, 5, 5), _data(3, 2, 3, 3))
    conv("no-channels", _data(1, 0, 5, 5), _data(3, 0, 3, 3), _data(3))
    conv("sizes", _data(2, 3, 7, 9), _data(5, 3, 3, 3), stride=2, padding=1, sizes="n.hw")
    conv("sizes-same", _data(2, 3, 7, 8), _data(5, 3, 3, 3), stride=2, padding="same", sizes="n.hw")
    conv("sizes-weight", _data(1, 3, 9), _data(5, 3, 4), sizes=".cw ock")
    poisoned = _data(1, 8, 9, 9)
    poisoned[0, 3, 4, 4] = NAN
    conv("nan", poisoned, _data(8, 8, 3, 3), padding=1, constants=(1,))


def _pooling_cases():
    for kind, combine in (("max", np.max), ("avg", np.mean)):
        pool = partial(_add, f"{kind}_pool", partial(_pool, combine))
        for dtype in TOLERANCES:
            pool(dtype, _data(2, 3, 7, 8, dtype=dtype), kernel=3, stride=2, padding=1)
        pool("negative", -abs(_data(1, 19, 5, 5)), kernel=(2, 3), padding="same")
        pool("dilated", _data(1, 2, 13), kernel=3, dilation=2, padding=[(2, 1)])
        pool("3d", _data(1, 2, 4, 5, 6), kernel=2, stride=(1, 2, 3))
        pool("ceil", _data(1, 2, 6, 7), kernel=3, stride=2, padding=1, ceil_mode=True)
        pool("unit", _data(1, 1, 1, 1), kernel=1)
        pool("nan", _floats([[1, NAN, 3, 4, -INF, -INF]]), kernel=2)
        pool("no-batch", _data(0, 2, 5), kernel=2)
        pool(
            "sizes", _data(2, 3, 6, 7), kernel=3, stride=2, padding=1, ceil_mode=True, sizes="nchw"
        )

        def over_space(x, combine=combine):
            return combine(x, axis=tuple(range(2, x.ndim)), keepdims=True)

        everywhere = partial(_add, f"global_{kind}_pool", over_space)
        everywhere("2d", _data(2, 19, 7, 7))
        everywhere("float16", _data(1, 3, 37, dtype="float16"))
        everywhere("sizes", _data(2, 3, 2, 3, 5), sizes="n.dhw")
    _add(
        "max_pool",
        partial(_pool, np.max),
        "int8",
        _data(1, 3, 9, dtype="int8"),
        kernel=3,
        padding=1,
    )
    counted = partial(_add, "avg_pool", kernel=2, stride=2, ceil_mode=True, count_include_pad=True)
    counted(partial(_pool, np.mean), "counted", _data(1, 2, 6, 7), kernel=3, padding=1)
    counted(_known([[1.5, 3.5, 5]]), "past-the-padding", _floats([[1, 2, 3, 4, 5]]))
    dropped = {"kernel": 2, "stride": 2, "padding": [(1, 1)], "ceil_mode": True}
    _add("max_pool", _known([[1, 3]]), "last-window-dropped", _floats([[1, 2, 3]]), **dropped)


def _softmax(x, axis=-1):
    return np.exp(x - _logsumexp(x, axis, keepdims=True))


def _layer_norm(x, gamma=1, beta=0, axis=-1, epsilon=1e-5):
    axes = tuple(range(axis % x.ndim, x.ndim))
    centred = x - x.mean(axes, keepdims=True)
    return centred / np.sqrt(x.var(axes, keepdims=True) + epsilon) * gamma + beta


def _batch_norm(x, gamma, beta, mean, variance, axis=1, epsilon=1e-5):
    y = (np.moveaxis(x, axis, -1) - mean) / np.sqrt(variance + epsilon) * gamma + beta
    return np.moveaxis(y, -1, axis)


def _normalization_cases():
    softmax = partial(_add, "softmax", _softmax)
    layer_norm = partial(_add, "layer_norm", _layer_norm)
    batch_norm = partial(_add, "batch_norm", _batch_norm)
    for dtype in TOLERANCES:
        softmax(dtype, _data(5, 37, dtype=dtype))
        layer_norm(dtype, _data(5, 37, dtype=dtype), *_data(2, 37, dtype=dtype))
        batch_norm(dtype, _data(2, 3, 5, 7, dtype=dtype), *abs(_data(4, 3, dtype=dtype)))
    softmax("middle", _data(3, 5, 19), axis=1)
    softmax("special", _floats([1000, 1000], [-INF, 0], [NAN, 0], [-INF, -INF]))
    softmax("unit", _data(3, 1))
    softmax("empty", _data(3, 0))
    softmax("sizes", _data(5, 37), sizes="nm")
    layer_norm("plain", _data(3, 5, 7), axis=1, epsilon=0.1)
    layer_norm("large-mean", _floats(10000, 10001, 10002))
    layer_norm("unit", _data(3, 1), _data(1))
    layer_norm("no-rows", _data(0, 3))
    layer_norm("sizes", _data(5, 37), _data(37), _data(37), sizes="nm m m")
    batch_norm("last", _data(5, 19), *abs(_data(4, 19)), axis=-1, epsilon=0.1)
    batch_norm("constant", _data(2, 3, 7), *abs(_data(4, 3)), constants=(1, 2, 3, 4), sizes="n.w")
    batch_norm("one-channel", _data(2, 1, 7), *abs(_data(4, 1)))


_unary_cases()
_binary_cases()
_cast_cases()
_reduction_cases()
_shape_cases()
_product_cases()
_convolution_cases()
_pooling_cases()
_normalization_cases()
