"""The rarer operators of Paddle Lite's list: beam search, quadrilaterals, click-through rates and pruned filters."""

import numpy as np

from tools.recording import Ragged, recipe


@recipe("v1", "v2", variant="accumulated", accumulated=True)
@recipe("v1", variant="probabilities", accumulated=False)
def beam_step(case, paddle, accumulated):
    """The second source has ended, and scores tie."""
    offsets = [[0, 3, 5, 7], list(range(8))]
    inputs = {
        "pre_ids": case.input("pre_ids", Ragged(np.array([[3], [0], [2], [0], [0], [1], [4]]), offsets)),
        "pre_scores": case.input("pre_scores", Ragged(np.float32([[1], [0.5], [1], [2], [3], [0], [0]]), offsets)),
        "scores": case.input("scores", Ragged(case.integers(1, 4, 7, 5).astype("float32") / 4, offsets)),
    }
    if accumulated:
        inputs["ids"] = case.input("ids", Ragged(case.integers(0, 50, 7, 5), offsets))
    outputs = {"selected_ids": "int64", "selected_scores": "float32", "parent_idx": "int32"}
    return case.operator("beam_search", inputs, outputs, level=0, beam_size=3, end_id=0, is_accumulated=accumulated)


@recipe("v1")
@recipe("v1", variant="lite", lite="arm")
def beam_decoder(case, paddle, lite=None):
    case.lite = lite
    layers, words, beam = paddle.fluid.layers, 7, 3

    def starts(*columns):
        return [Ragged(column[:, None], [list(range(len(column) + 1))] * 2) for column in columns]

    first = case.input("first", *starts(np.array([1, 4, 6]), np.array([2])))
    zeros = case.input("zeros", *starts(np.zeros(3, "float32"), np.zeros(1, "float32")))
    table = case.weight(case.normal(words, words) * 2 + np.float32(np.arange(words) == 0) * 2)
    step, limit = layers.zeros([1], "int64"), layers.fill_constant([1], "int64", 6)
    ids, scores = layers.array_write(first, step), layers.array_write(zeros, step)
    going = layers.less_than(step, limit)
    with layers.While(going).block():
        pre_ids, pre_scores = layers.array_read(ids, step), layers.array_read(scores, step)
        best, choices = layers.topk(layers.softmax(layers.gather(table, pre_ids)), beam)
        totals = layers.lod_reset(layers.log(best) + pre_scores, pre_ids)
        chosen, chosen_scores = layers.beam_search(pre_ids, pre_scores, choices, totals, beam, end_id=0)
        layers.increment(step)
        layers.array_write(chosen, step, ids)
        layers.array_write(chosen_scores, step, scores)
        layers.logical_and(layers.less_than(step, limit), layers.logical_not(layers.is_empty(chosen)), out=going)
    return list(layers.beam_search_decode(ids, scores, beam, end_id=0))


@recipe("v1")
def polygon_box_transform(case, paddle):
    return paddle.fluid.layers.polygon_box_transform(case.input("x", case.normal(2, 8, 3, 4), case.normal(1, 8, 5, 2)))


@recipe("v1")
def roi_perspective_transform(case, paddle):
    square = np.float32([0, 0, 14, 0, 14, 8, 0, 8])
    quads = np.concatenate([square + case.uniform(-3, 3, 4, 8) + case.uniform(-4, 12, 4, 1), square[None] + 2])
    x, quads = case.input("x", case.normal(2, 3, 9, 11)), case.input("quads", Ragged(quads, [[0, 2, 5]]))
    return list(paddle.fluid.layers.roi_perspective_transform(x, quads, 5, 11, 0.5))


@recipe("v1", "v2", variant="plain", slot_dim=3)
@recipe("v1", "v2", variant="slots", slot_dim=3, enable_scale_and_shift=True)
def data_norm(case, paddle, **settings):
    inputs = {"X": case.input("x", case.normal(5, 6) * case.integers(0, 2, 5, 6).astype("float32"))}
    slots = ["BatchSize", "BatchSum", "BatchSquareSum"] + ["scale_w", "bias"] * ("enable_scale_and_shift" in settings)
    inputs.update((slot, case.weight(case.uniform(1, 9, 6))) for slot in slots)
    return case.operator("data_norm", inputs, dict.fromkeys(["Y", "Means", "Scales"], "float32"), **settings)[0]


@recipe("v2")
def compressed_tables(case, paddle):
    levels = case.integers(0, 120, 6, 8).astype("uint8").view("float32")
    inputs = {
        "Ids": case.input("ids", case.integers(0, 6, 9, 1)),
        "W": case.weight(np.hstack([case.normal(6, 2), levels])),
    }
    codes = {
        "X": case.input("codes", case.integers(-128, 128, 3, 9).astype("int8")),
        "Dict": case.weight(case.normal(128)),
    }
    return [
        case.operator("lookup_table_dequant", inputs, {"Out": "float32"}, padding_idx=2),
        case.operator("dequantize_log", codes, {"Out": "float32"}),
    ]


@recipe("v1")
def sparse_convolutions(case, paddle):
    """Zeros at random, and then in pairs of output channels, which Lite stores in another way."""
    case.lite, x = "arm sparse", case.input("x", case.normal(1, 16, 5, 3))
    for kept in (case.uniform(0, 1, 13, 16) < 0.25, np.repeat(case.uniform(0, 1, 5, 13) < 0.3, 2, 0)[:9]):
        kept[2:4] = False
        inputs = {"Input": x, "Filter": case.weight((case.normal(*kept.shape) * kept)[:, :, None, None])}
        settings = {"strides": [1, 1], "paddings": [0, 0], "dilations": [1, 1], "groups": 1}
        x = paddle.fluid.layers.relu(case.operator("conv2d", inputs, {"Output": "float32"}, **settings))
    return x
