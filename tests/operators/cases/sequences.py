import numpy as np

from tensorc import BoundsError, ShapeError
from tests.operators.table import NAN, array, case, data, failure, known, refusal, row


def ints(*values):
    return array(values, "int32")


def reversed_steps(x, lengths, axis=1, batch_axis=0):
    y = x.copy()
    for steps, length in zip(np.moveaxis(y, (batch_axis, axis), (0, 1)), lengths, strict=True):
        steps[:length] = steps[:length][::-1].copy()
    return y


def masked(x, lengths, mask_value=0, axis=0):
    y = x.copy()
    for steps, length in zip(np.moveaxis(y, axis, 1), lengths, strict=True):
        steps[max(length, 0) :] = mask_value
    return y


row(
    "tensorflow",
    "tf.reverse_sequence",
    "reverse_sequence(input, seq_lengths, axis=seq_axis, batch_axis=batch_axis)",
    lambda input, seq_lengths: reversed_steps(input, seq_lengths, 0, 2),
    input=data(5, 2, 4),
    seq_lengths=ints(5, 0, 1, 4),
    seq_axis=0,
    batch_axis=-1,
)
REVERSE = "reverse_sequence(x, lengths)"
case(REVERSE, reversed_steps, x=data(2, 7, 19, dtype="int8"), lengths=array([7, 4], "uint8"))
case(REVERSE, reversed_steps, x=data(2, 5), lengths=ints(2, 5), sizes={"x": "bt", "lengths": "b"})
case(REVERSE, reversed_steps, x=data(2, 0), lengths=ints(0, 0))
for length in (-1, 4):
    failure(REVERSE, BoundsError, "from 0 to 3", x=data(1, 3), lengths=ints(length))
refusal("reverse_sequence(x, n, axis=0)", "the same axis", x=data(1, 3), n=ints(1))
refusal(REVERSE, "each of 2 sequences", x=data(2, 3), lengths=ints(1))

MASK = "sequence_mask(x, lengths, mask_value, axis=axis)"
row(
    "csinn",
    "csinn_sequence_mask",
    MASK,
    masked,
    x=data(5, 3, 2),
    lengths=ints(2, 0, 5),
    mask_value=-1,
    axis=0,
)
case(
    MASK,
    known([[1.0, 0, 0], [4, 5, 0]]),
    x=array([[1, 2, 3], [4, 5, NAN]]),
    lengths=ints(1, 2),
    mask_value=0,
    axis=1,
)
case(
    MASK,
    masked,
    x=np.ones((2, 37), bool),
    lengths=ints(-1, 99),
    mask_value=False,
    axis=1,
    sizes={"x": "bt", "lengths": "b"},
)
case(
    "sequence_mask(x, n, axis=-1, batch_axis=1)",
    known([[[1.0, 0]]]),
    x=array([[[1, 2]]]),
    n=ints(1),
)
refusal("sequence_mask(x, n)", "must be integers", x=data(2, 3), n=data(3))


def memory(
    frame,
    l_filter,
    r_filter,
    frame_sequence,
    frame_counter,
    l_stride,
    r_stride,
    unavailable_frames,
    offset=None,
):
    h, counter = frame_sequence, frame_counter + 1
    if counter.item() > unavailable_frames:
        h = np.concatenate([h[1:], frame])
    centre = (len(l_filter) - 1) * l_stride
    ahead = centre + (l_stride if offset is None else offset)
    y = h[centre] + sum(tap * h[centre - i * l_stride] for i, tap in enumerate(l_filter))
    y = y + sum(tap * h[ahead + j * r_stride] for j, tap in enumerate(r_filter))
    return y[None], h, counter


def block(past, future, frames, count, width=11, dtype="float32"):
    shapes = {"frame": 1, "l_filter": past, "r_filter": future, "frame_sequence": frames}
    operands = {name: data(rows, width, dtype=dtype) for name, rows in shapes.items()}
    return operands | {
        "frame_counter": ints(count),
        "l_stride": 2,
        "r_stride": 3,
        "unavailable_frames": 2,
    }


FSMN = (
    "fsmn(frame, l_filter, r_filter, frame_sequence, frame_counter, past_stride=l_stride, "
    "future_stride=r_stride, unavailable_frames=unavailable_frames)"
)
STATEFUL = "the state is not changed in place, but returned after the output"
row("csinn", "csinn_fsmn", FSMN, memory, **block(3, 2, 10, 2), note=STATEFUL)
case(FSMN, memory, **block(3, 2, 10, 1), sizes={"frame_sequence": "n."})
case(FSMN, memory, **block(1, 0, 1, 5, dtype="float16"))
case(FSMN[:-1] + ", future_offset=offset)", memory, **block(2, 2, 9, 7), offset=3)
case(
    "fsmn(frame, a, b, history, counter)",
    known([[4233.0]], [[2.0], [3], [4]], np.int32(1)),
    frame=array([[4]]),
    a=array([[10], [100]]),
    b=array([[1000]]),
    history=array([[1], [2], [3]]),
    counter=array(0, "int32"),
)
refusal(FSMN, "must hold every tap", **block(3, 2, 9, 0))
refusal(
    FSMN, "future_stride must be an integer of at least 1", **block(3, 2, 10, 0) | {"r_stride": 0}
)
failure(
    FSMN, ShapeError, "must hold every tap", **block(3, 2, 9, 0), sizes={"frame_sequence": "n."}
)


def pushed(x, weight, bias, cache, prepend=False):
    new = x[0] @ weight.T + (0 if bias is None else bias)
    return np.vstack([new, cache])[: len(cache)] if prepend else np.vstack([cache, new])[len(new) :]


def by_heads(x, weight, bias, cache, heads, transposed=False, prepend=False):
    new = pushed(x, weight, bias, cache, prepend)
    split = np.stack(np.split(new, heads, 1))[None]
    return split.swapaxes(2, 3) if transposed else split, new


def by_channels(x, weight, bias, cache):
    new = pushed(x, weight[..., 0], bias, cache)
    return new.T[None], new


def stream(steps, *tail):
    return {
        "x": data(1, steps, 5),
        "weight": data(6, 5, *tail),
        "bias": data(6),
        "cache": data(7, 6),
    }


MATMUL = "cache_matmul(x, weight, bias, cache, heads=heads, transposed=transposed, prepend=prepend)"
note = f"{STATEFUL}; `prepend` is an option, and not guessed from the bias"
row(
    "csinn",
    "csinn_cache_matmul",
    MATMUL,
    by_heads,
    **stream(2),
    heads=3,
    transposed=False,
    prepend=False,
    note=note,
)
case(
    MATMUL,
    by_heads,
    **stream(3),
    heads=2,
    transposed=True,
    prepend=True,
    sizes={"x": ".t.", "cache": "n."},
)
for steps in (0, 7):
    case("cache_matmul(x, weight, bias, cache)", by_heads, **stream(steps), heads=1)
refusal("cache_matmul(x, weight, bias, cache)", "8 new rows do not fit", **stream(8))
refusal("cache_matmul(x, weight, bias, cache, heads=4)", "into 4 heads", **stream(1))
CONV = "cache_conv1d(x, weight, bias, cache)"
row("csinn", "csinn_cache_conv1d", CONV, by_channels, **stream(2, 1), note=STATEFUL)
case(CONV, by_channels, **stream(3, 1) | {"bias": None}, sizes={"x": ".t."})
refusal(CONV, r"\(outputs, inputs, 1\)", **stream(2, 3))
