"""Turns open graphs, whose nodes use outer values directly, into regions, which take those values as inputs.

The outer values that a region takes are its captures.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from upcreek.ir import Graph, Node, Shape, Symbol, Value
from upcreek.ops.builder import Builder
from upcreek.ops.control import If, While


def substitute(graph: Graph, values: Mapping[Value, Value]) -> None:
    """Make the graph's nodes and outputs use other values, in place."""
    for node in graph.nodes:
        node.inputs = tuple(values.get(value, value) for value in node.inputs)
    graph.outputs = tuple(values.get(value, value) for value in graph.outputs)


def _free_values(graph: Graph) -> list[Value]:
    """What the graph uses and does not define, constants aside."""
    own = {*graph.inputs, *(value for node in graph.nodes for value in node.outputs)}
    return [value for value in graph.uses() if value not in own and value.constant is None]


def enclose(*graphs: Graph) -> list[Value]:
    """Give open graphs, in place, an input for each outer value that any of them uses, and return those values."""
    captures = list(dict.fromkeys(value for graph in graphs for value in _free_values(graph) if value.known is None))
    for graph in graphs:
        inner = {value: Value(*value.type) for value in captures}
        graph.inputs += tuple(inner.values())
        # Sizes are made again inside, where folding can still see what they are.
        for value in _free_values(graph):
            if value not in inner and (source := value.producer):
                inner[value] = Value(*value.type)
                graph.nodes.insert(0, Node(source.op, (), (inner[value],), source.origins))
        substitute(graph, inner)
    return captures


def emit_if(
    g: Builder, condition: Value, then: Graph, otherwise: Graph, shapes: Sequence[Shape], fresh: Sequence[Symbol]
) -> tuple[Value, ...]:
    """Add an `If` of two open graphs."""
    captures = enclose(then, otherwise)
    return g.emit_all(If(tuple(shapes), tuple(fresh), then, otherwise), condition, *captures)


def emit_while(
    g: Builder, starts: Sequence[Value], body: Graph, shapes: Sequence[Shape], fresh: Sequence[Symbol]
) -> tuple[Value, ...]:
    """Add a `While` of an open graph whose inputs are the carried values. `starts` begins with the condition."""
    captures = enclose(body)
    return g.emit_all(While(tuple(shapes), tuple(fresh), body), *starts, *captures)
