"""Checks that a graph is well formed. A failure is a fault in a lowering or a pass, never in a model."""

from __future__ import annotations

from typing import Any

from upcreek.ir.graph import Graph, Node, Value, lone_symbols
from upcreek.ir.random_key import RANDOM_KEY
from upcreek.ir.sizes import Condition, Symbol, Truth


class InvalidGraph(AssertionError):
    pass


def verify(graph: Graph, outer: frozenset[Symbol] = frozenset([RANDOM_KEY])) -> None:
    """`outer` holds the symbols that the graph's surroundings define."""
    defined = set(graph.inputs)
    symbols = outer.union(graph.defines)
    _expect(len(defined) == len(graph.inputs), "an input is listed twice")
    _expect(set(graph.defines) <= set(lone_symbols(*graph.inputs)), "no input's shape gives a symbol of the graph")
    for node in graph.nodes:
        _expect(all(_is_available(value, defined) for value in node.inputs), "an input is not defined yet", node)
        _expect(node.needs <= symbols, f"the symbols {set(node.needs - symbols)} are not defined yet", node)
        _expect(defined.isdisjoint(node.outputs), "an output is assigned twice", node)
        _expect(all(value.producer is node for value in node.outputs), "an output names another producer", node)
        _verify_types(node)
        for region in node.op.regions:
            verify(region, symbols)
        defined.update(node.outputs)
        symbols = symbols.union(node.op.defines)
    _expect(all(_is_available(value, defined) for value in graph.outputs), "an output is not defined")


def _is_available(value: Value, defined: set[Value]) -> bool:
    return value.constant is not None or value in defined


def _verify_types(node: Node) -> None:
    def require(condition: Truth, message: str, *details: Any) -> None:
        _expect(isinstance(condition, Condition) or bool(condition), message.format(*details), node)

    inferred = node.op.infer(require, *node.inputs)
    types = inferred if isinstance(inferred, list) else [inferred]
    _expect(len(types) == len(node.outputs), "the number of outputs is wrong", node)
    for (dtype, shape), value in zip(types, node.outputs):
        # Sizes that a check makes equal may be spelled differently, so only a sure difference is a fault.
        agree = len(shape) == value.rank and not any((a == b) is False for a, b in zip(shape, value.shape))
        _expect(agree and dtype == value.dtype, f"an output is {value}, not {dtype}{list(shape)}", node)


def _expect(condition: bool, problem: str, node: Node | None = None) -> None:
    if not condition:
        raise InvalidGraph(f"{node.op.name} from {node.origin}: {problem}" if node else problem)
