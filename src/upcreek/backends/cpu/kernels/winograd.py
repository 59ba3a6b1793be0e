"""Dense convolution with a stride of one, by Winograd's method: a quarter of the multiplications, for 3 x 3.

The image is covered by overlapping patches, 6 x 6 for 4 x 4 outputs. A unit takes a block of patches through
scratch memory:

    transform each patch                          [patches, positions, channels]
    for each panel: a product for each position   [positions, patches, width]
                    transform each patch back, and finish its pixels

The transforms would smear an infinity or a NaN over a patch, so pixels that come out so are summed again directly.
"""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.blocking import Blocking
from upcreek.backends.cpu.kernels.epilogue_writer import EpilogueWriter
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.image import Image, Window
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.microkernel import Microkernel, accumulate
from upcreek.backends.cpu.kernels.prefetcher import LINE, Prefetcher
from upcreek.backends.cpu.kernels.winograd_transforms import Transform
from upcreek.backends.cpu.native.values import FLOAT32, Index, Pointer, TailMask
from upcreek.ir import Array, Size
from upcreek.ir.sizes import ceil_divide
from upcreek.runtime.views import Address

PATCHES_PER_BLOCK = 24
_GAP = 16
"""Elements between rows of scratch memory, so that they do not all fall in the same sets of the cache."""


def pack(filter_: Array, down: Transform, across: Transform, tile: Microkernel) -> Array:
    """[outputs, channels, height, width] as [panels, positions, channels, width of a panel]."""
    outputs, channels, *_ = filter_.shape
    matrix = np.kron(down.for_filters(), across.for_filters()).astype(np.float32)
    transformed = matrix @ filter_.transpose(2, 3, 1, 0).reshape(matrix.shape[1], -1)
    return tile.pack(transformed.reshape(-1, outputs).reshape(len(matrix) * channels, outputs))


@dataclass(frozen=True, eq=False)
class Winograd(Kernel):
    image: Image
    window: Window
    down: Transform
    across: Transform
    packed: Address
    filter: Address
    """[columns, channels, height, width]."""
    output: Matrix
    epilogue: Epilogue
    patches: Size
    channels: int
    columns: int
    tile: Microkernel
    split: Blocking

    flushes_denormals = True

    @property
    def title(self) -> str:
        return f"winograd {self.window} x {self.channels} x {self.columns}"

    @property
    def _positions(self) -> int:
        return self.down.size * self.across.size

    @property
    def _patch_step(self) -> int:
        return self._positions * self.channels + _GAP

    @property
    def work(self) -> Work:
        channels, columns, positions = self.channels, self.columns, self._positions
        pixels, transforms = self.patches * self.down.outputs * self.across.outputs, 8 * (channels + columns)
        block = self.split.block * (self._patch_step + positions * self.tile.width)
        return Work(
            items=self.split.blocks * self.split.groups,
            flops=self.patches * positions * (2 * channels * columns + transforms),
            bytes=4 * (pixels * (channels + columns) + positions * channels * columns),
            scratch=4 * (block + positions * _GAP + channels) + 3 * LINE,
        )

    def generate(self, k: KernelCode) -> None:
        block, group, groups = k.sizes([self.split.block, self.split.group, self.split.groups])
        position_step = block * self.tile.width + _GAP
        inputs = k.carve(FLOAT32, block * self._patch_step)
        products, zeros = k.carve(FLOAT32, self._positions * position_step), k.carve(FLOAT32, self.channels)
        for channel, span in k.vectors(self.channels):
            (zeros + channel).store(k.constant(0, FLOAT32), span)
        for unit in k.range(k.start, k.stop):
            block_number, group_number = k.coordinates(unit, [0, groups])
            first = block_number * block
            count = k.minimum(block, k.size(self.patches) - first)
            for patch, corner in self._corners(k, first, count):
                self._forward(k, corner, zeros, inputs + patch * self._patch_step)
            for panel, spans in self.tile.panels(k, group_number * group, (group_number + 1) * group, self.columns):
                for position in k.range(self._positions):
                    number = panel * self._positions + position
                    left, sums = inputs + position * self.channels, products + position * position_step
                    self._multiply(k, left, count, number, spans, sums, self._upcoming(k, first + count, count, number))
                for patch, corner in self._corners(k, first, count):
                    sums = products + patch * self.tile.width
                    self._backward(k, sums, position_step, corner, panel * self.tile.width, spans)

    def _corner(self, k: KernelCode, patch: Index) -> list[Index]:
        """The batch, the line and the column of a patch's first output."""
        steps = self.down.outputs, self.across.outputs
        counts = [(extent + (step - 1)) // step for extent, step in zip(k.sizes(self.window.extents), steps)]
        batch, y, x = k.coordinates(patch, [0, *counts])
        return [batch, y * steps[0], x * steps[1]]

    def _corners(self, k: KernelCode, first: Index, count: Index) -> Iterator[tuple[Index, list[Index]]]:
        return ((patch, self._corner(k, first + patch)) for patch in k.range(count))

    def _pixel(self, k: KernelCode, corner: Sequence[Index], i: Index, j: Index, outside: Pointer | None) -> Pointer:
        """The input `i` lines down and `j` columns across in a patch."""
        (batch, *place), image = corner, self.image
        y, x = (k.index(a + b - before) for a, b, before in zip(place, (i, j), k.sizes(self.window.before)))
        pixel, (height, width) = k.pointer(image.address) + k.dot([batch, y, x], image.strides), k.sizes(image.extents)
        return k.select(y.within(height) & x.within(width), pixel, outside) if outside else pixel

    def _forward(self, k: KernelCode, corner: Sequence[Index], zeros: Pointer, target: Pointer) -> None:
        tall, wide, channels = self.down.size, self.across.size, self.channels
        for j in k.range(wide):
            sources = [self._pixel(k, corner, i, j, zeros) for i in range(tall)]
            for channel, span in k.vectors(channels):
                for i, vector in enumerate(self.down.forward([(source + channel).load(span) for source in sources])):
                    (target + j * channels + channel + i * wide * channels).store(vector, span)
        for line in k.range(tall if wide > 1 else 0):
            for channel, span in k.vectors(channels):
                places = [target + line * (wide * channels) + channel + j * channels for j in range(wide)]
                for place, vector in zip(places, self.across.forward([place.load(span) for place in places])):
                    place.store(vector, span)

    def _upcoming(self, k: KernelCode, first: Index, count: Index, number: Index) -> Prefetcher:
        """While it multiplies, each position of each panel fetches a piece of a line of the next block's input."""
        pieces = self.across.size * ceil_divide(self.columns, self.tile.width)
        assert isinstance(pieces, int)
        start = self._pixel(k, self._corner(k, first), number // pieces, 0, None)
        share = count * (self.across.outputs * self.channels) // pieces
        return Prefetcher(start + number % pieces * share, 4 * self.across.outputs * self.tile.height / pieces)

    def _multiply(
        self,
        k: KernelCode,
        left: Pointer,
        count: Index,
        number: Index,
        spans: Sequence[TailMask],
        sums: Pointer,
        upcoming: Prefetcher,
    ) -> None:
        tile, size = self.tile, self.channels * self.tile.width
        weights = k.pointer(self.packed) + number * size
        streams = [upcoming, tile.next_weights(k, weights + size, count)]
        for row, height in tile.rows(k, count, (tile.height // 2, 1)):
            rows = [left + row * self._patch_step + i * self._patch_step for i in range(height)]
            operands = rows, [(self.channels, 1)], weights, tile.width, tile.packed_spans(k, spans), tile.fold
            tile.store(k, accumulate(k, *operands, streams if height > 1 else ()), sums + row * tile.width)

    def _backward(
        self,
        k: KernelCode,
        sums: Pointer,
        step: Index,
        corner: Sequence[Index],
        column: Index,
        spans: Sequence[TailMask],
    ) -> None:
        down, across, lanes = self.down, self.across, k.target.lanes
        (batch, y, x), extents = corner, k.sizes(self.window.extents)
        vectors = [(j * lanes, TailMask(span.lanes)) for j, span in enumerate(spans)]
        row = len(spans) * lanes
        halfway, pixels = k.array(FLOAT32, down.outputs * across.size * row), k.array(FLOAT32, across.outputs * row)
        for j in k.range(across.size):
            sources = [sums + (j + i * across.size) * step for i in range(down.size)]
            for offset, span in vectors:
                for i, vector in enumerate(down.backward([(source + offset).load(span) for source in sources])):
                    (halfway + j * row + (i * across.size * row + offset)).store(vector)
        outlet = EpilogueWriter(k, self.output, self.epilogue, lambda matrix: partial(matrix.row, k))
        count = k.minimum(extents[1] - x, across.outputs)
        for down_by in k.range(k.minimum(extents[0] - y, down.outputs)):
            line = halfway + down_by * (across.size * row)
            for offset, span in vectors:
                results = across.backward([(line + (j * row + offset)).load(span) for j in range(across.size)])
                for j, vector in enumerate(results):
                    (pixels + (j * row + offset)).store(vector)
                if not offset:  # what is not finite reaches every column
                    probe = reduce(operator.add, results).lane(0)
            with k.when((probe - probe).differs(0)):
                self._sum_directly(k, [batch, y + down_by, x], count, column, pixels, row)
            outlet.finish(pixels, row, (batch * extents[0] + y + down_by) * extents[1] + x, count, column, spans)

    def _sum_directly(
        self, k: KernelCode, first: Sequence[Index], count: Index, column: Index, pixels: Pointer, row: int
    ) -> None:
        taps, nowhere = self.down.taps * self.across.taps, k.at(k.index(0), FLOAT32)
        for pixel in k.range(count):
            for lane in k.range(k.minimum(self.columns - column, self.tile.width)):
                total, weights = k.variable(k.constant(0, FLOAT32)), k.pointer(self.filter)
                for tap in k.range(taps):
                    i, j = k.coordinates(tap, self.window.taps)
                    source = self._pixel(k, first, i, j + pixel, nowhere)
                    for channel in k.range(k.select(source.address().equals(0), 0, self.channels)):
                        total.value += (
                            source[channel] * weights[((column + lane) * self.channels + channel) * taps + tap]
                        )
                pixels[pixel * row + lane] = total.value
