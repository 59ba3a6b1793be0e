"""Sorting and top-k."""

from __future__ import annotations

from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.top_k import SortRows, TopK
from upcreek.ir import Node, Value, prod
from upcreek.ops import Sort
from upcreek.ops.movement import invert, permute
from upcreek.runtime.views import View, is_contiguous


def contiguous_rows(e: Emitter, source: Value | View) -> Matrix:
    """A matrix whose columns are the last axis, copied unless that axis is contiguous."""
    view = e.view(source) if isinstance(source, Value) else source
    return Matrix.of(view if is_contiguous(view.axes[-1]) else e.dense(source))


@converts(Sort)
def sort(e: Emitter, op: Sort, node: Node) -> list[View]:
    (x,) = node.inputs
    order = [*(axis for axis in range(x.rank) if axis != op.axis), op.axis]
    source = contiguous_rows(e, e.view(x).transposed(order))
    *outer, length = permute(x.shape, order)
    is_last = op.axis == x.rank - 1
    outputs = [e.output(value) if is_last else e.temporary(value.dtype, (*outer, op.count)) for value in node.outputs]
    e.call(SortRows(source, prod(outer), TopK(length, op.count, op.descending), *(view.address for view in outputs)))
    return [view.transposed(invert(order)) for view in outputs]
