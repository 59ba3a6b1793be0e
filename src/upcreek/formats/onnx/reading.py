"""Reads an ONNX file, and checks each node against its operator's schema."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, cast

from google.protobuf.message import DecodeError
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, defs, helper

from upcreek.errors import ModelError, UnsupportedError
from upcreek.formats.byte_reader import blame, open_reader
from upcreek.formats.onnx import functions
from upcreek.formats.onnx.external import external_file
from upcreek.formats.onnx.model import Declared, Graph, Node, OnnxModel
from upcreek.formats.onnx.tensors import dtype_of, read_tensor, text
from upcreek.formats.original import Original
from upcreek.formats.signatures import refuse_impostor
from upcreek.limits import GRAPH_BYTES, MAX_RANK, NESTING

_OLDEST_OPSET = 7
_OWN_DOMAINS = ("", "ai.onnx")
_LARGEST_MESSAGE = (2 << 30) - 1
_NO_VERSION = (1 << 63) - 1
"""What ONNX Runtime reports for a model that gives no version of its own."""


def read_model(path: Path) -> OnnxModel:
    def external(location: str) -> bytes:
        with open_reader(external_file(path, location)) as reader:
            return reader.take(reader.size)

    return _read(path, path, external)


def read_model_from_bytes(content: bytes, files: Mapping[str, bytes], label: Path) -> OnnxModel:
    """`files` holds any external data, by location."""

    def external(location: str) -> bytes:
        if location not in files:
            raise ModelError(f"it keeps weights in {location!r}, so give its path instead of its bytes")
        return files[location]

    return _read(content, label, external)


def _read(file: Path | bytes, path: Path, external: Callable[[str], bytes]) -> OnnxModel:
    with open_reader(file, path) as stream:
        refuse_impostor(stream.head)
        if stream.size > _LARGEST_MESSAGE:
            raise ModelError("it is larger than the 2 GiB that an ONNX file can hold")
        content = stream.take(stream.size)
        try:
            proto = ModelProto.FromString(content)
        except (DecodeError, UnicodeError) as error:
            raise ModelError("it is truncated or damaged; download or export the model again") from error
        if not proto.graph.output:
            raise ModelError("its graph has no outputs: it is truncated, or not an ONNX model")
        GRAPH_BYTES.check(len(content) - sum(tensor.ByteSize() for tensor in _large_tensors(proto.graph)))
        reader = _Reader(_opset(proto), external)
        graph = reader.graph(functions.inline_local(proto).graph)
        # An input that has an initializer is a weight, which older files had to list in both places.
        graph.inputs = [item for item in graph.inputs if item.name not in graph.weights]
        _check_inputs_and_outputs(proto.graph, graph)
    header = {
        "producer_name": text(proto.producer_name),
        "graph_name": text(proto.graph.name),
        "graph_description": text(proto.graph.doc_string),
        "domain": text(proto.domain),
        "description": text(proto.doc_string),
        "version": proto.model_version if proto.HasField("model_version") else _NO_VERSION,
    }
    metadata = {text(entry.key): text(entry.value) for entry in proto.metadata_props}
    original = Original([content], {location: [data] for location, data in reader.files.items()} or [])
    return OnnxModel(path, graph, reader.opset, metadata, header, original)


def _large_tensors(graph: GraphProto) -> Iterator[TensorProto]:
    """The weights, which some exporters store in Constant nodes."""
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.type == AttributeProto.TENSOR:
            yield attribute.t
        elif attribute.type == AttributeProto.GRAPH:
            yield from _large_tensors(attribute.g)


def _opset(model: ModelProto) -> int:
    if not model.opset_import:
        raise ModelError("it names no opset: it is truncated or damaged")
    known = defs.onnx_opset_version()
    opset = next((entry.version for entry in model.opset_import if entry.domain in _OWN_DOMAINS), known)
    if opset < _OLDEST_OPSET:
        raise UnsupportedError(
            f"its opset is {opset}; convert it to {_OLDEST_OPSET} or later with onnx.version_converter"
        )
    if opset > known:
        raise UnsupportedError(f"its opset is {opset}, and the onnx package knows up to {known}: upgrade that")
    return opset


def _check_inputs_and_outputs(proto: GraphProto, graph: Graph) -> None:
    for item in (*proto.input, *proto.output):
        if item.type.WhichOneof("value") not in (None, "tensor_type"):
            raise UnsupportedError(f"the input or output {text(item.name)!r} is not a tensor")
    if len({item.name for item in graph.inputs}) < len(graph.inputs):
        raise ModelError("two of its inputs have one name")


class _Reader:
    def __init__(self, opset: int, external: Callable[[str], bytes]) -> None:
        self.opset, self._external = opset, external
        self.files: dict[str, bytes] = {}

    def graph(self, proto: GraphProto, depth: int = 0) -> Graph:
        NESTING.check(depth)
        if proto.sparse_initializer:
            raise UnsupportedError("it has sparse weights")
        weights = {text(tensor.name): read_tensor(tensor, self._file) for tensor in proto.initializer}
        nodes = _in_order([self._node(node, depth) for node in proto.node])
        return Graph([*map(_declared, proto.input)], [*map(_declared, proto.output)], weights, nodes)

    def _file(self, location: str) -> bytes:
        if location not in self.files:
            self.files[location] = self._external(location)
        return self.files[location]

    def _node(self, proto: NodeProto, depth: int) -> Node:
        node = Node(text(proto.op_type), [*map(text, proto.input)], [*map(text, proto.output)], text(proto.name))
        if proto.domain not in _OWN_DOMAINS:
            node.type = f"{text(proto.domain)}.{node.type}"
        elif found := _schema(node.type, self.opset):
            schema, defaults, body_opset = found
            with blame(f"{node.type} ({''.join(node.outputs[:1])})"):
                _check_node(proto, schema)
                given = {text(item.name): self._attribute(item, depth) for item in proto.attribute}
            node.version, node.attributes = schema.since_version, defaults | given
            node.changed = [name for name, value in given.items() if name not in defaults or value != defaults[name]]
            node.expand = None if body_opset is None else partial(self._expand, proto, body_opset)
        return node

    def _attribute(self, proto: AttributeProto, depth: int) -> Any:
        if proto.type == AttributeProto.GRAPH:
            return self.graph(proto.g, depth + 1)
        return read_tensor(proto.t, self._file) if proto.type == AttributeProto.TENSOR else _plain(proto)

    def _expand(self, node: NodeProto, opset: int, types: Sequence[Declared | None]) -> Graph:
        body = functions.expand(node, opset, types).graph
        if any(inner.op_type == node.op_type for inner in body.node):
            raise UnsupportedError("ONNX gives no definition of it for these types and attributes")
        return _Reader(opset, self._file).graph(body)


@cache
def _schema(name: str, opset: int) -> tuple[defs.OpSchema, dict[str, Any], int | None] | None:
    """With the defaults of its attributes, and the opset of its body if it is a function."""
    try:
        schema = defs.get_schema(name, opset)
    except defs.SchemaError:
        return None
    defaults = {key: _plain(item.default_value) for key, item in schema.attributes.items() if item.default_value.type}
    return schema, defaults, functions.body_opset(schema)


def _check_node(node: NodeProto, schema: defs.OpSchema) -> None:
    if not (schema.min_input <= len(node.input) <= schema.max_input and 0 < len(node.output) <= schema.max_output):
        raise ModelError(f"it cannot have {len(node.input)} inputs and {len(node.output)} outputs")
    for name, formal in zip(node.input, schema.inputs):
        if not name and formal.option == defs.OpSchema.FormalParameterOption.Single:
            raise ModelError(f"its input {formal.name} is missing")
    allowed, given = schema.attributes, {text(item.name): item for item in node.attribute}
    for name, item in given.items():
        if name not in allowed or item.type != cast(Enum, allowed[name].type).value or item.ref_attr_name:
            raise ModelError(f"it has no attribute {name!r} of this type")
    if missing := [name for name, item in allowed.items() if item.required and name not in given]:
        raise ModelError(f"its attribute {missing[0]!r} is missing")


def _plain(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if attribute.type == AttributeProto.STRINGS:
        return list(map(text, value))
    return text(value) if attribute.type == AttributeProto.STRING else value


def _declared(proto: ValueInfoProto) -> Declared:
    name, tensor = text(proto.name), proto.type.tensor_type
    if len(tensor.shape.dim) > MAX_RANK:
        raise UnsupportedError(f"{name!r} has more than {MAX_RANK} axes")
    # Exporters also write -1 for a size that is not fixed.
    sizes = (
        size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else text(size.dim_param) or None
        for size in tensor.shape.dim
    )
    with blame(repr(name)):
        dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    return Declared(name, dtype, tuple(sizes) if tensor.HasField("shape") else None)


def _in_order(nodes: list[Node]) -> list[Node]:
    """ONNX asks for sorted nodes, but tools that edit models append theirs, and ONNX Runtime takes those files."""
    places = {name: place for place, node in enumerate(nodes) for name in node.outputs if name}
    before = {place: [places[name] for name in _reads(node) if name in places] for place, node in enumerate(nodes)}
    if all(earlier < place for place, needed in before.items() for earlier in needed):
        return nodes
    try:
        return [nodes[place] for place in TopologicalSorter(before).static_order()]
    except CycleError:
        raise ModelError("its nodes depend on each other in a circle") from None


def _reads(node: Node) -> Iterator[str]:
    """Its inputs, and the outer values that its subgraphs use."""
    yield from node.inputs
    for graph in node.graphs:
        own = {*graph.weights, *(item.name for item in graph.inputs), *(x for n in graph.nodes for x in n.outputs)}
        used = (*(name for inner in graph.nodes for name in _reads(inner)), *(item.name for item in graph.outputs))
        yield from (name for name in used if name not in own)
