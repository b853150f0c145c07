"""How generated code reads.

After a change that is meant, `python -m tests.codegen.test_source` writes the golden files anew.
"""

from dataclasses import replace
from pathlib import Path

import pytest

from codegen.names import Names
from codegen.wrapping import WIDTH, wrap
from schedules.machine import INSTRUCTION_SETS, WorkGroups
from te.signature import Signature
from tensorc import Schedule, te
from tensorc.generation import Programs

GOLDEN = Path(__file__).parent / "golden"


def matmul():
    a, b = te.placeholder((64, 32), name="a"), te.placeholder((32, 48), name="b")
    k = te.reduce_axis(32, name="k")
    c = te.compute((64, 48), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")
    schedule = Schedule(c)
    total = schedule.cache_write(c)
    rows, columns, _, lanes = schedule[c].tile(*schedule[c].axes, 2, 16)
    schedule[c].vectorize(lanes)
    schedule[c].parallel(rows)
    inner = schedule[total]
    inner.compute_at(schedule[c], columns)
    inner.reorder(*inner.reduce_axes, *inner.axes)
    inner.unroll(inner.axes[0])
    inner.vectorize(inner.axes[1])
    return [a, b], schedule


def lookup():
    n = te.var("n")
    table, keys = te.placeholder(256, name="table"), te.placeholder(n, "int32", name="keys")
    y = te.compute(n, lambda i: te.maximum(table[keys[i]], 0), name="y")
    return [table, keys], Schedule(y)


def reverse():
    x = te.placeholder((100, 64), "int32", name="x")
    doubled = te.compute((100, 64), lambda i, j: x[i, j] * 2, name="doubled")
    y = te.compute((100, 64), lambda i, j: doubled[i, 63 - j], name="y")
    schedule = Schedule(y)
    rows, columns = schedule[y].axes
    schedule[y].bind(rows, "group.x")
    schedule[y].bind(columns, "item.x")
    schedule[doubled].compute_at(schedule[y], rows)
    schedule[doubled].bind(schedule[doubled].axes[1], "item.x")
    return [x], schedule


AVX2 = INSTRUCTION_SETS["avx2"]
CPU = replace(AVX2, isa="opencl", cores=2, groups=WorkGroups(False, 256, (256,) * 3, 2**15, False))
GPU = replace(CPU, groups=replace(CPU.groups, is_gpu=True))
FILES = {
    "matmul.c": (matmul, AVX2),
    "lookup.c": (lookup, AVX2),
    "matmul.cl": (matmul, CPU),
    "reverse.cl": (reverse, GPU),
}


def source(example, machine):
    inputs, schedule = example()
    signature = Signature(inputs, schedule.outputs)
    return Programs(signature, schedule, machine).main().text


@pytest.mark.parametrize("name", FILES)
def test_the_code_is_as_in_its_golden_file(name):
    assert source(*FILES[name]) == (GOLDEN / name).read_text()


def test_sibling_blocks_share_names_but_none_is_hidden():
    outer = Names()
    assert outer.fresh("x") == "x"
    assert [Names(outer).fresh(wish) for wish in ("i0", "i0", "x")] == ["i0", "i0", "x_1"]
    assert outer.fresh("i0", is_hoisted=True) == "i0_1"


@pytest.mark.parametrize("start", ["    y = f(", "#define F("])
def test_long_lines_are_broken_between_tokens(start):
    line = start + ", ".join(f"g(a{n} + 1, -b)" for n in range(40)) + ")"
    lines = wrap(line).split("\n")
    assert max(map(len, lines)) <= WIDTH
    assert " ".join(lines).replace("\\", "").split() == line.split()
    assert all(part.endswith("\\") == start.startswith("#") for part in lines[:-1])


if __name__ == "__main__":
    for name, arguments in FILES.items():
        (GOLDEN / name).write_text(source(*arguments))
