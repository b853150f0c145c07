"""The passes leave the loops in the form that fast code needs."""

import pytest

from codegen import ir
from codegen.ir import Access, Allocate, For, If
from te import node
from te.node import Op
from tensorc import Schedule, te
from tests.codegen.loops import program
from tests.schedules.support import assert_keeps_meaning, matmul


def body(inputs, schedule):
    (kernel,) = program(inputs, schedule).kernels
    return kernel.body


def find(kind, block):
    return [statement for statement in ir.statements(block) if isinstance(statement, kind)]


def reads(tensor, block):
    loads = (part for part in ir.nodes(block) if part.op is Op.LOAD)
    return [Access.of(load) for load in loads if load.attr.name == tensor.name]


@pytest.mark.parametrize("rows", [12, 14, te.var("n")], ids=str)
def test_a_register_tile_holds_no_branch_and_no_store_in_its_reduce_loop(rows):
    a, b, c = matmul(rows, 40, 9, "float32")
    s = Schedule(c)
    i, j, k = s[c].loops
    _, _, i_inner, j_inner = s[c].tile(i, j, 4, 16)
    s[c].reorder(k, i_inner, j_inner)
    s[c].unroll(i_inner)
    s[c].vectorize(j_inner)
    block = body([a, b], s)
    loops = [loop for loop in find(For, block) if loop.var.name == "k"]
    assert max(len(ir.targets(loop.body)) for loop in loops) == 8
    assert not find(Allocate, block)
    for loop in loops:
        assert not find(If | For, loop.body)
        assert {(x.op, x.lanes) for x in ir.targets(loop.body)} == {(Op.VARIABLE, 8)}
    assert_keeps_meaning([a, b], s, n=7)


def test_a_transposition_is_whole_loads_and_shuffles():
    a = te.placeholder((16, 16), name="a")
    c = te.compute((16, 16), lambda i, j: a[j, i])
    s = Schedule(c)
    _, _, i_inner, j_inner = s[c].tile(*s[c].axes, 8, 8)
    s[c].unroll(i_inner)
    s[c].vectorize(j_inner)
    block = body([a], s)
    assert [access.lanes for access in reads(a, block)] == [8] * 8
    assert sum(part.op is Op.SHUFFLE for part in ir.nodes(block)) == 24
    assert_keeps_meaning([a], s)


@pytest.mark.parametrize("index", [lambda i: 2 * i, lambda i: 62 - i], ids=["stride", "reversal"])
def test_nearby_elements_come_from_whole_loads(index):
    a = te.placeholder((63,), name="a")
    c = te.compute((32,), lambda i: a[index(i)])
    s = Schedule(c)
    s[c].vectorize(s[c].axes[0])
    assert {access.lanes for access in reads(a, body([a], s))} == {8}
    assert_keeps_meaning([a], s)


def test_the_interior_of_a_padded_loop_has_no_guards():
    a = te.placeholder((100,), name="a")
    c = te.compute((102,), lambda i: te.if_then_else((i >= 1) & (i < 101), a[i - 1], 0))
    s = Schedule(c)
    (loop,) = find(For, body([a], s))
    assert (loop.start.value, loop.stop.value) == (1, 101)
    assert [access.guard for access in reads(a, loop.body)] == [node.TRUE]
    assert_keeps_meaning([a], s)


def test_the_lanes_of_a_partial_gather_share_one_read_of_their_indices():
    a, at = te.placeholder((5,), name="a"), te.placeholder((te.var("n"),), "int32", name="at")
    c = te.compute(at.shape, lambda i: a[at[i] % 5])
    s = Schedule(c)
    s[c].vectorize(s[c].split(s[c].axes[0], 8)[1])
    assert len(reads(at, body([a, at], s))) == 2  # of a whole vector, and of the last
    assert_keeps_meaning([a, at], s, n=13)
