"""Paddle's resizes that the core `Resize` lacks: by a ratio that a run gives, antialiased, and of integers.

A ratio is a scalar tensor: how many input pixels an output pixel spans.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from upcreek.frontends.common.resizing import blend, cubic_filter
from upcreek.frontends.common.values import Tensor
from upcreek.ir import Array, Size
from upcreek.ir.sizes import minimum
from upcreek.ops import Builder, Resize

_MOST_FRACTION_BITS = 22


def by_ratios(g: Builder, x: Tensor, op: Resize, ratios: Sequence[Tensor]) -> Tensor:
    """What `op` gives with these ratios in place of its own."""
    for position, (axis, ratio) in enumerate(zip(op.axes, ratios)):
        indices, weights = op.taps(g, x, position, ratio=ratio)
        indices = g.clip(indices, 0, x.shape[axis] - 1)
        x = g.gather(x, g.flatten(indices), axis) if op.method == "nearest" else blend(g, x, axis, indices, weights)
    return x


def antialiased(g: Builder, x: Tensor, axis: int, extent: Size, ratio: Tensor, *, cubic: bool) -> Tensor:
    """Resize one axis as Pillow does: when shrinking, the filter widens to cover every pixel.

    Its cubic filter has the coefficient -0.5, where the plain bicubic resize has -0.75.
    """
    size, ratio = x.shape[axis], g.cast(ratio, np.float32 if x.dtype == np.float32 else np.float64)
    stretch = g.maximum(ratio, 1)
    reach = stretch * (2 if cubic else 1)
    (most_taps,) = g.sizes_of(g.apply("floor", reach * 2) + 2, low=1)
    centres = (g.cast(g.iota(extent, rank=2), ratio.dtype) + 0.5) * ratio
    indices = g.cast(g.maximum(g.apply("floor", centres - reach + 0.5), 0), np.int64) + g.iota(minimum(most_taps, size))
    distances = g.apply("abs", (g.cast(indices, ratio.dtype) - centres + 0.5) / stretch)
    weights = g.where(
        indices < size, cubic_filter(g, g.minimum(distances, 2), -0.5) if cubic else g.maximum(1 - distances, 0), 0
    )
    totals = g.reduce("sum", weights, [1], keep=True)
    weights, indices = weights / g.where(g.equal(totals, 0), 1, totals), g.minimum(indices, size - 1)
    if x.dtype.kind == "f":
        return blend(g, x, axis, indices, g.cast(weights, x.dtype))
    sums = blend(g, g.cast(x, weights.dtype), axis, indices, _as_int16(g, weights))
    return g.cast(g.clip(g.apply("floor", sums + 0.5), 0, 255), x.dtype)


def _as_int16(g: Builder, weights: Tensor) -> Tensor:
    """Each row rounded to the finest fixed point in which int16 holds it. Sums of these are exact in float64."""
    magnitudes, scales = g.apply("abs", weights), g.constant(2.0 ** np.arange(_MOST_FRACTION_BITS + 1))
    fits = g.reduce("max", magnitudes, [1], keep=True) * scales + 0.5 < 2**15
    scale = g.reduce("max", g.where(fits, scales, 1), [1], keep=True)
    return g.apply("floor", magnitudes * scale + 0.5) / g.where(weights < 0, -scale, scale)


def linear_of_integers(
    x: Array, ratios: Array, extents: Sequence[int], centred: bool, place_types: Sequence[str]
) -> Array:
    """Linear interpolation in float32, truncated.

    Four equal pixels may sum to just under their value, and so give one less. The result is only Paddle's if every
    rounding is, so this keeps its order of operations, which a device would be free to change.
    """
    axes = range(2, x.ndim)
    taps = [_two_taps(*axis, centred) for axis in zip(x.shape[2:], extents, ratios, place_types)]
    corners = list(itertools.product((0, 1), repeat=len(axes)))
    total = np.zeros((*x.shape[:2], *extents), np.float32)
    for corner in [corner[::-1] for corner in corners] if len(axes) == 2 else corners:
        indices, weights = zip(*(pair[side] for pair, side in zip(taps, corner)))
        term = x[(..., *np.ix_(*indices))].astype(np.float32)
        for weight in np.ix_(*weights):
            term = term * weight
        total += term
    return total.astype(np.int64)


def _two_taps(size: int, extent: int, ratio: np.float32, place_type: str, centred: bool) -> list[tuple[Array, Array]]:
    steps = np.arange(extent, dtype=np.float32)
    exact = places = ratio * steps
    if centred:
        exact = np.maximum(float(ratio) * (steps.astype(np.float64) + 0.5) - 0.5, 0)
        places = np.maximum(ratio * (steps + 0.5) - 0.5, 0) if place_type == "float32" else exact.astype(np.float32)
    below = exact.astype(np.int64)
    fraction = np.zeros_like(places) if place_type == "integer" else places - below.astype(np.float32)
    return [(below.clip(0, size - 1), 1 - fraction), ((below + 1).clip(0, size - 1), fraction)]
