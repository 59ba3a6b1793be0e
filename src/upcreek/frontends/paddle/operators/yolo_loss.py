"""The loss of YOLOv3. `box_geometry.py` decodes its predictions."""

from __future__ import annotations

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.losses import logistic_loss
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size
from upcreek.ops import ArgReduce, Scatter
from upcreek.ops.indexing import INT64


def _overlap(g: Lowering, a: list[Tensor], b: list[Tensor]) -> Tensor:
    """The intersection over union of boxes, each given as its centre's x and y, its width and its height."""
    sides = [
        g.minimum(a[i] + a[i + 2] / 2, b[i] + b[i + 2] / 2) - g.maximum(a[i] - a[i + 2] / 2, b[i] - b[i + 2] / 2)
        for i in (0, 1)
    ]
    shared = g.maximum(sides[0], 0) * g.maximum(sides[1], 0)
    return shared / (a[2] * a[3] + b[2] * b[3] - shared)


def _columns(g: Lowering, x: Tensor, count: int) -> list[Tensor]:
    return [g.part(x, -1, column, 1) for column in range(count)]


def _predicted_boxes(g: Lowering, cells: Tensor, anchor_sizes: Tensor, scale: float) -> list[Tensor]:
    """From cells [batch, anchors, height, width, fields]. As in Paddle, both centres are divided by the height."""
    x, y, width, height = _columns(g, cells, 4)
    boxes = []
    for offset, axis in ((x, 3), (y, 2)):
        corner = g.cast(g.iota(cells.shape[axis], axis=axis, rank=5), cells.dtype)
        boxes.append((corner + g.apply("sigmoid", offset) * scale - (scale - 1) / 2) / cells.shape[2])
    for logarithm, size in zip((width, height), _columns(g, anchor_sizes, 2)):
        boxes.append(g.apply("exp", logarithm) * g.reshape(size, (cells.shape[1], 1, 1, 1)))
    return boxes


@operator(
    "yolov3_loss",
    inputs=["X", "GTBox", "GTLabel", "GTScore"],
    outputs=["Loss", "ObjectnessMask", "GTMatchMask"],
    pir="yolo_loss",
)
def yolo_loss(
    g: Lowering,
    x: Tensor,
    boxes: Tensor,
    labels: Tensor,
    scores: Tensor | None,
    *,
    anchors: list[int],
    anchor_mask: list[int],
    class_num: int = 1,
    ignore_thresh: float = 0.7,
    downsample_ratio: int = 32,
    use_label_smooth: bool = True,
    scale_x_y: float = 1,
) -> tuple[Tensor, Tensor, Tensor]:
    """YOLOv3's loss for each image, each cell's target objectness, and each true box's place in `anchor_mask` or -1.

    `boxes` holds centres and sizes as fractions of the image, and is padded with empty boxes. A cell whose prediction
    overlaps a true box by more than `ignore_thresh` has the objectness -1, and no loss unless a box belongs to it.
    """
    if len(anchors) % 2 or class_num < 1 or not all(0 <= 2 * index < len(anchors) for index in anchor_mask):
        raise ModelError("its anchors, anchor_mask and class_num do not fit together")
    g.require(x.rank == 4 and boxes.rank == 3, "it takes images and rows of boxes, not {} and {}", x.shape, boxes.shape)
    (batch, _, height, width), count, used = x.shape, boxes.shape[1], len(anchor_mask)
    grid: tuple[Size, ...] = (batch, used, height, width)
    cells = g.move_axis(g.reshape(x, (batch, used, class_num + 5, height, width)), 2, -1)
    sizes = g.constant(np.reshape(anchors, (-1, 2)), x.dtype) / (height * downsample_ratio)
    truth = _columns(g, g.reshape(boxes, (batch, count, 4)), 4)
    is_real = (truth[2] >= 1e-6) & (truth[3] >= 1e-6)
    scores = g.full((batch, count, 1), 1, x.dtype) if scores is None else g.reshape(scores, (batch, count, 1))

    predicted = _predicted_boxes(g, cells, g.gather(sizes, g.constant(anchor_mask, INT64)), scale_x_y)
    *spread_truth, spread_real = (g.reshape(part, (batch, 1, 1, 1, count)) for part in (*truth, is_real))
    is_near = spread_real & (_overlap(g, predicted, spread_truth) > ignore_thresh)
    objectness = -g.cast(g.reduce("sum", g.cast(is_near, INT64), [4]) > 0, x.dtype)

    # A true box belongs to the cell of its centre, and to the anchor that is most like it.
    anchor_sides = [g.flatten(side) for side in _columns(g, sizes, 2)]
    shared = g.minimum(truth[2], anchor_sides[0]) * g.minimum(truth[3], anchor_sides[1])
    likeness = shared / (truth[2] * truth[3] + anchor_sides[0] * anchor_sides[1] - shared)
    best = g.reshape(g.emit(ArgReduce(2, "max"), likeness), (batch, count, 1))
    places = [anchor_mask.index(index) if index in anchor_mask else -1 for index in range(len(anchors) // 2)]
    match = g.where(is_real, g.gather(g.constant(places, INT64), best), -1)
    is_matched = match >= 0
    column, row = g.cast(truth[0] * width, INT64), g.cast(truth[1] * height, INT64)
    coordinates = [g.iota(batch, rank=3), *(g.where(is_matched, index, 0) for index in (match, row, column))]
    owners = g.flat_index(coordinates, grid)

    owned = g.gather(g.reshape(cells, (objectness.size, class_num + 5)), g.squeeze(owners, 2))
    fields = _columns(g, owned, 4)
    box_loss = g.tensor(0, x.dtype)
    for axis, cell in enumerate((column, row)):
        box_loss = box_loss + logistic_loss(g, fields[axis], truth[axis] * height - g.cast(cell, x.dtype))
        stretch = g.apply("log", truth[axis + 2] / g.gather(anchor_sides[axis], best))
        box_loss = box_loss + g.apply("abs", fields[axis + 2] - stretch)
    smoothing = g.tensor(min(1 / class_num, 1 / 40) if use_label_smooth else 0, x.dtype)
    is_class = g.equal(g.iota(class_num), g.reshape(g.indices(labels), (batch, count, 1)))
    class_losses = logistic_loss(g, g.slice(owned, 2, 5), g.where(is_class, 1 - smoothing, smoothing))
    losses = (box_loss * (2 - truth[2] * truth[3]) + g.reduce("sum", class_losses, [2], keep=True)) * scores

    # Boxes that belong to no cell write to a spare element at the end.
    targets, spare = g.flatten(g.where(is_matched, owners, objectness.size)), g.pad(g.flatten(objectness), [(0, 1)])
    objectness = g.reshape(g.slice(g.emit(Scatter(), spare, targets, g.flatten(scores)), 0, 0, -1), grid)
    logits = g.squeeze(g.part(cells, 4, 4, 1), 4)
    background = g.where(objectness > -0.5, logistic_loss(g, logits, 0), 0)
    cell_losses = g.where(objectness > 1e-5, logistic_loss(g, logits, 1) * objectness, background)
    loss = g.reduce("sum", g.where(is_matched, losses, 0), [1, 2]) + g.reduce("sum", cell_losses, [1, 2, 3])
    return loss, objectness, g.cast(g.squeeze(match, 2), np.int32)
