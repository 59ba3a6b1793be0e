"""Channels-last images and the windows that slide over them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.native.terms import Index
from upcreek.backends.cpu.views import Address, View
from upcreek.ir import Shape, Size


@dataclass(frozen=True, eq=False)
class Image:
    """[batch, ..., channels] with the channels next to each other. `strides` are those of the other axes."""

    address: Address
    extents: Shape
    channels: Size
    strides: Shape

    @staticmethod
    def of(view: View) -> Image:
        _, *extents, channels = view.shape
        return Image(view.address, tuple(extents), channels, tuple(map(view.stride, range(len(extents) + 1))))


@dataclass(frozen=True, eq=False)
class Window:
    """For each spatial axis, output `i` meets the inputs `i * stride - before + tap * dilation`."""

    taps: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: Shape
    extents: Shape
    """Of the output."""

    def __str__(self) -> str:
        stride = f"/{'x'.join(map(str, self.strides))}" if max(self.strides) > 1 else ""
        return "x".join(map(str, self.taps)) + stride


def stretches(k: KernelCode, first: Index, count: Index, width: Index) -> Iterator[tuple[Index, Index, Index]]:
    """Cut a range of pixels at the ends of lines. Gives each piece's line, and its first and end column."""
    for line in k.range(first // width, (first + count + width - 1) // width):
        yield line, k.maximum(first - line * width, 0), k.minimum(first + count - line * width, width)
