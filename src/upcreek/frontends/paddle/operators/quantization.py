"""Paddle's simulated quantisation: whole numbers, carried in floats. A scale is the magnitude of the largest level."""

from __future__ import annotations

from typing import Literal

from upcreek.errors import ModelError, UnsupportedError
from upcreek.frontends.common.images import along
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ops import Quantize

Rounding = Literal[0, 1]
"""Halves go to the even neighbour, or away from zero."""

_TRAINING = "InAccum InState Iter moving_rate window_size"


@operator(
    "quantize_linear",
    inputs=["X", "Scale"],
    outputs=["Y"],
    pir="quantize_linear(x, scale, ZeroPoint, InAccum, InState)",
    ignores=f"ZeroPoint {_TRAINING}",
    offsets="x",
)
def quantize_linear(
    g: Lowering,
    x: Tensor,
    scale: Tensor,
    *,
    quant_axis: int = 0,
    bit_length: int = 8,
    qmin: int | None,
    qmax: int | None,
    round_type: Rounding = 0,
    only_observer: bool = False,
) -> Tensor:
    """Round `x` to signed levels, the highest of which stands for `Scale`. As in Paddle, `ZeroPoint` has no effect.

    There is a scale for each entry of `quant_axis`, or one if that is negative. `round_type` 0 rounds halves to even
    and allows one more negative level; 1 rounds them away from zero. With `only_observer`, `x` passes unchanged.
    """
    if only_observer:
        return x
    if qmin and qmax and qmin == -qmax and qmax in (448, 57344):
        raise UnsupportedError("it quantises to 8-bit floats; export the model with integer quantisation")
    return _quantize(g, x, _scales(g, scale, x, quant_axis), qmax or _highest(bit_length), round_type)


@operator(
    "dequantize_linear",
    inputs=["X", "Scale"],
    outputs=["Y"],
    pir="dequantize_linear(x, scale, ZeroPoint, InAccum, InState)",
    ignores=f"ZeroPoint qmin round_type {_TRAINING}",
    offsets="x",
)
def dequantize_linear(
    g: Lowering,
    x: Tensor,
    scale: Tensor,
    *,
    quant_axis: int = 0,
    bit_length: int = 8,
    qmax: int | None,
    only_observer: bool = False,
) -> Tensor:
    """Turn the levels of `quantize_linear`, stored as integers or floats, back into the values that they stand for."""
    x = g.cast(x, scale.dtype)
    return x if only_observer else x * (_scales(g, scale, x, quant_axis) / (qmax or _highest(bit_length)))


_MEASURED = (
    "fake_quantize_abs_max",
    "fake_quantize_dequantize_abs_max",
    "fake_channel_wise_quantize_abs_max",
    "fake_channel_wise_quantize_dequantize_abs_max",
)


@operator(*_MEASURED, outputs=["Out", "OutScale"], pir=_MEASURED, offsets="x")
def fake_quantize_measured(
    g: Lowering, x: Tensor, *, bit_length: int = 8, round_type: Rounding = 1, quant_axis: int = 0
) -> tuple[Tensor, Tensor]:
    """Round `x` to levels scaled to its largest magnitude, which is the second output.

    The `channel_wise` forms measure each entry of `quant_axis` alone. The `dequantize` forms give values, not levels.
    """
    kept = [g.axis(quant_axis, x.rank)] if "channel_wise" in g.spelling else []
    scale = g.reduce("max", g.apply("abs", x), [axis for axis in range(x.rank) if axis not in kept], keep=True)
    return _simulate(g, x, scale, bit_length, round_type), g.flatten(scale)


_AVERAGED = ("fake_quantize_moving_average_abs_max", "fake_quantize_dequantize_moving_average_abs_max")


@operator(
    *_AVERAGED,
    "fake_quantize_range_abs_max",
    inputs=["X", "InScale"],
    outputs=["Out", "OutScale"],
    pir=[*(f"{name}(x, scale, InAccum, InState)" for name in _AVERAGED), "fake_quantize_range_abs_max(x, scale, Iter)"],
    ignores=_TRAINING,
    offsets="x",
)
def fake_quantize_learned(
    g: Lowering, x: Tensor, scale: Tensor, *, bit_length: int = 8, round_type: Rounding = 1
) -> tuple[Tensor, Tensor]:
    """Round `x` to levels at the scale that training found. The `dequantize` form gives values, not levels."""
    return _simulate(g, x, _scales(g, scale, x, -1), bit_length, round_type), scale


@operator(
    "moving_average_abs_max_scale",
    pir="moving_average_abs_max_scale(x, InAccum, InState)",
    ignores=_TRAINING,
    offsets="x",
)
def observe_scale(g: Lowering, x: Tensor) -> Tensor:
    """Pass `x` on. Its range is noted only in training."""
    return x


@operator(
    "fake_dequantize_max_abs",
    "dequantize_abs_max",
    inputs=["X", "Scale"],
    pir=["fake_dequantize_max_abs", "dequantize_abs_max"],
    offsets="x",
)
def fake_dequantize(g: Lowering, x: Tensor, scale: Tensor, *, max_range: float) -> Tensor:
    """Turn levels into values: `x * Scale / max_range`."""
    x = g.cast(x, scale.dtype)
    return x * (_scales(g, scale, x, -1) / max_range)


@operator(
    "fake_channel_wise_dequantize_max_abs",
    inputs=["X", "Scales"],
    pir="fake_channel_wise_dequantize_max_abs",
    offsets="x",
)
def fake_channel_wise_dequantize(
    g: Lowering,
    x: Tensor,
    scales: list[Tensor],
    *,
    quant_bits: list[int] | None,
    quant_axis: int = 0,
    x_num_col_dims: int = 1,
) -> Tensor:
    """Turn levels into values, with a scale for each entry of `quant_axis`.

    Given two scales, `x` is a product of levels: the weights' scales run along axis `x_num_col_dims`, and the second
    scale is the activation's.
    """
    quant_bits = quant_bits or [8]
    if not len(scales) <= min(len(quant_bits), 2):
        raise ModelError(f"it has {len(scales)} scales for the quant_bits {quant_bits}")
    axes = [quant_axis] if len(scales) == 1 else [x_num_col_dims, -1]
    x = g.cast(x, scales[0].dtype)
    for scale, axis, bits in zip(scales, axes, quant_bits):
        x = x * (_scales(g, scale, x, axis) / _highest(bits))
    return x


def _highest(bits: int) -> int:
    if not 1 <= bits <= 16:
        raise ModelError(f"it quantises to {bits} bits, which is outside 1 to 16")
    return (1 << (bits - 1)) - 1


def _scales(g: Lowering, scale: Tensor, x: Tensor, axis: int) -> Tensor:
    """The scales, shaped to broadcast along an axis of `x`; or the only one, if the axis is negative."""
    scale = g.flatten(g.cast(scale, x.dtype))
    return g.reshape(g.part(scale, 0, 0, 1), ()) if axis < 0 else along(g, scale, x, g.axis(axis, x.rank))


def _simulate(g: Lowering, x: Tensor, scale: Tensor, bits: int, rounding: Rounding) -> Tensor:
    levels = _quantize(g, x, scale, _highest(bits), rounding)
    return levels * (scale / _highest(bits)) if "dequantize" in g.spelling else levels


def _quantize(g: Lowering, x: Tensor, scale: Tensor, highest: int, rounding: Rounding) -> Tensor:
    # The factors meet in Paddle's order, since the last bit decides which way a value near a half goes.
    is_zero = scale <= 1e-30
    factor = highest * (1 / g.where(is_zero, scale + 1e-6, scale))
    if rounding == 0:
        return g.emit(Quantize(-highest - 1, highest, halves_to_even=True), x, factor)
    if is_zero.constant is None or is_zero.constant.any():
        x = g.clip(x, -scale, scale)  # Paddle always does, but at any other scale, clipping the levels is the same
    return g.emit(Quantize(-highest, highest, halves_to_even=False), x, factor)
