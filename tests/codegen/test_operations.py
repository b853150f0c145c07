"""Every operation, function and cast, compiled, against NumPy on the values that go wrong."""

import contextlib
import math
import operator

import numpy as np
import pytest

import tensorc
from te import dtypes
from tensorc import te
from tests.aot.support import CC
from tests.codegen.settings import table


def unary(name):
    """te's function and NumPy's. Like all in these tables, they are given two operands."""
    return lambda a, _: getattr(te, name)(a), lambda a, _: getattr(np, name)(a)


BINARY = "add sub mul truediv floordiv mod and_ or_ xor lshift rshift lt le gt ge eq ne"
OPERATORS = {name: (getattr(operator, name),) * 2 for name in BINARY.split()}
EXACT = OPERATORS | {
    "neg": (lambda a, _: -a,) * 2,
    "abs": (lambda a, _: abs(a),) * 2,
    "invert": (lambda a, _: ~a,) * 2,
    "maximum": (te.maximum, np.maximum),
    "minimum": (te.minimum, np.minimum),
    "maximum 1": (lambda a, _: te.maximum(a, 1), lambda a, _: np.maximum(a, 1)),
    "minimum 1": (lambda a, _: te.minimum(1, a), lambda a, _: np.minimum(1, a)),
    "fmod": (te.fmod, np.fmod),
    "where": (lambda a, b: te.if_then_else(a < b, b, a), lambda a, b: np.where(a < b, b, a)),
    "truth": (lambda a, b: te.if_then_else(a, b, a), lambda a, b: np.where(a != 0, b, a)),
    "by 7": (lambda a, b: a // 7 + b % 7,) * 2,
    "shifted": (lambda a, b: (a << 3) ^ (b >> 5),) * 2,
    "wraps": (lambda a, b: (a + b) // 2 < a * b,) * 2,
}
EXACT |= {name: unary(name) for name in ("isnan", "isinf", "isfinite")}
EXACT |= {name: unary(name) for name in ("floor", "ceil", "trunc", "round")}
IGNORES_SIGN_OF_ZERO = ("maximum", "minimum")  # NumPy's own depends on the CPU

UNARY = "exp expm1 exp2 log log1p log2 log10 sqrt sin cos tan asin acos atan sinh cosh tanh asinh"
FUNCTIONS = {name: unary(name) for name in (*UNARY.split(), "acosh", "atanh")} | {
    "erf": (lambda a, _: te.erf(a), lambda a, _: np.vectorize(math.erf)(a.astype(float))),
    "rsqrt": (lambda a, _: te.rsqrt(a), lambda a, _: 1 / np.sqrt(a)),
    "sigmoid": (
        lambda a, _: te.sigmoid(a),
        lambda a, _: np.exp(np.minimum(a, 0)) / (1 + np.exp(-abs(a))),
    ),
    "atan2": (te.atan2, np.arctan2),
    # The C library's powl is wrong at some infinities.
    "power": (te.power, lambda a, b: a.astype(float) ** b.astype(float)),
}


@pytest.fixture(autouse=True)
def no_undefined_behaviour(capfd):
    with np.errstate(all="ignore"):
        yield
    assert "runtime error" not in capfd.readouterr().err


def special_values(dtype, *, with_ties=False):
    if dtype == np.bool_:
        return np.array([False, True, True, False, True])
    if dtypes.is_integer(dtype):
        low, high = dtypes.limits(dtype)
        small = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 100, 200, 2049, 65520, 2**24 + 1]
        values = [*small, *(-x for x in small[:5]), low, low + 1, high - 1, high, high // 2 + 1]
        values += [2**53 + 1, 2**62 + 2**38 + 1, 2**63 + 2**39 + 1, 2**24 + 2**16 + 1]
        ties = [2**n + 2 ** (n - 8) for n in (24, 30, 37, 38, 51, 52, 62)]  # of bfloat16
        near_ties = [sign * (x + step) for x in ties for sign in (1, -1) for step in (-1, 0, 1)]
        values += near_ties * with_ties
        return np.array([x for x in values if low <= x <= high], dtype)
    sizes = [0, 5e-324, 1e-45, 1e-39, 6e-8, 1e-5, 0.1, 0.5, 1, 1.5, 2.5, 3, 7, 88.7, 127.9, 128]
    sizes += [255.5, 256, 709, 2049, 2049.0000001, 32768, 65504, 65520, 2**23 + 1, 2**31, 2**32]
    sizes += [2**24 + 2**16 + 1] * with_ties
    sizes += [2**52 + 1, 2**63, 2**64, 3.4e38, 1.7e308, np.inf]
    return np.array([*sizes, *(-float(x) for x in sizes), np.nan]).astype(dtype)


def pairs(dtype):
    """Every pair of special values, in a count that leaves a tail at any vector width."""
    values = special_values(dtype)
    count = len(values) ** 2 + 64 | 1
    return [np.resize(side, count) for side in np.meshgrid(values, values)]


def run(setting, functions, arrays):
    inputs = [te.placeholder(x.shape, x.dtype, f"x{n}") for n, x in enumerate(arrays)]
    outputs = [te.elementwise(f, *inputs, name=name) for name, f in functions.items()]
    return dict(zip(functions, setting.build(inputs, outputs)(*arrays), strict=True))


def assert_same(name, result, expected, arrays, *, signed_zeros=True):
    assert result.dtype == expected.dtype, name
    wrong = (result != expected) & ((result == result) | (expected == expected))
    if dtypes.is_float(result.dtype) and signed_zeros:
        wrong |= (expected == 0) & (np.signbit(result) != np.signbit(expected))
    if result.dtype == np.bool_:
        wrong |= result.view(np.uint8) > 1
    assert not wrong.any(), (name, [x[wrong][:4] for x in (*arrays, result, expected)])


@pytest.mark.parametrize(
    ("setting", "dtype"), table(dtypes.NAMES, on_opencl=["int8", "uint64", "float32", "float16"])
)
def test_operations_are_exact(setting, dtype, monkeypatch):
    setting.apply(monkeypatch)
    arrays, expected = pairs(dtypes.as_dtype(dtype)), {}
    for name, (_, reference) in EXACT.items():
        with contextlib.suppress(TypeError):  # NumPy does not define it on this type
            expected[name] = reference(*arrays)
    if dtype == "bool":
        del expected["round"]  # NumPy gives float16
    results = run(setting, {name: EXACT[name][0] for name in expected}, arrays)
    for name, result in results.items():
        signed_zeros = name not in IGNORES_SIGN_OF_ZERO
        assert_same(name, result, expected[name], arrays, signed_zeros=signed_zeros)


@pytest.mark.parametrize(
    ("setting", "dtype"),
    table(dtypes.NAMES[::-1], on_opencl=["bfloat16", "int64", "bool", "float64"]),
)
def test_casts_are_exact(setting, dtype, monkeypatch):
    setting.apply(monkeypatch)
    x = np.resize(special_values(dtypes.as_dtype(dtype), with_ties=True), 131)
    results = run(setting, {to: lambda a, to=to: a.astype(to) for to in dtypes.NAMES}, [x])
    for to, result in results.items():
        if dtypes.is_float(x.dtype) and dtypes.is_integer(result.dtype):
            low, high = dtypes.limits(result.dtype)
            whole = [int(min(max(v, low), high)) if v == v else 0 for v in map(float, x)]
            assert_same(to, result, np.array(whole, to), [x])
        else:
            assert_same(to, result, x.astype(dtypes.as_dtype(to)), [x])


@pytest.mark.parametrize(
    ("setting", "dtype"),
    table(["float16", "bfloat16", "float64", "float32"], on_opencl=["float32"], is_wide_slow=True),
)
def test_functions_are_within_4_ulp(setting, dtype, monkeypatch):
    setting.apply(monkeypatch)
    dtype = dtypes.as_dtype(dtype)
    arrays = pairs(dtype)
    wide = [x.astype(np.float64).astype(np.longdouble) for x in arrays]
    for name, result in run(setting, {n: f for n, (f, _) in FUNCTIONS.items()}, arrays).items():
        expected = FUNCTIONS[name][1](*wide).astype(np.float64).astype(dtype)
        bits = [x.view(f"i{dtype.itemsize}").astype(object) for x in (result, expected)]
        is_close = (abs(bits[0] - bits[1]) <= 4) & np.isfinite(expected) & np.isfinite(result)
        assert_same(name, np.where(is_close, expected, result), expected, arrays)


@pytest.mark.parametrize(
    ("setting", "dtype"), table(["int8", "uint16", "int32", "uint64"], on_opencl=["uint16", "int8"])
)
def test_integer_powers_wrap(setting, dtype, monkeypatch):
    setting.apply(monkeypatch)
    a, b = pairs(np.dtype(dtype))
    b = np.maximum(b, 0)
    results = run(setting, {"power": operator.pow, "cube": lambda a, _: a**3}, [a, b])
    assert_same("power", results["power"], a**b, [a, b])
    assert_same("cube", results["cube"], a**3, [a])


@pytest.mark.parametrize(
    ("setting", "dtype"),
    table(["float32", "int8", "float64", "bool"], on_opencl=["int8", "float32"]),
)
def test_masked_and_gathered_loads_and_mixed_widths(setting, dtype, monkeypatch):
    setting.apply(monkeypatch)
    random = np.random.default_rng(0)
    arrays = [
        random.integers(0, 3, 200).astype(dtype),
        random.integers(0, 100, 67).astype("int16"),
        random.standard_normal(67),
        random.integers(0, 2, 67).astype(bool),
    ]
    x, at, real, flag = inputs = [te.placeholder(a.shape, a.dtype) for a in arrays]
    where = te.if_then_else
    functions = [
        lambda i: where(i >= 3, x[i - 3], x[0]),
        lambda i: where(i % 3 == 1, x[i + 1], x[66 - i]),
        lambda i: x[2 * i] + x[3 * i + 1],
        lambda i: x[(18 + i) % 20],
        lambda i: x[at[i]],
        lambda i: where(flag[i], x[at[i] + 100], x[i]),
        lambda i: where(at[i] < 50, x[at[i] * 4], x[1]),  # the others would be out of range
        lambda i: where(flag[i] ^ (real[i] > 0), x[i], at[i]),
        lambda i: (flag[i] & (at[i] > 9)) | (flag[0] ^ (x[i] != 0)) | (i == 5),
        lambda i: where(flag[1], real[i] < 0, flag[66 - i]),
        lambda i: where(flag[i], 2**31 - 1, -5) >> 40,
        lambda i: flag[i].astype("uint64") >> 33,
        lambda i: (x[i] * real[i]).astype("int8") + at[i] * i,
    ]
    outputs = [te.compute(67, function) for function in functions]
    results = setting.build(inputs, outputs)(*arrays)
    for number, expected in enumerate(te.evaluate(inputs, outputs, *arrays)):
        assert_same(number, results[number], expected, [])


@pytest.mark.parametrize(
    ("setting", "dtype"), table(["int8", "int32", "uint64", "int64"], on_opencl=["int32", "uint64"])
)
def test_an_index_from_data_is_checked_where_it_counts(setting, dtype, monkeypatch):
    setting.apply(monkeypatch)
    n = te.var("n")
    x, at = te.placeholder(5, name="table"), te.placeholder(n, dtype)
    y = te.compute(n - 1, lambda i: te.if_then_else(at[i] == 9, -1.0, x[at[i]]))
    kernel, values = setting.build([x, at], y), np.arange(5, dtype="float32")
    for count in (2, 8, 37):
        good = np.resize(np.array([4, 9, 0], dtype), count)
        good[-1] = 77  # it is past the output's end, in a lane of the tail
        for position in (0, count - 2):
            for index in (5, dtypes.limits(np.dtype(dtype))[1]):
                bad = good.copy()
                bad[position] = index
                with pytest.raises(tensorc.BoundsError, match="table"):
                    kernel(values, bad)
        np.testing.assert_array_equal(kernel(values, good), np.resize([4, -1, 0], count - 1))


def test_float64_masks_in_a_reduction_on_a_cpu_that_cannot_compare_64_bits(monkeypatch):
    monkeypatch.setenv("TENSORC_ISA", "portable")
    arrays = [np.random.default_rng(0).standard_normal(shape) for shape in (31, (64, 31))]
    x, w = inputs = [te.placeholder(a.shape, a.dtype) for a in arrays]
    j, k = te.reduce_axis(64), te.reduce_axis(31)
    y = te.compute(3, lambda i: te.max(te.if_then_else(j <= i, x[k] * w[j, k], 0), axis=[j, k]))
    expected = [max((arrays[0] * arrays[1][: i + 1]).max(), 0) for i in range(3)]
    np.testing.assert_array_equal(tensorc.build(inputs, y)(*arrays), expected)


@pytest.mark.parametrize(("setting", "dtype"), table(["int16", "float32"]))
def test_conditions_stored_lane_by_lane(setting, dtype, monkeypatch):
    setting.apply(monkeypatch)
    a = np.random.default_rng(0).integers(-3, 3, (19, 11)).astype(dtype)
    x = te.placeholder(a.shape, dtype)
    outputs = [(x > 0) ^ (x < -1), te.elementwise(te.isnan, x)]
    schedule = tensorc.Schedule(outputs)
    for y in outputs:
        rows, columns = schedule[y].axes
        schedule[y].reorder(columns, rows)
        schedule[y].vectorize(rows)
    results = tensorc.build([x], outputs, schedule=schedule)(a)
    assert_same("xor", results[0], (a > 0) ^ (a < -1), [a])
    assert_same("isnan", results[1], np.isnan(a), [a])


def test_integer_division_compiles_without_optimization(monkeypatch):
    monkeypatch.setenv("CC", f"""sh -c 'exec "$0" "$@" -O0' {CC}""")
    a, b = te.placeholder(64, "int32"), te.placeholder(64, "int32")
    x, y = np.arange(-32, 32, dtype="int32") * 1000, np.arange(64, dtype="int32") * 2 - 9
    np.testing.assert_array_equal(tensorc.build([a, b], a // b)(x, y), x // y)
