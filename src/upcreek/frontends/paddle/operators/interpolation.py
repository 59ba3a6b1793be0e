"""Resizing lines, images and volumes."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import cache, reduce
from typing import Literal

import numpy as np

from upcreek.errors import ModelError
from upcreek.frontends.paddle.images import DataFormat, channels_first, in_format
from upcreek.frontends.paddle.lowering import Lowering
from upcreek.frontends.paddle.registry import operator
from upcreek.frontends.paddle.values import Tensor
from upcreek.ir import Size, same_shape
from upcreek.ir.sizes import both, choose, minimum
from upcreek.ops import Resize
from upcreek.ops.regions import branch

_METHODS: dict[str, Literal["nearest", "linear", "cubic"]] = {
    "nearest": "nearest",
    "linear": "linear",
    "bilinear": "linear",
    "trilinear": "linear",
    "bicubic": "cubic",
}
_NAMES = [f"{method}_interp" for method in _METHODS]
_SIZES_TRIED = 1 << 16


@operator(
    *_NAMES,
    *(f"{name}_v2" for name in _NAMES),
    pir=[f"{name}(x, out_size, size_tensor, Scale)" for name in _NAMES],
    aliases={"out_size": "OutSize", "size_tensor": "SizeTensor", "scale": "Scale", "data_format": "data_layout"},
)
def interpolate(
    g: Lowering,
    x: Tensor,
    *,
    size_tensor: list[Size] | None = None,
    out_size: list[Size] | None = None,
    scale: list[float] | None = None,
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
    the first pixel alone.
    """
    x = channels_first(g, x, data_format, 3, 4, 5)
    sizes, axes = x.shape[2:], tuple(range(2, x.rank))
    factors = [] if size_tensor else _factors(scale or [], len(axes))
    extents: Sequence[Size] = (
        size_tensor or out_size or [_scaled(g, size, factor) for size, factor in zip(sizes, factors)]
    )
    extents = extents or [out_d, out_h, out_w][-len(axes) :]
    g.require(len(extents) == len(axes), "{} are not sizes for the spatial axes of {}", tuple(extents), x.shape)

    # Before Paddle 3, the first generation of these operators uses a factor for nothing but the size.
    only_sizes = g.written_before(3) and not g.spelling.endswith("_v2")
    ratios = [] if only_sizes else [float(np.float32(1 / factor)) for factor in factors]
    # Paddle copies an image that keeps its size, whatever the factor.
    barely_grows = bool(ratios) and all(1 <= factor < 2 for factor in factors)
    keeps = [a == b for a, b in zip(extents, sizes)]
    guarded = barely_grows and g.should_guard(*sizes, *extents)
    if same_shape(extents, sizes) or (guarded and all(map(g.decide, keeps))):
        return in_format(g, x, data_format)
    original = x

    method = _METHODS[interp_method or g.spelling.partition("_")[0]]
    centred = not align_corners and (method == "cubic" or (method == "linear" and align_mode == 0))
    if centred and (x.rank == 4 or g.written_before(3, 3)):
        for axis, extent in zip(axes, extents):
            x = _collapse(g, x, axis, extent, cubic=method == "cubic")
    alignment: Literal["corners", "centres", "origin"]
    alignment = "corners" if align_corners else "centres" if centred else "origin"
    resize = Resize(axes, tuple(extents), method, alignment, tuple(ratios) or (None,) * len(axes))
    x = g.emit(resize, x)
    if barely_grows and not guarded:
        is_copy = g.sizes(choose(reduce(both, keeps), 1, 0), bool)
        x = branch(g, is_copy, lambda: {0: g.reshape(original, x.shape)}, lambda: {0: x})[0]
    return in_format(g, x, data_format)


def _factors(scale: list[float], count: int) -> list[float]:
    """A factor for each axis, or none: files write 0 or -1 for a scale that they do not use."""
    if not any(factor > 0 for factor in scale):
        return []
    factors = scale * count if len(scale) == 1 else scale[:count]
    if len(factors) < count or not all(0 < factor < 2**31 for factor in factors):
        raise ModelError(f"scale must be 1 or {count} positive numbers, not {scale}")
    return factors


def _scaled(g: Lowering, size: Size, factor: float) -> Size:
    """`size * factor`, multiplied in floating point as Paddle does and rounded down."""
    precision = "float32" if g.written_before(3, 3) else "float64"
    if not isinstance(size, int):
        fraction, limit = _as_fraction(factor, precision)
        if g.for_any_size and limit is not None:
            return g.sizes_of(g.tensor(size, precision) * factor, low=0)[0]
        if limit is None or g.decide(size < limit, likely=True):
            return size * fraction.numerator // fraction.denominator
    return int(np.array([g.pin(size), factor], precision).prod())


@cache
def _as_fraction(factor: float, precision: str) -> tuple[Fraction, int | None]:
    """A simple fraction that scales sizes as the factor does, and the size from which on it may not."""
    fraction = Fraction(factor).limit_denominator(1000)
    if fraction == factor:
        return fraction, None
    sizes = np.arange(_SIZES_TRIED)
    products = sizes.astype(precision) * np.array(factor, precision)
    differing = np.flatnonzero(products.astype(np.int64) != sizes * fraction.numerator // fraction.denominator)
    return fraction, int(differing.min(initial=_SIZES_TRIED))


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
