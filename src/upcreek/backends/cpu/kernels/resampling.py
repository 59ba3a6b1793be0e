"""The kernel that resizes and adaptively pools images of [outer, height, width, channels].

A unit is one row of the output. The input rows that it draws on are blended into one row of scratch memory, in whole
vectors whatever the channels, and its pixels are then blended from that.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.lines import Cursor
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import FLOAT32, INT64, Index, Pointer, SimdValue, TailMask
from upcreek.ir import DType, Size
from upcreek.ops.image import UNDER_HALF
from upcreek.runtime.views import Address

Blend = Callable[[Cursor, TailMask], SimdValue]
"""Gives one output's vector from the inputs along an axis."""

_NEIGHBOURS = {"nearest": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}
_TABLE_LANES = 4


@dataclass(frozen=True, eq=False)
class Interpolation:
    """One axis of `ops.Resize`."""

    size: Size
    extent: Size
    method: str
    alignment: str
    ratio: float | None

    @property
    def taps(self) -> int:
        return len(_NEIGHBOURS[self.method])

    @property
    def table_bytes(self) -> Size:
        return 16 * self.taps * (self.extent + _TABLE_LANES)

    def blend(self, k: KernelCode, output: Index, dtype: DType) -> Blend:
        return partial(_weighted, *self.sources(k, k.index(output), dtype))

    def tabulate(self, k: KernelCode, table: Pointer, dtype: DType) -> Callable[[Index], Blend]:
        """`blend`, from a table that is filled now, for the axis that every row walks again."""
        extent, lanes = k.size(self.extent), _TABLE_LANES
        columns = [table.to(INT64) + (extent + lanes) * i for i in range(2 * self.taps)]
        indices, weights = columns[: self.taps], [column.to(dtype) for column in columns[self.taps :] if self.taps > 1]
        for first in k.range(0, extent, lanes):
            for targets, terms in zip((indices, weights), self.sources(k, first + k.lane_numbers(INT64, lanes), dtype)):
                for target, term in zip(targets, terms, strict=True):
                    (target + first).store(term)
        return lambda output: partial(_weighted, [i[output] for i in indices], [w[output] for w in weights])

    def sources(self, k: KernelCode, output: SimdValue, dtype: DType) -> tuple[list[SimdValue], list[SimdValue]]:
        """The inputs that an output reads, and their weights, of which "nearest" has none."""
        place, last = self._place(k, output), k.size(self.size) - 1
        below = functions.floor(place)
        steps = _NEIGHBOURS[self.method]
        indices = [k.index(k.maximum(k.minimum(below.to(INT64) + step, last), 0)) for step in steps]
        if self.method == "nearest":
            return indices, []
        fraction = (place - below).to(dtype)
        if self.method == "linear":
            return indices, [1 - fraction, fraction]
        near, far = (1, 0, -2.25, 1.25), (3, -6, 3.75, -0.75)
        distances = fraction + 1, fraction, 1 - fraction, 2 - fraction
        return indices, list(map(functions.polynomial, distances, (far, near, near, far)))

    def _place(self, k: KernelCode, output: SimdValue) -> SimdValue:
        # Paddle rounds after every step, and the last bit decides which pixel is the nearest.
        k.contracting = False
        size, extent, step = k.index(k.size(self.size)), k.index(k.size(self.extent)), output.to(FLOAT32)
        if self.alignment == "corners":
            place = step * ((size - 1).to(FLOAT32) / k.index(k.maximum(extent - 1, 1)).to(FLOAT32))
            place = place + UNDER_HALF if self.method == "nearest" else place
        else:
            ratio = size.to(FLOAT32) / extent.to(FLOAT32) if self.ratio is None else self.ratio
            place = (step + 0.5) * ratio - 0.5 if self.alignment == "centres" else step * ratio
        k.contracting = True
        return place


def _weighted(indices: list[SimdValue], weights: list[SimdValue], inputs: Cursor, span: TailMask) -> SimdValue:
    terms = [inputs.load(index, span) for index in indices]
    return reduce(operator.add, map(operator.mul, terms, weights)) if weights else terms[0]


@dataclass(frozen=True, eq=False)
class Bins:
    """One axis of `ops.AdaptivePool`."""

    size: Size
    extent: Size
    method: str

    @property
    def taps(self) -> Size:
        return self.size // self.extent + 1

    @property
    def table_bytes(self) -> Size:
        return 0

    def blend(self, k: KernelCode, output: Index, dtype: DType) -> Blend:
        size, extent = k.size(self.size), k.size(self.extent)
        start, end = output * size // extent, ((output + 1) * size + (extent - 1)) // extent
        combine = functions.maximum if self.method == "max" else operator.add

        def pooled(inputs: Cursor, span: TailMask) -> SimdValue:
            total = k.variable(inputs.load(start, span))
            for index in k.range(start + 1, end):
                total.value = combine(total.value, inputs.load(index, span))
            return total.value if self.method == "max" else total.value / k.index(end - start).to(dtype)

        return pooled

    def tabulate(self, k: KernelCode, table: Pointer, dtype: DType) -> Callable[[Index], Blend]:
        return lambda output: self.blend(k, output, dtype)


@dataclass(frozen=True, eq=False)
class Resample(Kernel):
    source: Address
    """Dense."""
    output: Matrix
    """With a row for each of its rows, and a step from pixel to pixel."""
    outer: Size
    vertical: Interpolation | Bins | None
    horizontal: Interpolation | Bins | None
    """Without one, a row is a single pixel."""
    channels: Size

    @property
    def title(self) -> str:
        step = self.horizontal or self.vertical
        assert step
        return f"{'adaptive pool' if isinstance(step, Bins) else 'resize'} {step.method}"

    @property
    def work(self) -> Work:
        itemsize = self.source.dtype.itemsize
        (height, new_height, rows_read), (width, new_width, pixels_read) = (
            (step.size, step.extent, step.taps) if step else (1, 1, 0) for step in (self.vertical, self.horizontal)
        )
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
            for unit in k.range(k.start, k.stop):
                self._blend_rows(k, unit, channels, self.output.row(k, unit))
            return
        length, blended = k.size(self.horizontal.size) * channels, k.scratch.to(dtype)
        blend_at = self.horizontal.tabulate(k, blended + (length + 7) // 8 * 8, dtype)
        for unit in k.range(k.start, k.stop):
            row = (
                self._blend_rows(k, unit, length, blended) if self.vertical else k.pointer(self.source) + unit * length
            )
            output = self.output.row(k, unit)
            for pixel in k.range(k.size(self.horizontal.extent)):
                blend, target = blend_at(pixel), output + pixel * k.size(self.output.step)
                for channel, span in k.vectors(channels):
                    (target + channel).store(blend(Cursor(row + channel, channels), span), span)

    def _blend_rows(self, k: KernelCode, unit: Index, length: Index, blended: Pointer) -> Pointer:
        assert self.vertical
        outer, y = k.coordinates(unit, [0, k.size(self.vertical.extent)])
        image = k.pointer(self.source) + outer * k.size(self.vertical.size) * length
        blend = self.vertical.blend(k, y, self.source.dtype)
        for offset, span in k.vectors(length):
            (blended + offset).store(blend(Cursor(image + offset, length), span), span)
        return blended
