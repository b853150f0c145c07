"""Operators that exporters spell out in several nodes, and that are faster when declared whole.

The spelled forms fuse as they are, but they divide each element where the operators multiply.
"""

import math
from collections.abc import Mapping, Sequence

from te import ops
from te.dtypes import FLOAT32
from te.tensor import Tensor
from tensorc.onnx.converters import Node


class Idioms:
    def __init__(self, origins: Mapping[Tensor, Node]):
        self._origins = origins

    def find(self, node: Node) -> Tensor | None:
        """The result of the idiom that ends in this node, if one does."""
        if node.operator not in ("Div", "Mul") or node.input(0).dtype != FLOAT32:
            return None
        return self._layer_norm(*node.inputs) if node.operator == "Div" else self._gelu(node)

    def _layer_norm(self, centered: Tensor, deviation: Tensor) -> Tensor | None:
        """`(x - mean(x)) / sqrt(mean((x - mean(x)) ** 2) + epsilon)`, over the last axis."""
        match self._operands("Sub", centered), self._operands("Sqrt", deviation):
            case [x, mean], [total] if self._row_mean_of(mean) is x:
                variance, epsilon = self._with_number("Add", total)
                base, exponent = self._with_number("Pow", self._row_mean_of(variance))
                if base is centered and exponent == 2 and epsilon >= 0:
                    return ops.layer_norm(x, epsilon=epsilon)
        return None

    def _gelu(self, node: Node) -> Tensor | None:
        """`x * (1 + erf(x / sqrt(2))) * 0.5`, with the three factors in any order."""
        for product, other in (node.inputs, node.inputs[::-1]):
            factors = [*self._operands("Mul", product), other]
            rest = [factor for factor in factors if _number(node, factor) != 0.5]
            if len(factors) == 3 and len(rest) == 2:
                for x, gate in (rest, rest[::-1]):
                    erf, one = self._with_number("Add", gate)
                    scaled = next(iter(self._operands("Erf", erf)), None)
                    same, root = self._with_number("Div", scaled)
                    if same is x and one == 1 and math.isclose(root, 2**0.5, rel_tol=1e-7):
                        return ops.gelu(x)
        return None

    def _origin(self, operator: str, x: Tensor | None) -> Node | None:
        node = None if x is None else self._origins.get(x)
        return node if node and node.operator == operator else None

    def _operands(self, operator: str, x: Tensor | None) -> Sequence[Tensor]:
        node = self._origin(operator, x)
        return node.inputs if node else ()

    def _with_number(self, operator: str, x: Tensor | None) -> tuple[Tensor | None, float]:
        """The operands, if `x` is this operator of a tensor and then a number."""
        node = self._origin(operator, x)
        return (node.input(0), _number(node, node.input(1))) if node else (None, math.nan)

    def _row_mean_of(self, mean: Tensor | None) -> Tensor | None:
        node = self._origin("ReduceMean", mean)
        if node is None or not node["keepdims"]:
            return None
        x = node.input(0)
        return x if node.ints("axes", []) in ([-1], [x.ndim - 1]) else None


def _number(node: Node, x: Tensor) -> float:
    """The value of a constant scalar, or NaN, which equals nothing."""
    value = node.folder.array(x) if x.ndim == 0 else None
    return math.nan if value is None else float(value)
