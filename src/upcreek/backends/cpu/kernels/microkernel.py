"""The GEMM microkernel, which every matrix product and dense convolution runs.

It keeps an `mr` x `nr` tile of C in registers. Each step along K loads one row of a panel of B, broadcasts one element
of each of the `mr` rows of A, and does a fused multiply-add for every pair: with 6 rows by 4 vectors that is 24 FMAs
for 10 loads. A is not packed, but read through a pointer for each row. Packed B is [panel, K / kr, nr, kr].

`kr` is above 1 where N would leave lanes empty. With N = 24 and 16 lanes, `kr` = 2: a step broadcasts two adjacent
elements of each row of A and fills three vectors with 24 pairs of partial sums. Each pair is added up at the end.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.kernels.prefetcher import Prefetcher
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.native.values import FLOAT32, UINT8, Index, Pointer, SimdValue, TailMask
from upcreek.ir import Array, Size

_MR = {32: {4: 6, 3: 8, 5: 5, 2: 12, 1: 12}, 16: {3: 4, 2: 6, 1: 12}}
"""By the number of vector registers, then by the vectors in a row of the tile, best first.

The accumulators, one row of B and the broadcast element of A must all fit in the registers.
"""
_MR_WITHOUT_FMA = {2: 4, 1: 8}
"""Without fused multiply-add, the product needs a register too."""
_KR_REDUCTION_STEPS = 3
"""Adding up the `kr` partial sums costs about as much as this many steps along K."""
_MAX_ROW_POINTERS = 8
_MAX_UNROLLED_FMAS = 60

KLoops = Sequence[tuple[Index, Index]]
"""The count and the stride of each nested loop along a row of A, outermost first."""
Accumulators = list[list[SimdValue]]
"""A tile of C, by row and then by vector."""


@dataclass(frozen=True)
class Microkernel:
    mr: int
    nr: int
    """In columns. It is also the width of a panel of B."""
    kr: int = 1

    @staticmethod
    def choose(target: Target, dim_n: Size, contiguous_k: Size = 1) -> Microkernel:
        """Prefer an `nr` that divides N, since a narrower last panel needs code of its own.

        `kr` must divide `contiguous_k`, the number of elements of a row of A that are adjacent in memory.
        """
        mr_by_vectors = _MR[target.registers] if target.fused_multiply_add else _MR_WITHOUT_FMA
        if not isinstance(dim_n, int):
            return Microkernel(mr_by_vectors[2], 2 * target.lanes)
        vectors_by_kr = {kr: -(-dim_n * kr // target.lanes) for kr in (1, 2, 4, 8, 16) if kr <= target.lanes}
        if isinstance(contiguous_k, int) and contiguous_k:
            costs = {
                kr: vectors * (contiguous_k // kr + (_KR_REDUCTION_STEPS if kr > 1 else 0))
                for kr, vectors in vectors_by_kr.items()
                if kr == 1 or (vectors in mr_by_vectors and contiguous_k % kr == 0)
            }
            kr = min(costs, key=costs.__getitem__)
            if kr > 1:
                vectors = vectors_by_kr[kr]
                return Microkernel(mr_by_vectors[vectors], vectors * target.lanes // kr, kr)
        n_vectors = vectors_by_kr[1]
        dividing = [count for count in mr_by_vectors if n_vectors % count == 0 and (count > 1 or n_vectors == 1)]
        vectors = dividing[0] if dividing else next(iter(mr_by_vectors))
        return Microkernel(mr_by_vectors[vectors], vectors * target.lanes)

    def for_row_pointers(self) -> Microkernel:
        """With a lower `mr`, for rows of A that are not a constant distance apart: each takes a general register."""
        return replace(self, mr=min(self.mr, _MAX_ROW_POINTERS))

    def pack_b(self, b: Array) -> Array:
        """[..., K, N] as [..., panels, K, nr], padded with zeros and with `kr` rows interleaved."""
        *batch, dim_k, dim_n = b.shape
        full_panels, n_tail = divmod(dim_n, self.nr)
        packed = np.zeros((*batch, full_panels + bool(n_tail), dim_k, self.nr), b.dtype)
        full = b[..., : dim_n - n_tail].reshape(*batch, dim_k, full_panels, self.nr)
        packed[..., :full_panels, :, :] = full.swapaxes(-2, -3)
        packed[..., full_panels:, :, :n_tail] = b[..., None, :, dim_n - n_tail :]
        grouped = packed.reshape(*packed.shape[:-2], dim_k // self.kr, self.kr, self.nr)
        return grouped.swapaxes(-1, -2).reshape(packed.shape)

    def panels(self, k: KernelCode, first: Index, stop: Index, dim_n: Index) -> Iterator[tuple[Index, list[TailMask]]]:
        """A loop over panels of B, which gives each one's number and a mask for each vector of its columns."""
        lanes = k.target.lanes
        full_panels, n_tail = dim_n // self.nr, dim_n % self.nr
        if isinstance(full_panels, SimdValue) or full_panels:
            for panel in k.range(first, k.minimum(stop, full_panels)):
                yield panel, _masks(self.nr, lanes)
        if isinstance(n_tail, SimdValue) or n_tail:
            with k.when(stop > full_panels):
                if isinstance(n_tail, SimdValue):
                    yield full_panels, [TailMask(lanes, n_tail - offset) for offset in range(0, self.nr, lanes)]
                else:
                    yield full_panels, _masks(n_tail, lanes)

    def packed_b_masks(self, k: KernelCode, masks: Sequence[TailMask]) -> list[TailMask]:
        """The vectors to load from packed B for the columns in `masks`. Its padding lets them be loaded whole."""
        if self.kr > 1:
            return _masks(self.nr * self.kr, k.target.lanes)
        return [TailMask(mask.lanes) for mask in masks]

    def a_prefetchers(
        self, next_block: tuple[Pointer, int] | None, rows: Index, first_panel: Index, dim_n: Size, dim_k: Size
    ) -> list[Prefetcher]:
        """The tiles of all of a block's panels together prefetch the next block, given its start and bytes a row."""
        if not (next_block and isinstance(dim_n, int) and isinstance(dim_k, int) and dim_n and dim_k):
            return []
        (start, row_bytes), panels = next_block, -(-dim_n // self.nr)
        own_part = start.to(UINT8) + first_panel * rows * row_bytes // panels
        return [Prefetcher(own_part, row_bytes * self.mr / (panels * dim_k))]

    def b_prefetcher(self, k: KernelCode, start: Pointer, rows: Index) -> Prefetcher:
        """The tiles that cover `rows` rows together prefetch as much packed B as each of them reads.

        Fewer than four tiles prefetch only a part: they stream B fast enough for the hardware prefetcher to follow.
        """
        row_bytes = start.dtype.itemsize * self.nr
        return Prefetcher(start, row_bytes / 4, row_bytes * self.mr // k.index(rows) + 1)

    def row_tiles(self, k: KernelCode, count: Index, tail_mrs: Sequence[int] = (1,)) -> Iterator[tuple[Index, int]]:
        """Cover `count` rows with tiles of `mr` and then of each of `tail_mrs`. Gives each one's first row and rows."""
        start: Index = 0
        for mr in (self.mr, *tail_mrs):
            stop = count - (count - start) % mr
            for row in k.range(start, stop, mr):
                yield row, mr
            start = stop

    def emit(
        self,
        k: KernelCode,
        *,
        a_rows: Sequence[Pointer],
        k_loops: KLoops,
        b_panel: Pointer,
        b_row_stride: Index,
        b_masks: Sequence[TailMask],
        prefetchers: Sequence[Prefetcher] = (),
        k_multiple: int = 1,
    ) -> Accumulators:
        """Write the loops along K for one tile, which has a row for each of `a_rows` and a vector for each mask.

        If the innermost count of `k_loops` is known only at run time, it must be a multiple of `k_multiple`.
        """
        lanes = k.target.lanes
        *outer_loops, (count, a_stride) = k_loops
        k.free_vector_registers()
        accumulators = [[k.variable(k.constant(0, FLOAT32, mask.lanes)) for mask in b_masks] for _ in a_rows]
        steps = (count if isinstance(count, int) else k_multiple) // self.kr
        # Shorter tiles run only at the edge of a block, where unrolling would cost more to compile than it saves.
        max_unroll = _MAX_UNROLLED_FMAS // len(b_masks) // len(a_rows) if len(a_rows) == self.mr else 1
        unrolled = self.kr * next((n for n in (4, 3, 2) if steps % n == 0 and n <= max_unroll), 1)
        for a_offset, outer_index in nest(k, outer_loops):
            a_starts = [row + a_offset for row in a_rows]
            b_start = b_panel + outer_index * count * b_row_stride
            for start in k.range(0, count, unrolled):
                for prefetcher in prefetchers:
                    prefetcher.advance(unrolled)
                for extra in range(0, unrolled, self.kr):
                    index = start + extra
                    a_column = index * a_stride
                    b_row = b_start + index * b_row_stride
                    b_vectors = [(b_row + j * lanes).load(mask) for j, mask in enumerate(b_masks)]
                    for a_start, c_row in zip(a_starts, accumulators):
                        a = (a_start + a_column).load_repeated(self.kr, b_masks[0].lanes)
                        for b, c in zip(b_vectors, c_row):
                            c.value = k.intrinsic("fmuladd", a.resized(b.lanes), b, c.value)
        return [[c.value for c in c_row] for c_row in accumulators]

    def store(self, k: KernelCode, accumulators: Accumulators, c_tile: Pointer) -> None:
        """Write a tile as dense rows of `nr`. With `kr` above 1, this may write up to a vector past them."""
        lanes = k.target.lanes
        if self.kr == 1:
            for i, row in enumerate(accumulators):
                for j, vector in enumerate(row):
                    (c_tile + (i * self.nr + j * lanes)).store(vector)
            return
        vectors = [vector for row in accumulators for vector in row]
        even, odd = range(0, 2 * lanes, 2), range(1, 2 * lanes, 2)
        for _ in range(self.kr.bit_length() - 1):
            pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]])
            vectors = [a.shuffle(even, b) + a.shuffle(odd, b) for a, b in pairs]
        for i, vector in enumerate(vectors):
            (c_tile + i * lanes).store(vector)


def nest(k: KernelCode, loops: KLoops) -> Iterator[tuple[Index, Index]]:
    """Nested loops, which give the offset of each iteration and its row-major index."""
    if not loops:
        yield 0, 0
        return
    *outer, (count, stride) = loops
    for offset, outer_index in nest(k, outer):
        for index in k.range(count):
            yield offset + index * stride, outer_index * count + index


def _masks(count: int, lanes: int) -> list[TailMask]:
    return [TailMask.of(min(lanes, count - offset)) for offset in range(0, count, lanes)]
