"""The register tile at the heart of every matrix product and dense convolution.

A tile holds `height` rows by a few vectors of sums. Each step of the depth loads one row of a panel of the right
matrix, broadcasts one element of each left row, and multiplies all pairs: with 6 x 4 vectors that is 24 products
for 10 loads, and the sums never leave their registers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.native.targets import Target
from upcreek.backends.cpu.native.terms import FLOAT32, Index, Pointer, Span, Term
from upcreek.ir import Array, Size

_SHAPES = {32: {4: 6, 3: 8, 2: 12, 1: 12}, 16: {3: 4, 2: 6, 1: 12}}
"""By the number of registers, then by vectors across: the rows that leave room for the operands."""


@dataclass(frozen=True)
class Tile:
    height: int
    width: int
    """In elements. It is also the width of a panel."""

    @staticmethod
    def choose(target: Target, columns: Size, depth: Size) -> Tile:
        """The widest tile that leaves no narrow panel over, since that would need code of its own."""
        shapes = _SHAPES[target.registers]
        if not target.fused_multiply_add:
            shapes = {2: 4, 1: 8}  # a product needs a register of its own
        if not isinstance(columns, int):
            return Tile(shapes[2], 2 * target.lanes)
        vectors = -(-columns // target.lanes)
        fitting = [across for across in shapes if vectors % across == 0 and (across > 1 or vectors == 1)]
        across = fitting[0] if fitting else min(3, max(shapes))
        return Tile(shapes[across], across * target.lanes)

    def pack(self, matrix: Array) -> Array:
        """[..., depth, columns] as [..., panels, depth, width], so that a tile reads its weights in one stream."""
        *batch, depth, columns = matrix.shape
        whole, rest = divmod(columns, self.width)
        packed = np.zeros((*batch, whole + bool(rest), depth, self.width), np.float32)
        packed[..., :whole, :, :] = (
            matrix[..., : columns - rest].reshape(*batch, depth, whole, self.width).swapaxes(-2, -3)
        )
        packed[..., whole:, :, :rest] = matrix[..., None, :, columns - rest :]
        return packed

    def panels(self, k: KernelCode, first: Index, stop: Index, columns: Index) -> Iterator[tuple[Index, list[Span]]]:
        """A loop over panels, which gives each one's number and the spans of its vectors."""
        lanes, whole, rest = k.target.lanes, columns // self.width, columns % self.width
        if isinstance(whole, Term) or whole:
            for panel in k.range(first, k.minimum(stop, whole)):
                yield panel, [Span(lanes)] * (self.width // lanes)
        if isinstance(rest, Term) or rest:
            with k.when(stop > whole):
                if isinstance(rest, Term):
                    yield whole, [Span(lanes, rest - offset) for offset in range(0, self.width, lanes)]
                else:
                    yield whole, [Span.of(min(lanes, rest - offset)) for offset in range(0, rest, lanes)]

    def rows(self, k: KernelCode, count: Index, tails: Sequence[int] = (1,)) -> Iterator[tuple[Index, int]]:
        """Cover `count` rows with whole tiles and then with lower ones. Gives each one's first row and height."""
        start: Index = 0
        for height in (self.height, *tails):
            stop = count - (count - start) % height
            for row in k.range(start, stop, height):
                yield row, height
            start = stop


def multiply(
    k: KernelCode,
    rows: Sequence[Pointer],
    step: Index,
    panel: Pointer,
    panel_step: Index,
    spans: Sequence[Span],
    depth: Index,
    ahead: Pointer | None = None,
) -> list[list[Term]]:
    """The sums of one tile, by row and then by vector. Each step of the depth also prefetches a line from `ahead`."""
    lanes = k.target.lanes
    sums = [[k.variable(k.constant(0, FLOAT32, span.lanes)) for span in spans] for _ in rows]
    unrolled = 2 if isinstance(depth, int) and depth % 2 == 0 and len(rows) * len(spans) <= 12 else 1
    for start in k.range(0, depth, unrolled):
        if ahead:
            (ahead + start * lanes).prefetch()
        for index in (start + extra for extra in range(unrolled)):
            weights = [(panel + index * panel_step + j * lanes).load(span) for j, span in enumerate(spans)]
            for row, row_sums in zip(rows, sums):
                element = row[index * step].spread(spans[0].lanes)
                for weight, total in zip(weights, row_sums):
                    total.value = k.intrinsic("fmuladd", element.resized(weight.lanes), weight, total.value)
    return [[total.value for total in row_sums] for row_sums in sums]
