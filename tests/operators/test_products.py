"""What single cases cannot show: the phases of any window, and how much work is declared."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from te.tensor import Compute, operations
from tensorc import ops, te
from tests.operators import windows


@given(*[st.integers(1, 6)] * 4, st.integers(0, 7), st.integers(1, 40))
def test_any_transposed_window_lands_where_it_is_defined_to(
    count, taps, stride, dilation, before, size
):
    x, weight = np.arange(1, count + 1)[None, None], 10 ** np.arange(taps)[None, None]
    options = {"stride": stride, "dilation": dilation}
    y = ops.conv_transpose(
        te.constant(x), te.constant(weight), padding=before, output_size=[size], **options
    )
    expected = windows.conv_transpose(x, weight, size=[size], before=before, **options)
    np.testing.assert_array_equal(te.evaluate([], y), expected)


def terms(y):
    """The steps of the longest loop nest."""
    stages = (op for op in operations([y]) if isinstance(op, Compute))
    return max(math.prod(axis.extent for axis in (*op.axis, *op.reduce_axis)) for op in stages)


@pytest.mark.parametrize("taps", [2, 3, 4])
def test_a_strided_transposed_convolution_skips_the_gaps(taps):
    x, weight = te.placeholder((1, 16, 64, 64)), te.placeholder((16, 8, taps, taps))
    assert terms(ops.conv_transpose(x, weight, stride=2)) < 1.05 * 16 * 8 * (64 * taps) ** 2


@pytest.mark.parametrize("subscripts", ["ij,jk,kl,l->i", "l,ij,kl,jk->i", "ij,kl->ik"])
def test_einsum_never_forms_a_needless_product(subscripts):
    shapes = [(100,) * len(term) for term in subscripts.partition("->")[0].split(",")]
    assert terms(ops.einsum(subscripts, *map(te.placeholder, shapes))) == 100**2
