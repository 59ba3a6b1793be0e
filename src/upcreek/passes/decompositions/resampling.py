"""Pooling and resizing, and the tests of whether a runtime's own operators give the same result."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce
from operator import truediv
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from upcreek.ir import Node, Size, Type, Value, same
from upcreek.ir.sizes import maximum, terms_of
from upcreek.ops import (
    AdaptivePool,
    Pool,
    Resize,
)
from upcreek.ops.image import Resampling
from upcreek.ops.movement import with_size
from upcreek.passes.rewrite import Rewriter

# Pooling


class FixedPadding(NamedTuple):
    after: tuple[int, ...]
    counts: bool
    """Whether a mean divides by the padding too."""


def fixed_padding(op: Pool, x: Value) -> FixedPadding | None:
    """The constant padding with which a runtime's pooling gives this result for every size, if there is any."""
    sizes = [x.shape[axis] for axis in op.axes]
    found = map(_padding_after, sizes, op.extents, op.window, op.strides, op.before)
    if len(after := tuple(amount for amount in found if amount is not None)) < len(sizes):
        return None
    counted = [amount for side in zip(*op.counted) for amount in side]
    if op.kind == "max" or all(same(amount, 0) for amount in counted):
        return FixedPadding(after, counts=False)
    if all((amount >= padding) is True for amount, padding in zip(counted, op.before + after)):
        return FixedPadding(after, counts=True)
    return None


def _padding_after(size: Size, extent: Size, window: int, stride: int, before: Size) -> int | None:
    """The padding that gives `extent` windows for every size. Runtimes want all padding shorter than the window."""
    if not (isinstance(before, int) and 0 <= before < window):
        return None

    def fits(after: int) -> bool:
        room = before + size + after - window
        always_one = before + after >= window - 1  # no image is empty
        return same(room // stride + 1, extent) or (always_one and same(maximum(room, 0) // stride + 1, extent))

    return min(filter(fits, range(window)), key=lambda after: abs(after - before), default=None)


def pad_then_pool(
    g: Rewriter, op: Pool, x: Value, pool: Callable[[Type, Value], Value], fixed: FixedPadding | None = None
) -> Value | None:
    """Pooling with a runtime's operator that has no padding, which `pool(result_type, image)` adds."""
    if not all((before >= 0) is True for before in op.before):
        return None
    pads: list[tuple[Size, Size]] = [(0, 0)] * x.rank
    for position, axis in enumerate(op.axes):
        before = op.before[position]
        covered = (op.extents[position] - 1) * op.strides[position] + op.window[position]
        pads[axis] = before, fixed.after[position] if fixed else maximum(covered - before - x.shape[axis], 0)
    padded = g.pad(x, pads, -math.inf if op.kind == "max" else 0)
    shape = list(padded.shape)
    for axis, window, stride in zip(op.axes, op.window, op.strides):
        shape[axis] = (shape[axis] - window) // stride + 1
    pooled = pool(Type(x.dtype, tuple(shape)), padded)
    for axis, extent in zip(op.axes, op.extents):
        pooled = g.part(pooled, axis, 0, extent)
    if op.kind == "max" or (fixed and (fixed.counts or padded is x)):
        return pooled
    return pooled / _counted_shares(g, op, x)


def _counted_shares(g: Rewriter, op: Pool, x: Value) -> Value:
    """The fraction of each window that a mean counts, to correct a mean that was taken over the whole window."""
    shares = []
    axes = zip(op.axes, op.extents, op.window, op.strides, op.before, op.counted)
    for axis, extent, width, step, front, (before, after) in axes:
        starts = g.iota(extent, axis=axis, rank=x.rank) * step - front
        counts = g.minimum(starts + width, x.shape[axis] + after) - g.maximum(starts, -before)
        shares.append(g.cast(g.maximum(counts, 0), x.dtype) / width)
    return reduce(Value.__mul__, shares)


def even_windows(g: Rewriter, op: AdaptivePool, node: Node) -> Value | None:
    """Adaptive pooling as plain pooling, where the output's size divides the input's."""
    (x,) = node.inputs
    window = tuple(factor(extent, x.shape[axis]) for axis, extent in zip(op.axes, op.extents))
    if not all(window):
        return None
    return g.emit(Pool(op.axes, op.extents, op.kind, window, window, (0,) * len(window), ((0, 0),) * len(window)), x)


# Resizing


def factor(small: Size, large: Size) -> int:
    """How many times `large` holds `small`, if that is the same whole number in every run; or else 0."""
    times = terms_of(large)[0][1] // terms_of(small)[0][1]
    return times if times > 0 and same(small * times, large) else 0


def is_common_resize(op: Resize, x: Value) -> bool:
    """Whether any runtime's resize, given the sizes, agrees with this one.

    Runtimes round source coordinates differently. That hardly moves a linear blend, but changes which pixel is nearest.
    """
    factors = [factor(x.shape[axis], extent) for axis, extent in zip(op.axes, op.extents)]
    by_sizes = all(ratio is None or np.isclose(ratio * n, 1, 0, 1e-7) for ratio, n in zip(op.ratios, factors))
    if op.method == "nearest":
        return by_sizes and op.alignment == "origin" and all(n.bit_count() == 1 for n in factors)
    return op.method == "linear" and (by_sizes or op.alignment == "corners")


def nearest(g: Rewriter, op: Resize, node: Node, widest: DTypeLike | None = np.float64) -> Value | None:
    """A gather along each axis. `widest` is the runtime's most precise float, or None if its division is exact."""
    if op.method != "nearest":
        return None
    (x,) = node.inputs
    divide = truediv if widest is None else partial(_exact_quotient, g, widest)
    for position, axis in enumerate(op.axes):
        indices, _ = op.taps(g, x, position, divide)
        x = g.gather(x, g.clip(g.flatten(indices), 0, x.shape[axis] - 1), axis)
    return x


def _exact_quotient(g: Rewriter, widest: DTypeLike, a: Value, b: Value) -> Value:
    """A runtime may divide by multiplying with a reciprocal, so 61 / 122 falls short of a half and moves a pixel.

    Dividing only what the leading digits leave over makes that error too small to show in float32.
    """
    a, b = g.cast(a, widest), g.cast(b, widest)
    leading = g.apply("floor", a / b * 1024) / 1024
    return g.cast(leading + (a - leading * b) / b, np.float32)


def gather_taps(g: Rewriter, op: Resampling, node: Node) -> Value:
    """Any pooling or resizing, one axis at a time: gather each output's inputs, and reduce them."""
    (x,) = node.inputs
    for position, axis in enumerate(op.axes):
        indices, weights = op.taps(g, x, position)
        windows = g.gather(x, g.clip(indices, 0, x.shape[axis] - 1), axis)
        weights = g.reshape(weights, with_size((1,) * x.rank, axis, *indices.shape))
        if op.attributes.get("kind") == "max":
            x = g.reduce("max", g.where(weights > 0, windows, -math.inf), [axis + 1])
        else:
            x = g.reduce("sum", g.where(g.equal(weights, 0), 0, windows * weights), [axis + 1])
    return x
