"""Random graphs of library operators. Each layer takes the graph and a tensor, and gives one."""

import contextlib
import math

import tensorc
from te import dtypes, ops
from tests.fuzz.graphs import DTYPES
from tests.fuzz.subjects import is_rounded

STEPPED = 120  # elements that the evaluator can take through a program, one statement at a time
SORTED = 24
LAYERS = {}  # with their weights


class UnfitError(Exception):
    """The layer does not suit this tensor."""


def chain(g):
    """Layers in a row, with branches that join it again."""
    g.has_extremes = g.chance(0.2)
    dtype = g.pick(dtypes.NAMES if g.has_extremes else DTYPES)
    g.limit = g.pick((SORTED, STEPPED, STEPPED, g.limit, g.limit))
    g.milestones.append(g.placeholder(g.shape(g.pick((1, 2, 2, 2, 3, 3, 4))), dtype))
    g.limit = max(2 * g.limit, 600)
    outputs = []
    for _ in g.random.parts(1, 4):
        outputs += g.milestones[-1:] * g.chance(0.08)
        g.milestones.append(any_layer(g, g.milestones[-1]))
    return [*outputs, g.milestones[-1]]


def any_layer(g, x):
    inputs, milestones = len(g.inputs), len(g.milestones)
    for _ in range(5):
        (make,) = g.random.choices(list(LAYERS), list(LAYERS.values()))
        with contextlib.suppress(UnfitError, tensorc.DeclarationError, tensorc.DTypeError):
            y = make(g, x)
            is_judged = not is_rounded(y) or (dtypes.is_float(y.dtype) and not g.has_extremes)
            if is_judged and y.ndim <= 5 and g.count(y) <= g.limit:
                return y
        del g.inputs[inputs:], g.milestones[milestones:]
    return x


def layer(weight):
    def register(function):
        LAYERS[function] = weight
        return function

    return register


def need(condition):
    if not condition:
        raise UnfitError


def any_axis(g, x):
    need(x.ndim)
    return g.random.randrange(x.ndim)


def replaced(shape, axis, *extents):
    return [*shape[:axis], *extents, *shape[axis + 1 :]]


def with_rank(x, rank):
    leading = max(x.ndim - rank + 1, 0)
    shape = [math.prod(x.shape[:leading]), *x.shape[leading:]]
    return x if x.ndim == rank else ops.reshape(x, [1] * (rank - len(shape)) + shape)


def as_float(x):
    return x if dtypes.is_float(x.dtype) else ops.astype(ops.astype(x, "int8") % 5 - 2, "float32")


def as_bytes(g, x):
    dtype = g.pick(("uint8", "int8"))
    return ops.quantize(x, 0.02, 3, dtype=dtype) if dtypes.is_float(x.dtype) else x.astype(dtype)


def partner(g, x, shape):
    """Something to join with `x`: an earlier tensor of this shape, or an operand."""
    fitting = [y for y in g.milestones if str(list(y.shape)) == str(list(shape))]
    fitting = [y for y in fitting if y.dtype == x.dtype]
    return g.pick(fitting) if fitting and g.chance(0.7) else g.transposed(shape, x.dtype)


def weights(g, shape, dtype, terms):
    """An operand of a product, scaled so that the result is about as large as the other one."""
    w = g.operand(shape, dtype, 0.6)
    return w * 0.25 if dtypes.is_float(w.dtype) and isinstance(terms, int) and terms > 9 else w


@layer(8)
def transpose(g, x):
    return ops.transpose(x, g.random.sample(range(x.ndim), x.ndim))


@layer(12)
def reshape(g, x):
    """Merge some neighbouring axes, and cut them anew."""
    first = g.random.randint(0, x.ndim)
    last = g.random.randint(first, x.ndim)
    old = x.shape[first:last]
    fixed = math.prod(extent for extent in old if isinstance(extent, int))
    cut = g.pick([n for n in range(1, fixed + 1) if fixed % n == 0] or [1])
    rest = math.prod((extent for extent in old if not isinstance(extent, int)), start=fixed // cut)
    new = g.pick(([rest * cut], [rest, cut], [cut, rest]))
    return ops.reshape(x, [*x.shape[:first], *new, *x.shape[last:]])


@layer(6)
def strided_slice(g, x):
    begin, end = g.pick((None, 0, 1, 2, -3, 8)), g.pick((None, None, -1, 5, 16))
    step = g.pick((1, 1, 1, 2, 3, -1, -2))
    begin, end = (begin, end) if step > 0 else (end, begin)
    return ops.strided_slice(x, [begin], [end], [step], axes=[any_axis(g, x)])


@layer(4)
def pad(g, x):
    widths = [(g.pick((0, 0, 1, 3)), g.pick((0, 0, 1, 2))) for _ in x.shape]
    mode = g.pick(("constant", "constant", "constant", "edge", "reflect", "wrap"))
    return ops.pad(x, widths, mode, constant_values=g.pick((0, 1)))


@layer(10)
def concat(g, x):
    axis, pieces = any_axis(g, x), [x]
    for _ in g.random.parts(1, 2):
        if g.chance():
            piece = any_layer(g, x)
        else:
            piece = partner(g, x, replaced(x.shape, axis, g.pick((x.shape[axis], 1, 3, 8, 0))))
        with contextlib.suppress(tensorc.DeclarationError):
            need(piece.dtype == x.dtype or not is_rounded(piece))
            ops.concat([x, piece], axis)
            pieces.insert(g.random.randint(0, len(pieces)), piece)
    g.milestones += pieces
    return ops.concat(pieces, axis)


@layer(2)
def stack(g, x):
    return ops.stack([x, partner(g, x, x.shape)], g.random.randint(0, x.ndim))


@layer(2)
def split(g, x):
    """The pieces go their own ways, and are joined in the other order."""
    axis = any_axis(g, x)
    first, second = ops.split(x, [g.pick((1, 2, 4, 8))], axis)
    return ops.concat([unary(g, second), unary(g, first)], axis)


@layer(2)
def repeat(g, x):
    if g.chance():
        return ops.tile(x, [g.pick((1, 1, 2, 3)) for _ in x.shape])
    return ops.broadcast_to(x, [g.pick((2, 5, 8)), *x.shape])


@layer(2)
def rearrange(g, x):
    x = with_rank(x, 4)
    return g.pick((ops.space_to_depth, ops.depth_to_space, ops.channel_shuffle))(x, 2)


@layer(5)
def gather(g, x):
    axis, mode = any_axis(g, x), g.pick(("raise", "raise", "clip", "wrap", "fill"))
    bound, count = x.dims[axis] + 2 * (mode != "raise"), g.pick((1, 3, 8, 17))
    way = g.pick(("slices", "slices", "elements", "coordinates"))
    if way == "slices":
        return ops.take(x, g.indices(g.pick(([count], [], [2, count])), bound), axis, mode=mode)
    if way == "elements":
        positions = g.indices(replaced(x.shape, axis, count), bound)
        return ops.take_along_axis(x, positions, axis, mode=mode)
    return ops.gather_nd(x, g.indices([count, 1], x.dims[0]), mode=mode)


@layer(9)
def scatter(g, x):
    need(g.count(x) <= STEPPED)
    axis, count = any_axis(g, x), g.pick((1, 2, 3))
    reduction = g.pick((None, None, "add", "max", "min"))
    way = g.pick(("slices", "elements", "updates", "segments"))
    if way == "slices":
        updates = partner(g, x, [count, *x.shape[1:]])
        return ops.scatter_nd(x, g.indices([count, 1], x.dims[0]), updates, reduction=reduction)
    if way == "elements":
        shape = replaced(x.shape, axis, count)
        positions, updates = g.indices(shape, x.dims[axis]), partner(g, x, shape)
        return ops.put_along_axis(x, positions, updates, axis, reduction=reduction)
    base = partner(g, x, replaced(x.shape, axis, g.pick((2, 5, 9))))
    if way == "updates":
        positions = g.indices(x.shape, base.dims[axis])
        return ops.put_along_axis(base, positions, x, axis, reduction=reduction)
    ids = g.indices(x.shape[:1], base.dims[axis])
    return g.pick((ops.segment_sum, ops.segment_max))(x, ids, base.shape[axis])


@layer(6)
def scan(g, x):
    need(g.count(x) <= STEPPED)
    return ops.cumsum(x, any_axis(g, x), exclusive=g.chance(0.3), reverse=g.chance(0.3))


@layer(6)
def sort(g, x):
    need(g.count(x) <= SORTED)
    axis, way = any_axis(g, x), g.pick(("sort", "argsort", "top_k", "compress"))
    if way == "top_k":
        return g.pick(ops.top_k(x, g.pick((1, 2, 3)), axis, largest=g.chance()))
    if way == "compress":
        return ops.compress(g.operand([x.shape[axis]], "bool"), x, axis)[0]
    return getattr(ops, way)(x, axis, descending=g.chance())


@layer(8)
def unary(g, x):
    smooth = (ops.relu, ops.negative, ops.abs, ops.tanh, ops.sigmoid, ops.gelu, ops.tril)
    if is_rounded(x) or not g.chance():
        function = g.pick(smooth)
        return function(as_float(x) if function in smooth[3:6] else x)
    return g.pick((ops.floor, ops.round, ops.sign, ops.isnan, ops.bitwise_invert, ops.sqrt))(x)


@layer(4)
def convert(g, x):
    dtype = g.pick(dtypes.NAMES)
    return ops.astype(x if g.has_extremes or "float" not in dtype else as_float(x), dtype)


@layer(10)
def binary(g, x):
    other = partner(g, x, [1 if g.chance(0.2) else extent for extent in x.shape])
    if g.chance(0.15):
        return ops.where(g.operand(other.shape, "bool"), x, other)
    functions = (ops.add, ops.subtract, ops.multiply, ops.maximum, ops.minimum)
    if g.has_extremes:
        functions += (ops.divide, ops.floor_divide, ops.remainder, ops.less, ops.equal)
        functions += (ops.bitwise_xor, ops.bitwise_left_shift, ops.bitwise_right_shift)
        other = ops.astype(other, g.pick(dtypes.NAMES)) if g.chance(0.3) else other
    return g.pick(functions)(*g.random.sample((x, other), 2))


@layer(8)
def reduce(g, x):
    axes = tuple(g.random.sample(range(x.ndim), any_axis(g, x) + 1))
    function = g.pick((ops.sum, ops.sum, ops.max, ops.min, ops.mean, ops.argmax, ops.any))
    y = function(as_float(x) if function is ops.mean else x, axes, keepdims=(keeps := g.chance()))
    return x - y if keeps and y.dtype == x.dtype and g.chance(0.4) else y


@layer(3)
def normalize(g, x):
    axis, x = any_axis(g, x), as_float(x)
    if g.chance():
        return g.pick((ops.softmax, ops.log_softmax))(x, axis)
    return g.pick((ops.layer_norm, ops.rms_norm))(x, axis=axis, epsilon=0.1)


@layer(8)
def matmul(g, x):
    x, width = x if x.ndim else with_rank(x, 1), g.pick((1, 3, 8, 17))
    if x.ndim == 1 or not g.chance(0.4):
        return x @ weights(g, [x.shape[-1], width], x.dtype, x.shape[-1])
    if g.chance(0.3):
        return ops.matmul(x, partner(g, x, x.shape), transpose_b=True)
    return weights(g, [width, x.shape[-2]], x.dtype, x.shape[-2]) @ x


def _window(g, x):
    """An image, its taps, and options with which they fit it."""
    x, taps = with_rank(x, g.pick((4, 4, 4, 3))), g.pick((1, 2, 3, 3))
    options = {"stride": g.pick((1, 1, 2)), "padding": g.pick((taps // 2, taps // 2, 0))}
    layout = g.pick(("NCHW", "NCHW", "NHWC"))
    channels = x.shape[1 if layout == "NCHW" else -1]
    return x, channels, [taps] * (x.ndim - 2), options | {"layout": layout}


@layer(7)
def conv(g, x):
    x, channels, taps, options = _window(g, x)
    filters = g.pick((1, 3, 8, 16))
    if g.chance(0.15):
        w = weights(g, [channels, filters, *taps], x.dtype, channels)
        return ops.conv_transpose(x, w, **options)
    if isinstance(channels, int) and channels and g.chance(0.25):
        return ops.conv(x, g.operand([channels, 1, *taps], x.dtype), groups=channels, **options)
    w = weights(g, [filters, channels, *taps], x.dtype, channels * taps[0])
    return ops.conv(x, w, g.operand([filters], x.dtype) if g.chance() else None, **options)


@layer(4)
def pool(g, x):
    x, _, taps, options = _window(g, x)
    if g.chance(0.2):
        method = g.pick(("nearest", "linear"))
        return ops.resize(as_float(x), scale=g.pick((2, 0.5)), method=method)
    if g.chance():
        return ops.avg_pool(as_float(x), taps, ceil_mode=g.chance(0.3), **options)
    return ops.max_pool(x, taps, ceil_mode=g.chance(0.3), **options)


@layer(2)
def attention(g, x):
    query = as_float(with_rank(x, g.pick((2, 3, 4))))
    shape = replaced(query.shape, query.ndim - 2, g.pick((query.shape[-2], 1, 5, 17)))
    key, value = partner(g, query, shape), partner(g, query, shape)
    return ops.attention(query, key, value, causal=g.chance(0.3))


@layer(4)
def quantized(g, x):
    x, dtype, width = as_bytes(g, x), g.pick(("int8", "uint8")), g.pick((1, 5, 16))
    zero_points = g.pick(((0, 0), (3, 0), (3, 7)))
    if not g.chance(0.4):
        x = with_rank(x, max(x.ndim, 2))
        w = g.operand([x.shape[-1], width], dtype, 0.7)
        return ops.quantized_matmul(x, w, zero_points=zero_points)
    x, channels, taps, options = _window(g, x)
    w = g.operand([width, channels, *taps], dtype, 0.7)
    return ops.quantized_conv(x, w, zero_points=zero_points, **options)
