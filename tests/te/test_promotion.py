"""Types and values of scalar operations against NumPy 2."""

import itertools
import operator

import numpy as np
import pytest

import te
from te.dtypes import NAMES, as_dtype
from te.errors import DeclarationError, DTypeError, Error

NUMPY_NAMES = [name for name in NAMES if name != "bfloat16"]
OPERATORS = "add sub mul truediv floordiv mod and_ or_ xor lshift rshift lt le gt ge eq ne"
BINARY = {
    **{name: (getattr(operator, name),) * 2 for name in OPERATORS.split()},
    **{name: (getattr(te, name), getattr(np, name)) for name in ("maximum", "minimum", "fmod")},
}
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def edges(name):
    if name == "bool":
        return np.array([False, True])
    if "float" in name:
        return np.array([np.nan, -np.inf, -2.5, 0, 1, 7, np.inf], name)
    info = np.iinfo(name)
    return np.array([info.min, -1 if info.min else 2, 0, 1, 7, 100, info.max], name)


def run(function, *operands):
    """`function` on arrays, which become inputs, and on numbers."""
    arrays = [x for x in operands if isinstance(x, np.ndarray)]
    lifted = [
        te.placeholder(x.shape, x.dtype) if isinstance(x, np.ndarray) else x for x in operands
    ]
    inputs = [x for x in lifted if isinstance(x, te.Tensor)]
    return te.evaluate(inputs, te.elementwise(function, *lifted), *arrays)


def assert_like_numpy(ours, numpys, *operands):
    try:
        expected = numpys(*operands)
    except TypeError, OverflowError:
        with pytest.raises(Error):
            run(ours, *operands)
    else:
        actual = run(ours, *operands)
        assert actual.dtype == expected.dtype, operands
        assert np.array_equal(actual, expected, equal_nan=True), operands


@pytest.mark.parametrize("name", BINARY)
def test_every_pair_of_types(name):
    for a, b in itertools.product(NUMPY_NAMES, repeat=2):
        assert_like_numpy(*BINARY[name], edges(a)[:, None], edges(b))


@pytest.mark.parametrize("name", BINARY)
def test_python_numbers_are_weak(name):
    for dtype, number in itertools.product(NUMPY_NAMES, (True, 3, -1, 300, 2**63, 1.5)):
        assert_like_numpy(*BINARY[name], edges(dtype), number)
        assert_like_numpy(*BINARY[name], number, edges(dtype))


def element(name):
    return te.placeholder((), name)[()]


@pytest.mark.parametrize("name", NUMPY_NAMES)
def test_bfloat16_follows_float16(name):
    like = "float32" if name == "float16" else np.result_type("float16", name).name
    expected = "bfloat16" if like == "float16" else like
    assert (element("bfloat16") + element(name)).dtype.name == expected


@pytest.mark.parametrize("name", NAMES)
def test_an_index_is_weak_among_floats_and_int64_otherwise(name):
    x = te.placeholder(4, name)
    expected = as_dtype(name) if "float" in name else np.result_type(name, "int64")
    assert te.compute(4, lambda i: x[i] + (i + 1)).dtype == expected


@pytest.mark.parametrize("name", ["exp", "sqrt", "floor", "abs", "isnan", "isinf", "isfinite"])
def test_functions_have_numpys_types(name):
    for dtype in NUMPY_NAMES:
        assert getattr(te, name)(element(dtype)).dtype == getattr(np, name)(edges(dtype)).dtype


@pytest.mark.parametrize(
    ("function", "dtype", "values", "expected"),
    [
        (lambda x: x.astype("float16").astype("float32"), "float32", [2049], [2048]),
        (lambda x: (x + 100) // 2, "uint8", [200], [22]),
        (lambda x: x * 1.23456789, "float32", [1], [np.float32(1.23456789)]),
        (lambda x: x**-1, "int32", [-1, 1, 2], [-1, 1, 0]),
        (te.round, "float32", [0.5, 1.5, 2.5, -2.5], [0, 2, 2, -2]),
        (lambda x: te.fma(x, x, np.float32(0.5)), "int8", [16], [0.5]),
    ],
)
def test_known_values(function, dtype, values, expected):
    assert run(function, np.array(values, dtype)).tolist() == expected


@pytest.mark.parametrize(
    "formula",
    [
        lambda i, n: i // -n,
        lambda i, n: i % -n,
        lambda i, n: (i - 3) // -2 + i % -3,
        lambda i, n: 7 // (i - 2),
        lambda i, n: abs(i - n) * i,
        lambda i, n: i * 2**62 // 3,
    ],
)
def test_indices_behave_as_int64(formula):
    n = te.var("n")
    x = te.placeholder(n)
    actual = te.evaluate(x, te.compute(n, lambda i: formula(i, n)), np.zeros(5, "float32"))
    np.testing.assert_array_equal(actual, formula(np.arange(5), 5))


@pytest.mark.parametrize(("value", "dtype"), [(300, "uint8"), (-1, "uint64"), (np.nan, "int32")])
def test_a_constant_must_fit_its_type(value, dtype):
    with pytest.raises(DeclarationError, match="does not fit"):
        te.const(value, dtype)


@pytest.mark.parametrize("dtype", ["complex64", "nonsense", None])
def test_other_types_are_refused(dtype):
    with pytest.raises(DTypeError, match="not supported"):
        te.placeholder(1, dtype)
