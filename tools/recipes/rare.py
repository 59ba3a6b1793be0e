"""Losses, linear algebra, special functions, graphs and statistics. A case holds many operators, to keep CI short."""

import numpy as np

from tools.recording import Ragged, recipe

FLOAT = "float32"


def batches(case, name, make, *shape, **options):
    """An input with batches of 3 and of 2."""
    return case.input(name, make(3, *shape), make(2, *shape), **options)


def between(case, low, high):
    return lambda *shape: case.uniform(low, high, *shape)


def classes(case, low, high, dtype="int64"):
    return lambda *shape: case.integers(low, high, *shape, dtype=dtype)


@recipe("v2", "v3")
def class_losses(case, paddle):
    f = paddle.nn.functional
    x, label = batches(case, "x", case.normal, 5, 2), batches(case, "label", classes(case, 0, 5), 2)
    weight, soft = case.weight(case.uniform(0.5, 2, 5)), f.softmax(x * x, axis=1)
    return [
        f.cross_entropy(x, label, axis=1, ignore_index=2, reduction="none"),
        f.cross_entropy(x * 100, label, axis=1, reduction="none"),
        f.cross_entropy(x, soft, axis=1, soft_label=True),
        f.cross_entropy(soft, label, axis=1, use_softmax=False, reduction="sum"),
        f.nll_loss(x[:, :, 0], label[:, 0], weight, ignore_index=1),
        f.nll_loss(x.unsqueeze(3), label.unsqueeze(2), weight, reduction="none"),
        f.kl_div(x, soft - 0.1, reduction="batchmean"),
    ]


@recipe("v2", "v3")
def element_losses(case, paddle):
    f = paddle.nn.functional
    x, p = batches(case, "x", case.normal, 4), batches(case, "p", between(case, 0, 1), 4)
    weight = case.weight(case.uniform(0.5, 2, 4))
    return [
        f.binary_cross_entropy(paddle.clip(x, 0, 1), p, reduction="none"),
        f.binary_cross_entropy_with_logits(x * 30, p, reduction="none"),
        f.binary_cross_entropy_with_logits(x, p, pos_weight=weight, reduction="none"),
        f.log_loss(p[:, :1], p[:, 1:2]),
        f.smooth_l1_loss(x, p, delta=0.7, reduction="none"),
        paddle.incubate.identity_loss(x, "mean"),
    ]


@recipe("v3")
def raw_pir_losses(case, paddle):
    x, p = batches(case, "x", case.normal, 1), batches(case, "p", between(case, 0, 1), 1)
    label = paddle.round(p)
    return [
        paddle._C_ops.hinge_loss(x, label),
        paddle._C_ops.kldiv_loss(x, p, "sum", True),
        paddle._C_ops.sigmoid_cross_entropy_with_logits(x, paddle.sign(x), p + 1, True, -1),
    ]


@recipe("v1", "v2")
def raw_losses(case, paddle):
    x, y = batches(case, "x", between(case, -3, 3), 1), batches(case, "y", between(case, -2, 2), 1)
    p, label = batches(case, "p", between(case, 0.1, 1), 4), batches(case, "label", classes(case, 0, 4), 1)
    flag = batches(case, "flag", lambda *shape: case.integers(0, 2, *shape).astype(FLOAT), 1)
    both, hard = {"X": x, "Y": flag}, {"X": p, "Label": label}
    return [
        case.operator("cross_entropy", hard, {"Y": FLOAT}, ignore_index=1),
        case.operator("cross_entropy", {"X": p, "Label": p}, {"Y": FLOAT}, soft_label=True),
        case.operator("cross_entropy2", hard, {"Y": FLOAT, "XShape": FLOAT, "MatchX": FLOAT})[0],
        case.operator("bpr_loss", hard, {"Y": FLOAT}),
        case.operator("hinge_loss", {"Logits": x, "Labels": flag}, {"Loss": FLOAT}),
        *case.operator("modified_huber_loss", both, {"Out": FLOAT, "IntermediateVal": FLOAT}),
        case.operator("rank_loss", {"Label": flag, "Left": x, "Right": y}),
        case.operator("teacher_student_sigmoid_loss", {"X": x, "Label": y}, {"Y": FLOAT}),
        case.operator("sigmoid_cross_entropy_with_logits", {"X": x, "Label": flag}, normalize=True, ignore_index=7),
    ]


@recipe("v1")
def fluid_losses(case, paddle):
    layers = paddle.fluid.layers
    x, y = batches(case, "x", case.normal, 4), batches(case, "y", case.normal, 4)
    label = case.input("label", np.int32([[-1], [0], [4]]), np.int32([[1], [2]]))
    count = case.input("count", np.int32([2]))
    return [
        layers.smooth_l1(x, y, sigma=2.0),
        layers.smooth_l1(x, y, y, x),
        layers.sigmoid_focal_loss(x, label, count),
        layers.margin_rank_loss(layers.sign(y[:, :1]), x[:, :1], x[:, 1:2], margin=0.3),
        layers.kldiv_loss(x, y),
        *layers.softmax_with_cross_entropy(x, layers.cast(label, "int64") * 0, return_softmax=True),
        *case.operator("squared_l2_distance", {"X": x, "Y": y}, {"Out": FLOAT, "sub_result": FLOAT}),
    ]


@recipe("v2", "v3")
def hierarchical_sigmoid(case, paddle):
    x, label = batches(case, "x", case.normal, 4), batches(case, "label", classes(case, 0, 6), 1)
    path = case.input("path", np.int64([[0, 2, -1], [0, 1, 4], [3, -1, 2]]), np.int64([[4, 0, 1], [1, -1, -1]]))
    code = batches(case, "code", classes(case, 0, 2), 3)
    weight, bias = case.weight(case.normal(5, 4)), case.weight(case.normal(5, 1))
    loss = paddle.nn.functional.hsigmoid_loss
    return loss(x, label, 6, weight, bias), loss(x, label, 5, weight, None, path, code)


@recipe("v2", "v3")
def alignment_losses(case, paddle):
    f = paddle.nn.functional
    x, scores = case.input("x", case.normal(6, 4, 5)), case.input("scores", case.normal(4, 6, 4, 5))
    labels = case.input("labels", np.int32([[1, 1, 2], [3, 2, 4], [2, 2, 2], [1, 0, 0]]))
    frames, lengths = case.input("frames", np.int64([6, 4, 4, 2])), case.input("lengths", np.int64([3, 2, 3, 0]))
    return [
        f.ctc_loss(x, labels, frames, lengths, reduction="none", norm_by_times=True),
        f.rnnt_loss(scores, labels, frames.cast("int32"), lengths.cast("int32"), fastemit_lambda=0.1, reduction="none"),
    ]


@recipe("v1")
def ragged_ctc(case, paddle):
    x = case.input("x", Ragged(case.normal(9, 4), [[0, 5, 9]]))
    labels = case.input("labels", Ragged(np.int32([[0], [0], [2], [1]]), [[0, 3, 4]]))
    return paddle.fluid.layers.warpctc(x, labels, blank=3)


@recipe("v2", "v3")
def yolo_loss(case, paddle):
    x, boxes = case.input("x", case.normal(2, 16, 3, 3)), case.uniform(0.1, 0.9, 2, 5, 4)
    boxes[1, 3:] = 0
    boxes, labels = case.input("boxes", boxes), case.input("labels", case.integers(0, 3, 2, 5, dtype="int32"))
    settings = {"anchors": [4, 5, 9, 14, 18, 12], "class_num": 3, "ignore_thresh": 0.3, "downsample_ratio": 8}
    scores, loss = case.input("scores", case.uniform(0.2, 1, 2, 5)), paddle.vision.ops.yolo_loss
    return [
        loss(x, boxes, labels, anchor_mask=[2, 1], gt_score=scores, scale_x_y=1.2, **settings),
        loss(x, boxes, labels, anchor_mask=[0, 1], use_label_smooth=False, **settings),
    ]


@recipe("v2", "v3")
def linear_systems(case, paddle):
    la = paddle.linalg
    a, b = batches(case, "a", case.normal, 4, 4) + 3 * paddle.eye(4), case.input("b", case.normal(4, 2))
    positive = paddle.matmul(a, a, transpose_y=True)
    return [
        la.solve(a, b),
        la.solve(a, b[:, 0]),
        la.solve(a, a[:, 0]),
        la.triangular_solve(a, b, upper=True),
        la.triangular_solve(a, b, upper=True, transpose=True, unitriangular=True),
        la.cholesky(positive, upper=True),
        la.cholesky_solve(b, la.cholesky(positive)),
        la.slogdet(a),
        la.slogdet(-a[0, :3, :3]),
        *(la.matrix_power(a[:2].reshape([2, 4, 4]), n) for n in (-2, 0, 5)),
    ]


@recipe("v2", "v3", variant="tall", shape=(4, 3))
@recipe("v3", variant="wide", shape=(2, 4))
def decompositions(case, paddle, shape):
    la, x = paddle.linalg, batches(case, "x", case.normal, *shape)
    square, repeated = x[:, :2, :2], paddle.concat([x, x], 1)
    packed, pivots, info = la.lu(x, get_infos=True)
    u, s, vh = la.svd(x)
    values, vectors = la.eigh(square, "U")
    return [
        *(packed, pivots, info, *la.lu_unpack(packed, pivots)),
        *(*la.qr(x), la.qr(x, "r"), la.qr(x, "complete")[1]),
        *(u, s, vh, values, vectors, la.eigvalsh(square), la.pinv(x)),
        paddle.sort(paddle.abs(la.eigvals(square))),
        paddle.sort(paddle.abs(la.eig(square)[0])),
        la.matrix_rank(repeated),
        la.matrix_rank(x, tol=1.0),
        la.matrix_rank(square, tol=s[:, 1], hermitian=True),
    ]


@recipe("v2", "v3")
def least_squares(case, paddle):
    a, b = batches(case, "a", case.normal, 5, 3), batches(case, "b", case.normal, 5, 2)
    lstsq, deficient = paddle.linalg.lstsq, paddle.concat([a, a[:, :, :1]], 2)
    return [
        *lstsq(a, b, driver="gelsd"),
        *lstsq(a, b, driver="gels")[:2],
        *lstsq(deficient, b, 1e-4, "gelsy")[:3],
        *lstsq(deficient, b, 1e-4, "gelss")[::2],
        *lstsq(a[:, :2], b[:, :2])[:2],
    ]


@recipe("v3")
def newer_linear_algebra(case, paddle):
    la, x, b = paddle.linalg, batches(case, "x", case.normal, 3, 3), batches(case, "b", case.normal, 3, 2)
    packed, pivots = la.lu(x)
    return [
        *(la.lu_solve(b, packed, pivots, trans) for trans in "NT"),
        la.svdvals(b),
        la.matrix_rank(x, atol=0.8),
        la.matrix_rank(x, rtol=0.5),
        *paddle._C_ops.slogdet_v2(x),
    ]


@recipe("v2", "v3")
def special_functions(case, paddle):
    x, p = batches(case, "x", between(case, -4, 6), 4), batches(case, "p", between(case, 0.05, 0.95), 4)
    edges = case.input("edges", np.float32([0, 1, -1, -2, 2, np.inf, np.nan]))
    results = [getattr(paddle, name)(x) for name in ("lgamma", "digamma", "i0", "i0e", "i1", "i1e")]
    results += [paddle.erfinv(p * 2 - 1), paddle.polygamma(p * 5, 1), paddle.lgamma(edges), paddle.digamma(edges)]
    results += [paddle.erfinv(paddle.sign(edges[:3])), paddle.nextafter(x, p) - x]
    if case.era == "v3":
        results += [
            paddle.gammaln(x),
            paddle._C_ops.gammaincc(p * 3, paddle.abs(x)),
            paddle.copysign(edges, -edges[2:3]),
        ]
    return results


@recipe("v3")
def shifts(case, paddle):
    x = case.input("x", np.int32([[-100], [-1], [0], [77], [2**31 - 1]]))
    places = case.input("places", np.int32([-1, 0, 1, 5, 31, 32, 40]))
    return [
        shift(x.cast(dtype), places.cast(dtype), is_arithmetic)
        for shift in (paddle.bitwise_left_shift, paddle.bitwise_right_shift)
        for dtype, is_arithmetic in (("int32", True), ("int32", False), ("int64", False))
    ]


@recipe("v2", "v3")
def graphs(case, paddle):
    geometric = paddle.geometric
    x, edges = (
        case.input("x", case.normal(4, 3), case.normal(5, 3)),
        case.input("edges", case.normal(5, 1), shape=[-1, 1]),
    )
    sources = case.input("sources", np.int32([0, 1, 2, 0, 3]), shape=[-1])
    targets = case.input("targets", np.int32([1, 2, 1, 0, 1]), shape=[-1])
    segments = case.input("segments", np.int64([0, 0, 3, 3]), np.int64([1, 1, 1, 2, 2]))
    return [
        *(getattr(geometric, f"segment_{kind}")(x, segments) for kind in ("sum", "mean", "max", "min")),
        geometric.send_u_recv(x, sources, targets, "max"),
        geometric.send_u_recv(x, sources, targets, "mean", out_size=7),
        geometric.send_u_recv(x, sources, targets, "sum", out_size=paddle.max(targets) + 1),
        geometric.send_ue_recv(x, edges, sources, targets, "mul", "min"),
        geometric.send_ue_recv(x[:, 0], edges[:, 0], sources, targets, "sub", "mean"),
        geometric.send_uv(x, x[:, :1], sources, targets, "mul"),
    ]


@recipe("v2", "v3")
def statistics(case, paddle):
    x, whole = batches(case, "x", case.normal, 6), batches(case, "whole", classes(case, -2, 3), 7)
    label = batches(case, "label", classes(case, 0, 6), 1)
    results = [paddle.histogram(x, 4), paddle.histogram(whole, 3, -1, 2), paddle.histogram(x * 0, 3)]
    results += [*paddle.mode(whole), *paddle.mode(whole.cast(FLOAT), 0, keepdim=True)]
    results += [paddle.metric.accuracy(x, label, 3), paddle.renorm(x, 3, 0, 1.5), paddle.shard_index(label, 7, 2, 1)]
    if case.era == "v3":
        results.append(paddle.histogram(x, 3, -0.5, 1.5, x * x, density=True))
    return results


@recipe("v3")  # Paddle 2.6 crashes when it runs a saved nanmedian
def nanmedian(case, paddle):
    gappy = case.normal(3, 2, 4)
    gappy[0], gappy[1, 0, 1] = np.nan, np.nan
    x, median = case.input("x", gappy), paddle.nanmedian
    return [median(x, [1, 2]), median(x, -1, keepdim=True), median(x), *median(x, 2, mode="min")]


@recipe("v2", "v3")
def filled_diagonals(case, paddle):
    x, cube = case.input("x", case.normal(7, 3), case.normal(2, 3)), case.input("cube", case.normal(3, 3, 3))
    results = [paddle.diagonal_scatter(cube, cube[:, 0, 1:] * 2, -1, 2, 0), paddle.triu_indices(3, 4, -1, "int32")]
    for target, offset, wrap in ((x, 1, True), (x, -1, False), (cube, 0, True)):
        if case.era == "v3":
            results.append(paddle._C_ops.fill_diagonal(target, 9.0, offset, wrap))
        else:
            results.append(case.operator("fill_diagonal", {"X": target}, value=9.0, offset=offset, wrap=wrap))
    return results


@recipe("v3")
def fractional_pooling(case, paddle):
    pool, x = (
        paddle.nn.functional.fractional_max_pool2d,
        case.input("x", case.normal(1, 2, 11, 8), case.normal(2, 2, 11, 8)),
    )
    return [
        *pool(x, [4, 5], random_u=0.7, return_mask=True),
        *pool(x, [3, 4], kernel_size=[2, 3], random_u=0.4, return_mask=True),
    ]


@recipe("v2", "v3")
def edges_of_domains(case, paddle):
    x = case.input("x", np.float32([0, -0.0, 1, -1, 2, -2.5]))
    results = [paddle.erfinv(x), paddle.angle(x), paddle.linalg.lu(x.reshape([2, 3]), get_infos=True)[2]]
    if case.era == "v3":
        results.append(paddle._C_ops.gammaincc(paddle.abs(x), paddle.abs(paddle.roll(x, 1))))
    return results


@recipe("v2", "v3")
def derivatives_in_the_model(case, paddle):
    x, weight = batches(case, "x", between(case, 0.5, 2), 2, 3), case.weight(case.normal(4, 3))
    scale = case.input("scale", case.uniform(1, 2, 2, 1))
    x.stop_gradient = scale.stop_gradient = weight.stop_gradient = False
    hidden = paddle.matmul(paddle.log(x) - paddle.sqrt(x) / scale, weight, transpose_y=True)
    mixed = paddle.sin(hidden) * paddle.nn.functional.sigmoid(hidden) + paddle.cos(paddle.nn.functional.relu(hidden))
    y = paddle.exp(paddle.tanh(paddle.square(mixed).mean(1))).sum()
    return [gradient * 2 for gradient in paddle.static.gradients([y], [x, scale, weight])]


def derivatives(paddle, x, *functions):
    """The sine gives each element a cotangent of its own."""
    copies = [x * 1 for _ in functions]
    for copy in copies:
        copy.stop_gradient = False
    totals = [paddle.sin(function(copy) + 0.3).sum() for function, copy in zip(functions, copies)]
    return [gradient * 2 for gradient in paddle.static.gradients([paddle.add_n(totals)], copies)]


def whole_and_fractional(case):
    """The whole numbers meet the ties and the corners."""
    return case.input("x", case.normal(3, 4), np.round(case.normal(2, 4) * 1.5))


@recipe("v2", "v3")
def derivatives_of_elements(case, paddle):
    f, x, row = paddle.nn.functional, whole_and_fractional(case), case.weight(np.float32([0, 1, -1, 0]))
    return derivatives(
        paddle,
        x,
        *(f.elu, f.gelu, f.hardswish, f.leaky_relu, f.mish, f.silu, f.swish, f.softplus, f.softmax, f.log_softmax),
        *(paddle.abs, paddle.atan, paddle.cosh, paddle.erf, paddle.sinh),
        lambda t: paddle.tan(t * 0.2) + paddle.log1p(t * t),
        lambda t: paddle.rsqrt(t * t + 1) + paddle.reciprocal(t * t + 1),
        lambda t: paddle.clip(t, -1, 1),
        lambda t: paddle.maximum(t, row) + paddle.minimum(row, t) * 3,
        lambda t: paddle.pow(t, 2) + paddle.pow(t * t + 1, t * 0.1),
        lambda t: paddle.where(x > 0, t, t * t),
    )


@recipe("v2", "v3")
def derivatives_of_movement(case, paddle):
    f, x, row = paddle.nn.functional, whole_and_fractional(case), case.weight(case.normal(1, 4))
    rows, filters = case.weight(np.int64([1, 0, 1])), case.weight(case.normal(2, 1, 2, 2))
    return derivatives(
        paddle,
        x,
        lambda t: paddle.concat([t, row, t]),
        lambda t: paddle.stack([x, t * t, t], 1).transpose([2, 0, 1]),
        lambda t: paddle.split(t, 2, 1)[1] + t[:, 1:3],
        lambda t: paddle.gather(t, rows),
        lambda t: t.expand([2, -1, -1]),
        # Paddle 2 cannot run the derivatives of these once they are saved.
        *([lambda t: t[:, :1].squeeze(1).unsqueeze([0, 2]).flatten(1)] if case.era == "v3" else []),
        lambda t: t.tile([2, 1]).cumsum(1),
        lambda t: f.conv2d(t.reshape([-1, 1, 2, 2]), filters, padding=1),
        lambda t: f.max_pool2d(t.reshape([-1, 1, 2, 2]), 2),
    )


@recipe("v3")
def reduce_as(case, paddle):
    x, whole = batches(case, "x", case.normal, 2, 4), batches(case, "whole", classes(case, 0, 9, "int32"), 4)
    return [paddle.reduce_as(x, x[0, :, :1]), paddle.reduce_as(whole, whole[:1]), paddle.reduce_as(x, x[:9, 0:1])]
