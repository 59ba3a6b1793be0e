"""The machine pass that plans buffers: when each may be reused, and which values belong inside others.

A back end walks the nodes in order and tells the plan which buffer holds each value, since only it knows which of
its operators are views. The plan says when a buffer may be overwritten or released.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from typing import Generic, TypeVar

from upcreek.ir import Graph, Node, Symbol, Value, prod, same
from upcreek.ir.sizes import symbols_of
from upcreek.ops import Check, Concat, Reshape, Slice

Buffer = TypeVar("Buffer", bound=Hashable)


class BufferPlan(Generic[Buffer]):
    def __init__(self, graph: Graph, carried: int = 0) -> None:
        """For a loop's body, the first `carried` inputs are the carried values."""
        self.position = 0
        """The index of the current node."""
        self._last_use = {v: i for i, node in enumerate(graph.nodes) for v in (*node.outputs, *node.inputs)}
        self._last_use.update(dict.fromkeys(graph.outputs, len(graph.nodes)))
        self._live_until: dict[Buffer, int] = {}
        self._expiring: dict[int, list[Buffer]] = defaultdict(list)
        """By position, the buffers whose lives ended there when they were listed. Some have since been extended."""
        self.appends = _appends(graph, carried)
        """The concats that append to a loop-carried value."""
        self.written_into = {
            value: consumer for value, consumer in _written_into(graph).items() if consumer not in self.appends
        }
        """For a value, the concat or reshape whose output it is best written straight into."""

    def adopt(self, buffer: Buffer) -> None:
        """Take charge of a buffer. Unless a value is put in it, it lasts for the current node."""
        self._keep_until(buffer, self.position)

    def hold(self, buffer: Buffer | None, value: Value) -> None:
        """Note that a value lies in a buffer. Buffers of others, such as weights and captures, are left alone."""
        if buffer in self._live_until and (last_use := self._last_use.get(value, 0)) > self._live_until[buffer]:
            self._keep_until(buffer, last_use)

    def _keep_until(self, buffer: Buffer, position: int) -> None:
        self._live_until[buffer] = position
        self._expiring[position].append(buffer)

    def is_spent(self, buffer: Buffer | None) -> bool:
        """Whether nothing after the current node reads a buffer of this graph, so that the node may overwrite it."""
        return buffer in self._live_until and self._live_until[buffer] <= self.position

    def hand_over(self, buffer: Buffer | None) -> bool:
        """Give up a buffer, if it is this graph's, without releasing it."""
        return buffer is not None and self._live_until.pop(buffer, None) is not None

    def advance(self) -> list[Buffer]:
        """Move past a node, or at last past the outputs, and give the buffers to release."""
        spent = [buffer for buffer in dict.fromkeys(self._expiring.pop(self.position, ())) if self.is_spent(buffer)]
        for buffer in spent:
            del self._live_until[buffer]
        self.position += 1
        return spent


def _appends(graph: Graph, carried: int) -> set[Node]:
    growing = {value for value in graph.inputs[:carried] if not symbols_of(value.shape).isdisjoint(graph.defines)}
    appends = set()
    for node in graph.nodes:
        if isinstance(node.op, Slice | Reshape | Concat) and node.inputs[0] in growing:
            growing.add(node.output)
            if isinstance(node.op, Concat) and same(prod(node.output.shape[: node.op.axis]), 1):
                appends.add(node)
    return appends


def _written_into(graph: Graph) -> dict[Value, Node]:
    late = {symbol for node in graph.nodes for symbol in node.op.defines}
    checked = {symbol for node in graph.nodes if isinstance(node.op, Check) for symbol in node.op.symbols}
    outputs = set(graph.outputs)
    written_into: dict[Value, Node] = {}
    # For each such value that is computed before the current node, the checked symbols that its destination depends on.
    earlier: dict[Value, frozenset[Symbol]] = {}
    consumers_by_symbol: dict[Symbol, list[Node]] = defaultdict(list)
    after_a_check: set[Node] = set()
    for node in reversed(graph.nodes):
        if isinstance(node.op, Check):
            # Until this check has passed, such a value may not fit its destination.
            consumers = {consumer for symbol in node.op.symbols for consumer in consumers_by_symbol.pop(symbol, ())}
            for consumer in consumers - after_a_check:
                for value in consumer.inputs:
                    if value in earlier and written_into[value] is consumer:
                        del written_into[value], earlier[value]
            after_a_check |= consumers
        inherited = [earlier.pop(value) for value in node.outputs if value in earlier]
        has_destination = isinstance(node.op, Reshape) and (node.output in written_into or node.output in outputs)
        # The consumer's buffer must exist before its parts are computed, so its size cannot wait for data.
        if (has_destination or isinstance(node.op, Concat)) and late.isdisjoint(symbols_of(node.output.shape)):
            symbols = (node.needs & checked).union(*inherited)
            written_into.update(dict.fromkeys(node.inputs, node))
            earlier.update(dict.fromkeys(node.inputs, symbols))
            for symbol in symbols:
                consumers_by_symbol[symbol].append(node)
    return written_into
