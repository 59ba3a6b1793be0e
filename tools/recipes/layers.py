"""Paddle's public functions, called as models call them, with whatever operators each era makes of them."""

import numpy as np

from tools.recording import recipe

LATER = ("v2", "v3")


def _pictures(case, name="x"):
    return case.input(name, case.normal(2, 4, 6, 5), case.normal(1, 4, 5, 8))


def _matrix(case, name="x"):
    return case.input(name, case.normal(4, 6), case.normal(5, 3))


def _each(module, names, *arguments):
    return [getattr(module, name)(*arguments) for name in names.split()]


@recipe(*LATER)
def functions(case, paddle):
    x, wide = case.input("x", case.uniform(-0.9, 0.9, 3, 5)), case.input("wide", case.normal(3, 5) * 40)
    return [
        *_each(paddle, "asin acos atan tan exp expm1 log1p", x),
        *_each(paddle, "sin cos atan floor ceil trunc sign frac", wide),
        *_each(paddle, "log log2 log10", paddle.abs(wide)),
    ]


@recipe(*LATER)
def activations(case, paddle):
    x, functional = case.input("x", case.normal(2, 4, 5) * 5), paddle.nn.functional
    names = "relu6 leaky_relu hardtanh thresholded_relu softsign swish silu mish log_sigmoid selu celu glu"
    return [*_each(functional, names, x[..., :4]), functional.leaky_relu(x, 0.2), functional.hardtanh(x, -2.0, 0.5)]


@recipe(*LATER)
def mixed_types(case, paddle):
    x, count = _matrix(case), case.input("count", case.integers(1, 9, 4, 1), case.integers(1, 9, 5, 1))
    small, scalar = count.astype("int32"), x.mean()
    x = x * x + 0.1
    results = [count / 2, small / small.max(), count * 1.5, 2.0**x, count // 2, small % 3, 1 - count, 3 / x, -count]
    return [
        *results,
        x * scalar - scalar,
        scalar / scalar.exp(),
        count > 2.5,
        x.astype("float64") + x,
        x // 0.3,
        x % -2,
    ]


@recipe(*LATER)
def choices(case, paddle):
    x = _matrix(case)
    whole, fixed = (x * 3).astype("int64"), case.input("fixed", case.normal(3, 4))
    return [
        paddle.where(x > 0, x, x * 2),
        paddle.where(fixed[:, :1] > 0, fixed[0], fixed),
        paddle.where(x > 0, 1.0, x if case.era == "v3" else 0.5),
        paddle.where(x > 0, 1, 0),
        paddle.where(x > 0, whole, -whole),
        *paddle.where(x > 1),
        paddle.nan_to_num(paddle.log(x), posinf=9.0, neginf=-9.0),
        *_each(paddle, "equal not_equal less_than less_equal greater_than greater_equal", whole, whole[:1]),
    ]


@recipe(*LATER)
def convolutions(case, paddle):
    x, nn = _pictures(case), paddle.nn
    line, last = x[:, :, 0], x.transpose([0, 2, 3, 1])
    return [
        nn.Conv2D(4, 6, 1, 2, 1)(x),
        nn.Conv2D(4, 6, 3, 2, "SAME", groups=2)(x),
        nn.Conv2D(4, 3, (3, 2), 2, "VALID")(x),
        nn.Conv2D(4, 3, 3, 1, [0, 1, 2, 0])(x),
        nn.Conv2D(4, 2, 3, padding=1, padding_mode="reflect")(x),
        nn.Conv2D(4, 4, 3, padding=2, groups=4, padding_mode="circular", data_format="NHWC")(last),
        nn.Conv1D(4, 3, 3, 2, 1)(line),
        nn.Conv1D(4, 3, 3, padding=[4, 0], dilation=2, data_format="NLC")(line.transpose([0, 2, 1])),
        nn.Conv1D(4, 4, 2, padding="SAME", groups=4)(line),
        nn.Conv2DTranspose(4, 3, 3, 2, 1, output_padding=1)(x),
        nn.Conv2DTranspose(4, 2, 3, 2, 1, data_format="NHWC")(last),
        nn.Conv3D(4, 2, (1, 3, 3), (1, 2, 2), 1)(x.unsqueeze(2)),
    ]


@recipe(*LATER)
def pools(case, paddle):
    x, functional = _pictures(case), paddle.nn.functional
    line = x[:, :, 0]
    return [
        functional.adaptive_avg_pool2d(x, [4, 3]),
        functional.adaptive_avg_pool2d(x, 1),
        functional.adaptive_max_pool2d(x, [4, 3]),
        functional.adaptive_max_pool2d(x, 1),
        functional.adaptive_avg_pool1d(line, 3),
        functional.adaptive_max_pool1d(line, 2),
        functional.adaptive_avg_pool3d(x.unsqueeze(1), [2, 3, 3]),
        functional.max_pool1d(line, 3, 2, 1),
        functional.avg_pool1d(line, 3, 2, 1, exclusive=False),
        functional.avg_pool1d(line, 2, 2, ceil_mode=True),
        functional.avg_pool2d(x, 2, divisor_override=3),
    ]


@recipe(*LATER)
def normalizations(case, paddle):
    x, functional = _pictures(case), paddle.nn.functional
    scale, bias = case.weight(case.normal(4)), case.weight(case.normal(4))
    last = x.transpose([0, 2, 3, 1])
    return [
        functional.layer_norm(last, 4, scale, bias),
        functional.layer_norm(last * 3 + 50, 4),
        functional.group_norm(x, 2, 1e-5, scale, bias) if case.era == "v3" else paddle.nn.GroupNorm(2, 4)(x),
        functional.instance_norm(x, weight=scale, bias=bias),
        functional.local_response_norm(case.input("fixed", case.normal(1, 5, 2, 3)), 2, 0.1),
        functional.normalize(x),
        functional.dropout(x, 0.3, training=False),
        functional.dropout(x, 0.3, axis=1, training=False, mode="downscale_in_infer"),
    ]


@recipe(*LATER)
def embeddings(case, paddle):
    ids, table = case.input("ids", case.integers(0, 5, 2, 6), case.integers(0, 5, 1, 3)), case.weight(case.normal(5, 3))
    embedding = paddle.nn.functional.embedding
    return embedding(ids, table), embedding(ids.astype("int32"), table, 2), embedding(ids, table, -1)


@recipe(*LATER)
def attention_masks(case, paddle):
    x, functional = _matrix(case), paddle.nn.functional
    allowed = paddle.tril(paddle.ones_like(x))
    hidden = paddle.where(allowed > 0, x, paddle.full_like(x, -np.inf))
    future = paddle.triu(paddle.full(paddle.shape(x), -np.inf), 1)
    return [
        *_each(functional, "softmax log_softmax", hidden),
        functional.softmax(x + future, 0),
        functional.softmax(x + (1 - allowed) * -1e9),
        functional.softmax(x, dtype="float64"),
        paddle.logsumexp(hidden, 1),
    ]


@recipe(*LATER)
def subscripts(case, paddle):
    x, rows = _pictures(case), case.input("rows", np.array([2, 0, 3]), np.array([1, 1]))
    height = paddle.shape(x)[2]
    return [
        x[-1],
        x[:, -1, ..., None],
        x[:, 1:100, -100:-1],
        x[:, :, height - 3 :, : height - 2],
        x[:, :, height - 1],
        x[:, rows],
        x[:, rows, rows],
        x[0, rows, 1:3],
        x[:, :, :, rows],
        x[:, rows.unsqueeze(1), :, rows],
        x[x > 1],
        x[:, x[0, :, 0, 0] > 0],
        x[:, ::-1, ::2, 3:0:-2],
        paddle.slice(x, [1, 3], [rows[0], -3], [4, 2**31 - 1]),
        paddle.strided_slice(x, [2, 3], [4, -1], [0, -4], [-2, -1]),
    ]


@recipe(*LATER)
def assignments(case, paddle):
    x, rows = _pictures(case), case.input("rows", np.array([2, 0, 3]), np.array([1, 2]))
    writes = [
        (np.s_[:, ::-1], x),
        (np.s_[:, 3:0:-2], 1.5),
        (np.s_[:, :, -1::-3], x[:, :, :1]),
        (np.s_[:, 2:2], 9.0),
        (np.s_[:, 1:3, 0], x[:, :2, 1]),
        (np.s_[:, rows], x[:, :1]),
        (np.s_[0, rows, rows], 4.0),
        (np.s_[:, -1], np.arange(2, 3, dtype="float32")),
    ]
    return [paddle.static.setitem(x * 3, where, value) for where, value in writes]


@recipe(*LATER)
def rearrangements(case, paddle):
    x = _pictures(case)
    return [
        x.reshape([0, -1]),
        x.reshape([0, 2, 2, -1]),
        x[:1, :1, :1, :1].reshape([]),
        x.transpose([3, 0, 2, 1]),
        paddle.moveaxis(x, 1, -1),
        paddle.rot90(x, 1, [2, 3]),
        *paddle.chunk(x, 2, 1),
        paddle.broadcast_to(x[:, :1], paddle.shape(x)),
        paddle.nn.functional.pixel_shuffle(x, 2),
        paddle.nn.functional.zeropad2d(x, [1, 0, 2, 1]),
        paddle.nn.functional.pad(x, paddle.shape(x).astype("int32") % 3, "reflect"),
        paddle.nn.functional.pad(x[:, :, 0], [2, 1], "replicate", data_format="NCL"),
        paddle.nn.functional.pad(x.unsqueeze(1), [1, 0, 2, 1, 0, 1], value=0.5, data_format="NDHWC"),
    ]


@recipe(*LATER)
def composites(case, paddle):
    """Functions that Paddle writes in terms of several operators."""
    x, y = case.input("x", case.normal(4, 6)), case.input("y", case.normal(4, 6))
    index = case.input("index", np.array([[1], [3], [1]]))
    return [
        paddle.scatter_nd(index, x[:3], [4, 6]),
        paddle.take(x, index * 5),
        paddle.diff(x),
        paddle.outer(x[0], y[0]),
        paddle.inner(x, y),
        paddle.tensordot(x, y, [[0], [0]]),
        paddle.cdist(x, y),
        paddle.count_nonzero(x > 0, 1),
        paddle.bucketize(x, paddle.sort(y[0])),
        paddle.nansum(paddle.sqrt(x), 1),
        paddle.logaddexp(x, y),
        paddle.median(x, 1),
        paddle.nn.functional.pairwise_distance(x, y),
        paddle.nn.functional.mse_loss(x, y),
    ]


@recipe(*LATER)
def half_precision(case, paddle):
    """The values fit exactly, as only some builds of Paddle round to the nearest float16."""
    half = (paddle.round(_matrix(case) * 100) / 4).astype("float16")
    return half, paddle.concat([half, half]).transpose([1, 0]).astype("float32"), half.astype("int32")


@recipe("v1")
def fluid_pictures(case, paddle):
    x, layers = _pictures(case), paddle.fluid.layers
    return [
        layers.pad2d(x, [1, 0, 2, 1], pad_value=0.5),
        layers.prelu(x, "channel"),
        layers.maxout(x, 2),
        layers.pixel_shuffle(x, 2),
        layers.adaptive_pool2d(x, [2, 3], "avg"),
        layers.adaptive_pool2d(x, [2, 3], "max"),
        layers.pool2d(x, pool_type="avg", global_pooling=True),
        layers.conv2d(x, 4, 3, groups=2, dilation=2, padding=2, act="swish"),
        layers.resize_nearest(x, scale=2.0),
        layers.resize_bilinear(x, layers.shape(x)[2:] * 2, align_corners=False, align_mode=0),
        layers.l2_normalize(x, 1),
        layers.temporal_shift(x, 1),
        layers.reshape(x, [layers.shape(x)[0], 2, -1]),
    ]


@recipe("v1")
def fluid_matrices(case, paddle):
    x, layers = case.input("x", case.normal(4, 6), case.normal(5, 6)), paddle.fluid.layers
    whole = layers.cast(x * 2, "int64")
    return [
        layers.bilinear_tensor_product(x, layers.tanh(x), 3),
        layers.fc(layers.reshape(x, [-1, 2, 3]), 4, num_flatten_dims=2, act="softmax"),
        layers.matmul(x, x, transpose_y=True, alpha=0.5),
        layers.sums([x, x * x]),
        layers.cast(layers.equal(whole, whole * whole), "float32"),
        layers.eye(3, 4, [2]),
        layers.linspace(0, 10, 7, "float64"),
        *layers.unique(layers.reshape(whole, [-1])),
        *_each(layers, "sign round ceil floor selu soft_relu softsign swish thresholded_relu sin cos", x * 3),
    ]
