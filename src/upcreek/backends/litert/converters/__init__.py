"""From core operators to LiteRT's. Sizes stay symbols, so that one translation serves every shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from upcreek import ops
from upcreek.backends.litert.converters import elementwise  # noqa: F401 (its widening of types must be tried first)
from upcreek.backends.litert.converters.quantization import to_int8
from upcreek.backends.litert.converters.table import TABLE
from upcreek.errors import UnsupportedError
from upcreek.ir import Graph, Node, Value, same
from upcreek.ir.sizes import symbols_of
from upcreek.passes import simplify
from upcreek.passes.layout import to_channels_last
from upcreek.passes.rewrite import Rewriter, Rules, rewrite
from upcreek.passes.windows import unfold_computed_filters


def translate(graph: Graph, is_kept: Callable[[Node], bool] = lambda node: False) -> Graph:
    """A graph of `Builtin`, `Stop`, `Sizes` and `Check` nodes, from one of which no node is declined.

    A layer that `is_kept` stays in fp32 although it was saved quantised.
    """
    graph = to_channels_last(unfold_computed_filters(graph.copy()))
    graph = to_int8(rewrite(graph, _rules(simplify.RULES, TABLE.rewrite_rules)), is_kept)
    return rewrite(graph, _rules({ops.Concat: [simplify.drop_empty_parts]}, TABLE.converter_rules))


def declines(node: Node) -> str | None:
    # The converters rely on their restrictions, so those are checked before a conversion is tried.
    return TABLE.declines(node) or TABLE.declines(node, unless=[_fails_to_convert])


def _fails_to_convert(node: Node) -> str | None:
    """A node may decompose into operators that LiteRT lacks, which shows only when it is converted."""
    try:
        translate(Graph.of(node))
    except UnsupportedError as reason:
        return str(reason)
    return None


def _rules(*tables: Rules) -> Rules:
    return {op: [_drop_empty, *(rule for table in tables for rule in table.get(op, ()))] for op in TABLE.operators}


def _drop_empty(g: Rewriter, node: Node) -> Sequence[Value] | None:
    """Many of LiteRT's kernels refuse a tensor with no elements. As a constant, it folds away."""
    if len(node.outputs) != 1 or not same(node.output.size, 0) or symbols_of(node.output.shape):
        return None
    return [g.constant(np.zeros(ops.movement.numbers(node.output.shape), node.output.dtype))]
