"""Fit the polynomials of codegen/math and write its coefficients.py.

Run `python tools/fit_polynomials.py`. It prints the largest relative error of each fit.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath
import numpy as np

type Array = np.ndarray[Any, Any]

OUTPUT = Path(__file__).parents[1] / "codegen" / "math" / "coefficients.py"
HEADER = '"""Written by tools/fit_polynomials.py. Each tuple starts with the constant term."""'
ERF_LIMIT = 3.875  # where erf is less than one float32 step from 1
ERFC_LIMIT = {"float32": 10.5, "float64": 27.5}  # where erfc has underflowed
ERFC_CENTRE = 3


def sample(low: Any, high: Any, count: int = 400) -> Array:
    """Points that crowd towards the ends, as the peaks of a best fit's error do."""
    angles = np.pi * (np.arange(count) + 0.5) / count
    return np.array([low + (high - low) * mpmath.mpf(t) for t in (1 - np.cos(angles)) / 2])


def each(function: Callable[[Any], Any], points: Array) -> Array:
    return np.array([function(x) for x in points])


def powers(points: Array, count: int) -> Array:
    return np.array([points**i for i in range(count)]).T


def minimax(basis: Array, target: Array) -> Array:
    """The c that minimizes max |basis @ c - target|, by Lawson's reweighted least squares."""
    basis, target = basis.astype(float), target.astype(float)
    norms, weights = np.abs(basis).max(axis=0), np.ones(len(target))
    for _ in range(200):
        root = np.sqrt(weights / weights.sum())
        c: Array = np.linalg.lstsq(basis / norms * root[:, None], target * root, -1)[0] / norms
        weights = root**2 * np.abs(basis @ c - target) + 1e-300
    return c


def fit(basis: Array, target: Array, weight: Array, dtype: str) -> tuple[list[float], float]:
    """Coefficients of type `dtype` for `target`, and their largest weighted error.

    They are rounded one at a time, so that the rest can make up for each rounding. The residual
    is exact, which lets a float64 solver reach beyond its own precision.
    """
    basis, target = basis * weight[:, None], target * weight
    c = minimax(basis, target)
    for i in range(len(c)):
        c[i:] += minimax(basis[:, i:], target - basis @ c)
        c[i] = c[i].astype(dtype)
    return c.tolist(), float(np.abs(basis @ c - target).max())


def fit_exp(count: int, dtype: str) -> tuple[list[float], float]:
    """e^r = 1 + r·P(r) for |r| <= ln 2 / 2."""
    r = sample(-mpmath.ln2 / 2, mpmath.ln2 / 2)
    return fit(powers(r, count), each(mpmath.expm1, r) / r, r / each(mpmath.exp, r), dtype)


def fit_expm1(count: int, dtype: str) -> tuple[list[float], float]:
    """e^r - 1 = r + r²·P(r) for |r| <= ln 2 / 2."""
    r = sample(-mpmath.ln2 / 2, mpmath.ln2 / 2)
    exact = each(mpmath.expm1, r)
    return fit(powers(r, count), (exact - r) / r**2, r**2 / exact, dtype)


def fit_coth(count: int, dtype: str) -> tuple[list[float], float]:
    """r·coth r = 1 + r²·P(r²) for |r| <= ln 2 / 4."""
    return fit_even(lambda r: r * mpmath.coth(r), mpmath.ln2 / 4, count, dtype)


def fit_atanh(count: int, dtype: str) -> tuple[list[float], float]:
    """2·atanh s = 2s + s³·P(s²) for |s| <= (√2 - 1) / (√2 + 1)."""
    s = sample(0, 3 - mpmath.sqrt(8))
    exact = 2 * each(mpmath.atanh, s)
    return fit(powers(s**2, count), (exact - 2 * s) / s**3, s**3 / exact, dtype)


def fit_atanh_tail(count: int, dtype: str) -> tuple[list[float], float]:
    """2·atanh s = 2s + 2s³/3 + s⁵·P(s²) for |s| <= (√2 - 1) / (√2 + 1)."""
    s = sample(0, 3 - mpmath.sqrt(8))
    exact = 2 * each(mpmath.atanh, s)
    return fit(powers(s**2, count), (exact - 2 * s - 2 * s**3 / 3) / s**5, s**5 / exact, dtype)


def fit_odd(
    function: Callable[[Any], Any], limit: Any, count: int, dtype: str
) -> tuple[list[float], float]:
    x = sample(0, limit)
    exact = each(function, x)
    return fit(powers(x**2, count), (exact - x) / x**3, x**3 / exact, dtype)


def fit_even(
    function: Callable[[Any], Any], limit: Any, count: int, dtype: str
) -> tuple[list[float], float]:
    x = sample(0, limit)
    exact = each(function, x)
    return fit(powers(x**2, count), (exact - 1) / x**2, x**2 / exact, dtype)


def fit_sin(count: int, dtype: str) -> tuple[list[float], float]:
    """sin r = r + r³·P(r²) for |r| <= 0.81, a little more than π/4."""
    return fit_odd(mpmath.sin, 0.81, count, dtype)


def fit_cos(count: int, dtype: str) -> tuple[list[float], float]:
    """cos r = 1 + r²·P(r²) for |r| <= 0.81."""
    return fit_even(mpmath.cos, 0.81, count, dtype)


def fit_cot(count: int, dtype: str) -> tuple[list[float], float]:
    """r·cot r = 1 + r²·P(r²) for |r| <= 0.81."""
    return fit_even(lambda r: r * mpmath.cot(r), 0.81, count, dtype)


def fit_asin(count: int, dtype: str) -> tuple[list[float], float]:
    """asin x = x + x³·P(x²) for |x| <= 1/2."""
    return fit_odd(mpmath.asin, 0.5, count, dtype)


def fit_atan(count: int, dtype: str) -> tuple[list[float], float]:
    """atan x = x + x³·P(x²) for |x| <= 1."""
    return fit_odd(mpmath.atan, 1, count, dtype)


def fit_small_erf(count: int, dtype: str) -> tuple[list[float], float]:
    """erf x = x + x·P(x²) for |x| <= 1."""
    x = sample(0, 1)
    exact = each(mpmath.erf, x)
    return fit(powers(x**2, count), exact / x - 1, x / exact, dtype)


def fit_erfc(count: int, dtype: str) -> tuple[list[float], float]:
    """e^-x² / erfc x = 1 + 3x/2 + x·P(x / (x + ERFC_CENTRE) - 1/2) for 0 <= x <= ERFC_LIMIT."""
    q = sample(0, ERFC_LIMIT[dtype] / (ERFC_LIMIT[dtype] + ERFC_CENTRE))
    x = ERFC_CENTRE * q / (1 - q)
    exact = each(mpmath.exp, -(x**2)) / each(mpmath.erfc, x)
    return fit(powers(q - 0.5, count), (exact - 1) / x - 1.5, x / exact, dtype)


def fit_erf(p_count: int, q_count: int) -> tuple[list[float], list[float], float]:
    """erf x / erfc x = (x + x²·P(x)) / Q(x), weighted by the error that it makes in erf."""
    x = sample(0, ERF_LIMIT)
    erf, erfc = each(mpmath.erf, x), each(mpmath.erfc, x)
    emphasis = np.ones(len(x))
    erf[-1], erfc[-1], emphasis[-1] = 1, 0, 100  # Q must vanish at the limit, to give exactly 1
    q_basis, p_basis = powers(x, q_count), powers(x, p_count + 2)[:, 2:]
    basis = np.hstack([q_basis * erf[:, None], -p_basis * erfc[:, None]])
    # The error is linear in the coefficients but for its denominator, which the last fit gives.
    denominator = each(mpmath.exp, x)
    for _ in range(6):
        c, error = fit(basis, x * erfc, emphasis / (erf * denominator), "float32")
        q, p = c[:q_count], c[q_count:]
        denominator = x + p_basis @ p + q_basis @ q
    return p, q, error


def listing(values: list[float], indent: str = "") -> str:
    return "(\n" + "".join(f"{indent}    {value!r},\n" for value in values) + f"{indent})"


def main() -> None:
    mpmath.mp.dps = 50
    sections = [HEADER]
    for name, fitter, counts in (
        ("EXP", fit_exp, {"float32": 5, "float64": 11}),
        ("EXPM1", fit_expm1, {"float32": 5, "float64": 10}),
        ("COTH", fit_coth, {"float32": 2, "float64": 5}),
        ("ATANH", fit_atanh, {"float32": 3, "float64": 7}),
        ("ATANH_TAIL", fit_atanh_tail, {"float32": 3, "float64": 7}),
        ("SIN", fit_sin, {"float32": 3, "float64": 6}),
        ("COS", fit_cos, {"float32": 4, "float64": 7}),
        ("COT", fit_cot, {"float32": 4, "float64": 9}),
        ("ASIN", fit_asin, {"float32": 5, "float64": 12}),
        ("ATAN", fit_atan, {"float32": 8, "float64": 20}),
        ("SMALL_ERF", fit_small_erf, {"float64": 12}),
        ("ERFC", fit_erfc, {"float32": 10, "float64": 25}),
    ):
        entries = ""
        for dtype, count in counts.items():
            values, error = fitter(count, dtype)
            print(f"{name} {dtype}: {error:.2g}")
            entries += f'    "{dtype}": {listing(values, "    ")},\n'
        sections.append(f"# {fitter.__doc__}\n{name} = {{\n{entries}}}")
    limits = ", ".join(f'"{dtype}": {limit}' for dtype, limit in ERFC_LIMIT.items())
    sections.append(f"ERFC_CENTRE = {ERFC_CENTRE}\nERFC_LIMIT = {{{limits}}}")
    p, q, error = fit_erf(8, 6)
    print(f"ERF float32: {error:.2g}")
    sections.append(
        "# erf x / erfc x = (x + x²·P(x)) / Q(x) for 0 <= x <= ERF_LIMIT, in float32.\n"
        f"ERF_LIMIT = {ERF_LIMIT}\nERF_P = {listing(p)}\nERF_Q = {listing(q)}"
    )
    OUTPUT.write_text("\n\n".join(sections) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
