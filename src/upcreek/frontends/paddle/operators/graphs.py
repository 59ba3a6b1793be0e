"""Pooling rows by segment, and passing messages along the edges of a graph. A row that receives nothing is 0."""

from __future__ import annotations

from typing import Any, Literal

from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.arithmetic import divide
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size
from upcreek.ir.sizes import choose, maximum
from upcreek.ops import Scatter

Pooling = Literal["SUM", "MEAN", "MAX", "MIN"]
Message = Literal["ADD", "MUL"]


def _pool_rows(g: Lowering, rows: Tensor, targets: Tensor, count: Size, pooling: Pooling) -> Tensor:
    """`count` rows, each of which pools the `rows` whose target it is."""
    g.require(rows.rank > 0, "a scalar has no rows")
    targets, zeros = g.flatten(g.indices(targets)), g.full((count, *rows.shape[1:]), 0, rows.dtype)
    if pooling in ("MAX", "MIN"):
        combine: Any = "maximum" if pooling == "MAX" else "minimum"
        return g.emit(Scatter(combine), g.emit(Scatter("assign"), zeros, targets, rows), targets, rows)
    sums = g.emit(Scatter("add"), zeros, targets, rows)
    if pooling == "SUM":
        return sums
    counts = g.emit(Scatter("add"), g.full([count], 0, targets.dtype), targets, g.full(targets.shape, 1, targets.dtype))
    return divide(g, sums, g.reshape(g.cast(g.maximum(counts, 1), rows.dtype), (count, *[1] * (rows.rank - 1))))


@operator("segment_pool", inputs=["X", "SegmentIds"], pir="segment_pool")
def segment_pool(g: Lowering, x: Tensor, segments: Tensor, *, pooltype: Pooling = "SUM") -> Tensor:
    """Row `i` pools the rows of `x` whose segment is `i`, for each `i` up to the largest segment."""
    (last,) = g.sizes_of(g.maximum(g.reduce("max", g.indices(segments)), -1))
    return _pool_rows(g, x, segments, maximum(last + 1, 0), pooltype)


def _rows_at(g: Lowering, x: Tensor, nodes: Tensor) -> Tensor:
    return g.gather(x, g.flatten(nodes))


def _combine(g: Lowering, a: Tensor, b: Tensor, message: Message) -> Tensor:
    """Row by row, with the axes after the first broadcast."""
    rank = max(a.rank, b.rank)
    a, b = (g.reshape(x, (*x.shape[:1], *[1] * (rank - x.rank), *x.shape[1:])) for x in (a, b))
    return a + b if message == "ADD" else a * b


_ALIASES = {"out_size": "Out_size", "reduce_op": "pool_type"}


@operator(
    "graph_send_recv",
    inputs=["X", "Src_index", "Dst_index"],
    pir="send_u_recv(x, sources, targets, out_size)",
    aliases=_ALIASES,
)
def send_nodes(
    g: Lowering, x: Tensor, sources: Tensor, targets: Tensor, *, reduce_op: Pooling = "SUM", out_size: Size = 0
) -> Tensor:
    """Each edge sends its source's row of `x` to its target, which pools what it receives.

    The result has as many rows as `x`, or `out_size` if that is positive.
    """
    messages = _rows_at(g, x, sources)
    return _pool_rows(g, messages, targets, choose(out_size > 0, out_size, x.shape[0]), reduce_op)


@operator(
    "graph_send_ue_recv",
    inputs=["X", "Y", "Src_index", "Dst_index"],
    pir="send_ue_recv(x, edges, sources, targets, out_size)",
    aliases=_ALIASES,
)
def send_nodes_and_edges(
    g: Lowering,
    x: Tensor,
    edges: Tensor,
    sources: Tensor,
    targets: Tensor,
    *,
    message_op: Message = "ADD",
    reduce_op: Pooling = "SUM",
    out_size: Size = 0,
) -> Tensor:
    """As `graph_send_recv`, but each message is the sum or the product of the source's row and the edge's own."""
    messages = _combine(g, _rows_at(g, x, sources), edges, message_op)
    return _pool_rows(g, messages, targets, choose(out_size > 0, out_size, x.shape[0]), reduce_op)


@operator("graph_send_uv", inputs=["x", "y", "src_index", "dst_index"], outputs=["out"], pir="send_uv")
def edge_features(
    g: Lowering, x: Tensor, y: Tensor, sources: Tensor, targets: Tensor, *, message_op: Message = "ADD"
) -> Tensor:
    """For each edge, the sum or the product of its source's row of `x` and its target's row of `y`."""
    return _combine(g, _rows_at(g, x, sources), _rows_at(g, y, targets), message_op)
