"""Walks a graph, has each node's converter write its part of the program, and tracks the view of every value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from upcreek.backends.codegen.table import KernelTable
from upcreek.ir import Array, DType, Graph, Node, Size, Value
from upcreek.ir.sizes import prefix_sums
from upcreek.ops import Concat
from upcreek.passes.buffers import BufferPlan
from upcreek.passes.fusion import ScalarExpression, ScalarOp
from upcreek.runtime.views import Buffer, View


class ViewEmitter:
    table: ClassVar[KernelTable]

    def __init__(self, graph: Graph, inputs: Sequence[View], constants: dict[Value, View], carried: int = 0) -> None:
        self.graph, self._constants = graph, constants
        self.origins: tuple[str, ...] = ()
        self.results: Sequence[Value] = ()
        """The origins and the outputs of the node that is being converted."""
        self.plan: BufferPlan[Buffer] = BufferPlan(graph, carried)
        self._parts: dict[Node, list[View]] = {}
        self._part_of: dict[tuple[Node, Value], View] = {}
        self.destinations: dict[Value, View] = {}
        """Where values that are not yet computed should go."""
        self._views = dict(zip(graph.inputs, inputs, strict=True))

    def run(self) -> list[View]:
        """Convert the graph's nodes, and give the views of its outputs."""
        for node in self.graph.nodes:
            self.origins, self.results = node.origins or (node.op.name,), node.outputs
            result = self.table.convert(self, node)
            for value, view in zip(node.outputs, [result] if isinstance(result, View) else result, strict=True):
                self._put(value, view)
            self.release_spent()
        return [self.view(value) for value in self.graph.outputs]

    def release_spent(self) -> None:
        for buffer in self.plan.advance():
            self.release(buffer)

    # What each back end does in its own way

    def constant(self, array: Array) -> View:
        """Keep an array for as long as the program lives."""
        raise NotImplementedError

    def temporary(self, dtype: DTypeLike, shape: Sequence[Size]) -> View:
        """New dense memory. It is released after this node, unless the converter returns a view of it."""
        raise NotImplementedError

    def release(self, buffer: Buffer) -> None:
        raise NotImplementedError

    def map(self, expression: ScalarExpression, operands: Sequence[View], output: View) -> View:
        """Compute an expression of operands that broadcast to the output."""
        raise NotImplementedError

    def stored_type(self, value: Value) -> DType:
        return value.dtype

    # Inputs

    def view(self, value: Value) -> View:
        """The view of a value as it is stored, with any strides."""
        if value.constant is None:
            return self._views[value]
        if value not in self._constants:
            self._constants[value] = self.constant(value.constant)
        return self._constants[value]

    def dense(self, source: Value | View) -> View:
        """In row-major order with no gaps, copied if need be."""
        view = self.view(source) if isinstance(source, Value) else source
        if view.is_dense:
            return View.dense(view.address, source.shape, view.buffer)
        copy = self.copy(view, self.temporary(view.dtype, source.shape))
        if isinstance(source, Value):
            self._put(source, copy)
        return copy

    def strided(self, source: Value | View) -> View:
        """With one stride for each axis, copied if need be."""
        view = self.view(source) if isinstance(source, Value) else source
        return view if view.is_strided else self.dense(source)

    # Outputs

    def output(self, value: Value, *, strided: bool = False) -> View:
        """Where to write a node's result. It is dense, or with `strided` may be a part of a larger tensor."""
        destination = self.destination(value)
        if destination and (destination.is_dense or (strided and destination.is_strided)):
            return destination if strided else View.dense(destination.address, value.shape, destination.buffer)
        return self.temporary(self.stored_type(value), value.shape)

    def destination(self, value: Value) -> View | None:
        """The value's part of a concat, or of the caller's array. Writing it there directly saves a copy."""
        if value in self.destinations or not (consumer := self.plan.written_into.get(value)):
            return self.destinations.get(value)
        if isinstance(consumer.op, Concat):
            self._place_enclosing_concats(consumer)
            return self._part_of[consumer, value]
        whole = self.destination(consumer.output)
        return whole and whole.reshaped(value.shape)

    def _place_enclosing_concats(self, concat: Node) -> None:
        """Outermost first, so that thousands of nested concats need no deep recursion."""
        nested = []
        node: Node | None = concat
        while node and node not in self._parts:
            nested.append(node)
            node = None if node.output in self.destinations else self.plan.written_into.get(node.output)
        for node in reversed(nested):
            if isinstance(node.op, Concat):
                self.parts(node)

    def parts(self, concat: Node) -> list[View]:
        """Each input's part of a concat's output."""
        assert isinstance(concat.op, Concat)
        if concat not in self._parts:
            whole = self.destinations[concat.output] = self.output(concat.output, strided=True)
            self.plan.hold(whole.buffer, concat.output)
            counts = [part.shape[concat.op.axis] for part in concat.inputs]
            starts = prefix_sums(counts)
            self._parts[concat] = [whole.part(concat.op.axis, start, count) for start, count in zip(starts, counts)]
            for value, part in zip(concat.inputs, self._parts[concat]):
                self._part_of.setdefault((concat, value), part)
        return self._parts[concat]

    # Copies

    def copy(self, source: View, destination: View) -> View:
        if source.is_same(destination):
            return destination
        return self.map(ScalarExpression.identity(source.dtype), [source], destination)

    def cast(self, source: View, destination: View) -> View:
        return self.map(
            ScalarExpression((ScalarOp("operand", source.dtype), ScalarOp("cast", destination.dtype, (0,)))),
            [source],
            destination,
        )

    def fill(self, destination: View, number: float) -> View:
        return self.copy(self.constant(np.asarray(number).astype(destination.dtype)), destination)

    def _put(self, value: Value, view: View) -> None:
        # Sizes that a check makes equal may be spelled differently. Dense views take the value's own spelling.
        self._views[value] = replace(view, axes=View.dense(view.address, value.shape).axes) if view.is_dense else view
        self.plan.hold(view.buffer, value)
