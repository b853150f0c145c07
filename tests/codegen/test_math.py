"""The formulas of codegen.math, interpreted with and without fused multiply-add."""

import math

import ml_dtypes
import numpy as np
import pytest

from codegen.math import definition, narrow_half, round_to_odd, widen_half
from te import dtypes, node
from te.dtypes import FLOAT16, FLOAT32, FLOAT64
from te.expr import Expr
from te.functions import const
from te.interpret import interpret
from te.node import Op

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
EXPONENTIALS = ["exp", "exp2", "expm1", "sigmoid", "sinh", "cosh", "tanh"]
LOGARITHMS = ["log", "log2", "log10", "log1p"]
FUNCTIONS = [(name, t) for name in EXPONENTIALS + LOGARITHMS for t in ("float32", "float64")]
FUNCTIONS.append(("erf", "float32"))
REFERENCES = {"erf": np.vectorize(math.erf), "sigmoid": lambda x: 1 / (1 + np.exp(-x))}

both_forms = pytest.mark.parametrize("fused", [True, False], ids=["fused", "unfused"])
both_precisions = pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
both_halves = pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


def unfuse(part):
    if part.op is not Op.FMA:
        return part
    a, b, c = part.args
    return node.apply(Op.ADD, node.apply(Op.MUL, a, b), c)


def fuse_float64(part):
    """The interpreter rounds a float64 FMA twice, so add back what the two roundings lose."""
    if part.op is not Op.FMA or part.dtype != FLOAT64:
        return part

    def split(x):
        scaled = x * (2.0**27 + 1)
        high = scaled - (scaled - x)
        return high, x - high

    a, b, c = map(Expr, part.args)
    (a_high, a_low), (b_high, b_low) = split(a), split(b)
    product = a * b
    total = product + c
    c_kept = total - product
    product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    lost = (product - (total - c_kept)) + (c - c_kept) + product_error
    is_usable = (abs(lost) > 0) & (abs(lost) < math.inf)
    return node.select(is_usable.node, (total + lost).node, total.node)


def run(formula, *arrays, fused=True):
    variables = [node.variable("x", array.dtype) for array in arrays]
    root = node.rewrite(formula(*map(Expr, variables)).node, fuse_float64 if fused else unfuse)
    return interpret([root], {}, dict(zip(variables, arrays, strict=True)))[0]


def call(name, values, dtype, fused=True):
    return run(definition(name, np.dtype(dtype)), np.array(values, dtype), fused=fused)


def bits(array):
    return array.view(f"u{array.itemsize}")


def assert_identical(actual, expected):
    """The same bits, except that any NaN will do for another."""
    assert actual.dtype == expected.dtype
    is_nan = np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(actual), is_nan)
    np.testing.assert_array_equal(bits(actual)[~is_nan], bits(expected)[~is_nan])


def with_neighbours(x):
    return np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, -np.inf)])


def sweep(dtype, count=4000, seed=0):
    """Random bit patterns, the ranges where the functions change, and the edges of the type."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    extremes = np.array([info.max, info.smallest_normal, info.smallest_subnormal], FLOAT64)
    thresholds = [*np.log(extremes), *np.log2(extremes), np.log(extremes[0]) + np.log(2)]
    edges = np.array([0, 0.5, 1, 2, 1e4, 1e9, np.inf, np.nan, *extremes, *thresholds], dtype)
    parts = [
        np.frombuffer(rng.bytes(count * info.dtype.itemsize), dtype),
        *(rng.uniform(0, top, count) for top in (0.5, 2, 5, 40, 1.2 * info.maxexp)),
        *(threshold + rng.uniform(-1, 1, count // 10) for threshold in thresholds),
        2 ** rng.uniform(-info.nmant - 4, info.nmant + 4, count),
        info.smallest_normal * 2 ** rng.uniform(-info.nmant, 4, count // 10),
        with_neighbours(edges),
    ]
    x = np.concatenate([part.astype(dtype) for part in parts])
    return np.concatenate([x, -x])


def reference(name, x):
    wide = FLOAT64 if x.dtype == FLOAT32 else np.longdouble
    if np.finfo(wide).nmant <= np.finfo(x.dtype).nmant:
        pytest.skip("long double is no wider than float64 here")
    return (REFERENCES.get(name) or getattr(np, name))(x.astype(wide))


def ulp_errors(actual, exact):
    info = np.finfo(actual.dtype)
    exponent = np.frexp(np.maximum(abs(exact), info.smallest_normal))[1]
    errors = np.ldexp(abs(actual - exact), info.nmant + 1 - exponent)
    return np.where(np.isfinite(exact.astype(actual.dtype)), errors, 0)


@both_forms
@pytest.mark.parametrize(("name", "dtype"), FUNCTIONS)
def test_is_within_4_ulp_and_keeps_special_values(name, dtype, fused):
    x = sweep(dtype)
    actual, exact = call(name, x, dtype, fused), reference(name, x)
    errors = ulp_errors(actual, exact)
    assert errors.max() <= 4, f"at {x[errors.argmax()]!r}"
    expected = exact.astype(dtype)
    special = ~np.isfinite(expected) | ~np.isfinite(x) | (x == 0) | (exact == 0)
    assert_identical(actual[special], expected[special])


@both_forms
@pytest.mark.parametrize(("name", "dtype"), [f for f in FUNCTIONS if f[0] in ("tanh", "erf")])
def test_is_odd_and_saturates_at_exactly_one(name, dtype, fused):
    x = np.linspace(3, 30, 20_000)
    y = call(name, x, dtype, fused)
    assert y.max() == 1
    assert (y[x >= 20] == 1).all()
    assert_identical(call(name, -x, dtype, fused), -y)


@both_forms
def test_erf_exceeds_one_at_no_float_near_saturation(fused):
    x = np.arange(*bits(np.array([3.7, 3.9], FLOAT32)), dtype=np.uint32).view(FLOAT32)
    assert max(call("erf", part, FLOAT32, fused).max() for part in np.array_split(x, 50)) == 1


@both_forms
@both_precisions
def test_base_two_is_exact_at_the_integers(dtype, fused):
    info = np.finfo(dtype)
    n = np.arange(info.minexp - info.nmant, info.maxexp)
    powers = np.ldexp(dtype.type(1), n)
    assert_identical(call("exp2", n, dtype, fused), powers)
    assert_identical(call("log2", powers, dtype, fused), n.astype(dtype))


@both_forms
@both_precisions
def test_log10_is_exact_at_the_powers_of_ten(dtype, fused):
    n = np.arange(11 if dtype == FLOAT32 else 23)
    assert_identical(
        call("log10", [float(10**i) for i in n.tolist()], dtype, fused), n.astype(dtype)
    )


@both_precisions
@pytest.mark.parametrize("name", ["exp", "exp2", "sigmoid"])
def test_masked_inputs_give_zero_with_no_subnormal_on_the_way(name, dtype):
    x = node.variable("x", dtype)
    root = node.rewrite(definition(name, dtype)(Expr(x)).node, unfuse)
    steps = [part for part in node.walk(root) if part.dtype == dtype]
    masks = np.array([-np.inf, np.finfo(dtype).min, -1e9, -10000], dtype)
    values = interpret(steps, {}, {x: masks})
    assert not values[-1].any()
    for value in values:
        assert not ((value != 0) & (abs(value) < np.finfo(dtype).smallest_normal)).any()


@pytest.mark.parametrize(
    ("name", "budget"), [("exp", 15), ("sigmoid", 14), ("tanh", 16), ("erf", 20)]
)
def test_activations_stay_short(name, budget):
    root = definition(name, FLOAT32)(Expr(node.variable("x", FLOAT32))).node
    assert sum(bool(part.args) and part.op is not Op.BITCAST for part in node.walk(root)) <= budget


@both_precisions
@pytest.mark.parametrize("name", ["floor", "ceil", "trunc", "rint"])
def test_rounding_is_exact(name, dtype):
    ties = np.concatenate(
        [np.arange(-20, 20) / 2, 2.0 ** np.arange(60), 0.5 - 2.0 ** np.arange(60)]
    )
    x = np.concatenate([sweep(dtype), with_neighbours(ties.astype(dtype))])
    assert_identical(call(name, x, dtype), getattr(np, name)(x))


@pytest.mark.parametrize("dtype", [np.dtype(n) for n in dtypes.NAMES if "int" in n], ids=str)
def test_integer_power_wraps_like_the_interpreter(dtype):
    info = np.iinfo(dtype)
    random = np.random.default_rng(0).integers(info.min, info.max, 50, dtype)
    x = np.concatenate(
        [np.arange(-4, 9).astype(dtype), np.array([info.min, info.max], dtype), random]
    )
    power = definition("power", dtype)
    expected = run(lambda a, b: a**b, x[:, None], x)
    assert_identical(run(power, x[:, None], x), expected)
    assert_identical(run(lambda a: power(a, const(5, dtype)), x), x**5)


def test_other_functions_have_no_definition():
    for name, dtype in [("sin", FLOAT32), ("power", FLOAT32), ("erf", FLOAT64), ("exp", FLOAT16)]:
        assert definition(name, dtype) is None


def every_half(dtype):
    return np.arange(2**16, dtype=np.uint16).view(dtype)


def ties_between_halves(dtype):
    """In float64, the point halfway from each finite half to the next one away from zero."""
    positive = every_half(dtype)[: 2**15].astype(FLOAT64)
    finite = positive[np.isfinite(positive)]
    return finite + np.diff(finite, append=2 * finite[-1] - finite[-2]) / 2


@both_halves
def test_widening_is_exact(dtype):
    halves = every_half(dtype)
    assert_identical(run(lambda b: widen_half(b, dtype), bits(halves)), halves.astype(FLOAT32))


@both_halves
def test_narrowing_rounds_to_nearest_even(dtype):
    ties = with_neighbours(ties_between_halves(dtype).astype(FLOAT32))
    nans = np.array([0x7F800001, 0x7FFFFFFF, 0xFF800001, 0xFFFFFFFF], np.uint32).view(FLOAT32)
    x = np.concatenate([every_half(dtype).astype(FLOAT32), ties, -ties, nans, sweep(FLOAT32)])
    assert_identical(run(lambda v: narrow_half(v, dtype), x).view(dtype), x.astype(dtype))


@both_halves
def test_narrowing_from_float64_rounds_once(dtype):
    ties = ties_between_halves(dtype)
    below = np.arange(len(ties), dtype=np.uint16)
    x = with_neighbours(ties)
    expected = np.concatenate([below + below % 2, below + 1, below])
    for sign, sign_bit in ((1, 0), (-1, 0x8000)):
        actual = run(lambda v: narrow_half(round_to_odd(v), dtype), sign * x)
        assert_identical(actual, expected | sign_bit)


def test_narrowing_from_float64_keeps_special_values():
    x = sweep(FLOAT64)
    actual = run(lambda v: narrow_half(round_to_odd(v), FLOAT16), x)
    assert_identical(actual.view(FLOAT16), x.astype(FLOAT16))
