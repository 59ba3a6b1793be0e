"""From core operators to LiteRT's. Sizes stay symbols, so that one translation serves every shape."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from upcreek import ops
from upcreek.backends.litert.converters import elementwise, image, indexing, linear, movement, reduction  # noqa: F401
from upcreek.backends.litert.converters.table import LAYERS, SIMPLE, Declined
from upcreek.ir import Graph, Node, Value, same
from upcreek.ir.sizes import symbols_of
from upcreek.passes import simplify
from upcreek.passes.layout import to_channels_last
from upcreek.passes.rewrite import Rewriter, Rules, rewrite
from upcreek.passes.windows import unfold_computed_filters

_DTYPES = ("float32", "int32", "int64", "bool")
_KNOWN = {*LAYERS, *SIMPLE, ops.Sizes, ops.Check}


def translate(graph: Graph) -> Graph:
    """A graph of `Builtin`, `Stop`, `Sizes` and `Check` nodes, from one of which no node is declined."""
    graph = to_channels_last(unfold_computed_filters(graph.copy()))
    graph = rewrite(graph, _rules(simplify.RULES, LAYERS))
    return rewrite(graph, _rules({ops.Concat: [simplify.drop_empty_parts]}, SIMPLE))


def declines(node: Node) -> str | None:
    """Why LiteRT cannot run the node, which is found by converting it alone."""
    if type(node.op) not in _KNOWN:
        return f"it has no converter for {node.op.name}"
    # A picture may arrive as bytes.
    is_picture = isinstance(node.op, ops.Cast) and node.inputs[0].dtype == np.uint8
    for value in (*node.inputs[is_picture:], *node.outputs):
        if value.dtype.name not in _DTYPES:
            return f"it does not compute in {value.dtype}"
    try:
        translate(Graph.of(node))
    except Declined as reason:
        return str(reason)
    return None


def _rules(*tables: Rules) -> Rules:
    return {op: [_drop_empty, *(rule for table in tables for rule in table.get(op, ()))] for op in _KNOWN}


def _drop_empty(g: Rewriter, node: Node) -> Sequence[Value] | None:
    """Many of LiteRT's kernels refuse a tensor with no elements. As a constant, it folds away."""
    if len(node.outputs) != 1 or not same(node.output.size, 0) or symbols_of(node.output.shape):
        return None
    return [g.constant(np.zeros(ops.movement.numbers(node.output.shape), node.output.dtype))]
