"""Sorting, top-k and non-maximum suppression."""

from __future__ import annotations

import numpy as np

from upcreek.backends.cpu.converters.reduction import as_lines
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.lines import Lines
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.nms import BoxLists, ListKeptBoxes, Suppress, ThresholdScores
from upcreek.backends.cpu.kernels.top_k import SortRows, TopK
from upcreek.backends.cpu.native.values import INT64
from upcreek.ir import Node, Size, Value, prod
from upcreek.ir.sizes import minimum
from upcreek.ops import NonMaxSuppression, Sort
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


@converts(NonMaxSuppression)
def non_max_suppression(e: Emitter, op: NonMaxSuppression, node: Node) -> View:
    boxes, scores = node.inputs
    images, classes, count = scores.shape
    capacity = count if op.top_k is None else minimum(count, op.top_k)
    candidates, kept = (_box_lists(e, images, classes, room) for room in (count, capacity))
    parameters = e.constant(np.array([op.score_threshold, op.iou_threshold, op.eta], scores.dtype)).address
    candidate_scores, total = e.temporary(scores.dtype, scores.shape).address, e.temporary(INT64, ())
    e.call(ThresholdScores(*_score_lines(e, scores), parameters, candidates, candidate_scores))
    top_k = TopK(count, capacity, descending=True)
    suppress = Suppress(
        boxes=e.dense(boxes).address,
        candidates=candidates,
        scores=candidate_scores,
        top_k=top_k,
        parameters=parameters.plus(1),
        pixel_offset=op.pixel_offset,
        selected=kept,
    )
    e.call(suppress)
    e.call(ListKeptBoxes(kept, total.address, only_count=True))
    e.program.read(op.count, total.address.byte)
    output = e.output(node.output)
    e.call(ListKeptBoxes(kept, output.address, only_count=False))
    return output


def _box_lists(e: Emitter, images: Size, classes: Size, capacity: Size) -> BoxLists:
    counts, boxes = (e.temporary(INT64, shape).address for shape in ((images, classes), (images, classes, capacity)))
    return BoxLists(images, classes, capacity, counts, boxes)


def _score_lines(e: Emitter, scores: Value) -> tuple[Lines, Matrix]:
    """A detector's last layer leaves the classes of a box contiguous, and then the classes are vectorised."""
    (images, classes, count), lanes = scores.shape, e.target.lanes
    if by_box := as_lines(e.view(scores).transposed([0, 2, 1]), range(1, 2)):
        return Lines(images, count, classes, lanes), by_box
    return Lines(images * classes, count, 1, lanes), contiguous_rows(e, scores)
