"""What R-CNNs and RetinaNet do with a number of boxes that only the run knows, none included."""

import numpy as np

from tools.recipes.detection import F, boxes, counts
from tools.recording import recipe


@recipe("v2", "v3")
def sizes_from_slices_in_loop(case, paddle):
    """`counts[i : i + 1]` would be empty for an `i` past the end, so not even its length is fixed."""

    def repeat_rows(rows, counts):
        parts = paddle.tensor.create_array(F)
        for image in range(counts.shape[0]):
            row, count = rows[image : image + 1], counts[image : image + 1]
            repeated = paddle.expand(row, [count, 2]) + paddle.ones([count, 2])
            column = paddle.reshape(repeated, [count * 2, 1])
            parts.append(column[:count] + paddle.full([count, 1], 2.0))
        return paddle.concat(parts)

    case.input("rows", case.normal(3, 2), case.normal(1, 2))
    counts(case, [2, 2, 2] if case.era == "v3" else [2, 1, 3], [4])  # Paddle 3 joins only parts of one shape
    return repeat_rows


@recipe("v2", "v3")
def masks_pasted_image_by_image(case, paddle):
    """Each image's masks are resampled to its own size, and written into one padded tensor."""

    def paste(masks, counts, sizes):
        pasted = paddle.zeros([paddle.shape(masks)[0], sizes[:, 0].max(), sizes[:, 1].max()]) - 1
        start = paddle.zeros([], "int32")
        for image in range(counts.shape[0]):
            count, height, width = counts[image], sizes[image, 0], sizes[image, 1]
            y = paddle.expand(paddle.arange(height).astype(F)[None, :, None], [count, height, width])
            x = paddle.expand(paddle.arange(width).astype(F)[None, None, :], [count, height, width])
            own = masks[start : start + count].unsqueeze(1)
            resampled = paddle.nn.functional.grid_sample(own, paddle.stack([x, y], 3) / 2 - 1, align_corners=False)
            pasted[start : start + count, :height, :width] = resampled[:, 0]
            start = start + count
        return pasted

    case.input("masks", case.normal(3, 2, 2), case.normal(1, 2, 2))
    counts(case, [2, 1], [1])
    case.input("sizes", np.array([[3, 5], [4, 2]], "int32"), np.array([[2, 3]], "int32"))
    return paste


@recipe("v1")
def masks_or_mark_of_no_boxes(case, paddle):
    """With no detections, the masks are the [[-1]] that stands for the boxes."""
    layers = paddle.fluid.layers
    found = case.input("boxes", boxes(case, 2, 5), boxes(case, 1, 5))
    scores = case.input("scores", case.uniform(0, 1, 2, 2, 5), case.uniform(0, 0.2, 1, 2, 5))
    found = layers.multiclass_nms(found, scores, 0.3, -1, 4, normalized=False)
    masks = layers.create_global_var([1], 0.0, F)

    def predict():
        corners = layers.slice(found, [1], [2], [6])
        layers.assign(layers.lod_reset(layers.reshape(layers.sin(corners), [-1, 1, 2, 2]), found), masks)

    def pass_on():
        layers.assign(found, masks)

    is_mark = layers.reduce_prod(layers.shape(found)) < layers.fill_constant([1], "int32", 6)
    layers.cond(is_mark, pass_on, predict)
    return found, masks


def by_sign(case):
    return case.input("x", case.uniform(1, 2, 3, 4), case.uniform(-2, -1, 2, 4))


@recipe("v1", "v2", variant="returned", joined=False)
@recipe("v1", "v2", variant="joined", joined=True)
def branches_of_two_ranks(case, paddle, joined):
    """What follows the branch is right for either rank, and may bring the two back to one."""
    layers = paddle.fluid.layers if case.era == "v1" else paddle
    cond, total = (layers.cond, layers.reduce_sum) if case.era == "v1" else (paddle.static.nn.cond, paddle.sum)
    x, y = by_sign(case), layers.zeros([1], F)

    def assign(value):
        layers.assign(value, y)

    cond(total(x) > 0, lambda: assign(layers.reshape(x, [-1, 2, 2])), lambda: assign(x * 2))
    y = layers.sin(y)
    return [layers.reshape(y * y, [-1]), layers.shape(y)] if joined else [y, layers.cos(x), total(y, 1)]


@recipe("v2")
def lone_number_or_masks(case, paddle):
    def masks(x):
        return paddle.sin(x.reshape([-1, 2, 2]) if x.sum() > 0 else paddle.full([1], -1.0))

    by_sign(case)
    return masks


@recipe("v1", variant="usual", top_k=9, keep=7, eta=1.0)
@recipe("v1", variant="adaptive", top_k=-1, keep=100, eta=0.8)
def retinanet(case, paddle, top_k, keep, eta):
    """The second image of the first feed has scores only on the last level, and the third has none."""
    codes, scores, anchors = [], [], []
    for level, count in enumerate((8, 5, 2)):
        batch = case.uniform(0, 1, 3, count, 3) * np.array([1, 0.3, 0], F).reshape(3, 1, 1)
        codes.append(case.input(f"codes{level}", case.normal(3, count, 4) / 4, case.normal(1, count, 4) / 4))
        scores.append(case.input(f"scores{level}", batch, case.uniform(0, 1, 1, count, 3).round(1)))
        anchors.append(case.weight(boxes(case, count, extent=32.0)))
    info = case.input("info", np.array([[32, 40, 1], [25, 31, 2], [32, 32, 1]], F), np.array([[24, 30, 0.8]], F))
    overlap = 0.7 if eta < 1 else 0.3
    return paddle.fluid.layers.retinanet_detection_output(codes, scores, anchors, info, 0.4, top_k, keep, overlap, eta)
