"""Scales are powers of two wherever a result is rounded, so that the float64 oracles are exact."""

import itertools

import numpy as np

import tensorc
from tests.operators.table import INF, NAN, array, case, data, failure, known, refusal, row


def u8(*shape):
    return data(*shape, dtype="uint8")


def i8(*shape):
    return data(*shape, dtype="int8")


def twos(*shape, low=-7, high=-3):
    return np.asarray(2.0 ** data(*shape, dtype="int8", low=low, high=high), "float32")


def quantized(x, scale, zero, dtype):
    info = np.iinfo(dtype)
    whole = np.rint(np.nan_to_num(x / scale, posinf=1e30, neginf=-1e30))
    return np.clip(whole + np.asarray(zero, float), info.min, info.max).astype(dtype)


def centred(q, zero):
    return q.astype("int64") - zero


def blocks(parameter, size, length, axis):
    return np.repeat(parameter, size, axis).take(range(length), axis)


case(
    "quantize(x, 0.5, 3), quantize(x, 0.5, -3, dtype='int8')",
    known(
        array([3, 5, 5, 1, 255, 0, 255, 0, 3], "uint8"),
        array([-3, -1, -1, -5, 127, -128, 127, -128, -3], "int8"),
    ),
    x=array([0.25, 0.75, 1.25, -1.25, 1000, -1000, INF, -INF, NAN]),
)
for dtype in ("int8", "uint16", "int32", "uint32"):
    case(
        "quantize(x, s, z, axis=-2)",
        lambda x, s, z: quantized(x, s[:, None], z[:, None], z.dtype),
        x=data(2, 5, 19) * 10 ** data(2, 5, 19, low=0, high=9),
        s=twos(5),
        z=data(5, dtype=dtype),
        sizes={"x": "n.m"},
    )
case(
    "quantize(x, s, z, axis=1, block_size=4)",
    lambda x, s, z: quantized(x, blocks(s, 4, 37, 1), blocks(z, 4, 37, 1), "uint8"),
    x=data(3, 37, dtype="float16"),
    s=twos(3, 10).astype("float16"),
    z=u8(3, 10),
)
case("quantize(x, s)", lambda x, s: quantized(x, s, 0, "uint8"), x=data(4, 9), s=twos(4, 1))
case("quantize(x, 0.125, 9)", lambda x: quantized(x, 0.125, 9, "uint8"), x=data(dtype="float64"))
case("quantize(x, 0.125)", lambda x: x.astype("uint8"), x=data(0, 3))
refusal("quantize(x, 1, 256)", "must be a value of uint8", x=data(3))
refusal("quantize(x, 1, z, dtype='int8')", "must be a value of int8", x=data(3), z=u8())
refusal("quantize(x, 1, dtype='int64')", "up to 32 bits", x=data(3))
refusal("quantize(x, s, axis=0)", r"must have shape \(3,\)", x=data(3, 4), s=data(4))
refusal("quantize(x, s)", "does not broadcast", x=data(3, 1), s=data(4))
refusal("quantize(x, 1, block_size=2)", "needs an axis", x=data(4))

case("dequantize(q, 0.1, 128)", lambda q: centred(q, 128) * 0.1, q=u8(67), sizes={"q": "n"})
case(
    "dequantize(q, s, z, axis=0)",
    lambda q, s, z: centred(q, z[:, None]) * s[:, None],
    q=data(3, 17, dtype="int32"),
    s=data(3, dtype="float64"),
    z=data(3, dtype="int32"),
)
case(
    "dequantize(q, s, z, axis=0, block_size=2)",
    lambda q, s, z: centred(q, blocks(z, 2, 5, 0)) * blocks(s, 2, 5, 0),
    q=data(5, 17, dtype="int16"),
    s=twos(3, 17).astype("float16"),
    z=data(3, 17, dtype="int16"),
)
case("dequantize(q, 3, dtype='bfloat16')", lambda q: q * 3.0, q=i8(9), gives="bfloat16")
refusal("dequantize(q, 1)", "integers of up to 32 bits", q=data(3))
refusal("dequantize(q, 1, dtype='int8')", "must be a float", q=i8(3))

row(
    "csinn",
    "csinn_data_convert",
    "requantize(input, scale, zero_point, new_scale, new_zero_point, dtype=dtype)",
    known(array([4, -128, 127, 0], "int8")),
    input=array([130, 0, 255, 128], "uint8"),
    scale=0.5,
    zero_point=128,
    new_scale=0.25,
    new_zero_point=0,
    dtype="int8",
    note="the scales and zero points that CSI-NN keeps in its tensors are arguments",
)
case(
    "requantize(q, s, 0, 2, z, axis=1)",
    lambda q, s, z: quantized(q * s, 2, z, "int8"),
    q=data(7, 11, dtype="int32", low=-9999, high=9999),
    s=twos(11),
    z=i8(),
)
case("requantize(q, 0.5, 1, 9, 9, dtype='float32')", lambda q: centred(q, 1) / 2, q=u8(9))
case("requantize(x, 9, 9, 0.25, 1, dtype='int8')", lambda x: quantized(x, 0.25, 1, "i1"), x=data(9))


def spanning(x, over, steps, first):
    """In float32, as ONNX defines it."""
    x = x.astype("float32")
    low, high = (f(x, over, keepdims=True, initial=0) for f in (np.min, np.max))
    scale = np.where(high == low, 1, (high - low) / np.float32(steps))
    zero = np.rint(-low / scale) + first
    return np.clip(np.rint(x / scale) + zero, first, first + steps), scale, zero


def per_tensor(x):
    q, scale, zero = spanning(x, None, 255, 0)
    return q.astype("uint8"), scale.reshape(()), zero.reshape(()).astype("uint8")


def per_column(x):
    q, scale, zero = spanning(x, 0, 65535, -32768)
    return q.astype("int16"), scale[0], zero[0].astype("int16")


def symmetric_blocks(x):
    peaks = np.maximum.reduceat(abs(x).astype("float32"), range(0, 21, 8), axis=1)
    scale = peaks / np.float32(127)
    q = np.rint(x.astype("float32") / blocks(scale, 8, 21, 1))
    return q.astype("int8"), scale, np.zeros(scale.shape, "int8")


for x in (data(5, 37), data(9, low=1, high=3), data(9, low=-3, high=-1), array([0, 0]), data()):
    case("dynamic_quantize(x)", per_tensor, x=x)
case("dynamic_quantize(x)", per_tensor, x=data(0, 2), sizes={"x": "n."})
case("dynamic_quantize(x, dtype='int16', axis=-1)", per_column, x=data(7, 19), sizes={"x": "n."})
case(
    "dynamic_quantize(x, dtype='int8', axis=1, block_size=8, symmetric=True)",
    symmetric_blocks,
    x=data(3, 21),
)
refusal("dynamic_quantize(x, dtype='int32')", "8 or 16 bits", x=data(3))


def faked(x, low, high, first, last):
    step = (high - low) / (last - first)
    zero = np.clip(np.floor(first - low / step + 0.5), first, last)
    return step * np.floor(np.clip(x, (first - zero) * step, (last - zero) * step) / step + 0.5)


row(
    "tensorflow",
    "tf.fake_quant_with_min_max_vars",
    "fake_quant(inputs, min, max, num_bits=num_bits, narrow_range=narrow_range)",
    known([0, 0, 0.25, 0.25, 63.75, NAN]),
    inputs=array([-0.1, 0.1, 0.125, 0.13, 70, NAN]),
    min=array(-0.1),
    max=array(63.65),
    num_bits=8,
    narrow_range=False,
)
case(
    "fake_quant(x, low, high, num_bits=4, narrow_range=True, axis=0)",
    lambda x, low, high: faked(x, low[:, None], high[:, None], 1, 15),
    x=data(3, 37),
    low=array([-0.8125, 1, -4]),
    high=array([0.9375, 2.75, -0.5]),
)
case("fake_quant(x, -2, 1, num_bits=2)", known([-1.0, 0, 1, 1]), x=array([-1.5, -0.5, 0.5, 9]))
case("fake_quant(x, 0, 0)", lambda x: 0 * x, x=data(5, dtype="float16"))
refusal("fake_quant(x, 1, 1)", "min must be below max", x=data(3))
refusal("fake_quant(x, num_bits=17)", "from 2 to 16", x=data(3))
failure("fake_quant(x, low, 1)", tensorc.BoundsError, "below max", x=data(3), low=array(2))

case(
    "quantized_matmul(a, b)",
    known(array([[64770, -65280]], "int32")),
    a=array([[255, 255]], "uint8"),
    b=array([[127, -128], [127, -128]], "int8"),
)
for a, b, sizes in (
    (u8(13, 37), i8(37, 19), {}),
    (i8(2, 1, 7, 5), u8(3, 5, 17), {"a": "n..k", "b": ".km"}),
    (u8(7), u8(2, 7, 9), {}),
    (i8(5, 1), i8(1), {}),
    (u8(6), i8(6), {}),
    (u8(2, 0), i8(0, 2), {}),
):
    case(
        "quantized_matmul(a, b, zero_points=(za, 100))",
        lambda a, b, za: (centred(a, za) @ centred(b, 100)).astype("int32"),
        a=a,
        b=b,
        za=data(dtype=a.dtype.name),
        sizes=sizes,
    )
case(
    "quantized_matmul(a, b, zero_points=(za, zb), scales=(sa, sb))",
    lambda a, b, za, zb, sa, sb: (centred(a, za) * sa) @ (centred(b, zb) * sb),
    a=u8(2, 9, 31),
    b=i8(31, 18),
    za=u8(2, 9, 1),
    zb=i8(18),
    sa=data(9, 1),
    sb=data(18),
    constants=("b", "zb"),
)
case(
    "quantized_matmul(a, b, zero_points=(128, 0), scales=(0.25, s), output=(2, z))",
    lambda a, b, s, z: quantized(centred(a, 128) @ b * 0.25 * s, 2, z, "int8"),
    a=u8(11, 16),
    b=i8(16, 23),
    s=twos(23),
    z=i8(),
)
refusal("quantized_matmul(a, a)", "int8 or uint8", a=data(2, 2, dtype="int16"))
refusal("quantized_matmul(a, b)", "must match", a=u8(2, 3), b=u8(4, 2))
refusal("quantized_matmul(a, a, zero_points=(z, 0))", "summed axis", a=u8(2, 2), z=u8(2))
refusal("quantized_matmul(a, a, scales=(1, s))", "summed axis", a=u8(2, 2), s=data(2, 1))
refusal("quantized_matmul(a, a, output=(1, 0))", "needs the scales", a=u8(2, 2))
refusal("quantized_matmul(a, a, zero_points=3)", "must be a pair", a=u8(2, 2))

case(
    "quantized_dense(x, w, bias, zero_points=(7, z), scales=(0.5, s), output=(4, 100))",
    lambda x, w, bias, z, s: quantized(
        (centred(x, 7) @ centred(w, z[:, None]).T + bias) * 0.5 * s, 4, 100, "uint8"
    ),
    x=u8(2, 7, 33),
    w=i8(19, 33),
    bias=data(19, dtype="int32", low=-9999, high=9999),
    z=i8(19),
    s=twos(19, low=-12, high=-8),
    constants=("w", "z"),
    sizes={"x": "n.."},
)
case(
    "quantized_dense(x, w, zero_points=(-5, z))",
    lambda x, w, z: (centred(w, z[:, None]) @ centred(x, -5)).astype("int32"),
    x=i8(70),
    w=u8(21, 70),
    z=u8(21),
    constants=("w",),
)
for k in (0, 3, 131):
    case(
        "quantized_matmul(a, b, zero_points=(za, zb))",
        lambda a, b, za, zb: (centred(a, za) @ centred(b, zb)).astype("int32"),
        a=u8(1, 1, k),
        b=i8(k, 9),
        za=u8(1, 1),
        zb=i8(1, 9),
        constants=("b",),
    )
refusal("quantized_dense(x, x, b)", "bias must be int32", x=u8(2, 2), b=data(2))


def correlated(x, w, stride=1, padding=0, dilation=1, groups=1):
    """From the definition, on channels first."""
    x = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * (x.ndim - 2))
    reach = (np.array(w.shape[2:]) - 1) * dilation + 1
    y = np.zeros((len(x), len(w), *((x.shape[2:] - reach) // stride + 1)), "int32")
    for n, o, *place in itertools.product(*map(range, y.shape)):
        first = o // (len(w) // groups) * w.shape[1]
        window = (
            slice(p * stride, p * stride + r, dilation) for p, r in zip(place, reach, strict=True)
        )
        y[n, o, *place] = (x[n, first : first + w.shape[1], *window] * w[o]).sum()
    return y


for x, w, options in (
    (u8(2, 3, 7, 9), i8(17, 3, 3, 3), {"padding": 1}),
    (u8(1, 6, 9, 8), u8(4, 3, 2, 3), {"groups": 2, "stride": 2, "dilation": 2, "padding": 2}),
    (u8(1, 5, 19), i8(10, 1, 3), {"groups": 5, "padding": 1}),
    (u8(1, 8, 3, 4, 5), i8(6, 4, 1, 1, 1), {"groups": 2}),
):
    case(
        "quantized_conv(x, w, zero_points=(200, z), **options)",
        lambda x, w, z, options: correlated(centred(x, 200), centred(w.T, z).T, **options),
        x=x,
        w=w,
        z=data(len(w), dtype=w.dtype.name),
        options=options,
        sizes={"x": "n" + "." * (x.ndim - 1)},
    )
case(
    "quantized_conv(x, w, bias, zero_points=(z, 0), scales=(0.5, s), output=(4, -9), padding=1, "
    "layout='NHWC', weight_layout='HWIO')",
    lambda x, w, bias, z, s: quantized(
        (
            correlated(centred(x, z).transpose(0, 3, 1, 2), w.T.swapaxes(2, 3), 1, 1).transpose(
                0, 2, 3, 1
            )
            + bias
        )
        * 0.5
        * s,
        4,
        -9,
        "int8",
    ),
    x=i8(1, 5, 6, 33),
    w=i8(3, 3, 33, 18),
    bias=data(18, dtype="int32", low=-9999, high=9999),
    z=i8(),
    s=twos(18, low=-12, high=-8),
    constants=("w",),
)
case(
    "quantized_conv(x, w, scales=(sx, sw), layout='NCHW_VECT_C')",
    lambda x, w, sx, sw: np.einsum(
        "ncwv,ocv,n,o->now", x, w.reshape(4, 2, 4), sx, sw, dtype=float
    ).swapaxes(1, 2)[:, None],
    x=u8(2, 2, 5, 4),
    w=i8(4, 8, 1),
    sx=data(2),
    sw=data(4),
)
refusal("quantized_conv(x, w)", "needs a weight", x=u8(1, 3, 5), w=u8(2, 4, 1))

# tests/onnx/test_quantization.py has every format.
case(
    "dequantize_gguf(blocks, 'q4_0', (1, 32), dtype='float16')",
    known([[*np.arange(-8, 8) * 1.5, *np.arange(7, -9, -1) * 1.5]]),
    blocks=array([0x00, 0x3E, *(low + 16 * (15 - low) for low in range(16))], "uint8"),
    gives="float16",
)
refusal("dequantize_gguf(blocks, 'q4_0', (2, 16))", "cannot hold", blocks=u8(18))
refusal("dequantize_gguf(blocks, 'q8_0', 32)", "34 bytes", blocks=u8(18))
refusal("dequantize_gguf(blocks, 'q7', 32)", "format", blocks=u8(18))
refusal("quantize(x, 0)", "scale must be finite and nonzero", x=data(3))
