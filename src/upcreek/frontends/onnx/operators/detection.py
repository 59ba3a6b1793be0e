"""The choice among boxes, and sampling over them."""

from __future__ import annotations

import math

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.indices import first_of_each_group
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.onnx.lowering import Lowering, choice
from upcreek.frontends.onnx.registry import operator
from upcreek.ops import NonMaxSuppression, RoiAlign
from upcreek.ops.roi_align import MOST_SAMPLES


@operator("NonMaxSuppression")
def suppress(
    g: Lowering,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int,
) -> Tensor:
    """A box is any two opposite corners, or its centre and its sides. One that has no area overlaps nothing."""
    g.require(boxes.rank == 3 and boxes.dtype.kind == "f", "the boxes {} are not [images, boxes, 4]", boxes.shape)
    first, second = g.split(g.reshape(boxes, (*boxes.shape[:2], 4)), 2, [2, 2])
    start, end = (first - second / 2, first + second / 2) if center_point_box else (first, second)
    start, end = g.minimum(start, end), g.maximum(start, end)
    has_area, far = g.reduce("min", start < end, [2], keep=True), float(np.finfo(boxes.dtype).max)
    corners = g.concat([g.where(has_area, start, far), g.where(has_area, end, -far)], 2)
    lowest = -math.inf if score_threshold is None else g.number(score_threshold)
    op = NonMaxSuppression(lowest, None, 0.0 if iou_threshold is None else g.number(iou_threshold))
    kept, (limit,) = g.emit(op, corners, scores), [0] if most is None else g.sizes_of(g.scalar(most))
    if (limit >= scores.shape[2]) is True:
        return kept
    image, label, _ = (g.flatten(column) for column in g.split(kept, 1, [1, 1, 1]))
    return g.gather(kept, first_of_each_group(g, image * scores.shape[1] + label, limit))


@operator("RoiAlign")
def roi_align(
    g: Lowering,
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:
    modes = {"half_pixel": True, "output_half_pixel": False}
    aligned = choice("coordinate_transformation_mode", coordinate_transformation_mode, modes)
    if min(output_height, output_width) < 1 or sampling_ratio > MOST_SAMPLES:
        raise ModelError(f"it cannot take {sampling_ratio} samples on a grid of {output_height} by {output_width}")
    op = RoiAlign((output_height, output_width), spatial_scale, sampling_ratio, aligned)
    return g.emit(op, x, boxes, g.indices(images))
