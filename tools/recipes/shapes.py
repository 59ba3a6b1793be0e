"""Creating, reshaping, slicing, repeating and padding tensors."""

import numpy as np

from tools.recording import recipe


def _pictures(case):
    return case.input("x", case.normal(2, 3, 4, 5), case.normal(1, 3, 6, 4))


def _matrix(case):
    return case.input("x", case.normal(4, 6), case.normal(5, 7))


def _numbers(case, name, *feeds, dtype="int32"):
    return case.input(name, *(np.array(feed, dtype) for feed in feeds))


def _with_shape(case, operator, inputs, **attributes):
    return case.operator(operator, inputs, {"Out": "float32", "XShape": "float32"}, **attributes)[0]


@recipe("v1", "v2")
def fill_from_tensors(case, paddle):
    shape, rows = _numbers(case, "shape", [2, 3], [1, 4]), _numbers(case, "rows", [2], [3])
    value = _numbers(case, "value", [1.5], [-2], dtype="float32")
    return [
        case.operator("fill_constant", {"ShapeTensor": shape, "ValueTensor": value}, {"Out": "float32"}, dtype=5),
        case.operator("fill_constant", {"ShapeTensorList": [rows, rows]}, {"Out": "int32"}, dtype=2, value=-2.7),
        case.operator("fill_constant", {}, {"Out": "int64"}, dtype=3, shape=[2], str_value="123456789012"),
        case.operator(
            "fill_constant",
            {},
            {"Out": "float32"},
            dtype=5,
            shape=[1],
            str_value="1e-3" if case.era == "v1" else "-inf",
        ),
    ]


@recipe("v1", "v2")
def fill_like(case, paddle):
    x = _matrix(case)
    sizes = {"shape": [2, -1], "input_dim_idx": 1, "output_dim_idx": 1}
    return [
        case.operator("fill_zeros_like", {"X": x}),
        case.operator("fill_any_like", {"X": x}, value=2.5),
        case.operator("fill_constant_batch_size_like", {"Input": x}, {"Out": "int64"}, dtype=3, value=3.0, **sizes),
        case.operator("size", {"Input": x}, {"Out": "int64"}),
        case.operator("shape", {"Input": x}, {"Out": "int32"}),
        case.operator("eye", {}, {"Out": "float32"}, num_rows=2, num_columns=3),
    ]


@recipe("v2", "v3")
def creation(case, paddle):
    x = _matrix(case)
    rows, columns = paddle.shape(x)[0], paddle.shape(x)[1]
    return [
        paddle.full([rows, 2], x.mean().reshape([1])),
        paddle.full_like(x, 7, "int32"),
        paddle.ones_like(x) + paddle.zeros([1, columns]),
        paddle.eye(rows.reshape([1]), columns.reshape([1]), "int64"),
        paddle.eye(3),
        paddle.numel(x),
        paddle.is_empty(x).astype("int32"),
        paddle.assign(np.array([[2**40 + 1, -1]])),
        paddle.assign(np.array([True, False])).astype("int32"),
        *paddle.meshgrid(x[0], x[:, 0], x[1, 1]),
        *paddle.broadcast_tensors([x[:1], x[:, :1]]),
    ]


@recipe("v2", "v3")
def assign_into_earlier_tensor(case, paddle):
    x = _matrix(case)
    first, second = x * 2, paddle.zeros([2])
    paddle.assign(x * x, first)
    paddle.assign(np.array([1, 2], "float32"), second)
    return first + x, second * x.sum()


@recipe("v2", "v3")
def ranges(case, paddle):
    x, step = _matrix(case), _numbers(case, "step", [-2], [3], dtype="int64")
    limit = _numbers(case, "limit", [2.2], [4], dtype="float32")
    return [
        paddle.arange(step * -2, step * 3, step),
        paddle.arange(0.5, limit, 0.25, "float32"),
        paddle.arange(paddle.shape(x)[1].astype("float64"), dtype="int64"),
        paddle.arange(paddle.shape(x)[0], dtype="float32"),
        paddle.arange(0.5, 5.7, 1.5, "int64"),
        paddle.arange(1, 1.3, 0.1, "float32"),
        paddle.arange(5, 5),
        paddle.linspace(-1, limit, paddle.shape(x)[0].astype("int32")),
        paddle.linspace(-3, 10, 7, "int32"),
        paddle.linspace(2, 5, 1, "float64"),
        paddle.logspace(0, 2, 4, 3),
    ]


@recipe("v1")
def fluid_ranges(case, paddle):
    layers, limit = paddle.fluid.layers, _numbers(case, "limit", [2.2], [4], dtype="float32")
    return layers.range(0.5, limit, 0.25, "float32"), layers.linspace(-1, limit, 5, "float32"), layers.diag(limit)


@recipe("v1", "v2")
def reshape_by_data(case, paddle):
    x, shape = _pictures(case), _numbers(case, "shape", [0, -1, 2], [-1, 0, 8])
    return _with_shape(case, "reshape2", {"X": x, "Shape": shape}, shape=[0, 0, -1])


@recipe("v3")
def reshape_after_selection(case, paddle):
    x = case.input("x", case.normal(4, 6), -case.uniform(1, 2, 3, 6))
    picked = paddle.gather(x, paddle.nonzero(x[:, 0] > 0))
    return picked.reshape([paddle.shape(picked)[0], 2, 3]), picked.reshape([-1, 3]), picked.unsqueeze(1).squeeze(1)


@recipe("v3", variant="given", shape=[0, 2, 2])
@recipe("v3", variant="open", shape=[0, -1, 2])
@recipe("v3", variant="flat", shape=[-1])
def reshape_empty(case, paddle, shape):
    return case.input("x", case.normal(0, 4), shape=[-1, 4]).reshape(shape)


@recipe("v1", "v2")
def squeeze_and_unsqueeze(case, paddle):
    x = case.input("x", case.normal(1, 3, 1, 2), case.normal(2, 3, 1, 2))
    axes = _numbers(case, "axes", [0, 2], [-1, 1])
    return [
        _with_shape(case, "squeeze2", {"X": x}, axes=[]),
        _with_shape(case, "squeeze2", {"X": x}, axes=[-2] if case.era == "v1" else [0, -2]),
        _with_shape(case, "unsqueeze2", {"X": x}, axes=[3, 1]),
        _with_shape(case, "unsqueeze2", {"X": x, "AxesTensor": axes}),
    ]


@recipe("v1", "v2", variant="squeeze", operator="squeeze2")
@recipe("v1", "v2", variant="unstack", operator="unstack")
@recipe("v1", "v2", variant="unbind", operator="unbind")
@recipe("v2", variant="gather-nd", operator="gather_nd")
def no_axis_left(case, paddle, operator):
    x = case.input("x", case.normal(1))
    if operator == "squeeze2":
        return _with_shape(case, operator, {"X": x}, axes=[0])
    if operator == "gather_nd":
        return case.operator(operator, {"X": x, "Index": _numbers(case, "index", [0])})
    if operator == "unbind":
        return case.operator(operator, {"X": x}, {"Out": ["float32"]})
    return case.operator(operator, {"X": x}, {"Y": ["float32"]}, num=1)


@recipe("v2", "v3")
def split_by_tensors(case, paddle):
    x, size = _matrix(case), _numbers(case, "size", [2], [0])
    return [*paddle.split(x, [size, -1, 1], axis=-1), *paddle.unbind(x[:2].reshape([2, -1])), paddle.stack([x, x], -1)]


@recipe("v1", "v2")
def slice_by_tensors(case, paddle):
    x, start = _matrix(case), _numbers(case, "start", [-3], [1])
    ends, strides = _numbers(case, "ends", [100], [-1]), _numbers(case, "strides", [2], [1])
    bounds = {"Input": x, "StartsTensorList": [start], "EndsTensor": ends}
    settings = {"axes": [1], "starts": [-1], "infer_flags": [-1]}
    return [
        case.operator("slice", bounds, **settings),
        case.operator("strided_slice", {**bounds, "StridesTensor": strides}, **settings),
    ]


@recipe("v2", "v3")
def python_indexing(case, paddle):
    x, index = _pictures(case), _numbers(case, "index", -1, 2, dtype="int64")
    return [
        x[:, index],
        x[:, :, index::-1],
        x[::-1, None, 1, ::-2, 1:-1:2],
        x[..., -2:0:-1],
        x[0, 1, 2, 3],
        x[:, [2, 1], :, [0, 1]],
        x[x[:, :, 0, 0] > 0],
    ]


@recipe("v1", "v2", "v3")
def backward_slice_past_the_front(case, paddle):
    strided_slice = paddle.fluid.layers.strided_slice if case.era == "v1" else paddle.strided_slice
    return strided_slice(case.input("x", case.normal(2, 5)), [1], [3], [-6], [-1])


@recipe("v2", "v3")
def python_assignment(case, paddle):
    x, index = _pictures(case), _numbers(case, "index", -1, 2, dtype="int64")
    assignments = [
        (np.s_[:, index % 3], 2.5),
        (np.s_[:, :, index:], x[:, :, :1] * 2),
        (np.s_[:, 1, ::-2], x[:, :1, 0]),
        (np.s_[None, 0, :, None, 1], x[0, :, :1]),
        (np.s_[...], x[:1, :, :1]),
        (np.s_[:, [0, 2], :, [1, -1]], 7.0),
        (x > 0, -1.0),
    ]
    return [paddle.static.setitem(x * 3, where, value) for where, value in assignments]


@recipe("v2", "v3")
def assignment_in_place(case, paddle):
    x = _matrix(case)
    y = x * 3
    paddle.static.setitem(y, np.s_[1], 5.0)
    changed = paddle.static.setitem(y, np.s_[:, 2], x[:, 0])
    return changed + x, y * x


@recipe("v1", "v2")
def crop_by_tensors(case, paddle):
    x, like = _matrix(case), case.input("like", case.normal(2, 3), case.normal(4, 1))
    offsets, shape = _numbers(case, "offsets", [1, 2], [0, 3]), _numbers(case, "shape", [2, -1], [-1, 2])
    return [
        case.operator("crop", {"X": x, "Y": like, "Offsets": offsets}),
        case.operator("crop", {"X": x}, shape=[2, 3], offsets=[1, 0]),
        case.operator("crop_tensor", {"X": x, "Shape": shape, "Offsets": offsets}),
        case.operator("crop_tensor", {"X": x}, shape=[-1, 2], offsets=[1, 1]),
    ]


@recipe("v1")
def fluid_rearranging(case, paddle):
    x, layers = _matrix(case), paddle.fluid.layers
    target = case.input("target", case.normal(8, 6), case.normal(5, 14))
    return [
        case.operator("flip", {"X": x}, dims=[-1]),
        case.operator("roll", {"X": x}, shifts=[2, -9], dims=[0, 1]),
        case.operator("tril_triu", {"X": x}, diagonal=1, lower=True),
        case.operator("expand_as", {"X": x, "target_tensor": target}),
        layers.expand(x, _numbers(case, "times", [2, 1], [1, 3])),
        case.operator("fill", {}, {"Out": "int32"}, dtype=2, shape=[1, 2], value=[1.0, 2.0]),
        layers.reverse(x, [0, 1]),
        layers.pad(x, [0, 1, 2, 0], 1.5),
        layers.pad_constant_like(target, x, -1),
    ]


@recipe("v2", "v3")
def rolling_and_repeating(case, paddle):
    x, shift = _matrix(case), _numbers(case, "shift", [-9], [2], dtype="int64")
    repeats = _numbers(case, "repeats", [1, 2, 1, 3], [1, 1, 2, 3, 1])
    return [
        paddle.roll(x, shift, 1),
        paddle.roll(x, 11),
        paddle.roll(x, [1, -13], [0, -1]),
        paddle.flip(x, [-1, 0]),
        paddle.tile(x, [2, 1, 2]),
        paddle.tile(x, [2]),
        paddle.tile(x[0, 0], [2]),
        paddle.expand(x[:1], [2, 3, -1]),
        paddle.expand_as(x[0], x),
        paddle.repeat_interleave(x, repeats, 0),
        paddle.repeat_interleave(x, 2, 1 if case.era == "v2" else -1),
    ]


@recipe("v1", variant="constant", mode="constant", data_format="NHWC")
@recipe("v1", variant="reflect", mode="reflect", data_format="NCHW")
@recipe("v1", variant="edge", mode="edge", data_format="NHWC")
def pad2d(case, paddle, **attributes):
    x, paddings = _pictures(case), _numbers(case, "paddings", [1, 0, 2, 1], [0, 2, 0, 3])
    settings = {"paddings": [2, 1, 0, 3], "pad_value": 0.5, **attributes}
    return [case.operator("pad2d", inputs, **settings) for inputs in ({"X": x}, {"X": x, "Paddings": paddings})]


@recipe("v2", "v3", variant="constant", mode="constant", paddings=[2, -1, -1, 3])
@recipe("v2", "v3", variant="reflect", mode="reflect", paddings=[2, 1, 0, 2])
@recipe("v2", "v3", variant="replicate", mode="replicate", paddings=[6, -1, 0, 2])
@recipe("v2", "v3", variant="circular", mode="circular", paddings=[7, 1, 0, 9])
def pad_channels_last(case, paddle, mode, paddings):
    return paddle.nn.functional.pad(_pictures(case), paddings, mode, 1.5, "NHWC")


@recipe("v2", "v3")
def pad_with_tensor_value(case, paddle):
    value = _numbers(case, "value", [1.5], [-2], dtype="float32")
    return paddle.nn.functional.pad(_matrix(case), [1, 0, 0, 2], value=value)


@recipe("v2", "v3")
def diagonals_and_triangles(case, paddle):
    x = _pictures(case)
    return [
        paddle.diagonal(x, -1, 3, 1),
        paddle.diagonal(x, 2, -2, -1),
        paddle.diag(x[0, 0], -2),
        paddle.diag(x[0, 0, 0], -2, 0.5),
        paddle.diag_embed(x[:, 0, 0], 1, 2, 0),
        paddle.tril(x, -1),
        paddle.triu(x > 0, 2).astype("int32"),
    ]


@recipe("v2", "v3", variant="first-axis", axis=0)
@recipe("v2", "v3", variant="last-axis", axis=-1)
def framing(case, paddle, axis):
    x = case.input("x", case.normal(7, 2, 9), case.normal(5, 2, 4))
    frames = [paddle.signal.frame(signal, 3, 2, axis) for signal in (x, x[:, 0, 0])]
    return [*frames, paddle.signal.overlap_add(frames[0], 1, axis), paddle.signal.overlap_add(frames[1], 3, axis)]
