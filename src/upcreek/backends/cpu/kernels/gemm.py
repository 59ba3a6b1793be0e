"""GEMM, for matrix products and dense convolutions: C[M, N] = epilogue(A[M, K] @ B[K, N]).

    for each block of `mc` rows of A, which stays in L2:
        for each panel of `nr` columns of B:
            for each K block of `kc`, whose part of the panel stays in L2 too:
                for each tile of `mr` rows: the microkernel, which prefetches the next part of B and block of A

A is read in place, or computed a block at a time by an `AProducer`. A constant B is packed when the model is loaded.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels.blocking import Blocking, Item
from upcreek.backends.cpu.kernels.epilogue_writer import EpilogueWriter
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.matrix import Matrix, RowLocator
from upcreek.backends.cpu.kernels.microkernel import KLoops, Microkernel
from upcreek.backends.cpu.kernels.prefetcher import CACHE_LINE
from upcreek.backends.cpu.native.values import FLOAT32, INT64, Index, Pointer, SimdValue, TailMask
from upcreek.ir import Size, prod, same
from upcreek.ir.sizes import ceil_divide, maximum, minimum
from upcreek.runtime.views import Address, Axis

_A_BLOCK_BYTES = 96 << 10
_MAX_MC = 1024
_MIN_ROWS_FOR_LARGE_B = 96
_MAX_KC = 768
_KC_MULTIPLE = 16
"""So that `kr`, and an unrolled loop along K, divide every K block."""


@dataclass(frozen=True, eq=False)
class AProducer:
    """Computes A, a block of rows at a time, into scratch memory, so that it never leaves the cache."""

    @property
    def row_multiple(self) -> Size:
        """A block is a whole multiple of this many rows, or lies within one such group."""
        return 1

    @property
    def title(self) -> str:
        raise NotImplementedError

    def work(self, rows: Size) -> Work:
        raise NotImplementedError

    def fill(self, k: KernelCode, first: Index, count: Index, block: Pointer) -> None:
        """Write `count` rows, from row `first` on, into a dense block."""
        raise NotImplementedError

    def prefetch_range(self, k: KernelCode, first: Index) -> tuple[Pointer, int] | None:
        """Where the input starts that only the rows from `first` on read, and its bytes for each row, if known."""
        return None


@dataclass(frozen=True, eq=False)
class BPanels:
    """B, as panels of `nr` contiguous columns. If it is `packed`, the last panel is padded with zeros."""

    address: Address
    batches: Axis
    row_stride: Size
    panel_stride: Size
    packed: bool


class KBlock(NamedTuple):
    """`kc` consecutive indices along K."""

    start: Index
    kc: Index
    a_offset: Index
    """Of its first element, in a row of A."""
    loops: KLoops
    is_last: SimdValue | bool


@dataclass(frozen=True, eq=False)
class Gemm(Kernel):
    """Each of `batches` has `dim_m` rows and its own B. The rows of A and C are numbered across batches."""

    a: Matrix | AProducer
    k_axis: Axis
    """Where the elements of a row of A lie. The window of a convolution has several strided dimensions."""
    b: BPanels
    c: Matrix
    epilogue: Epilogue
    batches: Size
    dim_m: Size
    dim_n: Size
    microkernel: Microkernel
    blocking: Blocking

    flushes_denormals = True

    @staticmethod
    def choose_blocking(
        a: Matrix | AProducer,
        dim_m: Size,
        dim_n: Size,
        dim_k: Size,
        microkernel: Microkernel,
        threads: Size,
        b_itemsize: int = FLOAT32.itemsize,
    ) -> Blocking:
        """For one batch, which `threads` threads share. Where B is narrower than float32, A is narrowed in blocks."""
        row_multiple = a.row_multiple if isinstance(a, AProducer) else 1
        return Blocking.of(
            dim_m,
            preferred_mc=minimum(_A_BLOCK_BYTES // (FLOAT32.itemsize * maximum(dim_k, 1)), _MAX_MC),
            min_rows=_MIN_ROWS_FOR_LARGE_B,
            row_multiple=microkernel.mr if same(row_multiple, 1) else maximum(row_multiple, 1),
            panels=ceil_divide(dim_n, microkernel.nr),
            b_bytes=b_itemsize * dim_k * dim_n,
            threads=threads,
            produces_a=isinstance(a, AProducer) or b_itemsize < FLOAT32.itemsize,
            in_strips=not same(row_multiple, 1),
        )

    @property
    def dim_k(self) -> Size:
        return prod(dim.extent for dim in self.k_axis)

    @property
    def title(self) -> str:
        producer = f"{self.a.title} + " if isinstance(self.a, AProducer) else ""
        dim_k = self.dim_k if isinstance(self.dim_k, int) else "K"
        dim_n = self.dim_n if isinstance(self.dim_n, int) else "N"
        return f"{producer}gemm {dim_k} x {dim_n}"

    @property
    def work(self) -> Work:
        a, itemsize = self.a, FLOAT32.itemsize
        rows = self.batches * self.dim_m
        a_work = a.work(rows) if isinstance(a, AProducer) else Work(0, 0, itemsize * rows * self.k_axis[-1].extent)
        partial_sum_bytes = itemsize * self.microkernel.nr
        row_bytes = row_scratch(a, self.c, self.epilogue, self.dim_k) + partial_sum_bytes
        return Work(
            items=self.batches * self.blocking.m_blocks * self.blocking.n_groups,
            flops=a_work.flops + rows * self.dim_n * (2 * self.dim_k + self.epilogue.flops),
            bytes=a_work.bytes + itemsize * self.dim_n * (rows + self.batches * self.dim_k),
            scratch=a_work.scratch + self.blocking.mc * row_bytes + (len(self.epilogue.operands) + 5) * CACHE_LINE,
        )

    def generate(self, k: KernelCode) -> None:
        dim_m, m_blocks = k.sizes([self.dim_m, self.blocking.m_blocks])
        for item in self.blocking.items(k):
            batch, m_block = (0, item.block) if same(self.batches, 1) else k.coordinates(item.block, [0, m_blocks])
            first_row, rows = self.blocking.strips.block(k, m_block, dim_m)
            self.multiply(k, batch, batch * dim_m + first_row, rows, item)

    def multiply(self, k: KernelCode, batch: Index, first_row: Index, rows: Index, item: Item) -> None:
        """Write the code for one block of rows and some panels."""
        macrokernel = _Macrokernel(k, self, first_row, rows, item)
        b = k.pointer(self.b.address) + k.offset(self.b.batches, batch)
        for panel, masks in self.microkernel.panels(k, item.first_panel, item.stop_panel, k.size(self.dim_n)):
            for k_block in self._k_blocks(k):
                b_panel = b + panel * k.size(self.b.panel_stride) + k_block.start * k.size(self.b.row_stride)
                macrokernel.emit(b_panel, k_block, panel * self.microkernel.nr, masks)

    def _k_blocks(self, k: KernelCode) -> Iterator[KBlock]:
        """A loop over K blocks. The innermost dimensions that fit in `_MAX_KC` stay whole, and the next is split."""
        loops = [(k.size(dim.extent), k.size(dim.stride)) for dim in self.k_axis]
        first_whole, inner_size = len(loops), 1
        while first_whole and isinstance(extent := loops[first_whole - 1][0], int) and inner_size * extent <= _MAX_KC:
            first_whole -= 1
            inner_size *= extent
        if not first_whole:
            yield KBlock(start=0, kc=inner_size, a_offset=0, loops=loops, is_last=True)
            return
        *outer_loops, (extent, stride) = loops[:first_whole]
        outer_counts = [count for count, _ in outer_loops]
        chunk_size = _MAX_KC // inner_size
        if isinstance(extent, int):
            equal_size = -(-extent // -(-extent // chunk_size))  # as many chunks, but of nearly equal size
            chunk_size = equal_size + (-equal_size % _KC_MULTIPLE if inner_size == 1 else 0)
        chunks = k.maximum((extent + (chunk_size - 1)) // chunk_size, 1)
        has_no_tail = isinstance(extent, int) and extent % chunk_size == 0
        k_blocks = k.index(reduce(operator.mul, outer_counts, chunks))
        for number in k.range(k_blocks):
            *outer_indices, chunk = k.coordinates(number, [*outer_counts, chunks])
            count = chunk_size if has_no_tail else k.minimum(extent - chunk * chunk_size, chunk_size)
            outer_offsets = (index * step for index, (_, step) in zip(outer_indices, outer_loops))
            a_offset = sum(outer_offsets, chunk * chunk_size * stride)
            yield KBlock(
                start=(number // chunks * extent + chunk * chunk_size) * inner_size,
                kc=count * inner_size,
                a_offset=a_offset,
                loops=[(count, stride), *loops[first_whole:]],
                is_last=k_blocks.equals(number + 1),
            )


def locate_a(
    k: KernelCode, a: Matrix | AProducer, first_row: Index, rows: Index, mc: Index, dim_k: Size, item: Item
) -> RowLocator:
    """Gives the address of any row of a block of A, which is first produced if need be."""
    if isinstance(a, Matrix):
        return a.row_locator(k, first_row, rows, mc)
    row_stride = k.size(dim_k)
    block = k.allocate_scratch(FLOAT32, mc * row_stride)
    with k.when(item.is_new):
        a.fill(k, first_row, rows, block)
    return lambda row: block + (row - first_row) * row_stride


def row_scratch(a: Matrix | AProducer, c: Matrix, epilogue: Epilogue, dim_k: Size) -> Size:
    """The bytes of scratch memory for each row of a block: pointers to it, and the row itself if it is produced."""
    matrices = [matrix for matrix in (a, c, *epilogue.operands) if isinstance(matrix, Matrix)]
    pointer_bytes = INT64.itemsize * sum(not matrix.has_uniform_rows for matrix in matrices)
    return pointer_bytes + (FLOAT32.itemsize * dim_k if isinstance(a, AProducer) else 0)


class _Macrokernel:
    """Writes the code for one block of rows: it produces or locates A, then loops over the microkernel."""

    def __init__(self, k: KernelCode, gemm: Gemm, first_row: Index, rows: Index, item: Item) -> None:
        self.k, self.gemm, self.first_row, self.rows = k, gemm, first_row, rows
        a, mr, nr = gemm.a, gemm.microkernel.mr, gemm.microkernel.nr
        mc = k.size(gemm.blocking.mc)
        self.writer = EpilogueWriter(k, gemm.c, gemm.epilogue, lambda m: m.row_locator(k, first_row, rows, mc))
        self.c_tile = k.array(FLOAT32, mr * nr + k.target.lanes)
        self.partial_sums = k.allocate_scratch(FLOAT32, mc * nr + k.target.lanes)
        self.a_row = locate_a(k, a, first_row, rows, mc, gemm.dim_k, item)
        next_block = a.prefetch_range(k, first_row + k.size(gemm.blocking.strips.band))
        self.a_prefetchers = gemm.microkernel.a_prefetchers(next_block, rows, item.first_panel, gemm.dim_n, gemm.dim_k)

    def emit(self, b_panel: Pointer, k_block: KBlock, column: Index, masks: Sequence[TailMask]) -> None:
        """Multiply the block by one K block of a panel of B, whose first column is `column`."""
        k, gemm, microkernel = self.k, self.gemm, self.gemm.microkernel
        prefetchers, b_masks = self.a_prefetchers, masks
        if gemm.b.packed:
            next_b = b_panel + k_block.kc * microkernel.nr
            prefetchers = [*prefetchers, microkernel.b_prefetcher(k, next_b, self.rows)]
            b_masks = microkernel.packed_b_masks(k, masks)
        contiguous_k = gemm.k_axis[-1].extent
        k_multiple = math.gcd(contiguous_k, _KC_MULTIPLE) if isinstance(contiguous_k, int) else 1
        # Smaller tiles cover the rows that are left over. All sizes share one copy of the epilogue.
        mrs = sorted({microkernel.mr, microkernel.mr // 2, 1}, reverse=True)
        mrs = [mr for mr in mrs if (gemm.dim_m < mr) is not True]
        rows_done = k.variable(0)
        with k.loop() as loop:
            row = rows_done.value
            tile_rows = k.index(1)
            for mr in reversed(mrs[:-1]):
                tile_rows = k.select(row + mr <= self.rows, mr, tile_rows)
            with k.when(k_block.is_last):
                self.writer.prefetch(self.first_row + row, tile_rows, column, microkernel.nr)
            for mr in k.switch(tile_rows, mrs):
                accumulators = microkernel.emit(
                    k,
                    a_rows=[self.a_row(self.first_row + row + i) + k_block.a_offset for i in range(mr)],
                    k_loops=k_block.loops,
                    b_panel=b_panel,
                    b_row_stride=k.size(gemm.b.row_stride),
                    b_masks=b_masks,
                    prefetchers=prefetchers if mr > 1 else (),
                    k_multiple=k_multiple,
                )
                microkernel.store(k, accumulators, self.c_tile)
            if k_block.is_last is not True:
                self._add_partial_sums(row, tile_rows, k_block)
            with k.when(k_block.is_last):
                self.writer.write(self.c_tile, microkernel.nr, self.first_row + row, tile_rows, column, masks)
            rows_done.value = row + tile_rows
            loop.leave_if(rows_done.value >= self.rows)

    def _add_partial_sums(self, row: Index, tile_rows: Index, k_block: KBlock) -> None:
        """Add the sums of the earlier K blocks to the tile, and keep the result for the next."""
        k, nr = self.k, self.gemm.microkernel.nr
        partial_sums = self.partial_sums + row * nr
        for offset, mask in k.vectors(tile_rows * nr):
            earlier = k.select(k.index(k_block.start).equals(0), 0, (partial_sums + offset).load(mask))
            total = (self.c_tile + offset).load(mask) + earlier
            (partial_sums + offset).store(total, mask)
            (self.c_tile + offset).store(total, mask)
