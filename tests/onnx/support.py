"""Making small models, and comparing their results with ONNX Runtime's."""

import os

import numpy as np
import onnx
from onnx import helper, numpy_helper

import tensorc
from tensorc.onnx import backend

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


def info(name, array, shape=None):
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, code, array.shape if shape is None else shape)


def make_model(nodes, inputs, outputs, constants=None, *, opset=18, shapes=None, functions=()):
    """`inputs` and `constants` map names to arrays. `shapes` may name an input's dimensions."""
    graph = helper.make_graph(
        nodes,
        "test",
        [info(name, x, (shapes or {}).get(name)) for name, x in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in (constants or {}).items()],
    )
    domains = {node.domain for node in nodes} - {""}
    opsets = [helper.make_opsetid("", opset), *(helper.make_opsetid(d, 1) for d in domains)]
    return helper.make_model(graph, opset_imports=opsets, functions=functions, ir_version=10)


def node_model(operator, inputs, *, opset, outputs=1, constants=(), shapes=None, **attributes):
    """A model of one node, and the arrays to run it on.

    `inputs` are arrays, or None for those left out. Those at the positions `constants` become
    initializers. `shapes` maps a position to a shape with named dimensions, such as ("n", 3).
    """
    names = ["" if x is None else f"x{position}" for position, x in enumerate(inputs)]
    arrays = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    weights = {names[position]: arrays.pop(names[position]) for position in constants}
    results = [f"y{position}" for position in range(outputs)]
    node = helper.make_node(operator, names, results, **attributes)
    named = {names[position]: shape for position, shape in (shapes or {}).items()}
    return make_model([node], arrays, results, weights, opset=opset, shapes=named), arrays


def prepare(model, target="evaluator"):
    if target == "evaluator":
        return backend.evaluated(model)
    if isinstance(target, str) and "-" in target:
        target = tensorc.OpenCL(family=target.partition("-")[2])
    return backend.prepare(model, target=target)


def run_node(operator, inputs, *, target="evaluator", **options):
    """Our outputs for one node. The options are those of `node_model`."""
    model, arrays = node_model(operator, inputs, **options)
    return prepare(model, target).run(arrays)


def runtime_outputs(model: onnx.ModelProto, arrays):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, arrays)


def assert_close(outputs, expected, tolerance=1e-5):
    for ours, theirs in zip(outputs, expected, strict=True):
        if theirs.dtype.kind in "biu":
            np.testing.assert_array_equal(ours, theirs, strict=True)
        else:
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


def check_model(model, arrays, *, target="evaluator", tolerance=1e-5):
    """Assert that our outputs have ONNX Runtime's shapes, types and values."""
    assert_close(prepare(model, target).run(arrays), runtime_outputs(model, arrays), tolerance)


def check_node(operator, inputs, *, target="evaluator", tolerance=1e-5, **options):
    """`check_model` for one node, as in `check_node("Softmax", [x], opset=11, axis=1)`."""
    check_model(*node_model(operator, inputs, **options), target=target, tolerance=tolerance)
