"""Arithmetic on tensors that broadcast together, and on a tensor and a number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

import numpy as np

from upcreek.frontend import Lowering, Tensor, operator
from upcreek.frontend.operators.activations import affine, beside, leaky_relu, relu, relu6
from upcreek.ir import DType
from upcreek.ops.builder import Operand

Binary = Callable[[Lowering, Tensor, Tensor], Tensor]
FusedActivation = Literal["", "relu", "relu6", "leaky_relu"]


def line_up(g: Lowering, x: Tensor, y: Tensor, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The operands in one element type, the one of fewer axes padded so that it starts at `axis` of the other."""
    x, y = promote(g, x, y)
    if axis == -1:
        return x, y
    return (x, _start_at(g, y, axis, x.rank)) if x.rank >= y.rank else (_start_at(g, x, axis, y.rank), y)


def _start_at(g: Lowering, x: Tensor, axis: int, rank: int) -> Tensor:
    shape = x.shape
    start = axis if axis >= 0 else rank - x.rank + axis + 1
    # Trailing sizes of 1 may hang over the end.
    while shape and start + len(shape) > rank and g.decide(shape[-1] == 1, likely=True):
        shape = shape[:-1]
    g.require(0 <= start <= rank - len(shape), "{} does not fit at axis {} of {} axes", x.shape, axis, rank)
    return g.reshape(x, (*shape, *[1] * (rank - start - len(shape)))) if shape else g.reshape(x, ())


def promote(g: Lowering, *tensors: Tensor) -> list[Tensor]:
    """The tensors in one element type. Unlike in NumPy, an integer never widens a float."""
    dtypes = [x.dtype for x in tensors if x.dtype.kind in "fc"] or [x.dtype for x in tensors]
    return [g.cast(x, np.result_type(*dtypes)) for x in tensors]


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


def _calculate(g: Lowering, function: str, x: Tensor, y: Tensor) -> Tensor:
    """A scalar function that complex numbers have too. Only NumPy computes with those."""
    if x.dtype.kind != "c":
        return g.apply(function, x, y)
    x, y = g.broadcast(x, y)
    return g.opaque(getattr(np, function), [x, y], [x.type])[0]


@_binary("elementwise_add grad_add", "add")
def add(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """`x + y`."""
    return x | y if x.dtype == bool else _calculate(g, "add", x, y)


@_binary("elementwise_sub minus", "subtract")
def subtract(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """`x - y`."""
    return _calculate(g, "subtract", x, y)


@_binary("elementwise_mul", "multiply")
def multiply(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """`x * y`."""
    return x & y if x.dtype == bool else _calculate(g, "multiply", x, y)


@_binary("elementwise_div", "divide")
def divide(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """`x / y`. A quotient of integers is rounded towards zero."""
    return _calculate(g, "divide", x, y) if x.dtype.kind in "fc" else truncating_divide(g, x, y)


@_binary("", "trunc_divide")
def truncating_divide(g: Lowering, x: Tensor, y: Tensor) -> Tensor:
    """`x / y`, rounded towards zero."""
    if x.dtype.kind == "f":
        return truncate(g, x / y)
    if x.dtype.kind == "u":
        return x // y
    return g.where((x < 0) ^ (y < 0), -(-x // y), x // y)


def truncate(g: Lowering, x: Tensor) -> Tensor:
    return g.where(x < 0, -g.apply("floor", -x), g.apply("floor", x))


@operator(
    "scale",
    pir="scale(x, scale)",
    aliases={"scale": "ScaleTensor"},
    offsets="x",
)
def scale_(
    g: Lowering,
    x: Tensor,
    *,
    scale: Operand = 1.0,
    bias: float = 0.0,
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
    """Convert the elements to `dtype`. Floats are rounded towards zero, and anything but zero is true."""
    return g.cast(x, dtype)
