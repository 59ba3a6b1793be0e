"""Pooling and resizing. Each is separable, so its meaning is given one axis at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import truediv
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from upcreek.ir import Array, Node, Op, Permutation, Require, Shape, Size, Type, Value
from upcreek.ir.sizes import ceil_divide
from upcreek.ops.indexing import ungather
from upcreek.ops.movement import numbers, with_size
from upcreek.ops.reduction import ArgReduce, require_floats

if TYPE_CHECKING:
    from upcreek.ops.builder import Builder


@dataclass(frozen=True)
class Resampling(Op):
    """The base of operators that give `axes` the new sizes `extents`."""

    axes: tuple[int, ...]
    extents: Shape

    def infer(self, require: Require, x: Value) -> Type:
        require(len(self.axes) == len(self.extents), "{} are not sizes for the axes {}", self.extents, self.axes)
        require(all(0 <= axis < x.rank for axis in self.axes), "the input {} has too few axes", x.shape)
        shape = list(x.shape)
        for axis, extent in zip(self.axes, self.extents):
            require(x.shape[axis] > 0, "the input {} is empty", x.shape)
            require(extent > 0, "the input {} would give an image of {}", x.shape, self.extents)
            shape[axis] = extent
        return Type(x.dtype, tuple(shape))

    def compute(self, x: Array) -> Array:
        for position, (axis, extent) in enumerate(zip(self.axes, numbers(self.extents))):
            x = np.moveaxis(self._resample(np.moveaxis(x, axis, -1), position, extent), -1, axis)
        return x

    def _resample(self, lines: Array, position: int, extent: int) -> Array:
        """Resample the last axis of `lines`, which is `axes[position]`."""
        raise NotImplementedError

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        (x,) = node.inputs
        stages = []
        # From the last axis to the first, so that a window's first maximum is the first in row-major order.
        for axis in sorted(self.axes, reverse=True):
            size = x.shape[axis]
            indices, weights = self.taps(g, x, self.axes.index(axis))
            indices = g.clip(indices, 0, size - 1)
            weights = g.reshape(weights, with_size((1,) * x.rank, axis, *indices.shape))
            if self.attributes.get("kind") == "max":
                x, weights = _first_maxima(g, g.gather(x, indices, axis), weights > 0, axis + 1)
            stages.append((axis, size, indices, weights))
        for axis, size, indices, weights in reversed(stages):
            dy = ungather(g, g.unsqueeze(dy, axis + 1) * weights, indices, axis, size)
        return [dy]

    def taps(self, g: Builder, x: Value, position: int) -> tuple[Value, Value]:
        """The indices that each output reads along `axes[position]`, and their weights: both [extent, taps]."""
        raise NotImplementedError

    def permuted(self, permutation: Permutation) -> Op:
        return replace(self, axes=tuple(permutation.index(axis) for axis in self.axes))


def _first_maxima(g: Builder, windows: Value, inside: Value, axis: int) -> tuple[Value, Value]:
    """The maximum of each window along `axis`, and weights that are 1 only where it first occurs."""
    windows = g.where(inside, windows, -np.inf)
    taps = g.iota(windows.shape[axis], axis=axis, rank=windows.rank)
    first = g.equal(taps, g.emit(ArgReduce(axis, "max"), windows)) & inside
    return g.reduce("max", windows, [axis]), g.cast(first, windows.dtype)


def _pool(kind: str, lines: Array, starts: Array, ends: Array, divisors: Array) -> Array:
    starts, ends = starts.clip(0, None), ends.clip(None, lines.shape[-1])
    combine, neutral = (np.maximum, -np.inf) if kind == "max" else (np.add, 0)
    total = np.full((*lines.shape[:-1], len(starts)), neutral, lines.dtype)
    for step in range(int((ends - starts).max())):
        inside = starts + step < ends
        total = combine(total, np.where(inside, lines[..., np.where(inside, starts + step, 0)], neutral))
    return total if kind == "max" else total / divisors.astype(lines.dtype)


@dataclass(frozen=True)
class Pool(Resampling):
    """Output `i` combines the elements from `i * stride - before` on that lie inside the input, up to `window`.

    A mean divides by how much of the window lies inside the input or within `counted` (before, after) of it.
    The maximum of no elements is minus infinity.
    """

    kind: Literal["max", "mean"]
    window: tuple[int, ...]
    strides: tuple[int, ...]
    before: Shape
    counted: tuple[tuple[Size, Size], ...]

    def infer(self, require: Require, x: Value) -> Type:
        require_floats(require, x)
        counts = {len(items) for items in (self.axes, self.window, self.strides, self.before, self.counted)}
        require(len(counts) == 1 and min(self.window + self.strides) > 0, "it needs a positive window and stride")
        return super().infer(require, x)

    def _resample(self, lines: Array, position: int, extent: int) -> Array:
        before, counted_before, counted_after = numbers([self.before[position], *self.counted[position]])
        starts = np.arange(extent) * self.strides[position] - before
        ends = starts + self.window[position]
        divisors = ends.clip(None, lines.shape[-1] + counted_after) - starts.clip(-counted_before, None)
        return _pool(self.kind, lines, starts, ends, divisors.clip(0, None))

    def taps(self, g: Builder, x: Value, position: int) -> tuple[Value, Value]:
        size, (counted_before, counted_after) = x.shape[self.axes[position]], self.counted[position]
        starts = g.iota(self.extents[position], rank=2) * self.strides[position] - self.before[position]
        divisors = g.minimum(starts + self.window[position], size + counted_after) - g.maximum(starts, -counted_before)
        indices = starts + g.iota(self.window[position])
        return indices, g.where((indices >= 0) & (indices < size), 1 / g.cast(divisors, x.dtype), 0)


@dataclass(frozen=True)
class AdaptivePool(Resampling):
    """Output `i` of `n` combines the elements from `floor(i * size / n)` up to `ceil((i + 1) * size / n)`."""

    kind: Literal["max", "mean"]

    def infer(self, require: Require, x: Value) -> Type:
        require_floats(require, x)
        return super().infer(require, x)

    def _resample(self, lines: Array, position: int, extent: int) -> Array:
        edges = np.arange(extent + 1) * lines.shape[-1]
        starts, ends = edges[:-1] // extent, -(-edges[1:] // extent)
        return _pool(self.kind, lines, starts, ends, ends - starts)

    def taps(self, g: Builder, x: Value, position: int) -> tuple[Value, Value]:
        size, extent = x.shape[self.axes[position]], self.extents[position]
        edges = g.iota(extent, rank=2) * size
        starts, ends = edges // extent, (edges + (size + extent - 1)) // extent
        indices = starts + g.iota(ceil_divide(size, extent) + 1)
        return indices, g.where(indices < ends, 1 / g.cast(ends - starts, x.dtype), 0)


UNDER_HALF = 0.5 - 2**-25
"""Added in float32, it lifts halves to the next whole number. 0.5 would lift the float just below a half too."""


@dataclass(frozen=True)
class Resize(Resampling):
    """Interpolates. Output `i` samples the input at a place worked out in float32, by `alignment`:

    - "origin": `ratio * i`, where `ratio` is the given one, or else size / extent;
    - "centres": `ratio * (i + 0.5) - 0.5`;
    - "corners": `i * (size - 1) / (extent - 1)`, or 0 for an extent of 1.

    "nearest" rounds the place down, or with "corners" to the nearest (halves up). "cubic" has the coefficient
    -0.75. Neighbours past an end repeat that end.
    """

    method: Literal["nearest", "linear", "cubic"]
    alignment: Literal["origin", "centres", "corners"]
    ratios: tuple[float | None, ...]

    def infer(self, require: Require, x: Value) -> Type:
        if self.method != "nearest":
            require_floats(require, x)
        require(len(self.ratios) == len(self.axes), "{} are not ratios for the axes {}", self.ratios, self.axes)
        return super().infer(require, x)

    def places(self, position: int, size: int, extent: int) -> Array:
        steps, given = np.arange(extent, dtype=np.float32), self.ratios[position]
        if self.alignment == "corners":
            return steps * (np.float32(size - 1) / np.float32(max(extent - 1, 1)))
        ratio = np.float32(size) / np.float32(extent) if given is None else np.float32(given)
        return ratio * (steps + 0.5) - 0.5 if self.alignment == "centres" else ratio * steps

    def _resample(self, lines: Array, position: int, extent: int) -> Array:
        size = lines.shape[-1]
        places = self.places(position, size, extent)

        def at(indices: Array) -> Array:
            return lines[..., indices.astype(np.int64).clip(0, size - 1)]

        if self.method == "nearest":
            return at(np.floor(places + UNDER_HALF if self.alignment == "corners" else places))
        below = np.floor(places)
        fraction = (places - below).astype(lines.dtype)
        if self.method == "linear":
            return at(below) * (1 - fraction) + at(below + 1) * fraction
        return np.sum([at(below + step) * _cubic_weight(np.abs(fraction - step)) for step in (-1, 0, 1, 2)], 0)

    def taps(
        self, g: Builder, x: Value, position: int, divide: Callable[..., Value] = truediv, ratio: Value | None = None
    ) -> tuple[Value, Value]:
        """`ratio` takes the place of the operator's own."""
        size, extent = (g.tensor(n, np.float32) for n in (x.shape[self.axes[position]], self.extents[position]))
        steps, given = g.cast(g.iota(self.extents[position], rank=2), np.float32), self.ratios[position]
        if self.alignment == "corners":
            places = steps * divide(size - 1, g.maximum(extent - 1, 1))
        else:
            step = ratio if ratio is not None else divide(size, extent) if given is None else given
            places = step * (steps + 0.5) - 0.5 if self.alignment == "centres" else step * steps
        if self.method == "nearest":
            nearest = g.apply("floor", places + UNDER_HALF if self.alignment == "corners" else places)
            return g.cast(nearest, np.int64), g.full(nearest.shape, 1, x.dtype)
        below = g.apply("floor", places)
        neighbours = g.constant([0, 1] if self.method == "linear" else [-1, 0, 1, 2], np.int64)
        distances = g.apply("abs", g.cast(places - below, x.dtype) - g.cast(neighbours, x.dtype))
        weights = 1 - distances if self.method == "linear" else _cubic_weight(distances, g.where)
        return g.cast(below, np.int64) + neighbours, weights


def _cubic_weight(distance: Any, where: Callable[..., Any] = np.where) -> Any:
    near = (1.25 * distance - 2.25) * distance * distance + 1
    far = ((-0.75 * distance + 3.75) * distance - 6) * distance + 3
    return where(distance <= 1, near, far)
