"""Which shape and indexing operators hand on the offsets of a ragged input. The eras disagree."""

import numpy as np

from tools.recording import Ragged, recipe


def _inputs(case):
    x = case.input("x", Ragged(case.normal(4, 4), [[0, 1, 4]]))
    rows = case.input("rows", np.array([3, 1, 0, 2]), shape=[-1])
    return x, rows, case.input("column", np.array([[3], [1], [0], [2]]), shape=[-1, 1])


@recipe("v1", "v2", "v3")
def in_every_era(case, paddle):
    x, rows, column = _inputs(case)
    api = paddle.fluid.layers if case.era == "v1" else paddle
    return [
        api.assign(x),
        api.zeros_like(x),
        api.ones_like(x),
        api.reshape(x, [-1, 2, 2]),
        api.reshape(x, [-1, 2]),
        api.unsqueeze(x, [1]),
        api.unsqueeze(x, [0]),
        api.squeeze(api.reshape(x, [4, 1, 4]), [1]),
        api.transpose(x, [1, 0]),
        api.stack([x, x], 1),
        api.unstack(x, 1)[0],
        api.split(x, 2, 1)[0],
        api.split(x, 2, 0)[0],
        api.slice(x, [1], [0], [2]),
        api.slice(x, [0], [0], [4]),
        api.strided_slice(x, [1], [0], [4], [2]),
        api.expand_as(x, x),
        api.reverse(x, [1]),
        api.roll(x, 1, 1),
        api.tril(x),
        api.gather(x, rows),
        api.gather_nd(x, column),
        api.index_select(x, rows),
        api.index_sample(x, column),
        api.scatter(x, rows, x),
        api.scatter_nd_add(x, column, x),
        *api.topk(x, 2),
    ]


@recipe("v1")
def fluid_layers(case, paddle):
    x, layers = case.input("x", Ragged(case.normal(4, 4), [[0, 1, 4]])), paddle.fluid.layers
    return [
        layers.expand(x, [1, 2]),
        layers.expand(x, [2, 1]),
        layers.pad(x, [0, 0, 1, 1]),
        layers.pad(x, [1, 0, 0, 0]),
        layers.crop_tensor(x, [4, 2], [0, 1]),
        layers.fill_constant_batch_size_like(x, [-1, 2], "float32", 1),
        layers.one_hot(layers.cast(layers.reduce_max(x, 1, True) > 0, "int64"), 2),
        case.operator("flip", {"X": x}, dims=[1]),
        *layers.argsort(x),
    ]


@recipe("v2", "v3")
def from_paddle_2_on(case, paddle):
    x, rows, column = _inputs(case)
    return [
        paddle.unbind(x, 1)[0],
        paddle.expand(x, [4, 4]),
        paddle.tile(x, [1, 2]),
        paddle.tile(x, [2, 1]),
        paddle.nn.functional.pad(x, [0, 0, 1, 1]),
        paddle.crop(x, [4, 2], [0, 1]),
        paddle.gather(x, rows[:2]),
        paddle.take_along_axis(x, paddle.reshape(column, [4, 1]), 1),
        paddle.put_along_axis(x, paddle.reshape(column, [4, 1]), x[:, :1], 1),
        paddle.index_add(x, rows, 0, x),
        paddle.index_put(x, (rows,), x),
        paddle.static.setitem(x * 2, np.s_[:, 1], 2.0),
        paddle.repeat_interleave(x, 2, 1),
        paddle.nn.functional.one_hot((x > 0).astype("int64"), 2),
        paddle.sort(x),
        paddle.argsort(x),
        *paddle.kthvalue(x, 2),
    ]
