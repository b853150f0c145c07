"""Softmax and normalisation. Statistics are at least float32, whatever `stash_type` says."""

from te import ops
from te.ops.common import check_axis
from te.tensor import Tensor
from tensorc.onnx.converters import Node, converter
from tensorc.onnx.operators.elementwise import as_type, in_wide_floats, widened


def _axes_from(node: Node) -> range:
    """The axis that the node names, and those after it."""
    rank = node.input(0).ndim
    return range(check_axis(node.operator, node["axis"], rank), rank)


@converter("Softmax", "LogSoftmax", "Hardmax")
def _softmax(node: Node) -> Tensor:
    operators = {"Softmax": ops.softmax, "LogSoftmax": ops.log_softmax, "Hardmax": ops.hardmax}
    axes = node["axis"] if node.version >= 13 else _axes_from(node)
    return operators[node.operator](node.input(0), axes)


@converter("LayerNormalization")
def _layer_normalization(node: Node) -> list[Tensor]:
    x, epsilon = node.input(0), node["epsilon"]
    y = ops.layer_norm(x, node.input(1), node.optional(2), axis=node["axis"], epsilon=epsilon)
    if not (node.wants(1) or node.wants(2)):
        return [y]
    mean, variance = (f(widened(x), _axes_from(node), keepdims=True) for f in (ops.mean, ops.var))
    stash = node.dtype("stash_type")
    return [y, mean.astype(stash), ops.rsqrt(variance + epsilon).astype(stash)]


@converter("RMSNormalization")
def _rms_normalization(node: Node) -> Tensor:
    x, scale = node.inputs
    y = ops.rms_norm(widened(x), scale, axis=node["axis"], epsilon=node["epsilon"])
    return as_type(y, scale)


@converter("InstanceNormalization")
def _instance_normalization(node: Node) -> Tensor:
    return ops.instance_norm(*node.inputs, epsilon=node["epsilon"])


@converter("GroupNormalization", since=21)  # the version before has a scale for each group
def _group_normalization(node: Node) -> Tensor:
    return ops.group_norm(*node.inputs, groups=node["num_groups"], epsilon=node["epsilon"])


@converter("BatchNormalization")
def _batch_normalization(node: Node) -> list[Tensor]:
    x, *vectors = node.inputs
    shape, statistics_shape = x.shape, vectors[2].shape
    if x.ndim == 1 or not node.get("spatial", 1):  # each element of a sample is a channel
        x, vectors = ops.flatten(x), [ops.reshape(vector, -1) for vector in vectors]
    gamma, beta, mean, variance = vectors
    # Before there was an attribute for it, asking for statistics meant training.
    if node.get("training_mode", any(map(node.wants, range(1, 5)))):
        y, new_mean, new_variance = ops.batch_norm_training(x, gamma, beta, epsilon=node["epsilon"])
        kept = node["momentum"]
        statistics = [
            widened(old) * kept + new * (1 - kept)
            for old, new in ((mean, new_mean), (variance, new_variance))
        ] + [new_mean]
    else:
        y, statistics = ops.batch_norm(x, gamma, beta, mean, variance, epsilon=node["epsilon"]), []
    y = y if y.shape == shape else ops.reshape(y, shape)
    return [y, *(ops.reshape(as_type(s, mean), statistics_shape) for s in statistics)]


@converter("MeanVarianceNormalization")
def _mean_variance_normalization(node: Node) -> Tensor:
    axes = node.ints("axes") or None

    def standardized(x: Tensor) -> Tensor:
        spread = ops.std(x, axes, keepdims=True) + node.get("epsilon", 1e-9)
        return ops.divide(x - ops.mean(x, axes, keepdims=True), spread)

    return in_wide_floats(standardized, node.input(0))


@converter("LpNormalization")
def _lp_normalization(node: Node) -> Tensor:
    return ops.lp_normalize(node.input(0), node["axis"], ord=node["p"])


@converter("LRN")
def _lrn(node: Node) -> Tensor:
    options = {name: node[name] for name in ("alpha", "beta", "bias")}
    return ops.lrn(node.input(0), node["size"], **options)
