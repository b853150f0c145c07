"""The cases that every elementwise operator gets, and rows for operators that port as they are."""

import zlib

import numpy as np

from tests.operators.table import FLOATS, INF, NAN, array, case, data, row

SPECIAL = array([NAN, INF, -INF, 0, -0.0, 1, -1, 2, -2.5])


def unary(name, oracle, *, low=-3, high=3, sources="", special=SPECIAL):
    """`sources` has the names that other frameworks give to the operator."""
    text, (dtype, shape) = f"{name}(x)", _variant(name)
    ported(sources, text, lambda x: oracle(x), x=data(3, 37, low=low, high=high))
    case(text, lambda x: oracle(x), x=special, sizes={"x": "n"})
    case(text, lambda x: oracle(x), x=data(19, dtype=dtype, low=low, high=high))
    case(text, lambda x: oracle(x), x=data(*shape, low=low, high=high))


def binary(name, oracle, *, low=-3, high=3, sources=""):
    text, (dtype, shape) = f"{name}(a, b)", _variant(name)
    expected = of_two(oracle)
    ported(sources, text, expected, a=data(5, 1, 19, low=low, high=high), b=data(3, 19))
    case(text, expected, a=SPECIAL[:, None], b=SPECIAL, sizes={"a": "n.", "b": "m"})
    case(text, expected, a=data(19, dtype=dtype, low=low, high=high), b=data(19, dtype=dtype))
    case(text, expected, a=data(*shape, low=low, high=high), b=data(), constants=("b",))


def ported(sources, text, oracle, /, **operands):
    """A row for each name in `sources`, or one case if it has none."""
    for source in sources.split():
        row(*_full_name(source), text, oracle, **operands)
    if not sources:
        case(text, oracle, **operands)


def of_two(function):
    """`function` as an oracle, which must name its operands."""
    return lambda a, b: function(a, b)


def as_mask(oracle):
    return lambda a, b: oracle(a, b).astype(np.float64)


def _full_name(source):
    if source.startswith("nnvm."):
        return "nnvm", source.replace("nnvm.", "nnvm.symbol.")
    return "tensorflow" if source.startswith("tf.") else source.partition("_")[0], source


def _variant(name):
    """The operators share their loops, so each tries one more dtype and one degenerate shape."""
    draw = zlib.crc32(name.encode())
    others = [dtype for dtype in FLOATS if dtype != "float32"]
    return others[draw % 3], [(), (2, 0), (1, 1)][draw // 3 % 3]
