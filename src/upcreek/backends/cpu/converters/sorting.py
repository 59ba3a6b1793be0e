"""Operators that put elements in order and keep the best."""

from __future__ import annotations

import numpy as np

from upcreek.backends.cpu.converters.reduction import along
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.lines import Lines
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.nms import Choices, ListChoices, Sift, Suppress
from upcreek.backends.cpu.kernels.top_k import Ranking, SortRows
from upcreek.backends.cpu.native.values import INT64
from upcreek.ir import Node, Size, Value, prod
from upcreek.ir.sizes import minimum
from upcreek.ops import NonMaxSuppression, Sort
from upcreek.ops.movement import invert, permute
from upcreek.runtime.views import View, is_contiguous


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
    candidates, choices = (_choices(e, images, classes, room) for room in (count, most))
    limits = e.constant(np.array([op.score_threshold, op.iou_threshold, op.eta], scores.dtype)).address
    copies, total = e.temporary(scores.dtype, scores.shape).address, e.temporary(INT64, ())
    e.call(Sift(*_score_lines(e, scores), limits, candidates, copies))
    ranking = Ranking(count, most, descending=True)
    e.call(Suppress(e.dense(boxes).address, candidates, copies, ranking, limits.plus(1), op.pixel_offset, choices))
    e.call(ListChoices(choices, total.address, only_count=True))
    e.program.read(op.count, total.address.byte)
    output = e.output(node.output)
    e.call(ListChoices(choices, output.address, only_count=False))
    return output


def _choices(e: Emitter, images: Size, classes: Size, most: Size) -> Choices:
    counts, boxes = (e.temporary(INT64, shape).address for shape in ((images, classes), (images, classes, most)))
    return Choices(images, classes, most, counts, boxes)


def _score_lines(e: Emitter, scores: Value) -> tuple[Lines, Matrix]:
    """A detector's last layer leaves the classes of a box side by side, and then vectors lie across them."""
    (images, classes, count), lanes = scores.shape, e.target.lanes
    if by_box := along(e.view(scores).transposed([0, 2, 1]), range(1, 2)):
        return Lines(images, count, classes, lanes), by_box
    return Lines(images * classes, count, 1, lanes), adjacent_columns(e, scores)
