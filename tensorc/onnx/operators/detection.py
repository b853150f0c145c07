"""Non-maximum suppression."""

import te
from te import ops
from te.expr import Expr
from te.functions import if_then_else
from te.tensor import Tensor
from tensorc.onnx.converters import Node, Padded, converter
from tensorc.onnx.errors import ModelError


@converter("NonMaxSuppression")
def _non_max_suppression(node: Node) -> Padded:
    boxes, scores = node.input("boxes"), node.input("scores")
    if boxes.ndim != 3 or scores.ndim != 3:
        raise ModelError(f"{boxes!r} and {scores!r} must each have 3 axes")
    has_limit = _scalar(node, "max_output_boxes_per_class") is not None
    limit = max(node.number("max_output_boxes_per_class"), 0) if has_limit else 0
    overlap = _scalar(node, "iou_threshold")
    indices, _ = ops.non_max_suppression(
        ops.expand_dims(boxes, 1),
        scores,
        te.minimum(scores.shape[2], min(limit, 2**31 - 1)),
        iou_threshold=0 if overlap is None else overlap,
        score_threshold=_scalar(node, "score_threshold"),
        box_format=node.choice("center_point_box", {0: "diagonal", 1: "center"}),
    )

    def field(image: Expr, label: Expr, rank: Expr, k: Expr) -> Expr:
        return if_then_else(k < 1, image, if_then_else(k < 2, label, indices[image, label, rank]))

    is_taken = ops.reshape(indices >= 0, -1)
    rows = ops.reshape(te.compute((*indices.shape, 3), field, "rows"), (*is_taken.shape, 3))
    return Padded(*ops.compress(is_taken, rows, axis=0))


def _scalar(node: Node, name: str) -> Tensor | None:
    """An input of one element. An empty one counts as left out."""
    x = node.optional(name)
    return None if x is None or any(dim.value == 0 for dim in x.dims) else ops.reshape(x, ())
