"""Anchors, box arithmetic, suppression, proposals and pooling over regions."""

import numpy as np

from tools.recording import Ragged, recipe

F, I32 = "float32", "int32"
VARIANCES = [0.1, 0.1, 0.2, 0.2]


def boxes(case, *shape, extent=10.0):
    start = case.uniform(0, extent * 0.6, *shape, 2)
    return np.concatenate([start, start + case.uniform(extent * 0.1, extent * 0.7, *shape, 2)], -1)


def counts(case, *values):
    return case.input("counts", *(np.array(value, I32) for value in values))


def maps(case):
    return (
        case.input("x", case.normal(1, 1, 2, 3), case.normal(1, 1, 3, 2)),
        case.input("image", np.zeros((1, 1, 21, 34), F), np.zeros((1, 1, 30, 17), F)),
    )


@recipe("v1", "v2", "v3", variant="reordered", order=True, steps=[7.0, 9.0], clip=False)
@recipe("v1", "v3", variant="one-step", order=False, steps=[7.0, 0.0], clip=True)
def prior_box(case, paddle, order, steps, clip):
    settings = {"flip": True, "clip": clip, "steps": steps, "offset": 0.3, "min_max_aspect_ratios_order": order}
    layer = paddle.fluid.layers.prior_box if case.era == "v1" else paddle.vision.ops.prior_box
    return layer(*maps(case), [4.0, 7.0], [9.0, 12.0], [2.0, 0.5, 3.0], VARIANCES, **settings)


@recipe("v1", "v2", variant="flat", flatten_to_2d=True, clip=False)
@recipe("v2", variant="steps", step_w=7.5, step_h=9.0, offset=0.2)
def density_prior_box(case, paddle, **attributes):
    sizes = {"fixed_sizes": [5.5, 12.0], "fixed_ratios": [1.0, 2.0], "densities": [3, 1], "variances": VARIANCES}
    inputs = dict(zip(["Input", "Image"], maps(case)))
    return case.operator("density_prior_box", inputs, {"Boxes": F, "Variances": F}, **sizes, **attributes)


@recipe("v1", "v2")
def anchor_generator(case, paddle):
    sizes = {"anchor_sizes": [32.0, 50.0], "aspect_ratios": [0.5, 1.0, 3.0], "stride": [8.0, 12.0], "offset": 0.3}
    x = case.input("x", case.normal(1, 1, 2, 3), case.normal(2, 1, 1, 2))
    return case.operator("anchor_generator", {"Input": x}, {"Anchors": F, "Variances": F}, variances=VARIANCES, **sizes)


@recipe("v1", "v2", "v3", variant="by-row", axis=1, variance="tensor", normalized=False)
@recipe("v1", "v2", variant="plain", axis=0, variance=None, normalized=True)
def decode_boxes(case, paddle, axis, variance, normalized):
    prior = case.input("prior", boxes(case, 3))
    codes = case.input("codes", case.normal(3, 2, 4) if axis else case.normal(2, 3, 4))
    inputs = {"PriorBox": prior, "TargetBox": codes}
    if variance:
        inputs["PriorBoxVar"] = case.input("variance", case.uniform(0.1, 1, 3, 4))
    if case.era == "v3":
        return paddle.vision.ops.box_coder(prior, inputs["PriorBoxVar"], codes, "decode_center_size", normalized, axis)
    settings = {"code_type": "decode_center_size", "box_normalized": normalized, "axis": axis}
    return case.operator("box_coder", inputs, {"OutputBox": F}, **settings)


@recipe("v1", "v2")
def ragged_box_arithmetic(case, paddle):
    prior = case.input("prior", boxes(case, 2))
    target = case.input("target", Ragged(boxes(case, 3), [[0, 1, 3]]))
    inputs = {"PriorBox": prior, "TargetBox": target}
    codes = case.operator("box_coder", inputs, {"OutputBox": F}, box_normalized=False, variance=VARIANCES)
    decoded = case.operator(
        "box_coder", {**inputs, "TargetBox": codes}, {"OutputBox": F}, code_type="decode_center_size"
    )
    info = case.input("info", np.array([[9, 7, 2], [8, 13, 1.5]], F))
    clipped = case.operator("box_clip", {"Input": decoded, "ImInfo": info}, {"Output": F})
    return codes, decoded, clipped, case.operator("iou_similarity", {"X": target, "Y": prior}, box_normalized=False)


@recipe("v1", "v2", "v3", variant="oblong", scale_x_y=1.2)
@recipe("v2", variant="iou-aware", iou_aware=True, iou_aware_factor=0.3, clip_bbox=False)
def yolo_box(case, paddle, **attributes):
    channels = 16 if "iou_aware" in attributes else 14
    x = case.input("x", case.normal(2, channels, 2, 3), case.normal(1, channels, 3, 1))
    size = case.input("size", np.array([[40, 70], [55, 30]], I32), np.array([[90, 20]], I32))
    attributes.update(anchors=[10, 13, 33, 23], class_num=2, conf_thresh=0.4, downsample_ratio=16)
    if case.era == "v3":
        return paddle.vision.ops.yolo_box(x, size, **attributes)
    return case.operator("yolo_box", {"X": x, "ImgSize": size}, {"Boxes": F, "Scores": F}, **attributes)


def suppress(case, paddle, name, inputs, **attributes):
    settings = {"score_threshold": 0.3, "nms_top_k": 5, "keep_top_k": 6, "nms_threshold": 0.3, "normalized": True}
    settings.update({"nms_eta": 1.0, "background_label": 1}, **attributes)
    if case.era == "v3":
        operands = inputs["BBoxes"], inputs["Scores"], inputs.get("RoisNum")
        return paddle._C_ops.multiclass_nms3(*operands, *settings.values())
    outputs = [("Out", F), ("Index", I32), ("NmsRoisNum", I32)][: int(name[14:] or 1)]
    return case.operator(name, inputs, dict(outputs), **settings)


def shared_boxes(case, indexed):
    """A full batch, one whose first image has no detection, and one that has none at all."""
    scores = [case.uniform(0, 1, 2, 3, 8) for _ in range(3)]
    scores[1][0] = scores[2][:] = 0
    if indexed and case.era == "v1":
        del scores[2]  # Paddle 1.8 hands an empty tensor to Python without its shape and type.
    return {"BBoxes": case.input("boxes", boxes(case, 2, 8)), "Scores": case.input("scores", *scores)}


@recipe("v1", "v2", variant="first", name="multiclass_nms")
@recipe("v1", "v2", variant="second", name="multiclass_nms2")
@recipe("v2", "v3", variant="third", name="multiclass_nms3", nms_threshold=0.7, nms_eta=0.7, normalized=False)
@recipe("v2", variant="keep-none", name="multiclass_nms3", keep_top_k=0)
def shared_nms(case, paddle, name, **attributes):
    return suppress(case, paddle, name, shared_boxes(case, name != "multiclass_nms"), **attributes)


@recipe("v2", "v3")
def nms_of_ties_and_flat_boxes(case, paddle):
    whole = case.integers(0, 4, 1, 12, 4).astype(F)
    scores = case.integers(1, 4, 1, 3, 12).astype(F)
    inputs = {"BBoxes": case.input("boxes", whole), "Scores": case.input("scores", scores)}
    return suppress(case, paddle, "multiclass_nms3", inputs, nms_top_k=9, keep_top_k=11)


@recipe("v1", "v2", variant="first", name="multiclass_nms")
@recipe("v1", variant="second", name="multiclass_nms2", keep_top_k=-1)
@recipe("v2", variant="counted", name="multiclass_nms3")
def own_nms(case, paddle, name, **attributes):
    own, scores = boxes(case, 13, 3), case.uniform(0, 1, 13, 3)
    if name == "multiclass_nms3":
        inputs = {"RoisNum": counts(case, [4, 0, 9], [13])}
    else:
        inputs, own, scores = {}, Ragged(own, [[0, 4, 13]]), Ragged(scores, [[0, 4, 13]])
    inputs.update(BBoxes=case.input("boxes", own), Scores=case.input("scores", scores))
    return suppress(case, paddle, name, inputs, **attributes)


@recipe("v1", variant="quadrilaterals", corners=4)
@recipe("v1", variant="stars", corners=8)
def polygon_nms(case, paddle, corners):
    angles = np.arange(corners) * 2 * np.pi / corners + case.uniform(0, 6, 1, 14, 1)
    points = case.uniform(1, 4, 1, 14, corners) * np.exp(1j * angles * case.random.choice([-1, 1], (1, 14, 1)))
    polygons = np.stack([points.real, points.imag], -1) + case.uniform(0, 4, 1, 14, 1, 2)
    inputs = {
        "BBoxes": case.input("polygons", polygons.reshape(1, 14, -1).astype(F)),
        "Scores": case.input("scores", case.uniform(0, 1, 1, 4, 14)),
    }
    return suppress(case, paddle, "multiclass_nms", inputs, nms_top_k=-1, keep_top_k=-1)


@recipe("v1", "v2", variant="linear", normalized=False)
@recipe("v1", variant="gaussian", use_gaussian=True, gaussian_sigma=1.5)
def matrix_nms(case, paddle, **attributes):
    outputs = {"Out": F, "Index": I32, **({} if case.era == "v1" else {"RoisNum": I32})}
    limits = {"score_threshold": 0.2, "post_threshold": 0.3, "nms_top_k": 6, "keep_top_k": 7}
    return case.operator("matrix_nms", shared_boxes(case, True), outputs, **limits, **attributes)


@recipe("v2", "v3")
def plain_nms(case, paddle):
    flat = np.array([[1, 1, 1, 3], [1, 1, 1, 3], [0, 0, 4, 4], [3, 3, 2, 2], [0, 0, 4, 3]], F)
    return paddle.vision.ops.nms(case.input("boxes", boxes(case, 70), flat), 0.3)


@recipe("v1", "v2", variant="first", name="generate_proposals")
@recipe("v2", "v3", variant="pixels", name="generate_proposals_v2", pixel_offset=True, eta=0.8)
@recipe("v2", variant="unlimited", name="generate_proposals_v2", pixel_offset=False, pre=-1, post=-1)
@recipe("v2", variant="no-suppression", name="generate_proposals_v2", pre=-1, nms_thresh=0.0)
def proposals(case, paddle, name, pre=9, post=4, **attributes):
    """In the second feed, the first image is too small for any box."""
    sizes = np.array([[[14, 12, 1.5], [9, 15, 0.8]], [[1, 1, 1], [9, 15, 1]]], F)
    inputs = {
        "Scores": case.input("scores", case.uniform(0, 1, 2, 2, 2, 3)),
        "BboxDeltas": case.input("deltas", case.normal(2, 8, 2, 3) * 2),
        "ImShape" if "v2" in name else "ImInfo": case.input("sizes", *(sizes[..., :2] if "v2" in name else sizes)),
        "Anchors": case.input("anchors", boxes(case, 2, 3, 2)),
        "Variances": case.input("variances", case.uniform(0.1, 0.3, 2, 3, 2, 4)),
    }
    settings = {"nms_thresh": 0.6, "min_size": 3.0, "eta": 1.0, **attributes}
    if case.era == "v3":
        return paddle.vision.ops.generate_proposals(*inputs.values(), pre, post, return_rois_num=True, **settings)
    outputs = {"RpnRois": F, "RpnRoiProbs": F, **({"RpnRoisLod": "int64"} if case.era == "v1" else {"RpnRoisNum": I32})}
    return case.operator(name, inputs, outputs, pre_nms_topN=pre, post_nms_topN=post, **settings)


@recipe("v1", "v2", variant="ragged", counted=False)
@recipe("v2", "v3", variant="counted", counted=True)
def distribute_proposals(case, paddle, counted):
    rois = boxes(case, 9) * case.uniform(1, 12, 9, 1)
    if not counted:
        x = case.input("rois", Ragged(rois, [[0, 4, 9]]))
        levels = {"min_level": 2, "max_level": 5, "refer_level": 4, "refer_scale": 32}
        outputs = {"MultiFpnRois": [F] * 4, "RestoreIndex": I32}
        parts, restore = case.operator("distribute_fpn_proposals", {"FpnRois": x}, outputs, **levels)
        return [*parts, restore]
    x, rois_num = case.input("rois", rois, rois[:1]), counts(case, [4, 5], [1])
    parts, restore, numbers = paddle.vision.ops.distribute_fpn_proposals(x, 2, 4, 3, 16, rois_num=rois_num)
    return [*parts, restore, *numbers]


@recipe("v1", "v2")
def collect_proposals(case, paddle):
    levels = [[[0, 2, 5]], [[0, 3, 4]]]
    rois = [case.input(f"rois{i}", Ragged(boxes(case, level[0][-1]), level)) for i, level in enumerate(levels)]
    scores = [case.input(f"scores{i}", Ragged(case.normal(level[0][-1], 1), level)) for i, level in enumerate(levels)]
    inputs = {"MultiLevelRois": rois, "MultiLevelScores": scores}
    return case.operator("collect_fpn_proposals", inputs, {"FpnRois": F}, post_nms_topN=6)


@recipe("v1", "v2", variant="align", name="roi_align", sampling_ratio=-1)
@recipe("v2", "v3", variant="aligned", name="roi_align", sampling_ratio=3, aligned=True)
@recipe("v3", variant="aligned-adaptive", name="roi_align", sampling_ratio=-1, aligned=True)
@recipe("v1", "v2", "v3", variant="max", name="roi_pool")
@recipe("v1", "v2", variant="sensitive", name="psroi_pool", output_channels=2)
def regions(case, paddle, name, **attributes):
    """Some regions are tiny, or reach past the image, or lie outside it."""
    x = case.input("x", case.normal(2, 12 if name == "psroi_pool" else 2, 5, 7))
    odd = np.array([[-6, -5, 30, 20], [3, 3, 3.2, 3.1], [40, 40, 50, 45], [0.5, 1.5, 8.5, 6.5]], F)
    rois = np.concatenate([boxes(case, 3), odd])
    if case.era == "v3":
        return getattr(paddle.vision.ops, name)(
            x, case.input("rois", rois), counts(case, [2, 5]), (2, 3), 0.5, **attributes
        )
    inputs = {"X": x, "ROIs": case.input("rois", Ragged(rois, [[0, 2, 7]]))}
    outputs = {"Out": F, "Argmax": "int64"} if name == "roi_pool" else {"Out": F}
    return case.operator(name, inputs, outputs, pooled_height=2, pooled_width=3, spatial_scale=0.5, **attributes)
