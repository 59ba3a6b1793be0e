"""Pooling and resizing. Each is separable, so its meaning is given one axis at a time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from upcreek.ir import Array, Op, Permutation, Require, Shape, Size, Type, Value
from upcreek.ops.movement import numbers
from upcreek.ops.reduction import require_floats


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

    def permuted(self, permutation: Permutation) -> Op:
        return replace(self, axes=tuple(permutation.index(axis) for axis in self.axes))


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
            return at(np.floor(places + 0.5 if self.alignment == "corners" else places))
        below = np.floor(places)
        fraction = (places - below).astype(lines.dtype)
        if self.method == "linear":
            return at(below) * (1 - fraction) + at(below + 1) * fraction
        return np.sum([at(below + step) * _cubic_weight(np.abs(fraction - step)) for step in (-1, 0, 1, 2)], 0)


def _cubic_weight(distance: Array) -> Array:
    near = (1.25 * distance - 2.25) * distance * distance + 1
    far = ((-0.75 * distance + 3.75) * distance - 6) * distance + 3
    return np.where(distance <= 1, near, far)
