"""Scaled sizes, and the resizes that the core `Resize` lacks: by a ratio that a run gives, antialiased, of integers.

A ratio is a scalar tensor: how many input pixels an output pixel spans.
"""

from __future__ import annotations

import itertools
from bisect import bisect_left
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, reduce

import numpy as np

from upcreek.frontends.common.values import Tensor
from upcreek.ir import Array, Size, Value, same_shape
from upcreek.ir.sizes import both, choose, minimum
from upcreek.ops import Builder, Resize
from upcreek.ops.movement import with_size
from upcreek.ops.regions import branch

_MOST_FRACTION_BITS = 22


def scaled_size(g: Builder, size: Size, factor: float | Tensor, precision: str) -> Size:
    """`size * factor`, multiplied in the floating-point type `precision` and rounded down."""
    if isinstance(factor, Value):
        return g.sizes_of(_whole_product(g, g.tensor(size, precision), g.cast(factor, precision)), low=0)[0]
    if isinstance(size, int):
        return int(np.array([size, factor], precision).prod())
    fraction, changes, limit = _as_fraction(factor, precision)
    if limit is None:
        return size * fraction.numerator // fraction.denominator
    if g.should_guard(size) and g.decide(size < limit, likely=True):
        passed = bisect_left(changes, True, key=lambda change: g.decide(size < change, likely=True))
        return (size * fraction.numerator - passed % 2) // fraction.denominator
    # Integers serve as far as they are known to, since some runtimes of exported models narrow float64.
    sizes = g.sizes(size)
    falls_short = g.reduce("sum", g.cast(g.constant([*changes, limit], np.int64) <= sizes, np.int64)) % 2
    by_fraction = (sizes * fraction.numerator - falls_short) // fraction.denominator
    by_factor = g.cast(g.cast(sizes, precision) * factor, np.int64)
    return g.sizes_of(g.where(sizes < limit, by_fraction, by_factor), low=0)[0]


def unless_unchanged(
    g: Builder,
    x: Tensor,
    axes: Sequence[int],
    extents: Sequence[Size],
    factors: Sequence[float | Tensor],
    resize: Callable[[], Tensor],
) -> Tensor:
    """Paddle and ONNX Runtime copy an image that keeps its size, whatever the factors that it is resized by."""
    sizes = [x.shape[axis] for axis in axes]
    barely_grows = bool(factors) and all(isinstance(factor, Value) or 1 <= factor < 2 for factor in factors)
    keeps = [a == b for a, b in zip(extents, sizes)]
    guarded = barely_grows and g.should_guard(*sizes, *extents)
    if same_shape(extents, sizes) or (guarded and all(map(g.decide, keeps))):
        return x
    resized = resize()
    if guarded or not barely_grows:
        return resized
    is_copy = g.sizes(choose(reduce(both, keeps), 1, 0), bool)
    return branch(g, is_copy, lambda: {0: g.reshape(x, resized.shape)}, lambda: {0: resized})[0]


def by_ratios(g: Builder, x: Tensor, op: Resize, ratios: Sequence[Tensor]) -> Tensor:
    """What `op` gives with these ratios in place of its own."""
    for position, (axis, ratio) in enumerate(zip(op.axes, ratios)):
        indices, weights = op.taps(g, x, position, ratio=ratio)
        indices = g.clip(indices, 0, x.shape[axis] - 1)
        x = g.gather(x, g.flatten(indices), axis) if op.method == "nearest" else blend(g, x, axis, indices, weights)
    return x


def antialiased(g: Builder, x: Tensor, axis: int, extent: Size, ratio: Tensor, *, cubic: bool) -> Tensor:
    """Resize one axis as Pillow does: when shrinking, the filter widens to cover every pixel."""
    size, ratio = x.shape[axis], g.cast(ratio, np.float32 if x.dtype == np.float32 else np.float64)
    stretch = g.maximum(ratio, 1)
    reach = stretch * (2 if cubic else 1)
    (most_taps,) = g.sizes_of(g.apply("floor", reach * 2) + 2, low=1)
    centres = (g.cast(g.iota(extent, rank=2), ratio.dtype) + 0.5) * ratio
    indices = g.cast(g.maximum(g.apply("floor", centres - reach + 0.5), 0), np.int64) + g.iota(minimum(most_taps, size))
    distances = g.apply("abs", (g.cast(indices, ratio.dtype) - centres + 0.5) / stretch)
    weights = g.where(indices < size, _cubic(g, distances) if cubic else g.maximum(1 - distances, 0), 0)
    totals = g.reduce("sum", weights, [1], keep=True)
    weights, indices = weights / g.where(g.equal(totals, 0), 1, totals), g.minimum(indices, size - 1)
    if x.dtype.kind == "f":
        return blend(g, x, axis, indices, g.cast(weights, x.dtype))
    sums = blend(g, g.cast(x, weights.dtype), axis, indices, _as_int16(g, weights))
    return g.cast(g.clip(g.apply("floor", sums + 0.5), 0, 255), x.dtype)


def _cubic(g: Builder, distances: Tensor) -> Tensor:
    """Keys's filter with the coefficient -0.5, where the plain bicubic resize has -0.75."""
    near = (1.5 * distances - 2.5) * distances * distances + 1
    far = ((-0.5 * distances + 2.5) * distances - 4) * distances + 2
    return g.where(distances < 1, near, g.where(distances < 2, far, 0))


def _as_int16(g: Builder, weights: Tensor) -> Tensor:
    """Each row rounded to the finest fixed point in which int16 holds it. Sums of these are exact in float64."""
    magnitudes, scales = g.apply("abs", weights), g.constant(2.0 ** np.arange(_MOST_FRACTION_BITS + 1))
    fits = g.reduce("max", magnitudes, [1], keep=True) * scales + 0.5 < 2**15
    scale = g.reduce("max", g.where(fits, scales, 1), [1], keep=True)
    return g.apply("floor", magnitudes * scale + 0.5) / g.where(weights < 0, -scale, scale)


def blend(g: Builder, x: Tensor, axis: int, indices: Tensor, weights: Tensor) -> Tensor:
    """Weighted sums along an axis. `indices` and `weights` are [outputs, taps]."""
    weights = g.reshape(weights, with_size((1,) * x.rank, axis, *weights.shape))
    return g.reduce("sum", g.gather(x, indices, axis) * weights, [axis + 1])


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


_SIZES_TRIED = 1 << 16


def _whole_product(g: Builder, size: Tensor, factor: Tensor) -> Tensor:
    """`floor(size * factor)`. In float64 that is exact, and stays so for images in a runtime that narrows it."""
    whole = g.apply("floor", size * factor)
    if factor.dtype == np.float32:
        return whole
    high = g.apply("floor", factor * 4096) / 4096
    return g.where(size * (factor - high) < whole - size * high, whole - 1, whole)


@cache
def _as_fraction(factor: float, precision: str) -> tuple[Fraction, list[int], int | None]:
    """A simple fraction that scales sizes as the factor does, where it changes, and the size from which it may not.

    A product that should be whole may fall just short, as 90 * 0.7 does. That holds for long stretches of sizes, so
    a plan serves a stretch. The list has the sizes at which such a stretch starts or ends.
    """
    fraction = Fraction(factor).limit_denominator(1000)
    if fraction == factor:
        return fraction, [], None
    sizes = np.arange(_SIZES_TRIED)
    products = sizes.astype(precision) * np.array(factor, precision)
    errors = products.astype(np.int64) - sizes * fraction.numerator // fraction.denominator
    falls_short = (errors == -1) & (sizes % fraction.denominator == 0)
    limit = int(np.flatnonzero((errors != 0) & ~falls_short).min(initial=_SIZES_TRIED))
    changes = np.flatnonzero(np.diff(falls_short[: limit : fraction.denominator])) + 1
    return fraction, (changes * fraction.denominator).tolist(), limit
