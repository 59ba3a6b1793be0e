"""Resizing, and sampling at the points of a grid."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from upcreek.errors import ModelError, UnsupportedError
from upcreek.frontends.common.resizing import blend, cubic_filter, scaled_size, unless_unchanged
from upcreek.frontends.common.sampling import sample_grid
from upcreek.frontends.common.values import Tensor
from upcreek.frontends.onnx.lowering import Lowering, choice
from upcreek.frontends.onnx.registry import operator
from upcreek.ir import Size, same
from upcreek.ops import Resize
from upcreek.ops.indexing import INT64

_ALIGNMENTS: dict[str, Literal["origin", "centres", "corners"] | None] = {
    "asymmetric": "origin",
    "half_pixel": "centres",
    "pytorch_half_pixel": "centres",
    "align_corners": "corners",
    "half_pixel_symmetric": None,
    "tf_half_pixel_for_nn": None,
}
"""ONNX's ways to place the samples, and the core operator's name for each that it has."""
_METHODS: dict[str, Literal["nearest", "linear", "cubic"]] = {
    "nearest": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "cubic": "cubic",
}
_CORE_COEFFICIENT = -0.75


class _Axis(NamedTuple):
    axis: int
    size: Size
    extent: Size
    scale: float | None
    """None where the model gives the extent."""


class _Settings(NamedTuple):
    """Resize's `mode`, `coordinate_transformation_mode`, `nearest_mode`, `cubic_coeff_a` and `exclude_outside`."""

    mode: str
    placing: str
    rounding: str
    coefficient: float = _CORE_COEFFICIENT
    excludes_outside: int = 0


@operator("Upsample")
def upsample(g: Lowering, x: Tensor, scales: Tensor, *, mode: str) -> Tensor:
    """Also Resize, before opset 11. Where that shrinks an axis, ONNX Runtime takes the next pixel up."""
    shrinks = [scale < 1 for scale in g.numbers(scales) if scale != 1]
    if mode == "nearest" and len(set(shrinks)) > 1:
        raise UnsupportedError("before opset 11, it cannot both shrink and enlarge")
    rounding = "ceil" if any(shrinks) else "floor"
    return _resize(g, x, _scaled_axes(g, x, range(x.rank), scales), _Settings(mode, "asymmetric", rounding))


@operator("Resize", ignores="extrapolation_value")
def resize(
    g: Lowering,
    x: Tensor,
    region: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
    *,
    mode: str,
    axes: list[int] | None = None,
    coordinate_transformation_mode: str = "asymmetric",
    nearest_mode: str = "floor",
    cubic_coeff_a: float = _CORE_COEFFICIENT,
    exclude_outside: int = 0,
) -> Tensor:
    if g.is_before(11) and region is not None:
        return upsample(g, x, region, mode=mode)
    named = [g.axis(axis, x.rank) for axis in axes or range(x.rank)]
    if scales is not None and g.pin(scales.size):
        changed = _scaled_axes(g, x, named, scales)
    else:
        extents = [] if sizes is None else g.sizes_of(sizes)
        g.require(len(extents) == len(named), "it needs {} sizes or scales", len(named))
        changed = [
            _Axis(i, x.shape[i], extent, None) for i, extent in zip(named, extents) if not same(x.shape[i], extent)
        ]
    settings = _Settings(mode, coordinate_transformation_mode, nearest_mode, cubic_coeff_a, exclude_outside)
    return _resize(g, x, changed, settings)


def _scaled_axes(g: Lowering, x: Tensor, axes: Sequence[int], scales: Tensor) -> list[_Axis]:
    factors = g.numbers(g.cast(scales, np.float32))
    g.require(len(factors) == len(axes) and all(0 < n < 2**31 for n in factors), "{} are not its scales", factors)
    return [_Axis(i, x.shape[i], scaled_size(g, x.shape[i], n, "float32"), n) for i, n in zip(axes, factors) if n != 1]


def _resize(g: Lowering, x: Tensor, changed: Sequence[_Axis], settings: _Settings) -> Tensor:
    """Integers are interpolated in float32, and then truncated."""
    axes, extents = [item.axis for item in changed], [item.extent for item in changed]
    if len(set(axes)) < len(axes):
        raise ModelError("it names an axis twice")
    source = x if x.dtype.kind == "f" or settings.mode == "nearest" else g.cast(x, np.float32)
    factors = [item.scale for item in changed if item.scale]
    resized = unless_unchanged(g, source, axes, extents, factors, lambda: _resample(g, source, changed, settings))
    if source is not x and x.dtype.kind in "iu":
        resized = g.clip(resized, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return g.cast(resized, x.dtype)


def _resample(g: Lowering, x: Tensor, axes: Sequence[_Axis], settings: _Settings) -> Tensor:
    mode, placing, rounding, coefficient, excludes_outside = settings
    method, alignment = choice("mode", mode, _METHODS), choice("coordinate_transformation_mode", placing, _ALIGNMENTS)
    if method == "nearest":
        # Each of these repeats every pixel, where the factor is whole. A power of two also rounds alike everywhere.
        repeats = (alignment, rounding.partition("_")[0]) in (("origin", "floor"), ("centres", "round"))
        is_core, alignment = repeats and all(_doubles(g, item) for item in axes), "origin"
    else:
        is_core = method == "linear" or (coefficient == _CORE_COEFFICIENT and not excludes_outside)
        is_core &= placing != "pytorch_half_pixel" or all(_is_surely_wide(g, item.extent) for item in axes)
    if alignment and is_core:
        ratios = tuple(item.scale and float(np.float32(1 / item.scale)) for item in axes)
        return g.emit(
            Resize(tuple(item.axis for item in axes), tuple(item.extent for item in axes), method, alignment, ratios), x
        )
    for item in axes:
        g.require(item.size > 0, "the input {} is empty", x.shape)
        places = _places(g, item, placing)
        if method == "nearest":
            x = g.gather(x, g.clip(g.flatten(_rounded(g, places, rounding)), 0, item.size - 1), item.axis)
            continue
        taps = g.apply("floor", places) + g.constant([0, 1] if method == "linear" else [-1, 0, 1, 2], np.float32)
        distances = g.apply("abs", places - taps)
        weights = 1 - distances if method == "linear" else cubic_filter(g, distances, coefficient)
        if excludes_outside:
            weights = g.where((taps >= 0) & (taps < item.size), weights, 0)
            weights = weights / g.reduce("sum", weights, [1], keep=True)
        x = blend(g, x, item.axis, g.clip(g.cast(taps, INT64), 0, item.size - 1), g.cast(weights, x.dtype))
    return x


def _doubles(g: Lowering, item: _Axis) -> bool:
    """Whether the axis grows by a power of two. Pyramids ask for the size of another level, which nearly always is."""
    if item.scale is not None:
        return item.scale.is_integer() and int(item.scale).bit_count() == 1
    fits = [item.extent == item.size * factor for factor in (2, 4, 8, 16)]
    return any(map(g.knows, fits)) or (g.should_guard(item.size, item.extent) and g.decide(fits[0], likely=True))


def _is_surely_wide(g: Lowering, extent: Size) -> bool:
    return g.decide(extent > 1, likely=True) if g.should_guard(extent) else (extent > 1) is True


def _places(g: Lowering, item: _Axis, placing: str) -> Tensor:
    """Where each output samples the input, as float32 [extent, 1], in ONNX Runtime's order of operations."""
    size, extent = (g.tensor(count, np.float32) for count in (item.size, item.extent))
    steps = g.cast(g.iota(item.extent, rank=2), np.float32)
    scale = extent / size if item.scale is None else g.tensor(item.scale, np.float32)
    if placing == "asymmetric":
        return steps / scale
    if placing == "align_corners":
        return steps * (size - 1) / g.maximum(extent - 1, 1)
    centres = (steps + 0.5) / scale
    if placing == "half_pixel_symmetric":
        return size / 2 * (1 - extent / (scale * size)) + centres - 0.5
    if placing == "pytorch_half_pixel":
        return g.where(extent > 1, centres - 0.5, 0)
    return centres - 0.5 if placing == "half_pixel" else centres


def _rounded(g: Lowering, places: Tensor, rounding: str) -> Tensor:
    below = g.apply("floor", places)
    fraction = places - below
    goes_up = {"floor": fraction >= 1, "ceil": fraction > 0}
    goes_up |= {"round_prefer_floor": fraction > 0.5, "round_prefer_ceil": fraction >= 0.5}
    return g.cast(below, INT64) + g.cast(choice("nearest_mode", rounding, goes_up), INT64)


@operator("GridSample")
def grid_sample(g: Lowering, x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int) -> Tensor:
    def rounded(place: Tensor, size: Size) -> Tensor:
        return g.apply("round", place)

    nearest = choice("mode", mode, {"bilinear": None, "linear": None, "nearest": rounded})
    choice("padding_mode", padding_mode, dict.fromkeys(["zeros", "border", "reflection"]))
    return sample_grid(g, x, grid, padding_mode, align_corners=bool(align_corners), nearest=nearest)
