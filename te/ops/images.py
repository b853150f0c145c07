"""Resizing, warping and colour."""

import te
from te.errors import DeclarationError
from te.expr import Expr
from te.functions import if_then_else
from te.ops.common import check_axis, check_float, widened
from te.ops.resizing import resize
from te.ops.warping import affine_grid, deform_conv, grid_sample
from te.tensor import Tensor

__all__ = ["affine_grid", "deform_conv", "grid_sample", "resize", "yuv_to_rgb"]


def yuv_to_rgb(x: Tensor, *, axis: int = -1) -> Tensor:
    """(R, G, B) from the (Y, U, V) along `axis`, by the analogue matrix of BT.601.

    U and V are centred on 0. Nothing is scaled or clamped.
    """
    check_float("yuv_to_rgb", x)
    axis = check_axis("yuv_to_rgb", axis, x.ndim)
    if x.dims[axis].value != 3:
        raise DeclarationError(f"yuv_to_rgb: axis {axis} of {x!r} must have 3 channels")

    def colour(*at: Expr) -> Expr:
        y, u, v = (widened(x[*at[:axis], channel, *at[axis + 1 :]]) for channel in range(3))
        red = y + 1.13988303 * v
        green = y - 0.394642334 * u - 0.58062185 * v
        blue = y + 2.03206185 * u
        value = if_then_else(at[axis] < 1, red, if_then_else(at[axis] < 2, green, blue))
        rounded: Expr = value.astype(x.dtype)
        return rounded

    rgb: Tensor = te.compute(x.shape, colour, "yuv_to_rgb")
    return rgb
