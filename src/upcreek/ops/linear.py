"""Matrix products and convolutions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from upcreek.ir import Array, Node, Op, Require, Shape, Size, Type, Value, prod, same
from upcreek.ir.sizes import both, maximum
from upcreek.ops.elementwise import broadcast_shape
from upcreek.ops.movement import numbers, sum_to
from upcreek.ops.reduction import require_floats

if TYPE_CHECKING:
    from upcreek.ops.builder import Builder


@dataclass(frozen=True)
class MatMul(Op):
    """[..., M, K] times [..., K, N]. `b` is a matrix or has `a`'s rank; batch sizes of 1 repeat."""

    def infer(self, require: Require, a: Value, b: Value) -> Type:
        require(a.dtype == b.dtype and a.dtype.kind in "iufc", "cannot multiply {} by {}", a.dtype, b.dtype)
        require(a.rank >= 2 and b.rank in (2, a.rank), "cannot multiply {} by {}", a.shape, b.shape)
        require(a.shape[-1] == b.shape[-2], "cannot multiply {} by {}", a.shape, b.shape)
        batch = a.shape[:-2] if b.rank == 2 else broadcast_shape(require, [a.shape[:-2], b.shape[:-2]])
        return Type(a.dtype, (*batch, a.shape[-2], b.shape[-1]))

    def compute(self, a: Array, b: Array) -> Array:
        return a @ b

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value]:
        a, b = node.inputs
        da = sum_to(g, g.emit(self, dy, g.move_axis(b, -1, -2)), a.shape)
        if b.rank == 2:
            a, dy = (g.reshape(value, (prod(dy.shape[:-1]), value.shape[-1])) for value in (a, dy))
        return [da, sum_to(g, g.emit(self, g.move_axis(a, -1, -2), dy), b.shape)]


@dataclass(frozen=True)
class Convolution(Op):
    """What `Conv` and `ConvTranspose` share. They take any number of spatial axes, and add no bias."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    groups: int
    pads: tuple[tuple[Size, Size], ...]
    channels_last: bool = False
    """Set only by the layout pass: the input and output are [batch, ..., channels]. The filter does not change."""

    def _image(self, require: Require, x: Value, filter: Value, channels: Size) -> tuple[Size, Shape]:
        """Check the operands, and give the input's batch and spatial sizes."""
        require_floats(require, x, filter)
        rank = len(self.strides) + 2
        require(x.rank == rank, "the input must have {} axes, but its shape is {}", rank, x.shape)
        require(filter.rank == rank, "the filter must have {} axes, but its shape is {}", rank, filter.shape)
        require(len(self.dilations) == len(self.pads) == rank - 2, "it needs a stride, dilation and padding per axis")
        require(min(*self.strides, *self.dilations, self.groups) > 0, "strides, dilations and groups must be positive")
        require(filter.shape[0] % self.groups == 0, "the filter {} has no {} groups", filter.shape, self.groups)
        found = x.shape[-1 if self.channels_last else 1]
        require(found == channels, "it takes {} channels, but its input {} has {}", channels, x.shape, found)
        return x.shape[0], x.shape[1:-1] if self.channels_last else x.shape[2:]

    def _type(self, x: Value, channels: Size, extents: Sequence[Size]) -> Type:
        batch = x.shape[0]
        return Type(x.dtype, (batch, *extents, channels) if self.channels_last else (batch, channels, *extents))

    def _taps(self, window: Sequence[int], counts: Sequence[int]) -> Iterator[tuple[Any, Any]]:
        """Each position of the window, and the `counts` places of the padded image that it meets, as indices."""
        for tap in np.ndindex(*window):
            steps = zip(tap, self.dilations, self.strides, counts)
            yield (..., *tap), (..., *(slice(k * gap, k * gap + n * stride, stride) for k, gap, stride, n in steps))

    @property
    def is_unpadded(self) -> bool:
        return all(same(amount, 0) for pair in self.pads for amount in pair)

    def reaches(self, window: Sequence[Size]) -> list[Size]:
        """The window's sizes with the gaps of its dilation."""
        return [(size - 1) * gap + 1 for size, gap in zip(window, self.dilations)]

    def compute(self, x: Array, filter: Array) -> Array:
        if not self.channels_last:
            return self._compute(x, filter)
        return np.moveaxis(self._compute(np.moveaxis(x, -1, 1), filter), 1, -1)

    def _compute(self, x: Array, filter: Array) -> Array:
        raise NotImplementedError

    def _filter_gradient(self, g: Builder, filter: Value, image: Value, weights: Value) -> Value | None:
        """The sum of the windows of a padded `image`, each scaled by its element of `weights`."""
        if filter.constant is not None:
            return None
        batch, _, *counts = weights.shape
        axes = enumerate(zip(counts, self.strides, filter.shape[2:], self.dilations), 2)
        for axis, (count, stride, taps, gap) in reversed(list(axes)):
            image = g.gather(image, g.iota(count, rank=2) * stride + g.iota(taps) * gap, axis)
        # [batch, channels, place, tap, place, tap, ...] becomes [groups, batch and places, channels and taps].
        image = g.reshape(image, (batch, self.groups, filter.shape[1], *image.shape[2:]))
        image = g.transpose(image, (1, 0, *range(3, image.rank, 2), *range(2, image.rank, 2)))
        places = batch * prod(counts)
        windows = g.reshape(image, (self.groups, places, prod(filter.shape[1:])))
        rows = g.reshape(g.move_axis(weights, 1, 0), (self.groups, filter.shape[0] // self.groups, places))
        return g.reshape(g.emit(MatMul(), rows, windows), filter.shape)


@dataclass(frozen=True)
class Conv(Convolution):
    """Correlates [batch, channels, ...], padded with zeros, with a filter [outputs, channels / groups, ...]."""

    def is_pointwise(self, filter_shape: Sequence[Size]) -> bool:
        """Whether each pixel of the output comes from the same pixel of the input, and from no other."""
        return self.is_unpadded and all(same(size, 1) for size in (*self.strides, *filter_shape[2:]))

    def _extents(self, extents: Sequence[Size], window: Sequence[Size]) -> list[Size]:
        axes = zip(extents, self.pads, self.reaches(window), self.strides)
        return [(size + before + after - reach) // stride + 1 for size, (before, after), reach, stride in axes]

    def infer(self, require: Require, x: Value, filter: Value) -> Type:
        require(filter.rank > 2, "the filter {} has no window", filter.shape)
        _, extents = self._image(require, x, filter, filter.shape[1] * self.groups)
        for before, after in self.pads:
            require(both(before >= 0, after >= 0), "the padding {} is negative", self.pads)
        outputs = self._extents(extents, filter.shape[2:])
        for size in outputs:
            require(size > 0, "the input {} is smaller than the window {}", x.shape, filter.shape[2:])
        return self._type(x, filter.shape[0], outputs)

    def _compute(self, x: Array, filter: Array) -> Array:
        extents = numbers(self._extents(x.shape[2:], filter.shape[2:]))
        padded = np.pad(x, [(0, 0), (0, 0), *map(numbers, self.pads)])
        grouped = filter.reshape(self.groups, len(filter) // self.groups, *filter.shape[1:])
        pixels = int(np.prod(extents))
        total = np.zeros((len(x), *grouped.shape[:2], pixels), x.dtype)
        for tap, places in self._taps(filter.shape[2:], extents):
            patch = padded[places].reshape(len(x), self.groups, filter.shape[1], pixels)
            total += _mix_channels(grouped[tap], patch)
        return total.reshape(len(x), len(filter), *extents)

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value | None]:
        x, filter = node.inputs
        # A stride may leave the end of the input unread, so what is cut from that end is not simply its padding.
        axes = zip(dy.shape[2:], self.strides, self.reaches(filter.shape[2:]), self.pads, x.shape[2:])
        cuts = tuple((before, (n - 1) * stride + reach - before - size) for n, stride, reach, (before, _), size in axes)
        dx = g.emit(ConvTranspose(self.strides, self.dilations, self.groups, cuts), dy, filter)
        return [dx, self._filter_gradient(g, filter, g.pad(x, [(0, 0), (0, 0), *self.pads]), dy)]


@dataclass(frozen=True)
class ConvTranspose(Convolution):
    """The transpose of `Conv`, with a filter [channels, outputs / groups, ...].

    `pads` is cut from the ends of the full result; a negative amount adds zeros instead.
    """

    def full_extents(self, extents: Sequence[Size], window: Sequence[Size]) -> list[Size]:
        """The spatial sizes of the result before `pads` is cut from it."""
        return [(size - 1) * stride + reach for size, stride, reach in zip(extents, self.strides, self.reaches(window))]

    def infer(self, require: Require, x: Value, filter: Value) -> Type:
        require(filter.rank > 2, "the filter {} has no window", filter.shape)
        _, extents = self._image(require, x, filter, filter.shape[0])
        full = self.full_extents(extents, filter.shape[2:])
        outputs = [size - before - after for size, (before, after) in zip(full, self.pads)]
        for size in (*extents, *outputs):
            require(size > 0, "the input {} is too small for the padding {}", x.shape, self.pads)
        return self._type(x, filter.shape[1] * self.groups, outputs)

    def _compute(self, x: Array, filter: Array) -> Array:
        batch, extents, depth = len(x), x.shape[2:], len(filter) // self.groups
        channels = filter.shape[1] * self.groups
        full = np.zeros((batch, channels, *numbers(self.full_extents(extents, filter.shape[2:]))), x.dtype)
        grouped = filter.reshape(self.groups, depth, *filter.shape[1:]).swapaxes(1, 2)
        columns = x.reshape(batch, self.groups, depth, int(np.prod(extents)))
        for tap, places in self._taps(filter.shape[2:], extents):
            full[places] += _mix_channels(grouped[tap], columns).reshape(batch, channels, *extents)
        pads = [numbers(pair) for pair in self.pads]
        full = np.pad(full, [(0, 0), (0, 0), *((max(-before, 0), max(-after, 0)) for before, after in pads)])
        kept = [slice(max(before, 0), size - max(after, 0)) for size, (before, after) in zip(full.shape[2:], pads)]
        return full[(slice(None), slice(None), *kept)]

    def gradient(self, g: Builder, node: Node, dy: Value) -> list[Value | None]:
        x, filter = node.inputs
        full = g.pad(dy, [(0, 0), (0, 0), *((maximum(before, 0), maximum(after, 0)) for before, after in self.pads)])
        for axis, ((before, _), size) in enumerate(zip(self.pads, self.full_extents(x.shape[2:], filter.shape[2:]))):
            full = g.part(full, 2 + axis, maximum(-before, 0), size)
        dx = g.emit(Conv(self.strides, self.dilations, self.groups, ((0, 0),) * len(self.pads)), full, filter)
        return [dx, self._filter_gradient(g, filter, full, x)]


def _mix_channels(weights: Array, pixels: Array) -> Array:
    """[groups, outputs, channels] times [batch, groups, channels, pixels]."""
    return weights * pixels if weights.shape[-1] == 1 else np.ascontiguousarray(weights) @ pixels
