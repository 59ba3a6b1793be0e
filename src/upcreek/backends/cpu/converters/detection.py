"""Non-maximum suppression (NMS) in its three forms, and RoI Align."""

from __future__ import annotations

import numpy as np

from upcreek.backends.cpu.converters.reduction import as_lines
from upcreek.backends.cpu.converters.sorting import contiguous_rows
from upcreek.backends.cpu.converters.table import converts
from upcreek.backends.cpu.emitter import Emitter
from upcreek.backends.cpu.kernels.iou import Boxes, Polygons
from upcreek.backends.cpu.kernels.lines import Lines
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.matrix_nms import DecayScores, ListRanked, RankDecayed
from upcreek.backends.cpu.kernels.nms import BoxLists, ListKeptBoxes, Suppress, ThresholdScores
from upcreek.backends.cpu.kernels.roi_align import AlignRegions
from upcreek.backends.cpu.kernels.top_k import TopK
from upcreek.backends.cpu.native.values import INT64
from upcreek.ir import Node, Size, Symbol, Value
from upcreek.ir.sizes import minimum
from upcreek.ops import MatrixSuppression, NonMaxSuppression, PolygonSuppression, RoiAlign
from upcreek.ops.movement import numbers
from upcreek.ops.roi_align import NOT_A_BOX
from upcreek.runtime.views import Address, View


@converts(NonMaxSuppression, PolygonSuppression)
def non_max_suppression(e: Emitter, op: NonMaxSuppression, node: Node) -> View:
    boxes, scores = node.inputs
    images, classes, count = scores.shape
    parameters = e.constant(np.array([op.score_threshold, op.iou_threshold, op.eta], scores.dtype)).address
    candidates, candidate_scores = _candidates(e, scores, parameters)
    top_k = _best(count, op.top_k)
    kept = _box_lists(e, images, classes, top_k.wanted)
    suppress = Suppress(
        boxes=e.dense(boxes).address,
        geometry=Polygons(*numbers(boxes.shape[2:])) if isinstance(op, PolygonSuppression) else Boxes(op.pixel_offset),
        candidates=candidates,
        scores=candidate_scores,
        top_k=top_k,
        parameters=parameters.plus(1),
        selected=kept,
    )
    e.call(suppress)
    _count_boxes(e, kept, op.count)
    output = e.output(node.output)
    e.call(ListKeptBoxes(kept, output.address, only_count=False))
    return output


@converts(MatrixSuppression)
def matrix_suppression(e: Emitter, op: MatrixSuppression, node: Node) -> list[View]:
    boxes, scores = node.inputs
    images, classes, count = scores.shape
    parameters = e.constant(np.array([op.score_threshold, op.post_threshold, op.sigma or 0], scores.dtype)).address
    candidates, decayed = _candidates(e, scores, parameters)
    sigma = None if op.sigma is None else parameters.plus(2)
    top_k, keep_top_k = _best(count, op.top_k), _best(classes * count, op.keep_top_k)
    e.call(DecayScores(e.dense(boxes).address, Boxes(op.pixel_offset), candidates, decayed, top_k, sigma))
    ranked = _box_lists(e, images, 1, keep_top_k.wanted)
    e.call(RankDecayed(candidates, decayed, parameters.plus(1), keep_top_k, ranked))
    _count_boxes(e, ranked, op.count)
    outputs = [e.output(value) for value in node.outputs]
    e.call(ListRanked(candidates, decayed, ranked, *(view.address for view in outputs)))
    return outputs


@converts(RoiAlign)
def roi_align(e: Emitter, op: RoiAlign, node: Node) -> View:
    x, boxes, images = node.inputs
    source = e.dense(e.view(x).transposed([0, 2, 3, 1]))
    output = e.temporary(x.dtype, (boxes.shape[0], *op.grid, x.shape[1]))
    kernel = AlignRegions(
        op=op,
        source=source.address,
        shape=tuple(source.shape),
        boxes=e.dense(boxes).address,
        images=e.dense(images).address,
        regions=boxes.shape[0],
        output=output.address,
    )
    e.call(kernel, NOT_A_BOX)
    return output.transposed([0, 3, 1, 2])


def _best(length: Size, limit: int | None) -> TopK:
    return TopK(length, length if limit is None else minimum(length, limit), descending=True)


def _candidates(e: Emitter, scores: Value, threshold: Address) -> tuple[BoxLists, Address]:
    """The boxes whose scores are above the threshold, and those scores."""
    candidates, their_scores = _box_lists(e, *scores.shape), e.temporary(scores.dtype, scores.shape).address
    e.call(ThresholdScores(*_score_lines(e, scores), threshold, candidates, their_scores))
    return candidates, their_scores


def _count_boxes(e: Emitter, lists: BoxLists, count: Symbol) -> None:
    total = e.temporary(INT64, ()).address
    e.call(ListKeptBoxes(lists, total, only_count=True))
    e.program.read(count, total.byte)


def _box_lists(e: Emitter, images: Size, classes: Size, capacity: Size) -> BoxLists:
    counts, boxes = (e.temporary(INT64, shape).address for shape in ((images, classes), (images, classes, capacity)))
    return BoxLists(images, classes, capacity, counts, boxes)


def _score_lines(e: Emitter, scores: Value) -> tuple[Lines, Matrix]:
    """A detector's last layer leaves the classes of a box contiguous, and then the classes are vectorised."""
    (images, classes, count), lanes = scores.shape, e.target.lanes
    if by_box := as_lines(e.view(scores).transposed([0, 2, 1]), range(1, 2)):
        return Lines(images, count, classes, lanes), by_box
    return Lines(images * classes, count, 1, lanes), contiguous_rows(e, scores)
