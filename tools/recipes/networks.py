"""Convolution, pooling, normalisation, resizing, sampling and shuffles. Most cases try several settings at once."""

import itertools

import numpy as np

from tools.recording import Ragged, recipe

ALL = ("v1", "v2", "v3")
BOTH = (False, True)


def images(case, *shapes, name="x"):
    return case.input(name, *(case.normal(*shape) for shape in shapes))


def raw(case, paddle, names, inputs, output="Out", spare=(), **attributes):
    """One operator in any era. `names` is "old" or "old pir"; inputs and attributes come in PIR's order."""
    if case.era == "v3":
        result = getattr(paddle._C_ops, names.split()[-1])(*inputs.values(), *attributes.values())
        return result[0] if isinstance(result, (list, tuple)) else result
    given = {slot: value for slot, value in inputs.items() if value is not None}
    outputs = dict.fromkeys([output, *spare], next(iter(given.values())).dtype)
    result = case.operator(names.split()[0], given, outputs, **attributes)
    return result[0] if spare else result


def convolve(case, paddle, name, x, filter, strides, paddings, algorithm="EXPLICIT", groups=1, dilations=None, **more):
    order = {"strides": strides, "paddings": paddings}
    if "transpose" in name:
        order.update(output_padding=more.get("output_padding", []), output_size=more.get("output_size", []))
    order["padding_algorithm"] = algorithm
    spread = {"groups": groups, "dilations": dilations or [1] * len(strides)}
    order.update(reversed(list(spread.items())) if name == "conv2d" else spread)
    order["data_format"] = more.get("data_format", "NCHW")
    return raw(case, paddle, name, {"Input": x, "Filter": case.weight(case.normal(*filter))}, "Output", **order)


@recipe(*ALL)
def conv2d_paddings(case, paddle):
    x = images(case, (1, 4, 7, 8), (2, 4, 6, 5))
    return [
        convolve(case, paddle, "conv2d", x, (6, 2, 3, 2), [2, 1], [0, 2, 1, 0], groups=2, dilations=[2, 3]),
        convolve(case, paddle, "conv2d", x, (2, 4, 3, 4), [2, 3], [1, 1], "SAME", dilations=[2, 2]),
        convolve(case, paddle, "conv2d", x, (2, 4, 1, 2), [2, 4], [0, 0], "SAME"),
        convolve(case, paddle, "conv2d", x, (2, 4, 3, 3), [1, 2], [1, 1], "VALID"),
        convolve(case, paddle, "depthwise_conv2d", x, (8, 1, 2, 3), [2, 2], [0, 0], "SAME", groups=4),
    ]


@recipe(*ALL)
def conv2d_window_longer_than_input(case, paddle):
    x = images(case, (1, 2, 5, 6), (1, 2, 2, 6), (1, 2, 2, 1))
    return convolve(case, paddle, "conv2d", x, (3, 2, 3, 3), [2, 3], [0, 0])


@recipe(*ALL)
def conv3d_channels_last(case, paddle):
    x = images(case, (1, 4, 5, 3, 4), (2, 3, 4, 4, 4))
    return [
        convolve(case, paddle, "conv3d", x, (2, 2, 2, 3, 2), [1, 2, 2], [0] * 3, "SAME", 2, data_format="NDHWC"),
        convolve(case, paddle, "conv3d", x, (2, 4, 2, 2, 2), [2, 1, 1], [0, 1, 2, 0, 1, 1], data_format="NDHWC"),
        convolve(case, paddle, "conv3d_transpose", x, (4, 1, 2, 3, 2), [2, 1, 2], [0, 1, 0], data_format="NHWC"),
    ]


@recipe(*ALL)
def conv2d_transpose_paddings(case, paddle):
    x, name = images(case, (1, 4, 3, 4), (2, 4, 5, 3)), "conv2d_transpose"
    outputs = [
        convolve(case, paddle, name, x, (4, 3, 3, 2), [2, 3], [0, 2, 1, 0], groups=2, dilations=[2, 1]),
        convolve(case, paddle, name, x, (4, 2, 4, 3), [2, 2], [1, 1], "SAME", dilations=[2, 2]),
        convolve(case, paddle, name, x, (4, 2, 3, 3), [2, 1], [1, 1], "VALID"),
        convolve(case, paddle, f"depthwise_{name}", x, (4, 1, 4, 4), [2, 2], [1, 1], groups=4),
    ]
    if case.era != "v1":
        outputs.append(convolve(case, paddle, name, x, (4, 2, 3, 3), [2, 3], [1, 0], output_padding=[1, 2]))
    return outputs


@recipe(*ALL)
def conv_transpose_output_size(case, paddle):
    image, volume = images(case, (1, 3, 4, 2)), images(case, (1, 2, 2, 3, 2), name="y")
    flat = {"output_size": [6, 14], "data_format": "NHWC"}
    return [
        convolve(case, paddle, "conv2d_transpose", image, (2, 2, 3, 3), [2, 3], [1, 0], **flat),
        convolve(case, paddle, "conv3d_transpose", volume, (2, 1, 2, 2, 2), [2] * 3, [0] * 3, output_size=[5, 6, 5]),
    ]


@recipe("v2", "v3")
def conv2d_transpose_size_tensor(case, paddle):
    size = case.input("size", np.array([5, 8], "int32"), np.array([6, 7], "int32"))
    x, filter = images(case, (1, 2, 3, 4)), case.weight(case.normal(2, 3, 3, 3))
    return paddle.nn.functional.conv2d_transpose(x, filter, stride=2, padding=1, output_size=size)


def pool(case, paddle, x, kind, window, strides=None, paddings=None, **settings):
    attributes = {
        "ksize": window,
        "strides": strides or [1] * len(window),
        "paddings": paddings or [0] * len(window),
        "ceil_mode": False,
        "exclusive": True,
        "data_format": "NCHW" if len(window) == 2 else "NCDHW",
        "pooling_type": kind,
        "global_pooling": False,
        "adaptive": False,
        "padding_algorithm": "EXPLICIT",
    }
    return raw(case, paddle, f"pool{len(window)}d", {"X": x}, **{**attributes, **settings})


@recipe(*ALL, variant="max", kind="max")
@recipe(*ALL, variant="exclusive", kind="avg")
@recipe(*ALL, variant="inclusive", kind="avg", exclusive=False)
def pool_paddings(case, paddle, kind, **settings):
    x, volume = images(case, (1, 2, 7, 8), (1, 2, 6, 5)), images(case, (1, 4, 5, 3, 2), name="y")
    outputs = [
        pool(case, paddle, x, kind, [3, 4], [2, 2], paddings, ceil_mode=ceil, padding_algorithm=algorithm, **settings)
        for ceil in BOTH
        for paddings, algorithm in [([1, 2], "EXPLICIT"), ([0, 1, 2, 0], "EXPLICIT"), (None, "SAME"), ([1, 1], "VALID")]
    ]
    return [
        *outputs,
        pool(case, paddle, x, kind, [2, 2], [2, 2], [1, 1], global_pooling=True, **settings),
        pool(case, paddle, volume, kind, [3] * 3, [2] * 3, [1, 0, 1], ceil_mode=True, data_format="NDHWC", **settings),
    ]


@recipe(*ALL)
def adaptive_means(case, paddle):
    """Paddle's API never asks pool2d for adaptive maxima, and on the CPU it does not compute them."""
    x, volume = images(case, (1, 2, 7, 8), (1, 2, 6, 5)), images(case, (1, 4, 5, 3, 2), name="y")
    return [
        pool(case, paddle, x, "avg", [4, 3], adaptive=True, exclusive=False),
        pool(case, paddle, x, "avg", [1, 1], adaptive=True, data_format="NHWC"),
        pool(case, paddle, volume, "avg", [2, 2, 3], adaptive=True),
    ]


@recipe(*ALL)
def pool_window_longer_than_input(case, paddle):
    x = images(case, (1, 2, 6, 5), (1, 2, 2, 5), (1, 2, 1, 1))
    return [pool(case, paddle, x, kind, [3, 2], [3, 2], exclusive=e) for kind in ("max", "avg") for e in BOTH]


@recipe(*ALL, variant="max", kind="max")
@recipe(*ALL, variant="exclusive", kind="avg")
@recipe(*ALL, variant="inclusive", kind="avg", exclusive=False)
def pool_window_outside_input(case, paddle, kind, **settings):
    x = images(case, (1, 1, 6, 4), (1, 1, 5, 4), (1, 1, 5, 5), (1, 1, 6, 6), (1, 1, 5, 6))
    return pool(case, paddle, x, kind, [1, 1], [3, 3], ceil_mode=True, **settings)


@recipe(*ALL, variant="2d", shapes=[(2, 2, 7, 5), (1, 2, 4, 8)])
@recipe(*ALL, variant="3d", shapes=[(1, 2, 5, 4, 7), (1, 2, 3, 5, 4)])
def max_pool_with_index(case, paddle, shapes):
    """The inputs have many ties."""
    x = case.input("x", *(case.integers(-4, 0, *shape, dtype="float32") for shape in shapes))
    spatial, outputs = len(shapes[0]) - 2, []
    name = f"max_pool{spatial}d_with_index"
    for whole, adaptive in [(False, False), (True, False), (False, True)]:
        settings = {"ksize": [3] * spatial, "strides": [2] * spatial, "paddings": [1] * spatial}
        settings.update(global_pooling=whole, adaptive=adaptive)
        if case.era == "v3":
            outputs += getattr(paddle._C_ops, name)(x, *settings.values(), False)
        else:
            outputs += case.operator(name, {"X": x}, {"Out": "float32", "Mask": "int32"}, **settings)
    return outputs


@recipe("v3")
def max_pool_with_index_ceil(case, paddle):
    x = images(case, (1, 2, 5, 6), (1, 2, 6, 8))
    return paddle._C_ops.max_pool2d_with_index(x, [2, 3], [3, 2], [0, 1], False, False, True)


@recipe("v3")
def lp_pool(case, paddle):
    x, pool = case.input("x", case.uniform(0, 2, 1, 4, 7, 6)), paddle.nn.functional.lp_pool2d
    return pool(x, 2, 3, 2, 1), pool(x, 1.5, [3, 2], 2, ceil_mode=True, data_format="NHWC")


@recipe("v1")
def raw_unpool(case, paddle):
    x, settings = images(case, (1, 2, 5, 7), (2, 2, 3, 3)), {"ksize": [3, 3], "strides": [2, 2], "paddings": [1, 0]}
    maxima, mask = case.operator("max_pool2d_with_index", {"X": x}, {"Out": "float32", "Mask": "int32"}, **settings)
    return case.operator("unpool", {"X": maxima, "Indices": mask}, unpooling_type="max", **settings)


@recipe("v2", "v3")
def unpool_of_each_rank(case, paddle):
    functional, outputs = paddle.nn.functional, []
    for spatial in (1, 2, 3):
        shape = (1, 2, 5, 4, 5)[: 2 + spatial]
        x = images(case, shape, name=f"x{spatial}")
        maxima, mask = getattr(functional, f"max_pool{spatial}d")(x, 2, return_mask=True)
        size = None if spatial == 1 else list(shape[2:])
        outputs.append(getattr(functional, f"max_unpool{spatial}d")(maxima, mask, 2, output_size=size))
    return outputs


def batch_norm(case, paddle, x, channels, layout="NCHW", stored=False, trainable=False):
    values = [case.uniform(0.5, 2, channels) for _ in range(4)]
    inputs = dict(zip(["X", "Mean", "Variance", "Scale", "Bias"], [x, *map(case.weight, values)]))
    settings = {"is_test": True, "momentum": 0.9, "epsilon": 1e-3, "data_layout": layout}
    settings.update(use_global_stats=stored, trainable_statistics=trainable)
    if case.era == "v3":
        return paddle._C_ops.batch_norm(*inputs.values(), *settings.values())[0]
    block = x.block
    outputs = {slot: block.create_var(dtype=x.dtype) for slot in ("Y", "SavedMean", "SavedVariance", "ReserveSpace")}
    outputs.update(MeanOut=inputs["Mean"], VarianceOut=inputs["Variance"])
    block.append_op(type="batch_norm", inputs=inputs, outputs=outputs, attrs=settings)
    return outputs["Y"]


@recipe(*ALL)
def batch_norm_statistics(case, paddle):
    x = images(case, (2, 3, 4, 3), (3, 3, 2, 3))
    # The predictor of 2.6 crashes on a layer that takes the statistics of its input.
    choices = itertools.product(("NCHW", "NHWC"), BOTH, [False] if case.era == "v2" else BOTH)
    return [batch_norm(case, paddle, x, 3, *choice) for choice in choices]


def normalize(case, paddle, name, x, count, scaled=True, shifted=True, **attributes):
    scale, bias = (case.weight(case.normal(count)) if wanted else None for wanted in (scaled, shifted))
    spare = ("SavedMean", "SavedVariance") if name == "instance_norm" else ("Mean", "Variance")
    return raw(case, paddle, name, {"X": x, "Scale": scale, "Bias": bias}, "Y", spare, epsilon=1e-3, **attributes)


@recipe(*ALL)
def norms_with_missing_weights(case, paddle):
    x, outputs = images(case, (2, 4, 3, 4), (1, 4, 3, 4)), []
    for present in itertools.product(BOTH, BOTH):
        outputs.append(normalize(case, paddle, "layer_norm", x, 12, *present, begin_norm_axis=2))
        for layout in ("NCHW", "NHWC"):
            outputs.append(normalize(case, paddle, "group_norm", x, 4, *present, groups=2, data_layout=layout))
        if case.era != "v1":
            outputs.append(normalize(case, paddle, "instance_norm", x, 4, *present))
    return outputs


@recipe("v2", "v3")
def norms_of_each_rank(case, paddle):
    outputs = []
    for rank in (2, 3, 5):
        x = images(case, (2, 6, 3, 2, 2)[:rank], name=f"x{rank}")
        outputs.append(normalize(case, paddle, "group_norm", x, 6, groups=2, data_layout="NCHW"))
        outputs.append(normalize(case, paddle, "instance_norm", x, 6))
    return outputs


@recipe(*ALL)
def lrn_and_affine_channel(case, paddle):
    x, outputs = images(case, (1, 4, 2, 4), (2, 4, 3, 4)), []
    for layout in ("NCHW", "NHWC", "AnyLayout"):
        inputs = {"X": x, "Scale": case.weight(case.normal(4)), "Bias": case.weight(case.normal(4))}
        outputs.append(raw(case, paddle, "affine_channel", inputs, data_layout=layout))
        if case.era != "v3":
            settings = {"n": 3, "k": 1.5, "alpha": 0.3, "beta": 0.6, "data_format": layout}
            outputs.append(raw(case, paddle, "lrn", {"X": x}, "Out", ["MidOut"], **settings))
    return outputs


@recipe(*ALL)
def spectral_norm(case, paddle):
    inputs = {"Weight": images(case, (2, 3, 2, 2)), "U": case.weight(case.normal(3)), "V": case.weight(case.normal(8))}
    return raw(case, paddle, "spectral_norm", inputs, dim=1, power_iters=2, eps=1e-12)


def resize(case, paddle, method, x, size=(), scale=(), corners=False, mode=0, layout="NCHW", first=False, **tensors):
    """`first` asks for the first generation of the operator, which is all that 1.8 has."""
    first = first or case.era == "v1"
    inputs = {"X": x, "OutSize": None, "SizeTensor": None, "Scale": None, **tensors}
    attributes = {"data_layout": layout, **dict(zip(["out_d", "out_h", "out_w"], [-1, -1, -1, *size][-3:]))}
    attributes["scale"] = (scale[0] if scale else 0.0) if first else list(scale)
    attributes.update(interp_method=method, align_corners=corners, align_mode=mode)
    return raw(case, paddle, f"{method}_interp{'' if first else '_v2'} {method}_interp", inputs, **attributes)


@recipe(*ALL, variant="nearest", method="nearest", spatial=2)
@recipe(*ALL, variant="bilinear", method="bilinear", spatial=2)
@recipe(*ALL, variant="bicubic", method="bicubic", spatial=2)
@recipe(*ALL, variant="trilinear", method="trilinear", spatial=3)
@recipe("v2", "v3", variant="linear", method="linear", spatial=1)
@recipe("v2", "v3", variant="nearest-3d", method="nearest", spatial=3)
@recipe("v2", variant="first-bilinear", method="bilinear", spatial=2, first=True)
@recipe("v2", variant="first-nearest", method="nearest", spatial=2, first=True)
def resize_alignments(case, paddle, method, spatial, first=False):
    x = images(case, (1, 1, 5, 4, 3)[: 2 + spatial], (1, 1, 3, 5, 2)[: 2 + spatial])
    targets = [{"size": [7, 3, 4]}, {"size": [1, 6, 1]}, {"scale": [1.7, 0.6, 1.5]}, {"scale": [1.1] * 3}]
    return [
        resize(case, paddle, method, x, corners=corners, mode=mode, first=first, **{key: numbers[:spatial]})
        for target in targets
        for key, numbers in target.items()
        for corners, mode in [(True, 0), (False, 0), (False, 1)]
    ]


@recipe(*ALL)
def resize_rounding(case, paddle):
    """Factors whose products with these sizes fall just short of a whole number, or just reach it."""
    x = images(case, *((1, 1, 4, width) for width in (10, 30, 45, 50, 90, 100, 170)))
    outputs = [resize(case, paddle, "nearest", x, scale=[factor] * 2) for factor in (0.7, 1 / 3, 0.58, 0.9, 2.3)]
    pair = images(case, (1, 1, 2, 2), name="pair")
    return [*outputs, resize(case, paddle, "nearest", pair, size=[83, 95], corners=True)]


@recipe(*ALL, variant="bilinear", method="bilinear")
@recipe(*ALL, variant="bicubic", method="bicubic")
def resize_by_tensors(case, paddle, method):
    x = images(case, (1, 4, 5, 2))
    size = case.input("size", np.array([6, 3], "int32"), np.array([1, 7], "int32"))
    height, width = (case.input(name, np.array([5], "int32"), np.array([2], "int32")) for name in ("height", "width"))
    factor = case.input("factor", np.array([1.5], "float32"), np.array([0.7], "float32"))
    return [
        resize(case, paddle, method, x, layout="NHWC", OutSize=size),
        resize(case, paddle, method, x, layout="NHWC", OutSize=size, scale=[2.0, 2.0]),
        resize(case, paddle, method, x, layout="NHWC", SizeTensor=[height, width], scale=[2.0, 2.0]),
        resize(case, paddle, method, x, layout="NHWC", Scale=factor),
    ]


@recipe("v2", "v3", variant="2d", shapes=[(2, 2, 5, 4), (2, 2, 1, 3)])
@recipe("v2", "v3", variant="3d", shapes=[(2, 1, 3, 5, 4), (2, 1, 2, 1, 3)])
def grid_sample(case, paddle, shapes):
    """Half of the points lie on quarters, where rounding meets ties."""
    spatial = len(shapes[0]) - 2
    shape = (2, *(1, 3, 4)[-spatial:], spatial)
    points = np.concatenate([case.uniform(-3, 3, *shape), case.integers(-5, 6, *shape, dtype="float32") / 4], 1)
    x, grid = images(case, *shapes), case.input("grid", points)
    choices = itertools.product(("bilinear", "nearest"), ("zeros", "border", "reflection"), BOTH)
    return [paddle.nn.functional.grid_sample(x, grid, *choice) for choice in choices]


@recipe("v2", "v3")
def affine_grid(case, paddle):
    flat, solid = images(case, (2, 2, 3)), images(case, (1, 3, 4), name="y")
    shape = case.input("shape", np.array([2, 1, 3, 4], "int32"), np.array([2, 1, 5, 2], "int32"))
    choices = itertools.product([(flat, shape), (solid, [1, 1, 2, 3, 4])], BOTH)
    outputs = [paddle.nn.functional.affine_grid(theta, size, corners) for (theta, size), corners in choices]
    return [*outputs, paddle.nn.functional.affine_grid(flat, [2, 1, 1, 3], False)]


@recipe("v1")
def fluid_affine_grid(case, paddle):
    return paddle.fluid.layers.affine_grid(images(case, (2, 2, 3)), [2, 1, 3, 4])


@recipe(*ALL, variant="masked", masked=True)
@recipe(*ALL, variant="plain", masked=False)
def deformable_conv(case, paddle, masked):
    x = images(case, (2, 12, 5, 6), (1, 12, 3, 5))
    inputs = {"Input": x, "Offset": images(case, (2, 36, 3, 4), (1, 36, 2, 3), name="offset")}
    inputs["Filter"] = case.weight(case.normal(6, 6, 3, 2))
    inputs["Mask"] = images(case, (2, 18, 3, 4), (1, 18, 2, 3), name="mask") if masked else None
    settings = {"strides": [2, 1], "paddings": [1, 0], "dilations": [1, 2], "deformable_groups": 3, "groups": 2}
    names = "deformable_conv" if masked else "deformable_conv_v1 deformable_conv"
    return raw(case, paddle, names, inputs, "Output", **settings, im2col_step=1)


@recipe(*ALL)
def unfold_and_fold(case, paddle):
    settings = {"kernel_sizes": [2, 3], "strides": [2, 1], "paddings": [1, 2, 1, 2], "dilations": [2, 1]}
    inputs = {"X": images(case, (1, 2, 5, 4), (2, 2, 5, 4))}
    columns = raw(case, paddle, "unfold", inputs, "Y", **settings)
    uneven = raw(case, paddle, "unfold", inputs, "Y", **{**settings, "paddings": [1, 0, 2, 3]})
    if case.era == "v1":
        return columns, uneven
    return columns, uneven, raw(case, paddle, "fold", {"X": columns}, "Y", output_sizes=[5, 4], **settings)


@recipe("v1")
def space_to_depth(case, paddle):
    x = images(case, (2, 36, 6, 6))
    return [case.operator("space_to_depth", {"X": x}, blocksize=size) for size in (2, 3)]


@recipe("v1", data_format=None)
@recipe("v2", "v3", variant="nchw", data_format="NCHW")
@recipe("v2", "v3", variant="nhwc", data_format="NHWC")
def shuffles(case, paddle, data_format):
    inputs = {"X": images(case, (3, 8, 2, 8), (6, 8, 2, 8))}
    layout = {"data_format": data_format} if data_format else {}
    outputs = [
        raw(case, paddle, "pixel_shuffle", inputs, upscale_factor=2, **layout),
        raw(case, paddle, "temporal_shift", inputs, seg_num=3, shift_ratio=0.2, **layout),
        raw(case, paddle, "temporal_shift", inputs, seg_num=1, shift_ratio=0.1, **layout),
        raw(case, paddle, "shuffle_channel", inputs, group=2),
    ]
    if data_format:
        outputs.append(raw(case, paddle, "pixel_unshuffle", inputs, downscale_factor=2, **layout))
        outputs.append(raw(case, paddle, "channel_shuffle", inputs, groups=4, **layout))
    return outputs


@recipe("v1", "v2")
def offsets_of_images(case, paddle):
    x = case.input("x", Ragged(case.normal(3, 4, 2, 2), [[0, 1, 3]]))
    theta = case.input("theta", Ragged(case.normal(3, 2, 3), [[0, 2, 3]]))
    grid = raw(case, paddle, "affine_grid", {"Theta": theta}, "Output", output_shape=[3, 1, 2, 2])
    weights = {"Scale": case.weight(case.normal(4)), "Bias": case.weight(case.normal(4))}
    window = {"kernel_sizes": [1, 1], "strides": [1, 1], "paddings": [0] * 4, "dilations": [1, 1]}
    return [
        convolve(case, paddle, "conv2d", x, (2, 4, 1, 1), [1, 1], [0, 0]),
        convolve(case, paddle, "conv2d_transpose", x, (4, 1, 1, 1), [1, 1], [0, 0]),
        pool(case, paddle, x, "max", [2, 2]),
        batch_norm(case, paddle, x, 4),
        normalize(case, paddle, "layer_norm", x, 2, begin_norm_axis=3),
        normalize(case, paddle, "group_norm", x, 4, groups=2),
        normalize(case, paddle, "instance_norm", x, 4),
        raw(case, paddle, "affine_channel", {"X": x, **weights}, data_layout="NCHW"),
        raw(case, paddle, "lrn", {"X": x}, "Out", ["MidOut"]),
        resize(case, paddle, "nearest", x, size=[3, 3]),
        grid,
        raw(case, paddle, "grid_sampler", {"X": x, "Grid": grid}, "Output"),
        raw(case, paddle, "unfold", {"X": x}, "Y", **window),
        raw(case, paddle, "pixel_shuffle", {"X": x}, upscale_factor=2),
        raw(case, paddle, "shuffle_channel", {"X": x}, group=2),
        raw(case, paddle, "max_pool2d_with_index", {"X": x}, "Out", ["Mask"], ksize=[2, 2]),
        raw(case, paddle, "temporal_shift", {"X": x}, seg_num=3),
        *([case.operator("space_to_depth", {"X": x}, blocksize=2)] if case.era == "v1" else []),
    ]
