"""The register tile at the heart of every matrix product and dense convolution.

A tile holds `height` rows by a few vectors of sums. Each step of the depth loads one row of a panel of the right
matrix, broadcasts one element of each left row, and multiplies all pairs: with 6 x 4 vectors that is 24 products
for 10 loads, and the sums never leave their registers.

Columns that would leave lanes empty are folded. With 24 columns and 16 lanes, a step broadcasts two neighbouring
elements of each row and fills three vectors with 24 pairs of sums, and each pair is added up at the end.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.kernels.prefetcher import Prefetcher
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.native.values import FLOAT32, Index, Pointer, SimdValue, TailMask
from upcreek.ir import Array, Size

_HEIGHTS = {32: {4: 6, 3: 8, 5: 5, 2: 12, 1: 12}, 16: {3: 4, 2: 6, 1: 12}}
"""By the number of registers, then by vectors across, best first: the rows that leave room for the operands."""
_HEIGHTS_WITHOUT_FUSING = {2: 4, 1: 8}
"""A product needs a register of its own."""
_MOST_ROW_POINTERS = 8
_MOST_UNROLLED_PRODUCTS = 60

Walk = Sequence[tuple[Index, Index]]
"""The count and the stride of each loop along a left row, outermost first."""


@dataclass(frozen=True)
class Microkernel:
    height: int
    width: int
    """In columns. It is also the width of a panel."""
    fold: int = 1

    @staticmethod
    def choose(target: Target, columns: Size, adjacent: Size = 1) -> Microkernel:
        """A tile that leaves no narrow panel over, since that needs code of its own.

        Only left rows that are made of stretches of `adjacent` elements can be folded.
        """
        heights = _HEIGHTS[target.registers] if target.fused_multiply_add else _HEIGHTS_WITHOUT_FUSING
        if not isinstance(columns, int):
            return Microkernel(heights[2], 2 * target.lanes)
        options = {fold: -(-columns * fold // target.lanes) for fold in (1, 2, 4, 8, 16) if fold <= target.lanes}
        if isinstance(adjacent, int) and adjacent:
            # Adding up the pairs costs about as much as three more steps.
            usable = [f for f, vectors in options.items() if f == 1 or (vectors in heights and adjacent % f == 0)]
            fold = min(usable, key=lambda f: options[f] * (adjacent // f + 3 * (f > 1)))
            if fold > 1:
                return Microkernel(heights[options[fold]], options[fold] * target.lanes // fold, fold)
        fitting = [across for across in heights if options[1] % across == 0 and (across > 1 or options[1] == 1)]
        across = fitting[0] if fitting else next(iter(heights))
        return Microkernel(heights[across], across * target.lanes)

    def for_scattered_rows(self) -> Microkernel:
        """Rows that are not a known distance apart each take a general register."""
        return replace(self, height=min(self.height, _MOST_ROW_POINTERS))

    def pack(self, matrix: Array) -> Array:
        """[..., depth, columns] as [..., panels, depth, width], so that a tile reads its weights in one stream."""
        *batch, depth, columns = matrix.shape
        whole, rest = divmod(columns, self.width)
        packed = np.zeros((*batch, whole + bool(rest), depth, self.width), np.float32)
        packed[..., :whole, :, :] = (
            matrix[..., : columns - rest].reshape(*batch, depth, whole, self.width).swapaxes(-2, -3)
        )
        packed[..., whole:, :, :rest] = matrix[..., None, :, columns - rest :]
        folded = packed.reshape(*packed.shape[:-2], depth // self.fold, self.fold, self.width)
        return folded.swapaxes(-1, -2).reshape(packed.shape)

    def panels(
        self, k: KernelCode, first: Index, stop: Index, columns: Index
    ) -> Iterator[tuple[Index, list[TailMask]]]:
        """A loop over panels, which gives each one's number and the spans of the vectors that cover its columns."""
        lanes, whole, rest = k.target.lanes, columns // self.width, columns % self.width
        if isinstance(whole, SimdValue) or whole:
            for panel in k.range(first, k.minimum(stop, whole)):
                yield panel, _spans(self.width, lanes)
        if isinstance(rest, SimdValue) or rest:
            with k.when(stop > whole):
                if isinstance(rest, SimdValue):
                    yield whole, [TailMask(lanes, rest - offset) for offset in range(0, self.width, lanes)]
                else:
                    yield whole, _spans(rest, lanes)

    def packed_spans(self, k: KernelCode, spans: Sequence[TailMask]) -> list[TailMask]:
        """What a step loads of a packed panel, for the columns in `spans`."""
        return _spans(self.width * self.fold, k.target.lanes) if self.fold > 1 else [TailMask(s.lanes) for s in spans]

    def next_weights(self, k: KernelCode, start: Pointer, rows: Index) -> Prefetcher:
        """Between them, the tiles that cover some rows fetch as many packed weights as each of them reads.

        Fewer than four tiles fetch only a part, since they read fast enough for the processor to run ahead by itself.
        """
        return Prefetcher(start, self.width, 4 * self.width * self.height // k.index(rows) + 1)

    def rows(self, k: KernelCode, count: Index, tails: Sequence[int] = (1,)) -> Iterator[tuple[Index, int]]:
        """Cover `count` rows with whole tiles and then with lower ones. Gives each one's first row and height."""
        start: Index = 0
        for height in (self.height, *tails):
            stop = count - (count - start) % height
            for row in k.range(start, stop, height):
                yield row, height
            start = stop

    def store(self, k: KernelCode, sums: list[list[SimdValue]], block: Pointer) -> None:
        """Write sums as dense rows of `width`. Folded ones may write up to a vector more."""
        lanes = k.target.lanes
        if self.fold == 1:
            for i, row in enumerate(sums):
                for j, vector in enumerate(row):
                    (block + (i * self.width + j * lanes)).store(vector)
            return
        vectors = [vector for row in sums for vector in row]
        for _ in range(self.fold.bit_length() - 1):
            pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]])
            vectors = [a.shuffle(range(0, 2 * lanes, 2), b) + a.shuffle(range(1, 2 * lanes, 2), b) for a, b in pairs]
        for i, vector in enumerate(vectors):
            (block + i * lanes).store(vector)


def multiply(
    k: KernelCode,
    rows: Sequence[Pointer],
    step: Index,
    panel: Pointer,
    panel_step: Index,
    spans: Sequence[TailMask],
    depth: Index,
) -> list[list[SimdValue]]:
    """The sums of one tile, by row and then by vector, for rows whose elements are `step` apart."""
    return accumulate(k, rows, [(depth, step)], panel, panel_step, spans)


def accumulate(
    k: KernelCode,
    rows: Sequence[Pointer],
    walk: Walk,
    panel: Pointer,
    panel_step: Index,
    spans: Sequence[TailMask],
    fold: int = 1,
    streams: Sequence[Prefetcher] = (),
    multiple: int = 1,
) -> list[list[SimdValue]]:
    """The sums of one tile. The innermost count of the walk is known, or else is a multiple of `multiple`."""
    lanes, (*outer, (count, step)) = k.target.lanes, walk
    sums = [[k.variable(k.constant(0, FLOAT32, span.lanes)) for span in spans] for _ in rows]
    steps, most = (
        (count if isinstance(count, int) else multiple) // fold,
        _MOST_UNROLLED_PRODUCTS // len(spans) // len(rows),
    )
    unrolled = fold * next((n for n in (4, 3, 2) if steps % n == 0 and n <= most and len(rows) > 1), 1)
    for offset, done in _nest(k, outer):
        starts, weights = [row + offset for row in rows], panel + done * count * panel_step
        for start in k.range(0, count, unrolled):
            for stream in streams:
                stream.advance(unrolled)
            for index in (start + extra for extra in range(0, unrolled, fold)):
                place, line = index * step, weights + index * panel_step
                vectors = [(line + j * lanes).load(span) for j, span in enumerate(spans)]
                for row, row_sums in zip(starts, sums):
                    element = (row + place).load_repeated(fold, spans[0].lanes)
                    for vector, total in zip(vectors, row_sums):
                        total.value = k.intrinsic("fmuladd", element.resized(vector.lanes), vector, total.value)
    return [[total.value for total in row_sums] for row_sums in sums]


def _nest(k: KernelCode, walk: Walk) -> Iterator[tuple[Index, Index]]:
    """Loops that give each place of a walk, and its number."""
    if not walk:
        yield 0, 0
        return
    *outer, (count, stride) = walk
    for offset, number in _nest(k, outer):
        for index in k.range(count):
            yield offset + index * stride, number * count + index


def _spans(count: int, lanes: int) -> list[TailMask]:
    return [TailMask.of(min(lanes, count - offset)) for offset in range(0, count, lanes)]
