"""Attention runs a band of rows at a time, however it is written."""

import numpy as np
import pytest

import tensorc
from tensorc import ops, te


def by_hand(q, k, v):
    return ops.softmax(q @ ops.transpose(k, (0, 2, 1)) * 0.25) @ v


def expected(q, k, v):
    scores = np.exp(q.astype("float64") @ k.transpose(0, 2, 1) * 0.25)
    return scores / scores.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("declare", [by_hand, ops.attention])
@pytest.mark.parametrize(
    ("heads", "queries", "keys"),
    [(3, 53, 41), (1, 200, 700), (te.var("h"), te.var("n"), te.var("m"))],
    ids=str,
)
def test_no_stage_holds_the_whole_score_matrix(declare, heads, queries, keys):
    shapes = [(heads, queries, 16), (heads, keys, 16), (heads, keys, 19)]
    inputs = [te.placeholder(shape) for shape in shapes]
    output = declare(*inputs)
    whole = [s.tensor.shape for s in tensorc.default_schedule(output).stages if not s.place]
    assert (heads, queries, keys) not in whole

    sizes = {"h": 2, "n": 101, "m": 35}
    random = np.random.default_rng(0)
    arrays = [random.standard_normal([sizes.get(str(n), n) for n in x], "float32") for x in shapes]
    np.testing.assert_allclose(tensorc.build(inputs, output)(*arrays), expected(*arrays), atol=1e-5)


def test_heads_are_stored_as_their_reader_merges_them():
    q, w = te.placeholder((4, 30, 16)), te.placeholder((64, 24))
    heads = by_hand(q, q, q)
    output = ops.reshape(ops.transpose(heads, (1, 0, 2)), (30, 64)) @ w
    assert tensorc.default_schedule(output)[heads].storage_order == (1, 0, 2)
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(x.shape, "float32") for x in (q, w))
    merged = expected(a, a, a).transpose(1, 0, 2).reshape(30, 64)
    np.testing.assert_allclose(tensorc.build([q, w], output)(a, b), merged @ b, atol=1e-4)


@pytest.mark.parametrize("weights", [te.constant, lambda w: te.placeholder(w.shape)])
def test_layers_around_a_norm_do_not_read_their_weights_for_every_band(weights):
    first = te.placeholder((64, 768)) @ weights(np.ones((768, 768), "float32"))
    output = ops.layer_norm(first) @ weights(np.ones((768, 2000), "float32"))
    assert tensorc.default_schedule(output)[first].place is None
