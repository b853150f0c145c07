"""Converters from ONNX's operators to `ops`. Every module in this folder is found and imported.

    @converter("Softmax", since=13)  # serves version 13 and later, until another's `since`
    def _softmax(node: Node) -> Tensor:
        return ops.softmax(node.input(0), node["axis"])

`Node`, in `tensorc.onnx.converters`, is all that a converter needs:

    node.input(k), optional(k), inputs   tensors; `k` is a position or ONNX's name for the input
    node["axis"], get("pads", default)   attributes, with the defaults of the node's version
    node.dtype("to"), choice("mode", {"nearest": ...})
    node.ints(k), number(k), array(k)    values needed at build time, from an input or an attribute
    node.sizes(k)                        the same for shapes, which may hold run-time sizes
    node.known(k)                        the array if it happens to be known, or None
    node.has(k), wants(output), version, operator, outputs
    node.context.expand()                the result by way of ONNX's function body

- Return a tensor, or a sequence with one for each output (None if it is not wanted). Return
  `Padded(tensor, count, axis)` for an output whose size depends on data. Raise `UnsupportedError`
  for what cannot be done, and `ModelError` for what ONNX forbids. The node's name is added.
- Ask for a value only if the declaration depends on it. If it comes from a graph input, the backend
  compiles once for each value, and `load` refuses the model.
- Never fold by hand. A small result that depends only on constants and sizes is folded through its
  own declaration, which should therefore be made of `te.compute` stages. A constant of one element
  is read as a literal.
- The numbers of inputs and outputs, the attributes' names and types, and that inputs of one type
  parameter have one dtype are checked beforehand.
- An operator with no converter is expanded, if ONNX gives it a function body.

ONNX's own node tests run by operator or by name, on the evaluator unless a target is given:

    python -m tests.onnx.node_tests Softmax LogSoftmax [--plain] [-k NAME] [--target c] [--trace]

`tests/onnx/support.py` compares single nodes of any opset with ONNX Runtime.
"""

from importlib import import_module
from pkgutil import iter_modules

for _module in iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
