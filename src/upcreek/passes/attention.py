"""Finds attention in a graph that `fuse` has made: a product of queries and keys, a softmax, and a product with values.

A back end that runs the three as one kernel never stores the scores, which grow with the square of the length.
"""

from __future__ import annotations

from collections.abc import Callable

from upcreek.ir import Graph, Node
from upcreek.ops import MatMul, Softmax
from upcreek.passes.fusion import anchor


def attention_consumers(graph: Graph, can_run: Callable[[Node, Node], bool]) -> set[Node]:
    """The nodes for `fuse_pairs` to join to their producers, for each attention that `can_run(scores, result)`."""
    uses = graph.uses()

    def sole_producer(node: Node) -> Node | None:
        return node.inputs[0].producer if uses[node.inputs[0]] == 1 else None

    found: set[Node] = set()
    for result in graph.nodes:
        for region in result.op.regions:
            found |= attention_consumers(region, can_run)
        softmax = sole_producer(result) if _multiplies_computed(result) else None
        if not (softmax and softmax.op == Softmax(result.inputs[0].rank - 1) and (scores := sole_producer(softmax))):
            continue
        # A product cannot be both the last node of one attention and the first of the next.
        if _multiplies_computed(scores) and scores not in found and can_run(scores, result):
            found |= {softmax, result}
    return found


def _multiplies_computed(node: Node) -> bool:
    return isinstance(anchor(node), MatMul) and node.inputs[1].constant is None
