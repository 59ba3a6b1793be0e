"""Walks the lines of a tensor seen as [outer, length, inner], for the kernels that work along one axis.

With an `inner` of 1 a vector covers neighbouring elements of one line. Otherwise it lies across the lines, with a lane
for each. A kernel is written once for both: what it works out about a line is a scalar or a vector.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.kernels.functions import FLOAT64
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.values import Index, Pointer, SimdValue, TailMask
from upcreek.ir import DType, Size, same
from upcreek.ir.sizes import ceil_divide

CHAINS = 4
"""The registers that a cheap fold spreads over, so that one step need not wait for the last."""
_ADDITIONS = 128
"""What one float32 lane adds up before its sum moves to a float64, which keeps long sums accurate."""
_BATCH_LINES, _BATCH_ELEMENTS = 16, 2048

Element = Callable[[Index, TailMask], SimdValue]
Combine = Callable[[SimdValue, SimdValue], SimdValue]


@dataclass(frozen=True, eq=False)
class Lines:
    outer: Size
    length: Size
    inner: Size
    lanes: int
    """How many lines are taken together, where vectors lie across them."""

    @property
    def across(self) -> bool:
        return not same(self.inner, 1)

    @property
    def size(self) -> Size:
        return self.outer * self.length * self.inner

    @property
    def units(self) -> Size:
        return self.outer * (ceil_divide(self.inner, self.lanes) if self.across else 1)

    @property
    def batch_elements(self) -> Size:
        """Room for the lines of a batch, each of them `padded`."""
        if self.across:
            return self.length * self.lanes
        return self.length + _BATCH_ELEMENTS + _BATCH_LINES * self.lanes

    def each(self, k: KernelCode) -> Batch:
        """The lines of the units from `k.start` to `k.stop`."""
        return Batch(self, k, k.start, k.stop)

    def batches(self, k: KernelCode) -> Iterator[Batch]:
        """The same, as many at a time as stay in the first cache.

        Each pass over a short line ends in a long chain of dependent steps. A kernel that takes all of a batch through
        one pass before the next lets the processor overlap those chains.
        """
        count = 1 if self.across else k.minimum(_BATCH_ELEMENTS // (k.size(self.length) + 1) + 1, _BATCH_LINES)
        for start in k.range(k.start, k.stop, count):
            yield Batch(self, k, start, k.minimum(start + count, k.stop))


@dataclass(frozen=True)
class Batch:
    """Neighbouring units. Iterating writes a loop over their lines."""

    lines: Lines
    k: KernelCode
    start: Index
    stop: Index

    def __iter__(self) -> Iterator[Line]:
        k, lanes = self.k, self.lines.lanes
        length, inner = k.sizes([self.lines.length, self.lines.inner])
        for slot in k.range(self.stop - self.start):
            unit = self.start + slot
            if not self.lines.across:
                yield Line(k, slot, unit, 0, None, 0, length)
            elif isinstance(inner, int) and inner <= lanes:
                yield Line(k, slot, unit, 0, TailMask.of(max(inner, 1)), 0, length)
            else:
                outer, block = k.coordinates(unit, [0, (inner + (lanes - 1)) // lanes])
                column, rest = block * lanes, inner % lanes
                for whole in k.either(True if isinstance(rest, int) and not rest else column + lanes <= inner):
                    span = (
                        TailMask(lanes)
                        if whole
                        else TailMask.of(rest)
                        if isinstance(rest, int)
                        else TailMask(lanes, rest)
                    )
                    yield Line(k, slot, outer, column, span, 0, length)


class Statistics:
    """A number for each line of a batch, kept from one pass to the next."""

    def __init__(self, k: KernelCode, lines: Lines, dtype: DType) -> None:
        self._numbers = k.array(dtype, lines.lanes if lines.across else _BATCH_LINES)

    def __getitem__(self, line: Line) -> SimdValue:
        return (self._numbers + line.slot).load(TailMask(line.lanes))

    def __setitem__(self, line: Line, term: SimdValue) -> None:
        (self._numbers + line.slot).store(term)


@dataclass(frozen=True)
class Cursor:
    """The elements of a line in one tensor."""

    start: Pointer
    step: Index

    def load(self, position: Index, span: TailMask) -> SimdValue:
        return (self.start + position * self.step).load(span)

    def store(self, position: Index, span: TailMask, term: SimdValue) -> None:
        (self.start + position * self.step).store(term, span)

    def squared_distance(self, centre: SimdValue) -> Element:
        def element(position: Index, span: TailMask) -> SimdValue:
            distance = self.load(position, span) - centre
            return distance * distance

        return element


@dataclass(frozen=True)
class Line:
    """The `count` positions from `first` on of one line, or of the `span` of lines from `column` on."""

    k: KernelCode
    slot: Index
    """Its place in its batch."""
    outer: Index
    column: Index
    span: TailMask | None
    first: Index
    count: Index

    @property
    def lanes(self) -> int:
        """Of what is worked out about it."""
        return self.span.lanes if self.span else 1

    def padded(self, memory: Pointer) -> Cursor:
        """Its place in memory for a batch, where every vector may be stored whole."""
        lanes = self.k.target.lanes
        return Cursor(memory + self.slot * ((self.count + (lanes - 1)) // lanes * lanes), self.lanes)

    def of(self, tensor: Matrix) -> Cursor:
        """The matrix has a row for each outer index, and a step from one position to the next."""
        return Cursor(tensor.row(self.k, self.outer) + self.column, self.k.size(tensor.step))

    def part(self, first: Index, most: Index) -> Line:
        return replace(self, first=self.first + first, count=self.k.minimum(self.count - first, most))

    def vectors(self) -> Iterator[tuple[Index, TailMask]]:
        if self.span:
            yield from ((self.first + offset, self.span) for offset in self.k.range(self.count))
        else:
            yield from ((self.first + offset, span) for offset, span in self.k.vectors(self.count))

    def positions(self, position: Index, span: TailMask, dtype: DType) -> SimdValue:
        """The position of each lane of a vector."""
        first = self.k.index(position).to(dtype).splat(span.lanes)
        return first if self.span else first + self.k.lane_numbers(dtype, span.lanes)

    def fold(self, element: Element, combine: Combine, neutral: SimdValue, chains: int = CHAINS) -> SimdValue:
        """Combine the elements, in an order that depends on nothing but their number."""
        k, count = self.k, self.count
        if self.span:
            total = k.variable(neutral.splat(self.span.lanes))
            for position, span in self.vectors():
                total.value = combine(element(position, span), total.value)
            return total.value
        lanes = (
            k.target.lanes if isinstance(count, SimdValue) else min(k.target.lanes, TailMask.of(max(count, 1)).lanes)
        )
        total, wide, rest = k.variable(neutral.splat(lanes)), chains * lanes, self
        if chains > 1 and (isinstance(count, SimdValue) or count >= wide):
            done, totals = count - count % wide, k.variable(neutral.splat(wide))
            with k.when(done > 0):
                for offset in k.range(0, done, wide):
                    totals.value = combine(element(self.first + offset, TailMask(wide)), totals.value)
                total.value = _narrowed(totals.value, combine, lanes)
            rest = replace(self, first=self.first + done, count=count % wide)
        for position, span in rest.vectors():
            term = element(position, span).resized(lanes)
            if span != TailMask(lanes):
                term = k.select(
                    TailMask(lanes, span.lanes if span.count is None else span.count).mask(k), term, neutral
                )
            total.value = combine(term, total.value)
        return total.value.across(combine)

    def sum(self, element: Element, dtype: DType, chains: int = CHAINS) -> SimdValue:
        k, zero = self.k, self.k.constant(0, dtype)
        block = _ADDITIONS * (1 if self.span else chains * k.target.lanes)
        if dtype != "float32" or (isinstance(self.count, int) and self.count <= block):
            return self.fold(element, operator.add, zero, chains)
        total = k.variable(k.constant(0, FLOAT64, self.lanes))
        for first in k.range(0, self.count, block):
            total.value += self.part(first, block).fold(element, operator.add, zero, chains).to(FLOAT64)
        return total.value.to(dtype)


def _narrowed(term: SimdValue, combine: Combine, lanes: int) -> SimdValue:
    while term.lanes > lanes:
        half = term.lanes // 2
        term = combine(term.shuffle(range(half)), term.shuffle(range(half, term.lanes)))
    return term
