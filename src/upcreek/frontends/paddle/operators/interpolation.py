"""Resizing lines, images and volumes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.common.resizing import scaled_size, unless_unchanged
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.paddle import resizing
from upcreek.frontends.paddle.images import DataFormat, channels_first, in_format
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.ir import Size, Value
from upcreek.ir.sizes import choose, maximum, minimum
from upcreek.ops import Resize
from upcreek.ops.builder import Operand
from upcreek.ops.image import Resampling

_METHODS: dict[str, Literal["nearest", "linear", "cubic"]] = {
    "nearest": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "bicubic": "cubic",
}
_NAMES = [f"{method}_interp" for method in _METHODS]

Factor = float | Value
"""A tensor where only the run knows it."""


@operator(
    *_NAMES,
    *(f"{name}_v2" for name in _NAMES),
    pir=[f"{name}(x, out_size, size_tensor, Scale)" for name in [*_NAMES, "interp_antialias"]],
    aliases={"out_size": "OutSize", "size_tensor": "SizeTensor", "scale": "Scale", "data_format": "data_layout"},
)
def interpolate(
    g: Lowering,
    x: Tensor,
    *,
    size_tensor: list[Size] | None = None,
    out_size: list[Size] | None = None,
    scale: list[Operand] | None = None,
    out_d: int = 0,
    out_h: int = 0,
    out_w: int = 0,
    interp_method: Literal["nearest", "linear", "bilinear", "trilinear", "bicubic"] | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: DataFormat = "NCHW",
) -> Tensor:
    """Resize the spatial axes to `size_tensor`, `out_size`, their sizes times `scale`, or `out_d`, `out_h`, `out_w`.

    The first of these that is given wins. With `align_corners` the first and last pixels keep their places.
    Otherwise the bicubic method, and linear ones with `align_mode` 0, align the centres of pixels, and the others
    the first pixel alone. `interp_antialias` widens the filter to cover every pixel of an image that shrinks.
    """
    x = channels_first(g, x, data_format, 3, 4, 5)
    sizes, axes = x.shape[2:], tuple(range(2, x.rank))
    factors = [] if size_tensor else _factors(g, scale or [], len(axes))
    extents: Sequence[Size] = (
        size_tensor or out_size or [_scaled(g, size, factor) for size, factor in zip(sizes, factors)]
    )
    extents = tuple(extents or [out_d, out_h, out_w][-len(axes) :])
    g.require(len(extents) == len(axes), "{} are not sizes for the spatial axes of {}", extents, x.shape)

    # Before Paddle 3, the first generation of these operators uses a factor for nothing but the size.
    if g.written_before(3) and not g.spelling.endswith("_v2"):
        factors = []
    if g.spelling == "interp_antialias" and interp_method not in ("bilinear", "bicubic"):
        raise ModelError(f"interp_method must be bilinear or bicubic, not {interp_method}")
    method = _METHODS[interp_method or g.spelling.partition("_")[0]]
    centred = not align_corners and (method == "cubic" or (method == "linear" and align_mode == 0))
    alignment: Literal["corners", "centres", "origin"]
    alignment = "corners" if align_corners else "centres" if centred else "origin"
    resize = Resize(axes, tuple(extents), method, alignment, (None,) * len(axes))

    resized = unless_unchanged(
        g, x, axes, extents, factors, lambda: _resize(g, x, resize, [] if align_corners else factors)
    )
    return in_format(g, resized, data_format)


def _resize(g: Lowering, x: Tensor, op: Resize, factors: Sequence[Factor]) -> Tensor:
    shape = Resampling.infer(op, g.require, x).shape
    cubic, centred = op.method == "cubic", op.alignment == "centres"
    if g.spelling == "interp_antialias":
        g.require(x.dtype.kind == "f" or x.dtype == np.uint8, "it takes floats or uint8, not {}", x.dtype)
        for axis, extent, ratio in reversed(list(zip(op.axes, op.extents, _ratios(g, x, op, factors)))):
            x = resizing.antialiased(g, x, axis, extent, ratio, cubic=cubic)
        return x
    collapses = centred and (x.rank == 4 or g.written_before(3, 3))
    if op.method == "linear" and x.dtype.kind in "iu":
        ratios = _ratios(g, x, op, factors)
        if collapses:
            ratios = [ratio * g.tensor(choose(n == 1, 0, 1), np.float32) for ratio, n in zip(ratios, op.extents)]
        settings = op.extents, centred, _place_types(g, x.rank)
        return g.opaque(resizing.linear_of_integers, [x, g.stack(ratios, 0)], [(x.dtype, shape)], *settings)[0]
    if collapses:
        for axis, extent in zip(op.axes, op.extents):
            x = _collapse(g, x, axis, extent, cubic=cubic)
    numbers = [float(np.float32(1 / factor)) for factor in factors if not isinstance(factor, Value)]
    if len(numbers) < len(factors):
        op.infer(g.require, x)
        return resizing.by_ratios(g, x, op, _ratios(g, x, op, factors))
    return g.emit(replace(op, ratios=tuple(numbers) or op.ratios), x)


def _ratios(g: Lowering, x: Tensor, op: Resize, factors: Sequence[Factor]) -> list[Tensor]:
    """For each axis, how many input pixels an output pixel spans, as a float32 scalar."""
    if factors:
        return [g.tensor(1 / factor, np.float32) for factor in factors]
    spans = [(x.shape[axis], extent) for axis, extent in zip(op.axes, op.extents)]
    if op.alignment == "corners":
        spans = [(choose(extent == 1, 0, size - 1), maximum(extent - 1, 1)) for size, extent in spans]
    return [g.tensor(size, np.float32) / g.tensor(extent, np.float32) for size, extent in spans]


def _place_types(g: Lowering, rank: int) -> tuple[str, ...]:
    """For each axis of an image of integers, the type in which Paddle works out where to sample."""
    if g.written_before(3, 3):
        return ("float64" if g.written_before(2, 4) else "float32",) * (rank - 2)
    return {3: ("integer",), 4: ("float64", "float32"), 5: ("float32",) * 3}[rank]


def _factors(g: Lowering, scale: Sequence[Operand], count: int) -> list[Factor]:
    """A factor for each axis, or none: files write 0 or -1 for a scale that they do not use."""
    given = [_factor(g, item) for item in scale]
    if not any(isinstance(factor, Value) or factor > 0 for factor in given):
        return []
    factors = given * count if len(given) == 1 else given[:count]
    if len(factors) < count or not all(isinstance(factor, Value) or 0 < factor < 2**31 for factor in factors):
        raise ModelError(f"scale must be 1 or {count} positive numbers, not {given}")
    return factors


def _factor(g: Lowering, item: Operand) -> Factor:
    if isinstance(item, int | float):
        return float(item)
    factor = g.tensor(item, np.float32)
    return g.ensure(factor, (factor > 0) & (factor < 2**31), "a scale must be a positive number")


def _scaled(g: Lowering, size: Size, factor: Factor) -> Size:
    precision = "float32" if g.written_before(3, 3) else "float64"
    return scaled_size(g, size, factor, precision)


def _collapse(g: Lowering, x: Tensor, axis: int, extent: Size, *, cubic: bool) -> Tensor:
    """Paddle samples an axis that shrinks to one pixel at its near edge, not its centre. Other axes pass unchanged."""
    single = g.decide(extent == 1) if g.should_guard(extent) else extent == 1
    if single is False:
        return x
    count = choose(single, 1, x.shape[axis])
    first = g.part(x, axis, 0, count)
    if not cubic:
        return first
    second = g.part(x, axis, choose(single, minimum(1, x.shape[axis] - 1), 0), count)
    return first + (first - second) * (3 / 32)
