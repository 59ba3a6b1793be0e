"""Quantised operators. As in Paddle's models, their levels are computed with as floats."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from upcreek.formats.onnx.tensors import dtype_of
from upcreek.frontends.common.images import affine_along, along
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.onnx.lowering import Lowering
from upcreek.frontends.onnx.operators.windows import CONV_ATTRIBUTES, conv_of
from upcreek.frontends.onnx.registry import operator
from upcreek.ir import prod, same
from upcreek.ops import Cast, Quantize
from upcreek.ops.regions import equal_values

_EXACT_SUMS = 2**24
"""float32 holds every whole number up to here."""


def _spread(g: Lowering, parameter: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point, shaped to broadcast. It may vary along an axis, or from block to block."""
    if block_size > 0:
        return g.gather(parameter, g.iota(x.shape[g.axis(axis, x.rank)]) // block_size, axis)
    return g.scalar(parameter) if same(parameter.size, 1) else along(g, parameter, g.cast(x, parameter.dtype), axis)


def _quantize(g: Lowering, scaled: Tensor, zero: Tensor) -> Tensor:
    """Round, add the zero point, and saturate to its type."""
    g.require(zero.dtype.kind in "iu" and zero.dtype.itemsize <= 2, "it cannot quantise to {}", zero.dtype)
    bounds, scaled = np.iinfo(zero.dtype), g.cast(scaled, np.float32)
    if zero.constant is None or zero.rank:
        levels = g.clip(g.apply("round", scaled) + g.cast(zero, np.float32), bounds.min, bounds.max)
    else:
        shift = int(zero.constant)
        op = Quantize(bounds.min - shift, bounds.max - shift, halves_to_even=True)
        levels = g.emit(op, scaled, g.constant(1, np.float32)) + shift
    return g.cast(levels, zero.dtype)


def _centred(g: Lowering, x: Tensor, zero: Tensor | None, axis: int, block_size: int = 0) -> Tensor:
    """`x` less its zero point, in float32. After `_quantize` that is the very `Quantize`, which passes look for."""
    g.require(x.dtype.kind in "iu", "it takes integers, not {}", x.dtype)
    shift = g.cast(g.constant(0) if zero is None else _spread(g, zero, x, axis, block_size), np.float32)
    if (cast := x.producer) and isinstance(cast.op, Cast) and (added := cast.inputs[0].producer):
        source = added.inputs[0].producer if added.op.name == "add" else None
        if source and isinstance(source.op, Quantize) and equal_values(added.inputs[1], shift):
            return source.output
    return g.cast(x, np.float32) - shift


@operator("QuantizeLinear", ignores="saturate")
def quantize(
    g: Lowering,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    if zero is None:
        zero = g.constant(0, dtype_of(output_dtype) if output_dtype else np.uint8)
    else:
        zero = _spread(g, zero, x, axis, block_size)
    dtype = scale.dtype if scale.dtype.kind == "f" else np.dtype(np.float32)
    return _quantize(g, g.cast(x, dtype) / g.cast(_spread(g, scale, x, axis, block_size), dtype), zero)


@operator("DequantizeLinear")
def dequantize(
    g: Lowering,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    values = _centred(g, x, zero, axis, block_size) * g.cast(_spread(g, scale, x, axis, block_size), np.float32)
    return g.cast(values, dtype_of(output_dtype) if output_dtype else scale.dtype)


@operator("DynamicQuantizeLinear")
def quantize_by_range(g: Lowering, x: Tensor) -> list[Tensor]:
    """ONNX's own definition divides by zero for a tensor of zeros. ONNX Runtime gives that the scale 1."""
    low, high = g.minimum(g.reduce("min", x), 0), g.maximum(g.reduce("max", x), 0)
    scale = g.where(g.equal(low, high), 1, (high - low) / 255)
    zero = g.cast(g.apply("round", g.clip(-low / scale, 0, 255)), np.uint8)
    return [_quantize(g, x / scale, zero), scale, zero]


def _exact(g: Lowering, product: Callable[..., Tensor], x: Tensor, weights: Tensor, summed: tuple[int, ...]) -> Tensor:
    """A product of 8-bit levels as int32. It is computed in float32 if no sum over the `summed` axes can round."""
    if weights.constant is not None:
        fits = 255 * np.abs(weights.constant).sum(summed, np.float64).max(initial=0) <= _EXACT_SUMS
    else:
        fits = (255 * 255 * prod(weights.shape[axis] for axis in summed) <= _EXACT_SUMS) is True
    return g.cast(product(*(operand if fits else g.cast(operand, np.float64) for operand in (x, weights))), np.int32)


def _by_line(g: Lowering, parameter: Tensor, axis: int) -> Tensor:
    """A vector has an element for each row of a left operand (axis -2), or for each column of a right one."""
    if same(parameter.size, 1):
        return g.scalar(parameter)
    return g.unsqueeze(parameter, 1) if parameter.rank == 1 and axis == -2 else parameter


def _matrix_levels(g: Lowering, x: Tensor, zero: Tensor | None, axis: int) -> Tensor:
    g.require(x.dtype.kind in "iu" and x.dtype.itemsize == 1, "it takes 8-bit integers, not {}", x.dtype)
    if zero is None or same(zero.size, 1):
        return _centred(g, x, zero, axis)
    return g.cast(x, np.float32) - g.cast(_by_line(g, zero, axis), np.float32)


@operator("MatMulInteger")
def matmul_integer(
    g: Lowering, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    depth = g.axis(-min(b.rank, 2), b.rank)
    return _exact(g, g.matmul, _matrix_levels(g, a, a_zero, -2), _matrix_levels(g, b, b_zero, -1), (depth,))


@operator("ConvInteger", ignores=CONV_ATTRIBUTES)
def conv_integer(
    g: Lowering, x: Tensor, filter: Tensor, x_zero: Tensor | None = None, filter_zero: Tensor | None = None
) -> Tensor:
    product, summed = partial(g.emit, conv_of(g, x, filter)), tuple(range(1, filter.rank))
    return _exact(g, product, _centred(g, x, x_zero, 1), _centred(g, filter, filter_zero, 0), summed)


@operator("QLinearMatMul")
def quantized_matmul(
    g: Lowering,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    sums = g.matmul(_matrix_levels(g, a, a_zero, -2), _matrix_levels(g, b, b_zero, -1))
    rows, columns, result = (
        g.cast(_by_line(g, *pair), np.float32) for pair in ((a_scale, -2), (b_scale, -1), (scale, -2))
    )
    return _quantize(g, sums * (rows * columns / result), _by_line(g, zero, -2))


@operator("QLinearConv", ignores=CONV_ATTRIBUTES)
def quantized_conv(
    g: Lowering,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    filter: Tensor,
    filter_scale: Tensor,
    filter_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
) -> Tensor:
    sums = g.emit(conv_of(g, x, filter), _centred(g, x, x_zero, 1), _centred(g, filter, filter_zero, 0))
    factor = g.scalar(x_scale) * _spread(g, filter_scale, sums, 1) / g.scalar(scale)
    return _quantize(g, affine_along(g, sums, None, bias, 1) * factor, g.scalar(zero))
