"""Fit the polynomials of codegen/math and write its coefficients.py.

Run `python tools/fit_polynomials.py`. It prints the largest relative error of each fit.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

import mpmath
import numpy as np

Array: TypeAlias = "np.ndarray[Any, Any]"

OUTPUT = Path(__file__).parents[1] / "codegen" / "math" / "coefficients.py"
HEADER = '"""Written by tools/fit_polynomials.py. Each tuple starts with the constant term."""'
ERF_LIMIT = 3.875  # where erf is less than one float32 step from 1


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
        c: Array = np.linalg.lstsq(basis / norms * root[:, None], target * root)[0] / norms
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
    r = sample(0, mpmath.ln2 / 4)
    exact = r * each(mpmath.coth, r)
    return fit(powers(r**2, count), (exact - 1) / r**2, r**2 / exact, dtype)


def fit_atanh(count: int, dtype: str) -> tuple[list[float], float]:
    """2·atanh s = 2s + s³·P(s²) for |s| <= (√2 - 1) / (√2 + 1)."""
    s = sample(0, 3 - mpmath.sqrt(8))
    exact = 2 * each(mpmath.atanh, s)
    return fit(powers(s**2, count), (exact - 2 * s) / s**3, s**3 / exact, dtype)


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
    ):
        entries = ""
        for dtype, count in counts.items():
            values, error = fitter(count, dtype)
            print(f"{name} {dtype}: {error:.2g}")
            entries += f'    "{dtype}": {listing(values, "    ")},\n'
        sections.append(f"# {fitter.__doc__}\n{name} = {{\n{entries}}}")
    p, q, error = fit_erf(8, 6)
    print(f"ERF float32: {error:.2g}")
    sections.append(
        "# erf x / erfc x = (x + x²·P(x)) / Q(x) for 0 <= x <= ERF_LIMIT, in float32.\n"
        f"ERF_LIMIT = {ERF_LIMIT}\nERF_P = {listing(p)}\nERF_Q = {listing(q)}"
    )
    OUTPUT.write_text("\n\n".join(sections) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
