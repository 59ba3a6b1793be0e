"""Windows that slide over each channel alone: depthwise convolution, and pooling.

A vector holds neighbouring channels of one pixel. A tile is a few pixels of one line, so that an input vector is
loaded once for all the windows that overlap it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import functions
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.gemm import AProducer
from upcreek.backends.cpu.kernels.image import Image, Window
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.prefetcher import Prefetcher
from upcreek.backends.cpu.native.values import FLOAT32, Index, Pointer, SimdValue, TailMask
from upcreek.ir import Size
from upcreek.runtime.views import Address

_PIXELS = 8
"""Enough independent sums to hide the latency of two multipliers."""
_MOST_UNROLLED_TAPS = 11

Store = Callable[[Index, Index, TailMask, SimdValue], None]
"""Takes a pixel's number, a channel, and the vector from that channel on."""


@dataclass(frozen=True, eq=False)
class Sliding(AProducer):
    """Over two spatial axes. As the source of a product it fuses a depthwise convolution with the pointwise one."""

    kind: Literal["conv", "max", "mean"]
    image: Image
    window: Window
    epilogue: Epilogue
    weights: Address | None = None
    """[height, width, channels]."""
    counted: tuple[tuple[Size, Size], ...] = ()
    """As in `Pool`."""

    @property
    def line(self) -> Size:
        return self.window.extents[1]

    @property
    def title(self) -> str:
        name = "depthwise" if self.kind == "conv" else f"{self.kind} pool"
        return f"{name} {self.window} x {self.image.channels}"

    def work(self, rows: Size) -> Work:
        elements = rows * self.image.channels
        flops = elements * (2 * math.prod(self.window.taps) + self.epilogue.flops)
        return Work(0, flops, 4 * elements * math.prod(self.window.strides))

    def fill(self, k: KernelCode, first: Index, count: Index, block: Pointer) -> None:
        width, channels = k.size(self.line), k.size(self.image.channels)

        def store(pixel: Index, channel: Index, span: TailMask, vector: SimdValue) -> None:
            (block + (pixel - first) * channels + channel).store(vector, span)

        self.lines(k, first // width, (first + count) // width, store)

    def reads(self, k: KernelCode, first: Index) -> tuple[Pointer, int] | None:
        image, window = self.image, self.window
        if not isinstance(step := image.strides[2], int):
            return None
        batch, y, _ = k.coordinates(first, [0, *k.sizes(window.extents)])
        newest = (y - 1) * window.strides[0] - k.size(window.before[0]) + (window.taps[0] - 1) * window.dilations[0] + 1
        start = k.pointer(image.address) + k.dot([batch, k.select(k.index(y).equals(0), 0, newest)], image.strides[:2])
        return start, 4 * step * math.prod(window.strides)

    def lines(self, k: KernelCode, start: Index, stop: Index, store: Store, *, prefetching: bool = False) -> None:
        """With `prefetching`, each line fetches the input that is new to the next."""
        window, (height, width) = self.window, k.sizes(self.window.extents)
        pixels = min(_PIXELS, width) if isinstance(width, int) else _PIXELS
        reach = (pixels - 1) * window.strides[1] + (window.taps[1] - 1) * window.dilations[1] + 1
        padding = k.array(FLOAT32, k.target.lanes)
        padding.store(self._neutral(k, k.target.lanes))
        for line in k.range(start, stop):
            batch, y = k.coordinates(line, [0, height])
            ahead = self.reads(k, (line + 1) * width) if prefetching else None
            stream = ahead and Prefetcher(ahead[0], ahead[1] / self._vectors(k))
            for x in k.range(0, width, pixels):
                left = k.index(x * window.strides[1] - k.size(window.before[1]))
                clear = (left >= 0) & (left + reach <= k.size(self.image.extents[1])) & (k.index(x) + pixels <= width)
                for inside in k.either(clear):
                    for channel, span in k.vectors(k.size(self.image.channels)):
                        if stream:
                            stream.advance(pixels)
                        sums = self._tile(k, batch, y, left, channel, span, pixels, None if inside else padding)
                        finish = self.epilogue.for_column(k, channel, span)
                        for i, (total, rows) in enumerate(zip(sums, self.epilogue.rows(k, line * width + x, pixels))):
                            with k.when(inside or x + i < width):
                                if self.kind == "mean":
                                    total /= k.index(self._counted(k, 0, y) * self._counted(k, 1, x + i)).to(FLOAT32)
                                store(line * width + x + i, channel, span, finish(total, rows))

    def _vectors(self, k: KernelCode) -> int:
        channels = self.image.channels
        return max(-(-channels // k.target.lanes), 1) if isinstance(channels, int) else 1

    def _tile(
        self,
        k: KernelCode,
        batch: Index,
        y: Index,
        left: SimdValue,
        channel: Index,
        span: TailMask,
        pixels: int,
        padding: Pointer | None,
    ) -> list[SimdValue]:
        """With `padding`, columns outside the image are read from there. Lines outside it are left out."""
        image, window = self.image, self.window
        (height, width), channels = k.sizes(image.extents), k.size(image.channels)
        (tall, wide), (down, across), stride = window.taps, window.dilations, window.strides[1]
        top = y * window.strides[0] - k.size(window.before[0])
        first, end = (k.maximum(edge - top + (down - 1), 0) // down for edge in (0, height))
        sums = [k.variable(self._neutral(k, span.lanes)) for _ in range(pixels)]
        unrolled = wide if wide <= _MOST_UNROLLED_TAPS else 1
        for row in k.range(first, k.minimum(end, tall)):
            for base in k.range(0, wide, unrolled):
                start = left + base * across
                source = k.pointer(image.address) + k.dot([batch, top + row * down, start], image.strides) + channel
                taps = self.weights and k.pointer(self.weights) + (row * wide + base) * channels + channel
                weights = [(taps + tap * channels).load(span) if taps else None for tap in range(unrolled)]
                uses: dict[int, list[tuple[int, int]]] = {}
                for pixel in range(pixels):
                    for tap in range(unrolled):
                        uses.setdefault(pixel * stride + tap * across, []).append((pixel, tap))
                for column in sorted(uses):
                    pointer = source + column * k.size(image.strides[2])
                    if padding:
                        pointer = k.select((start + column).within(width), pointer, padding)
                    vector = pointer.load(span)
                    for pixel, tap in uses[column]:
                        sums[pixel].value = self._combine(sums[pixel].value, vector, weights[tap])
        return [total.value for total in sums]

    def _neutral(self, k: KernelCode, lanes: int) -> SimdValue:
        return k.constant(-math.inf if self.kind == "max" else 0, FLOAT32, lanes)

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
class SlidingLines(Kernel):
    """A sliding window that writes its result to memory. A unit is one line."""

    sliding: Sliding
    lines: Size
    output: Matrix

    flushes_denormals = True

    @property
    def title(self) -> str:
        return self.sliding.title

    @property
    def work(self) -> Work:
        pixels = self.lines * self.sliding.line
        own = self.sliding.work(pixels)
        return Work(self.lines, own.flops, own.bytes + 4 * pixels * self.sliding.image.channels)

    def generate(self, k: KernelCode) -> None:
        def store(pixel: Index, channel: Index, span: TailMask, vector: SimdValue) -> None:
            self.output.store(k, self.output.row(k, pixel), channel, span, vector)

        self.sliding.lines(k, k.start, k.stop, store, prefetching=True)
