"""RoI Align, from a channels-last feature map to [regions, rows, columns, channels].

Bilinear sampling is separable, so a cell is a weighted sum of pixels, each weighted by its row's tap and its column's.
That reads a pixel once for a cell, where sampling would read it up to four times, and bounds a huge box's work.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.lanes import register_lanes
from upcreek.backends.cpu.native.values import INT64, Index, SimdValue, TailMask
from upcreek.ir import DType, Shape, Size
from upcreek.ops.roi_align import MOST_SAMPLES, RoiAlign
from upcreek.runtime.views import Address

_ACCUMULATORS = 4
"""Vectors of channels that are summed together, to hide the latency of an FMA."""


class _Taps:
    """Along one axis, the pixels that one cell reads, and their weights. Any box leaves them inside the axis."""

    def __init__(self, k: KernelCode, dtype: DType, limit: Index, cells: int) -> None:
        self._k, self._limit, self._cells = k, k.index(limit), cells
        self.pixels, self.weights = k.allocate_scratch(INT64, limit), k.allocate_scratch(dtype, limit)
        self._totals = k.allocate_scratch(dtype, limit)
        """The weight of each pixel so far. All are zero between cells."""
        for pixel in k.range(limit):
            self._totals[pixel] = 0

    def find(self, start: SimdValue, size: SimdValue, samples: SimdValue, cell: Index) -> SimdValue:
        """Fill in the taps of a cell, and give how many they are."""
        k, dtype, last_pixel = self._k, start.dtype, self._limit - 1
        lowest, end = k.variable(self._limit), k.variable(0)
        for sample in k.range(samples.to(INT64)):
            within = (k.index(sample).to(dtype) + 0.5) / samples
            point = start + size / self._cells * (k.index(cell).to(dtype) + within)
            with k.when((point >= -1) & (point <= self._limit.to(dtype))):
                point = functions.clamp(point, 0)
                below = k.index(k.minimum(point.to(INT64), last_pixel))
                above, fraction = k.minimum(below + 1, last_pixel), point - below.to(dtype)
                self._totals[below] += 1 - fraction
                self._totals[above] += fraction
                lowest.value, end.value = k.minimum(lowest.value, below), k.maximum(end.value, above + 1)
        count = k.variable(0)
        for pixel in k.range(lowest.value, end.value):
            total = self._totals[pixel]
            self.pixels[count.value], self.weights[count.value], self._totals[pixel] = pixel, total / samples, 0
            count.value += total.differs(0).to(INT64)
        return count.value


def _channel_blocks(k: KernelCode, channels: Index, lanes: int) -> Iterator[tuple[Index, list[TailMask]]]:
    """Loops over the channels. Gives the first of each block, and the mask of each of its vectors."""
    blocked = channels - channels % (_ACCUMULATORS * lanes)
    for first in k.range(0, blocked, _ACCUMULATORS * lanes):
        yield first, [TailMask(lanes)] * _ACCUMULATORS
    for offset, mask in k.vectors(channels - blocked, lanes):
        yield blocked + offset, [mask]


@dataclass(frozen=True, eq=False)
class AlignRegions(Kernel):
    """A work item is a row of a region's cells. It fails, with the region's number, where that is no box."""

    op: RoiAlign
    source: Address
    shape: Shape
    """Images, height, width and channels."""
    boxes: Address
    images: Address
    regions: Size
    output: Address

    title = "roi align"

    @property
    def work(self) -> Work:
        (_, height, width, channels), (rows, columns) = self.shape, self.op.grid
        cells = self.regions * rows * columns
        scratch = 24 * (height + width) + 6 * 64
        return Work(self.regions * rows, 18 * cells * channels, 8 * cells * channels, scratch, 64 * cells)

    def generate(self, k: KernelCode) -> None:
        k.contracting = False  # an FMA could move a sample on the image's border to the other side of it
        (images, height, width, channels), (rows, columns) = k.sizes(self.shape), self.op.grid
        dtype = self.source.dtype
        down, across = _Taps(k, dtype, height, rows), _Taps(k, dtype, width, columns)
        lanes = register_lanes(k, dtype)
        for item in k.range(k.start, k.stop):
            region, row = item // rows, item % rows
            image = k.pointer(self.images)[region]
            k.fail(~image.within(images), region)
            source = k.pointer(self.source) + image * height * width * channels
            horizontal, vertical = self._span(k, region, 0, columns), self._span(k, region, 1, rows)
            row_taps = down.find(*vertical, row)
            for column in k.range(columns):
                column_taps = across.find(*horizontal, column)
                cell = k.pointer(self.output) + (item * columns + column) * channels
                for first, masks in _channel_blocks(k, channels, lanes):
                    sums = [k.variable(k.constant(0, dtype, mask.lanes)) for mask in masks]
                    for i in k.range(row_taps):
                        for j in k.range(column_taps):
                            pixel = source + (down.pixels[i] * width + across.pixels[j]) * channels + first
                            weight = down.weights[i] * across.weights[j]
                            for index, (total, mask) in enumerate(zip(sums, masks)):
                                loaded = (pixel + index * lanes).load(mask)
                                total.value = k.intrinsic("fmuladd", loaded, weight, total.value)
                    for index, (total, mask) in enumerate(zip(sums, masks)):
                        (cell + first + index * lanes).store(total.value, mask)

    def _span(self, k: KernelCode, region: Index, axis: int, cells: int) -> tuple[SimdValue, SimdValue, SimdValue]:
        """Along x or y, where a region starts, its size, and the samples in a cell, as floats."""
        op, box = self.op, k.pointer(self.boxes) + 4 * region
        start, end = (box[side] * op.scale - (0.5 if op.aligned else 0.0) for side in (axis, axis + 2))
        size = end - start if op.aligned else functions.clamp(end - start, 1)
        samples = k.constant(op.samples, size.dtype) if op.samples > 0 else -functions.floor(-size / cells)
        k.fail(~((functions.absolute(start + size) < float("inf")) & (samples <= MOST_SAMPLES)), region)
        return start, size, functions.clamp(samples, 0)
