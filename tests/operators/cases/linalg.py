import numpy as np

import tensorc
from tests.operators.table import FLOATS, INF, array, case, data, failure, refusal, row


def product(a, b, **fields):
    case("matmul(a, b)", lambda a, b: a @ b, a=a, b=b, **fields)


for dtype in (*FLOATS, "int8", "int32", "bool"):
    product(data(7, 13, dtype=dtype), data(13, 19, dtype=dtype))
product(data(3, 5, dtype="uint8"), data(5, 7, dtype="int8"))
product(data(37, 67), data(67, 53), constants=("b",))
for a, b in [
    ((13,), (13,)),
    ((13,), (2, 13, 5)),
    ((5, 13), (13,)),
    ((2, 1, 5, 7), (3, 7, 11)),
    ((1, 1), (1, 1)),
    ((2, 0), (0, 2)),
    ((0, 3), (3, 2)),
]:
    product(data(*a), data(*b))
product(array([[0, 1], [1, 1]]), array([[INF, 1], [1, 2]]))
product(data(7, 13), data(13, 19), sizes={"a": "nk", "b": "km"})
refusal("matmul(a, b)", "must match", a=data(2, 3), b=data(2, 3))
row(
    "tensorflow",
    "tf.matmul",
    "matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b)",
    lambda a, b: a.mT @ b.mT,
    a=data(2, 13, 7),
    b=data(2, 19, 13),
    transpose_a=True,
    transpose_b=True,
    note="the adjoint of a real matrix is its transpose",
)
row(
    "csinn",
    "csinn_matmul",
    "matmul(mat0, mat1, transpose_a=trans_a, transpose_b=trans_b)",
    lambda mat0, mat1: mat0 @ mat1.mT,
    mat0=data(2, 7, 13),
    mat1=data(19, 13),
    trans_a=False,
    trans_b=True,
)


def dense(x, weight, bias):
    return x @ weight.T + bias


for dtype in FLOATS:
    x, weight, bias = (data(*shape, dtype=dtype) for shape in ((5, 13), (19, 13), (19,)))
    case("dense(x, weight, bias)", dense, x=x, weight=weight, bias=bias)
case("dense(x, weight)", lambda x, weight: weight @ x, x=data(13), weight=data(7, 13))
case(
    "dense(x, weight, bias)",
    dense,
    x=data(2, 3, 13),
    weight=data(37, 13),
    bias=data(37),
    constants=("weight", "bias"),
    sizes={"x": "nm."},
)
refusal(
    "dense(x, weight, bias)",
    r"must have shape \(4,\)",
    x=data(2, 3),
    weight=data(4, 3),
    bias=data(3),
)
layer = {"weight": data(7, 13), "bias": data(7)}
row(
    "nnvm",
    "nnvm.symbol.dense",
    "dense(data, weight, bias)",
    lambda data, weight, bias: dense(data, weight, bias),
    data=data(5, 13),
    **layer,
)
row(
    "csinn",
    "csinn_fullyconnected",
    "dense(input, weight, bias)",
    lambda input, weight, bias: dense(input, weight, bias),
    input=data(5, 13),
    **layer,
)
row(
    "csinn",
    "csinn_fullyconnected_relu",
    "relu(dense(input, weight, bias))",
    lambda input, weight, bias: np.maximum(dense(input, weight, bias), 0),
    input=data(5, 13),
    **layer,
)


def picked(x, weights, groups, bias):
    return np.einsum("ik,iskj->isj", x, weights[groups]) + (0 if bias is None else bias[groups])


PICKED = "grouped_matmul(x, weights, groups, bias)"
for dtype in ("float32", "float16"):
    x, weights, bias = (data(*shape, dtype=dtype) for shape in ((7, 13), (3, 13, 19), (3, 19)))
    case(
        PICKED,
        picked,
        x=x,
        weights=weights,
        groups=data(7, 2, dtype="int32", low=0, high=2),
        bias=bias,
    )
experts = {"weights": data(3, 5, 37), "bias": None}
case(
    PICKED,
    picked,
    x=data(37, 5),
    groups=data(37, 3, dtype="int64", low=0, high=2),
    **experts,
    sizes={"x": "n.", "groups": "ns"},
)
case(PICKED, picked, x=data(2, 5), groups=data(2, 0, dtype="int64"), **experts)
for low in (0, 2):  # enough rows to be sorted into blocks: of every group, and of one
    groups = data(41, 3, dtype="uint8", low=low, high=2)
    case(
        PICKED,
        picked,
        x=data(41, 5),
        groups=groups,
        **experts | {"bias": data(3, 37)},
        constants=("weights",),
    )
for rows, group in [(1, -1), (1, 3), (41, 3)]:
    failure(
        PICKED,
        tensorc.BoundsError,
        "weights|group",
        x=data(rows, 5),
        groups=np.full((rows, 1), group),
        **experts,
    )
refusal(PICKED, "takes", x=data(1, 4), groups=array([[0]], "int64"), **experts)

for a, b, axes in [
    ((3, 4, 5), (4, 5, 19), 2),
    ((3,), (4, 2), 0),
    ((3, 4, 5), (4, 7, 3), ((1, 0), (0, -1))),
    ((3, 4), (3, 5), (0, 0)),
    ((), (), 0),
    ((2, 0), (0, 3), 1),
]:
    case(
        f"tensordot(a, b, {axes})",
        lambda a, b, axes=axes: np.tensordot(a, b, axes),
        a=data(*a),
        b=data(*b),
    )
case(
    "tensordot(a, b)",
    lambda a, b: np.tensordot(a, b),
    a=data(3, 4, 5, dtype="int8"),
    b=data(4, 5, 2, dtype="int16"),
    sizes={"a": "nk.", "b": "k.m"},
)
refusal("tensordot(a, b, 1)", "must match", a=data(3, 1), b=data(4, 2))
refusal("tensordot(a, b, 3)", "does not exist", a=data(3, 1), b=data(4, 2))
row(
    "nnvm",
    "nnvm.symbol.matmul",
    "tensordot(lhs.T if transpose_a else lhs, rhs.T if transpose_b else rhs, 1)",
    lambda lhs, rhs: np.tensordot(lhs, rhs.T, 1),
    lhs=data(2, 3, 7),
    rhs=data(5, 4, 7),
    transpose_a=False,
    transpose_b=True,
    note="leading axes are not a batch",
)


def einsum(subscripts, *shapes, dtype="float32", **fields):
    xs = [data(*shape, dtype=dtype) for shape in shapes]
    case(f"einsum({subscripts!r}, *xs)", lambda xs: np.einsum(subscripts, *xs), xs=xs, **fields)


einsum("bij, bjk -> bik", (2, 7, 13), (2, 13, 19))
einsum("bqhd,bkhd->bhqk", (2, 5, 3, 7), (2, 11, 3, 7), sizes={"xs": ["nq..", "nk.."]})
einsum("ii", (5, 5))
einsum("...ii->...i", (3, 5, 5), dtype="int8")
einsum("ji", (3, 5))
einsum("aB,Bc,A", (3, 5), (5, 2), (4,))
einsum("i...,...i", (3, 2, 1), (4, 1, 5, 3))
einsum("ij,ij->i", (3, 1), (1, 5))
einsum("ij,kl->ik", (3, 5), (4, 7))
einsum(",i->i", (), (3,))
einsum("i,i", (0,), (0,))
for dtype in ("float64", "float16", "int16", "bool"):
    einsum("ij,kl,jk,l->i", (3, 5), (7, 2), (5, 7), (2,), dtype=dtype)
case(
    "einsum('i,i,i', a, b, c)",
    lambda a, b, c: np.einsum("i,i,i", a, b, c),
    a=data(7, dtype="int8"),
    b=data(7, dtype="int8"),
    c=data(7, dtype="int32"),
)
for subscripts, message in [
    ("ij,jk", "2 operand"),
    ("i", "gives the axes"),
    ("ij->k", "letters of the operands"),
    ("ij->ii", "at most once"),
    ("i1", "made of letters"),
    ("ii", "diagonal"),
    ("...j->j", "needs ..."),
]:
    refusal(f"einsum({subscripts!r}, x)", message, x=data(2, 3))
refusal("einsum('ij,jk', x, x)", "on axis 'j'", x=data(2, 3))
