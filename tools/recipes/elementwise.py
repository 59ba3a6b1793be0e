"""Operators that work element by element: functions, activations, arithmetic and logic."""

import numpy as np

from tools.recording import Ragged, recipe

SPECIAL = np.array([0, -0.0, 1, -1, 0.5, np.inf, -np.inf, np.nan], "float32")
FUNCTIONS = "abs acos asin atan ceil cos erf exp floor log log1p reciprocal round rsqrt sigmoid sign sin sqrt square"
LATER_FUNCTIONS = "asinh atanh cosh expm1 log10 log2 sinh tan trunc"
ACTIVATIONS = """
    brelu elu gelu hard_shrink hard_sigmoid hard_swish leaky_relu logsigmoid mish relu relu6 selu soft_relu softplus
    softshrink softsign stanh swish tanh tanh_shrink thresholded_relu softmax
"""
ARITHMETIC = "add sub mul div max min pow"
COMPARISONS = "equal not_equal less_than less_equal greater_than greater_equal"


def api(case, paddle):
    return paddle.fluid.layers if case.era == "v1" else paddle


def as_integers(case, paddle, flags):
    return [api(case, paddle).cast(flag, "int32") for flag in flags]


def compare(case, name, x, y, **attributes):
    return case.operator(name, {"X": x, "Y": y}, {"Out": "bool"}, **attributes)


def signed_pairs(case, dtype):
    x = case.input("x", np.array([7, -7, 7, -7, 6, -6, 0, 1, -1], dtype))
    return x, case.input("y", np.array([2, 2, -2, -2, 3, 3, -5, 4, 4], dtype))


@recipe("v1", "v2", variant="float32", dtype="float32")
@recipe("v1", "v2", variant="float64", dtype="float64")
def ragged_functions(case, paddle, dtype):
    x = case.input("x", Ragged(case.uniform(0.1, 0.9, 5, 2, dtype=dtype), [[0, 2, 5]]))
    names = FUNCTIONS.split() + (LATER_FUNCTIONS.split() if case.era == "v2" else [])
    return [case.operator(name, {"X": x}) for name in names]


@recipe("v1", "v2")
def ragged_activations_by_default(case, paddle):
    x = case.input("x", Ragged(case.normal(5, 4) * 4, [[0, 2, 5]]))
    names = ACTIVATIONS.split() + (["celu", "silu", "log_softmax", "logit"] if case.era == "v2" else [])
    return [case.operator(name, {"X": x}) for name in names]


@recipe("v2", "v3")
def ragged_through_the_api(case, paddle):
    x, functional = case.input("x", Ragged(case.uniform(0.1, 0.9, 5, 2), [[0, 2, 5]])), paddle.nn.functional
    unary = "abs exp sign round square logit isnan isfinite trunc angle"
    binary = "add divide remainder maximum fmax atan2 less_than logical_and isclose heaviside"
    activations = "relu gelu softmax log_softmax hardswish leaky_relu"
    return [
        *(getattr(paddle, name)(x) for name in unary.split()),
        *(getattr(paddle, name)(x, x * x) for name in binary.split()),
        *(getattr(functional, name)(x) for name in activations.split()),
        functional.prelu(x, case.weight(case.normal(1))),
        functional.dropout(x, 0.2, training=False, mode="downscale_in_infer"),
        paddle.scale(x, 2.0),
        paddle.clip(x, 0.2, 0.5),
        paddle.lerp(x, x * x, 0.3),
        paddle.add_n([x, x]),
        paddle.where(x > 0.5, x, x * x),
        x.astype("int32") & x.astype("int32"),
    ]


@recipe("v1", "v2")
def activations_with_attributes(case, paddle):
    x = case.input("x", np.linspace(-4, 4, 33, dtype="float32"))
    settings = [
        ("brelu", {"t_min": -1.0, "t_max": 2.5}),
        ("elu", {"alpha": 0.5}),
        ("gelu", {"approximate": True}),
        ("hard_shrink", {"threshold": 1.0}),
        ("hard_sigmoid", {"slope": 0.4, "offset": 0.3}),
        ("leaky_relu", {"alpha": 0.0}),
        ("leaky_relu", {"alpha": 1.5}),
        ("leaky_relu", {"alpha": -0.5}),
        ("mish", {"threshold": 1.0}),
        ("selu", {"scale": 1.5, "alpha": 2.0}),
        ("soft_relu", {"threshold": 2.0}),
        ("softshrink", {"lambda": 1.25}),
        ("stanh", {"scale_a": 0.3, "scale_b": 2.0}),
        ("thresholded_relu", {"threshold": -1.0}),
    ]
    if case.era == "v1":
        settings += [
            ("hard_swish", {"threshold": 5.0, "scale": 4.0, "offset": 2.0}),
            ("relu6", {"threshold": 2.0}),
            ("swish", {"beta": 1.7}),
        ]
    else:
        settings += [("celu", {"alpha": 2.0}), ("softplus", {"beta": 2.0, "threshold": 1.0})]
    return [case.operator(name, {"X": x}, **attributes) for name, attributes in settings]


@recipe("v3")
def pir_activations_with_attributes(case, paddle):
    x, raw = case.input("x", np.linspace(-4, 4, 32, dtype="float32")), paddle._C_ops
    return [
        raw.hardtanh(x, -1.0, 2.5),
        raw.leaky_relu(x, 1.5),
        raw.mish(x, 1.0),
        raw.softplus(x, 2.0, 1.0),
        raw.thresholded_relu(x, 0.5, -3.0),
        raw.celu(x, -2.0),
        raw.stanh(x, 0.3, 2.0),
        raw.swiglu(x, None),
        raw.swiglu(x, raw.abs(x)),
        paddle.nn.functional.rrelu(x, 0.1, 0.5, training=False),
    ]


@recipe("v2", "v3")
def saturating_and_shrinking(case, paddle):
    x, functional = (
        case.input("x", np.array([-200, -30, -2, -0.5, 0, 0.5, 3, 30, 200], "float32")),
        paddle.nn.functional,
    )
    names = "elu selu celu silu swish mish softplus log_sigmoid log_softmax softsign hardshrink softshrink tanhshrink"
    return [getattr(functional, name)(x) for name in names.split()] + [functional.gelu(x, approximate=True)]


@recipe("v1", "v2", variant="all", mode="all", shape=[1])
@recipe("v1", "v2", variant="channel", mode="channel", shape=[3])
@recipe("v1", "v2", variant="element", mode="element", shape=[1, 3, 2, 4])
@recipe("v2", variant="channels-last", mode="channel", shape=[1, 1, 1, 4], data_format="NHWC")
def raw_prelu(case, paddle, shape, **attributes):
    x = case.input("x", case.normal(2, 3, 2, 4), case.normal(1, 3, 2, 4))
    return case.operator("prelu", {"X": x, "Alpha": case.weight(case.normal(*shape))}, **attributes)


@recipe("v2", "v3")
def prelu_and_maxout(case, paddle):
    x, functional = case.input("x", case.normal(2, 6, 2, 4), case.normal(1, 6, 3, 4)), paddle.nn.functional
    return [
        functional.prelu(x, case.weight(case.normal(1))),
        functional.prelu(x, case.weight(case.normal(6))),
        functional.prelu(x, case.weight(case.normal(4)), data_format="NHWC"),
        functional.maxout(x, 3, axis=1),
        functional.maxout(x, 2, axis=-1),
    ]


@recipe("v2")
def dropout_rate_in_a_tensor(case, paddle):
    x, rate = case.input("x", case.normal(2, 3)), case.input("rate", np.array([0.3], "float32"))
    return paddle.nn.functional.dropout(x, rate, training=False, mode="downscale_in_infer")


@recipe("v1", "v2", variant="middle", left=[2, 3, 4, 2], right=[3, 4], axis=1)
@recipe("v1", "v2", variant="smaller-x", left=[3], right=[2, 3, 4], axis=1)
@recipe("v1", "v2", variant="both-ways", left=[2, 1, 4], right=[3, 1], axis=-1)
@recipe("v1", "v2", variant="equal-ranks", left=[2, 3], right=[2, 1], axis=0)
def broadcast_at_axis(case, paddle, left, right, axis):
    inputs = {"X": case.input("x", case.uniform(0.5, 2, *left)), "Y": case.input("y", case.uniform(0.5, 2, *right))}
    # Paddle 1.8 swaps the base and the exponent when the base has fewer axes.
    names = ARITHMETIC.split()[: -1 if case.era == "v1" and len(left) < len(right) else None]
    return [case.operator(f"elementwise_{name}", inputs, axis=axis) for name in names]


@recipe("v1", "v2")
def ragged_arithmetic(case, paddle):
    x = case.input("x", Ragged(case.uniform(0.5, 2, 5, 2), [[0, 2, 5]]))
    y = case.input("y", case.uniform(0.5, 2, 5, 2), shape=[-1, 2])
    results = [case.operator(f"elementwise_{name}", {"X": x, "Y": y}) for name in ARITHMETIC.split()]
    less = compare(case, "less_than", x, y)
    flags = [less, case.operator("logical_not", {"X": less}), compare(case, "logical_or", less, less)]
    return [
        *results,
        *as_integers(case, paddle, flags),
        case.operator("elementwise_add", {"X": y, "Y": x}),
        case.operator("sum", {"X": [x, y, x]}),
        case.operator("sum", {"X": [y, x]}),
        case.operator("scale", {"X": x}, scale=2.0, bias=1.0, bias_after_scale=False),
        case.operator("pow", {"X": x}, factor=-0.5),
        case.operator("clip", {"X": x}, min=1.0, max=1.5),
        case.operator("clip_by_norm", {"X": x}, max_norm=1.0),
        case.operator("label_smooth", {"X": x}, epsilon=0.2),
        case.operator("where", {"X": x, "Y": y, "Condition": less}),
        case.operator("dropout", {"X": x}, {"Out": "float32", "Mask": "uint8"}, is_test=True, dropout_prob=0.2)[0],
    ]


@recipe("v1", "v2", variant="int32", dtype="int32")
@recipe("v1", "v2", variant="int64", dtype="int64")
@recipe("v2", variant="float32", dtype="float32")
def raw_signed_division(case, paddle, dtype):
    x, y = signed_pairs(case, dtype)
    names = ["div", "mod"] + (["floordiv"] if dtype != "float32" else [])
    return [case.operator(f"elementwise_{name}", {"X": x, "Y": y}) for name in names]


@recipe("v3", variant="int32", dtype="int32")
@recipe("v3", variant="int64", dtype="int64")
@recipe("v3", variant="float32", dtype="float32")
def signed_division(case, paddle, dtype):
    x, y = signed_pairs(case, dtype)
    return [x / y, paddle._C_ops.divide(y * 5, y * y), x // y, x % y, paddle.divide(x, y, rounding_mode="trunc")]


@recipe("v1", "v2")
def raw_integer_scale_power_clip(case, paddle):
    x, y = signed_pairs(case, "int64")
    return [
        case.operator("scale", {"X": x}, scale=2.5, bias=-1.5),
        case.operator("scale", {"X": x}, scale=0.5, bias=3.5, bias_after_scale=False),
        case.operator("pow", {"X": x}, factor=4.0),
        case.operator("elementwise_pow", {"X": x, "Y": case.operator("elementwise_mul", {"X": y, "Y": y})})[:6],
    ]


@recipe("v2", "v3")
def integer_functions(case, paddle):
    x, y = signed_pairs(case, "int32")
    results = [paddle.scale(x, 2.5, -1.5), paddle.scale(x, 0.5, 3.5, False), paddle.pow(x, 3), paddle.atan2(x, y)]
    results += [paddle.clip(x, min=-2), paddle.clip(x.astype("int64"), max=3), paddle.sign(x), paddle.trunc(x)]
    return [*results, paddle.exp(x), paddle.log(paddle.abs(y)), paddle.square(x), paddle.fmax(x, y)]


@recipe("v3")
def pir_functions_of_integers(case, paddle):
    x, y = signed_pairs(case, "int64")
    results = [paddle.floor(x), paddle.ceil(x), paddle.round(x), paddle.sin(x), paddle.sqrt(paddle.abs(x))]
    return [*results, paddle.tanh(x), paddle.reciprocal(y), paddle.pow(x, 2.5), paddle.pow(y, x), x * 0.5]


@recipe("v1", "v2")
def numbers_in_tensors(case, paddle):
    x = case.input("x", case.uniform(0.1, 3, 2, 4))
    low = case.input("low", np.array([0.5], "float32"), np.array([1.25], "float32"))
    high = case.input("high", np.array([2.0], "float32"), np.array([1.5], "float32"))
    return [
        case.operator("scale", {"X": x, "ScaleTensor": low}, bias=1.0, bias_after_scale=False),
        case.operator("pow", {"X": x, "FactorTensor": high}),
        case.operator("clip", {"X": x, "Min": low, "Max": high}, min=0.0, max=9.0),
        case.operator("increment", {"X": low}, step=2.5),
    ]


@recipe("v1", "v2", "v3")
def rounding_halves(case, paddle):
    x = case.input("x", np.array([-2.5, -1.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, 2.7, -3.2], "float32"))
    results = [getattr(api(case, paddle), name)(x) for name in ("round", "ceil", "floor")]
    return results + ([paddle.round(x / 10, 1), paddle.round(x * 10, -1)] if case.era == "v3" else [])


@recipe("v2", "v3")
def exact_logarithms(case, paddle):
    twos = case.input("twos", 2.0 ** np.arange(-30, 31, dtype="float32"))
    tens = case.input("tens", np.array([1, 10, 100, 1000, 1e4, 1e5, 1e6], "float32"))
    special = case.input("special", SPECIAL)
    return [paddle.floor(paddle.log2(twos)), paddle.floor(paddle.log10(tens)), paddle.log2(special)]


@recipe("v2", "v3")
def special_values(case, paddle):
    x, y = case.input("x", SPECIAL), case.input("y", SPECIAL[::-1])
    flags = [paddle.isnan(x), paddle.isinf(x), paddle.isfinite(x), x != y, x >= y, paddle.logical_and(x, y)]
    flags += [paddle.isclose(x, x), paddle.isclose(x, x, equal_nan=True), paddle.isclose(x, x * 2, 0.25, 0.25)]
    flags += [paddle.allclose(x, y), paddle.equal_all(x[:4], x[:4]), paddle.equal_all(x[:4], x)]
    numbers = [paddle.fmax(x, y), paddle.fmin(x, y), paddle.heaviside(x[:7], y[1:]), paddle.logit(x), paddle.trunc(x)]
    return [*flags, *numbers, paddle.round(x), paddle.sign(x[:7]), paddle.acosh(x)]


@recipe("v1")
def whole_tensor_checks(case, paddle):
    x = case.input("x", SPECIAL[:5], SPECIAL[:6], SPECIAL)
    flags = [case.operator(name, {"X": x}, {"Out": "bool"}) for name in ("isfinite", "isinf", "isnan")]
    return as_integers(case, paddle, flags)


@recipe("v1", axis=1)
@recipe("v2", axis=-1)
def raw_comparisons_and_logic(case, paddle, axis):
    x, y = case.input("x", case.integers(0, 3, 2, 3, 3)), case.input("y", case.integers(0, 3, 3))
    flags = [compare(case, name, x, y, axis=axis) for name in COMPARISONS.split()]
    flags += [compare(case, f"logical_{name}", flags[0], flags[3]) for name in ("and", "or", "xor")]
    return as_integers(case, paddle, flags)


@recipe("v2", "v3", variant="bool", dtype="bool")
@recipe("v2", "v3", variant="uint8", dtype="uint8")
@recipe("v2", "v3", variant="int64", dtype="int64")
def bits(case, paddle, dtype):
    x = case.input("x", case.integers(-2, 3, 3, 4).astype(dtype))
    y = case.input("y", case.integers(-2, 3, 4).astype(dtype))
    return [x & y, x | y, x ^ y, ~x]


@recipe("v2", "v3")
def lerp_sum_and_increment(case, paddle):
    x, y = case.input("x", case.normal(2, 3), case.normal(4, 3)), case.input("y", case.normal(3))
    results = [paddle.lerp(x, y, 0.3), paddle.lerp(y, x, paddle.abs(x)), paddle.add_n([x, x * x, x])]
    return [*results, paddle.increment(y[:1] * 2, 1.5), paddle.where(x > 0, x, y)]


@recipe("v2", "v3", variant="scalar", shape=[])
@recipe("v2", "v3", variant="empty", shape=[0, 3])
def degenerate_elementwise(case, paddle, shape):
    x, functional = case.input("x", case.normal(*shape)), paddle.nn.functional
    return [functional.softmax(x), functional.log_softmax(x), functional.hardswish(x), paddle.clip(x, 0.1, 0.2), x * x]
