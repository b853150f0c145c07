"""Runs ONNX's own node tests, and reports which pass, are refused, are wrong or crash."""

import argparse
import re
import sys
import traceback
from collections import Counter

import numpy as np

import tensorc
from tests.onnx.node_cases import NodeCase, node_cases
from tests.onnx.support import prepare

# Disputed expectations: a pattern of names, the absolute error that is excused, and the reason.
_TINY = r"logsoftmax_small_log_probability_{}_axis_-?\d_expanded(_ver18)?"
_LOST = "the function body rounds 1 + tiny to 1, and so gives 0 where -tiny is expected"
DISPUTED = [
    ("training_dropout(_default)?(_mask)?", np.inf, "it expects NumPy's random numbers"),
    ("bernoulli(_double|_seed)?(_expanded)?", np.inf, "it expects NumPy's random numbers"),
    (_TINY.format("float16"), 1e-4, _LOST),
    (_TINY.format("float32"), 4e-8, _LOST),
    (_TINY.format("float64"), 1e-17, _LOST),
    (
        "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
        0.07,
        "it counts cells past the padding",
    ),
    ("dft_(inverse|irfft)(_opset19)?", 1e-5, "it allows 1e-7 near 0, on float32 data of up to 99"),
    ("attention_4d_causal_fp16_expanded", 5e-4, "it allows under 2 ULP after many float16 steps"),
]


def run_case(case: NodeCase, target, trace=False) -> tuple[str, str]:
    """The outcome, and the reason for it."""
    model, data, rtol, atol = case.unpack()
    try:
        session = prepare(model, target)
        results = [(session.run(inputs), expected) for inputs, expected in data]
    except Exception as error:
        if trace:
            traceback.print_exc()
        cause = error.__cause__ or error
        refused = isinstance(cause, tensorc.Error) and not isinstance(cause, tensorc.CompileError)
        return "refused" if refused else "crashed", f"{type(error).__name__}: {error}"
    mismatch = _mismatch(results, rtol, atol)
    for pattern, excused, reason in DISPUTED if mismatch else ():
        is_named = re.fullmatch(f"test_{pattern}", case.name)
        if is_named and (excused == np.inf or not _mismatch(results, rtol, excused)):
            return "disputed", reason
    return "wrong" if mismatch else "passed", mismatch


def _mismatch(results, rtol, atol) -> str:
    try:
        for outputs, expected in results:
            for ours, theirs in zip(outputs, expected, strict=True):
                _compare(ours, theirs, rtol, atol)
    except AssertionError as error:
        return str(error)
    return ""


def _compare(ours, theirs, rtol, atol):
    """As ONNX's own runner does, but exactly on integers."""
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), (
        f"got {ours.dtype}{ours.shape}, expected {theirs.dtype}{theirs.shape}"
    )
    if ours.dtype.kind in "biu":
        np.testing.assert_array_equal(ours, theirs)
    elif ours.dtype.name == "bfloat16":
        _compare(ours.astype(np.float32), theirs.astype(np.float32), max(rtol, 2**-6), atol)
    else:
        np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=atol)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", help="only the tests of these operators")
    parser.add_argument("-k", action="append", default=[], help="only names that contain this")
    targets = ["evaluator", "c", "opencl", "opencl-cpu", "opencl-gpu"]
    parser.add_argument("--target", default="evaluator", choices=targets)
    parser.add_argument("--plain", action="store_true", help="skip the expanded function bodies")
    parser.add_argument("--slice", default="1/1", help="2/4 runs the second quarter")
    parser.add_argument("--trace", action="store_true", help="print tracebacks and whole messages")
    options = parser.parse_args()
    part, parts = map(int, options.slice.split("/"))
    cases = [
        case
        for case in node_cases()
        if (case.operator in options.operators if options.operators else case.counts)
        and (not options.k or any(text in case.name for text in options.k))
        and not (options.plain and "_expanded" in case.name)
    ][part - 1 :: parts]
    outcomes = Counter()
    for case in cases:
        outcome, reason = run_case(case, options.target, options.trace)
        outcomes[outcome] += 1
        if outcome != "passed":
            shown = reason if options.trace else " ".join(reason.split())[:240]
            print(f"{outcome} {case.name}: {shown}", flush=True)
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    share = outcomes["passed"] / max(len(cases), 1)
    print(f"{len(cases)} tests on {options.target}: {counts} ({share:.1%} pass)")
    return int(not cases or outcomes["wrong"] + outcomes["crashed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
