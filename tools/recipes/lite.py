"""Networks that Lite's optimiser fuses, quantises or moves to another device. The expected outputs are Paddle's."""

import numpy as np

from tools.recording import Ragged, recipe

F = "float32"
ACTIVATIONS = {
    "relu": {},
    "relu6": {"threshold": 1.5},
    "leaky_relu": {"alpha": 0.3},
    "hard_swish": {"threshold": 5.0, "scale": 4.0, "offset": 2.0},
    "hard_sigmoid": {"slope": 0.3, "offset": 0.4},
    "sigmoid": {},
    "tanh": {},
    "abs": {},
}


def image(case):
    return case.input("x", case.normal(2, 3, 4, 5), case.normal(1, 3, 4, 5))


def add(case, x, y, axis=-1):
    return case.operator("elementwise_add", {"X": x, "Y": y}, axis=axis)


def convolve(case, x, filter, operator="conv2d", **attributes):
    return case.operator(operator, {"Input": x, "Filter": filter}, {"Output": F}, **attributes)


def layer(case, x, operator="conv2d", window=1):
    product = convolve(case, x, case.weight(case.normal(3, 3, window, window)), operator)
    return add(case, product, case.weight(case.normal(3)), 1)


def activate(case, x, name):
    return case.operator(name, {"X": x}, **ACTIVATIONS[name])


def scale(case, x, factor=1.7, bias=0.2):
    return case.operator("scale", {"X": x}, scale=factor, bias=bias)


def prelu(case, x, channels):
    return case.operator("prelu", {"X": x, "Alpha": case.weight(case.normal(channels))}, mode="channel")


def for_targets(*targets):
    def declare(function):
        for target in targets:
            recipe("v1", variant=target.replace(" ", "-").replace(".", "-"), target=target)(function)
        return function

    return declare


@for_targets("arm", "x86", "opencl", "arm fp16", "arm 2.6", "arm 2.7")
def convolution_fusions(case, paddle, target):
    case.lite, x = target, image(case)
    outputs = [activate(case, layer(case, x, window=2), name) for name in ACTIVATIONS]
    outputs += [prelu(case, layer(case, x), 3), activate(case, layer(case, x, "conv2d_transpose", 2), "relu6")]
    outputs += [activate(case, scale(case, layer(case, x)), "relu")]
    return [*outputs, add(case, x, layer(case, x)), activate(case, add(case, x, layer(case, x)), "relu")]


@for_targets("arm", "x86", "opencl", "arm fp16")
def elementwise_fusions(case, paddle, target):
    case.lite, x = target, image(case)
    y = case.input("y", case.normal(2, 3, 4, 5), case.normal(1, 3, 4, 5))

    def binary(name):
        return case.operator(f"elementwise_{name}", {"X": x, "Y": y})

    outputs = [activate(case, binary(name), "relu") for name in ("add", "sub", "mul")]
    outputs += [activate(case, binary("add"), name) for name in ("tanh", "abs", "sigmoid")]
    outputs += [activate(case, scale(case, x), name) for name in ("relu", "relu6", "leaky_relu")]
    outputs += [scale(case, activate(case, scale(case, y), "relu6"), -0.5, 3.0)]
    outputs += [activate(case, scale(case, binary("mul")), "relu6")]
    inputs = {"X": x, "Scale": case.weight(case.normal(3)), "Bias": case.weight(case.normal(3))}
    normalized = case.operator("instance_norm", inputs, {"Y": F, "SavedMean": F, "SavedVariance": F})[0]
    greater = case.operator("greater_than", {"X": x, "Y": y}, {"Out": "bool"})
    return [*outputs, activate(case, normalized, "relu"), paddle.fluid.layers.cast(greater, F)]


@for_targets("arm", "x86", "opencl")
def dense_fusions(case, paddle, target):
    case.lite, layers = target, paddle.fluid.layers
    x = case.input("rows", case.normal(2, 4), case.normal(3, 4))

    def dense(x, rows=4, columns=3, **settings):
        product = layers.matmul(x, case.weight(case.normal(rows, columns)), **settings)
        return add(case, product, case.weight(case.normal(3)))

    steps = case.input("steps", case.normal(2, 2, 4), case.normal(1, 3, 4))
    outputs = [dense(x), dense(x, 3, 4, transpose_y=True), dense(steps), prelu(case, layers.fc(x, 3), 3)]
    pooled = layers.squeeze(layers.pool2d(image(case), global_pooling=True), [2, 3])
    return [*outputs, activate(case, layers.fc(x, 3), "relu6"), layers.matmul(pooled, case.weight(case.normal(3, 2)))]


def levels(case, axis, *shape):
    """Whole numbers that reach 127 in each channel, and the channels' scales, so that quantising loses nothing."""
    whole = np.moveaxis(case.integers(-127, 128, *shape).astype(F), axis, 0).copy()
    whole.reshape(len(whole), -1)[:, 0] = 127
    return np.moveaxis(whole, 0, axis), case.uniform(0.5, 2, shape[axis])


@for_targets("arm int8", "arm int16", "x86 int8", "opencl int8")
def quantized_weights(case, paddle, target):
    def weight(axis, *shape):
        whole, scales = levels(case, axis, *shape)
        return case.weight(np.moveaxis(np.moveaxis(whole, axis, -1) * scales / 127, -1, axis))

    case.lite = target
    features = add(case, convolve(case, image(case), weight(0, 3, 3, 4, 3)), case.weight(case.normal(3)), 1)
    dense = add(case, case.operator("mul", {"X": features, "Y": weight(1, 9, 9)}), case.weight(case.normal(9)))
    ids = case.input("ids", case.integers(0, 4, 3, 1))
    return dense, case.operator("lookup_table", {"W": weight(1, 4, 4), "Ids": ids})


@for_targets("arm", "x86", "arm 2.7")
def full_int8(case, paddle, target):
    """The frozen form of quantisation-aware training. The ranges are narrow, so that clipping shows."""

    def quantized(x, limit, operator, axis, *shape):
        inputs = {"X": x, "InScale": case.weight(np.array([limit], F))}
        block = paddle.fluid.default_main_program().current_block()
        whole = block.create_var(dtype=F)
        outputs = {"Out": whole, "OutScale": case.weight(np.array([limit], F))}
        block.append_op(
            type="fake_quantize_moving_average_abs_max", inputs=inputs, outputs=outputs, attrs={"is_test": True}
        )
        weights, scales = levels(case, axis, *shape)
        if operator == "mul":
            product = case.operator("mul", {"X": whole, "Y": case.weight(weights)})
        else:
            product = convolve(case, whole, case.weight(weights))
        inputs = {"X": product, "Scales": [case.weight(scales), outputs["OutScale"]]}
        return case.operator("fake_channel_wise_dequantize_max_abs", inputs, quant_bits=[8, 8])

    case.lite = target
    x = add(case, quantized(image(case), 1.5, "conv2d", 0, 4, 3, 3, 3), case.weight(case.normal(4)), 1)
    x = quantized(activate(case, x, "relu"), 4.0, "conv2d", 0, 2, 4, 2, 2)
    return add(case, quantized(x, 6.0, "mul", 1, 4, 4), case.weight(case.normal(4)))


@recipe("v2")
def linear_int8(case, paddle):
    """The newer form of a quantised model, with a scale for each output channel of the weights."""

    def linear(operator, x, scale, axis):
        inputs = {"X": x, "Scale": scale, "ZeroPoint": case.weight(np.zeros(scale.shape, F))}
        return case.operator(operator, inputs, {"Y": F}, quant_axis=axis)

    def operands(x, axis, *shape):
        limit, (whole, scales) = case.weight(np.array([9], F)), levels(case, axis, *shape)
        rounded = linear("dequantize_linear", linear("quantize_linear", x, limit, -1), limit, -1)
        return rounded, linear("dequantize_linear", case.weight(whole), case.weight(scales / 4), axis)

    case.lite = "arm"
    x = convolve(case, *operands(image(case), 0, 4, 3, 2, 2))
    x = convolve(case, *operands(x, 1, 4, 2, 1, 1), "conv2d_transpose")
    return paddle.matmul(*operands(x, 1, 4, 4))


def normalize(case, paddle, x):
    names = [case.weight(case.uniform(0.5, 2, 3)).name for _ in range(4)]
    settings = dict(zip(["param_attr", "bias_attr", "moving_mean_name", "moving_variance_name"], names))
    return paddle.fluid.layers.batch_norm(x, is_test=True, **settings)


@for_targets("arm", "x86")
def folded_layers(case, paddle, target):
    """What the optimiser multiplies into weights, or drops."""
    case.lite, x, layers = target, image(case), paddle.fluid.layers
    depthwise = convolve(case, x, case.weight(case.normal(3, 1, 3, 3)), "depthwise_conv2d", groups=3, paddings=[1, 1])
    return [
        activate(case, normalize(case, paddle, depthwise), "hard_swish"),
        normalize(case, paddle, layer(case, x, "conv2d_transpose", 2)),
        layers.conv2d(layers.conv2d(x, 8, 3), 2, 1, act="swish"),
        scale(case, scale(case, layers.dropout(layer(case, x), 0.3, True)), 0.4, -1.0),
        layers.fc(layers.flatten(layers.adaptive_pool2d(x, 1, "avg")), 2, act="relu"),
        layers.matmul(layers.reshape(layers.pool2d(x, global_pooling=True), [-1, 3]), case.weight(case.normal(3, 2))),
    ]


@for_targets("arm", "x86", "opencl")
def rearranging_fusions(case, paddle, target):
    case.lite, layers = target, paddle.fluid.layers
    x = case.input("x", case.normal(2, 4, 3, 2), case.normal(1, 4, 3, 2))
    shuffled = layers.reshape(layers.transpose(layers.reshape(x, [0, 2, 2, 3, 2]), [0, 2, 1, 3, 4]), [0, 4, 3, 2])
    by_channel = layers.transpose(layers.softmax(layers.transpose(x, [0, 2, 3, 1])), [0, 3, 1, 2])
    size = layers.cast(layers.slice(layers.shape(x), [0], [2], [4]), "int32") * layers.fill_constant([1], "int32", 2)
    return shuffled, by_channel, layers.resize_bilinear(x, size), layers.resize_nearest(x, size, align_corners=False)


@recipe("v2", variant="arm", target="arm")
@recipe("v2", variant="x86", target="x86")
@recipe("v2", variant="opencl", target="opencl")
def fusions_of_paddle_2(case, paddle, target):
    case.lite, x, functional = target, image(case), paddle.nn.functional
    rows = x.flatten(1)
    ramp = paddle.arange(1, 6, dtype=F).unsqueeze(0) * 0.5 + paddle.full([4, 1], 2.0)
    return [
        functional.pad(x, [1, 2, 0, 1], "reflect"),
        functional.pad(x, [1, 0, 2, 1], value=0.5),
        functional.normalize(rows),
        functional.gelu(paddle.nn.Linear(60, 3)(rows)),
        functional.gelu(x + x * x),
        paddle.matmul(x, case.weight(case.normal(2, 5)), transpose_y=True) + case.weight(case.normal(2)),
        functional.relu(x / (x * x + 1)),
        x.mean([2, 3]),
        x.argmax(1),
        x * ramp,
    ]


@for_targets("arm", "x86")
def control_flow(case, paddle, target):
    case.lite, x, layers = target, image(case), paddle.fluid.layers
    n = case.input("n", np.array([3]), np.array([1]))
    start = layers.fill_constant([1], "int64", 0)
    array = layers.array_write(x * 2, start)

    def body(i, y):
        y = layers.cond(i < n - 1, lambda: activate(case, layer(case, y), "relu"), lambda: layers.tanh(y))
        layers.array_write(y, i + 1, array)
        return i + 1, y

    _, last = layers.while_loop(lambda i, y: i < n, body, [start, layer(case, x)])
    return last, layers.tensor_array_to_tensor(array, 1)[0]


@for_targets("arm fp16")
def input_of_a_branch(case, paddle, target):
    case.lite, x, layers = target, image(case), paddle.fluid.layers
    n = case.input("n", np.array([3]), np.array([1]))
    return layers.cond(n > 2, lambda: [x * 2, layers.reduce_sum(x, 0)], lambda: [x + 1, layers.reduce_max(x, 0)])


@for_targets("arm", "arm int8", "arm 2.6")
def tagger(case, paddle, target):
    case.lite, layers = target, paddle.fluid.layers
    case.tolerance = 0.03 if "int8" in target else None
    words = case.input("words", Ragged(case.integers(0, 9, 7, 1), [[0, 3, 7]]), Ragged(np.array([[4]]), [[0, 1]]))
    rows = layers.embedding(words, [9, 4])
    states = [layers.dynamic_gru(layers.fc(rows, 9), 3, is_reverse=reverse) for reverse in (False, True)]
    hidden, _ = layers.dynamic_lstm(layers.fc(layers.concat(states, 1), 12), 12)
    return hidden, layers.concat([layers.sequence_pool(hidden, kind) for kind in ("max", "last")], 1)
