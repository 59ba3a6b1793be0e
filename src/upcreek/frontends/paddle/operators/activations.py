"""Activations. Each is also a plain function, for fused operators and recurrent layers.

They multiply by constants instead of dividing, and use as few scalar functions as accuracy allows. Those that take
complex numbers compare them by their real parts, as Paddle does.
"""

from __future__ import annotations

from typing import Literal

from upcreek.errors import ModelError
from upcreek.frontends.common import distributions, formulas
from upcreek.frontends.common.values import FLOAT32, Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.complex_numbers import magnitude, real
from upcreek.frontends.paddle.operators.elements import affine, as_float, beside, is_paddle_1, pointwise, require_float
from upcreek.frontends.paddle.registry import operator
from upcreek.ops import Softmax
from upcreek.ops.builder import Operand
from upcreek.ops.movement import with_size


def _reciprocal(number: float, name: str) -> float:
    if number == 0:
        raise ModelError(f"{name} cannot be 0")
    return 1 / number


# Piecewise linear


@pointwise("relu")
def relu(g: Lowering, x: Tensor) -> Tensor:
    """`max(x, 0)`."""
    return g.maximum(x, 0)


@pointwise("relu6")
def relu6(g: Lowering, x: Tensor, *, threshold: float = 6.0) -> Tensor:
    """`x`, clipped to between 0 and `threshold`."""
    return g.clip(x, 0, threshold)


@pointwise("brelu", "hardtanh")
def hard_tanh(g: Lowering, x: Tensor, *, t_min: float = 0.0, t_max: float = 24.0) -> Tensor:
    """`x`, clipped to between `t_min` and `t_max`."""
    return g.clip(x, t_min, t_max)


@pointwise("leaky_relu", alpha="negative_slope")
def leaky_relu(g: Lowering, x: Tensor, *, alpha: float = 0.02) -> Tensor:
    """`x` where it is positive, and `alpha * x` elsewhere. Before Paddle 2 it is the larger of the two."""
    require_float(g, x)
    return g.maximum(x, x * alpha) if is_paddle_1(g) else formulas.leaky_relu(g, x, alpha)


@operator("prelu", inputs=["X", "Alpha"], pir="prelu", offsets="x")
def prelu(
    g: Lowering,
    x: Tensor,
    alpha: Tensor,
    *,
    mode: Literal["all", "channel", "element"] = "all",
    data_format: Literal["NCHW", "NHWC"] = "NCHW",
) -> Tensor:
    """`x` where it is positive, and `alpha * x` elsewhere.

    `mode` says whether there is one slope in all, one for each channel or one for each element of a sample.
    """
    shape = (1, *x.shape[1:]) if mode == "element" and x.rank else ()
    if mode == "channel":
        g.require(x.rank >= 2, "the input {} has no channels", x.shape)
        axis = 1 if data_format == "NCHW" else x.rank - 1
        shape = with_size((1,) * x.rank, axis, x.shape[axis])
    return g.where(x < 0, x * g.reshape(alpha, shape), x)


@operator("rrelu", pir="rrelu", offsets="x")
def rrelu(g: Lowering, x: Tensor, *, lower: float = 1 / 8, upper: float = 1 / 3, is_test: bool = True) -> Tensor:
    """A leaky ReLU whose slope is halfway between `lower` and `upper` or, without `is_test`, random between them."""
    if not is_test:
        slopes = distributions.uniform(g, x.shape, x.dtype) * (upper - lower) + lower
        return g.where(x < 0, x * g.cast(slopes, x.dtype), x)
    return leaky_relu(g, x, alpha=(lower + upper) / 2)


@pointwise("thresholded_relu")
def thresholded_relu(g: Lowering, x: Tensor, *, threshold: float = 1.0, value: float = 0.0) -> Tensor:
    """`x` where it is above `threshold`, and `value` elsewhere."""
    return g.where(x > threshold, x, value)


@pointwise("hard_sigmoid", "hardsigmoid")
def hard_sigmoid(g: Lowering, x: Tensor, *, slope: float = 0.2, offset: float = 0.5) -> Tensor:
    """`slope * x + offset`, clipped to between 0 and 1."""
    require_float(g, x)
    return g.clip(affine(x, slope, offset), 0, 1)


@pointwise("hard_swish", "hardswish")
def hard_swish(g: Lowering, x: Tensor, *, threshold: float = 6.0, scale: float = 6.0, offset: float = 3.0) -> Tensor:
    """`x * clip(x + offset, 0, threshold) / scale`."""
    slope = _reciprocal(scale, "scale")
    if x.dtype.kind == "c":
        level = real(g, x) + offset
        return x * g.where(level < 0, 0, g.where(level > threshold, threshold, x + offset)) * slope
    require_float(g, x)
    return x * g.clip(affine(x, slope, offset / scale), *sorted([0, threshold / scale]))


@pointwise("hard_shrink", "hardshrink")
def hard_shrink(g: Lowering, x: Tensor, *, threshold: float = 0.5) -> Tensor:
    """Zero where `x` is within `threshold` of zero, and `x` elsewhere. From Paddle 3.1 on, the border keeps `x`."""
    distance = g.apply("abs", x)
    return g.where(distance <= threshold if g.written_before(3, 1) else distance < threshold, 0, x)


@pointwise("softshrink", threshold="lambda")
def soft_shrink(g: Lowering, x: Tensor, *, threshold: float = 0.5) -> Tensor:
    """`x`, moved towards zero by `threshold` but not past it."""
    return x - g.clip(x, -threshold, threshold)


@operator("maxout", pir="maxout")
def maxout(g: Lowering, x: Tensor, *, groups: int, axis: int = 1) -> Tensor:
    """The largest of each `groups` neighbouring channels along `axis`."""
    if groups < 1:
        raise ModelError(f"groups must be positive, not {groups}")
    axis = g.axis(axis, x.rank)
    channels = x.shape[axis]
    g.require(channels % groups == 0, "{} channels do not split into groups of {}", channels, groups)
    grouped = g.reshape(x, (*x.shape[:axis], channels // groups, groups, *x.shape[axis + 1 :]))
    return g.reduce("max", grouped, [axis + 1])


# Smooth


@pointwise("sigmoid")
def sigmoid(g: Lowering, x: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return g.apply("sigmoid", as_float(g, x))


@pointwise("tanh")
def tanh(g: Lowering, x: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return g.apply("tanh", as_float(g, x))


@pointwise("stanh")
def scaled_tanh(g: Lowering, x: Tensor, *, scale_a: float = 0.67, scale_b: float = 1.7159) -> Tensor:
    """`scale_b * tanh(scale_a * x)`."""
    return affine(g.apply("tanh", affine(x, scale_a)), scale_b)


@pointwise("tanh_shrink")
def tanh_shrink(g: Lowering, x: Tensor) -> Tensor:
    """`x - tanh(x)`."""
    return x - g.apply("tanh", x)


@operator("swish", "silu", pir=["swish", "silu"], ignores="slope", offsets="x")
def swish(g: Lowering, x: Tensor, *, beta: float = 1.0) -> Tensor:
    """`x * sigmoid(beta * x)`."""
    return x * g.apply("sigmoid", affine(x, beta))


@operator(inputs=["X", "Y"], pir="swiglu")
def swiglu(g: Lowering, x: Tensor, y: Tensor | None = None) -> Tensor:
    """`swish(x) * y`. Without `y`, the two are the halves of the last axis of `x`."""
    if y is None:
        x, y = gate_and_value(g, x)
    return swish(g, x) * y


def gate_and_value(g: Lowering, x: Tensor) -> list[Tensor]:
    """The two halves of the last axis, which a gated activation takes."""
    width = x.shape[g.axis(-1, x.rank)]
    g.require(width % 2 == 0, "the last axis of {} does not split in two", x.shape)
    return g.split(x, -1, [width // 2] * 2)


@pointwise("gelu")
def gelu(g: Lowering, x: Tensor, *, approximate: bool = False) -> Tensor:
    """`x` times the normal distribution function of `x`, which `approximate` estimates with a tanh."""
    return formulas.gelu(g, x, approximate=approximate)


@pointwise("elu")
def elu(g: Lowering, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return _exponential_tail(g, x, alpha, 1)


@pointwise("celu")
def celu(g: Lowering, x: Tensor, *, alpha: float = 1.0) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x / alpha) - 1)` elsewhere."""
    return _exponential_tail(g, x, alpha, _reciprocal(alpha, "alpha"))


@pointwise("selu")
def selu(g: Lowering, x: Tensor, *, scale: float = 1.0507009873554805, alpha: float = 1.6732632423543772) -> Tensor:
    """`scale * elu(x, alpha)`."""
    return affine(elu(g, x, alpha=alpha), scale)


def _exponential_tail(g: Lowering, x: Tensor, height: float, rate: float) -> Tensor:
    # The side that is not chosen must stay finite, or its gradient would be NaN. A minimum would lose the slope at 0.
    positive = x > 0
    return g.where(positive, x, affine(g.apply("expm1", affine(g.where(positive, 0, x), rate)), height))


@pointwise("softplus")
def softplus(g: Lowering, x: Tensor, *, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is above `threshold`."""
    scaled = affine(x, beta)
    smooth = g.apply("log1p", g.apply("exp", scaled if x.dtype.kind == "c" else g.minimum(scaled, threshold)))
    return g.where(real(g, scaled) > threshold, x, affine(smooth, _reciprocal(beta, "beta")))


@pointwise("soft_relu")
def soft_relu(g: Lowering, x: Tensor, *, threshold: float = 40.0) -> Tensor:
    """`log(1 + exp(x))`, after clipping `x` to within `threshold` of zero."""
    return g.apply("log1p", g.apply("exp", g.clip(x, -threshold, threshold)))


@pointwise("logsigmoid")
def log_sigmoid(g: Lowering, x: Tensor) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    if x.dtype.kind == "c":
        # Later releases take the principal value of the logarithm, and earlier ones another branch.
        low = g.where(real(g, x) < 0, x, 0) if g.written_before(3, 2) else g.tensor(0, x.dtype)
        return low - g.apply("log", g.apply("exp", low) + g.apply("exp", low - x))
    return -softplus(g, -x, threshold=40.0)


@pointwise("mish", threshold="lambda")
def mish(g: Lowering, x: Tensor, *, threshold: float = 20.0) -> Tensor:
    """`x * tanh(softplus(x))`, where the softplus is `x` itself above a positive `threshold`."""
    limit = threshold if threshold > 0 else 20.0
    smooth = softplus(g, x, threshold=limit)
    if limit < 20 and is_paddle_1(g):
        # Paddle 1 also approximates the other tail, which shows only with a low threshold.
        smooth = g.where(x < -limit, g.apply("exp", g.minimum(x, 0)), smooth)
    return x * g.apply("tanh", smooth)


@pointwise("softsign")
def softsign(g: Lowering, x: Tensor) -> Tensor:
    """`x / (1 + abs(x))`."""
    return x / g.cast(magnitude(g, x) + 1, x.dtype)


# Along an axis


@operator("softmax", pir="softmax", ignores="data_format", offsets="x")
def softmax(g: Lowering, x: Tensor, *, axis: int = -1) -> Tensor:
    """Exponentials, scaled to sum to one along `axis`."""
    return _softmax(g, x, axis, log=False)


@pointwise("log_softmax")
def log_softmax(g: Lowering, x: Tensor, *, axis: int = -1) -> Tensor:
    """The logarithm of the softmax along `axis`, without overflow.

    As in Paddle on a CPU, no element counts as more than 64 below the largest, so masked ones stay finite.
    """
    peak = g.reduce("max", x, [axis] if x.rank else [], keep=True)
    return _softmax(g, g.maximum(x - peak, -64), axis, log=True)


def _softmax(g: Lowering, x: Tensor, axis: int, *, log: bool) -> Tensor:
    line = g.with_rank(x, 1)
    return g.reshape(g.emit(Softmax(g.axis(axis, line.rank), log), line), x.shape)


@operator(
    "dropout",
    "dropout_nd",
    pir="dropout(x, Seed, p)",
    aliases={"p": "dropout_prob", "mode": "dropout_implementation"},
    ignores="Seed",
    offsets="x",
)
def dropout(
    g: Lowering,
    x: Tensor,
    *,
    p: Operand = 0.5,
    mode: Literal["downgrade_in_infer", "upscale_in_train"] = "downgrade_in_infer",
    is_test: bool = True,
    fix_seed: bool = False,
    seed: int = 0,
    axis: list[int] | None,
) -> Tensor:
    """Nothing is dropped at inference. The mode `downgrade_in_infer` multiplies by `1 - p`, the share kept.

    A file that keeps `is_test` false drops each element, or each entry of `axis`, with the probability `p`. The mode
    `upscale_in_train` then divides the others by `1 - p`. Paddle Lite never drops any.
    """
    if is_test or g.program.format == "Lite":
        return x if mode == "upscale_in_train" else affine(x, 1 - beside(g, p, x))
    varying = [g.axis(chosen, x.rank) for chosen in axis or range(x.rank)]
    shape = [size if index in varying else 1 for index, size in enumerate(x.shape)]
    draws = distributions.uniform(g, shape, FLOAT32, seed=seed if fix_seed and seed else None)
    kept = x / (1 - g.tensor(p, x.dtype)) if mode == "upscale_in_train" else x
    return g.where(draws < g.tensor(p, draws.dtype), 0, kept)
