"""What follows the last convolution in the common kinds of detector. Each has a feed in which it finds nothing."""

import numpy as np

from tools.recipes.detection import VARIANCES, F, boxes
from tools.recording import recipe


def with_and_without_objects(case, name, *shape):
    """Logits for two images, for one, and for two with nothing in them."""
    return case.input(name, case.normal(2, *shape), case.normal(1, *shape), case.normal(2, *shape) - 30)


def per_image(case, name, first, second):
    return case.input(name, np.array([first, second], F), np.array([first], F), np.array([first, second], F))


def suppress(case, paddle, boxes, scores, counts=None):
    settings = {"score_threshold": 0.25, "nms_top_k": 10, "keep_top_k": 8, "nms_threshold": 0.45}
    settings.update(normalized=False, nms_eta=1.0, background_label=-1)
    if case.era == "v3":
        return paddle._C_ops.multiclass_nms3(boxes, scores, counts, *settings.values())
    inputs = {"BBoxes": boxes, "Scores": scores, **({} if counts is None else {"RoisNum": counts})}
    return case.operator("multiclass_nms3", inputs, {"Out": F, "Index": "int32", "NmsRoisNum": "int32"}, **settings)


@recipe("v2", "v3", variant="greedy", matrix=False)
@recipe("v2", "v3", variant="matrix", matrix=True)
def yolo(case, paddle, matrix):
    size = per_image(case, "size", [60, 90], [64, 48]).astype("int32")
    levels = [
        paddle.vision.ops.yolo_box(
            with_and_without_objects(case, name, 14, n, n), size, [9, 13, 30, 23], 2, 0.1, 64 // n
        )
        for name, n in (("coarse", 2), ("fine", 4))
    ]
    found, scores = (paddle.concat(parts, 1) for parts in zip(*levels))
    if matrix:
        options = {"background_label": -1, "return_index": True}
        return paddle.vision.ops.matrix_nms(found, scores.transpose([0, 2, 1]), 0.1, 0.2, -1, 9, **options)
    return suppress(case, paddle, found, scores.transpose([0, 2, 1]))


@recipe("v2", "v3")
def anchor_free(case, paddle):
    """PP-YOLOE predicts a distribution over the distance from each point to each side."""
    scores = paddle.nn.functional.sigmoid(with_and_without_objects(case, "classes", 3, 3, 4)).flatten(2)
    sides = with_and_without_objects(case, "sides", 4, 3, 12).transpose([0, 2, 1, 3])
    bins = case.weight(np.arange(3, dtype=F).reshape(1, 3, 1, 1))
    distances = paddle.nn.functional.conv2d(paddle.nn.functional.softmax(sides, 1), bins).squeeze(1)
    before, after = paddle.split(distances.transpose([0, 2, 1]), 2, -1)
    y, x = paddle.meshgrid(paddle.arange(3).astype(F) + 0.5, paddle.arange(4).astype(F) + 0.5)
    points = paddle.stack([x, y], -1).reshape([-1, 2])
    scale = paddle.tile(per_image(case, "scale", [1, 2], [0.5, 1]).flip(1), [1, 2]).unsqueeze(1)
    return suppress(case, paddle, paddle.concat([points - before, points + after], -1) * 8 / scale, scores)


@recipe("v1", variant="paddle", lite="")
@recipe("v1", variant="lite", lite="arm")
def ssd(case, paddle, lite):
    case.lite, layers = lite, paddle.fluid.layers
    image = case.input("image", case.normal(2, 3, 8, 8), case.normal(1, 3, 8, 8))
    maps = [layers.conv2d(image, 2, size, size, act="relu") for size in (3, 4)]
    sizes = {"min_sizes": [2.0, 4.0], "max_sizes": [4.0, 6.0], "aspect_ratios": [[2.0], [2.0]], "variance": VARIANCES}
    codes, logits, priors, variances = layers.multi_box_head(maps, image, 8, 3, **sizes)
    bias = case.input("bias", np.zeros(3, F), np.array([30, 0, 0], F))
    return layers.detection_output(codes, logits + bias, priors, variances, keep_top_k=7, score_threshold=0.3)


@recipe("v2", "v3")
def faster_rcnn(case, paddle):
    ops, features = paddle.vision.ops, with_and_without_objects(case, "features", 15, 4, 4)
    anchors = case.weight(boxes(case, 4, 4, 3, extent=32.0))
    size = per_image(case, "size", [32, 32], [24, 30])
    rois, _, counts = ops.generate_proposals(
        features[:, :3], features[:, 3:] % 0.5, size, anchors, paddle.ones_like(anchors), 20, 6, return_rois_num=True
    )
    # No box is large enough for the last level.
    levels, restore, numbers = ops.distribute_fpn_proposals(rois, 2, 5, 3, 16, rois_num=counts)
    pooled = [ops.roi_align(features, level, number, 2, 1 / 8) for level, number in zip(levels, numbers)]
    pooled = paddle.gather(paddle.concat(pooled), restore).mean([2, 3])
    refined = rois.unsqueeze(1) + pooled[:, 3:].reshape([-1, 3, 4])
    found, _, counts = suppress(case, paddle, refined, paddle.nn.functional.sigmoid(pooled[:, :3]), counts)
    return found, counts, ops.roi_align(features, found[:, 2:], counts, 1, 1 / 8)


@recipe("v1")
def fluid_faster_rcnn(case, paddle):
    layers, features = paddle.fluid.layers, with_and_without_objects(case, "features", 15, 4, 4)
    info = per_image(case, "info", [32, 32, 1], [24, 30, 0.8])
    anchors = layers.anchor_generator(features, [12.0], [0.5, 1.0, 2.0], stride=[8.0, 8.0])
    scores, deltas = layers.split(features, [3, 12], 1)
    rois, _ = layers.generate_proposals(scores, layers.sin(deltas) * 0.3, info, *anchors, 20, 6)
    levels, restore = layers.distribute_fpn_proposals(rois, 2, 3, 3, 12)
    pooled = layers.gather(layers.concat([layers.roi_align(features, level, 1, 1, 1 / 8) for level in levels]), restore)
    logits, codes = layers.split(layers.reshape(layers.lod_reset(pooled, rois), [-1, 15]), [3, 12], 1)
    codes = layers.reshape(layers.sin(codes), [-1, 3, 4])
    decoded = layers.box_coder(rois, VARIANCES, codes, "decode_center_size", False, axis=1)
    return layers.multiclass_nms(layers.box_clip(decoded, info), layers.sigmoid(logits), 0.3, -1, 8, normalized=False)


@recipe("v2", "v3")
def detr(case, paddle):
    def best_queries(logits, centres, size):
        scores, index = paddle.topk(paddle.nn.functional.sigmoid(logits).flatten(1), 5)
        images = paddle.arange(paddle.shape(scores)[0]).astype("int64").unsqueeze(-1).tile([1, 5])
        centre, extent = paddle.split(paddle.nn.functional.sigmoid(centres), 2, -1)
        corners = paddle.concat([centre - extent / 2, centre + extent / 2], -1) * size.flip(1).tile([1, 2]).unsqueeze(1)
        chosen = paddle.gather_nd(corners, paddle.stack([images, index // 3], -1))
        found = paddle.concat([(index % 3).astype(F).unsqueeze(-1), scores.unsqueeze(-1), chosen], -1).reshape([-1, 6])
        return found, found[found[:, 1] > 0.6]

    with_and_without_objects(case, "logits", 6, 3)
    with_and_without_objects(case, "centres", 6, 4)
    per_image(case, "size", [60, 90], [64, 48])
    return best_queries


@recipe("v2", "v3")
def rescaling_image_by_image(case, paddle):
    """PaddleDetection gives an image with no detections one row of its own."""

    def rescale(found, counts, scale):
        parts, start = paddle.tensor.create_array(F), paddle.zeros([], "int32")
        for image in range(paddle.shape(counts)[0]):
            if counts[image] == 0:
                part = paddle.to_tensor([[0.0, 0.0, 1.0, 1.0]])
            else:
                part = found[start : start + counts[image]]
                start = start + counts[image]
            parts.append(part / paddle.expand(scale[image, 0:1], [paddle.shape(part)[0], 4]))
        joined = paddle.concat(parts)
        return joined, paddle.gather(joined, paddle.nonzero(joined[:, 2] > 3).flatten())

    case.input("found", boxes(case, 4), boxes(case, 2), boxes(case, 0))
    case.input("counts", *(np.array(counts, "int32") for counts in ([2, 2], [2], [0, 0])))
    per_image(case, "scale", [1, 2], [0.5, 1])
    return rescale
