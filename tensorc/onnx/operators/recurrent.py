"""Recurrent layers."""

from collections.abc import Callable
from typing import Any

import te
from te import ops
from te.ops.recurrent import Activation
from tensorc.onnx.converters import Node, Results, converter
from tensorc.onnx.errors import ModelError, UnsupportedError

# Each with the defaults of the alpha and the beta that it takes. None is a value with no default.
_ACTIVATIONS: dict[str, tuple[Callable[..., Any], tuple[float | None, ...]]] = {
    "relu": (ops.relu, ()),
    "tanh": (te.tanh, ()),
    "sigmoid": (te.sigmoid, ()),
    "softsign": (ops.softsign, ()),
    "softplus": (ops.softplus, ()),
    "leakyrelu": (ops.leaky_relu, (0.01,)),
    "thresholdedrelu": (ops.thresholded_relu, (1.0,)),
    "elu": (ops.elu, (1.0,)),
    "hardsigmoid": (ops.hard_sigmoid, (0.2, 0.5)),
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "scaledtanh": (lambda x, alpha, beta: alpha * te.tanh(beta * x), (None, None)),
}


@converter("RNN", since=7)
def _rnn(node: Node) -> Results:
    return _layer(ops.rnn, node)


@converter("GRU", since=7)
def _gru(node: Node) -> Results:
    return _layer(ops.gru, node, linear_before_reset=bool(node["linear_before_reset"]))


@converter("LSTM", since=7)
def _lstm(node: Node) -> Results:
    cell, peepholes = node.optional("initial_c"), node.optional("P")
    return _layer(
        ops.lstm, node, cell=cell, peepholes=peepholes, coupled=bool(node["input_forget"])
    )


def _layer(layer: Callable[..., Results], node: Node, **options: Any) -> Results:
    x, weight, recurrence = map(node.input, "XWR")
    if node.has("hidden_size") and recurrence.shape[-1:] != (node["hidden_size"],):
        raise ModelError(f"hidden_size is {node['hidden_size']}, but R is {recurrence!r}")
    if activations := _activations(node):
        # An RNN lists one for each direction by default, even if it has one direction.
        is_single = node.operator == "RNN" and node["direction"] != "bidirectional"
        options["activations"] = activations[:1] if is_single else activations
    return layer(
        x,
        weight,
        recurrence,
        node.optional("B"),
        hidden=node.optional("initial_h"),
        lengths=node.optional("sequence_lens"),
        direction=node["direction"],
        clip=node.get("clip"),
        batch_first=bool(node.get("layout")),
        **options,
    )


def _activations(node: Node) -> list[Activation]:
    """Each takes the next alpha and the next beta, if it has a use for them."""
    supplies = [iter(node.get(f"activation_{name}", ())) for name in ("alpha", "beta")]

    def activation(name: str) -> Activation:
        if name.lower() not in _ACTIVATIONS:
            raise UnsupportedError(f"the activation {name!r} is not supported")
        function, defaults = _ACTIVATIONS[name.lower()]
        values = [next(given, default) for given, default in zip(supplies, defaults, strict=False)]
        if None in values:
            raise ModelError(f"the activation {name!r} needs an alpha and a beta")
        return lambda x: function(x, *values)

    return list(map(activation, node.get("activations", ())))
