"""Attention, as the A producer of the GEMM with the values.

for each block of queries, whose scores stay in the cache:
    their GEMM with the keys, and its post-ops, such as a scale and a mask
    a softmax of each row, in place
    their GEMM with the values
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from upcreek.backends.cpu.kernel import KernelCode, Work
from upcreek.backends.cpu.kernels.blocking import Item
from upcreek.backends.cpu.kernels.gemm import AProducer, Gemm
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.kernels.normalization import SoftmaxLines
from upcreek.backends.cpu.kernels.prefetcher import CACHE_LINE
from upcreek.backends.cpu.native.values import FLOAT32, Index, Pointer
from upcreek.ir import Size
from upcreek.runtime.views import Address

IN_BLOCK = Matrix(Address(FLOAT32, 0), (), 1)
"""Stands for the scores in the two kernels of an `AttentionWeights`."""


@dataclass(frozen=True, eq=False)
class AttentionWeights(AProducer):
    scores: Gemm
    """It has the blocks of rows of the GEMM that this is produced for."""
    softmax: SoftmaxLines
    softmax_elements: Size
    """The scratch memory that the softmax needs."""

    @property
    def title(self) -> str:
        return f"{self.scores.title} + softmax"

    def work(self, rows: Size) -> Work:
        scores, softmax = self.scores.work, self.softmax.work
        read = FLOAT32.itemsize * self.scores.dim_k * (rows + self.scores.batches * self.scores.dim_n)
        return Work(0, scores.flops + softmax.flops, read, scores.scratch + softmax.scratch + CACHE_LINE)

    def fill(self, k: KernelCode, first: Index, count: Index, block: Pointer) -> None:
        dim_m, dim_n = k.sizes([self.scores.dim_m, self.scores.dim_n])
        rows = _BlockRows(IN_BLOCK.address, (), 1, block, first, dim_n)
        panels = (dim_n + (self.scores.microkernel.nr - 1)) // self.scores.microkernel.nr
        replace(self.scores, c=rows).multiply(k, first // dim_m, first, count, Item(0, 0, panels, is_new=True))
        exponentials = k.allocate_scratch(FLOAT32, k.size(self.softmax_elements))
        replace(self.softmax, source=rows, output=rows).emit(k, first, first + count, exponentials)


@dataclass(frozen=True, eq=False)
class _BlockRows(Matrix):
    """Dense rows in scratch memory, whose address is known only inside the kernel."""

    block: Pointer
    first: Index
    length: Index

    def row(self, k: KernelCode, index: Index) -> Pointer:
        return self.block + (index - self.first) * self.length
