"""Dense convolution with a stride of one, by Winograd's method. F(4x4, 3x3) takes a quarter of the multiplications.

The image is covered by overlapping tiles, 6 x 6 inputs for 4 x 4 outputs. A transformed tile has 36 positions, and each
position is a GEMM with M = tiles, K = input channels and N = output channels. A work item takes a block of tiles
through scratch memory:

    the input transform of each tile                                      [tiles, positions, channels]
    for each panel of output channels:
        a GEMM for each position                                          [positions, tiles, nr]
        the output transform of each tile, and the epilogue of its pixels

The transforms would spread an infinity or a NaN over a whole tile, so such pixels are computed again directly.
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
from upcreek.backends.cpu.kernels.microkernel import Microkernel
from upcreek.backends.cpu.kernels.prefetcher import CACHE_LINE, Prefetcher
from upcreek.backends.cpu.kernels.winograd_transforms import WinogradTransform
from upcreek.backends.cpu.native.values import FLOAT32, Index, Pointer, TailMask
from upcreek.ir import Array, Size
from upcreek.ir.sizes import ceil_divide
from upcreek.runtime.views import Address

TILES_PER_BLOCK = 24
_ROW_PADDING = 16
"""Elements between rows of scratch memory, so that they do not all fall in the same cache sets."""
_TRANSFORM_FLOPS = 8
"""For each position and channel, roughly."""


def pack_filter(
    filter_: Array, vertical: WinogradTransform, horizontal: WinogradTransform, microkernel: Microkernel
) -> Array:
    """The filter transform: [outputs, channels, height, width] as packed B, [panels, positions, channels, nr]."""
    outputs, channels, *_ = filter_.shape
    matrix = np.kron(vertical.filter_matrix(), horizontal.filter_matrix()).astype(np.float32)
    transformed = matrix @ filter_.transpose(2, 3, 1, 0).reshape(matrix.shape[1], -1)
    return microkernel.pack_b(transformed.reshape(len(matrix) * channels, outputs))


@dataclass(frozen=True, eq=False)
class Winograd(Kernel):
    image: Image
    window: Window
    vertical: WinogradTransform
    horizontal: WinogradTransform
    packed_b: Address
    filter: Address
    """Untransformed, as [out_channels, in_channels, height, width], for the pixels that are computed directly."""
    output: Matrix
    epilogue: Epilogue
    tiles: Size
    in_channels: int
    out_channels: int
    microkernel: Microkernel
    blocking: Blocking

    flushes_denormals = True

    @property
    def title(self) -> str:
        return f"winograd {self.window} x {self.in_channels} x {self.out_channels}"

    @property
    def _positions(self) -> int:
        return self.vertical.size * self.horizontal.size

    @property
    def _tile_stride(self) -> int:
        """Between transformed input tiles, which are the rows of A."""
        return self._positions * self.in_channels + _ROW_PADDING

    @property
    def work(self) -> Work:
        positions = self._positions
        pixels = self.tiles * self.vertical.outputs * self.horizontal.outputs
        channels = self.in_channels + self.out_channels
        weights = self.in_channels * self.out_channels
        block_elements = self.blocking.mc * (self._tile_stride + positions * self.microkernel.nr)
        return Work(
            items=self.blocking.m_blocks * self.blocking.n_groups,
            flops=self.tiles * positions * (2 * weights + _TRANSFORM_FLOPS * channels),
            bytes=FLOAT32.itemsize * (pixels * channels + positions * weights),
            scratch=FLOAT32.itemsize * (block_elements + positions * _ROW_PADDING + self.in_channels) + 3 * CACHE_LINE,
        )

    def generate(self, k: KernelCode) -> None:
        mc, nr = k.size(self.blocking.mc), self.microkernel.nr
        position_stride = mc * nr + _ROW_PADDING
        transformed = k.allocate_scratch(FLOAT32, mc * self._tile_stride)
        products = k.allocate_scratch(FLOAT32, self._positions * position_stride)
        zeros = k.allocate_scratch(FLOAT32, self.in_channels)
        for channel, mask in k.vectors(self.in_channels):
            (zeros + channel).store(k.constant(0, FLOAT32), mask)
        for item in self.blocking.items(k):
            first_tile = item.block * mc
            tiles = k.minimum(mc, k.size(self.tiles) - first_tile)
            with k.when(item.is_new):
                for tile, origin in self._origins(k, first_tile, tiles):
                    self._transform_input(k, origin, zeros, transformed + tile * self._tile_stride)
            for panel, masks in self.microkernel.panels(k, item.first_panel, item.stop_panel, self.out_channels):
                for position in k.range(self._positions):
                    b_index = panel * self._positions + position
                    a = transformed + position * self.in_channels
                    c = products + position * position_stride
                    input_prefetcher = self._input_prefetcher(k, first_tile + tiles, tiles, b_index)
                    self._gemm(k, a, tiles, b_index, masks, c, input_prefetcher)
                for tile, origin in self._origins(k, first_tile, tiles):
                    self._transform_output(k, products + tile * nr, position_stride, origin, panel * nr, masks)

    def _origin(self, k: KernelCode, tile: Index) -> list[Index]:
        """The batch, y and x of a tile's first output."""
        steps = self.vertical.outputs, self.horizontal.outputs
        counts = [(extent + (step - 1)) // step for extent, step in zip(k.sizes(self.window.extents), steps)]
        batch, y, x = k.coordinates(tile, [0, *counts])
        return [batch, y * steps[0], x * steps[1]]

    def _origins(self, k: KernelCode, first: Index, count: Index) -> Iterator[tuple[Index, list[Index]]]:
        return ((tile, self._origin(k, first + tile)) for tile in k.range(count))

    def _pixel(self, k: KernelCode, origin: Sequence[Index], i: Index, j: Index, padding: Pointer | None) -> Pointer:
        """The input in row `i` and column `j` of a tile. Outside the image it is `padding`, if that is given."""
        batch, top, left = origin
        pad_top, pad_left = k.sizes(self.window.before)
        height, width = k.sizes(self.image.extents)
        y = k.index(top + i - pad_top)
        x = k.index(left + j - pad_left)
        pixel = k.pointer(self.image.address) + k.dot([batch, y, x], self.image.strides)
        return k.select(y.within(height) & x.within(width), pixel, padding) if padding else pixel

    def _transform_input(self, k: KernelCode, origin: Sequence[Index], zeros: Pointer, tile: Pointer) -> None:
        """Transform each column from the image into `tile`, then each row in place."""
        height, width, channels = self.vertical.size, self.horizontal.size, self.in_channels
        for j in k.range(width):
            pixels = [self._pixel(k, origin, i, j, zeros) for i in range(height)]
            for channel, mask in k.vectors(channels):
                column = [(pixel + channel).load(mask) for pixel in pixels]
                for i, vector in enumerate(self.vertical.transform_input(column)):
                    (tile + j * channels + channel + i * width * channels).store(vector, mask)
        for row in k.range(height if width > 1 else 0):
            for channel, mask in k.vectors(channels):
                pointers = [tile + row * (width * channels) + channel + j * channels for j in range(width)]
                results = self.horizontal.transform_input([pointer.load(mask) for pointer in pointers])
                for pointer, vector in zip(pointers, results):
                    pointer.store(vector, mask)

    def _input_prefetcher(self, k: KernelCode, next_tile: Index, tiles: Index, b_index: Index) -> Prefetcher:
        """Each of a block's GEMMs prefetches one piece of one image row of the next block's input."""
        pieces = self.horizontal.size * ceil_divide(self.out_channels, self.microkernel.nr)
        assert isinstance(pieces, int)
        row = self._pixel(k, self._origin(k, next_tile), b_index // pieces, 0, None)
        piece_size = tiles * (self.horizontal.outputs * self.in_channels) // pieces
        bytes_per_step = FLOAT32.itemsize * self.horizontal.outputs * self.microkernel.mr / pieces
        return Prefetcher(row + b_index % pieces * piece_size, bytes_per_step)

    def _gemm(
        self,
        k: KernelCode,
        a: Pointer,
        tiles: Index,
        b_index: Index,
        masks: Sequence[TailMask],
        c: Pointer,
        input_prefetcher: Prefetcher,
    ) -> None:
        """For one position and one panel, which `b_index` numbers together."""
        microkernel = self.microkernel
        panel_size = self.in_channels * microkernel.nr
        b_panel = k.pointer(self.packed_b) + b_index * panel_size
        prefetchers = [input_prefetcher, microkernel.b_prefetcher(k, b_panel + panel_size, tiles)]
        for row, mr in microkernel.row_tiles(k, tiles, (microkernel.mr // 2, 1)):
            accumulators = microkernel.emit(
                k,
                a_rows=[a + row * self._tile_stride + i * self._tile_stride for i in range(mr)],
                k_loops=[(self.in_channels, 1)],
                b_panel=b_panel,
                b_row_stride=microkernel.nr,
                b_masks=microkernel.packed_b_masks(k, masks),
                prefetchers=prefetchers if mr > 1 else (),
            )
            microkernel.store(k, accumulators, c + row * microkernel.nr)

    def _transform_output(
        self,
        k: KernelCode,
        products: Pointer,
        position_stride: Index,
        origin: Sequence[Index],
        first_channel: Index,
        masks: Sequence[TailMask],
    ) -> None:
        """Transform each column of a tile onto the stack, then each row, and write that row's pixels."""
        vertical, horizontal, lanes = self.vertical, self.horizontal, k.target.lanes
        batch, y, x = origin
        height, width = k.sizes(self.window.extents)
        vectors = [(j * lanes, TailMask(mask.lanes)) for j, mask in enumerate(masks)]
        pixel_stride = len(masks) * lanes
        row_stride = horizontal.size * pixel_stride
        half_transformed = k.array(FLOAT32, vertical.outputs * row_stride)
        pixels = k.array(FLOAT32, horizontal.outputs * pixel_stride)
        for j in k.range(horizontal.size):
            sources = [products + (j + i * horizontal.size) * position_stride for i in range(vertical.size)]
            for offset, mask in vectors:
                column = [(source + offset).load(mask) for source in sources]
                for i, vector in enumerate(vertical.transform_output(column)):
                    (half_transformed + j * pixel_stride + (i * row_stride + offset)).store(vector)
        writer = EpilogueWriter(k, self.output, self.epilogue, lambda matrix: partial(matrix.row, k))
        count = k.minimum(width - x, horizontal.outputs)
        for dy in k.range(k.minimum(height - y, vertical.outputs)):
            row = half_transformed + dy * row_stride
            for offset, mask in vectors:
                inputs = [(row + (j * pixel_stride + offset)).load(mask) for j in range(horizontal.size)]
                results = horizontal.transform_output(inputs)
                for j, vector in enumerate(results):
                    (pixels + (j * pixel_stride + offset)).store(vector)
                if not offset:  # an input that is not finite reaches every output channel, so one is enough to test
                    probe = reduce(operator.add, results).lane(0)
            with k.when((probe - probe).differs(0)):
                self._convolve_directly(k, [batch, y + dy, x], count, first_channel, pixels, pixel_stride)
            first_pixel = (batch * height + y + dy) * width + x
            writer.write(pixels, pixel_stride, first_pixel, count, first_channel, masks)

    def _convolve_directly(
        self, k: KernelCode, origin: Sequence[Index], count: Index, first_channel: Index, pixels: Pointer, stride: int
    ) -> None:
        """In scalar code, compute one panel's channels of `count` pixels of a row, `stride` apart in `pixels`."""
        taps = self.vertical.taps * self.horizontal.taps
        null = k.at(k.index(0), FLOAT32)
        for pixel in k.range(count):
            for output in k.range(k.minimum(self.out_channels - first_channel, self.microkernel.nr)):
                total = k.variable(k.constant(0, FLOAT32))
                weights = k.pointer(self.filter)
                for tap in k.range(taps):
                    i, j = k.coordinates(tap, self.window.taps)
                    source = self._pixel(k, origin, i, j + pixel, null)
                    for channel in k.range(k.select(source.address().equals(0), 0, self.in_channels)):
                        total.value += (
                            source[channel]
                            * weights[((first_channel + output) * self.in_channels + channel) * taps + tap]
                        )
                pixels[pixel * stride + output] = total.value
