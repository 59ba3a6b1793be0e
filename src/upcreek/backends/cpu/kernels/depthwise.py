"""Depthwise convolution and pooling, on channels-last images: each channel's window is reduced on its own.

for each output row:
    for each tile of 8 pixels:
        for each vector of channels:
            for each row of the window, and each input column: load once, and use in every window that covers it
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.blocking import MIN_STRIP_WIDTH, Strips
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.gemm import AProducer
from upcreek.backends.cpu.kernels.image import Image, Window
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.prefetcher import Prefetcher
from upcreek.backends.cpu.native.values import FLOAT32, Index, Pointer, SimdValue, TailMask
from upcreek.ir import Size
from upcreek.ir.sizes import maximum, minimum
from upcreek.runtime.views import Address

_TILE_PIXELS = 8
"""Enough independent accumulators to hide the latency of two FMA units."""
_MAX_UNROLLED_TAPS = 11
_STRIP_ELEMENTS = 24 << 10
"""In one row of a strip, so that the rows under a window fit in L2."""

Store = Callable[[Index, Index, TailMask, SimdValue], None]
"""Takes a pixel's number, a channel, and the vector from that channel on."""


@dataclass(frozen=True, eq=False)
class Depthwise(AProducer):
    """Over two spatial axes. As the A producer of a GEMM, it fuses a depthwise convolution with a pointwise one."""

    kind: Literal["conv", "max", "mean"]
    image: Image
    window: Window
    epilogue: Epilogue
    weights: Address | None = None
    """[height, width, channels]."""
    counted: tuple[tuple[Size, Size], ...] = ()
    """For each axis, how much of the padding on each side counts towards a mean."""

    @property
    def row_multiple(self) -> Size:
        """A row of A is a pixel, and a block is whole image rows or a part of one."""
        return self.window.extents[1]

    @property
    def title(self) -> str:
        name = "depthwise" if self.kind == "conv" else f"{self.kind} pool"
        return f"{name} {self.window} x {self.image.channels}"

    def work(self, rows: Size) -> Work:
        elements = rows * self.image.channels
        flops = elements * (2 * math.prod(self.window.taps) + self.epilogue.flops)
        return Work(0, flops, FLOAT32.itemsize * elements * math.prod(self.window.strides))

    def fill(self, k: KernelCode, first: Index, count: Index, block: Pointer) -> None:
        channels = k.size(self.image.channels)

        def store(pixel: Index, channel: Index, mask: TailMask, vector: SimdValue) -> None:
            (block + (pixel - first) * channels + channel).store(vector, mask)

        self.emit_block(k, first, count, store)

    def prefetch_range(self, k: KernelCode, first: Index) -> tuple[Pointer, int] | None:
        image, window = self.image, self.window
        if not isinstance(step := image.strides[2], int):
            return None
        batch, y, x = k.coordinates(first, [0, *k.sizes(window.extents)])
        previous_top = (y - 1) * window.strides[0] - k.size(window.before[0])
        first_new_row = previous_top + (window.taps[0] - 1) * window.dilations[0] + 1
        base = k.pointer(image.address)
        start = base + k.dot(
            [batch, k.select(k.index(y).equals(0), 0, first_new_row), x * window.strides[1]], image.strides
        )
        return start, FLOAT32.itemsize * step * math.prod(window.strides)

    def emit_block(self, k: KernelCode, first: Index, size: Index, store: Store, *, prefetching: bool = False) -> None:
        """Compute output pixels, numbered across the batch. With `prefetching`, a row fetches the next's input."""
        window, (height, width) = self.window, k.sizes(self.window.extents)
        is_uncut = isinstance(width, int) and width <= MIN_STRIP_WIDTH
        x_start = 0 if is_uncut else first % width
        x_stop = width if is_uncut else k.minimum(x_start + size, width)
        pixels = min(_TILE_PIXELS, width) if isinstance(width, int) else _TILE_PIXELS
        reach = (pixels - 1) * window.strides[1] + (window.taps[1] - 1) * window.dilations[1] + 1
        for output_row in k.range(first // width, (first + size + (width - 1)) // width):
            batch, y = k.coordinates(output_row, [0, height])
            ahead = self.prefetch_range(k, (output_row + 1) * width + x_start) if prefetching else None
            prefetcher = ahead and Prefetcher(ahead[0], ahead[1] / self._channel_vectors(k))
            for x in k.range(x_start, x_stop, pixels):
                left = k.index(x * window.strides[1] - k.size(window.before[1]))
                needs_no_padding = (left >= 0) & (left + reach <= k.size(self.image.extents[1]))
                is_interior = needs_no_padding & (k.index(x) + pixels <= x_stop)
                for inside in k.either(is_interior):
                    for channel, mask in k.vectors(k.size(self.image.channels)):
                        if prefetcher:
                            prefetcher.advance(pixels)
                        accumulators = self._tile(k, batch, y, left, channel, mask, pixels, inside=inside)
                        post_ops = self.epilogue.for_column(k, channel, mask)
                        count = pixels if inside else k.minimum(x_stop - x, pixels)
                        for i, total, rows in self._results(k, accumulators, output_row * width + x, count):
                            if self.kind == "mean":
                                total /= k.index(self._counted(k, 0, y) * self._counted(k, 1, x + i)).to(FLOAT32)
                            store(output_row * width + x + i, channel, mask, post_ops(total, rows))

    def _results(
        self, k: KernelCode, accumulators: list[SimdValue], first: Index, count: Index
    ) -> Iterator[tuple[Index, SimdValue, Sequence[Pointer]]]:
        """The first `count` pixels of a tile, each with its rows of the post-ops' operands.

        Where only the run knows the count, this is a loop, so that the post-ops are compiled once and not for each.
        """
        if isinstance(count, int):
            yield from zip(range(count), accumulators, self.epilogue.rows(k, first, count))
            return
        lanes = accumulators[0].lanes
        spilled = k.array(FLOAT32, len(accumulators) * lanes)
        for i, total in enumerate(accumulators):
            (spilled + i * lanes).store(total)
        for pixel in k.range(count):
            (rows,) = self.epilogue.rows(k, first + pixel, 1)
            yield pixel, (spilled + pixel * lanes).load(TailMask(lanes)), rows

    def _channel_vectors(self, k: KernelCode) -> int:
        channels = self.image.channels
        return max(-(-channels // k.target.lanes), 1) if isinstance(channels, int) else 1

    def _tile(
        self,
        k: KernelCode,
        batch: Index,
        y: Index,
        left: SimdValue,
        channel: Index,
        mask: TailMask,
        pixels: int,
        *,
        inside: bool,
    ) -> list[SimdValue]:
        """Rows outside the image are skipped, and so are columns, unless all are known to be `inside`."""
        image, window = self.image, self.window
        height, width = k.sizes(image.extents)
        channels = k.size(image.channels)
        taps_y, taps_x = window.taps
        dilation_y, dilation_x = window.dilations
        stride = window.strides[1]
        top = y * window.strides[0] - k.size(window.before[0])
        first, end = (k.maximum(edge - top + (dilation_y - 1), 0) // dilation_y for edge in (0, height))
        identity = k.constant(-math.inf if self.kind == "max" else 0, FLOAT32, mask.lanes)
        accumulators = [k.variable(identity) for _ in range(pixels)]
        unrolled = taps_x if taps_x <= _MAX_UNROLLED_TAPS else 1
        for row in k.range(first, k.minimum(end, taps_y)):
            for first_tap in k.range(0, taps_x, unrolled):
                start = left + first_tap * dilation_x
                source = (
                    k.pointer(image.address) + k.dot([batch, top + row * dilation_y, start], image.strides) + channel
                )
                taps = self.weights and k.pointer(self.weights) + (row * taps_x + first_tap) * channels + channel
                weights = [(taps + tap * channels).load(mask) if taps else None for tap in range(unrolled)]
                uses: dict[int, list[tuple[int, int]]] = {}
                for pixel in range(pixels):
                    for tap in range(unrolled):
                        uses.setdefault(pixel * stride + tap * dilation_x, []).append((pixel, tap))
                for column in sorted(uses):
                    with k.when(inside or (start + column).within(width)):
                        vector = (source + column * k.size(image.strides[2])).load(mask)
                        for pixel, tap in uses[column]:
                            accumulators[pixel].value = self._combine(accumulators[pixel].value, vector, weights[tap])
        return [total.value for total in accumulators]

    def _combine(self, total: SimdValue, vector: SimdValue, weight: SimdValue | None) -> SimdValue:
        if weight is not None:
            return total.code.intrinsic("fmuladd", vector, weight, total)
        return functions.maximum(total, vector) if self.kind == "max" else total + vector

    def _counted(self, k: KernelCode, axis: int, index: Index) -> Index:
        """How much of a window counts towards its mean, along one axis."""
        start = index * self.window.strides[axis] - k.size(self.window.before[axis])
        before, after = k.sizes(self.counted[axis])
        end = k.minimum(start + self.window.taps[axis], k.size(self.image.extents[axis]) + after)
        return k.maximum(end - k.maximum(start, -before), 0)


@dataclass(frozen=True, eq=False)
class DepthwiseKernel(Kernel):
    """A depthwise convolution or a pool that writes its result to memory. A work item is a block of its `strips`."""

    operation: Depthwise
    strips: Strips
    pixels: Size
    output: Matrix

    flushes_denormals = True

    @staticmethod
    def of(operation: Depthwise, output_rows: Size, output: Matrix) -> DepthwiseKernel:
        width = operation.window.extents[1]
        preferred = _STRIP_ELEMENTS // maximum(operation.image.channels, 1)
        strips = Strips.of(maximum(width, 1), output_rows * minimum(width, 1), width, preferred)
        return DepthwiseKernel(operation, strips, output_rows * width, output)

    @property
    def title(self) -> str:
        return self.operation.title

    @property
    def work(self) -> Work:
        computing = self.operation.work(self.pixels)
        return Work(
            self.strips.bands * self.strips.count,
            computing.flops,
            computing.bytes + FLOAT32.itemsize * self.pixels * self.operation.image.channels,
        )

    def generate(self, k: KernelCode) -> None:
        def store(pixel: Index, channel: Index, mask: TailMask, vector: SimdValue) -> None:
            self.output.store(k, self.output.row(k, pixel), channel, mask, vector)

        for item in k.range(k.start, k.stop):
            self.operation.emit_block(k, *self.strips.block(k, item, k.size(self.pixels)), store, prefetching=True)
