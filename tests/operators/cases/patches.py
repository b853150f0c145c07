from tests.operators.table import case, data, refusal, row
from tests.operators.windows import col2im, first, im2col, last, packed, unpacked, windows


def both(shape, kernel, dtype="float32", sizes="", **options):
    """A case of each operator with these options."""
    given = "".join(f", {key}={value!r}" for key, value in options.items())
    x = data(*shape, dtype=dtype)
    case(
        f"im2col(x, {kernel}{given})",
        lambda x: im2col(x, kernel, **options),
        x=x,
        sizes={"x": sizes},
    )
    case(
        f"col2im(columns, {shape[2:]}, {kernel}{given})",
        lambda columns: col2im(columns, shape[2:], kernel, **options),
        columns=data(*im2col(x, kernel, **options).shape, dtype=dtype),
        sizes={"columns": sizes and "n..."},
    )


both((2, 3, 7, 19), 3, padding=1)
both((2, 3, 7, 8), (3, 2), "float16", stride=2, padding="same", order="HWC")
both((1, 2, 23), 4, "int16", stride=3, dilation=2, padding=[(3, 1)])
both((1, 2, 13), 2, "bool", stride=4, dilation=2)
both((1, 2, 4, 5, 6), 2, "float64", stride=(1, 2, 3))
both((0, 2, 4, 4), 2)
both((2, 3, 6, 7), 3, stride=2, padding=1, sizes="nchw")
case(
    "col2im(im2col(x, 3, stride=2), x.shape[2:], 3, stride=2)",
    lambda x: col2im(im2col(x, 3, stride=2), x.shape[2:], 3, stride=2),
    x=data(2, 3, 8, 9),
    sizes={"x": "nchw"},
)
case(
    "col2im(columns, (4, 5), 2)", lambda columns: col2im(columns, (4, 5), 2), columns=data(2, 8, 12)
)
case(
    "im2col(x, 2, layout='NCHW_VECT_C')",
    lambda x: packed(im2col(unpacked(x), 2)),
    x=data(1, 2, 3, 5, 4),
)
refusal("im2col(x, 2, order='WHC')", "order must", x=data(1, 2, 3))
refusal("col2im(columns, (4, 5), 2)", r"has \(3, 4\) patches", columns=data(2, 8, 13))
refusal("col2im(columns, (4, 5), 2)", "4 cells a channel", columns=data(2, 7, 12))

row(
    "tensorflow",
    "tf.extract_image_patches",
    "im2col(images, ksizes[1:3], stride=strides[1:3], dilation=rates[1:3], padding=padding, "
    "layout='NHWC')",
    lambda images: last(
        im2col(first(images), (3, 2), "HWC", stride=(2, 1), dilation=(1, 2), padding="same")
    ),
    images=data(2, 7, 6, 3, dtype="uint8"),
    ksizes=(1, 3, 2, 1),
    strides=(1, 2, 1, 1),
    rates=(1, 1, 2, 1),
    padding="SAME",
)
row(
    "csinn",
    "csinn_im2col",
    "flatten(transpose(im2col(input, kernel, stride=stride, padding=pad), (1, 0, 2, 3)))",
    lambda input: im2col(input, (3, 2), stride=2, padding=1).swapaxes(0, 1).reshape(18, -1),
    input=data(2, 3, 7, 6),
    kernel=(3, 2),
    stride=2,
    pad=1,
    note="channels last is `flatten(im2col(..., layout='NHWC', order='CHW'), 3)`",
)
row(
    "csinn",
    "csinn_col2im",
    "col2im(input, size, kernel_size, stride=stride, padding=pad, layout='NHWC')",
    lambda input: last(col2im(first(input), (7, 6), (3, 2), "HWC", stride=2, padding=1)),
    input=data(2, *windows((7, 6), (3, 2), 2, 1)[0], 18),
    size=(7, 6),
    kernel_size=(3, 2),
    stride=2,
    pad=1,
    note="`size` is the height and width of the result",
)
