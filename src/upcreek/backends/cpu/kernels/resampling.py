"""The kernel that resizes and adaptively pools images of [outer, height, width, channels].

A work item is one row of the output. The input rows that it needs are blended into one row of scratch memory, in whole
vectors whatever the channels, and its pixels are then blended from that.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.lines import StridedPointer
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import FLOAT32, INT64, Index, Pointer, SimdValue, TailMask
from upcreek.ir import DType, Size
from upcreek.ops.image import UNDER_HALF
from upcreek.runtime.views import Address

Blend = Callable[[StridedPointer, TailMask], SimdValue]
"""Gives one output's vector from the inputs along an axis."""

_NEIGHBOURS = {"nearest": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}
_TABLE_LANES = 4


@dataclass(frozen=True, eq=False)
class Interpolation:
    """One axis of `ops.Resize`."""

    input_size: Size
    output_size: Size
    method: str
    alignment: str
    ratio: float | None

    @property
    def taps(self) -> int:
        return len(_NEIGHBOURS[self.method])

    @property
    def table_bytes(self) -> Size:
        return 16 * self.taps * (self.output_size + _TABLE_LANES)

    def blend(self, k: KernelCode, output: Index, dtype: DType) -> Blend:
        return partial(_weighted, *self.sources(k, k.index(output), dtype))

    def tabulate(self, k: KernelCode, table: Pointer, dtype: DType) -> Callable[[Index], Blend]:
        """`blend`, from a table that is filled now, for the horizontal axis, which is the same for every row."""
        extent, lanes = k.size(self.output_size), _TABLE_LANES
        columns = [table.to(INT64) + (extent + lanes) * i for i in range(2 * self.taps)]
        indices, weights = columns[: self.taps], [column.to(dtype) for column in columns[self.taps :] if self.taps > 1]
        for first in k.range(0, extent, lanes):
            for targets, values in zip(
                (indices, weights), self.sources(k, first + k.lane_numbers(INT64, lanes), dtype)
            ):
                for target, value in zip(targets, values, strict=True):
                    (target + first).store(value)
        return lambda output: partial(_weighted, [i[output] for i in indices], [w[output] for w in weights])

    def sources(self, k: KernelCode, output: SimdValue, dtype: DType) -> tuple[list[SimdValue], list[SimdValue]]:
        """The inputs that an output reads, and their weights, of which "nearest" has none."""
        coordinate, last = self._coordinate(k, output), k.size(self.input_size) - 1
        below = functions.floor(coordinate)
        offsets = _NEIGHBOURS[self.method]
        indices = [k.index(k.maximum(k.minimum(below.to(INT64) + offset, last), 0)) for offset in offsets]
        if self.method == "nearest":
            return indices, []
        fraction = (coordinate - below).to(dtype)
        if self.method == "linear":
            return indices, [1 - fraction, fraction]
        near, far = (1, 0, -2.25, 1.25), (3, -6, 3.75, -0.75)
        distances = fraction + 1, fraction, 1 - fraction, 2 - fraction
        return indices, list(map(functions.polynomial, distances, (far, near, near, far)))

    def _coordinate(self, k: KernelCode, output: SimdValue) -> SimdValue:
        # Paddle rounds after every operation, and the last bit decides which pixel is the nearest.
        k.contracting = False
        size, extent = k.index(k.size(self.input_size)), k.index(k.size(self.output_size))
        index = output.to(FLOAT32)
        if self.alignment == "corners":
            coordinate = index * ((size - 1).to(FLOAT32) / k.index(k.maximum(extent - 1, 1)).to(FLOAT32))
            coordinate = coordinate + UNDER_HALF if self.method == "nearest" else coordinate
        else:
            ratio = size.to(FLOAT32) / extent.to(FLOAT32) if self.ratio is None else self.ratio
            coordinate = (index + 0.5) * ratio - 0.5 if self.alignment == "centres" else index * ratio
        k.contracting = True
        return coordinate


def _weighted(indices: list[SimdValue], weights: list[SimdValue], inputs: StridedPointer, mask: TailMask) -> SimdValue:
    values = [inputs.load(index, mask) for index in indices]
    return reduce(operator.add, map(operator.mul, values, weights)) if weights else values[0]


@dataclass(frozen=True, eq=False)
class PoolingBins:
    """One axis of `ops.AdaptivePool`."""

    input_size: Size
    output_size: Size
    method: str

    @property
    def taps(self) -> Size:
        return self.input_size // self.output_size + 1

    @property
    def table_bytes(self) -> Size:
        return 0

    def blend(self, k: KernelCode, output: Index, dtype: DType) -> Blend:
        size, extent = k.size(self.input_size), k.size(self.output_size)
        start, end = output * size // extent, ((output + 1) * size + (extent - 1)) // extent
        combine = functions.maximum if self.method == "max" else operator.add

        def pooled(inputs: StridedPointer, mask: TailMask) -> SimdValue:
            total = k.variable(inputs.load(start, mask))
            for index in k.range(start + 1, end):
                total.value = combine(total.value, inputs.load(index, mask))
            return total.value if self.method == "max" else total.value / k.index(end - start).to(dtype)

        return pooled

    def tabulate(self, k: KernelCode, table: Pointer, dtype: DType) -> Callable[[Index], Blend]:
        return lambda output: self.blend(k, output, dtype)


AxisResampler = Interpolation | PoolingBins


def _sizes_and_taps(axis: AxisResampler | None) -> tuple[Size, Size, Size]:
    return (axis.input_size, axis.output_size, axis.taps) if axis else (1, 1, 0)


@dataclass(frozen=True, eq=False)
class Resample(Kernel):
    source: Address
    """Dense."""
    output: Matrix
    """Its rows are the image rows, and its step is the stride between pixels."""
    outer: Size
    vertical: AxisResampler | None
    horizontal: AxisResampler | None
    """Without one, a row is a single pixel."""
    channels: Size

    @property
    def title(self) -> str:
        axis = self.horizontal or self.vertical
        assert axis
        return f"{'adaptive pool' if isinstance(axis, PoolingBins) else 'resize'} {axis.method}"

    @property
    def work(self) -> Work:
        itemsize = self.source.dtype.itemsize
        height, new_height, rows_read = _sizes_and_taps(self.vertical)
        width, new_width, pixels_read = _sizes_and_taps(self.horizontal)
        rows = self.outer * new_height
        return Work(
            items=rows,
            flops=2 * rows * self.channels * (width * rows_read + new_width * pixels_read),
            bytes=itemsize * self.channels * (self.outer * height * width + rows * new_width),
            scratch=itemsize * (width * self.channels + 8) + self.horizontal.table_bytes if self.horizontal else 0,
            serial_steps=2 * rows * new_width * pixels_read,
        )

    def generate(self, k: KernelCode) -> None:
        dtype, channels = self.source.dtype, k.size(self.channels)
        if self.horizontal is None:
            for item in k.range(k.start, k.stop):
                self._blend_rows(k, item, channels, self.output.row(k, item))
            return
        length, blended = k.size(self.horizontal.input_size) * channels, k.scratch.to(dtype)
        blend_at = self.horizontal.tabulate(k, blended + (length + 7) // 8 * 8, dtype)
        for item in k.range(k.start, k.stop):
            row = (
                self._blend_rows(k, item, length, blended) if self.vertical else k.pointer(self.source) + item * length
            )
            output = self.output.row(k, item)
            for pixel in k.range(k.size(self.horizontal.output_size)):
                blend, target = blend_at(pixel), output + pixel * k.size(self.output.step)
                for channel, mask in k.vectors(channels):
                    (target + channel).store(blend(StridedPointer(row + channel, channels), mask), mask)

    def _blend_rows(self, k: KernelCode, item: Index, length: Index, blended: Pointer) -> Pointer:
        assert self.vertical
        outer, y = k.coordinates(item, [0, k.size(self.vertical.output_size)])
        image = k.pointer(self.source) + outer * k.size(self.vertical.input_size) * length
        blend = self.vertical.blend(k, y, self.source.dtype)
        for offset, mask in k.vectors(length):
            (blended + offset).store(blend(StridedPointer(image + offset, length), mask), mask)
        return blended
