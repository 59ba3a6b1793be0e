"""Applies rules to a graph until none fits, and drops what nothing uses.

A rule gets a node and returns what replaces its outputs, or None. It looks only backwards, at producers:

    def drop_double_negation(g: Rewriter, node: Node) -> Value | None:
        if node.op == NEGATIVE and (inner := node.inputs[0].producer) and inner.op == NEGATIVE:
            return inner.inputs[0]
        return None
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from upcreek.ir import Graph, Node, Op, Symbol, Value
from upcreek.ops import Builder

Rule: TypeAlias = Callable[["Rewriter", Node], Value | Sequence[Value] | None]
Rules: TypeAlias = Mapping[type[Op], Sequence[Rule]]


class Rewriter(Builder):
    """The builder that a rule gets. It also knows how often each value is used."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._uses = graph.uses()
        self._symbols = set(graph.output_symbols).union(*(node.needs for node in graph.nodes))

    def is_needed(self, thing: Value | Symbol) -> bool:
        """Whether any node or output may use a value or a symbol."""
        return self._uses[thing] > 0 if isinstance(thing, Value) else thing in self._symbols

    def only_producer(self, value: Value) -> Node | None:
        """The node that computes `value`, if nothing but the node at hand uses it: a rule may then absorb it."""
        return value.producer if self._uses[value] == 1 else None

    def absorb(self, *nodes: Node) -> None:
        """Credit the nodes that are added next to the origins of these too."""
        self.origins = tuple(dict.fromkeys([*(name for node in nodes for name in node.origins), *self.origins]))

    def _replace(self, node: Node, values: Sequence[Value]) -> None:
        self._uses.update(value for added in self.nodes for value in added.inputs)
        self._symbols.update(*(added.needs for added in self.nodes))
        for old, new in zip(node.outputs, values, strict=True):
            self._uses[new] += self._uses.pop(old, 0)
        released = list(node.inputs)
        while released:
            value = released.pop()
            self._uses[value] -= 1
            source = value.producer
            if source and not source.op.defines and not any(self._uses[output] for output in source.outputs):
                released += source.inputs


def rewrite(graph: Graph, rules: Rules) -> Graph:
    """Rewrite a graph, and its regions, in place."""
    remove_dead(graph)
    replaced: dict[Value, Value] = {}

    def latest(value: Value) -> Value:
        while value in replaced:
            value = replaced[value]
        return value

    pending, kept = deque(graph.nodes), []
    seen: dict[Any, Node] = {}
    with Rewriter(graph) as g:
        while pending:
            node = pending.popleft()
            node.inputs = tuple(map(latest, node.inputs))
            for region in node.op.regions:
                rewrite(region, rules)
            values = _apply(g, node, rules, seen)
            if values is None:
                kept.append(node)
            else:
                g._replace(node, values)
                replaced.update(zip(node.outputs, values))
                pending.extendleft(reversed(g.nodes))
    graph.nodes, graph.outputs = kept, tuple(map(latest, graph.outputs))
    return remove_dead(graph)


def _apply(g: Rewriter, node: Node, rules: Rules, seen: dict[Any, Node]) -> Sequence[Value] | None:
    g.nodes, g.origins = [], node.origins
    if (folded := g.fold(node.op, node.inputs, [value.type for value in node.outputs])) is not None:
        return folded
    key = (node.op, *map(_identity, node.inputs))
    if (duplicate := seen.get(key)) and any(g._uses[value] for value in duplicate.outputs):
        return duplicate.outputs
    for rule in rules.get(type(node.op), ()):
        g.nodes, g.origins = [], node.origins
        if (result := rule(g, node)) is not None:
            return [result] if isinstance(result, Value) else result
    seen[key] = node
    return None


def _identity(value: Value) -> Any:
    """Small constants are the same wherever their bytes are."""
    array = value.constant
    return value if array is None or array.size > 8 else (array.dtype, array.shape, array.tobytes())


def remove_dead(graph: Graph) -> Graph:
    """Drop, in place, the nodes that give no value or symbol that is needed."""
    needed: set[Value | Symbol] = {*graph.outputs, *graph.output_symbols}
    kept = []
    for node in reversed(graph.nodes):
        if node.op.has_effect or not (needed.isdisjoint(node.outputs) and needed.isdisjoint(node.op.defines)):
            kept.append(node)
            needed.update(node.inputs, node.needs)
    graph.nodes = kept[::-1]
    return graph
