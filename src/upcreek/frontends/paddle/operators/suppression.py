"""The non-maximum suppression family. Each finds rows of (image, class, box), and then reads off what they point to."""

from __future__ import annotations

import math

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.indices import first_of_each_group, gather_along
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.boxes import (
    clip_boxes,
    column,
    counts_of_images,
    decode_boxes,
    halves,
    image_offsets,
    image_sizes,
    offsets_of_images,
    order_of,
    require_boxes,
)
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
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


@operator("retinanet_detection_output", inputs=["BBoxes", "Scores", "Anchors", "ImInfo"])
def retinanet_detection_output(
    g: Lowering,
    bboxes: list[Tensor],
    scores: list[Tensor],
    anchors: list[Tensor],
    im_info: Tensor,
    *,
    score_threshold: float,
    nms_top_k: int,
    keep_top_k: int,
    nms_threshold: float,
    nms_eta: float = 1.0,
) -> Sequences:
    """Decode the best `nms_top_k` pairs of anchor and class on each level, and suppress overlaps within each class.

    The last level takes any score above 0. Boxes are scaled back to the original image, and clipped to it. Each
    image's rows of class (from 1), score and box come best first.
    """
    if not len(bboxes) == len(scores) == len(anchors):
        raise ModelError("its boxes, scores and anchors are for different numbers of levels")
    thresholds = [score_threshold] * (len(scores) - 1) + [0]
    levels = [_best_of_level(g, *level, nms_top_k) for level in zip(bboxes, scores, anchors, thresholds)]
    boxes, label, score = (g.concat(parts, 1) for parts in zip(*levels))
    (images, count), classes = score.shape, scores[0].shape[2]
    sizes, scale = g.unsqueeze(image_sizes(g, im_info), 1), g.unsqueeze(g.part(im_info, 1, 2, 1), 1)
    boxes = clip_boxes(g, boxes / scale, g.apply("floor", sizes / scale + 0.5) - 1)

    is_of_class = g.equal(g.unsqueeze(label, 1), g.iota(classes, axis=1, rank=3))
    suppress = NonMaxSuppression(-math.inf, None, nms_threshold, min(nms_eta, 1), pixel_offset=1)
    found = g.emit(suppress, boxes, g.where(is_of_class, g.unsqueeze(score, 1), -math.inf))
    image = column(g, found, 0)
    index = image * count + column(g, found, 2)
    score = g.gather(g.flatten(score), index)
    ranked = _ranked_by_image(g, image, images, score, keep_top_k)
    kept = (g.gather(values, ranked) for values in (image, column(g, found, 1) + 1, index, score))
    return _detections(g, boxes, images, *kept, has_offsets=True)[0]


def _best_of_level(
    g: Lowering, codes: Tensor, scores: Tensor, anchors: Tensor, threshold: float, top_k: int
) -> tuple[Tensor, Tensor, Tensor]:
    """The boxes, classes and scores of each image's best pairs. A score that fails the threshold is -inf."""
    require_boxes(g, codes, 3)
    require_boxes(g, anchors, 2)
    complaint = ("the boxes {}, scores {} and anchors {} do not match", codes.shape, scores.shape, anchors.shape)
    g.require(scores.rank == 3, *complaint)
    images, count, classes = scores.shape
    for have, want in zip((*codes.shape[:2], anchors.shape[0]), (images, count, count)):
        g.require(have == want, *complaint)
    scores = g.reshape(g.where(scores > threshold, scores, -math.inf), (images, count * classes))
    best = order_of(g, scores, None if top_k < 0 else minimum(count * classes, top_k), descending=True)
    anchor = best // classes
    boxes = decode_boxes(g, g.gather(anchors, anchor), gather_along(g, codes, anchor, 1), 1)
    return boxes, best - anchor * classes, gather_along(g, scores, best, 1)


@operator("nms", inputs=["Boxes"], outputs=["KeepBoxesIdxs"], pir="nms", aliases={"threshold": "iou_threshold"})
def nms(g: Lowering, boxes: Tensor, *, threshold: float = 1.0) -> Tensor:
    """The positions of the boxes, given best first, that overlap no box kept before them by more than `threshold`."""
    require_boxes(g, boxes, 2)
    # Here a box with no area overlaps nothing, not even a copy of itself.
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
    best = _ranked_by_image(g, image, images, score, limit)
    return g.gather(best, order_of(g, best))


def _ranked_by_image(g: Lowering, image: Tensor, images: Size, score: Tensor, limit: int) -> Tensor:
    """The same positions, by image and then best first. A negative `limit` keeps all."""
    if same(images, 1):
        return order_of(g, score, None if limit < 0 else minimum(score.size, limit), descending=True)
    by_score = order_of(g, score, descending=True)
    by_image = g.gather(by_score, order_of(g, g.gather(image, by_score)))
    return by_image if limit < 0 else g.gather(by_image, first_of_each_group(g, image, limit))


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
