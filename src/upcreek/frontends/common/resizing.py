"""What both formats' resizes need: scaled sizes, the copy of an image that keeps its size, and filters."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, reduce

import numpy as np

from upcreek.frontends.common.values import Tensor
from upcreek.ir import Size, Value, same_shape
from upcreek.ir.sizes import both, choose
from upcreek.ops import Builder
from upcreek.ops.movement import with_size
from upcreek.ops.regions import branch

_SIZES_TRIED = 1 << 16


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
    """`resize()`, or `x` if it keeps its size: Paddle and ONNX Runtime then copy it, whatever the factors."""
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


def cubic_filter(g: Builder, distances: Tensor, a: float) -> Tensor:
    """Keys's filter with the coefficient `a`, at distances from 0 to 2. It is 0 at both 1 and 2."""
    near = ((a + 2) * distances - (a + 3)) * distances * distances + 1
    return g.where(distances <= 1, near, (((distances - 5) * distances + 8) * distances - 4) * a)


def blend(g: Builder, x: Tensor, axis: int, indices: Tensor, weights: Tensor) -> Tensor:
    """Weighted sums along an axis. `indices` and `weights` are [outputs, taps]."""
    weights = g.reshape(weights, with_size((1,) * x.rank, axis, *weights.shape))
    return g.reduce("sum", g.gather(x, indices, axis) * weights, [axis + 1])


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
