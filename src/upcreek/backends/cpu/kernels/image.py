"""Channels-last images and the windows that slide over them."""

from __future__ import annotations

from dataclasses import dataclass

from upcreek.ir import Shape, Size
from upcreek.runtime.views import Address, View


@dataclass(frozen=True, eq=False)
class Image:
    """[batch, ..., channels] with contiguous channels. `strides` are those of the other axes."""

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
    """For each spatial axis, output `i` reads the inputs `i * stride - before + tap * dilation`."""

    taps: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: Shape
    extents: Shape
    """Of the output."""

    def __str__(self) -> str:
        stride = f"/{'x'.join(map(str, self.strides))}" if max(self.strides) > 1 else ""
        return "x".join(map(str, self.taps)) + stride
