"""The region proposals of two-stage detectors, and their way through a feature pyramid."""

from __future__ import annotations

import math

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.indices import first_of_each_group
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
from upcreek.ir.sizes import minimum, prod
from upcreek.ops import NonMaxSuppression, SearchSorted
from upcreek.ops.segments import sequence_numbers

_LARGEST_GROWTH = math.log(1000 / 16)


@operator(
    "generate_proposals",
    "generate_proposals_v2",
    inputs=["Scores", "BboxDeltas", "ImShape ImInfo", "Anchors", "Variances"],
    outputs=["RpnRois", "RpnRoiProbs", "RpnRoisNum", "RpnRoisLod"],
    pir="generate_proposals -> RpnRois, RpnRoiProbs, RpnRoisNum",
    aliases={"pre_nms_top_n": "pre_nms_topN", "post_nms_top_n": "post_nms_topN"},
)
def generate_proposals(
    g: Lowering,
    scores: Tensor,
    bbox_deltas: Tensor,
    im_shape: Tensor,
    anchors: Tensor,
    variances: Tensor,
    *,
    pre_nms_top_n: int,
    post_nms_top_n: int,
    nms_thresh: float,
    min_size: float,
    eta: float,
    pixel_offset: bool = True,
) -> tuple[Sequences, Sequences, Tensor, Tensor]:
    """Decode each image's best anchors, clip them, drop those below `min_size`, and suppress overlaps.

    It gives the boxes, their scores and each image's count. Since Paddle 2, an image with none gets one box of zeros.
    """
    g.require(scores.rank == bbox_deltas.rank == 4, "the scores {} and deltas {} need 4 axes", scores, bbox_deltas)
    images, count = scores.shape[0], prod(scores.shape[1:])
    scores = g.reshape(g.move_axis(scores, 1, -1), (images, count))
    best = order_of(g, scores, minimum(count, pre_nms_top_n) if pre_nms_top_n > 0 else count, descending=True)
    places = g.coordinates_along(best, 1)
    scores = g.gather_nd(scores, places)
    deltas = g.gather_nd(g.reshape(g.move_axis(bbox_deltas, 1, -1), (images, count, 4)), places)
    anchors, variances = (g.gather(g.reshape(table, (count, 4)), best) for table in (anchors, variances))

    extra = int(pixel_offset)
    limits = g.constant([math.inf, math.inf, _LARGEST_GROWTH, _LARGEST_GROWTH], deltas.dtype)
    sizes = g.unsqueeze(image_sizes(g, im_shape), 1)
    boxes = clip_boxes(g, decode_boxes(g, anchors, g.minimum(deltas * variances, limits), extra), sizes - extra)
    start, end = halves(g, boxes)
    is_first_form = g.spelling == "generate_proposals" and not g.is_pir
    sides = (end - start) / g.unsqueeze(g.part(im_shape, 1, 2, 1), 1) if is_first_form else end - start
    valid = g.reduce("min", sides + extra, [2]) >= max(min_size, 1)

    if not g.written_before(2):
        # One more candidate, the box of zeros, stands only where no other does.
        valid = g.concat([valid, ~g.reduce("max", valid, [1], keep=True)], 1)
        boxes, scores = g.pad(boxes, [(0, 0), (0, 1), (0, 0)]), g.pad(scores, [(0, 0), (0, 1)])
    suppress = NonMaxSuppression(-math.inf, None, nms_thresh if nms_thresh > 0 else 1, min(eta, 1), extra)
    found = g.emit(suppress, boxes, g.unsqueeze(g.where(valid, scores, -math.inf), 1))
    if nms_thresh > 0 and post_nms_top_n > 0:
        found = g.gather(found, first_of_each_group(g, column(g, found, 0), post_nms_top_n))
    image, box = column(g, found, 0), column(g, found, 2)
    offsets = offsets_of_images(g, image, images)
    levels = (offsets,) if is_first_form else ()
    rois, probabilities = g.gather_nd(boxes, [image, box]), g.unsqueeze(g.gather_nd(scores, [image, box]), 1)
    ends = g.slice(offsets, 0, 1)
    return Sequences(rois, levels), Sequences(probabilities, levels), counts_of_images(g, offsets), ends


@operator(
    "distribute_fpn_proposals",
    inputs=["FpnRois", "RoisNum"],
    outputs=["MultiFpnRois", "MultiLevelRoIsNum", "RestoreIndex"],
    pir="distribute_fpn_proposals",
)
def distribute_fpn_proposals(
    g: Lowering,
    fpn_rois: Sequences,
    rois_num: Tensor | None,
    *,
    min_level: int,
    max_level: int,
    refer_level: int,
    refer_scale: int,
    pixel_offset: bool = True,
) -> tuple[list[Sequences], list[Tensor], Tensor]:
    """Sort boxes by size onto the levels of a pyramid: a side of `refer_scale` is `refer_level`, twice that the next.

    It gives each level's boxes and counts by image, and where each box stands once the levels are joined.
    """
    if not 0 <= max_level - min_level < 64 or refer_scale <= 0:
        raise ModelError(f"it cannot have the levels {min_level} to {max_level} and the refer_scale {refer_scale}")
    boxes = fpn_rois.data
    require_boxes(g, boxes, 2)
    offsets = image_offsets(g, fpn_rois, rois_num)
    image = sequence_numbers(g, offsets, boxes.shape[0])
    start, end = halves(g, boxes)
    area = g.where(g.reduce("min", end - start, [1]) < 0, 0, g.reduce("prod", end - start + int(pixel_offset), [1]))
    scale = g.apply("sqrt", area) / refer_scale + 1e-6
    # Comparing with powers of two avoids the rounding of a logarithm.
    borders = [2.0 ** (level + 1 - refer_level) for level in range(min_level, max_level)]
    level = g.emit(SearchSorted(right=True), g.constant(borders, scale.dtype), scale)

    members = [g.nonzero(g.equal(level, position)) for position in range(len(borders) + 1)]
    parts = [offsets_of_images(g, g.gather(image, rows), offsets.size - 1) for rows in members]
    rois = [Sequences(g.gather(boxes, rows), (part,)) for rows, part in zip(members, parts)]
    restore = g.unsqueeze(g.cast(order_of(g, order_of(g, level)), np.int32), 1)
    return rois, [counts_of_images(g, part) for part in parts], restore


@operator(
    "collect_fpn_proposals",
    inputs=["MultiLevelRois", "MultiLevelScores", "MultiLevelRoIsNum"],
    outputs=["FpnRois", "RoisNum"],
    pir="collect_fpn_proposals",
    aliases={"post_nms_topn": "post_nms_topN"},
)
def collect_fpn_proposals(
    g: Lowering, rois: list[Sequences], scores: list[Sequences], counts: list[Tensor] | None, *, post_nms_topn: int
) -> tuple[Sequences, Tensor]:
    """The best `post_nms_topN` boxes of all levels and images, by image and then by score, and their counts."""
    if len(rois) != len(scores) or len(counts or rois) != len(rois):
        raise ModelError("its boxes, scores and counts are for different numbers of levels")
    offsets = [image_offsets(g, level, counts[i] if counts else None) for i, level in enumerate(scores)]
    image = g.concat([sequence_numbers(g, part, level.data.shape[0]) for part, level in zip(offsets, scores)], 0)
    score = g.concat([g.flatten(level.data) for level in scores], 0)
    best = order_of(g, score, minimum(score.size, post_nms_topn), descending=True)
    best = g.gather(best, order_of(g, g.gather(image, best)))
    collected = offsets_of_images(g, g.gather(image, best), offsets[0].size - 1)
    boxes = g.gather(g.concat([level.data for level in rois], 0), best)
    return Sequences(boxes, (collected,)), counts_of_images(g, collected)
