"""GEMM in reduced precision, for a constant B. A and C are float32 in memory, as for `Gemm`.

    for each block of `mc` rows of A, which is narrowed into scratch memory:
        for each panel of `nr` columns of B:
            for each tile of `mr` rows: the microkernel, then the scales and the post-ops

K is not blocked: a panel is half or a quarter of the size of one in fp32, so it stays in L2 whole.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from upcreek.backends.cpu.kernel import Kernel, KernelCode, Work
from upcreek.backends.cpu.kernels import dot_microkernels
from upcreek.backends.cpu.kernels.blocking import Blocking, Item
from upcreek.backends.cpu.kernels.dot_microkernels import Tile
from upcreek.backends.cpu.kernels.epilogue_writer import EpilogueWriter
from upcreek.backends.cpu.kernels.expression import Epilogue
from upcreek.backends.cpu.kernels.gemm import AProducer, locate_a, row_scratch
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.microkernel import Microkernel
from upcreek.backends.cpu.kernels.narrowing import NarrowBlock
from upcreek.backends.cpu.kernels.prefetcher import CACHE_LINE
from upcreek.backends.cpu.native.dot_products import DotProduct
from upcreek.backends.cpu.native.values import FLOAT32, Index, SimdValue, TailMask
from upcreek.ir import Size
from upcreek.runtime.views import Address, Axis


def choose_microkernel(dot: DotProduct, dim_n: int) -> Microkernel:
    """Prefer an `nr` that divides N, since a narrower last panel needs code of its own."""
    n_vectors = -(-dim_n // dot.lanes)
    dividing = (tile for tile in dot.tiles if n_vectors % tile[0] == 0 and (tile[0] > 1 or n_vectors == 1))
    vectors, mr = next(dividing, dot.tiles[0])
    return Microkernel(mr, vectors * dot.lanes, dot.kr)


@dataclass(frozen=True, eq=False)
class NarrowGemm(Kernel):
    a: Matrix | AProducer
    k_axis: Axis
    packed_b: Address
    column_scales: Address
    column_sums: Address
    """Both are padded to whole vectors."""
    inverse_step: Address | None
    """What turns A into its levels, if it was saved quantised."""
    c: Matrix
    epilogue: Epilogue
    dim_m: Size
    dim_n: int
    dim_k: int
    dot: DotProduct
    microkernel: Microkernel
    blocking: Blocking

    flushes_denormals = True

    @property
    def title(self) -> str:
        producer = f"{self.a.title} + " if isinstance(self.a, AProducer) else ""
        return f"{producer}{self.dot.precision} gemm {self.dim_k} x {self.dim_n}"

    @property
    def work(self) -> Work:
        a, rows, itemsize = self.a, self.dim_m, FLOAT32.itemsize
        a_work = a.work(rows) if isinstance(a, AProducer) else Work(0, 0, itemsize * rows * self.k_axis[-1].extent)
        row_bytes = row_scratch(a, self.c, self.epilogue, self.dim_k) + NarrowBlock.scratch_per_row(
            self.dot, self.dim_k
        )
        return Work(
            items=self.blocking.m_blocks * self.blocking.n_groups,
            flops=a_work.flops + rows * self.dim_n * (2 * self.dim_k + self.epilogue.flops),
            bytes=a_work.bytes + self.dim_n * (itemsize * rows + self.packed_b.dtype.itemsize * self.dim_k),
            scratch=(self.blocking.mc + self.microkernel.mr) * row_bytes
            + (len(self.epilogue.operands) + 10) * CACHE_LINE,
        )

    def generate(self, k: KernelCode) -> None:
        with dot_microkernels.prepared(k, self.dot):
            for item in self.blocking.items(k):
                macrokernel = _Macrokernel(
                    k, self, *self.blocking.strips.block(k, item.block, k.size(self.dim_m)), item
                )
                for panel, masks in self.microkernel.panels(k, item.first_panel, item.stop_panel, self.dim_n):
                    macrokernel.emit(panel, masks)


class _Macrokernel:
    """Writes the code for one block of rows: it narrows them, then loops over the microkernel."""

    def __init__(self, k: KernelCode, gemm: NarrowGemm, first_row: Index, rows: Index, item: Item) -> None:
        self.k, self.gemm, self.first_row, self.rows = k, gemm, first_row, rows
        mc, mr, nr = k.size(gemm.blocking.mc), gemm.microkernel.mr, gemm.microkernel.nr
        self.writer = EpilogueWriter(k, gemm.c, gemm.epilogue, lambda m: m.row_locator(k, first_row, rows, mc))
        self.c_tile = k.array(dot_microkernels.sum_dtype(gemm.dot), mr * nr + k.target.lanes)
        a_row = locate_a(k, gemm.a, first_row, rows, mc, gemm.dim_k, item)
        k_loops = [(k.size(dim.extent), k.size(dim.stride)) for dim in gemm.k_axis]
        inverse_step = gemm.inverse_step and k.pointer(gemm.inverse_step)[0]
        self.block = NarrowBlock(k, gemm.dot, lambda row: a_row(first_row + row), k_loops, rows, mc + mr)
        with k.when(item.is_new):
            self.block.fill(inverse_step)
        next_block = gemm.a.prefetch_range(k, first_row + k.size(gemm.blocking.strips.band))
        self.a_prefetchers = gemm.microkernel.a_prefetchers(next_block, rows, item.first_panel, gemm.dim_n, gemm.dim_k)

    def emit(self, panel: Index, masks: Sequence[TailMask]) -> None:
        """Multiply the block by one panel of B."""
        k, gemm, mr, nr = self.k, self.gemm, self.gemm.microkernel.mr, self.gemm.microkernel.nr
        dim_k, column = self.block.row_stride, panel * nr
        b_panel = k.pointer(gemm.packed_b) + column * dim_k
        prefetchers = [*self.a_prefetchers, gemm.microkernel.b_prefetcher(k, b_panel + nr * dim_k, self.rows)]
        vectors = math.ceil(min(sum(mask.lanes for mask in masks), nr) / gemm.dot.lanes)
        scales, sums = k.pointer(gemm.column_scales) + column, k.pointer(gemm.column_sums) + column
        for row in k.range(0, self.rows, mr):
            rows = k.index(k.minimum(self.rows - row, mr))
            self.writer.prefetch(self.first_row + row, rows, column, nr)
            a = self.block.elements + row * dim_k
            tile = Tile(a, b_panel, self.c_tile, rows, mr, nr, vectors, dim_k, prefetchers)
            dot_microkernels.multiply(k, gemm.dot, tile)

            def rescaled(vector: SimdValue, i: Index, j: int, row: Index = row) -> SimdValue:
                return self.block.rescaled(row + i, vector, scales + j, sums + j)

            self.writer.write(self.c_tile, nr, self.first_row + row, rows, column, masks, rescaled)
