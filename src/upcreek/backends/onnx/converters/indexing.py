"""Operators whose pattern of access depends on data."""

from __future__ import annotations

import numpy as np

from upcreek.backends.onnx.converters.table import converts, rewrites
from upcreek.backends.onnx.operators import emit
from upcreek.ir import Node, Type, Value
from upcreek.ops import Gather, NonZero, Scatter, SearchSorted
from upcreek.ops.indexing import INT64
from upcreek.passes.decompositions import indexing
from upcreek.passes.rewrite import Rewriter

_REDUCTIONS = {"add": "add", "multiply": "mul", "maximum": "max", "minimum": "min"}


@converts(Gather)
def gather(g: Rewriter, op: Gather, node: Node) -> Value:
    return emit(g, "Gather", node.output.type, *node.inputs, axis=op.axis)


@converts(Scatter)
def scatter(g: Rewriter, op: Scatter, node: Node) -> Value:
    x, indices, updates = node.inputs
    if op.combine == "assign":
        # ONNX does not say which update of a repeated index wins, so all of them become the last.
        last = g.emit(Scatter("maximum"), g.full(x.shape[:1], 0, INT64), indices, g.iota(indices.size))
        return emit(g, "ScatterND", x.type, x, g.unsqueeze(indices, 1), g.gather(updates, g.gather(last, indices)))
    if x.dtype == np.float16:
        return g.cast(g.emit(op, g.cast(x, np.float32), indices, g.cast(updates, np.float32)), x.dtype)
    # Not ScatterND, whose threads race for a repeated index in ONNX Runtime.
    places = g.expand(g.reshape(indices, (indices.size, *(1,) * (x.rank - 1))), updates.shape)
    return emit(g, "ScatterElements", x.type, x, places, updates, reduction=_REDUCTIONS[op.combine])


@converts(NonZero)
def nonzero(g: Rewriter, op: NonZero, node: Node) -> Value:
    return g.flatten(emit(g, "NonZero", Type(INT64, (1, op.count.size)), *node.inputs, fresh=op.defines))


rewrites(SearchSorted)(indexing.search_positions)
rewrites(SearchSorted)(indexing.search_sorted)
