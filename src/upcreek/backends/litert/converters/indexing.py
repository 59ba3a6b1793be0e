"""Operators whose pattern of access depends on data. An NPU checks no index, so the graph itself does."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from upcreek.backends.litert.converters.elementwise import is_nan
from upcreek.backends.litert.converters.table import converts, needs, rewrites
from upcreek.backends.litert.operators import FLOAT32, INT32, emit, numbers, stop_unless
from upcreek.ir import Node, Size, Type, Value, same
from upcreek.ir.sizes import symbols_of
from upcreek.ops import Builder, Ensure, Gather, Scatter, SearchSorted, SegmentReduce, movement
from upcreek.ops.reduction import extreme
from upcreek.ops.segments import MISFIT
from upcreek.passes.decompositions import indexing, sequences
from upcreek.passes.rewrite import Rewriter


@converts(Ensure)
def ensure(g: Rewriter, op: Ensure, node: Node) -> Value:
    stop_unless(g, node.inputs[1], op.message)
    return node.inputs[0]


def _checked(g: Builder, indices: Value, size: Size) -> Value:
    """The indices as int32. One that is out of range fails the run, and is clamped so that later nodes are safe."""
    inside = g.clip(indices, 0, size - 1)
    stop_unless(g, g.equal(inside, indices), f"an index is outside [0, {size})")
    return g.cast(inside, INT32)


@converts(Gather)
def gather(g: Rewriter, op: Gather, node: Node) -> Value:
    x, indices = node.inputs
    inside = _checked(g, indices, x.shape[op.axis])
    if same(x.size, 0):
        return g.full(node.output.shape, 0, x.dtype)
    return emit(g, "GATHER", node.output.type, x, inside, axis=op.axis)


@converts(Scatter)
def scatter(g: Rewriter, op: Scatter, node: Node) -> Value:
    x, indices, updates = node.inputs
    if same(updates.size, 0):
        return x
    if op.combine == "assign":
        last = g.emit(Scatter("maximum"), g.full(x.shape[:1], -1, INT32), indices, g.cast(g.iota(indices.size), INT32))
        is_written = g.reshape(last >= 0, (x.shape[0], *(1,) * (x.rank - 1)))
        return g.where(is_written, g.gather(updates, g.maximum(last, 0)), x)
    takes = op.combine in ("add", "maximum") and x.dtype in (FLOAT32, INT32)
    needs(takes, f"it cannot scatter {x.dtype} by {op.combine}")
    rows = _checked(g, indices, x.shape[0])
    combined = _combine_rows(g, op, x.type, rows, updates)
    if op.combine == "maximum" and x.dtype == FLOAT32:
        # The kernel starts from the lowest finite number, and ignores NaN.
        classes = g.cast(updates > -math.inf, INT32) + 2 * g.cast(is_nan(g, updates), INT32)
        found = _combine_rows(g, op, Type(INT32, x.shape), rows, classes)
        combined = g.where(found > 1, math.nan, g.where(found < 1, -math.inf, combined))
    return g.apply(op.combine, x, combined)


def _combine_rows(g: Builder, op: Scatter, type_: Type, rows: Value, updates: Value) -> Value:
    if rows.constant is not None and updates.constant is not None and not symbols_of(type_.shape):
        neutral = 0 if op.combine == "add" else extreme("max", updates.dtype)
        start = np.full(movement.numbers(type_.shape), neutral, type_.dtype)
        return g.constant(op.compute(start, rows.constant, updates.constant))
    kind = "UNSORTED_SEGMENT_SUM" if op.combine == "add" else "UNSORTED_SEGMENT_MAX"
    return emit(g, kind, type_, updates, rows, numbers(g, type_.shape[0]))


@rewrites(SegmentReduce)
def segment_reduce(g: Rewriter, op: SegmentReduce, node: Node) -> Value:
    x, offsets = node.inputs
    ends = g.concat([g.slice(offsets, 0, 0, 1), g.slice(offsets, 0, -1)], 0)
    stop_unless(g, g.equal(ends, g.sizes([0, x.shape[0]])), MISFIT)
    stop_unless(g, g.slice(offsets, 0, 0, -1) <= g.slice(offsets, 0, 1), MISFIT)
    return sequences.scatter_segments(g, op, node)


rewrites(SearchSorted)(partial(indexing.search_positions, dtype=INT32))
rewrites(SearchSorted)(indexing.search_sorted)
