"""Fourier transforms, determinants and linear attention."""

import numpy as np

from benchmarks.operators.table import normal, timing, uniform


def _complex(x):
    return x.view(np.complex64)[..., 0]


def _parts(z):
    return z[..., None].view(np.float32)


_SIGNALS = {"small": (1, 64), "large": (256, 1024)}
timing(
    "fft(x)",
    lambda shape: {"x": normal(*shape, 2)},
    numpy=lambda x: _parts(np.fft.fft(_complex(x))),
    onnx=lambda g, x: g.node("DFT", x),
    **_SIGNALS,
)
timing(
    "ifft(x)",
    lambda shape: {"x": normal(*shape, 2)},
    numpy=lambda x: _parts(np.fft.ifft(_complex(x))),
    onnx=lambda g, x: g.node("DFT", x, inverse=1),
    **_SIGNALS,
)
timing(
    "rfft(x)",
    lambda shape: {"x": normal(*shape)},
    numpy=lambda x: _parts(np.fft.rfft(x)),
    onnx=lambda g, x: g.node("DFT", g.node("Unsqueeze", x, g.constant([-1])), onesided=1),
    **_SIGNALS,
)
timing(
    "irfft(x)",
    lambda shape: {"x": normal(shape[0], shape[1] // 2 + 1, 2)},
    numpy=lambda x: np.fft.irfft(_complex(x)),
    **_SIGNALS,
)
timing(
    "stft(x, 400, 160, window)",
    lambda n: {"x": normal(1, n, 1), "window": uniform(0, 1, 400)},
    small=800,
    large=160_000,
    numpy=lambda x, window: _parts(
        np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, 1)[:, ::160] * window)
    ),
    constants=["window"],
)
timing(
    "det(x)",
    lambda shape: {"x": normal(*shape, shape[1])},
    small=(1, 4),
    large=(1024, 16),
    numpy=lambda x: np.linalg.det(x),
    onnx=lambda g, x: g.node("Det", x),
    tolerance=1e-3,
)


def _linear_attention(q, k, v, decay, beta):
    state = np.zeros((len(q), q.shape[2], q.shape[3], v.shape[3]), np.float32)
    out = np.empty_like(v)
    for t in range(q.shape[1]):
        state *= np.exp(decay[:, t, :, :, None])
        update = beta[:, t, :, None, None] * (v[:, t, :, None] - k[:, t, :, None] @ state)
        state += k[:, t, :, :, None] * update
        out[:, t] = (q[:, t, :, None] @ state)[:, :, 0] * q.shape[3] ** -0.5
    return out, state


timing(
    "linear_attention(q, k, v, decay=decay, beta=beta)",
    lambda shape: {
        "q": normal(*shape),
        "k": normal(*shape) / 10,
        "v": normal(*shape),
        "decay": uniform(-0.1, 0, *shape[:3], 1),
        "beta": uniform(0, 1, *shape[:3]),
    },
    small=(1, 1, 2, 16),
    large=(1, 128, 8, 64),
    numpy=_linear_attention,
)
