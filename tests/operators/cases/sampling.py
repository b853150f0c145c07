import numpy as np
from scipy import special, stats

from tensorc import BoundsError
from tests.operators.table import INF, NAN, array, case, data, failure, known, refusal, row


def words(seed, count):
    """Threefry-2x32-20 of the counters from 0, a round at a time."""
    keys = [seed % 2**32, seed % 2**64 >> 32]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    a, b = np.arange(count, dtype="uint32") + keys[0], np.full(count, keys[1], "uint32")
    for n in range(20):
        turn = (13, 15, 26, 6, 17, 29, 16, 24)[n % 8]
        a = a + b
        b = (b << turn | b >> 32 - turn) ^ a
        if n % 4 == 3:
            s = n // 4 + 1
            a, b = a + keys[s % 3], b + keys[(s + 1) % 3] + s
    return a, b


def units(seed, *shape):
    return ((words(int(seed), np.prod(shape, dtype=int))[0] >> 8) / 2**24).reshape(shape)


def follows(distribution, dtype="float32"):
    def verify(y):
        assert y.dtype.name == dtype
        y = y.astype("float64").ravel()
        assert stats.kstest(y, distribution.cdf).pvalue > 1e-3
        assert abs(np.corrcoef(y[1:], y[:-1])[0, 1]) < 4 / np.sqrt(y.size)

    return verify


def takes(*values):
    def verify(y):
        assert sorted(set(y.ravel().tolist())) == list(values)

    return verify


# The published answer for a key and a counter of zeros.
case("random_uniform((), 0, 2**64, seed=0, dtype='uint64')", known(np.uint64(0x6B20015999BA4EFE)))
UNIFORM = "random_uniform((3, 37), seed=seed)"
for seed in (-5, 2**63 + 12345, array([-5], "int32"), array(2**40 + 1, "int64")):
    case(UNIFORM, lambda seed: units(np.ravel(seed)[0], 3, 37), seed=seed, tolerance=0)
case(
    "random_uniform(x.shape, seed=1)",
    lambda: units(1, 5, 7),
    x=data(5, 7),
    sizes={"x": "nm"},
    tolerance=0,
)
case("random_uniform((0, 3), seed=1)", known(np.zeros((0, 3))))
case(
    "random_uniform(5000, -2, 3, seed=2, dtype='float64')",
    verify=follows(stats.uniform(-2, 5), "float64"),
)
case("random_uniform(5000, -3e38, 3e38, seed=3)", verify=follows(stats.uniform(-3e38, 6e38)))
case("random_uniform(99, 2046.5, 2052, seed=4, dtype='float16')", verify=takes(2047, 2048, 2050))
case("random_uniform(99, 255, 258, seed=4, dtype='bfloat16')", verify=takes(255, 256))
case("random_uniform(99, -2, 2, seed=5, dtype='int8')", verify=takes(-2, -1, 0, 1))
refusal("random_uniform(3, 1, 1, seed=0)", "no float32 value lies")
refusal("random_uniform(3, 0, 300, seed=0, dtype='uint8')", "not a range of uint8")
refusal("random_uniform(3, seed=0.5)", "a seed is a 64-bit integer")
refusal("random_uniform(3, seed=s)", "one number", s=data(2, dtype="int32"))

for dtype in ("float32", "float64", "float16"):
    case(
        f"random_normal((100, 200), 1, 3, seed=6, dtype={dtype!r})",
        verify=follows(stats.norm(1, 3), dtype),
    )
case("random_normal((), 2, 0, seed=s)", known(2.0), s=array(7, "uint8"))
refusal("random_normal(3, 0, -1, seed=0)", "negative")
refusal("random_normal(3, seed=0, dtype='int32')", "gives floats")

case(
    "bernoulli(p, seed=7)",
    lambda p: units(7, 5, 9) < p,
    p=data(5, 9, low=0, high=1),
    sizes={"p": "n."},
)
case("bernoulli(p, seed=7, dtype='float16')", known([0.0, 1, 0]), p=array([0, 1, NAN], "float16"))


def dropped(x, rate):
    kept = units(8, *x.shape) >= rate
    return np.where(kept, x / (1 - rate), 0), kept


row(
    "nnvm",
    "nnvm.symbol.dropout",
    "dropout(data, rate)",
    lambda data: data,
    data=data(3, 5),
    rate=0.3,
    note="`training=True` needs a `seed`",
)
DROPOUT = "dropout(x, rate, training=True, seed=8, return_mask=True)"
case(DROPOUT, dropped, x=data(7, 19), rate=0.25, sizes={"x": "nm"})
case(DROPOUT, dropped, x=data(37, dtype="float16"), rate=array(0.75))
case(DROPOUT, dropped, x=array([INF, NAN] * 9), rate=0.5)
case(DROPOUT, dropped, x=data(), rate=0)
case("dropout(x, return_mask=True)", lambda x: (x, np.ones(3, bool)), x=data(3))
refusal("dropout(x, 1)", "less than 1", x=data(3))
refusal("dropout(x, training=True)", "needs a seed", x=data(3))
failure(DROPOUT, BoundsError, "less than 1", x=data(3), rate=array(1))


def drawn_from(logits, dtype="int64"):
    def verify(y):
        assert (y.dtype, y.shape[:-1]) == (dtype, logits.shape[:-1])
        for own, drawn in zip(np.atleast_2d(logits), np.atleast_2d(y), strict=True):
            counts, possible = np.bincount(drawn, minlength=len(own)), np.isfinite(own)
            expected = special.softmax(own[possible].astype("float64")) * len(drawn)
            assert not counts[~possible].any()
            assert stats.chisquare(counts[possible], expected).pvalue > 1e-3

    return verify


LOGITS = array([[-INF, 1000, 1001, NAN, 999.5], [0, INF, 0, -1, -INF]])
row(
    "tensorflow",
    "tf.multinomial",
    "multinomial(logits, num_samples, seed=seed, dtype=output_dtype)",
    logits=LOGITS,
    num_samples=300,
    seed=9,
    output_dtype="int32",
    verify=drawn_from(LOGITS, "int32"),
    note="seed 0 is a seed like any other; pass a tensor to vary it between calls",
)
case(
    "multinomial(x, 300, seed=s)",
    x=LOGITS[1].astype("float16"),
    s=array(1, "int64"),
    sizes={"x": "n"},
    verify=drawn_from(LOGITS[1]),
)
case("multinomial(x, 2, seed=0)", known([[[0, 0]]]), x=data(1, 1, 1))
case("multinomial(x, 0, seed=0)", known(np.zeros((2, 0), "int64")), x=LOGITS)
failure("multinomial(x, 2, seed=0)", BoundsError, "no finite logit", x=array([[-INF, NAN]]))
refusal("multinomial(x, 2, seed=0)", "no classes", x=data(2, 0))

FILL = "fill(shape, method, p0, p1, seed=seed, dtype=dtype)"
options = {"p0": 2, "p1": 5, "seed": 10, "dtype": "float32"}
note = "`method` is `'eye'`, `'random_normal'` or `'random_uniform'`; the seed is an integer"
row(
    "odla",
    "odla_Fill",
    FILL,
    lambda: 2 + 3 * units(10, 3, 5),
    shape=(3, 5),
    method="random_uniform",
    **options,
    note=note,
)
case(FILL, shape=(50, 99), method="random_normal", **options, verify=follows(stats.norm(2, 5)))
case("fill((2, 3, 4), 'eye', dtype='int8')", lambda: np.stack([np.eye(3, 4, dtype="int8")] * 2))
refusal("fill(3, 'eye')", "two axes")
refusal("fill(3, 'ones')", "must be one of")
refusal("fill(3, 'random_normal')", "needs a seed")
