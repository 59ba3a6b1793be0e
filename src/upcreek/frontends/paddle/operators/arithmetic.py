"""Arithmetic on tensors that broadcast together, and on a tensor and a number."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Literal

import numpy as np

from upcreek.frontends.common.formulas import is_nan, truncated_quotient, truncated_remainder
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.operators.activations import leaky_relu, relu, relu6
from upcreek.frontends.paddle.operators.complex_numbers import convert, each_part
from upcreek.frontends.paddle.operators.elements import affine, beside, is_paddle_1, line_up, promote
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import DType
from upcreek.ops.builder import Operand

Binary = Callable[[Lowering, Tensor, Tensor], Tensor]
FusedActivation = Literal["", "relu", "relu6", "leaky_relu"]


def _binary(name: str, pir: str) -> Callable[[Binary], Binary]:
    """Register a function of two aligned operands of one type, and leave it as it is."""

    def register(function: Binary) -> Binary:
        def definition(
            g: Lowering,
            x: Tensor,
            y: Tensor,
            *,
            axis: int = -1,
            fuse_scale: bool = False,
            scale: float = 1.0,
            bias: float = 0.0,
            activation_type: FusedActivation = "",
            alpha: float = 6.0,
        ) -> Tensor:
            result = function(g, *line_up(g, x, y, axis))
            return _activate(g, affine(result, scale, bias), activation_type, alpha) if fuse_scale else result

        definition.__name__ = function.__name__
        definition.__doc__ = (
            f"{function.__doc__}\n\nThe operands broadcast; the one of fewer axes starts at `axis`, or by default ends "
            "with the other.\nThe remaining attributes are those of a `scale` that Paddle Lite has fused."
        )
        operator(*name.split(), inputs=["X", "Y"], pir=pir.split(), offsets="x")(definition)
        return function

    return register


def _activate(g: Lowering, x: Tensor, activation: FusedActivation, alpha: float) -> Tensor:
    if activation == "relu6":
        return relu6(g, x, threshold=alpha)
    if activation == "leaky_relu":
        return leaky_relu(g, x, alpha=alpha)
    return relu(g, x) if activation else x


@_binary("elementwise_add grad_add", "add")
def add(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """`x + y`."""
    return x | y if x.dtype == bool else x + y


@_binary("elementwise_sub minus", "subtract")
def subtract(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """`x - y`."""
    return x - y


@_binary("elementwise_mul", "multiply")
def multiply(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """`x * y`."""
    return x & y if x.dtype == bool else x * y


@_binary("elementwise_div", "divide")
def divide(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """`x / y`. A quotient of integers is rounded towards zero."""
    return x / y if x.dtype.kind in "fc" else truncating_divide(g, x, y)


@_binary("", "trunc_divide")
def truncating_divide(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """`x / y`, rounded towards zero."""
    return truncated_quotient(g, x, y)


@_binary("elementwise_floordiv", "floor_divide")
def floor_divide(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """`x / y`, rounded down. Before Paddle 2.6 it is rounded towards zero."""
    if g.written_before(2, 6):
        return truncating_divide(g, x, y)
    if x.dtype.kind != "f":
        return x // y
    # The floor of a rounded quotient would disagree with the remainder: 1 // 0.1 is 9.
    rest = truncated_remainder(g, x, y)
    crossed = ((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0))
    return g.where(g.equal(y, 0), x / y, g.apply("round", (x - rest) / y) - g.cast(crossed, x.dtype))


@_binary("elementwise_mod", "remainder")
def remainder(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """The remainder of `x / y`, which has the sign of `y`. Before Paddle 2 it has the sign of `x`.

    For complex numbers, both parts of the quotient are rounded to the nearest whole number.
    """
    if x.dtype.kind == "c":
        return x - y * each_part(g, partial(g.apply, "round"), x / y)
    return truncated_remainder(g, x, y) if is_paddle_1(g) else x % y


@_binary("elementwise_pow", "elementwise_pow")
def elementwise_power(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """`x` to the power of `y`."""
    if y.constant is not None and y.constant.size == 1:
        return power(g, g.with_rank(x, y.rank), factor=y.constant.item())
    return x**y


@_binary("elementwise_max", "maximum")
def maximum(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """The larger of `x` and `y`, or NaN if either is."""
    return g.maximum(x, y)


@_binary("elementwise_min", "minimum")
def minimum(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """The smaller of `x` and `y`, or NaN if either is."""
    return g.minimum(x, y)


@_binary("elementwise_fmax", "fmax")
def fmax(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """The larger of `x` and `y`. Where one is NaN, the other."""
    return g.where((x >= y) | is_nan(g, y), x, y)


@_binary("elementwise_fmin", "fmin")
def fmin(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """The smaller of `x` and `y`. Where one is NaN, the other."""
    return g.where((x <= y) | is_nan(g, y), x, y)


@_binary("elementwise_heaviside", "heaviside")
def heaviside(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """1 where `x` is positive, `y` where it is zero, and 0 elsewhere."""
    return g.where(g.equal(x, 0), y, g.cast(x > 0, x.dtype))


@operator("atan2", inputs=["X1", "X2"], pir="atan2", offsets="x")
def atan2(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """The angle whose tangent is `x / y`, in the quadrant that their signs give. Integers give float64."""
    x, y = promote(g, x, y)
    dtype = x.dtype if x.dtype.kind == "f" else np.float64
    return g.apply("atan2", g.cast(x, dtype), g.cast(y, dtype))


@operator("sum", pir="add_n", offsets="terms")
def add_all(g: Lowering, terms: list[Tensor]) -> Tensor:
    """The sum of tensors of one shape."""
    return reduce(lambda total, term: add(g, total, term), terms)


@operator("lerp", inputs=["X", "Y", "Weight"], pir="lerp", offsets="x")
def lerp(g: Lowering, x: Tensor, y: Tensor, weight: Tensor) -> Tensor:
    """`x + weight * (y - x)`. All three broadcast."""
    return x + g.cast(weight, x.dtype) * (y - x)


@operator("label_smooth", inputs=["X", "PriorDist"], pir="label_smooth", offsets="x")
def label_smooth(g: Lowering, x: Tensor, prior: Tensor | None = None, *, epsilon: float = 0.0) -> Tensor:
    """Mix the share `epsilon` of a distribution, by default the uniform one, into the last axis of `x`."""
    classes = x.shape[g.axis(-1, x.rank)]
    prior = 1 / g.tensor(classes, x.dtype) if prior is None else g.reshape(prior, [classes])
    return affine(x, 1 - epsilon, prior * epsilon)


@operator("pow", pir="pow", aliases={"factor": "FactorTensor y"}, offsets="x")
def power(g: Lowering, x: Tensor, *, factor: Operand = 1.0) -> Tensor:
    """`x` to the power of `factor`, which is first converted to the type of `x`."""
    if not isinstance(factor, int | float):
        return x ** beside(g, factor, x)
    if factor in (1, 2, 3):
        return reduce(lambda product, _: multiply(g, product, x), range(int(factor) - 1), x)
    if abs(factor) == 0.5 and x.dtype.kind == "f":
        root = g.apply("sqrt", x)
        return root if factor > 0 else 1 / root
    return x**factor


@operator("clip", pir="clip(x, low, high)", aliases={"low": "Min min", "high": "Max max"}, offsets="x")
def clip(g: Lowering, x: Tensor, *, low: Operand, high: Operand) -> Tensor:
    """`x`, raised to `low` where it is smaller and lowered to `high` where it is larger."""
    for function, bound in (("maximum", low), ("minimum", high)):
        if isinstance(bound, int | float) and x.dtype.kind in "iu":
            # An open end is stored as a huge float, which would wrap around.
            bound = min(max(bound, np.iinfo(x.dtype).min), np.iinfo(x.dtype).max)
        x = g.apply(function, x, beside(g, bound, x))
    return x


@operator("increment", pir="increment", aliases={"step": "value"}, offsets="x")
def increment(g: Lowering, x: Tensor, *, step: float = 1.0) -> Tensor:
    """Add `step` to a tensor of one element."""
    g.require(x.size == 1, "it takes one element, not {}", x.shape)
    return affine(x, shift=step)


@operator("scale", pir="scale(x, scale)", aliases={"scale": "ScaleTensor"}, offsets="x")
def scale_(
    g: Lowering,
    x: Tensor,
    *,
    scale: Operand = 1.0,
    bias: Operand = 0.0,
    bias_after_scale: bool = True,
    activation_type: FusedActivation = "",
    alpha: float = 6.0,
    fuse_scaleact: bool = False,
    scale1: float = 1.0,
    bias1: float = 0.0,
) -> Tensor:
    """`x * scale + bias`, or `(x + bias) * scale`, with both numbers first converted to the type of `x`.

    Paddle Lite may fuse an activation after it and, with `fuse_scaleact`, a second scale and bias after that.
    """
    factor = beside(g, scale, x)
    x = affine(x, factor, bias) if bias_after_scale else affine(affine(x, shift=bias), factor)
    x = _activate(g, x, activation_type, alpha)
    return affine(x, scale1, bias1) if fuse_scaleact else x


@operator("cast", pir="cast", aliases={"dtype": "out_dtype"}, ignores="in_dtype", offsets="x")
def cast(g: Lowering, x: Tensor, *, dtype: DType) -> Tensor:
    """Convert the elements to `dtype`. Floats are rounded towards zero, and anything but zero is true.

    A complex number gives its real part.
    """
    return convert(g, x, dtype)
