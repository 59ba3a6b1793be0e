"""Stores a translated graph as a flatbuffer, through the schema that LiteRT brings.

Python takes far longer to pack a flatbuffer than LiteRT takes to load it. So a `Template` is packed once, with
placeholders for sizes, and the model for a shape is a copy with those filled in.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from upcreek.backends.litert.operators import INT32, Builtin
from upcreek.backends.litert.versions import version_of
from upcreek.errors import UnsupportedError
from upcreek.ir import Array, Bindings, Graph, Node, Value
from upcreek.ir.sizes import maximum, symbols_of
from upcreek.ops import Sizes

_OPTIONS = {
    "ARG_MAX": "ArgMaxOptions",
    "ARG_MIN": "ArgMinOptions",
    "BATCH_MATMUL": "BatchMatMulOptions",
    "CONCATENATION": "ConcatenationOptions",
    "CONV_2D": "Conv2DOptions",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2DOptions",
    "FULLY_CONNECTED": "FullyConnectedOptions",
    "RESIZE_BILINEAR": "ResizeBilinearOptions",
    "RESIZE_NEAREST_NEIGHBOR": "ResizeNearestNeighborOptions",
    "STRIDED_SLICE": "StridedSliceOptions",
    "TRANSPOSE_CONV": "TransposeConvOptions",
    **dict.fromkeys(["AVERAGE_POOL_2D", "MAX_POOL_2D"], "Pool2DOptions"),
    **dict.fromkeys(["SUM", "MEAN", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"], "ReducerOptions"),
    **{
        kind: f"{kind.title()}Options"
        for kind in ("ADD", "SUB", "MUL", "DIV", "CUMSUM", "GATHER", "SHAPE", "SOFTMAX", "SQUEEZE")
    },
}
_ENUMERATIONS = {
    "padding": schema.Padding,
    "fusedActivationFunction": schema.ActivationFunctionType,
    "outputType": schema.TensorType,
    "outType": schema.TensorType,
}
_LARGEST_WEIGHTS = 2**31 - 2**24
"""A flatbuffer holds 2 GiB, and the nodes need some of that."""
_LARGEST_MERGED_CONSTANT = 64


class Template:
    """A graph of `Builtin` and `Sizes` nodes. With `resizable`, the file marks its free sizes as such."""

    def __init__(self, graph: Graph, inputs: Sequence[str], outputs: Sequence[str], *, resizable: bool = False) -> None:
        file = _File(resizable)
        self._content = file.pack(graph, inputs, outputs)
        self._placeholders: dict[Sizes, list[int]] = defaultdict(list)
        """The byte offsets of each vector of sizes."""
        model, start = schema.Model.GetRootAs(self._content), np.frombuffer(self._content, np.uint8).ctypes.data
        subgraph = model.Subgraphs(0)
        for value, index in file.indices.items():
            if symbols_of(value.shape):
                place = subgraph.Tensors(index).ShapeAsNumpy().ctypes.data
                # A file may start out with inputs that are too small for it, to be resized before they are used.
                shape = tuple(maximum(size, 1) for size in value.shape) if resizable else value.shape
                self._placeholders[Sizes(shape, (value.rank,), INT32)].append(place - start)
            elif value.producer and isinstance(value.producer.op, Sizes):
                place = model.Buffers(subgraph.Tensors(index).Buffer()).DataAsNumpy().ctypes.data
                self._placeholders[value.producer.op].append(place - start)

    def fill(self, bindings: Bindings) -> bytes:
        content = bytearray(self._content)
        for sizes, places in self._placeholders.items():
            numbers = sizes.resolved(bindings).compute().tobytes()
            for place in places:
                content[place : place + len(numbers)] = numbers
        return bytes(content)


class _Buffer(schema.BufferT):  # type: ignore[misc]
    def Pack(self, builder: Any) -> int:
        builder.Prep(16, len(self.data))  # the schema asks for this alignment, which Python's flatbuffers ignores
        return super().Pack(builder)


class _File:
    def __init__(self, resizable: bool) -> None:
        self.indices: dict[Value, int] = {}
        self._resizable = resizable
        self._tensors: list[Any] = []
        self._buffers = [schema.BufferT()]  # the first stands for "none"
        self._constants: dict[Any, int] = {}
        self._codes: dict[tuple[str, int], int] = {}

    def pack(self, graph: Graph, inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
        subgraph = schema.SubGraphT(name="main", tensors=self._tensors)
        signature = schema.SignatureDefT(signatureKey="serving_default")
        subgraph.inputs, signature.inputs = self._name_tensors(graph.inputs, inputs)
        subgraph.operators = [self._operator(node) for node in graph.nodes if not isinstance(node.op, Sizes)]
        subgraph.outputs, signature.outputs = self._name_tensors(graph.outputs, outputs)
        if (total := sum(len(buffer.data) for buffer in self._buffers[1:])) > _LARGEST_WEIGHTS:
            raise UnsupportedError(f"its weights take {total / 2**30:.1f} GiB, and a LiteRT model holds less than 2")
        model = schema.ModelT(version=3, description="upcreek", subgraphs=[subgraph], buffers=self._buffers)
        model.operatorCodes, model.signatureDefs = [_code(*code) for code in self._codes], [signature]
        builder = flatbuffers.Builder(total + 1024 * len(self._tensors))
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def _name_tensors(self, values: Sequence[Value], names: Sequence[str]) -> tuple[list[int], list[Any]]:
        indices = list(map(self._index, values))
        for index, name in zip(indices, names, strict=True):
            self._tensors[index].name = name
        return indices, [schema.TensorMapT(name, index) for index, name in zip(indices, names)]

    def _operator(self, node: Node) -> Any:
        op = node.op
        assert isinstance(op, Builtin), f"{op.name} was not translated"
        operator = schema.OperatorT(opcodeIndex=self._codes.setdefault((op.kind, version_of(node)), len(self._codes)))
        for value, (axis, scales) in zip(node.inputs[1:], op.constant_scales):
            self.indices[value] = self._add(value, value.constant)  # never merged with a tensor of other scales
            self._set_scales(value, scales, axis)
        if op.scale:
            self._set_scales(node.output, [op.scale])
        operator.inputs, operator.outputs = list(map(self._index, node.inputs)), [self._index(node.output)]
        self._tensors[operator.outputs[0]].name = f"{node.origin}#{operator.outputs[0]}"
        if table := _OPTIONS.get(op.kind):
            fields = {key: getattr(_ENUMERATIONS[key], v) if isinstance(v, str) else v for key, v in op.settings}
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, table)
            operator.builtinOptions = getattr(schema, f"{table}T")(**fields)
        return operator

    def _set_scales(self, value: Value, scales: Sequence[float], axis: int = 0) -> None:
        self._tensors[self._index(value)].quantization = schema.QuantizationParametersT(
            scale=np.array(scales, np.float32), zeroPoint=np.zeros(len(scales), np.int64), quantizedDimension=axis
        )

    def _index(self, value: Value) -> int:
        if value not in self.indices:
            if (array := value.constant) is None:
                is_placeholder = value.producer and isinstance(value.producer.op, Sizes)
                self.indices[value] = self._add(
                    value, np.zeros_like(value.known, value.dtype) if is_placeholder else None
                )
            else:
                is_small = array.size <= _LARGEST_MERGED_CONSTANT
                key = (array.dtype, array.shape, array.tobytes()) if is_small else id(array)
                if key not in self._constants:
                    self._constants[key] = self._add(value, array)
                self.indices[value] = self._constants[key]
        return self.indices[value]

    def _add(self, value: Value, elements: Array | None) -> int:
        shape = np.array([size if isinstance(size, int) else -1 for size in value.shape], INT32)
        tensor = schema.TensorT(shape=shape, type=getattr(schema.TensorType, value.dtype.name.upper()), hasRank=True)
        if self._resizable and symbols_of(value.shape):
            tensor.shapeSignature = shape
        if elements is not None and elements.size:
            tensor.buffer = len(self._buffers)
            self._buffers.append(_Buffer(np.frombuffer(elements.tobytes(), np.uint8)))
        self._tensors.append(tensor)
        return len(self._tensors) - 1


def _code(kind: str, version: int) -> Any:
    """Older runtimes read a one-byte field, in which 127 points to the wider one."""
    code = getattr(schema.BuiltinOperator, kind)
    return schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code, version=version)
