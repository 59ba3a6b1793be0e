"""The rows that make a convolution a matrix product: each is the patch of the image that one output sees."""

from __future__ import annotations

import math
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import KernelCode, Work
from upcreek.backends.cpu.kernels.image import Image, Window, stretches
from upcreek.backends.cpu.kernels.product import Source
from upcreek.backends.cpu.native.terms import FLOAT32, Index, Pointer
from upcreek.ir import Size, same


@dataclass(frozen=True, eq=False)
class Patches(Source):
    """A row is [..., taps, channels]. Copying it costs about as much as two of the product's output vectors."""

    image: Image
    window: Window

    @property
    def title(self) -> str:
        return f"patches {self.window}"

    def work(self, rows: Size) -> Work:
        return Work(0, 0, 4 * rows * self.image.channels * math.prod(self.window.strides))

    def fill(self, k: KernelCode, first: Index, count: Index, block: Pointer) -> None:
        image, window = self.image, self.window
        *outer_taps, taps = window.taps
        *heights, width = k.sizes(window.extents)
        run = taps * k.size(image.channels)
        depth = math.prod(outer_taps) * run
        for line, start, stop in stretches(k, first, count, width):
            batch, *place = k.coordinates(line, [0, *heights])
            for outer_tap in k.range(math.prod(outer_taps)):
                axes = zip(place, k.coordinates(outer_tap, outer_taps), window.strides, window.dilations, window.before)
                inputs = [k.index(i * stride + tap * gap - k.size(before)) for i, tap, stride, gap, before in axes]
                source = k.pointer(image.address) + k.dot([batch, *inputs], image.strides[:-1])
                # A line outside the image is one of no width.
                limit = k.size(image.extents[-1])
                for position, extent in zip(inputs, k.sizes(image.extents)):
                    limit = k.select(position.within(extent), limit, 0)
                for x in k.range(start, stop):
                    self._copy_taps(k, source, limit, x, block + (line * width + x - first) * depth + outer_tap * run)

    def _copy_taps(self, k: KernelCode, line: Pointer, limit: Index, x: Index, target: Pointer) -> None:
        """The taps of the last axis. Away from the borders they are usually one run of memory."""
        image, window = self.image, self.window
        taps, gap, channels, step = window.taps[-1], window.dilations[-1], *k.sizes([image.channels, image.strides[-1]])
        left = k.index(x * window.strides[-1] - k.size(window.before[-1]))
        adjacent = gap == 1 and same(image.strides[-1], image.channels)
        for one_run in k.either((left >= 0) & (left + taps <= limit) if adjacent else False):
            if one_run:
                _copy(k, line + left * step, target, taps * channels)
                continue
            for tap in k.range(taps):
                for inside in k.either((left + tap * gap).within(limit)):
                    _copy(k, line + (left + tap * gap) * step if inside else None, target + tap * channels, channels)


def _copy(k: KernelCode, source: Pointer | None, target: Pointer, count: Index) -> None:
    for offset, span in k.vectors(count):
        (target + offset).store((source + offset).load(span) if source else k.constant(0, FLOAT32), span)
