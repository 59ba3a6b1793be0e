"""Encoding, decoding, clipping and comparing boxes."""

from __future__ import annotations

from typing import Literal

from upcreek.errors import ModelError
from upcreek.frontends.common.values import Sequences, Tensor
from upcreek.frontends.paddle.boxes import (
    cells,
    clip_boxes,
    decode_boxes,
    halves,
    image_offsets,
    image_sizes,
    require_boxes,
)
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size
from upcreek.ops.segments import sequence_numbers


@operator("box_coder", inputs=["PriorBox", "PriorBoxVar", "TargetBox"], outputs=["OutputBox"], pir="box_coder")
def box_coder(
    g: Lowering,
    prior_box: Sequences,
    prior_box_var: Tensor | None,
    target_box: Sequences,
    *,
    code_type: Literal["encode_center_size", "decode_center_size"] = "encode_center_size",
    box_normalized: bool = True,
    axis: int = 0,
    variance: list[float] | None,
) -> Sequences:
    """Encode each target box as its shift and log scale from each prior box, or decode such codes into boxes.

    Codes are in units of the variances: a tensor with a row for each prior, or else the attribute `variance`. Decoding
    pairs the priors with the second axis of the codes, or with `axis` 1 with the first.
    """
    priors, targets, pixel_offset = prior_box.data, target_box.data, int(not box_normalized)
    require_boxes(g, priors, 2)
    if axis not in (0, 1) or len(variance or []) not in (0, 4):
        raise ModelError(f"axis must be 0 or 1 and variance four numbers, not {axis} and {variance}")
    units = prior_box_var or g.constant([variance or [1] * 4], priors.dtype)

    if code_type == "decode_center_size":
        require_boxes(g, targets, 3)
        if axis == 1:
            priors, units = g.unsqueeze(priors, 1), g.unsqueeze(units, 1)
        boxes = decode_boxes(g, priors, targets * units, pixel_offset)
        return Sequences(boxes, (prior_box if axis == 1 else target_box).offsets)

    require_boxes(g, targets, 2)
    prior_start, prior_end = halves(g, priors)
    start, end = halves(g, g.unsqueeze(targets, 1))
    prior_size = prior_end - prior_start + pixel_offset
    shift = ((start + end) / 2 - (prior_start + prior_size / 2)) / prior_size
    growth = g.apply("log", g.apply("abs", (end - start + pixel_offset) / prior_size))
    return Sequences(g.concat([shift, growth], -1) / units, target_box.offsets)


@operator("box_clip", inputs=["Input", "ImInfo"], outputs=["Output"], pir="box_clip", offsets="boxes")
def box_clip(g: Lowering, boxes: Sequences, im_info: Tensor) -> Tensor:
    """Clip each image's sequence of boxes to its size before scaling. `ImInfo` has rows of height, width and scale."""
    require_boxes(g, boxes.data, 2, 3)
    rows = boxes.data.shape[0]
    sizes = g.apply("floor", image_sizes(g, im_info) / g.part(im_info, 1, 2, 1) + 0.5)
    sizes = g.gather(sizes, sequence_numbers(g, image_offsets(g, boxes, None), rows))
    return clip_boxes(g, boxes.data, g.reshape(sizes, (rows, *[1] * (boxes.data.rank - 2), 2)) - 1)


@operator("iou_similarity", inputs=["X", "Y"], offsets="x")
def iou_similarity(g: Lowering, x: Tensor, y: Tensor, *, box_normalized: bool = True) -> Tensor:
    """The intersection over union of each box of `x` with each of `y`. Boxes in pixels include their last pixel."""

    def area(start: Tensor, end: Tensor) -> Tensor:
        return g.reduce("prod", end - start + int(not box_normalized), [-1])

    require_boxes(g, x, 2)
    require_boxes(g, y, 2)
    (x_start, x_end), (y_start, y_end) = halves(g, g.unsqueeze(x, 1)), halves(g, y)
    sides = g.minimum(x_end, y_end) - g.maximum(x_start, y_start) + int(not box_normalized)
    shared = g.reduce("prod", g.maximum(sides, 0), [-1])
    return shared / (area(x_start, x_end) + area(y_start, y_end) - shared + 1e-10)


@operator("yolo_box", inputs=["X", "ImgSize"], outputs=["Boxes", "Scores"], pir="yolo_box")
def yolo_box(
    g: Lowering,
    x: Tensor,
    img_size: Tensor,
    *,
    anchors: list[int],
    class_num: int = 1,
    conf_thresh: float = 0.01,
    downsample_ratio: int = 32,
    clip_bbox: bool = True,
    scale_x_y: float = 1.0,
    iou_aware: bool = False,
    iou_aware_factor: float = 0.5,
) -> tuple[Tensor, Tensor]:
    """Decode a YOLOv3 head into boxes in the pixels of each image, and a score for each box and class.

    Both are zero where the confidence is below `conf_thresh`. With `iou_aware`, the first channels predict each
    anchor's overlap, which is blended into its confidence.
    """
    if not anchors or len(anchors) % 2:
        raise ModelError(f"anchors must be pairs of a width and a height, not {anchors}")
    count, fields = len(anchors) // 2, 5 + class_num
    g.require(x.rank == 4, "it takes a feature map of 4 axes, not {}", x.shape)
    images, channels, height, width = x.shape
    wanted = count * (fields + iou_aware)
    g.require(channels == wanted, "its anchors and classes need {} channels, not {}", wanted, channels)
    g.require(img_size.size == 2 * images, "{} images cannot have the sizes {}", images, img_size.shape)

    def by_cell(part: Tensor, size: int) -> Tensor:
        return g.move_axis(g.reshape(part, (images, count, size, height, width)), 2, -1)

    def sigmoid(logits: Tensor) -> Tensor:
        return g.apply("sigmoid", logits)

    overlaps, predictions = g.split(x, 1, [count * iou_aware, count * fields])
    shift, growth, objectness, classes = g.split(by_cell(predictions, fields), -1, [2, 2, 1, class_num])
    confidence = sigmoid(objectness)
    if iou_aware:
        confidence = confidence ** (1 - iou_aware_factor) * sigmoid(by_cell(overlaps, 1)) ** iou_aware_factor

    # Paddle 1 takes the grid to be square.
    grid: list[Size] = [height if g.written_before(2) else width, height]
    pixels = g.reshape(g.cast(image_sizes(g, img_size), x.dtype), (images, 1, 1, 1, 2))
    cell = pixels / g.cast(g.sizes(grid), x.dtype)
    centre = (g.cast(cells(g, height, width), x.dtype) + sigmoid(shift) * scale_x_y - (scale_x_y - 1) / 2) * cell
    priors = g.reshape(g.constant(anchors, x.dtype), (count, 1, 1, 2)) / (2 * downsample_ratio)
    reach = g.apply("exp", growth) * priors * cell
    start, end = centre - reach, centre + reach
    if clip_bbox:
        start, end = g.maximum(start, 0), g.minimum(end, pixels - 1)

    def unless_doubtful(result: Tensor) -> Tensor:
        kept = g.where(confidence < conf_thresh, 0, result)
        return g.reshape(kept, (images, count * height * width, result.shape[-1]))

    return unless_doubtful(g.concat([start, end], -1)), unless_doubtful(confidence * sigmoid(classes))
