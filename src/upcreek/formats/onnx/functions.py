"""Expanding functions with the onnx package: a model's own, and the operators that ONNX defines in simpler ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from onnx import ModelProto, NodeProto, defs, helper, inliner

from upcreek.errors import ModelError
from upcreek.formats.onnx.model import Declared
from upcreek.limits import GRAPH_BYTES, NESTING


def inline_local(model: ModelProto) -> ModelProto:
    """A few functions that each call the next twice would fill the memory, so the result is measured first."""
    if not model.functions:
        return model
    functions = {(item.domain, item.name, item.overload): item for item in model.functions}

    def calls(nodes: Iterable[NodeProto]) -> list[Any]:
        return [key for node in _walk(nodes) if (key := (node.domain, node.op_type, node.overload)) in functions]

    callees = {key: calls(function.node) for key, function in functions.items()}
    sizes: dict[Any, int] = {}
    depths: dict[Any, int] = {}
    try:
        for key in TopologicalSorter(callees).static_order():
            depths[key] = 1 + max((depths[callee] for callee in callees[key]), default=0)
            NESTING.check(depths[key])
            sizes[key] = functions[key].ByteSize() + sum(sizes[callee] for callee in callees[key])
    except CycleError:
        raise ModelError("one of its functions calls itself") from None
    GRAPH_BYTES.check(sum(sizes[key] for key in calls(model.graph.node)))
    return _checked(inliner.inline_local_functions, model)


def body_opset(schema: defs.OpSchema) -> int | None:
    """An opset in which this very operator is a function. It may be later than the model's."""
    versions = {*schema.function_opset_versions, *schema.context_dependent_function_opset_versions}  # type: ignore[attr-defined]
    opsets = (max(version, schema.since_version) for version in versions)
    fitting = (n for n in opsets if defs.get_schema(schema.name, n).since_version == schema.since_version)
    return max(fitting, default=None)


def expand(node: NodeProto, opset: int, types: Sequence[Declared | None]) -> ModelProto:
    """A model of the node's body. Its inputs and outputs are those of the node that are not left out."""
    call = NodeProto(op_type=node.op_type, attribute=node.attribute)
    call.input.extend(f"input{position}" if item else "" for position, item in enumerate(types))
    call.output.extend(f"output{position}" if name else "" for position, name in enumerate(node.output))
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(item.dtype), item.shape)
        for name, item in zip(call.input, types)
        if item and item.dtype is not None
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in call.output if name]
    graph = helper.make_graph([call], "call", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    return _checked(inliner.inline_selected_functions, model, [("", node.op_type)], inline_schema_functions=True)


def _checked(inline: Any, *arguments: Any, **options: Any) -> ModelProto:
    try:
        return inline(*arguments, **options)
    except Exception as error:  # those of its C++ code have no common base
        raise ModelError(f"a function cannot be expanded: {' '.join(str(error).split())}") from error


def _walk(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    for node in nodes:
        yield node
        for attribute in node.attribute:
            for graph in (attribute.g, *attribute.graphs):
                yield from _walk(graph.node)
