"""Powers of floats."""

import math

from codegen.math.exact import exact_product
from codegen.math.exponentials import exp_of_sum
from codegen.math.floats import with_sign_of
from codegen.math.logarithms import long_log
from te import functions
from te.expr import Expr
from te.functions import fma, if_then_else


def power(x: Expr, y: Expr) -> Expr:
    # An error in the logarithm grows by the size of y·ln x, so both are carried in two floats.
    logarithm, rest = long_log(abs(x))
    exponent, lost = exact_product(y, logarithm)
    fraction, scale = exp_of_sum(exponent, fma(y, rest, lost))
    magnitude = if_then_else((y == 0) | (abs(x) == 1), 1, fraction * scale)
    is_even = functions.round(y * 0.5) == y * 0.5
    of_whole = if_then_else(is_even, magnitude, with_sign_of(x, magnitude))
    of_fraction = if_then_else((x < 0) & (x > -math.inf), math.nan, magnitude)
    return if_then_else(functions.round(y) == y, of_whole, of_fraction)
