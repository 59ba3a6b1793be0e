"""Adds the checks that TensorRT's layers lack, so that bad indices, offsets and divisors give an error."""

from __future__ import annotations

from collections.abc import Sequence

from upcreek.ir import Graph, Node, Size, Value
from upcreek.ops import Builder, Gather, Recurrent, Scatter, SegmentReduce, Viterbi
from upcreek.ops.elementwise import ZERO_DIVISOR
from upcreek.ops.segments import MISFIT


def safeguard(graph: Graph) -> Graph:
    """Put, in place, checks before the nodes that need them. What the converters add afterwards needs none."""
    with Builder() as g:
        for node in graph.nodes:
            for region in node.op.regions:
                safeguard(region)
            g.origins = node.origins
            node.inputs = tuple(_operands(g, node))
            g.nodes.append(node)
    graph.nodes = g.nodes
    return graph


def _operands(g: Builder, node: Node) -> Sequence[Value]:
    match node.op, node.inputs:
        case Gather(axis=axis), (x, indices):
            return x, _inside(g, indices, x.shape[axis])
        case Scatter(), (x, indices, updates):
            indices = g.clip(_inside(g, indices, x.shape[0]), 0, x.shape[0] - 1)
            return x, indices, _last_wins(g, indices, updates) if node.op == Scatter() else updates
        case Recurrent() | SegmentReduce() | Viterbi(), (x, offsets, *rest):
            # With a 0 and the number of rows at both ends, they rise only if they start and end at those.
            first, last = (g.part(offsets, 0, at, 1) for at in (0, offsets.size - 1))
            row = g.concat([first, g.sizes([0]), offsets, g.sizes([x.shape[0]]), last], 0)
            rises = g.part(row, 0, 0, row.size - 1) <= g.part(row, 0, 1, row.size - 1)
            return x, g.clip(g.ensure(offsets, rises, MISFIT), 0, x.shape[0]), *rest
        case op, (dividend, divisor) if op.name in ("floor_divide", "remainder"):
            valid = ~g.equal(divisor, 0) | g.equal(dividend.size, 0)
            return dividend, g.where(g.equal(divisor, 0), 1, g.ensure(divisor, valid, ZERO_DIVISOR))
    return node.inputs


def _inside(g: Builder, indices: Value, size: Size) -> Value:
    return g.ensure(indices, (indices >= 0) & (indices < size), "an index is outside its axis")


def _last_wins(g: Builder, indices: Value, updates: Value) -> Value:
    """TensorRT may write any update of a repeated index, so all of them become the last."""
    is_same_index = g.equal(g.unsqueeze(indices, 1), indices)
    return g.gather(updates, g.reduce("max", g.where(is_same_index, g.iota(indices.size), 0), [1]))
