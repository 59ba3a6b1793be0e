"""The machine pass that joins a node to the only node that uses it, so that the tensor between them is never whole.

A depthwise convolution and the pointwise one after it are the usual pair: a kernel computes a few lines of the first
and multiplies them while they are in the cache.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from upcreek.ir import Array, Graph, Node, Op, Require, Symbol, Type, Value
from upcreek.ir.builder import compute


@dataclass(frozen=True)
class ProducerConsumer(Op):
    """`first` takes the first `arity` inputs. `second` takes its result, of the type `between`, and then the rest."""

    first: Op
    second: Op
    arity: int
    between: Type

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return self.first.symbols | self.second.symbols

    def infer(self, require: Require, *inputs: Value) -> Type | list[Type]:
        return self.second.infer(require, Value(*self.between), *inputs[self.arity :])

    def compute(self, *inputs: Array) -> Array:
        (between,) = compute(self.first, inputs[: self.arity], [self.between])
        return compute(self.second, [between, *inputs[self.arity :]], [self.between])[0]

    def links(self, node: Node) -> tuple[Node, Node]:
        """The two nodes that a chained one stands for."""
        between = Value(*self.between)
        first = Node(self.first, node.inputs[: self.arity], (between,), node.origins)
        return first, Node(
            self.second, (between, *node.inputs[self.arity :]), (Value(*node.output.type),), node.origins
        )


def chain(graph: Graph, joins: Callable[[Node, Node], bool]) -> Graph:
    """Join, in place, each node to the producer of its first input, where `joins(producer, node)` allows."""
    uses = Counter([*graph.outputs, *(value for node in graph.nodes for value in node.inputs)])
    nodes: dict[Node, None] = {}
    for node in graph.nodes:
        for region in node.op.regions:
            chain(region, joins)
        first = node.inputs[0].producer if node.inputs and uses[node.inputs[0]] == 1 else None
        if first in nodes and first and len(first.outputs) == 1 and joins(first, node):
            del nodes[first]
            op = ProducerConsumer(first.op, node.op, len(first.inputs), first.output.type)
            origins = tuple(dict.fromkeys((*first.origins, *node.origins)))
            node = Node(op, (*first.inputs, *node.inputs[1:]), node.outputs, origins)
        nodes[node] = None
    graph.nodes = list(nodes)
    return graph
