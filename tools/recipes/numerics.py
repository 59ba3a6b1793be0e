"""Results that depend on the last bit, on the range of float32, or on a special value."""

import numpy as np

from tools.recipes.elementwise import api
from tools.recording import recipe

INF, NAN = np.inf, np.nan


def mean(case, paddle, x, axis):
    return api(case, paddle).reduce_mean(x, axis) if case.era == "v1" else paddle.mean(x, axis)


@recipe("v1", "v2", "v3")
def equal_products_cancel(case, paddle):
    values, sqrt = case.normal(2, 19) * 30, api(case, paddle).sqrt
    a, b, frame = (
        case.input("a", values),
        case.input("b", values),
        case.input("frame", values[..., None], shape=[2, 19, -1]),
    )
    tenths = case.input("tenths", values * np.float32(0.1))
    average = mean(case, paddle, frame, 2)
    return [
        sqrt(a * a - b * b),
        a * (b + 1) + (-1 - a) * b,
        sqrt(a * 0.1 - tenths),
        sqrt(mean(case, paddle, frame * frame, 2) - average * average + 1e-10),
    ]


@recipe("v2", "v3")
def equal_products_cancel_after_a_layer(case, paddle):
    x, bias = case.input("x", case.normal(3, 8)), case.weight(case.normal(19))
    zero = case.input("zero", np.zeros(19, "float32"))
    y = paddle.matmul(x, case.weight(case.normal(8, 19))) + bias
    same = y + zero
    return paddle.sqrt(y * y - same * same)


@recipe("v1", "v2", "v3")
def scales_before_a_step(case, paddle):
    x, layers = case.input("x", np.arange(200, dtype="float32").reshape(4, 50)), api(case, paddle)
    return [
        layers.floor(x / 41 * 41),
        layers.cast(x / 100 * 300, "int32"),
        layers.floor(layers.reshape(x / 47, [-1]) * 47),
        # Another kernel rounds down, so the one that scales cannot see it.
        layers.floor(layers.concat([layers.scale(x, 0.7, -7.0), x], 0)),
        layers.floor(x + x * case.weight(np.array([-0.7], "float32"))),
    ]


@recipe("v2", "v3")
def scales_beside_round_weights(case, paddle):
    x = case.input("x", case.integers(0, 99, 40, 4).astype("float32"))
    sums, choice = case.integers(-3, 4, 4, 5).astype("float32"), np.eye(4, dtype="float32")[::-1] * 41
    return [
        paddle.floor(paddle.matmul(x, case.weight(sums)) / 41 * 41),
        paddle.floor(paddle.matmul(x / 41, case.weight(choice))),
    ]


@recipe("v2", "v3")
def scales_at_the_ends_of_the_range(case, paddle):
    x = case.input("x", case.uniform(1, 2, 3, 4) * np.float32(1e30))
    small = case.input("small", case.uniform(1, 2, 3, 4) * np.float32(1e-30))
    weights = [case.weight(case.uniform(1, 2, 4, 5)) for _ in range(4)]
    return [
        x * 1e-25 * 1e-25 * 1e20,
        small * 1e25 * 1e25 * 1e-20,
        paddle.matmul(x, weights[0]) * 1e-25 * 1e-25 * 1e20,
        paddle.matmul(small, weights[1]) * 1e25 * 1e25 * 1e-20,
        paddle.matmul(x * 2e-25 * 1e-25, weights[2]) * 1e20,
        paddle.matmul(small * 1e31, weights[3]) + 12582912.0 - 12582912.0,
    ]


@recipe("v1", "v2", "v3", variant="float32", dtype="float32")
@recipe("v2", variant="float64", dtype="float64")
def nearly_equal(case, paddle, dtype):
    x = case.input("x", np.array([0, 0, 0, 0, 1e-9, 1, INF, INF, NAN, 0], dtype))
    y = case.input("y", np.array([9e-9, 1e-8, 1.0000001e-8, 2e-8, -1e-9, 1, INF, -INF, NAN, -0.0], dtype))
    layers = api(case, paddle)
    flags = [layers.equal(x, y), layers.not_equal(x, y)]
    if case.era == "v2":
        flags += [paddle.equal_all(x[:1], y[:1]), paddle.equal_all(x[3:7], y[3:7])]
    return [layers.cast(flag, "int32") for flag in flags]


@recipe("v2", "v3", variant="float32", dtype="float32")
@recipe("v3", variant="float64", dtype="float64")
def barely_unequal(case, paddle, dtype):
    bound = np.float32(1e-15)  # its neighbours stay apart in runtimes that narrow float64
    below, above = (np.nextafter(bound, np.float32(limit)) for limit in (0, 1))
    x = case.input("x", np.array([1e-20, below, bound, above, -below, 1e-9], dtype))
    zero = case.input("zero", np.zeros(6, dtype))
    flags = [paddle.equal(x, zero), paddle.not_equal(x, zero)]
    return [paddle.cast(flag, "int32") for flag in flags]


@recipe("v2", "v3")
def close_to_infinity(case, paddle):
    x = case.input("x", np.array([1, INF, INF, -INF, NAN, 1], "float32"))
    y = case.input("y", np.array([INF, 1, INF, INF, INF, -INF], "float32"))
    flags = [paddle.isclose(x, y), paddle.isclose(x, y, rtol=0.0), paddle.allclose(x[:1], y[:1])]
    return [paddle.cast(flag, "int32") for flag in flags]


@recipe("v1", "v2", "v3")
def special_signs(case, paddle):
    return api(case, paddle).sign(case.input("x", np.array([NAN, -0.0, INF, -INF, 2, -3] * 3 + [NAN], "float32")))


@recipe("v2", "v3")
def special_floor_divide(case, paddle):
    x = case.input("x", np.array([-1, 1, -1, 1, 0, INF, 1, 0, NAN, 1, 7, -1e-30, -3e38], "float32"))
    y = case.input("y", np.array([INF, INF, -INF, -INF, INF, 2, 0, 0, 1, 0.1, -2, 1e30, 2e38], "float32"))
    return paddle.floor_divide(x, y)


@recipe("v2", "v3")
def constant_rows(case, paddle):
    """Paddle's own sum is exact at this length. tests/ops/test_normalize.py has the others."""
    x = case.input("x", np.full((2, 3, 10), 12345.678, "float32"))
    return [paddle.nn.functional.layer_norm(x, 10), paddle.nn.functional.instance_norm(x)]
