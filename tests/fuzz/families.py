"""Random declarations of the structures that the default rules tell apart."""

import math

import numpy as np

import te
from te import ops
from tests.fuzz.graphs import DTYPES, FLOATS


def matmul(g):
    dtype, rank = g.pick(DTYPES), g.pick((0, 0, 0, 1, 2))
    *batch, m, k, n = g.shape(rank + 3)
    a, b = ([e if g.chance(0.7) else 1 for e in batch][g.pick((0, 0, 1)) :] for _ in "ab")
    if g.chance(0.15):
        x = g.operand([*a, k, k], dtype)
        return g.epilogue(ops.matmul(x, x))
    left = g.transposed([*a, m, k] if g.chance(0.85) else [k], dtype)
    right = g.transposed([*b, k, n] if g.chance(0.85) else [k], dtype)
    return g.epilogue(ops.matmul(left, right))


def einsum(g):
    """A reduction of one to three operands, each over some of the axes in any order."""
    dtype, rank, terms = g.pick(DTYPES[:-1]), g.pick((0, 1, 2, 2, 3, 4)), g.pick((1, 1, 2, 3))
    shape = g.shape(rank + terms, least=1)
    count = g.pick((1, 2, 2, 2, 2, 3))
    used = [g.random.sample(range(len(shape)), g.random.randint(1, len(shape))) for _ in "abc"]
    used = used[:count]
    shape = [e if any(dim in dims for dims in used) else 3 for dim, e in enumerate(shape)]
    operands = [g.operand([shape[dim] for dim in dims], dtype) for dims in used]
    starts = [g.pick((0, 0, 0, 2)) for _ in range(terms)]
    axes = [te.reduce_axis((s, s + e), "k") for s, e in zip(starts, shape[rank:], strict=True)]
    reducer, is_masked = g.pick((te.sum, te.sum, te.sum, te.max)), rank and g.chance(0.15)

    def element(*spatial):
        at = [*spatial, *(axis - start for axis, start in zip(axes, starts, strict=True))]
        value, *rest = (
            x[tuple(at[d] for d in dims)] for x, dims in zip(operands, used, strict=True)
        )
        value = math.prod(rest, start=value)
        return reducer(te.if_then_else(at[-1] <= at[0], value, 0) if is_masked else value, axes)

    return g.epilogue(te.compute(shape[:rank], element))


def irregular(g):
    """A reduction whose indices slide, stride, wrap, repeat, run backwards or come from data."""
    dtype, rank, terms = (
        g.pick(("float32", "float32", "int32")),
        g.pick((1, 2, 2, 3)),
        g.pick((1, 2)),
    )
    extents = g.extents(rank + terms, least=1)
    shape = [g.size(extent, least=1) for extent in extents]
    axes = [te.reduce_axis(extent, "k") for extent in shape[rank:]]

    def index(at):
        """An index, and the extent of a dimension that holds it."""
        (i, m), (j, n) = (g.pick(list(zip(at, shape, strict=True))) for _ in "ij")
        if g.chance(0.05):
            table = te.constant(g.data.integers(0, 9, max(extents)))
            return table[i % max(extents)], 9
        if g.chance(0.55):
            return i, m
        sums = [(i + j, m + n), (2 * i + j, 2 * m + n), (i + 3 * j, m + 3 * n), (i - j + n, m + n)]
        return g.pick([*sums, (i // 2, m), (i // 4, m), (i % 5, 5), (m - 1 - i, m), (0, 1)])

    def read(at):
        while True:
            position, dims = zip(*(index(at) for _ in range(g.pick((1, 2, 2, 3)))), strict=True)
            if (
                math.prod(3 * max(extents) if isinstance(d, te.Expr) else d for d in dims)
                < 30 * g.limit
            ):
                break
            if g.chance(0.1):
                return g.placeholder([], dtype)[()]
        value = g.operand(dims, dtype)[position]
        return te.if_then_else(g.pick(at) >= 1, value, 0) if g.chance(0.15) else value

    def element(*spatial):
        a, b = read([*spatial, *axes]), read([*spatial, *axes])
        reducer, term = g.pick(
            [(te.sum, a * b)] * 4 + [(te.max, a + b), (te.sum, a), (te.argmax, a)]
        )
        return reducer(term, axes)

    for extent in shape:
        g.placeholder([extent])  # from which a call learns the run-time sizes
    return g.epilogue(te.compute(shape[:rank], element))


def window(g, rank):
    """Taps, options, and the shape of an image that the window fits."""
    if g.chance(0.3):
        taps, stride, dilation = [3] * rank, [1] * rank, [1] * rank
    else:
        taps, stride, dilation = (
            [g.pick(choices) for _ in range(rank)]
            for choices in ((1, 1, 2, 3, 3, 5, 7), (1, 1, 2, 3), (1, 1, 1, 2))
        )
    padding = [(g.pick((0, t // 2)), g.pick((0, t // 2))) for t in taps]
    spans = [(t - 1) * d + 1 for t, d in zip(taps, dilation, strict=True)]
    room = int((g.limit / 100) ** (1 / rank))
    image = [g.size(s + g.pick((0, 2, g.random.randint(0, room))), least=s) for s in spans]
    return taps, {"stride": stride, "padding": padding, "dilation": dilation}, image


def conv(g):
    dtype = g.pick(DTYPES[:-1])
    taps, options, image = window(g, g.pick((1, 2, 2, 2, 3)))
    groups = g.pick((1, 1, 1, 2, 3, 16))
    choices = (1, 1, 2, 4, 8) if groups > 1 else (1, 3, 8, 16, 17, 32, 40)
    scale = g.pick((1, 1, 8)) if g.limit > 10**7 else 1
    channels, filters = g.pick(choices) * scale, g.pick(choices) * scale
    if groups == 1 and g.chance(0.2):
        channels, filters = g.size(channels), g.size(filters)
    batch = g.size(g.pick((1, 1, 2, 3)))
    shape = [batch, channels * groups if groups > 1 else channels, *image]
    x = g.transposed(shape, dtype) if g.chance(0.4) else g.operand(shape, dtype, 0.1)
    w = g.operand([filters * groups if groups > 1 else filters, channels, *taps], dtype, 0.6)
    return g.epilogue(ops.conv(x, w, groups=groups, **options))


def conv_by_hand(g):
    """Channels last, with the padding as a stage of its own."""
    taps, stride, pad = g.pick((1, 3, 3, 3, 5)), g.pick((1, 1, 2)), g.pick((0, 1))
    batch, c, o = g.size(g.pick((1, 2))), g.pick((1, 3, 16, 33)), g.pick((1, 8, 16, 35))
    h, w = (g.size(g.pick((5, 8, 14, 23)), least=taps) for _ in "hw")
    x, is_depthwise, is_flipped = g.placeholder([batch, h, w, c]), g.chance(0.3), g.chance(0.2)
    weight = g.operand([taps, taps, c, o], constant=0.6)

    def pad_element(n, i, j, k):
        inside = (i >= pad) & (i < h + pad) & (j >= pad) & (j < w + pad)
        return te.if_then_else(inside, x[n, i - pad, j - pad, k], fill)

    fill = g.pick((0.0, 0.0, 1.0))
    padded = te.compute([batch, h + 2 * pad, w + 2 * pad, c], pad_element)
    ky, kx, k = te.reduce_axis(taps), te.reduce_axis(taps), te.reduce_axis(c)

    def element(n, i, j, f):
        dy, dx = (taps - 1 - ky, taps - 1 - kx) if is_flipped else (ky, kx)
        at = (n, i * stride + dy, j * stride + dx)
        if is_depthwise:
            return te.sum(padded[*at, f] * weight[ky, kx, f, 0], [ky, kx])
        return te.sum(padded[*at, k] * weight[ky, kx, k, f], [ky, kx, k])

    image = [(extent + 2 * pad - taps) // stride + 1 for extent in (h, w)]
    return g.epilogue(te.compute([batch, *image, c if is_depthwise else o], element))


def integer_product(g):
    """A product or a convolution of small integers of any value, less their zero points."""
    g.has_extremes, wide = g.chance(0.7), g.pick(("int32", "int32", "int32", "uint32", "int16"))

    def factor(shape, constant):
        x = g.operand(shape, g.pick(("int8", "uint8", "int8", "uint8", "int16")), constant)
        if x.dtype == "int8" and g.chance(0.3):
            return ops.clip(x, -64, 64).astype(wide)
        return (
            x.astype(wide) - g.operand([], x.dtype).astype(wide) if g.chance() else x.astype(wide)
        )

    if g.chance(0.6):
        m, k, n = g.shape(3)
        a, b = factor([m, k], 0.1), factor([k, n], 0.6)
        return g.epilogue(a @ b)
    taps, options, image = window(g, g.pick((1, 2)))
    channels, filters = g.pick((1, 3, 4, 8, 17)), g.pick((1, 5, 16, 33))
    x, w = factor([1, channels, *image], 0.1), factor([filters, channels, *taps], 0.6)
    return g.epilogue(ops.conv(x, w, **options))


def pool(g):
    taps, options, image = window(g, g.pick((1, 2, 2, 3)))
    shape = [g.size(g.pick((1, 2))), g.size(g.pick((1, 3, 16, 21))), *image]
    operator = g.pick((ops.max_pool, ops.avg_pool))
    x = g.transposed(shape, g.pick(FLOATS if operator is ops.avg_pool else DTYPES[:-1]))
    return g.epilogue(operator(x, taps, ceil_mode=g.chance(0.3), **options))


def reduction(g):
    rank = g.pick((1, 2, 2, 3, 4))
    x = g.transposed(g.shape(rank, least=1), g.pick(DTYPES))
    axes = tuple(g.random.sample(range(rank), g.random.randint(1, rank)))
    operator = g.pick((ops.sum, ops.sum, ops.mean, ops.max, ops.argmin))
    return g.epilogue(operator(x, axes, keepdims=g.chance()))


def _softmax_by_hand(x, axis):
    powers = ops.exp(ops.subtract(x, ops.max(x, axis, keepdims=True)))
    return ops.divide(powers, ops.sum(powers, axis, keepdims=True))


def _center(x, axis):
    return ops.subtract(x, ops.mean(x, axis, keepdims=True))


def normalization(g):
    rank = g.pick((1, 2, 2, 3, 4))
    x = g.transposed(g.shape(rank, least=1), g.pick(FLOATS))
    operator = g.pick((ops.softmax, ops.layer_norm, ops.logsumexp, _softmax_by_hand, _center))
    return g.epilogue(operator(x, axis=g.random.randrange(rank)))


def movement(g):
    shape, dtype = g.shape(g.pick((0, 1, 2, 2, 3, 4))), g.pick(DTYPES)
    x = g.transposed(shape, dtype)
    if g.chance():
        x = ops.maximum(x, g.transposed([e if g.chance(0.7) else 1 for e in shape], dtype))
    return g.epilogue(ops.transpose(x) if g.chance() else x)


def network(g):
    """A few layers on an image. Inner tensors change layout, and some are outputs too."""
    x = g.placeholder([g.size(g.pick((1, 2))), g.pick((3, 16)), *[g.pick((6, 14, 17))] * 2])

    def weights(*shape):
        return te.constant(g.values(shape, "float32") / np.float32(math.prod(shape[1:]) ** 0.5))

    def convolve(x):
        taps, groups = g.pick((1, 3, 3)), g.pick((1, 1, 1, x.shape[1]))
        w = weights(
            g.pick((8, 16, 24)) if groups == 1 else groups, x.shape[1] // groups, taps, taps
        )
        return ops.conv(x, w, padding=taps // 2, stride=g.pick((1, 1, 2)), groups=groups)

    def residual(x):
        return ops.add(x, ops.conv(x, weights(x.shape[1], x.shape[1], 3, 3), padding=1))

    layers = (
        *(convolve, convolve, convolve, residual, ops.relu, ops.tanh),
        lambda x: ops.max_pool(x, 3, stride=2, padding=1),
        lambda x: ops.softmax(x, g.pick((1, 2, 3))),
        lambda x: _center(x, g.pick((1, 3, (2, 3)))),
        lambda x: ops.multiply(x, ops.sigmoid(ops.global_avg_pool(x))),
        lambda x: ops.transpose(x, (0, *g.random.sample((1, 2, 3), 3))),
        lambda x: ops.matmul(x, ops.transpose(weights(g.pick((1, 5, 16)), x.shape[3]))),
        lambda x: ops.matmul(ops.tanh(x), ops.transpose(x, (0, 1, 3, 2))),
    )
    outputs = []
    for _ in g.random.parts(2, 5):
        outputs += [x] * g.chance(0.15)
        x = g.pick(layers)(x)
    return [*outputs, x]


FAMILIES = (
    matmul,
    einsum,
    irregular,
    conv,
    conv_by_hand,
    integer_product,
    pool,
    reduction,
    normalization,
    movement,
    network,
)
