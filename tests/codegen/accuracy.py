"""Operands that find the errors of math functions, and their exact results.

TENSORC_TEST_ALL=1 draws a hundred times as many.
"""

import functools

import mpmath
import numpy as np
import pytest
import scipy.special

from te.dtypes import FLOAT32, FLOAT64
from tests.extent import IS_WHOLE

NAMES = [
    *("exp", "exp2", "expm1", "sigmoid", "sinh", "cosh", "tanh", "erf", "erfc"),
    *("log", "log2", "log10", "log1p", "arcsinh", "arccosh", "arctanh", "power"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2"),
]
COUNT = 200_000 if IS_WHOLE else 2000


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


def edges(dtype):
    info = np.finfo(dtype)
    extremes = [info.max, info.smallest_normal, info.smallest_subnormal]
    x = np.array([0, 0.5, 1, 2, 3, 1e4, 1e9, 2**info.nmant + 1, np.inf, np.nan, *extremes], dtype)
    return with_neighbours(np.concatenate([x, -x]))


def sweep(dtype, count=COUNT):
    """Random bit patterns, the ranges where the functions change, and the edges of the type."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    extremes = np.array([info.max, info.smallest_normal, info.smallest_subnormal], FLOAT64)
    thresholds = [*np.log(extremes), *np.log2(extremes), np.log(extremes[0]) + np.log(2)]
    quarter_turns = np.round(2 ** rng.uniform(0, info.nmant - 3, count))
    parts = [
        np.frombuffer(rng.bytes(count * info.dtype.itemsize), dtype),
        *(rng.uniform(0, top, count) for top in (0.5, 1, 2, 5, 40, 1.2 * info.maxexp)),
        *(threshold + rng.uniform(-1, 1, count // 10) for threshold in thresholds),
        2 ** rng.uniform(-info.nmant - 4, info.nmant + 4, count),
        1 + rng.choice([-1, 1], count) * 2 ** rng.uniform(-info.nmant, 0, count),
        quarter_turns * np.arccos(np.longdouble(0)),
        info.smallest_normal * 2 ** rng.uniform(-info.nmant, 4, count // 10),
        with_neighbours(np.array(thresholds, dtype)),
        edges(dtype),
    ]
    x = np.concatenate([part.astype(dtype) for part in parts])
    return np.concatenate([x, -x])


def hard_pairs(name, dtype):
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    x = np.concatenate([rng.uniform(0.5, 2, 4 * COUNT), sweep(dtype, COUNT // 10)]).astype(dtype)
    if name == "power":  # results of every size, from bases near 1 above all
        y = rng.uniform(info.minexp - info.nmant - 2, info.maxexp + 2, len(x)) / np.log2(abs(x))
        return x, np.where(x < 0, np.round(y), y).astype(dtype)
    if name == "fmod":  # nearly whole quotients of every length
        multiples = x * np.round(2 ** rng.uniform(0, info.nmant + 2, len(x))).astype(dtype)
        return with_neighbours(multiples), np.tile(x, 3)
    return (x * rng.uniform(-2, 2, len(x))).astype(dtype), x


@functools.lru_cache(4)
def operands(name, dtype):
    with np.errstate(all="ignore"):
        if name not in ("power", "arctan2", "fmod"):
            is_slow_to_check = name.startswith("erf") and dtype == FLOAT64
            return (sweep(dtype, COUNT // 20 if is_slow_to_check else COUNT),)
        x, special = sweep(dtype), edges(dtype)
        shuffled = x, np.random.default_rng(2).permutation(x)
        sides = zip(shuffled, np.meshgrid(special, special), hard_pairs(name, dtype), strict=True)
        return tuple(np.concatenate(side, axis=None) for side in sides)


def in_long_double(function):
    def one(x):
        with mpmath.workprec(80):
            return x if np.isnan(x) else str(function(min(max(float(x), -40), 40)))

    def every(x):
        results = np.array([np.longdouble(one(value)) for value in x])
        return np.where(x == 0, getattr(scipy.special, function.__name__)(x.astype(float)), results)

    return every


def exact_power(x, y):
    """The C library's powl is wrong at some infinities."""
    is_finite = np.isfinite(x) & np.isfinite(y)
    return np.where(is_finite, x**y, x.astype(FLOAT64) ** y.astype(FLOAT64))


@functools.lru_cache(4)
def exact_results(name, dtype):
    wide = FLOAT64 if dtype == FLOAT32 else np.longdouble
    if np.finfo(wide).nmant <= np.finfo(dtype).nmant:
        pytest.skip("long double is no wider than float64 here")
    references = {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "power": exact_power}
    if dtype == FLOAT32:
        references |= {"erf": scipy.special.erf, "erfc": scipy.special.erfc}
    else:
        references |= {"erf": in_long_double(mpmath.erf), "erfc": in_long_double(mpmath.erfc)}
    function = references.get(name) or getattr(np, name)
    return function(*(x.astype(wide) for x in operands(name, dtype)))


def ulp_errors(actual, exact):
    info = np.finfo(actual.dtype)
    exponent = np.frexp(np.maximum(abs(exact), info.smallest_normal))[1]
    errors = np.ldexp(abs(actual - exact), info.nmant + 1 - exponent)
    return np.where(np.isfinite(exact.astype(actual.dtype)), errors, 0)


def assert_accurate(name, dtype, actual):
    """`actual`, the results for `operands`, is within 4 ULP and has the same special values."""
    with np.errstate(all="ignore"):
        arrays, exact = operands(name, dtype), exact_results(name, dtype)
        errors, expected = ulp_errors(actual, exact), exact.astype(dtype)
    worst = errors.argmax()
    print(f"{name} {dtype}: {errors[worst]:.2f} ULP")
    assert errors[worst] <= 4, f"{name} at {[x[worst] for x in arrays]}"
    special = ~np.isfinite(expected) | (exact == 0)
    for x in arrays:
        special |= ~np.isfinite(x) | (x == 0)
    assert_identical(actual[special], expected[special])
