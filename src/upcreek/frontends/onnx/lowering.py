"""Lowers an ONNX model to a graph of core operators, for one signature."""

from __future__ import annotations

import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from upcreek.errors import InputError, ModelError, UnsupportedError, UpcreekError
from upcreek.formats.onnx.model import Declared, Graph, Node, OnnxModel
from upcreek.frontends.common import regions
from upcreek.frontends.common.arrays import TensorArray
from upcreek.frontends.common.scope import ScopedBuilder, declare, spread_variants
from upcreek.frontends.common.values import Sequences, Tensor, Variant, map_data
from upcreek.frontends.onnx.registry import DEFINITIONS, NEWEST_OPSET, Definition
from upcreek.ir import Array, DType, Value
from upcreek.ir.assumptions import Assumptions
from upcreek.ir.builder import ElementTypeError
from upcreek.ir.signature import Lowered, Signature

Content: TypeAlias = Tensor | TensorArray | Variant
"""What ONNX calls a sequence is a tensor array. Definitions are given each alternative of a variant in turn."""
Choice = TypeVar("Choice")


class Lowering(ScopedBuilder):
    """The builder that a definition gets as `g`. It also knows the node at hand."""

    def __init__(self, inputs: Sequence[Value], feed: Sequence[Array] | None) -> None:
        super().__init__(inputs, feed)
        self.node = Node("", [], [])
        self.path: tuple[int, ...] = ()
        """The node's place in its graph, after those of the nodes around it."""
        self._is_in_function = False
        self._widened: set[Value] = set()
        """The float16 tensors. As in ONNX Runtime they are held in float32, and only a Cast or an output rounds."""

    @property
    def position(self) -> int:
        return zlib.crc32(repr((self.path, self.node.outputs)).encode())

    def is_before(self, opset: int) -> bool:
        """Whether the node has the meaning from before this opset."""
        return (self.node.version or 0) < opset

    def wants(self, output: int) -> bool:
        return any(self.node.outputs[output : output + 1])

    def numbers(self, x: Tensor | None) -> list[Any]:
        """The elements of a tensor that holds settings, such as axes. Where it is an input, each value gets a plan."""
        if x is None:
            return []
        return self.pin_elements(x).ravel().tolist() if x.known is None else [*map(self.pin, x.known.ravel().tolist())]

    def integers(self, x: Tensor | None) -> list[int]:
        return self.numbers(x and self.indices(x))

    def number(self, x: Tensor) -> Any:
        return self.numbers(self.scalar(x))[0]

    def scalar(self, x: Tensor) -> Tensor:
        return self.reshape(x, ())

    def type_in_model(self, x: Tensor) -> DType:
        return np.dtype(np.float16) if x in self._widened else x.dtype

    def get(self, name: str) -> Content:
        if name not in self.scope:
            raise ModelError(f"it reads {name!r}, which nothing has computed")
        content = self.scope[name]
        return content.data if isinstance(content, Sequences) else content

    def set(self, name: str, content: Content) -> None:
        if isinstance(content, Value) and content.dtype == np.float16:
            self._widened.add(content := self.cast(content, np.float32))
        self.scope[name] = Sequences(content) if isinstance(content, Value) else content

    def call(self, graph: Graph, arguments: Sequence[Content] = ()) -> list[Content]:
        """Lower a graph, which also sees the values around it, and give its outputs."""
        if len(arguments) != len(graph.inputs):
            raise ModelError(f"a graph of {len(graph.inputs)} inputs is given {len(arguments)}")
        outer = self.node, self.origins, self.path
        with self.own_scope():
            for name, weight in graph.weights.items():
                self.set(name, self.constant(weight))
            for item, argument in zip(graph.inputs, arguments):
                self.set(item.name, argument)
            try:
                for place, node in enumerate(graph.nodes):
                    self.node, self.path = node, (*outer[2], place)
                    self._lower(node)
            finally:
                self.node, self.origins, self.path = outer
            return [self.get(item.name) for item in graph.outputs]

    def _lower(self, node: Node) -> None:
        # The user has never seen the nodes of a function's body, so they go by the name of its call.
        if not self._is_in_function:
            self.origins = (describe(node),)
        if variant := next((name for name in node.inputs if isinstance(self.scope.get(name), Variant)), None):
            regions.for_each_type(self, variant, [*filter(None, node.outputs)], partial(self._lower, node))
            return
        try:
            operands = [self.get(name) if name else None for name in node.inputs]
            if (definition := DEFINITIONS.get(node.type)) and self.is_before(NEWEST_OPSET + 1):
                returned = self._apply(definition, operands)
                results = list(returned) if isinstance(returned, list | tuple) else [returned]
            else:
                results = self._expand(operands)
            if any(node.outputs[len(results) :]):
                raise UnsupportedError(f"only its first {len(results)} of {len(node.outputs)} outputs are supported")
        except UpcreekError as error:
            if self._is_in_function:
                raise
            # Inputs are converted to the types that the file declares, so the caller is not to blame for those.
            kind = UnsupportedError if isinstance(error, ElementTypeError) else type(error)
            raise kind(f"{self.origins[0]}: {error}") from error.__cause__
        for name, result in zip(node.outputs, results):
            self.set(name, result)
        if node.type not in ("Cast", "CastLike") and not self._widened.isdisjoint(operands):
            self._widened.update(x for x in results if isinstance(x, Value) and x.dtype == np.float32)

    def _apply(self, definition: Definition, operands: list[Any]) -> Any:
        attributes, parameters = self.node.attributes, definition.inputs
        if unknown := definition.unknown_settings(self.node):
            raise UnsupportedError(f"{self.node.type} with {unknown[0]} is not supported")
        for position, parameter in enumerate(parameters):
            if parameter.name in attributes:
                given = np.asarray(attributes[parameter.name])
                operands += [None] * (position + 1 - len(operands))
                operands[position] = self.constant(
                    given, np.float32 if given.size and given.dtype.kind == "f" else np.int64
                )
        for position, operand in enumerate(operands):
            annotation = parameters[min(position, len(parameters) - 1)].annotation.split(" | ")
            found = "None" if operand is None else "Tensor" if isinstance(operand, Value) else "TensorArray"
            if found not in annotation and (operand is None or "Content" not in annotation):
                raise ModelError(f"its input {position} is missing, or is not what it takes")
        return definition.function(
            self, *operands, **{key: attributes[key] for key in definition.attributes & {*attributes}}
        )

    def _expand(self, operands: Sequence[Content | None]) -> list[Any]:
        node, tensors = self.node, [x for x in operands if isinstance(x, Value)]
        if not node.expand or any(isinstance(x, TensorArray) for x in operands):
            raise UnsupportedError(f"it needs {node.type}, which upcreek does not have")
        body = node.expand([_declared(x) if isinstance(x, Value) else None for x in operands])
        outer, self._is_in_function = self._is_in_function, True
        try:
            results = iter(self.call(body, tensors))
        finally:
            self._is_in_function = outer
        return [next(results) if name else None for name in node.outputs]


def _declared(x: Tensor) -> Declared:
    return Declared("", x.dtype, tuple(size if isinstance(size, int) else None for size in x.shape))


def choice(name: str, value: Any, meanings: Mapping[Any, Choice]) -> Choice:
    """What an attribute's value stands for."""
    if value not in meanings:
        raise UnsupportedError(f"{name} {value!r} is not supported, only {', '.join(map(repr, meanings))}")
    return meanings[value]


def describe(node: Node) -> str:
    """How messages name a node: `Conv (conv2d_3.tmp_0)`."""
    return f"{node.type} ({next(filter(None, node.outputs), '')})"


def lower(
    model: OnnxModel,
    signature: Signature,
    feed: Sequence[Array] | None,
    for_any_size: bool,
    trace: list[Assumptions] | None,
) -> Lowered:
    if ragged := [name for name, type_ in signature.items() if type_.levels]:
        raise InputError(f"the input {ragged[0]!r} has offsets, which an ONNX model takes as inputs of their own")
    inputs = [declare(item.name, signature[item.name]).data for item in model.graph.inputs]
    with Lowering(inputs, feed) as g:
        g.for_any_size = for_any_size
        if trace is not None:
            trace.append(g.assumptions)
        outputs, choices = spread_variants([*map(partial(_fetch, g), model.graph.outputs, g.call(model.graph, inputs))])
    return Lowered(g.finish([item.data for item in outputs]), g.assumptions, (0,) * len(outputs), choices)


def _fetch(g: Lowering, item: Declared, content: Content) -> Sequences | Variant:
    if isinstance(content, TensorArray):
        raise UnsupportedError(f"the output {item.name!r} is not a tensor")
    held = content if isinstance(content, Variant) else Sequences(content)
    return map_data(held, lambda x: g.cast(x, np.float16)) if item.dtype == np.float16 else held
