import ml_dtypes
import numpy as np

from tests.operators.table import INF, NAN, array, case, data, known, refusal, row

LARGEST = float(np.finfo("float32").max)


def by_segment(reduce, empty):
    def oracle(x, ids, num_segments):
        parts = [x[ids == s] for s in range(num_segments)]
        rows = [reduce(p, 0) if len(p) else np.full(p.shape[1:], empty) for p in parts]
        return np.reshape(rows, (num_segments, *x.shape[ids.ndim :]))

    return oracle


ORACLES = {
    "sum": by_segment(np.sum, 0),
    "mean": by_segment(np.mean, 0),
    "prod": by_segment(np.prod, 1),
    "max": by_segment(np.max, -LARGEST),
    "min": by_segment(np.min, LARGEST),
}
IDS = array([2, 0, -1, 2, 4, 2, 0], "int32")

for kind, oracle in ORACLES.items():
    text = f"segment_{kind}(x, ids, num_segments)"
    exact = {"tolerance": 0} if kind in ("max", "min") else {}
    row(
        "csinn",
        f"csinn_segment_{kind}",
        text,
        oracle,
        x=data(7, 2, 3, 5),
        ids=IDS,
        num_segments=4,
        **exact,
    )
    x, sizes = array([[NAN, -INF], [1, INF], [2, -INF]]), {"x": "nm", "ids": "n"}
    case(text, oracle, x=x, ids=array([0, 1, 0], "uint8"), num_segments=3, sizes=sizes, **exact)
    case(text, oracle, x=data(0, 2), ids=IDS[:0], num_segments=2, gives="float32")

SUM = "segment_sum(x, ids, num_segments)"
case(SUM, known([2.0, 0, 4]), x=array([1, 2, 3]), ids=array([2, 0, 2], "int64"), num_segments=3)
case(SUM, ORACLES["sum"], x=data(7), ids=IDS, num_segments=0)
case(SUM, ORACLES["sum"], x=data(2, 3, 4), ids=IDS[:6].reshape(2, 3), num_segments=3)
case(
    SUM,
    ORACLES["sum"],
    x=array([1, *[5e-8] * 600]),
    ids=np.zeros(601, "int8"),
    num_segments=1,
    tolerance=1e-6,
)
case(
    SUM,
    ORACLES["sum"],
    x=np.ones(300, ml_dtypes.bfloat16),
    ids=np.zeros(300, "int8"),
    num_segments=1,
)
case(
    "segment_sum(x, ids, 1)",
    known(array([44], "uint8")),
    x=array([200, 100], "uint8"),
    ids=array([0, 0], "int8"),
)
case(
    "segment_mean(x, ids, num_segments)",
    ORACLES["mean"],
    x=data(7, dtype="int8"),
    ids=IDS,
    num_segments=3,
    gives="float64",
)
case(
    "segment_max(x, ids, 2)",
    known(array([-128, 5], "int8")),
    x=array([5, -7], "int8"),
    ids=array([1, 1], "int8"),
)
case(
    "segment_min(x, ids, 2)",
    known([65504.0, -7]),
    x=array([5, -7], "float16"),
    ids=array([1, 1], "int8"),
    tolerance=0,
)
refusal("segment_sum(x, ids, 2)", "must start with", x=data(3), ids=IDS)
refusal("segment_max(x, x, 2)", "ids must be integers", x=data(3))
refusal("segment_mean(x, ids, -2)", "num_segments must be", x=data(7), ids=IDS)
