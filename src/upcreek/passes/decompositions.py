"""Core operators written in simpler ones, for back ends that hand a graph to another runtime.

A definition takes `(g, op, node)` and gives the node's new output, or None where it does not apply.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from upcreek.ir import Node, Shape, Size, Value, same
from upcreek.ir.sizes import choose, maximum, terms_of
from upcreek.ops import (
    AdaptivePool,
    Builder,
    Conv,
    ConvTranspose,
    Cumsum,
    Iota,
    Normalize,
    Pool,
    Resize,
    Scatter,
    SearchSorted,
    Slice,
    UpdateSlice,
)
from upcreek.ops.image import Resampling
from upcreek.ops.indexing import INT64
from upcreek.ops.linear import Convolution
from upcreek.ops.movement import with_size
from upcreek.passes.rewrite import Rewriter

# Scalar functions


def _near_zero(g: Builder, x: Value, coefficients: Sequence[float], elsewhere: Value) -> Value:
    """A power series from `x` on, where its next term is lost in rounding and a sum with 1 would lose digits."""
    series = x * coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        series = x * (series + coefficient)
    return g.where(g.apply("abs", x) < float(np.finfo(x.dtype).eps) ** (1 / len(coefficients)), series, elsewhere)


def _atan2(g: Builder, y: Value, x: Value) -> Value:
    def is_negative(value: Value) -> Value:
        return (value < 0) | (1 / value < 0)  # minus zero too

    height, width = g.apply("abs", y), g.apply("abs", x)
    # Two zeros and two infinities have no quotient.
    angle = g.apply("atan", g.where(g.equal(height, width), g.cast(height > 0, x.dtype), height / width))
    angle = g.where(is_negative(x), math.pi - angle, angle)
    return g.where(is_negative(y), -angle, angle)


FORMULAS: dict[str, Callable[..., Value]] = {
    "atan2": _atan2,
    "expm1": lambda g, x: _near_zero(g, x, [1 / math.factorial(n) for n in range(1, 7)], g.apply("exp", x) - 1),
    "log1p": lambda g, x: _near_zero(g, x, [-((-1) ** n) / n for n in range(1, 7)], g.apply("log", x + 1)),
}


# Movement and order


def cut_axes(op: Slice | UpdateSlice, whole: Shape, part: Shape) -> list[int]:
    axes = enumerate(zip(op.starts, op.steps, whole, part))
    return [
        axis for axis, (start, step, size, count) in axes if not (same(start, 0) and step == 1 and same(size, count))
    ]


def update_slice(g: Rewriter, op: UpdateSlice, node: Node) -> Value:
    """One axis at a time: update the band that the first cut axis selects, then put the band back."""
    x, update = node.inputs
    if not (axes := cut_axes(op, x.shape, update.shape)):
        return update
    axis = axes[0]
    start, step, count = op.starts[axis], op.steps[axis], update.shape[axis]
    others = UpdateSlice(with_size(op.starts, axis, 0), (*op.steps[:axis], 1, *op.steps[axis + 1 :]))
    band = g.emit(others, g.part(x, axis, start, count, step), update)
    if step != 1:
        rows = g.emit(Scatter(), g.move_axis(x, axis, 0), g.iota(count) * step + start, g.move_axis(band, axis, 0))
        return g.move_axis(rows, 0, axis)
    start = choose(count > 0, start, 0)
    parts = [g.part(x, axis, 0, start), band, g.part(x, axis, start + count, x.shape[axis] - start - count)]
    return g.concat([part for part in parts if part is band or not same(part.shape[axis], 0)], axis)


def normalize(g: Rewriter, op: Normalize, node: Node) -> Value:
    (x,) = node.inputs
    centred = x - g.reduce("mean", x, op.axes, keep=True)
    return centred / g.apply("sqrt", g.reduce("mean", centred * centred, op.axes, keep=True) + op.epsilon)


def search_positions(g: Rewriter, op: SearchSorted, node: Node, dtype: DTypeLike = INT64) -> Value | None:
    """The sequence of each row, in linear time: mark where each edge starts to count, and add up the marks."""
    edges, values = node.inputs
    if not (values.producer and isinstance(values.producer.op, Iota)):
        return None
    marked = g.clip(edges if op.right else edges + 1, 0, values.size)
    marks = g.emit(Scatter("add"), g.full([values.size + 1], 0, dtype), marked, g.full(edges.shape, 1, dtype))
    return g.cast(g.part(g.emit(Cumsum(0), marks), 0, 0, values.size), INT64)


def search_sorted(g: Rewriter, op: SearchSorted, node: Node) -> Value:
    edges, values = node.inputs
    column = g.unsqueeze(values, -1)
    passed = ~(column < edges if op.right else column <= edges)  # NaN passes every edge
    return g.reduce("sum", g.cast(passed, INT64), [-1])


# Convolutions


def _unpadded(g: Rewriter, op: Convolution, x: Value, filter_: Value) -> Value:
    return g.emit(replace(op, pads=((0, 0),) * len(op.pads)), x, filter_)


def _pad_image(g: Rewriter, x: Value, pads: Sequence[tuple[Size, Size]]) -> Value:
    return g.pad(x, [(0, 0), (0, 0), *pads])


def pad_first(g: Rewriter, op: Conv, node: Node) -> Value:
    """Padding that depends on the input's size cannot be an attribute."""
    x, filter_ = node.inputs
    return _unpadded(g, op, _pad_image(g, x, op.pads), filter_)


def cut_afterwards(g: Rewriter, op: ConvTranspose, node: Node) -> Value:
    added = [(maximum(-before, 0), maximum(-after, 0)) for before, after in op.pads]
    full = _pad_image(g, _unpadded(g, op, *node.inputs), added)
    for axis, (before, _) in enumerate(op.pads, 2):
        full = g.part(full, axis, maximum(before, 0), node.output.shape[axis])
    return full


# Pooling and resizing


def _padding_after(size: Size, extent: Size, window: int, stride: int, before: Size) -> int | None:
    """What gives `extent` windows for every size. Runtimes want all padding shorter than the window."""
    if not (isinstance(before, int) and 0 <= before < window):
        return None

    def fits(after: int) -> bool:
        room = before + size + after - window
        always_one = before + after >= window - 1  # no image is empty
        return same(room // stride + 1, extent) or (always_one and same(maximum(room, 0) // stride + 1, extent))

    return min(filter(fits, range(window)), key=lambda after: abs(after - before), default=None)


def counted_shares(g: Rewriter, op: Pool, x: Value) -> Value:
    """How much of each window a mean counts, where a runtime has divided by all of it."""
    shares = []
    axes = zip(op.axes, op.extents, op.window, op.strides, op.before, op.counted)
    for axis, extent, width, step, front, (before, after) in axes:
        starts = g.iota(extent, axis=axis, rank=x.rank) * step - front
        counts = g.minimum(starts + width, x.shape[axis] + after) - g.maximum(starts, -before)
        shares.append(g.cast(g.maximum(counts, 0), x.dtype) / width)
    return reduce(Value.__mul__, shares)


def even_windows(g: Rewriter, op: AdaptivePool, node: Node) -> Value | None:
    (x,) = node.inputs
    window = tuple(factor(extent, x.shape[axis]) for axis, extent in zip(op.axes, op.extents))
    if not all(window):
        return None
    return g.emit(Pool(op.axes, op.extents, op.kind, window, window, (0,) * len(window), ((0, 0),) * len(window)), x)


def factor(small: Size, large: Size) -> int:
    """How many times `large` holds `small`, if that is the same whole number in every run; or else 0."""
    times = terms_of(large)[0][1] // terms_of(small)[0][1]
    return times if times > 0 and same(small * times, large) else 0


def nearest(g: Rewriter, op: Resize, node: Node, widest: DTypeLike = np.float64) -> Value | None:
    """`widest` is the most precise float that the runtime has."""
    if op.method != "nearest":
        return None
    (x,) = node.inputs
    for position, axis in enumerate(op.axes):
        indices, _ = op.taps(g, x, position, partial(_exact_quotient, g, widest))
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


class FixedPadding(NamedTuple):
    after: tuple[int, ...]
    counts: bool
    """Whether a mean divides by the padding too."""


def fixed_padding(op: Pool, x: Value) -> FixedPadding | None:
    """What makes a pooling layer with plain numbers for its padding give this result, for every size."""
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


def is_common_resize(op: Resize, x: Value) -> bool:
    """Whether any runtime's resize, given the sizes, agrees with this one.

    Runtimes round the places differently. That hardly moves a linear blend, but changes which pixel is nearest.
    """
    factors = [factor(x.shape[axis], extent) for axis, extent in zip(op.axes, op.extents)]
    by_sizes = all(ratio is None or np.isclose(ratio * n, 1, 0, 1e-7) for ratio, n in zip(op.ratios, factors))
    if op.method == "nearest":
        return by_sizes and op.alignment == "origin" and all(n.bit_count() == 1 for n in factors)
    return op.method == "linear" and (by_sizes or op.alignment == "corners")
