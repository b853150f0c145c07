"""The formulas of codegen.math, interpreted with and without fused multiply-add."""

import math

import ml_dtypes
import numpy as np
import pytest

from codegen.math import OUT_OF_REACH, definition, narrow_half, round_to_odd, widen_half
from te import dtypes, functions, node
from te.dtypes import FLOAT16, FLOAT32, FLOAT64, INT32
from te.expr import Expr
from te.functions import const
from te.interpret import interpret
from te.node import Op
from tests.codegen.accuracy import (
    NAMES,
    assert_accurate,
    assert_identical,
    bits,
    operands,
    sweep,
    with_neighbours,
)

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
both_forms = pytest.mark.parametrize("fused", [True, False], ids=["fused", "unfused"])
both_precisions = pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
both_halves = pytest.mark.parametrize("dtype", [FLOAT16, BFLOAT16], ids=str)


@pytest.fixture(autouse=True)
def quiet_floats():
    with np.errstate(all="ignore"):
        yield


def is_exact_fma(part):
    return part.op is Op.CALL and part.attr == "exact_fma"


def unfuse(part):
    if is_exact_fma(part):
        return definition("exact_fma", part.dtype)(*map(Expr, part.args)).node
    if part.op is not Op.FMA:
        return part
    a, b, c = part.args
    return node.apply(Op.ADD, node.apply(Op.MUL, a, b), c)


def fuse_float64(part):
    """The interpreter rounds a float64 FMA twice, so add back what the two roundings lose."""
    if is_exact_fma(part):
        part = node.make(Op.FMA, part.dtype, part.args)
    if part.op is not Op.FMA or part.dtype != FLOAT64:
        return part

    def split(x):
        room = functions.if_then_else(abs(x) > 2.0**900, 2.0**30, 1.0)
        scaled = x / room * (2.0**27 + 1)
        high = (scaled - (scaled - x / room)) * room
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


def formula_of(name, dtype):
    """As compiled: with the library's function where the formula does not reach."""
    formula = definition(name, dtype)
    if name not in OUT_OF_REACH:
        return formula
    library = getattr(functions, name)
    return lambda *x: functions.if_then_else(OUT_OF_REACH[name](*x), library(*x), formula(*x))


@both_forms
@both_precisions
@pytest.mark.parametrize("name", NAMES)
def test_is_within_4_ulp_and_keeps_special_values(name, dtype, fused):
    assert_accurate(name, dtype, run(formula_of(name, dtype), *operands(name, dtype), fused=fused))


@both_forms
@both_precisions
def test_fmod_is_exact(dtype, fused):
    arrays = operands("fmod", dtype)
    assert_identical(run(formula_of("fmod", dtype), *arrays, fused=fused), np.fmod(*arrays))


@both_forms
@both_precisions
def test_a_power_that_a_float_can_hold_is_exact(dtype, fused):
    top = 2 ** (np.finfo(dtype).nmant + 1)
    wholes = [(x, n, x**n) for x in range(-3000, 3000) for n in range(54) if abs(x**n) <= top]
    roots = [(x**4, n / 4, x**n) for x in range(1, 64) for n in range(1, 5)]
    twos = [(2, n, 2.0**n) for n in range(-149, 128)]
    x, y, expected = np.array(wholes + roots + twos, dtype).T
    assert_identical(run(definition("power", dtype), x, y, fused=fused), expected)


@both_forms
@both_precisions
def test_sine_and_cosine_never_exceed_one(dtype, fused):
    x = with_neighbours((np.arange(5000) * np.pi / 2).astype(dtype))
    assert max(abs(call(name, x, dtype, fused)).max() for name in ("sin", "cos")) == 1


@pytest.mark.parametrize("name", [*NAMES, "fmod"])
def test_float32_needs_no_wider_type(name):
    x = (Expr(node.variable("x", FLOAT32)) for _ in operands(name, FLOAT32))
    root = node.rewrite(formula_of(name, FLOAT32)(*x).node, unfuse)
    assert max(part.dtype.itemsize for part in node.walk(root)) == 4


def test_dot_pairs_multiplies_the_signed_halves_and_wraps():
    halves = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 100, 2), np.int16)
    halves[:, 0] = -(2**15)
    expected = halves.astype(np.int64).prod(axis=0).sum(axis=1).astype(INT32)
    for formula in (definition("dot_pairs", INT32), functions.dot_pairs):
        assert_identical(run(formula, *halves.view(INT32)[..., 0]), expected)


@both_forms
@both_precisions
@pytest.mark.parametrize("name", ["tanh", "erf"])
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
    for name, dtype in [("sqrt", FLOAT32), ("sin", INT32), ("exp", FLOAT16)]:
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
