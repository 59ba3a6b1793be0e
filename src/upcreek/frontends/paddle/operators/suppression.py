"""The non-maximum suppression family. Each finds rows of (image, class, box), and then reads off what they point to."""

from __future__ import annotations

import math

import numpy as np

from upcreek.frontends.paddle.boxes import (
    column,
    counts_of_images,
    first_of_each_image,
    halves,
    image_offsets,
    offsets_of_images,
    order_of,
    require_boxes,
)
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.frontends.paddle.values import Sequences, Tensor
from upcreek.ir import Size, same
from upcreek.ir.sizes import choose, maximum, minimum
from upcreek.ops import MatrixSuppression, NonMaxSuppression, PolygonSuppression
from upcreek.ops.segments import sequence_numbers

Detections = tuple[Sequences, Sequences, Tensor]


@operator(
    "multiclass_nms",
    "multiclass_nms2",
    "multiclass_nms3",
    inputs=["BBoxes", "Scores", "RoisNum"],
    outputs=["Out", "Index", "NmsRoisNum"],
    pir="multiclass_nms3",
)
def multiclass_nms(
    g: Lowering,
    bboxes: Sequences,
    scores: Tensor,
    rois_num: Tensor | None,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float = 0.3,
    normalized: bool = True,
    nms_eta: float = 1.0,
    background_label: int = 0,
) -> Detections:
    """Suppress overlapping boxes within each class, and keep each image's best as rows of class, score and box.

    Scores are [images, classes, boxes] for boxes or polygons that the classes share, or [boxes, classes] where each
    class has its own boxes, divided among images by offsets or `RoisNum`. The other outputs are each row's position
    in the input and each image's count. With no detections, the form that has no `Index` gives [[-1]].
    """
    boxes = bboxes.data
    g.require(scores.rank in (2, 3) and boxes.rank == 3, "the boxes {} do not suit the scores {}", boxes, scores)
    suppress = NonMaxSuppression(score_threshold, _limit(nms_top_k), nms_threshold, min(nms_eta, 1), 1 - normalized)
    scores = _without_background(g, scores, background_label)
    if scores.rank == 3:
        images = scores.shape[0]
        found = _suppress_shared(g, suppress, boxes, scores)
    else:
        offsets = image_offsets(g, bboxes, rois_num)
        images = offsets.size - 1
        found = _suppress_own(g, suppress, boxes, scores, offsets)

    def read(found: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        image, label, box = (column(g, found, position) for position in range(3))
        index = image * boxes.shape[1] + box if scores.rank == 3 else box * boxes.shape[1] + label
        place = (image * scores.shape[1] + label) * scores.shape[2] + box if scores.rank == 3 else index
        return image, label, index, g.gather(g.flatten(scores), place)

    if keep_top_k >= 0:
        image, _, _, score = read(found)
        found = g.gather(found, _best_of_each_image(g, image, images, score, keep_top_k))
    has_offsets = g.spelling != "multiclass_nms3"
    rows, index, counts = _detections(g, boxes, images, *read(found), has_offsets=has_offsets)
    return _mark_if_empty(g, rows) if g.spelling == "multiclass_nms" else rows, index, counts


@operator("matrix_nms", inputs=["BBoxes", "Scores"], outputs=["Out", "Index", "RoisNum"], pir="matrix_nms")
def matrix_nms(
    g: Lowering,
    bboxes: Tensor,
    scores: Tensor,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    post_threshold: float = 0.0,
    use_gaussian: bool = False,
    gaussian_sigma: float = 2.0,
    background_label: int = 0,
    normalized: bool = True,
) -> Detections:
    """Lower each box's score by its overlap with better ones of its class, and keep those above `post_threshold`.

    The outputs are those of `multiclass_nms`, with each image's rows in the order of their new scores.
    """
    limits, sigma = (_limit(nms_top_k), _limit(keep_top_k)), gaussian_sigma if use_gaussian else None
    decay = MatrixSuppression(score_threshold, post_threshold, *limits, sigma, 1 - normalized)
    found, score = g.emit_all(decay, bboxes, _without_background(g, scores, background_label))
    image, label, box = (column(g, found, position) for position in range(3))
    has_offsets = g.written_before(2)
    index = image * bboxes.shape[1] + box
    return _detections(g, bboxes, scores.shape[0], image, label, index, score, has_offsets=has_offsets)


@operator("nms", inputs=["Boxes"], outputs=["KeepBoxesIdxs"], pir="nms", aliases={"threshold": "iou_threshold"})
def nms(g: Lowering, boxes: Tensor, *, threshold: float = 1.0) -> Tensor:
    """The positions of the boxes, given best first, that overlap no box kept before them by more than `threshold`."""
    require_boxes(g, boxes, 2)
    # Here a box with no area overlaps nothing, not even its twin.
    start, end = halves(g, boxes)
    nowhere = g.constant([math.inf, math.inf, -math.inf, -math.inf], boxes.dtype)
    boxes = g.where(g.reduce("min", end - start, [1], keep=True) > 0, boxes, nowhere)
    scores = g.full((1, 1, boxes.shape[0]), 1, boxes.dtype)
    return column(g, g.emit(NonMaxSuppression(0, None, threshold), g.unsqueeze(boxes, 0), scores), 2)


def _limit(top_k: int) -> int | None:
    return None if top_k < 0 else top_k


def _without_background(g: Lowering, scores: Tensor, label: int) -> Tensor:
    if label < 0:
        return scores
    return g.where(g.equal(g.iota(scores.shape[1], axis=1, rank=scores.rank), label), -math.inf, scores)


def _suppress_shared(g: Lowering, suppress: NonMaxSuppression, boxes: Tensor, scores: Tensor) -> Tensor:
    if g.decide(boxes.shape[2] == 4, likely=True):
        return g.emit(suppress, boxes, scores)
    polygons = g.reshape(boxes, (*boxes.shape[:2], g.pin(boxes.shape[2])))
    return g.emit(PolygonSuppression(**suppress.attributes), polygons, scores)


def _suppress_own(g: Lowering, suppress: NonMaxSuppression, boxes: Tensor, scores: Tensor, offsets: Tensor) -> Tensor:
    """Here it is the images that share a list of boxes, each seeing its own part, so they swap roles with classes."""
    rows, classes = scores.shape
    belongs = g.equal(sequence_numbers(g, offsets, rows), g.iota(offsets.size - 1, rank=2))
    by_image = g.where(belongs, g.unsqueeze(g.transpose(scores, [1, 0]), 1), -math.inf)
    swapped = g.emit(suppress, g.transpose(boxes, [1, 0, 2]), by_image)
    label, image, box = (column(g, swapped, position) for position in range(3))
    return g.gather(g.stack([image, label, box], 1), order_of(g, (image * classes + label) * rows + box))


def _best_of_each_image(g: Lowering, image: Tensor, images: Size, score: Tensor, limit: int) -> Tensor:
    """The rising positions of the `limit` best rows of each image."""
    if same(images, 1):
        best = order_of(g, score, minimum(score.size, limit), descending=True)
    else:
        by_score = order_of(g, score, descending=True)
        by_image = g.gather(by_score, order_of(g, g.gather(image, by_score)))
        best = g.gather(by_image, first_of_each_image(g, image, limit))
    return g.gather(best, order_of(g, best))


def _detections(
    g: Lowering,
    boxes: Tensor,
    images: Size,
    image: Tensor,
    label: Tensor,
    index: Tensor,
    score: Tensor,
    *,
    has_offsets: bool,
) -> Detections:
    chosen = g.gather(g.reshape(boxes, (boxes.shape[0] * boxes.shape[1], boxes.shape[2])), index)
    rows = g.concat([g.stack([g.cast(label, score.dtype), score], 1), chosen], 1)
    offsets = offsets_of_images(g, image, images)
    levels = (offsets,) if has_offsets else ()
    positions = g.unsqueeze(g.cast(index, np.int32), 1)
    return Sequences(rows, levels), Sequences(positions, levels), counts_of_images(g, offsets)


def _mark_if_empty(g: Lowering, rows: Sequences) -> Sequences:
    """[[-1]] with the offsets [0, 1] in place of no rows."""
    (count, width), (offsets,) = rows.data.shape, rows.offsets
    marked = g.part(g.pad(rows.data, [(0, 1), (0, 0)], -1), 0, 0, maximum(count, 1))
    both_forms = g.concat([offsets, g.constant([0, 1], offsets.dtype)], 0)
    offsets = g.part(both_forms, 0, choose(count > 0, 0, offsets.size), choose(count > 0, offsets.size, 2))
    return Sequences(g.part(marked, 1, 0, choose(count > 0, width, 1)), (offsets,))
