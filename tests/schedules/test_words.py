"""Sums of small integers in every form of word, against NumPy's sums in int64."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import tensorc
from schedules.forms import WORDS
from schedules.machine import INSTRUCTION_SETS
from schedules.rules import apply_defaults
from targets.c import host
from tensorc import Schedule, ops, te
from tests.extent import long

BYTES = ("uint8", "int8")


class Products:
    """A graph of products whose operands reach both ends of their range."""

    def __init__(self):
        self.random = np.random.default_rng(0)
        self.inputs, self.arrays, self.outputs, self.expected = [], [], [], []

    def operand(self, shape, dtype, is_constant=False, declared=None, ends=None):
        low, high = ends or (np.iinfo(dtype).min, np.iinfo(dtype).max)
        array = self.random.integers(low, high, shape, dtype, endpoint=True)
        if array.ndim > 1:
            array[0], array[-1] = high, low
            array[..., 0], array[..., -1] = high, low
            array[:2, :2] = high
        if is_constant:
            return te.constant(array), array.astype("int64")
        self.inputs.append(te.placeholder(declared or shape, dtype))
        self.arrays.append(array)
        return self.inputs[-1], array.astype("int64")

    def expect(self, output, values):
        self.outputs.append(output)
        self.expected.append(values.astype(output.dtype))

    def matmul(self, shape, types, zeros=((), ()), is_constant=False, run_time=False, ends=None):
        rows, terms, columns = shape
        m, k = (te.var("m"), te.var("k")) if run_time else (rows, terms)
        a, x = self.operand((rows, terms), types[0], declared=(m, k))
        b, y = self.operand((terms, columns), types[1], is_constant, (k, columns), ends)
        (za, p), (zb, q) = (
            (zero, zero) if isinstance(zero, int) else self.operand(zero, dtype)
            for zero, dtype in zip(zeros, types, strict=True)
        )
        self.expect(ops.quantized_matmul(a, b, zero_points=(za, zb)), (x - p) @ (y - q))

    def conv(self, channels, filters, types, groups=1, stride=1, layout="NCHW"):
        last = layout == "NHWC"
        a, x = self.operand((2, 7, 9, channels) if last else (2, channels, 7, 9), types[0])
        b, w = self.operand((filters, channels // groups, 3, 3), types[1], is_constant=True)
        (za, p), (zb, q) = self.operand((), types[0]), self.operand((filters,), types[1], True)
        options = {"padding": 1, "stride": stride, "groups": groups, "layout": layout}
        x = np.pad((np.moveaxis(x, 3, 1) if last else x) - p, [(0, 0), (0, 0), (1, 1), (1, 1)])
        cells = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (2, 3))
        cells = cells[:, :, ::stride, ::stride]
        cells = cells.reshape(2, groups, -1, *cells.shape[2:])
        w = (w - q[:, None, None, None]).reshape(groups, -1, *w.shape[1:])
        y = np.concatenate(np.einsum("ngcyxuv,gocuv->gnoyx", cells, w), axis=1)
        output = ops.quantized_conv(a, b, zero_points=(za, zb), **options)
        self.expect(output, np.moveaxis(y, 1, 3) if last else y)

    def check(self, schedule=None):
        results = tensorc.build(self.inputs, self.outputs, schedule=schedule)(*self.arrays)
        for result, expected in zip(results, self.expected, strict=True):
            np.testing.assert_array_equal(result, expected, strict=True)


def products():
    graph = Products()
    graph.matmul((9, 67, 19), BYTES, (0, 0), is_constant=True)
    graph.matmul((5, 70, 17), BYTES[::-1], ((5, 1), (17,)))
    graph.matmul((1, 133, 9), BYTES, ((), 127), is_constant=True)
    graph.matmul((6, 37, 35), BYTES, ((), 0), is_constant=True, ends=(-64, 64))
    graph.conv(6, 8, ("uint8", "uint8"), groups=2, layout="NHWC")
    return graph


def plain_graph():
    graph = Products()
    for types in itertools.product(BYTES, repeat=2):
        graph.matmul((3, 7, 2), types, ((3, 1), (2,)))
    graph.matmul((2, 2, 2), BYTES, (0, 0))
    graph.matmul((3, 5, 2), ("uint8", "uint8"), (255, 128), run_time=True)
    graph.conv(6, 4, BYTES, groups=2, stride=2)
    graph.conv(1, 2, BYTES[::-1])
    (a, x), (b, y) = graph.operand((3, 9), "int8"), graph.operand((9, 2), "int8")
    graph.expect(a @ b, x @ y)  # which wraps
    k = te.reduce_axis((2, 8))
    part = te.compute((3, 2), lambda i, j: te.sum(a[i, k].astype("int16") * b[k, j], k))
    graph.expect(part, x[:, 2:8] @ y[2:8])
    return graph


@pytest.mark.parametrize("form", ["pairs", "mixed_bytes", "signed_bytes"])
def test_every_form_gives_the_exact_sums(form):
    graph = plain_graph()
    schedule = Schedule(graph.outputs)
    for output in graph.outputs:
        schedule.pack_terms(output, form)
    graph.check(Schedule.from_json(schedule.to_json(), graph.outputs))


@pytest.mark.parametrize(
    "name", ["avxvnni", pytest.param("avx512vnni", marks=long), pytest.param("dotprod", marks=long)]
)
def test_the_schedule_for_any_machine_gives_them_here(name):
    """Where the host lacks a form's instruction, its formula stands in."""
    graph = products()
    graph.check(apply_defaults(Schedule(graph.outputs), replace(INSTRUCTION_SETS[name], cores=2)))


@pytest.mark.parametrize("name", host.instruction_sets())
def test_every_instruction_set_of_the_host_gives_them(name, monkeypatch):
    monkeypatch.setenv("TENSORC_ISA", name)
    products().check()


@pytest.mark.parametrize(
    ("dtype", "zero", "ends", "form"),
    [
        ("uint8", 64, (0, 128), "small_bytes"),
        ("int8", 0, (-64, 65), "pairs"),  # 255 × 65, twice, is beyond int16
        ("int8", 1, (-64, 64), "pairs"),
    ],
)
def test_only_weights_of_seven_bits_are_summed_in_int16(dtype, zero, ends, form):
    graph = Products()
    graph.matmul((4, 8, 16), ("uint8", dtype), (0, zero), is_constant=True, ends=ends)
    schedule = tensorc.default_schedule(graph.outputs, "x86-64-avx2")
    assert f"dot_{form}(" in str(schedule)
    graph.check(schedule)


def test_clipped_weights_are_small_too():
    graph = Products()
    (a, x), (b, y) = graph.operand((8, 12), "int8"), graph.operand((12, 16), "int8")
    graph.expect(ops.quantized_matmul(a, ops.clip(b, -64, 64)), x @ y.clip(-64, 64))
    schedule = tensorc.default_schedule(graph.outputs, "x86-64-avx2")
    assert "dot_small_bytes(" in str(schedule)
    graph.check(schedule)


def test_pairs_of_int16_wrap_as_int32_does():
    graph = Products()
    (a, x), (b, y) = graph.operand((9, 35), "int16"), graph.operand((35, 17), "int16")
    graph.expect(a.astype("int32") @ b.astype("int32"), x @ y)
    schedule = tensorc.default_schedule(graph.outputs, "x86-64-avx2")
    assert "dot_pairs" in str(schedule)
    graph.check(schedule)


@pytest.mark.parametrize(
    ("name", "form"),
    [("avx2", "pairs"), ("avxvnni", "mixed_bytes"), ("neon", "signed_bytes")],
)
def test_a_formula_of_ones_own_is_packed_as_the_library_is(name, form):
    a, b = te.placeholder((64, 96), "uint8"), te.constant(np.full((96, 48), 99, "int8"))
    k = te.reduce_axis(96)
    own = te.compute(
        (64, 48), lambda i, j: te.sum(a[i, k].astype("int32") * b[k, j].astype("int32"), k)
    )
    for output in (own, a @ b, ops.quantized_matmul(a, b)):
        listing = str(apply_defaults(Schedule(output), INSTRUCTION_SETS[name]))
        assert f"dot_{form}(" in listing


@pytest.mark.parametrize(
    "factor",
    [
        lambda x, z, k: x[k].astype("int32") - 256,
        lambda x, z, k: x[k].astype("int32") - z[0].astype("int32"),  # of the other sign
        lambda x, z, k: x[k].astype("int32") - x[7 - k].astype("int32"),
        lambda x, z, k: x[k].astype("int32") - 200 - 200,
        lambda x, z, k: (x[k].astype("uint16") - 1).astype("int32"),
        lambda x, z, k: te.if_then_else(k < 3, x[k].astype("int32") - 9, 300),
        lambda x, z, k: x[k].astype("int16").astype("int32") * 2,
    ],
)
def test_a_factor_that_may_not_fit_is_refused(factor):
    x, z, k = te.placeholder(8, "uint8"), te.placeholder(8, "int8"), te.reduce_axis(8)
    y = te.compute((), lambda: te.sum(factor(x, z, k) * z[k].astype("int32"), k))
    for form in WORDS:
        with pytest.raises(tensorc.ScheduleError, match="each factor must be a byte"):
            Schedule(y).pack_terms(y, form)


def test_other_stages_and_forms_are_refused():
    x, n = te.placeholder((4, 4)), te.placeholder((4, 4), "int8")
    refusals = {"pairs": (x, "two integers"), "bits": (n, "one of"), "small_bytes": (n, "±64")}
    for form, (operand, reason) in refusals.items():
        y = operand @ operand
        with pytest.raises(tensorc.ScheduleError, match=reason):
            Schedule(y).pack_terms(y, form)


@pytest.mark.parametrize(
    ("architecture", "cpuinfo", "expected"),
    [
        ("x86_64", "flags : avx2 fma f16c avx_vnni", ["avxvnni", "avx2"]),
        ("x86_64", "flags : avx2 fma f16c avx_vnni\nflags : avx2 fma f16c", ["avx2"]),
        ("x86_64", "flags : avx2 fma f16c avx512_vnni", ["avx2"]),
        (
            "x86_64",
            "flags : avx2 fma f16c avx512f avx512dq avx512bw avx512vl avx512_vnni",
            ["avx512vnni", "avx512", "avx2"],
        ),
        ("aarch64", "Features : fp asimd asimddp", ["dotprod", "neon"]),
        ("aarch64", "Features : fp asimd", ["neon"]),
        ("arm64", "", ["neon"]),
    ],
)
def test_dot_products_are_detected(architecture, cpuinfo, expected):
    assert host.supported(architecture, cpuinfo) == [*expected, "portable"]


@pytest.mark.parametrize(
    ("order", "is_one_load"), [((0, 1, 2, 3), True), ((1, 0, 2, 3), False), ((0, 1, 2, 2), False)]
)
def test_bytes_are_read_as_a_word_only_in_their_own_order(order, is_one_load):
    x, data = te.placeholder(148, "uint8"), np.arange(108, 256, dtype="uint8")

    def word(i):
        a, b, c, d = (x[4 * i + n].astype("int32") for n in order)
        return a | b << 8 | c << 16 | d << 24

    kernel = tensorc.build([x], te.compute(37, word))
    expected = np.ascontiguousarray(data.reshape(37, 4)[:, order]).view("<i4")
    np.testing.assert_array_equal(kernel(data), expected.ravel())
    if (machine := tensorc.machine()).isa != "portable":
        assert (f"load_u8x{machine.vector_bytes}(" in kernel.source) == is_one_load
