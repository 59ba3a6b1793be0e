"""What becomes of each core operator: `rewrites` turn it into simpler ones, and `converts` adds its layers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from upcreek.backends.tensorrt.network import Network, Tensor
from upcreek.ir import Graph, Op
from upcreek.passes.rewrite import Rule

Function = TypeVar("Function", bound=Callable[..., Any])

REWRITES: dict[type[Op], list[Rule]] = defaultdict(list)
CONVERTERS: dict[type[Op], Callable[..., Any]] = {}
LIMITS: dict[type[Op], Callable[..., str | None]] = {}


def rewrites(*kinds: type[Op]) -> Callable[[Function], Function]:
    """Register `rule(g, op, node)`, which gives new outputs or None. Rules are tried in the order of definition."""

    def register(rule: Function) -> Function:
        for kind in kinds:
            REWRITES[kind].append(lambda g, node: rule(g, node.op, node))
        return rule

    return register


def _filling(table: dict[type[Op], Any]) -> Callable[..., Callable[[Function], Function]]:
    def decorator(*kinds: type[Op]) -> Callable[[Function], Function]:
        def register(function: Function) -> Function:
            table.update(dict.fromkeys(kinds, function))
            return function

        return register

    return decorator


converts = _filling(CONVERTERS)
"""Register `converter(n, op, node)`, which gives a tensor or a list of them, for the nodes that no rule rewrites."""

limits = _filling(LIMITS)
"""Register `limit(op, node)`, which gives the reason why TensorRT cannot take a node, or None."""


def write(n: Network, graph: Graph, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Add the layers of a rewritten graph, and give its outputs."""
    n.bind(graph.inputs, inputs)
    for node in graph.nodes:
        n.origin = node.origin
        results = CONVERTERS[type(node.op)](n, node.op, node)
        n.bind(node.outputs, results if isinstance(results, list) else [results])
    return [n[value] for value in graph.outputs]
