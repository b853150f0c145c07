"""A refused step names the stage, the axis and the way out, and changes nothing."""

import pytest

from tensorc import Schedule, ScheduleError, te
from tests.schedules.support import state


def declare():
    """`c = p @ b`, where `p` is elementwise, and `d`, which reads both `c` and `p`."""
    n = te.var("n")
    a = te.placeholder((n, 6), "int32", name="a")
    b = te.placeholder((6, 2000), "int32", name="b")
    p = te.compute((n, 6), lambda x, y: a[x, y] + 1, name="p")
    w = te.compute((6,), lambda v: v.astype("int32"), name="w")
    q = te.compute((6,), lambda z: b[z, 0] + w[z], name="q")
    k = te.reduce_axis(6, name="k")
    c = te.compute((n, 2000), lambda i, j: te.sum(p[i, k] * b[k, j], k), name="c")
    d = te.compute((n,), lambda r: c[r, 0] + p[r, 0] + q[a[r, 0] % 6], name="d")
    s = Schedule(d)
    stages = {"p": s[p], "q": s[q], "c": s[c], "d": s[d], "w": s[w]}
    loops = {loop.name: loop for stage in stages.values() for loop in stage.loops}
    return dict(te=te, s=s, n=n, a=a, b=b, **stages, **loops)


# Steps to take, of which the last is refused, and what its message says.
REFUSALS = {
    "c.split(i)": "'c' cannot split 'i': give either factor or nparts",
    "c.split(i, 2, 2)": "'c' cannot split 'i': give either factor or nparts",
    "c.split(i, 0)": "'c' cannot split 'i': it needs an integer from 1 .* not 0",
    "c.split(i, 2.5)": "'c' cannot split 'i': .* not 2.5",
    "c.split(i, True)": "'c' cannot split 'i': .* not True",
    "c.split(i, '4')": "'c' cannot split 'i': .* not '4'",
    "c.split(i, 2**70)": "'c' cannot split 'i': it needs an integer",
    "c.split(i, n)": "'c' cannot split 'i': it needs an integer",
    "c.split(i, j + 1)": "'c' cannot split 'i': it needs an integer",
    "c.split(i, te.var('m') + 1)": "'c' cannot split 'i': no tensor here has the size m",
    "w.split(v, n + 1)": "'w' cannot split 'v': it runs at build time.*use a fixed factor",
    "c.split(i, nparts=-1)": "'c' cannot split 'i': .* not -1",
    "c.split(x, 2)": r"'c' cannot split 'x': that is not one of its loops; use one of \[i, j, k\]",
    "c.split('i', 2)": "'c' cannot split 'i': it takes the loops of .axes",
    "c.split(i, 2); c.split(i, 2)": r"'i': it has been split or fused; use one of \[i_outer, ",
    "c.parallel(i); c.split(i, 2)": "'c' cannot split 'i': it is parallel already; split it before",
    "c.tile(i, j, 2, 0)": "'c' cannot split 'j'",
    "c.fuse()": "'c' cannot fuse .*give loops that are adjacent",
    "c.fuse(j, i)": "'c' cannot fuse 'j', 'i': .*reorder them",
    "c.fuse(j, k)": "'c' cannot fuse 'j', 'k': .*use rfactor",
    "c.reorder(i, i)": r"'c' cannot reorder \[i, i\]: list each loop once",
    "c.reorder([i, j])": "'c' cannot reorder .*not a list",
    "c.unroll(i)": "'c' cannot unroll 'i': that needs fixed extents .*split it",
    "c.unroll(j)": "'c' cannot unroll 'j': .*at most 1024 copies",
    "c.vectorize(j); c.vectorize(k)": "'c' cannot vectorize 'k': 'j' is vectorized already; fuse",
    "c.unroll(k); c.vectorize(k)": "'c' cannot vectorize 'k': it is unrolled already; split it",
    "c.subtotal(k); c.vectorize(k)": "'c' cannot vectorize 'k': it is a subtotal; split it",
    "c.parallel(k)": "'c' cannot parallelize the reduce loop 'k': .*use rfactor",
    "c.subtotal(i)": "'c' cannot subtotal 'i': choose a reduce loop",
    "c.subtotal(k, wide=True)": "'c' cannot subtotal 'k': only a sum of floats",
    "c.subtotal(k, wide=0.0)": "'c' cannot subtotal 'k': wide must be True or False",
    "c.prefetch(a, k)": r"'c' cannot prefetch at 'k': it reads \['p', 'b'\]",
    "c.prefetch(b, k, -1)": "'c' cannot prefetch at 'k': it needs an integer from 0",
    "c.prefetch(b, k, 0.0)": "'c' cannot prefetch at 'k': it needs an integer from 0",
    "c.prefetch(b, k, along=x)": "'c' cannot prefetch along 'x'",
    "p.reorder_storage(x)": r"'p' cannot reorder the storage: list each of its axes \[x, y\]",
    "d.reorder_storage(r)": "'d' cannot reorder the storage: .*use cache_write",
    "d.compute_inline()": "'d' cannot inline: it is an output.*use cache_write",
    "c.compute_inline()": "'c' cannot inline: it is a reduction; use compute_at",
    "q.compute_inline()": "'q' cannot inline: .*comes from data; leave it stored",
    "p.compute_inline(); p.split(x, 2)": "'p' cannot split: it has been inlined",
    "d.compute_at(c, i)": "'d' cannot compute at 'i' of 'c': it is an output",
    "p.compute_at(p, x)": "'p' cannot compute at 'x' of 'p': .*choose a stage that reads it",
    "p.compute_at(c, i)": "'p' .* 'i' of 'c', because 'd' reads it from outside .*first inline",
    "c.compute_at(d, i)": "'d' cannot compute 'c' at 'i': that is not one of its loops",
    "c.compute_at(None, r)": "None is not a stage of this schedule",
    "d.vectorize(r); c.compute_at(d, r)": "'c' .* 'r' of 'd' while 'r' is vectorized; compute it",
    "c.compute_at(d, r); d.vectorize(r)": "'c' .* 'r' of 'd' while 'r' is vectorized; compute it",
    "c.compute_at(d, r); p.compute_at(d, r); c.compute_root()": "'p' .*'c' reads it from outside",
    "c.compute_at(d, r); s.cache_write(d)": "'d' cannot be cached: 'c' .*before compute_at",
    "s[a]": "'a'.* is not a stage .*cache_read gives a copy",
    "s['c']": r"'c' is not a stage of this schedule; .* tensors \[.*'d'\]",
    "s.cache_read(a, 'texture')": "the scope must be one of",
    "s.cache_read(i)": "cache_read takes a tensor",
    "s.cache_read(d.tensor)": "'d'.*no stage of this schedule reads it",
    "s.cache_read(a, 'local', [c])": r"'c' cannot cache .*it reads only \['p', 'b'\]",
    "s.cache_read(b, layout=[k, j])": "cannot repack 'b' .*name one reader",
    "s.cache_read(b, 'local', c, layout=k)": "the layout must be a list of loops",
    "s.cache_read(b, 'local', c, layout=[k])": r"'c' cannot repack 'b': .*\[j\] too; add those",
    "s.cache_read(b, 'local', c, layout=[k, k])": "'c' cannot repack 'b': .*at most once",
    "s.cache_read(b, 'local', c, layout=[k + j])": "'c' cannot repack 'b': .*the window",
    "s.cache_read(b, 'local', c, layout=[k, 3])": "'c' cannot repack 'b' by '3'",
    "s.cache_write(c, layout=[i])": r"'c' cannot be cached: .*each of \[i, j\] once",
    "s.cache_write(c, layout=5)": "the layout must be a list of loops",
    "s.rfactor(c, i)": r"'c' cannot rfactor 'i': it is not one of the reduce loops \[k\]",
    "s.rfactor(c, k, 3)": r"'c' cannot rfactor 'k': factor_axis must be in -3\.\.2",
    "s.specialize([c.tensor], j, 4)": "'c' cannot be specialized on 'j': .*run-time size",
    "s.specialize([c.tensor], i, 1.5)": "'c' cannot be specialized on 'i': .*a limit of 0 or more",
    "s.specialize([c.tensor], x, 4)": "'c' cannot be specialized on 'x': .*not an axis",
    "c.split(j, 2); s.specialize([c.tensor], i, 4)": "'c' .*before any other step",
    "s.specialize([c.tensor], i, 4); c.compute_at(d, r)": "'c' .*specialized.*use cache_write",
}


@pytest.mark.parametrize("steps", REFUSALS)
def test_refusal(steps):
    names = declare()
    *allowed, refused = steps.split("; ")
    for step in allowed:
        eval(step, {}, names)
    before = state(names["s"])
    with pytest.raises(ScheduleError, match=REFUSALS[steps]):
        eval(refused, {}, names)
    assert state(names["s"]) == before
