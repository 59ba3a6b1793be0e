"""Matrix products, and so dense convolutions: rows from a source, times a matrix, through an epilogue.

for each block of rows, which stays in the second-level cache:
    for each panel of the right matrix:
        for each stretch of the depth, whose part of the panel stays there too:
            for each tile of rows: multiply, while fetching the next weights and the next block
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.blocking import Blocking
from upcreek.backends.cpu.kernels.epilogue_writer import EpilogueWriter
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.matrix import Matrix, RowFinder
from upcreek.backends.cpu.kernels.microkernel import Microkernel, Walk, accumulate
from upcreek.backends.cpu.kernels.prefetcher import LINE, Prefetcher
from upcreek.backends.cpu.native.values import FLOAT32, Index, Pointer, SimdValue, TailMask
from upcreek.ir import Size, prod, same
from upcreek.ir.sizes import ceil_divide, maximum, minimum
from upcreek.runtime.views import Address, Axis

_BLOCK_BYTES = 96 << 10
_MOST_BLOCK_ROWS = 1024
_ROWS_FOR_DISTANT_WEIGHTS = 96
_LONGEST_STRETCH = 768
_STRETCH_MULTIPLE = 16


@dataclass(frozen=True, eq=False)
class AProducer:
    """Computes the left matrix, a block of rows at a time, so that it never leaves the cache."""

    @property
    def line(self) -> Size:
        """Blocks must be whole multiples of this many rows, unless it is 1."""
        return 1

    @property
    def title(self) -> str:
        raise NotImplementedError

    def work(self, rows: Size) -> Work:
        raise NotImplementedError

    def fill(self, k: KernelCode, first: Index, count: Index, block: Pointer) -> None:
        """Write rows from `first` on into a dense block."""
        raise NotImplementedError

    def reads(self, k: KernelCode, first: Index) -> tuple[Pointer, int] | None:
        """The memory that the rows from `first` on are the first to read, and its bytes for each row, if known."""
        return None


@dataclass(frozen=True, eq=False)
class BPanels:
    """The right matrix. Columns are next to each other; `packed` ones are padded to whole panels."""

    address: Address
    batches: Axis
    row_step: Size
    panel_step: Size
    packed: bool


class KBlock(NamedTuple):
    """A part of the depth."""

    start: Index
    length: Index
    offset: Index
    """Of its first element, in a left row."""
    walk: Walk
    is_last: SimdValue | bool


@dataclass(frozen=True, eq=False)
class Gemm(Kernel):
    """Each of `batches` multiplies its `rows` rows by its own right matrix. Rows are numbered across batches."""

    left: Matrix | AProducer
    along: Axis
    """Where the elements of a left row lie. The window of a convolution is several runs."""
    right: BPanels
    output: Matrix
    epilogue: Epilogue
    batches: Size
    rows: Size
    columns: Size
    tile: Microkernel
    split: Blocking

    flushes_denormals = True

    @staticmethod
    def plan(
        left: Matrix | AProducer,
        batches: Size,
        rows: Size,
        depth: Size,
        columns: Size,
        tile: Microkernel,
        threads: Size,
    ) -> Blocking:
        line = left.line if isinstance(left, AProducer) else 1
        return Blocking.of(
            rows,
            minimum(_BLOCK_BYTES // (4 * maximum(depth, 1)), _MOST_BLOCK_ROWS),
            _ROWS_FOR_DISTANT_WEIGHTS,
            tile.height if same(line, 1) else maximum(line, 1),
            ceil_divide(columns, tile.width),
            4 * depth * columns,
            threads if same(batches, 1) else 1,
            prepares=isinstance(left, AProducer),
        )

    @property
    def depth(self) -> Size:
        return prod(run.extent for run in self.along)

    @property
    def title(self) -> str:
        source = f"{self.left.title} + " if isinstance(self.left, AProducer) else ""
        depth, columns = (size if isinstance(size, int) else "n" for size in (self.depth, self.columns))
        return f"{source}product {depth} x {columns}"

    @property
    def work(self) -> Work:
        rows, left = self.batches * self.rows, self.left
        source = left.work(rows) if isinstance(left, AProducer) else Work(0, 0, 4 * rows * self.along[-1].extent)
        tables = sum(not m.is_even for m in (left, self.output, *self.epilogue.operands) if isinstance(m, Matrix))
        row_bytes = 8 * tables + 4 * self.tile.width + (4 * self.depth if isinstance(left, AProducer) else 0)
        return Work(
            items=self.batches * self.split.blocks * self.split.groups,
            flops=source.flops + rows * self.columns * (2 * self.depth + self.epilogue.flops),
            bytes=source.bytes + 4 * self.columns * (rows + self.batches * self.depth),
            scratch=self.split.block * row_bytes + (tables + 3) * LINE,
        )

    def generate(self, k: KernelCode) -> None:
        split, rows = self.split, k.size(self.rows)
        block, blocks, group, groups = k.sizes([split.block, split.blocks, split.group, split.groups])
        for unit in k.range(k.start, k.stop):
            batch, block_number, group_number = k.coordinates(unit, [0, blocks, groups])
            first, count = batch * rows + block_number * block, k.minimum(block, rows - block_number * block)
            work = _Block(k, self, first, count)
            right = k.pointer(self.right.address) + k.offset(self.right.batches, batch)
            panels = self.tile.panels(k, group_number * group, (group_number + 1) * group, k.size(self.columns))
            for panel, spans in panels:
                for stretch in self._stretches(k):
                    weights = (
                        right + panel * k.size(self.right.panel_step) + stretch.start * k.size(self.right.row_step)
                    )
                    work.multiply(weights, stretch, panel * self.tile.width, spans)

    def _stretches(self, k: KernelCode) -> Iterator[KBlock]:
        """Cut the outermost run that has too much inside it, and loop over those outside it."""
        walk = [(k.size(run.extent), k.size(run.stride)) for run in self.along]
        cut, inside = len(walk), 1
        while cut and isinstance(extent := walk[cut - 1][0], int) and inside * extent <= _LONGEST_STRETCH:
            cut, inside = cut - 1, inside * extent
        if not cut:
            yield KBlock(0, inside, 0, walk, True)
            return
        *outer, (extent, stride) = walk[:cut]
        most = _LONGEST_STRETCH // inside
        if isinstance(extent, int):
            even = -(-extent // -(-extent // most))
            most = even + (-even % _STRETCH_MULTIPLE if inside == 1 else 0)
        pieces = k.maximum((extent + (most - 1)) // most, 1)
        total = k.index(reduce(operator.mul, (count for count, _ in outer), pieces))
        for number in k.range(total):
            *place, piece = k.coordinates(number, [*(count for count, _ in outer), pieces])
            count = most if isinstance(extent, int) and extent % most == 0 else k.minimum(extent - piece * most, most)
            offset = sum((index * step for index, (_, step) in zip(place, outer)), piece * most * stride)
            start = (number // pieces * extent + piece * most) * inside
            yield KBlock(start, count * inside, offset, [(count, stride), *walk[cut:]], total.equals(number + 1))


class _Block:
    """Writes the code for the rows of one unit."""

    def __init__(self, k: KernelCode, product: Gemm, first: Index, count: Index) -> None:
        self.k, self.product, self.first, self.count = k, product, first, count
        left, tile, capacity = product.left, product.tile, k.size(product.split.block)
        self.outlet = EpilogueWriter(k, product.output, product.epilogue, lambda m: m.finder(k, first, count, capacity))
        self.sums = k.array(FLOAT32, tile.height * tile.width + k.target.lanes)
        self.partial_sums = k.carve(FLOAT32, capacity * tile.width + k.target.lanes)
        if isinstance(left, AProducer):
            depth = k.size(product.depth)
            rows = k.carve(FLOAT32, capacity * depth)
            left.fill(k, first, count, rows)
            self.left: RowFinder = lambda row: rows + (row - first) * depth
        else:
            self.left = left.finder(k, first, count, capacity)
        self.streams = []
        steps = ceil_divide(product.columns, tile.width) * product.depth
        if (ahead := left.reads(k, first + count)) and isinstance(steps, int) and steps:
            self.streams.append(Prefetcher(ahead[0], ahead[1] * tile.height / steps))

    def multiply(self, weights: Pointer, stretch: KBlock, column: Index, spans: Sequence[TailMask]) -> None:
        k, product, tile = self.k, self.product, self.product.tile
        streams, loaded = self.streams, spans
        if product.right.packed:
            streams = [*streams, tile.next_weights(k, weights + stretch.length * tile.width, self.count)]
            loaded = tile.packed_spans(k, spans)
        extent = product.along[-1].extent
        multiple = math.gcd(extent, _STRETCH_MULTIPLE) if isinstance(extent, int) else 1
        heights = sorted({tile.height, tile.height // 2, 1}, reverse=True)
        heights = [height for height in heights if (product.rows < height) is not True]
        done = k.variable(0)
        with k.loop() as loop:
            row, height = done.value, k.index(1)
            for option in reversed(heights[:-1]):
                height = k.select(row + option <= self.count, option, height)
            with k.when(stretch.is_last):
                self.outlet.prefetch(self.first + row, height, column, tile.width)
            for option in k.switch(height, heights):
                rows = [self.left(self.first + row + i) + stretch.offset for i in range(option)]
                operands = rows, stretch.walk, weights, k.size(product.right.row_step), loaded, tile.fold
                tile.store(k, accumulate(k, *operands, streams if option > 1 else (), multiple), self.sums)
            if stretch.is_last is not True:
                self._add_up(row, height, stretch)
            with k.when(stretch.is_last):
                self.outlet.finish(self.sums, tile.width, self.first + row, height, column, spans)
            done.value = row + height
            loop.leave_if(done.value >= self.count)

    def _add_up(self, row: Index, height: Index, stretch: KBlock) -> None:
        """Add the sums of the earlier stretches to a tile's, and keep them for the next."""
        k, width = self.k, self.product.tile.width
        totals = self.partial_sums + row * width
        for offset, span in k.vectors(height * width):
            earlier = k.select(k.index(stretch.start).equals(0), 0, (totals + offset).load(span))
            total = (self.sums + offset).load(span) + earlier
            for place in (totals, self.sums):
                (place + offset).store(total, span)
