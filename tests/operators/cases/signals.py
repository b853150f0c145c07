import numpy as np

from tests.operators.table import array, case, data, known, refusal


def joined(x):
    return x[..., 0] + 1j * x[..., 1:].sum(-1)


def parts(z):
    return np.stack([z.real, z.imag], -1)


def of_complex(transform):
    return lambda x, n, axis: parts(transform(joined(x), n, axis))


# One pass, several, a prime radix, and a prime that needs a convolution.
for length in (1, 12, 360, 2 * 37, 131):
    case("fft(x, n, axis)", of_complex(np.fft.fft), x=data(3, length, 2), n=None, axis=-1)
for n, axis, last in ((40, 0, 2), (4, 1, 1), (262, -3, 1)):
    case("fft(x, n, axis)", of_complex(np.fft.fft), x=data(6, 5, 2, last), n=n, axis=axis)
    case("ifft(x, n, axis)", of_complex(np.fft.ifft), x=data(6, 5, 2, last), n=n, axis=axis)
for x in (data(0, 8, 2), data(64, 2, dtype="float64"), data(2, 48, 2, dtype="float16")):
    case("ifft(x, n, axis)", of_complex(np.fft.ifft), x=x, n=None, axis=-1)
case("fft(x, n, axis)", of_complex(np.fft.fft), x=data(3, 20, 2), n=32, axis=1, sizes={"x": "bt."})
refusal("fft(x)", "last axis of 2", x=data(4, 3))
refusal("fft(x)", "fixed and positive", x=data(4, 2), sizes={"x": "n."})
refusal("ifft(x, 0)", "fixed and positive", x=data(4, 2))

for n, axis in ((None, -1), (9, 1), (20, 0)):
    case(
        "rfft(x, n, axis)",
        lambda x, n, axis: parts(np.fft.rfft(x, n, axis)),
        x=data(5, 34),
        n=n,
        axis=axis,
    )
    case(
        "irfft(x, n, axis)",
        lambda x, n, axis: np.fft.irfft(joined(x), n, axis),
        x=data(5, 18, 2),
        n=n,
        axis=axis,
    )
refusal("rfft(x)", "needs floats", x=data(4, dtype="int32"))


def stft(x, length, step, window, onesided):
    starts = range(0, x.shape[-2] - length + 1, step)
    frames = np.stack([joined(x)[..., start : start + length] for start in starts], -2)
    spectra = np.fft.fft(frames * (1 if window is None else window))
    return parts(spectra[..., : length // 2 + 1] if onesided else spectra)


STFT = "stft(x, length, step, window, onesided=onesided)"
case(STFT, stft, x=data(2, 100, 1), length=20, step=7, window=data(20), onesided=True)
case(STFT, stft, x=data(31, 2), length=7, step=8, window=None, onesided=False)
case(STFT, stft, x=data(2, 50, 1), length=8, step=3, window=None, onesided=True, sizes={"x": "bt."})
case("stft(x, 8, 2)", lambda: np.zeros((0, 5, 2)), x=data(3, 1))
refusal("stft(x, 8, 2, window)", r"must have shape \(8,\)", x=data(30, 1), window=data(7))
refusal("stft(x, 8, 0)", "positive integers", x=data(30, 1))

for x in (data(1, 1), data(5, 3, 3), data(2, 2, 19, 19), data(0, 4, 4), data(2, 0, 0)):
    case("det(x)", lambda x: np.linalg.det(x), x=x)
for dtype in ("float64", "float16"):
    case("det(x)", lambda x: np.linalg.det(x), x=data(3, 6, 6, dtype=dtype), sizes={"x": "bnn"})
case(
    "det(x)",
    known([-1.0, 0.0, 0.0, np.nan]),
    x=array([[[0, 1], [1, 0]], [[0, 1], [0, 2]], [[1, 2], [2, 4]], [[0, 1], [np.nan, 1]]]),
)
refusal("det(x)", "square", x=data(3, 4))


def linear_attention(q, k, v, state, decay, beta):
    heads = v.shape[2]
    outputs = max(heads, q.shape[2])
    k, q = np.repeat(k, heads // k.shape[2], 2), np.repeat(q, outputs // q.shape[2], 2)
    state = np.zeros((len(v), heads, k.shape[3], v.shape[3])) if state is None else state
    states = np.zeros((*v.shape[:3], *state.shape[2:]))
    for t in range(v.shape[1]):
        state = state if decay is None else state * np.exp(decay[:, t, :, :, None])
        u = v[:, t]
        if beta is not None:
            u = beta[:, t, :, None] * (u - np.einsum("bhij,bhi->bhj", state, k[:, t]))
        states[:, t] = state = state + k[:, t, :, :, None] * u[:, :, None, :]
    out = np.einsum("bthij,bthi->bthj", np.repeat(states, outputs // heads, 2), q)
    return out / np.sqrt(k.shape[3]), state, states


ATTENTION = "linear_attention(q, k, v, state, decay=decay, beta=beta, all_states=True)"
for time, asking, keyed, heads, decay, beta, has_state in (
    (5, 2, 2, 2, None, None, False),
    (4, 4, 2, 2, 1, None, True),
    (3, 1, 1, 3, 3, 3, True),
    (3, 2, 1, 2, None, 1, False),
    (0, 2, 2, 2, 3, 2, True),
):
    case(
        ATTENTION,
        linear_attention,
        q=data(2, time, asking, 3),
        k=data(2, time, keyed, 3),
        v=data(2, time, heads, 11),
        state=data(2, heads, 3, 11) if has_state else None,
        decay=decay and data(2, time, heads, decay, low=-1, high=0),
        beta=beta and data(2, time, beta, low=0, high=1),
    )
case(
    "linear_attention(q, q, q)",
    lambda q: linear_attention(q, q, q, None, None, None)[:2],
    q=data(2, 6, 2, 8, dtype="float16"),
    sizes={"q": "bt.."},
)
refusal("linear_attention(q, q, v)", "do not suit", q=data(1, 2, 2, 4), v=data(1, 2, 3, 4))
refusal("linear_attention(q, q, q, beta=q)", "beta must be", q=data(1, 2, 2, 4))
