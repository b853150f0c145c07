"""The error function, in float32."""

from __future__ import annotations

from codegen.math.coefficients import ERF_LIMIT, ERF_P, ERF_Q
from codegen.math.floats import polynomial, with_sign_of
from te.expr import Expr
from te.functions import fma, minimum


def erf(x: Expr) -> Expr:
    # The fit is of the odds erf / erfc. In a plain ratio, the rounding errors of two long
    # polynomials would add up near 1; here they fade with erfc.
    magnitude = minimum(abs(x), ERF_LIMIT)
    inside = fma(magnitude * magnitude, polynomial(magnitude, ERF_P), magnitude)
    outside = polynomial(magnitude, ERF_Q)  # never so far below 0 as to lower the sum
    return with_sign_of(x, inside / (inside + outside))
