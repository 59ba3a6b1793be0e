"""Reductions, norms and scans."""

import numpy as np

from tools.recording import Ragged, recipe

REDUCTIONS = "reduce_sum reduce_mean reduce_max reduce_min reduce_prod frobenius_norm"


@recipe("v1", "v2", variant="default")
@recipe("v1", "v2", variant="two-axes", dim=[-1, 0])
@recipe("v1", "v2", variant="kept", dim=[1], keep_dim=True)
@recipe("v1", "v2", variant="all", dim=[1], reduce_all=True)
@recipe("v1", "v2", variant="all-kept", reduce_all=True, keep_dim=True)
@recipe("v2", variant="every-axis", dim=[0, 1, 2])
def raw_reductions(case, paddle, **attributes):
    x = case.input("x", case.normal(2, 3, 4), case.normal(3, 2, 2))
    return [case.operator(name, {"X": x}, **attributes) for name in REDUCTIONS.split()]


@recipe("v1", "v2")
def raw_integer_reductions(case, paddle):
    x = case.input("x", case.integers(-9, 9, 3, 4, dtype="int32"))
    results = [case.operator(name, {"X": x}, dim=[1]) for name in REDUCTIONS.split()[:5]]
    return [*results, case.operator("reduce_sum", {"X": x}, {"Out": "float32"}, dim=[1], in_dtype=2, out_dtype=5)]


@recipe("v1")
def fluid_all_and_any(case, paddle):
    layers = paddle.fluid.layers
    flags = layers.cast(case.input("x", case.integers(0, 3, 4, 3)), "bool")
    results = [layers.reduce_all(flags, 1), layers.reduce_any(flags, 0, True), layers.reduce_all(flags)]
    return [layers.cast(result, "int32") for result in results]


@recipe("v1", "v2")
def ragged_reductions(case, paddle):
    x = case.input("x", Ragged(case.normal(5, 3), [[0, 2, 5]]))
    return [
        *(case.operator(name, {"X": x}, dim=[1], keep_dim=True) for name in REDUCTIONS.split()),
        case.operator("reduce_sum", {"X": x}, dim=[-1]),
        case.operator("reduce_sum", {"X": x}, dim=[0]),
        case.operator("mean", {"X": x}),
        case.operator("arg_max", {"X": x}, {"Out": "int64"}, axis=1),
        case.operator("p_norm", {"X": x}, axis=1),
        case.operator("norm", {"X": x}, {"Out": "float32", "Norm": "float32"}, axis=1)[0],
    ]


@recipe("v1", variant="row-by-row", rows=5)
@recipe("v1", variant="one-row", rows=1)
def ragged_cos_sim(case, paddle, rows):
    inputs = {"X": case.input("x", Ragged(case.normal(5, 3), [[0, 2, 5]])), "Y": case.input("y", case.normal(rows, 3))}
    return case.operator("cos_sim", inputs, dict.fromkeys(["Out", "XNorm", "YNorm"], "float32"))


@recipe("v2", "v3")
def ragged_reductions_through_the_api(case, paddle):
    x = case.input("x", Ragged(case.normal(5, 3), [[0, 2, 5]]))
    names = "sum mean max logsumexp argmax cumprod logcumsumexp"
    return [*(getattr(paddle, name)(x, 1) for name in names.split()), *paddle.cummax(x, 1)]


@recipe("v2", "v3", variant="everything", axis=None, keepdim=False)
@recipe("v2", "v3", variant="everything-kept", axis=None, keepdim=True)
@recipe("v2", "v3", variant="two-axes", axis=[-1, 0], keepdim=False)
def reductions(case, paddle, **options):
    x = case.input("x", case.normal(2, 3, 4), case.normal(3, 2, 2))
    results = [
        getattr(paddle, name)(x, **options)
        for name in ["sum", "mean", "max", "min", "amax", "amin", "prod", "logsumexp"]
    ]
    flags = [paddle.all(x > -1, **options), paddle.any(x > 1, **options), paddle.sum(x > 0, **options)]
    return [*results, *flags, paddle.var(x, **options), paddle.std(x, unbiased=False, **options)]


@recipe("v2", "v3")
def reductions_of_a_scalar(case, paddle):
    x = case.input("x", case.normal())
    results = [paddle.sum(x, -1), paddle.mean(x), paddle.max(x, 0), paddle.prod(x), paddle.logsumexp(x)]
    return [*results, paddle.argmax(x), paddle.argmin(x, 0), paddle.cumprod(x, 0), paddle.logcumsumexp(x)]


@recipe("v3")
def reductions_of_nothing(case, paddle):
    x = case.input("x", case.normal(0, 3))
    return [paddle.sum(x, 0), paddle.sum(x, 1), paddle.mean(x, 0), paddle.prod(x, 0), paddle.any(x > 0)]


@recipe("v2", "v3")
def reduction_types(case, paddle):
    x, small = case.input("x", case.normal(2, 5) * 3), case.input("small", case.integers(-9, 9, 2, 5, dtype="int32"))
    return [paddle.sum(x, 1, "int32"), paddle.sum(x, 1, "float64"), paddle.sum(small, 0), paddle.sum(small, 0, "int32")]


@recipe("v2", "v3")
def axes_in_tensors(case, paddle):
    x, axis = case.input("x", case.normal(3, 3, 3)), case.input("axis", np.array([1]), np.array([2]))
    return [paddle.sum(x, axis), paddle.max(x, axis), paddle.mean(x, [0, axis]), paddle.argmax(x, axis)]


@recipe("v2", "v3")
def positions_of_extremes(case, paddle):
    x = case.input("x", case.integers(0, 3, 2, 3, 4), case.integers(0, 3, 3, 1, 2))
    results = [paddle.argmax(x), paddle.argmax(x, keepdim=True), paddle.argmin(x, -2, dtype="int32")]
    return [*results, paddle.argmin(x, 0, keepdim=True), paddle.argmax(x.flatten(), 0)]


@recipe("v1")
def fluid_positions_and_norms(case, paddle):
    x = case.input("x", case.normal(2, 3, 4))
    return [
        case.operator("arg_min", {"X": x}, {"Out": "int64"}, axis=-1),
        case.operator("arg_max", {"X": x}, {"Out": "int64"}, axis=1, keepdims=True),
        case.operator("p_norm", {"X": x}, porder=3.0),
        case.operator("l1_norm", {"X": x}),
        case.operator("squared_l2_norm", {"X": x}),
        case.operator("dist", {"X": x, "Y": x * x}, p=1.0),
        *case.operator("norm", {"X": x}, {"Out": "float32", "Norm": "float32"}, axis=-2, epsilon=0.1),
    ]


@recipe("v2", "v3")
def norms(case, paddle):
    x = case.input("x", np.round(case.normal(2, 3, 4) * 2), np.round(case.normal(1, 4, 2) * 2))
    results = [paddle.linalg.norm(x, order, axis=1) for order in (0, 1, 2, 2.5, -1, np.inf, -np.inf)]
    results += [paddle.linalg.norm(x, 3), paddle.linalg.norm(x, 2, keepdim=True), paddle.linalg.norm(x, "fro", [1, 2])]
    return [*results, paddle.dist(x, x[:1] * 2, 3), paddle.nn.functional.normalize(x, 1, -1)]


@recipe("v2", "v3")
def scans(case, paddle):
    x = case.input("x", case.normal(2, 7), case.normal(3, 1), case.normal(1, 16))
    whole = (x * 2).astype("int64")
    results = [paddle.cumprod(x, -1), paddle.cumprod(whole, 0), paddle.logcumsumexp(x * 100, 1), paddle.logcumsumexp(x)]
    return [*results, *paddle.cummax(whole, 1), *paddle.cummin(x, -1, dtype="int32")]


@recipe("v2", "v3", variant="reverse", exclusive=False, reverse=True)
@recipe("v2", "v3", variant="exclusive", exclusive=True, reverse=False)
@recipe("v2", "v3", variant="exclusive-reverse", exclusive=True, reverse=True)
def raw_scans(case, paddle, exclusive, reverse):
    x = case.input("x", case.normal(2, 5), case.normal(3, 4))
    if case.era == "v2":
        sums = case.operator("logcumsumexp", {"X": x}, axis=1, exclusive=exclusive, reverse=reverse)
        return sums, paddle.exp(sums)
    sums = paddle._C_ops.logcumsumexp(x, 1, False, exclusive, reverse)
    return sums, paddle.exp(sums), paddle._C_ops.cumprod(x, 1, exclusive, reverse)
