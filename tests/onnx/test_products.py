"""Products and attention in older opsets and with run-time sizes, against ONNX Runtime."""

import numpy as np
import pytest

from tests.onnx.support import check_node, run_node
from tests.onnx.test_windows import normal


@pytest.mark.parametrize("opset", [7, 9, 11, 13])
@pytest.mark.parametrize("offset", [(), (5,), (3, 1), (3, 5)], ids=str)
def test_gemm(opset, offset):
    inputs = [normal(4, 3), normal(5, 4), np.asarray(normal(*offset))]
    check_node("Gemm", inputs, opset=opset, transA=1, transB=1, alpha=0.5, beta=-2.0)


def test_gemm_does_not_read_an_offset_that_beta_drops():
    check_node("Gemm", [normal(3, 4), normal(4, 2), np.full(2, np.nan, "f")], opset=13, beta=0.0)


def test_gemm_of_integers_is_exact_and_takes_fractions():
    a, b, c = np.array([[2**60 + 1, 1]]), np.array([[1], [2]]), np.array([5])
    assert run_node("Gemm", [a, b, c], opset=13)[0].item() == 2**60 + 8
    assert run_node("Gemm", [b.T, b, c], opset=13, alpha=0.5, beta=1.5)[0].item() == 10


def test_gemm_rounds_half_precision_once():
    a, b, c = (np.array(x, "float16") for x in ([[2048, 1]], [[1], [1]], [-2048]))
    assert run_node("Gemm", [a, b, c], opset=13)[0].item() == 1


def test_einsum():
    inputs = [normal(2, 3, 4), normal(1, 4, 5), normal(5, 5)]
    check_node("Einsum", inputs, opset=12, equation="...ij, ...jk, kk -> ...ki")


@pytest.mark.parametrize("mask", [None, normal(3, 8), normal(2, 1, 3, 8) > -1])
def test_attention_with_a_past_of_any_length(mask):
    past = [normal(2, 2, 5, 4), normal(2, 2, 5, 6)]
    inputs = [normal(2, 3, 16), normal(2, 3, 8), normal(2, 3, 12), mask, *past]
    shapes = {4: (2, 2, "past", 4), 5: (2, 2, "past", 6)}
    if mask is not None:
        shapes[3] = (*mask.shape[:-1], "total")
    heads = {"q_num_heads": 4, "kv_num_heads": 2}
    check_node("Attention", inputs, opset=23, outputs=3, shapes=shapes, is_causal=1, **heads)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding_of_any_length(interleaved):
    inputs = [normal(2, 3, 16), normal(9, 3), -normal(9, 3) / 2, np.array([[0, 8, 2], [5, 5, 1]])]
    options = {"num_heads": 2, "rotary_embedding_dim": 6, "interleaved": interleaved}
    check_node(
        "RotaryEmbedding", inputs, opset=23, shapes={0: ("n", "s", 16), 3: ("n", "s")}, **options
    )
