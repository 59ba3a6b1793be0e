"""Producer-consumer fusion: a node joins its only consumer, so that the tensor between them is never materialised.

A depthwise convolution and the pointwise one after it are the usual pair: a kernel computes a few rows of the first
and multiplies them while they are in the cache.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from upcreek.ir import Array, Graph, Node, Op, Require, Symbol, Type, Value
from upcreek.ir.builder import compute


@dataclass(frozen=True)
class ProducerConsumer(Op):
    """The producer takes the first `arity` inputs. The consumer takes its result, an `intermediate`, and the rest."""

    producer: Op
    consumer: Op
    arity: int
    intermediate: Type

    @cached_property
    def symbols(self) -> frozenset[Symbol]:
        return self.producer.symbols | self.consumer.symbols

    def infer(self, require: Require, *inputs: Value) -> Type | list[Type]:
        return self.consumer.infer(require, Value(*self.intermediate), *inputs[self.arity :])

    def compute(self, *inputs: Array) -> Array:
        (intermediate,) = compute(self.producer, inputs[: self.arity], [self.intermediate])
        return compute(self.consumer, [intermediate, *inputs[self.arity :]], [self.intermediate])[0]

    def unfused(self, node: Node) -> tuple[Node, Node]:
        """The two nodes that a fused one stands for."""
        intermediate = Value(*self.intermediate)
        producer = Node(self.producer, node.inputs[: self.arity], (intermediate,), node.origins)
        consumer_inputs = (intermediate, *node.inputs[self.arity :])
        return producer, Node(self.consumer, consumer_inputs, (Value(*node.output.type),), node.origins)


def fuse_pairs(graph: Graph, can_fuse: Callable[[Node, Node], bool]) -> Graph:
    """Fuse, in place, each node with the producer of its first input, where `can_fuse(producer, node)` allows."""
    uses = graph.uses()
    nodes: dict[Node, None] = {}
    for node in graph.nodes:
        for region in node.op.regions:
            fuse_pairs(region, can_fuse)
        producer = node.inputs[0].producer if node.inputs and uses[node.inputs[0]] == 1 else None
        if producer in nodes and producer and len(producer.outputs) == 1 and can_fuse(producer, node):
            del nodes[producer]
            op = ProducerConsumer(producer.op, node.op, len(producer.inputs), producer.output.type)
            origins = tuple(dict.fromkeys((*producer.origins, *node.origins)))
            node = Node(op, (*producer.inputs, *node.inputs[1:]), node.outputs, origins)
        nodes[node] = None
    graph.nodes = list(nodes)
    return graph


def fused_nodes(node: Node) -> list[Node]:
    """The nodes that producer-consumer fusion has joined into this one, in order."""
    if not isinstance(node.op, ProducerConsumer):
        return [node]
    first, second = node.op.unfused(node)
    return [*fused_nodes(first), second]
