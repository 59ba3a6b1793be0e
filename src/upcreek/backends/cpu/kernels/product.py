"""Matrix products, and so dense convolutions: rows from a source, times a matrix, through an epilogue."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.formula import Epilogue
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.tile import Tile, multiply
from upcreek.backends.cpu.native.terms import Index, Pointer, Span, Term
from upcreek.backends.cpu.views import Address, Axis
from upcreek.ir import Size
from upcreek.ir.sizes import ceil_divide, choose, maximum, minimum

_LEFT_BLOCK_BYTES = 128 << 10
"""A block of rows stays in the second-level cache while the panels pass."""
_CACHED_WEIGHT_BYTES = 256 << 10
"""Weights beyond this come from far away, so they are prefetched and each is used for more rows."""
_ROWS_FOR_DISTANT_WEIGHTS = 192


@dataclass(frozen=True, eq=False)
class Source:
    """Computes the left matrix, a block of rows at a time, so that it never leaves the cache."""

    @property
    def line(self) -> Size:
        """Blocks are best made of whole multiples of this many rows."""
        return 1

    @property
    def title(self) -> str:
        raise NotImplementedError

    def work(self, rows: Size) -> Work:
        raise NotImplementedError

    def fill(self, k: KernelCode, first: Index, count: Index, block: Pointer) -> None:
        """Write rows from `first` on into a dense block."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Panels:
    """The right matrix. Columns are next to each other; `packed` ones are padded to whole panels."""

    address: Address
    batches: Axis
    row_step: Size
    panel_step: Size
    packed: bool


@dataclass(frozen=True, eq=False)
class Split:
    """How rows and panels are cut into units."""

    block: Size
    blocks: Size
    group: Size
    groups: Size

    @staticmethod
    def of(rows: Size, block: Size, multiple: Size, panels: Size, threads: int, by_columns: Size) -> Split:
        """Blocks of about `block` rows, as many for each thread. Where `by_columns >= 0`, threads share the panels."""
        count = ceil_divide(rows, block)
        count = choose(by_columns >= 0, count, ceil_divide(count, threads) * threads)
        block = maximum(ceil_divide(ceil_divide(rows, maximum(count, 1)), multiple), 1) * multiple
        group = maximum(choose(by_columns >= 0, ceil_divide(panels, threads), panels), 1)
        return Split(block, ceil_divide(rows, block), group, ceil_divide(panels, group))


@dataclass(frozen=True, eq=False)
class Product(Kernel):
    """Each of `batches` multiplies its `rows` rows by its own right matrix. Rows are numbered across batches."""

    left: Matrix | Source
    right: Panels
    output: Matrix
    epilogue: Epilogue
    batches: Size
    rows: Size
    depth: Size
    columns: Size
    tile: Tile
    split: Split

    @staticmethod
    def plan(
        left: Matrix | Source, batches: Size, rows: Size, depth: Size, columns: Size, tile: Tile, threads: int
    ) -> Split:
        block = maximum(_LEFT_BLOCK_BYTES // (4 * maximum(depth, 1)), tile.height)
        distant = 4 * depth * columns - _CACHED_WEIGHT_BYTES
        block = choose(distant >= 0, maximum(block, _ROWS_FOR_DISTANT_WEIGHTS), minimum(block, 1024))
        # With few rows, threads that shared them would each have to read all of the weights.
        by_columns = minimum(distant, threads * _ROWS_FOR_DISTANT_WEIGHTS // 2 - rows - 1) if threads > 1 else -1
        line = left.line if isinstance(left, Source) else 1
        multiple = choose(line == 1, tile.height, line)
        sharing = threads if isinstance(batches, int) and batches == 1 else 1
        return Split.of(rows, block, multiple, ceil_divide(columns, tile.width), sharing, by_columns)

    @property
    def title(self) -> str:
        source = f"{self.left.title} + " if isinstance(self.left, Source) else ""
        return f"{source}product {self.depth} x {self.columns}"

    @property
    def work(self) -> Work:
        rows = self.batches * self.rows
        staged = isinstance(self.left, Source)
        source = self.left.work(rows) if isinstance(self.left, Source) else Work(0, 0, 4 * rows * self.depth)
        return Work(
            units=self.batches * self.split.blocks * self.split.groups,
            flops=source.flops + rows * self.columns * (2 * self.depth + self.epilogue.flops),
            bytes=source.bytes + 4 * self.columns * (rows + self.batches * self.depth),
            scratch=4 * self.split.block * self.depth if staged else 0,
        )

    def generate(self, k: KernelCode) -> None:
        rows, columns = k.size(self.rows), k.size(self.columns)
        block, blocks, group, groups = k.sizes(
            [self.split.block, self.split.blocks, self.split.group, self.split.groups]
        )
        for unit in k.range(k.start, k.stop):
            batch, group_number, block_number = k.coordinates(unit, [0, groups, blocks])
            first, count = batch * rows + block_number * block, k.minimum(block, rows - block_number * block)
            left, step = self._left(k, first, count)
            right = k.pointer(self.right.address) + k.offset(self.right.batches, batch)
            for panel, spans in self.tile.panels(k, group_number * group, (group_number + 1) * group, columns):
                weights = right + panel * k.size(self.right.panel_step)
                loaded = [Span(span.lanes) for span in spans] if self.right.packed else spans
                for row, height in self.tile.rows(k, count):
                    operands = left(row, height), step, weights, k.size(self.right.row_step), loaded
                    sums = multiply(k, *operands, k.size(self.depth), self._ahead(k, weights, row))
                    self._store(k, sums, first + row, panel * self.tile.width, spans)

    def _left(self, k: KernelCode, first: Index, count: Index) -> tuple[Callable[[Index, int], list[Pointer]], Index]:
        """A way to find the rows of a tile in a block, and the step along them."""
        left, depth = self.left, k.size(self.depth)
        if isinstance(left, Matrix):
            return lambda row, height: left.consecutive_rows(k, first + row, height), k.size(left.step)
        left.fill(k, first, count, k.scratch)
        return lambda row, height: [k.scratch + row * depth + i * depth for i in range(height)], 1

    def _ahead(self, k: KernelCode, weights: Pointer, row: Index) -> Pointer | None:
        """The first few tiles of a panel each fetch their share of the next."""
        if not self.right.packed or (4 * self.depth * self.columns >= _CACHED_WEIGHT_BYTES) is not True:
            return None
        shares = self.tile.width // k.target.lanes
        share = k.minimum(row // self.tile.height, shares - 1)
        return weights + k.size(self.right.panel_step) + share * k.size(self.depth) * k.target.lanes

    def _store(self, k: KernelCode, sums: list[list[Term]], row: Index, column: Index, spans: Sequence[Span]) -> None:
        outputs, operands = self.output.consecutive_rows(k, row, len(sums)), self.epilogue.rows(k, row, len(sums))
        for j, span in enumerate(spans):
            place = column + j * k.target.lanes
            finish = self.epilogue.for_column(k, place, span)
            for row_sums, output, starts in zip(sums, outputs, operands):
                self.output.store(k, output, place, span, finish(row_sums[j], starts))
