"""Walks the lines of a tensor seen as [outer, length, inner], for the kernels that work along one axis.

With an `inner` of 1 a vector covers neighbouring elements of one line. Otherwise it lies across the lines, with a lane
for each. A kernel is written once for both: what it works out about a line is a scalar or a vector.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from upcreek.backends.cpu.kernel import KernelCode
from upcreek.backends.cpu.kernels.matrix import Matrix
from upcreek.backends.cpu.native.terms import Index, Pointer, Span, Term
from upcreek.ir import DType, Size, same
from upcreek.ir.sizes import ceil_divide

FLOAT64 = np.dtype("float64")

CHAINS = 4
"""The registers that a cheap fold spreads over, so that one step need not wait for the last."""
_ADDITIONS = 128
"""What one float32 lane adds up before its sum moves to a float64, which keeps long sums accurate."""

Element = Callable[[Index, Span], Term]
Combine = Callable[[Term, Term], Term]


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

    def each(self, k: KernelCode) -> Iterator[Line]:
        """The lines of the units from `k.start` to `k.stop`."""
        length, inner, lanes = k.size(self.length), k.size(self.inner), self.lanes
        for unit in k.range(k.start, k.stop):
            if not self.across:
                yield Line(k, unit, 0, None, 0, length)
            elif isinstance(inner, int) and inner <= lanes:
                yield Line(k, unit, 0, Span.of(max(inner, 1)), 0, length)
            else:
                outer, block = k.coordinates(unit, [0, (inner + (lanes - 1)) // lanes])
                column, rest = block * lanes, inner % lanes
                for whole in k.either(True if isinstance(rest, int) and not rest else column + lanes <= inner):
                    span = Span(lanes) if whole else Span.of(rest) if isinstance(rest, int) else Span(lanes, rest)
                    yield Line(k, outer, column, span, 0, length)


@dataclass(frozen=True)
class Cursor:
    """The elements of a line in one tensor."""

    start: Pointer
    step: Index

    def load(self, position: Index, span: Span) -> Term:
        return (self.start + position * self.step).load(span)

    def store(self, position: Index, span: Span, term: Term) -> None:
        (self.start + position * self.step).store(term, span)


@dataclass(frozen=True)
class Line:
    """The `count` positions from `first` on of one line, or of the `span` of lines from `column` on."""

    k: KernelCode
    outer: Index
    column: Index
    span: Span | None
    first: Index
    count: Index

    def of(self, tensor: Matrix) -> Cursor:
        """The matrix has a row for each outer index, and a step from one position to the next."""
        return Cursor(tensor.row(self.k, self.outer) + self.column, self.k.size(tensor.step))

    def part(self, first: Index, most: Index) -> Line:
        return replace(self, first=self.first + first, count=self.k.minimum(self.count - first, most))

    def vectors(self) -> Iterator[tuple[Index, Span]]:
        if self.span:
            yield from ((self.first + offset, self.span) for offset in self.k.range(self.count))
        else:
            yield from ((self.first + offset, span) for offset, span in self.k.vectors(self.count))

    def positions(self, position: Index, span: Span, dtype: DType) -> Term:
        """The position of each lane of a vector."""
        first = self.k.index(position).to(dtype).spread(span.lanes)
        return first if self.span else first + self.k.lane_numbers(dtype, span.lanes)

    def fold(self, element: Element, combine: Combine, neutral: Term, chains: int = CHAINS) -> Term:
        """Combine the elements, in an order that depends on nothing but their number."""
        k, count = self.k, self.count
        if self.span:
            total = k.variable(neutral.spread(self.span.lanes))
            for position, span in self.vectors():
                total.value = combine(element(position, span), total.value)
            return total.value
        lanes = k.target.lanes if isinstance(count, Term) else min(k.target.lanes, Span.of(max(count, 1)).lanes)
        total, wide, rest = k.variable(neutral.spread(lanes)), chains * lanes, self
        if chains > 1 and (isinstance(count, Term) or count >= wide):
            done, totals = count - count % wide, k.variable(neutral.spread(wide))
            for offset in k.range(0, done, wide):
                totals.value = combine(element(self.first + offset, Span(wide)), totals.value)
            total.value = _narrowed(totals.value, combine, lanes)
            rest = replace(self, first=self.first + done, count=count % wide)
        for position, span in rest.vectors():
            term = element(position, span).resized(lanes)
            if span != Span(lanes):
                term = k.select(Span(lanes, span.lanes if span.count is None else span.count).mask(k), term, neutral)
            total.value = combine(term, total.value)
        return total.value.across(combine)

    def sum(self, element: Element, dtype: DType, chains: int = CHAINS) -> Term:
        k, zero = self.k, self.k.constant(0, dtype)
        block = _ADDITIONS * (1 if self.span else chains * k.target.lanes)
        if dtype != "float32" or (isinstance(self.count, int) and self.count <= block):
            return self.fold(element, operator.add, zero, chains)
        total = k.variable(k.constant(0, FLOAT64, self.span.lanes if self.span else 1))
        for first in k.range(0, self.count, block):
            total.value += self.part(first, block).fold(element, operator.add, zero, chains).to(FLOAT64)
        return total.value.to(dtype)


def _narrowed(term: Term, combine: Combine, lanes: int) -> Term:
    while term.lanes > lanes:
        half = term.lanes // 2
        term = combine(term.shuffle(range(half)), term.shuffle(range(half, term.lanes)))
    return term
