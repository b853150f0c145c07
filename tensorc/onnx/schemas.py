"""ONNX's definitions of its operators: what a node must look like, and its function body."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto, OperatorSetIdProto, TypeProto
from onnx.defs import OpSchema, SchemaError, get_schema

from te.tensor import Tensor
from tensorc.onnx.converters import OLDEST
from tensorc.onnx.errors import MissingError, ModelError, UnsupportedError


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(entry.domain): entry.version for entry in imports}


@cache
def find_schema(operator: str, domain: str, opset: int) -> OpSchema:
    if not domain and opset > onnx.defs.onnx_opset_version():
        raise MissingError(f"opset {opset} is newer than the installed onnx package")
    try:
        schema = get_schema(operator, opset, domain)
    except SchemaError, TypeError:
        raise MissingError("the operator is not supported") from None
    if not domain and get_schema(operator, max(opset, OLDEST)).since_version > opset:
        raise MissingError(f"opset {opset} is too old; convert the model to {OLDEST} or later")
    return schema


@cache
def defaults_of(schema: OpSchema) -> dict[str, AttributeProto]:
    declared = schema.attributes.items()
    return {name: a.default_value for name, a in declared if a.default_value.type}


def check_node(schema: OpSchema, node: NodeProto, inputs: Sequence[Tensor | None]) -> None:
    """Refuse what a converter would otherwise ignore, or promote to another type."""
    for what, count, least, most in (
        ("inputs", len(inputs), schema.min_input, schema.max_input),
        ("outputs", len(node.output), schema.min_output, schema.max_output),
    ):
        if not least <= count <= most:
            bound = f"at least {least}" if count < least else f"at most {most}"
            raise ModelError(f"it has {count} {what}, but takes {bound}")
    declared = schema.attributes
    for attribute in node.attribute:
        if attribute.name not in declared:
            raise ModelError(f"version {schema.since_version} has no attribute {attribute.name!r}")
        kind: Any = declared[attribute.name].type
        if attribute.type != kind.value:
            raise ModelError(f"the attribute {attribute.name!r} must be of type {kind.name}")
    formals, first = schema.inputs, dict[str, Tensor]()
    for position, x in enumerate(inputs):
        formal = formals[min(position, len(formals) - 1)]
        if x is None and formal.option != OpSchema.FormalParameterOption.Optional:
            raise ModelError(f"the input {formal.name!r} is missing")
        if x is not None and formal.is_homogeneous:
            other = first.setdefault(formal.type_str, x)
            if other.dtype != x.dtype:
                raise ModelError(f"{other!r} and {x!r} must have the same type")


def has_body(schema: OpSchema) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)  # type: ignore[attr-defined]


def function_body(
    schema: OpSchema,
    node: NodeProto,
    inputs: Sequence[Tensor | None],
    opsets: Mapping[str, int],
) -> FunctionProto:
    """The body that ONNX gives for this node, in the nearest opset that it is written for."""
    versions: list[int] = schema.all_function_opset_versions  # type: ignore[attr-defined]
    older = [version for version in versions if version <= opsets[schema.domain]]
    version = max(older) if older else min(versions, default=0)
    if version in schema.function_opset_versions:  # type: ignore[attr-defined]
        body = schema.get_function_with_opset_version(version)  # type: ignore[attr-defined]
    else:
        types = [_type_of(x).SerializeToString() for x in inputs]
        body = schema.get_context_dependent_function_with_opset_version(  # type: ignore[attr-defined]
            version, node.SerializeToString(), types
        )
    if not body:
        raise UnsupportedError("ONNX gives no function body for these inputs and attributes")
    function: FunctionProto = FunctionProto.FromString(body)
    return function


def _type_of(x: Tensor | None) -> TypeProto:
    if x is None:
        return TypeProto()
    code = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
    return onnx.helper.make_tensor_type_proto(code, [extent.value for extent in x.dims])
