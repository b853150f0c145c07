"""A matrix product scheduled by hand. docs/schedules.md walks through it."""

import numpy as np

import tensorc
from tensorc import te


def schedule_matmul(a: te.Tensor, b: te.Tensor, c: te.Tensor) -> tensorc.Schedule:
    s = tensorc.Schedule(c)
    (i, j), (k,) = s[c].axes, s[c].reduce_axes
    lanes = tensorc.machine().lanes(c.dtype)
    width = 2 * lanes if lanes == 8 else 4 * lanes  # with 32 registers, a tile can be twice as wide
    block, j = s[c].split(j, 64)
    tile_i, tile_j, row, column = s[c].tile(i, j, 6, width)
    s[c].reorder(block, tile_i, tile_j, k, row, column)
    s[c].unroll(row)
    s[c].vectorize(column)
    s[c].parallel(block)
    panels = s.cache_read(b, layout=[block, tile_j, k, column])
    s[panels].compute_at(s[c], block)
    _, panel, term, lane = s[panels].axes
    s[panels].reorder(term, panel)
    s[panels].vectorize(lane)
    return s


def main() -> None:
    a = te.placeholder((512, 512), name="a")
    b = te.placeholder((512, 512), name="b")
    k = te.reduce_axis(512, name="k")
    c = te.compute((512, 512), lambda i, j: te.sum(a[i, k] * b[k, j], axis=k), name="c")
    schedule = schedule_matmul(a, b, c)
    print(schedule)
    x, y = np.random.default_rng(0).standard_normal((2, 512, 512), np.float32)
    product = tensorc.build([a, b], c, schedule=schedule)(x, y)
    np.testing.assert_allclose(product, x @ y, atol=1e-3)


if __name__ == "__main__":
    main()
