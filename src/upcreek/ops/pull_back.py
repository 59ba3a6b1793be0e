"""The walk from the last node to the first, which applies each operator's `gradient`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from upcreek.ir import Node, Value, same
from upcreek.ops.builder import Builder

Cotangents = Sequence[Value | None]
Step = Callable[[Builder, Node, Cotangents, set[Value]], Cotangents]
"""Gives the cotangents of a node's inputs, from those of its outputs and the values that depend on the sources."""


def pull_back(
    g: Builder, nodes: Sequence[Node], sources: Sequence[Value], seeds: Iterable[tuple[Value, Value]], step: Step
) -> list[Value]:
    """Add the nodes that carry cotangents from the `seeds` back to the `sources`, and give what arrives at each."""
    active = _active_values(nodes, sources)
    totals: dict[Value, Value] = {}

    def send(value: Value, cotangent: Value | None) -> None:
        if cotangent is not None and value in active:
            cotangent = g.reshape(cotangent, value.shape)
            totals[value] = totals[value] + cotangent if value in totals else cotangent

    for output, cotangent in seeds:
        send(output, cotangent)
    for node in reversed(nodes):
        arrived = [totals.pop(output, None) for output in node.outputs]
        if any(cotangent is not None for cotangent in arrived):
            g.origins = (f"the gradient of {node.origin}",)
            for value, result in zip(node.inputs, step(g, node, arrived, active), strict=True):
                send(value, result)
    g.origins = ("a gradient of zero",)
    return [totals[source] if source in totals else g.full(source.shape, 0, source.dtype) for source in sources]


def _active_values(nodes: Sequence[Node], sources: Sequence[Value]) -> set[Value]:
    """The values that can change smoothly with the sources: integers and empty tensors cannot."""

    def smooth(values: Iterable[Value]) -> set[Value]:
        return {value for value in values if value.dtype.kind in "fc" and not same(value.size, 0)}

    active = smooth(sources)
    for node in nodes:
        if not active.isdisjoint(node.inputs):
            active |= smooth(node.outputs)
    return active
