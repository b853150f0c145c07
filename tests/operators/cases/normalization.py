import numpy as np

from tests.operators.pointwise import ported
from tests.operators.table import FLOATS, INF, array, case, data, failure, known, refusal


def _standardize(x, axes, epsilon):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def _layer_norm(x, gamma=1, beta=0, axis=-1, epsilon=1e-5):
    return _standardize(x, tuple(range(axis % x.ndim, x.ndim)), epsilon) * gamma + beta


def _rms_norm(x, gamma=1, axis=-1, epsilon=1e-5):
    axes = tuple(range(axis % x.ndim, x.ndim))
    return x / np.sqrt((x * x).mean(axes, keepdims=True) + epsilon) * gamma


def _batch_norm(x, mean, variance, gamma=1, beta=0, axis=1, epsilon=1e-5):
    y = (np.moveaxis(x, axis, -1) - mean) / np.sqrt(variance + epsilon) * gamma + beta
    return np.moveaxis(y, -1, axis)


def _training(x, gamma=1, beta=0, axis=1, epsilon=1e-5, unbiased=False):
    values = np.moveaxis(x, axis, 0).reshape(x.shape[axis], -1)
    y = _batch_norm(x, values.mean(1), values.var(1), gamma, beta, axis, epsilon)
    return y, values.mean(1), values.var(1, ddof=int(unbiased))


def _group_norm(x, gamma=1, beta=0, groups=None, epsilon=1e-5, layout="NCHW"):
    axis = 1 if layout == "NCHW" else -1
    parts = np.split(x, groups or x.shape[axis], axis)
    y = np.concatenate([_standardize(p, tuple(range(1, x.ndim)), epsilon) for p in parts], axis)
    return (y.swapaxes(axis, -1) * gamma + beta).swapaxes(axis, -1)


def _lrn(x, size, alpha=1e-4, beta=0.75, bias=1, layout="NCHW"):
    axis = 1 if layout == "NCHW" else -1
    channels = np.moveaxis(x, axis, 0)
    windows = (
        channels[max(c - (size - 1) // 2, 0) : c + size // 2 + 1] for c in range(len(channels))
    )
    sums = np.stack([(window**2).sum(0) for window in windows], axis)
    return x / (bias + alpha * sums / size) ** beta


def _vectors(length, *names, dtype="float32"):
    return {name: data(length, dtype=dtype, low=0.3, high=2) for name in names}


STATISTICS = ("gamma", "beta", "mean", "variance")
BATCH_NORM = "batch_norm(x, gamma, beta, mean, variance)"
for dtype in FLOATS:
    rows, image = data(5, 37, dtype=dtype), data(2, 6, 5, 7, dtype=dtype)
    case(
        "layer_norm(x, gamma, beta)",
        _layer_norm,
        x=rows,
        **_vectors(37, "gamma", "beta", dtype=dtype),
    )
    case("rms_norm(x, gamma)", _rms_norm, x=rows, **_vectors(37, "gamma", dtype=dtype))
    case(BATCH_NORM, _batch_norm, x=image, **_vectors(6, *STATISTICS, dtype=dtype))
    if dtype != "bfloat16":
        affine = _vectors(6, "gamma", "beta", dtype=dtype)
        case("instance_norm(x, gamma, beta)", _group_norm, x=image, **affine)
        case("group_norm(x, gamma, beta, groups=groups)", _group_norm, x=image, groups=2, **affine)
        case("lrn(x, size, alpha=alpha)", _lrn, x=image, size=3, alpha=0.5)
        wide = "float32" if dtype == "float16" else dtype
        case(
            "batch_norm_training(x, gamma, beta)",
            _training,
            x=image,
            gives=(dtype, wide, wide),
            **affine,
        )

ported(
    "csinn_layer_norm",
    "layer_norm(x, gamma, beta, axis=axis, epsilon=epsilon)",
    _layer_norm,
    x=data(3, 5, 7),
    gamma=data(5, 7),
    beta=data(5, 7),
    axis=1,
    epsilon=0.1,
)
case("layer_norm(x)", _layer_norm, x=array([10000, 10001, 10002]))
case("layer_norm(x, gamma)", _layer_norm, x=data(3, 1), gamma=data(1))
case("layer_norm(x, beta=beta)", _layer_norm, x=data(0, 3), beta=data(3))
case(
    "layer_norm(x, gamma, beta)",
    _layer_norm,
    x=data(5, 37),
    **_vectors(37, "gamma", "beta"),
    sizes={"x": "nm", "gamma": "m", "beta": "m"},
)
refusal("layer_norm(x, gamma)", "must broadcast to", x=data(3), gamma=data(2, 3))
case("rms_norm(x, axis=axis, epsilon=epsilon)", _rms_norm, x=data(3, 5, 7), axis=1, epsilon=0.5)
case("rms_norm(x)", _rms_norm, x=data(5, 37), sizes={"x": "nm"})
case("rms_norm(x)", _rms_norm, x=array([[300, -400], [0, 0]], "float16"))

ported(
    "nnvm.batch_norm",
    "batch_norm(x, gamma, beta, mean, variance, epsilon=epsilon, axis=axis)",
    _batch_norm,
    x=data(2, 3, 7),
    **_vectors(3, *STATISTICS),
    epsilon=0.1,
    axis=1,
    constants=STATISTICS,
    sizes={"x": "n.w"},
    note="`scale=False` and `center=False` are None for `gamma` and `beta`",
)
ported(
    "csinn_batch_normalization",
    "batch_norm(x, gamma, beta, mean, variance, epsilon=epsilon, axis=-1)",
    lambda x, beta, mean, variance: _batch_norm(x, mean, variance, 1, beta, -1, 0.1),
    x=data(5, 19),
    gamma=None,
    **_vectors(19, *STATISTICS[1:]),
    epsilon=0.1,
)
ported(
    "tf.nn.fused_batch_norm",
    "batch_norm(x, scale, offset, mean, variance, epsilon=epsilon, axis=-1)",
    lambda x, scale, offset, mean, variance: _batch_norm(
        x, mean, variance, scale, offset, -1, 1e-3
    ),
    x=data(2, 3, 5, 7),
    **_vectors(7, "scale", "offset", "mean", "variance"),
    epsilon=1e-3,
    note="`axis=1` for NCHW; with `is_training` it is "
    "`batch_norm_training(x, scale, offset, epsilon=epsilon, axis=-1, unbiased=True)`",
)
ported(
    "tf.nn.fused_batch_norm",
    "batch_norm_training(x, scale, offset, epsilon=epsilon, axis=-1, unbiased=True)",
    lambda x, scale, offset: _training(x, scale, offset, -1, 1e-3, unbiased=True),
    x=data(2, 3, 5, 7),
    **_vectors(7, "scale", "offset"),
    epsilon=1e-3,
)
case(BATCH_NORM, _batch_norm, x=data(2, 1, 7), **_vectors(1, *STATISTICS))
case(
    "batch_norm(x, None, None, mean, variance)",
    _batch_norm,
    x=data(2, 3, 7),
    **_vectors(3, "mean", "variance"),
)
refusal(BATCH_NORM, r"must have shape \(3,\)", x=data(2, 3, 7), **_vectors(7, *STATISTICS))
case(
    "batch_norm_training(x, unbiased=unbiased)",
    _training,
    x=data(5, 3, 7),
    unbiased=True,
    sizes={"x": "ncw"},
)
case(
    "batch_norm_training(x, unbiased=True)",
    known([[0.0, 0]], [3.0, 4], [0.0, 0]),
    x=array([[3, 4]]),
)

case(
    "instance_norm(x, layout=layout, epsilon=epsilon)",
    _group_norm,
    x=data(2, 3, 5, 19),
    layout="NHWC",
    epsilon=0.1,
)
case(
    "instance_norm(x, gamma)",
    _group_norm,
    x=data(2, 3, 37) + 100,
    gamma=data(3),
    sizes={"x": "ncw", "gamma": "c"},
    tolerance=1e-4,
)
case("instance_norm(x)", lambda x: x, x=data(0, 3, 5))
GROUPS = "group_norm(x, groups=groups)"
case(
    "group_norm(x, gamma, groups=groups, layout=layout)",
    _group_norm,
    x=data(2, 3, 5, 12),
    gamma=data(12),
    groups=3,
    layout="NHWC",
)
case(GROUPS, _group_norm, x=data(2, 6, 19), groups=3, sizes={"x": "ncw"})
case(GROUPS, _group_norm, x=data(3, 7), groups=np.int64(1))
case(GROUPS, lambda x: x, x=data(2, 0, 3), groups=2)
refusal(GROUPS, "4 groups do not divide", x=data(2, 6, 3), groups=4)
refusal(GROUPS, "integer of at least 1", x=data(2, 6, 3), groups=0)
failure(GROUPS, ValueError, "4 groups do not divide", x=data(2, 6, 3), groups=4, sizes={"x": ".c."})


def _l2(x, axis, epsilon, combine=np.maximum):
    return x / np.sqrt(combine((x * x).sum(axis, keepdims=True), epsilon))


ported(
    "tf.nn.l2_normalize",
    "l2_normalize(x, axis, epsilon=epsilon)",
    _l2,
    x=data(7, 3),
    axis=1,
    epsilon=2.0,
)
ported(
    "nnvm.l2_normalize",
    "l2_normalize(x, axis, epsilon=eps)",
    lambda x, axis, eps: _l2(x, axis, eps),
    x=data(5, 3, 7),
    axis=(1, 2),
    eps=20.0,
)
ported(
    "csinn_l2_normalization",
    "l2_normalize(x, -1, epsilon=epsilon, epsilon_mode='add')",
    lambda x, epsilon: _l2(x, -1, epsilon, np.add),
    x=data(5, 19),
    epsilon=2.0,
)
SIDES = array([[300, -400], [0, 0]], "float16")
case("l2_normalize(x), lp_normalize(x)", known(*[[[0.6, -0.8], [0, 0]]] * 2), x=SIDES)
case("l2_normalize(x, 0)", lambda x: _l2(x, 0, 0), x=data(5, 19), sizes={"x": "nm"})
refusal("l2_normalize(x, epsilon_mode='min')", "epsilon_mode must be one of", x=data(2))
for order, axis in ((1, 0), (2, (0, 2)), (INF, -1)):
    case(
        "lp_normalize(x, axis, ord=p)",
        lambda x, axis, p: x / np.linalg.vector_norm(x, axis=axis, keepdims=True, ord=p),
        x=data(3, 5, 19),
        axis=axis,
        p=order,
    )

LRN = {"alpha": 0.7, "beta": 0.6, "bias": 2.0}
ported(
    "nnvm.lrn",
    "lrn(x, size, alpha=alpha, beta=beta, bias=bias)",
    _lrn,
    x=data(2, 7, 3, 5),
    size=5,
    **LRN,
    note='`axis=3` is `layout="NHWC"`',
)
ported(
    "csinn_lrn",
    "lrn(x, range, alpha=alpha, beta=beta, bias=bias, layout=layout)",
    lambda x: _lrn(x, 3, layout="NHWC", **LRN),
    x=data(1, 3, 2, 19),
    range=3,
    layout="NHWC",
    **LRN,
)
ported(
    "tf.nn.lrn",
    "lrn(x, 2 * r + 1, alpha=alpha * (2 * r + 1), beta=beta, bias=bias, layout='NHWC')",
    lambda x: x / np.sqrt(1 + x**2 @ (abs(np.arange(19) - np.arange(19)[:, None]) <= 5)),
    x=data(1, 2, 3, 19),
    r=5,
    alpha=1,
    beta=0.5,
    bias=1,
    note="`r` is `depth_radius`; by default `r=5, alpha=1, beta=0.5, bias=1`",
)
case("lrn(x, size, alpha=alpha)", _lrn, x=data(2, 5, 19), size=4, alpha=1, sizes={"x": "ncw"})
case("lrn(x, size, alpha=alpha)", _lrn, x=data(3, 2), size=9, alpha=1)
refusal("lrn(x, 0)", "size must be an integer of at least 1", x=data(1, 2, 3))
for name in ("layer_norm", "rms_norm", "instance_norm", "batch_norm_training", "l2_normalize"):
    refusal(f"{name}(x, epsilon=-1e-5)", "epsilon must be non-negative", x=data(1, 2, 3))
