"""Updates of slices, and searches in sorted vectors."""

from __future__ import annotations

from numpy.typing import DTypeLike

from upcreek.ir import Node, Shape, Value, same
from upcreek.ir.sizes import choose
from upcreek.ops import (
    Cumsum,
    Iota,
    Scatter,
    SearchSorted,
    Slice,
    UpdateSlice,
)
from upcreek.ops.indexing import INT64
from upcreek.ops.movement import with_size
from upcreek.passes.rewrite import Rewriter


def cut_axes(op: Slice | UpdateSlice, whole: Shape, part: Shape) -> list[int]:
    axes = enumerate(zip(op.starts, op.steps, whole, part))
    return [
        axis for axis, (start, step, size, count) in axes if not (same(start, 0) and step == 1 and same(size, count))
    ]


def update_slice(g: Rewriter, op: UpdateSlice, node: Node) -> Value:
    """One axis at a time: update the band that the first cut axis selects, then put the band back."""
    x, update = node.inputs
    if not (axes := cut_axes(op, x.shape, update.shape)):
        return update
    axis = axes[0]
    start, step, count = op.starts[axis], op.steps[axis], update.shape[axis]
    others = UpdateSlice(with_size(op.starts, axis, 0), (*op.steps[:axis], 1, *op.steps[axis + 1 :]))
    band = g.emit(others, g.part(x, axis, start, count, step), update)
    if step != 1:
        rows = g.emit(Scatter(), g.move_axis(x, axis, 0), g.iota(count) * step + start, g.move_axis(band, axis, 0))
        return g.move_axis(rows, 0, axis)
    start = choose(count > 0, start, 0)
    parts = [g.part(x, axis, 0, start), band, g.part(x, axis, start + count, x.shape[axis] - start - count)]
    return g.concat([part for part in parts if part is band or not same(part.shape[axis], 0)], axis)


def search_positions(g: Rewriter, op: SearchSorted, node: Node, dtype: DTypeLike = INT64) -> Value | None:
    """A search for 0, 1, 2... in linear time: scatter a 1 at each edge, and take the cumulative sum."""
    edges, values = node.inputs
    if not (values.producer and isinstance(values.producer.op, Iota)):
        return None
    marked = g.clip(edges if op.right else edges + 1, 0, values.size)
    marks = g.emit(Scatter("add"), g.full([values.size + 1], 0, dtype), marked, g.full(edges.shape, 1, dtype))
    return g.cast(g.part(g.emit(Cumsum(0), marks), 0, 0, values.size), INT64)


def search_sorted(g: Rewriter, op: SearchSorted, node: Node) -> Value:
    edges, values = node.inputs
    column = g.unsqueeze(values, -1)
    passed = ~(column < edges if op.right else column <= edges)  # NaN passes every edge
    return g.reduce("sum", g.cast(passed, INT64), [-1])
