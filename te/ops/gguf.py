"""The block formats in which GGUF files hold quantized weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

from te import dtypes
from te.declare import Shape, as_dims, constant
from te.dtypes import FLOAT16, FLOAT32, INT32, UINT8, UINT16
from te.errors import DeclarationError, DTypeError
from te.expr import Expr, as_size, from_index
from te.functions import if_then_else, reinterpret
from te.index import Index, Var, product
from te.ops.common import check_tensors, result
from te.ops.options import check_choice
from te.ops.shapes import reshape
from te.tensor import Tensor

_RUN = 16  # elements that share a scale in every format
_NONLINEAR = (-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)
_TWICE_FLOAT4 = tuple(sign * size for sign in (1, -1) for size in (0, 1, 2, 3, 4, 6, 8, 12))


def dequantize_gguf(data: Tensor, format: str, shape: Shape, *, dtype: Any = "float32") -> Tensor:
    """The floats of `shape` that the uint8 vector `data` holds in blocks of a GGUF format.

    The formats are `"q4_0"`, `"q4_1"`, `"q5_0"`, `"q5_1"`, `"q8_0"`, `"q8_1"`, `"iq4_nl"` and
    `"mxfp4"`, with 32 elements a block; `"q2_0"` and `"nvfp4"`, with 64; `"q1_0"`, with 128; and
    `"q2_k"` to `"q6_k"`, `"q8_k"`, `"iq4_xs"`, `"tq1_0"` and `"tq2_0"`, with 256. The last extent
    is a whole number of blocks. Values are decoded in float32, and then converted to `dtype`.
    """
    name = "dequantize_gguf"
    check_tensors(name, data)
    check_choice(name, "format", format, FORMATS)
    dims, target = as_dims(shape, name), dtypes.as_dtype(dtype)
    if data.dtype != UINT8 or not dtypes.is_float(target):
        raise DTypeError(f"{name} turns uint8 into floats, and not {data.dtype} into {target}")
    elements, size, decode = FORMATS[format]
    count = product(dims) // elements
    if not dims or (dims[-1] % elements).value != 0 or data.dims != (count * size,):
        raise DeclarationError(
            f"{name}: {format} has {size} bytes for each {elements} elements of the last axis, "
            f"so {data!r} cannot hold the shape {shape!r}"
        )
    block, run, lane = axes = [Var("block", count), Var("run", elements // _RUN), Var("lane", _RUN)]
    value = decode(_Block(data, block.index * size), from_index(run.index * _RUN + lane.index))
    return reshape(result(name, axes, value.astype(target)), list(map(as_size, dims)))


class _Block(NamedTuple):
    """Reads the little-endian fields of one block. Positions count bytes from its start."""

    data: Tensor
    start: Index

    def byte(self, position: Any) -> Any:
        return self.data[from_index(self.start) + position].astype(INT32)

    def signed(self, position: Any) -> Any:
        return self.byte(position).astype("int8").astype(INT32)

    def word(self, position: int, size: int) -> Any:
        return sum(self.byte(position + i) << 8 * i for i in range(size))

    def half(self, position: int) -> Any:
        return reinterpret(self.word(position, 2).astype(UINT16), FLOAT16).astype(FLOAT32)

    def field(self, position: int, bits: int, width: int, i: Any) -> Any:
        """Field `i`, where each `width` bytes give their lowest `bits` in turn, then their next."""
        plane, planes = i // width, 8 // bits
        byte = self.byte(position + plane // planes * width + i % width)
        return (byte >> (plane % planes * bits).astype(INT32)) & (2**bits - 1)


def _real(q: Any) -> Any:
    return q.astype(FLOAT32)


def _look_up(levels: tuple[int, ...], q: Expr) -> Expr:
    return constant(levels, FLOAT32, "levels")[q]


def _five_bits(b: _Block, position: int, i: Any) -> Any:
    fifth = (b.word(position, 4) >> i.astype(INT32)) & 1
    return b.field(position + 4, 4, 16, i) | (fifth << 4)


def _q2_k(b: _Block, i: Any) -> Any:
    both, q = b.byte(i // 16), b.field(16, 2, 32, i)
    return b.half(80) * _real(both & 15) * _real(q) - b.half(82) * _real(both >> 4)


def _q3_k(b: _Block, i: Any) -> Any:
    scale = (b.field(96, 4, 8, i // 16) | (b.field(104, 2, 4, i // 16) << 4)) - 32
    q = (b.field(32, 2, 32, i) | (b.field(0, 1, 32, i) << 2)) - 4
    return b.half(108) * _real(scale) * _real(q)


def _with_minimums(b: _Block, i: Any, q: Expr) -> Any:
    """Eight scales and eight minimums of 6 bits. The last four of each are split over two bytes."""
    group = i // 32

    def six_bits(position: int, shift: int) -> Any:
        own, shared = b.byte(position + group % 4), b.byte(12 + group % 4)
        return _real(if_then_else(group < 4, own & 63, ((shared >> shift) & 15) | (own >> 6 << 4)))

    return b.half(0) * six_bits(4, 0) * _real(q) - b.half(2) * six_bits(8, 4)


def _q5_k(b: _Block, i: Any) -> Any:
    return _with_minimums(b, i, b.field(48, 4, 32, i) | (b.field(16, 1, 32, i) << 4))


def _q6_k(b: _Block, i: Any) -> Any:
    q = (b.field(0, 4, 64, i) | (b.field(128, 2, 32, i) << 4)) - 32
    return b.half(208) * _real(b.signed(192 + i // 16)) * _real(q)


def _iq4_xs(b: _Block, i: Any) -> Any:
    scale = (b.field(4, 4, 1, i // 32) | (b.field(2, 2, 1, i // 32) << 4)) - 32
    return b.half(0) * _real(scale) * _look_up(_NONLINEAR, b.field(8, 4, 16, i))


def _tq1_0(b: _Block, i: Any) -> Any:
    """A byte is a fraction whose digits in base 3 are the values. They lie in three spans."""
    spans = [(0, 32, 5), (32, 16, 5), (48, 4, 4)]  # the first byte, the bytes, the digits of each
    places = [
        (at + k, 3**d) for at, size, count in spans for d in range(count) for k in range(size)
    ]
    table = constant(places, INT32, "places")
    fraction = (b.byte(table[i, 0]) * table[i, 1]) & 255
    return b.half(52) * _real((fraction * 3 >> 8) - 1)


def _mxfp4(b: _Block, i: Any) -> Any:
    scale = constant([2.0 ** (exponent - 128) for exponent in range(256)], FLOAT32, "scales")
    return scale[b.byte(0) & 255] * _look_up(_TWICE_FLOAT4, b.field(1, 4, 16, i))


def _nvfp4(b: _Block, i: Any) -> Any:
    """Its scales are 8-bit floats, whose sign is ignored and whose one NaN counts as 0."""
    sizes = [(m + 8 * (e > 0)) * 2.0 ** (max(e, 1) - 11) for e in range(16) for m in range(8)]
    scale = constant([*sizes[:-1], 0, *sizes], FLOAT32, "scales")
    return scale[b.byte(i // 16) & 255] * _look_up(_TWICE_FLOAT4, b.field(4, 4, 8, i))


# The elements and the bytes of a block, and the value of its element `i`.
FORMATS: dict[str, tuple[int, int, Callable[[_Block, Any], Any]]] = {
    "q1_0": (128, 18, lambda b, i: if_then_else(b.field(2, 1, 1, i), b.half(0), -b.half(0))),
    "q2_0": (64, 18, lambda b, i: b.half(0) * _real(b.field(2, 2, 1, i) - 1)),
    "q4_0": (32, 18, lambda b, i: b.half(0) * _real(b.field(2, 4, 16, i) - 8)),
    "q4_1": (32, 20, lambda b, i: b.half(0) * _real(b.field(4, 4, 16, i)) + b.half(2)),
    "q5_0": (32, 22, lambda b, i: b.half(0) * _real(_five_bits(b, 2, i) - 16)),
    "q5_1": (32, 24, lambda b, i: b.half(0) * _real(_five_bits(b, 4, i)) + b.half(2)),
    "q8_0": (32, 34, lambda b, i: b.half(0) * _real(b.signed(2 + i))),
    "q8_1": (32, 36, lambda b, i: b.half(0) * _real(b.signed(4 + i))),
    "q2_k": (256, 84, _q2_k),
    "q3_k": (256, 110, _q3_k),
    "q4_k": (256, 144, lambda b, i: _with_minimums(b, i, b.field(16, 4, 32, i))),
    "q5_k": (256, 176, _q5_k),
    "q6_k": (256, 210, _q6_k),
    "q8_k": (256, 292, lambda b, i: reinterpret(b.word(0, 4), FLOAT32) * _real(b.signed(4 + i))),
    "iq4_nl": (32, 18, lambda b, i: b.half(0) * _look_up(_NONLINEAR, b.field(2, 4, 16, i))),
    "iq4_xs": (256, 136, _iq4_xs),
    "tq1_0": (256, 54, _tq1_0),
    "tq2_0": (256, 66, lambda b, i: b.half(64) * _real(b.field(0, 2, 32, i) - 1)),
    "mxfp4": (32, 17, _mxfp4),
    "nvfp4": (64, 36, _nvfp4),
}
