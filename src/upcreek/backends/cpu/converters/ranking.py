"""Operators that put elements in order and keep the best."""

from __future__ import annotations

import numpy as np

from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.ranking import Ranking, SortRows
from upcreek.backends.cpu.kernels.suppression import Choices, ListChoices, Suppress
from upcreek.backends.cpu.native.terms import INT64
from upcreek.backends.cpu.views import View, is_contiguous
from upcreek.ir import Node, Value, prod
from upcreek.ir.sizes import minimum
from upcreek.ops import NonMaxSuppression, Sort
from upcreek.ops.movement import invert, permute


def adjacent_columns(e: Emitter, source: Value | View) -> Matrix:
    """A matrix whose columns are the last axis, copied unless they are next to each other."""
    view = e.view(source) if isinstance(source, Value) else source
    return Matrix.of(view if is_contiguous(view.axes[-1]) else e.dense(source))


@converts(Sort)
def sort(e: Emitter, op: Sort, node: Node) -> list[View]:
    (x,) = node.inputs
    order = [*(axis for axis in range(x.rank) if axis != op.axis), op.axis]
    source, (*outer, length) = adjacent_columns(e, e.view(x).transposed(order)), permute(x.shape, order)
    is_last = op.axis == x.rank - 1
    outputs = [e.output(value) if is_last else e.temporary(value.dtype, (*outer, op.count)) for value in node.outputs]
    e.call(SortRows(source, prod(outer), Ranking(length, op.count, op.descending), *(view.address for view in outputs)))
    return [view.transposed(invert(order)) for view in outputs]


@converts(NonMaxSuppression)
def non_max_suppression(e: Emitter, op: NonMaxSuppression, node: Node) -> View:
    boxes, scores = node.inputs
    images, classes, count = scores.shape
    most = count if op.top_k is None else minimum(count, op.top_k)
    counts, numbers, total = (e.temporary(INT64, shape) for shape in ((images, classes), (images, classes, most), ()))
    choices = Choices(images, classes, most, counts.address, numbers.address)
    limits = e.constant(np.array([op.score_threshold, op.iou_threshold, op.eta], scores.dtype))
    candidates = adjacent_columns(e, scores), Ranking(count, most, descending=True)
    e.call(Suppress(e.dense(boxes).address, *candidates, limits.address, op.pixel_offset, choices))
    e.call(ListChoices(choices, total.address, only_count=True))
    e.program.read(op.count, total.address.byte)
    output = e.output(node.output)
    e.call(ListChoices(choices, output.address, only_count=False))
    return output
