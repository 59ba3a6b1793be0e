"""Arithmetic on complex numbers. They enter and leave as pairs of floats."""

import numpy as np

from tools.recording import recipe

FUNCTIONS = "acos acosh asin asinh atan atanh conj cos cosh exp expm1 sin sinh stanh tan tanh"
LATER_FUNCTIONS = "abs angle log log10 log1p log2 reciprocal round sign sqrt square"
ACTIVATIONS = "log_sigmoid sigmoid silu softplus hardswish"


def complex_input(case, paddle, name, *shape):
    return paddle.as_complex(case.input(name, case.normal(*shape, 2) * 2))


def call(case, paddle, name, *operands):
    """Paddle 2 has kernels for complex numbers that its static API refuses."""
    if case.era == "v3":
        return getattr(paddle, name)(*operands)
    return case.operator(name, dict(zip(["Input"] if name == "trace" else "XY", operands)))


def as_pairs(paddle, results):
    return [paddle.as_real(x) if paddle.is_complex(x) else x for x in results]


@recipe("v2", "v3")
def complex_functions(case, paddle):
    x = complex_input(case, paddle, "x", 2, 5)
    names = FUNCTIONS.split() + (LATER_FUNCTIONS.split() if case.era == "v3" else [])
    return as_pairs(paddle, [call(case, paddle, name, x) for name in names])


@recipe("v2", "v3")
def complex_activations(case, paddle):
    x = complex_input(case, paddle, "x", 2, 9) * 2
    names = ACTIVATIONS.split() + (["softsign"] if case.era == "v3" else [])
    return as_pairs(paddle, [getattr(paddle.nn.functional, name)(x) for name in names])


@recipe("v3")
def complex_logic(case, paddle):
    first = [[0, 0], [0, 1], [1, 2], [1, 2], [1, 2], [0, np.nan], [np.inf, 1], [1, -np.inf], [100, 1]]
    second = [[0, 0], [0, 2], [1, 2], [1, -2], [2, 0], [1, 1], [np.inf, 1], [1, 0], [100, 1.0001]]
    x, y = (paddle.as_complex(case.input(name, np.float32(pairs))) for name, pairs in (("x", first), ("y", second)))
    unary = "isnan isinf isfinite logical_not"
    binary = "equal not_equal less_than less_equal greater_than greater_equal logical_and"
    return [
        *(getattr(paddle, name)(x) for name in unary.split()),
        *(getattr(paddle, name)(x, y) for name in binary.split()),
        paddle.isclose(x[:5], y[:5]),
        paddle.isclose(x[6:], y[6:]),
        paddle.as_real(paddle.where(x < y, x, y)),
    ]


@recipe("v2", "v3")
def complex_products(case, paddle):
    x, y = (complex_input(case, paddle, name, 3, 3) for name in "xy")
    results = [
        x * y - x / y,
        paddle.scale(x, 2.0, 1.0),
        paddle.matmul(x, y, transpose_y=True),
        paddle.dot(x, y),
        call(case, paddle, "kron", x, y),
        call(case, paddle, "trace", x),
        paddle.sum(x, 0),
        case.operator("reduce_mean", {"X": x}, dim=[1]) if case.era == "v2" else paddle.mean(x, 1),
        paddle.cumprod(x, 1),
    ]
    if case.era == "v3":
        results += [paddle.cross(x, y), paddle.cumsum(x, 0), paddle.prod(x, 1), paddle._C_ops.mean_all(x), x**y, x**2.5]
        results += [x % y, paddle.linalg.norm(x, "fro", [0, 1]), paddle.diag(x[0]), x * (1 + 2j), x + 1j]
        results += [paddle.add_n([x, y]), paddle.tril(x), paddle.cast(x, "float32")]
        results += [paddle.einsum("ij,kj->ik", x, y)]
    return as_pairs(paddle, results)
